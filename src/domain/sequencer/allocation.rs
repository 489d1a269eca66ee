//! How the sequencer hands stock to the segments, and takes it back. Each item's available units are either in the pool
//! or counted here as allocated, so an item with nothing allocated has an exact count.

use super::Sequencer;
use crate::domain::segment::Message;
use crate::domain::{Event, Request, Units};

/// An item with fewer units than this for each segment stays in the pool: allocating it would only force a recall.
const SMALLEST_ALLOCATION: Units = 8;

#[derive(Debug, Default)]
pub(super) struct Allocations {
    items: Vec<Allocated>,
    /// Whether the segments may sell alone under the terms in force.
    is_allowed: bool,
    /// The items that the pool has sold since the last commit, because some segment had too few.
    in_demand: Vec<usize>,
}

/// One item's units outside the pool.
#[derive(Clone, Copy, Debug, Default)]
struct Allocated {
    /// Units that segments still have, or have sold in a message that has not arrived yet.
    units: Units,
    /// Whether every segment has been sent a recall since it was last given units.
    is_recalled: bool,
}

impl Allocations {
    /// Counts units that a segment has sold or returned.
    pub fn take_back(&mut self, item: usize, units: Units) {
        let allocated = &mut self.items[item].units;
        *allocated = allocated.checked_sub(units).expect("a segment has only what it was allocated");
    }
}

impl<T> Sequencer<T> {
    /// Sends each segment the rules and its share of all the stock. No segment may have an allocation.
    pub(super) fn allocate(&mut self) {
        let rules = self.state().rules.clone();
        let decides_all = self.state().has_queue() || rules.still_to_carry().next().is_some();
        // A limit for each identity spans buyers, so only the sequencer can apply it.
        let is_allowed = !decides_all && rules.terms.limit_per_identity.is_empty();
        let items = vec![Allocated::default(); self.state().counts.len()];
        self.allocations = Allocations { items, is_allowed, in_demand: Vec::new() };
        // Without the rules, the segments pass every request to the sequencer.
        if !decides_all {
            let items = 0..self.state().counts.len();
            let allocation: Vec<Units> = items.map(|item| self.share_out(item, self.pool(item))).collect();
            self.tell_all(|| Message::Allocate { rules: rules.clone(), allocation: allocation.clone() });
        }
    }

    /// Puts the segments back on the fast path for items that buyers are taking from the pool. Half of the pool stays
    /// there, so that a segment which runs out before the others does not force a recall.
    pub(super) fn top_up(&mut self) {
        if !self.waiting.is_empty() || self.unreturned > 0 {
            // Stock that is being recalled must stay in the pool until it has been decided on.
            return;
        }
        while let Some(item) = self.allocations.in_demand.pop() {
            let units = self.share_out(item, self.pool(item) / 2);
            if units > 0 {
                self.tell_all(|| Message::TopUp { item, units });
            }
        }
    }

    /// Counts up to `units` of the pool as allocated, and returns each segment's share.
    fn share_out(&mut self, item: usize, units: Units) -> Units {
        let segments = self.segments as Units;
        let share = units / segments;
        if !self.can_allocate(item) || share < SMALLEST_ALLOCATION {
            return 0;
        }
        let allocated = &mut self.allocations.items[item];
        allocated.units += share * segments;
        allocated.is_recalled = false;
        share
    }

    /// Only the sequencer can count a quota, or number an item's codes.
    fn can_allocate(&self, item: usize) -> bool {
        let has_codes = self.state().rules.terms.items[item].codes.is_some();
        self.allocations.is_allowed && !has_codes && self.state().quotas_of(item).next().is_none()
    }

    fn pool(&self, item: usize) -> Units {
        self.state().counts[item].available() - self.allocations.items[item].units
    }

    pub(super) fn note_sale_from_pool(&mut self, request: &Request) {
        for requested in &request.wants {
            let item = self.state().rules.index(requested);
            if self.can_allocate(item) && !self.allocations.in_demand.contains(&item) {
                self.allocations.in_demand.push(item);
            }
        }
    }

    pub(super) fn count_allocation_sale(&mut self, event: &Event) {
        let Event::Reserved { hold, .. } = event else { return };
        for line in &hold.lines {
            let item = self.state().rules.terms.items.get_index_of(&line.item);
            self.allocations.take_back(item.expect("an allocation is of a known item"), line.quantity);
        }
    }

    /// Recalls each item that the pool lacks while allocations of it are out. Returns whether there is one to wait for.
    pub(super) fn recall_for(&mut self, request: &Request) -> bool {
        let mut must_wait = false;
        for requested in &request.wants {
            let item = self.state().rules.index(requested);
            let Allocated { units, is_recalled } = self.allocations.items[item];
            if self.pool(item) < requested.quantity && units > 0 {
                must_wait = true;
                if !is_recalled {
                    self.allocations.items[item].is_recalled = true;
                    self.tell_all(|| Message::Recall { item });
                }
            }
        }
        must_wait
    }
}
