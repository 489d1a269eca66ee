//! Follows a sale's stock for its report, and notes when each item, quota and phase, and the whole sale, ran out.

use serde::Serialize;
use utoipa::ToSchema;

use crate::domain::{Counts, Event, PublicStatus, QuotaId, Shortage, Time};

#[derive(Clone, Copy, Default, Serialize, ToSchema)]
pub(super) struct Stock {
    stock: u64,
    available: u64,
    held: u64,
    sold: u64,
    #[serde(flatten)]
    moments: Moments,
}

/// For an item and for the whole sale, a phase that brings more units clears both moments.
#[derive(Clone, Copy, Default, Serialize, ToSchema)]
pub(super) struct Moments {
    /// The first moment at which no unit could be had. It allows for quotas.
    all_taken: Option<Moment>,
    /// The first moment at which no unit could be had, and no hold could bring one back.
    sold_out: Option<Moment>,
}

#[derive(Clone, Copy, Serialize, ToSchema)]
struct Moment {
    seq: u64,
    at: Time,
    /// The seconds since the activity opened or, for a phase, since that started. If the activity was created later,
    /// they count from then.
    after_seconds: f64,
}

/// A quota's `stock` is its size.
#[derive(Serialize, ToSchema)]
pub(super) struct QuotaReport {
    id: QuotaId,
    #[serde(flatten)]
    stock: Stock,
}

impl Moments {
    fn observe(&mut self, shortage: Option<Shortage>, now: Moment) {
        self.all_taken = self.all_taken.or(shortage.and(Some(now)));
        self.sold_out = self.sold_out.or((shortage == Some(Shortage::SoldOut)).then_some(now));
    }
}

impl Stock {
    fn counts(&self) -> Counts {
        Counts { stock: self.stock, held: self.held, sold: self.sold }
    }

    fn set(&mut self, counts @ Counts { stock, held, sold }: Counts) {
        *self = Self { stock, available: counts.available(), held, sold, moments: self.moments };
    }

    /// How its units have run out, if they have. What has no stock at all does not count as sold out.
    fn ran_out(&self) -> Option<Shortage> {
        self.counts().shortage(1).filter(|_| self.stock > 0)
    }
}

#[derive(Clone, Default)]
pub(super) struct Item {
    pub stock: Stock,
    is_obtainable: bool,
    has_run_out: bool,
}

#[derive(Default)]
pub(super) struct SellOut {
    created_at: Time,
    pub whole: Stock,
    /// These three are in the order of the terms. Only the phases that have begun are here.
    pub items: Vec<Item>,
    pub quotas: Vec<QuotaReport>,
    pub phases: Vec<Moments>,
    obtainable_items: usize,
    items_run_out: usize,
}

impl SellOut {
    pub fn new(created_at: Time) -> Self {
        Self { created_at, ..Self::default() }
    }

    /// Takes an event, and the status after it.
    pub fn apply(&mut self, at: Time, event: &Event, status: &PublicStatus) {
        let terms = &status.rules.terms;
        let created_at = self.created_at;
        let since =
            |start: Time| Moment { seq: status.seq, at, after_seconds: at.since(start.max(created_at)).as_secs_f64() };
        let now = since(terms.opens_at);
        if event.buyer().is_none() {
            self.follow_terms(status);
        }
        // Most events concern only their own items, and so cost the same in a sale of a thousand.
        if self.observe_quotas(status, now) || event.buyer().is_none() {
            (0..self.items.len()).for_each(|index| self.observe_item(index, status, now));
        } else {
            let moved = event.moves().filter_map(|(line, _)| terms.items.get_index_of(&line.item));
            moved.for_each(|index| self.observe_item(index, status, now));
        }
        if let Event::PhaseBegan { add_stock, .. } = event {
            for index in add_stock.iter().filter_map(|(item, _)| terms.items.get_index_of(item)) {
                self.start_afresh(index);
            }
        }

        // Taking every item off sale does not sell a sale out: some item must have run out.
        let is_gone = self.obtainable_items == 0 && self.items_run_out > 0;
        let shortage = is_gone.then_some(if self.whole.held == 0 { Shortage::SoldOut } else { Shortage::AllHeld });
        self.whole.moments.observe(shortage, now);
        if let Some((moments, phase)) = self.phases.iter_mut().zip(&terms.phases).next_back() {
            moments.observe(shortage, since(phase.starts_at));
        }
    }

    /// Makes room for new items and phases. A quota that an edit keeps also keeps its moments.
    fn follow_terms(&mut self, status: &PublicStatus) {
        let terms = &status.rules.terms;
        self.items.resize_with(terms.items.len(), Item::default);
        self.phases.resize_with(terms.phases_begun, Moments::default);
        let kept = |id: &QuotaId| self.quotas.iter().find(|known| known.id == *id).map(|known| known.stock);
        let report = |id: &QuotaId| QuotaReport { id: id.clone(), stock: kept(id).unwrap_or_default() };
        self.quotas = terms.quotas.iter().map(|quota| report(&quota.id)).collect();
    }

    /// Returns whether any quota's shortage has changed, which concerns all of its items.
    fn observe_quotas(&mut self, status: &PublicStatus, now: Moment) -> bool {
        let mut has_changed = false;
        for (QuotaReport { stock, .. }, (_, counts)) in self.quotas.iter_mut().zip(status.quotas()) {
            let before = stock.ran_out();
            stock.set(counts);
            stock.moments.observe(stock.ran_out(), now);
            has_changed |= stock.ran_out() != before;
        }
        has_changed
    }

    fn observe_item(&mut self, index: usize, status: &PublicStatus, now: Moment) {
        let terms = &status.rules.terms;
        let item = &mut self.items[index];
        let counts = status.counts[index];
        self.whole.set(Counts {
            stock: self.whole.stock + counts.stock - item.stock.stock,
            held: self.whole.held + counts.held - item.stock.held,
            sold: self.whole.sold + counts.sold - item.stock.sold,
        });
        item.stock.set(counts);

        let covering = self.quotas.iter().zip(&terms.quotas).filter(|(_, quota)| quota.covers(index));
        let caps = covering.map(|(quota, _)| quota.stock).chain([item.stock]);
        let is_obtainable = terms.items[index].on_sale && caps.clone().all(|cap| cap.available > 0);
        let shortage = caps.filter_map(|cap| cap.ran_out()).max().filter(|_| counts.stock > 0);
        item.stock.moments.observe(shortage, now);
        self.obtainable_items = self.obtainable_items + usize::from(is_obtainable) - usize::from(item.is_obtainable);
        self.items_run_out = self.items_run_out + usize::from(shortage.is_some()) - usize::from(item.has_run_out);
        item.is_obtainable = is_obtainable;
        item.has_run_out = shortage.is_some();
    }

    /// Forgets that an item and the sale had run out, if buyers can get the units that a phase has brought.
    fn start_afresh(&mut self, index: usize) {
        let item = &mut self.items[index];
        if !item.has_run_out {
            item.stock.moments = Moments::default();
        }
        if item.is_obtainable {
            self.whole.moments = Moments::default();
        }
    }
}
