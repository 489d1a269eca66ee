//! What can be had of an item: what its own stock and every quota that covers it allow. A quota's use is the sum of its
//! items' counts, so the log has nothing of it but its size.

use super::{Counts, ItemId, PublicStatus, Quota, Refusal, RequestedLine, Shortage, Units};

/// Units that a change of a hold gives back in the same step.
pub(super) type Returned = [(ItemId, Units)];

impl PublicStatus {
    /// Each quota, with its size as the stock.
    pub fn quotas(&self) -> impl Iterator<Item = (&Quota, Counts)> {
        self.rules.terms.quotas.iter().zip(self.quota_counts.iter().copied())
    }

    /// An edit may add an item and put it into a quota at once, so an item may have no counts yet.
    pub(super) fn count_quota(&self, quota: &Quota) -> Counts {
        let sum = |of: fn(&Counts) -> Units| quota.items.iter().filter_map(|&item| self.counts.get(item)).map(of).sum();
        Counts { stock: quota.size, held: sum(|counts| counts.held), sold: sum(|counts| counts.sold) }
    }

    /// How many units of the item at this position a buyer could get.
    pub fn obtainable(&self, item: usize) -> Units {
        if !self.rules.terms.items[item].on_sale {
            return 0;
        }
        let in_quotas = self.quotas_of(item).map(|(_, counts)| counts.available());
        in_quotas.fold(self.counts[item].available(), Units::min)
    }

    /// Why one unit of the item at this position cannot be had, if it cannot.
    pub fn shortage(&self, item: usize) -> Option<Shortage> {
        self.worst_shortage(item, 1, |_| 1).map(|(shortage, _)| shortage)
    }

    pub(super) fn check_stock(&self, wants: &[RequestedLine], returned: &Returned) -> Result<(), Refusal> {
        let short = |requested: &RequestedLine| {
            let in_quota = |quota: &Quota| self.wanted_of(quota, wants, returned);
            let (shortage, quota) = self.worst_shortage(self.rules.index(requested), requested.quantity, in_quota)?;
            Some((shortage, quota, requested.item.clone()))
        };
        match wants.iter().filter_map(short).min_by_key(|(shortage, ..)| *shortage) {
            Some((shortage, quota, item)) => {
                Err(Refusal::Short { item, shortage, quota: quota.map(|it| it.id.clone()) })
            }
            None => Ok(()),
        }
    }

    /// Whether an entry is waiting for any of these items, or for units of a quota that they would take.
    pub(super) fn is_waited_for(&self, wants: &[RequestedLine], returned: &Returned) -> bool {
        if self.queue.waiting == 0 {
            return false;
        }
        let items = &self.rules.terms.items;
        let waiting_for = |requested: &RequestedLine| self.queue.waiting_for.get(items.get_index_of(&requested.item)?);
        let takes_from_waiting = |(quota, counts): (&Quota, Counts)| {
            // Entries that their item's own stock keeps waiting have no use for a place.
            let claim = |&item: &usize| Some(self.counts[item].available().min(*self.queue.waiting_units.get(item)?));
            let on_sale = quota.items.iter().filter(|&&item| items[item].on_sale);
            let needed: Units = on_sale.filter_map(claim).sum();
            let spare = counts.available().saturating_sub(needed);
            needed > 0 && self.wanted_of(quota, wants, returned) > spare
        };
        wants.iter().filter_map(waiting_for).any(|&entries| entries > 0) || self.quotas().any(takes_from_waiting)
    }

    /// The most lasting of the shortages in the item's own stock and in its quotas. On a tie, it is the item's own.
    fn worst_shortage(
        &self,
        item: usize,
        quantity: Units,
        in_quota: impl Fn(&Quota) -> Units,
    ) -> Option<(Shortage, Option<&Quota>)> {
        let mut worst = self.counts[item].shortage(quantity).map(|shortage| (shortage, None));
        for (quota, counts) in self.quotas_of(item) {
            let shortage = counts.shortage(in_quota(quota));
            if shortage > worst.map(|(shortage, _)| shortage) {
                worst = shortage.map(|shortage| (shortage, Some(quota)));
            }
        }
        worst
    }

    /// How many more units of a quota would be taken.
    fn wanted_of(&self, quota: &Quota, wants: &[RequestedLine], returned: &Returned) -> Units {
        let is_covered = |item: &ItemId| self.rules.terms.items.get_index_of(item).is_some_and(|it| quota.covers(it));
        let taken: Units = wants.iter().filter(|it| is_covered(&it.item)).map(|it| it.quantity).sum();
        taken.saturating_sub(returned.iter().filter(|(item, _)| is_covered(item)).map(|(_, units)| units).sum())
    }

    pub(super) fn quotas_of(&self, item: usize) -> impl Iterator<Item = (&Quota, Counts)> {
        self.quotas().filter(move |(quota, _)| quota.covers(item))
    }
}
