//! What the stored log says of unit codes and access codes. The model refuses an event that gives a code's number
//! twice, gives one that was never imported, or leaves a paid unit without one.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};

use super::model::Sale;
use super::order::units_of;
use crate::domain::{
    CodeHash, CodeRange, CodeSource, Details, Event, Hold, ItemId, OrderLine, PhaseId, ReservationId, Status, Terms,
    Text, Units,
};

#[derive(Clone, Default)]
pub struct Codes {
    imported: BTreeMap<(ItemId, Option<PhaseId>), Units>,
    /// The numbers that are gone, each to an order or with withdrawn units.
    gone: Vec<(ItemId, Range<u64>, Option<ReservationId>)>,
    /// Each access code's uses and tier.
    pub access: BTreeMap<CodeHash, (u32, Text)>,
}

impl Codes {
    pub fn imported(&self, item: &ItemId, phase: &Option<PhaseId>) -> Units {
        self.imported.get(&(item.clone(), phase.clone())).copied().unwrap_or(0)
    }

    /// The last order to be given this number or a lower one.
    pub fn holder(&self, item: &ItemId, number: u64) -> Option<ReservationId> {
        self.gone.iter().rev().filter(|(of, numbers, _)| of == item && numbers.start <= number).find_map(|it| it.2)
    }

    /// The hold as it is once it is paid for.
    pub fn issued(&self, hold: &Hold, terms: &Terms) -> Hold {
        let range = |OrderLine { item, .. }: &OrderLine| {
            let is_imported = terms.items[item].codes? == CodeSource::Imported;
            Some(CodeRange { item: item.clone(), first: self.next(item), is_imported })
        };
        let codes = hold.lines.iter().filter_map(range).collect();
        Hold { details: Details { codes, ..Details::clone(&hold.details) }.into(), ..hold.clone() }
    }

    fn next(&self, item: &ItemId) -> u64 {
        self.gone.iter().rfind(|(of, ..)| of == item).map_or(0, |(_, numbers, _)| numbers.end)
    }

    /// The sales of a history share their codes for as long as those do not change.
    pub fn follow(codes: &mut Rc<Self>, event: &Event, terms: &Terms) -> Result<()> {
        match event {
            Event::CodesAdded { item, count, phase, .. } => {
                *Rc::make_mut(codes).imported.entry((item.clone(), phase.clone())).or_default() += count;
            }
            Event::AccessCodesAdded { hashes, uses, tier, .. } => {
                for hash in hashes {
                    let earlier = Rc::make_mut(codes).access.insert(*hash, (*uses, tier.clone()));
                    ensure!(earlier.is_none(), "P4: an access code is added twice");
                }
            }
            Event::StockAdjusted { item, change, .. } if terms.items[item].codes == Some(CodeSource::Imported) => {
                ensure!(*change < 0, "units are added without codes");
                let first = codes.next(item);
                Rc::make_mut(codes).give(item, first..first + change.unsigned_abs(), None, terms)?;
            }
            Event::Confirmed { hold, .. } => {
                for OrderLine { item, .. } in hold.lines.iter().filter(|line| terms.items[&line.item].codes.is_some()) {
                    let range = hold.details.codes.iter().find(|range| range.item == *item);
                    let first = range.context("a paid unit has no code")?.first;
                    Rc::make_mut(codes).give(item, first..first + units_of(&hold.lines, item), Some(hold.id), terms)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn give(&mut self, item: &ItemId, numbers: Range<u64>, to: Option<ReservationId>, terms: &Terms) -> Result<()> {
        ensure!(numbers.start >= self.next(item), "P4: the codes {numbers:?} of {item} are given twice");
        let there: Units = self.imported.iter().filter(|((of, _), _)| of == item).map(|(_, count)| count).sum();
        let is_imported = terms.items[item].codes == Some(CodeSource::Imported);
        ensure!(!is_imported || numbers.end <= there, "{item} has {there} codes, and so not {numbers:?}");
        self.gone.push((item.clone(), numbers, to));
        Ok(())
    }
}

impl Sale {
    /// A waiting entry has a use of its access code, and so has a hold unless it ended unpaid. `None` if there is no
    /// such code.
    pub fn uses_left(&self, hash: &CodeHash) -> Option<i64> {
        let (uses, _) = self.codes.access.get(hash)?;
        let orders = self.orders.iter().filter(|order| ![Status::Expired, Status::Released].contains(&order.status));
        let users = orders.map(|order| &order.hold.details).chain(self.queue.waiting().map(|it| &it.entered.details));
        Some(i64::from(*uses) - users.filter(|details| details.access_code == Some(*hash)).count() as i64)
    }
}
