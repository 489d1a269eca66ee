//! Numbers the codes of units. An item's codes are given out in order as orders are confirmed, and no number is used
//! twice. What code a number stands for is secret, and is no concern of the domain's.

use hashbrown::HashMap;

use crate::domain::{CodeRange, CodeSource, Event, InvalidEvent, ItemId, PhaseId, ReservationId, Terms, Units};

#[derive(Debug, Default)]
pub struct UnitCodes(HashMap<ItemId, Numbers>);

#[derive(Debug, Default)]
struct Numbers {
    next: u64,
    /// The first number of each order line, in ascending order.
    holders: Vec<(u64, ReservationId)>,
    /// How many codes have been imported for each phase, and for none.
    imported: HashMap<Option<PhaseId>, Units>,
}

impl UnitCodes {
    pub fn imported(&self, item: &ItemId, phase: Option<&PhaseId>) -> Units {
        self.0.get(item).and_then(|numbers| numbers.imported.get(&phase.cloned())).copied().unwrap_or(0)
    }

    pub fn all_imported(&self, item: &ItemId) -> Units {
        self.0.get(item).map_or(0, |numbers| numbers.imported.values().sum())
    }

    /// The last order to be given this number of the item, or a lower one.
    pub fn holder(&self, item: &ItemId, number: u64) -> Option<ReservationId> {
        let holders = &self.0.get(item)?.holders;
        holders[..holders.partition_point(|&(first, _)| first <= number)].last().map(|&(_, id)| id)
    }

    /// Adds the next numbers to the `confirmed` among the events of one decision, if there is one.
    pub fn issue(&self, events: &mut [Event], terms: &Terms) {
        let Some(Event::Confirmed { hold, .. }) = events.last_mut() else { return };
        for line in &hold.lines {
            let Some(source) = terms.items[&line.item].codes else { continue };
            let first = self.0.get(&line.item).map_or(0, |numbers| numbers.next);
            let range = CodeRange { item: line.item.clone(), first, is_imported: source == CodeSource::Imported };
            hold.details.edit().codes.push(range);
        }
    }

    pub fn apply(&mut self, event: &Event, terms: &Terms) -> Result<(), InvalidEvent> {
        match event {
            Event::CodesAdded { item, count, phase, .. } => {
                *self.0.entry(item.clone()).or_default().imported.entry(phase.clone()).or_default() += count;
            }
            // Withdrawn units take the next codes with them. After a restore, those are the codes of the lost orders.
            Event::StockAdjusted { item, change: change @ ..0, .. }
                if terms.items[item].codes == Some(CodeSource::Imported) =>
            {
                self.0.entry(item.clone()).or_default().next += change.unsigned_abs();
            }
            Event::Confirmed { hold, .. } => {
                for CodeRange { item, first, is_imported } in &hold.details.codes {
                    let available = self.all_imported(item);
                    let numbers = self.0.entry(item.clone()).or_default();
                    let end = first + hold.lines.iter().find(|it| it.item == *item).map_or(0, |it| it.quantity);
                    if *first != numbers.next || (*is_imported && end > available) {
                        return Err(InvalidEvent(format!("code {first} of {item} is not the next, or is not there")));
                    }
                    numbers.next = end;
                    numbers.holders.push((*first, hold.id));
                }
            }
            _ => {}
        }
        Ok(())
    }
}
