//! Counts the units that are held or sold of each quota's items, which no event may bring above its size.

use super::{Ledger, Name};
use crate::events::schema::stored::StoredQuota;

pub struct Quota {
    pub id: Name,
    size: i128,
    taken: i128,
    /// The positions of its items.
    pub items: Vec<usize>,
}

impl Quota {
    pub fn available(&self) -> i128 {
        self.size - self.taken
    }
}

impl Ledger {
    pub(super) fn set_quotas(&mut self, quotas: &[StoredQuota]) {
        self.quotas.clear();
        self.items.values_mut().for_each(|item| item.quotas.clear());
        for (position, StoredQuota { id, size, items }) in quotas.iter().enumerate() {
            let mut quota = Quota { id: Name::new(&**id), size: (*size).into(), taken: 0, items: Vec::new() };
            for item in items {
                match self.items.get_full_mut(&**item).filter(|(.., known)| !known.quotas.contains(&position)) {
                    Some((index, _, known)) => {
                        known.quotas.push(position);
                        quota.items.push(index);
                        quota.taken += known.held + known.sold;
                    }
                    None => self.faults.push(format!("the quota {id} names {item} twice, or there is no such item")),
                }
            }
            self.quotas.push(quota);
            self.check_quota(position);
        }
    }

    pub(super) fn count_in_quotas(&mut self, item: usize, units: i128) {
        for index in 0..self.items[item].quotas.len() {
            let position = self.items[item].quotas[index];
            self.quotas[position].taken += units;
            if units > 0 {
                self.check_quota(position);
            }
        }
    }

    fn check_quota(&mut self, position: usize) {
        let Quota { id, size, taken, .. } = &self.quotas[position];
        require!(self, taken <= size, "the quota {id} is exceeded: size {size}, held or sold {taken}");
    }

    /// Whether a basket is on sale, and there is room for it in its items' stock and in all of their quotas.
    pub(super) fn fits(&self, basket: &[(usize, u64)]) -> bool {
        let has_room = |quota: &usize| {
            let covered = basket.iter().filter(|&&(item, _)| self.items[item].quotas.contains(quota));
            covered.map(|&(_, units)| i128::from(units)).sum::<i128>() <= self.quotas[*quota].available()
        };
        basket.iter().all(|&(item, units)| {
            let item = &self.items[item];
            !item.is_off_sale && item.available() >= units.into() && item.quotas.iter().all(has_room)
        })
    }
}
