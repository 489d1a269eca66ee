//! Enters the start of a phase, and checks decisions against the schedule. Phases begin once and in order, and one that
//! has begun never changes, so a phase is known by its position.

use hashbrown::{HashMap, HashSet};

use super::{Ledger, Name};
use crate::domain::Time;
use crate::events::schema::stored::*;

#[derive(Default)]
pub struct Schedule {
    pub phases: Vec<StoredPhase>,
    pub begun: usize,
    /// The units of imported codes that wait for a phase, by that phase and the item's position.
    pub promised: HashMap<Name, HashMap<usize, i128>>,
    /// By buyer and phase: the units that are held or bought from holds that were made in it.
    pub taken: HashMap<(u32, usize), i128>,
}

impl Schedule {
    pub fn position(&self, id: &str) -> Option<usize> {
        self.phases.iter().position(|phase| *phase.id == *id)
    }

    /// The phase that began last.
    pub fn current(&self) -> Option<&StoredPhase> {
        self.phases[..self.begun].last()
    }
}

impl Ledger {
    pub(super) fn set_phases(&mut self, OptionalSettings { phases, phases_begun, .. }: &OptionalSettings) {
        let begun = self.schedule.begun;
        require!(self, *phases_begun == begun, "the terms say that {phases_begun} phases have begun, not {begun}");
        if !phases.starts_with(&self.schedule.phases[..begun]) {
            self.faults.push("an edit changes a phase that has begun".into());
            return;
        }
        let is_in_order = phases.is_sorted_by(|first, next| {
            first.starts_at < next.starts_at && first.ends_at.is_none_or(|ends_at| ends_at <= next.starts_at)
        });
        let ids: HashSet<&str> = phases.iter().map(|phase| &*phase.id).collect();
        require!(self, is_in_order && ids.len() == phases.len(), "the phases overlap, or share an id");
        let keeps_codes = self.schedule.promised.keys().all(|id| ids.contains(id.as_str()));
        require!(self, keeps_codes, "an edit removes a phase that has imported codes");
        self.schedule.phases.clone_from(phases);
    }

    pub(super) fn begin_phase(&mut self, at: i64, began: &PhaseBeganV2) -> Result<(), String> {
        let id = began.phase;
        let next = self.schedule.phases.get(self.schedule.begun).filter(|next| *next.id == *id);
        let phase = next.ok_or_else(|| format!("the phase {id} begins twice, or out of its turn"))?;
        self.schedule.begun += 1;
        require!(self, at >= phase.starts_at.0, "the phase {id} begins before its time, {}", phase.starts_at);
        let has_closed = self.mode == "closed" || self.settings().closes_at.is_some_and(|end| phase.starts_at.0 >= end);
        require!(self, !has_closed && self.halt.is_none(), "the phase {id} begins during a halt, or after the close");

        let prices = began.prices.iter().map(|given| (given.item, given.price));
        let is_as_set = is_same_set(prices, phase.prices.iter().map(|(item, price)| (&**item, *price)));
        require!(self, is_as_set, "the phase {id} begins with other prices than the terms give it");
        let promised = self.schedule.promised.remove(id).unwrap_or_default();
        let imported =
            promised.iter().filter_map(|(&item, &units)| Some((self.items.get_index(item)?.0.as_str(), units)));
        let planned = phase.add_stock.iter().map(|(item, &units)| (&**item, i128::from(units)));
        let added = began.add_stock.iter().map(|given| (given.item, i128::from(given.units)));
        let is_as_set = is_same_set(added, planned.chain(imported).filter(|&(_, units)| units > 0));
        require!(self, is_as_set, "the phase {id} begins with other stock than the terms and its codes give it");

        for &ItemUnitsV2 { item, units } in &began.add_stock {
            let item = self.item_position(item)?;
            self.items[item].stock += i128::from(units);
        }
        for &ItemPriceV2 { item, price } in &began.prices {
            let item = self.item_position(item)?;
            self.items[item].price = price;
        }
        Ok(())
    }

    /// A phase that has begun counts as started, since the clock may have gone back after it was logged.
    pub(super) fn check_schedule(&mut self, decided_at: i64) {
        let Schedule { phases, begun, .. } = &self.schedule;
        let now = Time(decided_at);
        if let Some(due) = phases.get(*begun).filter(|next| next.starts_at <= now) {
            self.faults.push(format!("it was decided at {now}, and the start of the phase {} is not logged", due.id));
        } else if !phases.is_empty() {
            let is_within = self.schedule.current().is_some_and(|phase| phase.ends_at.is_none_or(|end| now < end));
            require!(self, is_within, "it was decided at {now}, outside all phases");
        }
    }
}

fn is_same_set<T: Ord>(left: impl Iterator<Item = T>, right: impl Iterator<Item = T>) -> bool {
    let mut left = Vec::from_iter(left);
    let mut right = Vec::from_iter(right);
    left.sort_unstable();
    right.sort_unstable();
    left == right
}
