//! What the model says of stock: whether a basket fits its items and their quotas, and whom it would pass.

use anyhow::{Result, ensure};

use super::model::{Sale, Stock};
use super::order::units_of;
use crate::domain::{ItemId, OrderLine, Quota, Refusal, RequestedLine, Shortage};

/// How many more units of each item a buyer would have. Only a change of a hold has numbers below one.
pub struct Basket(Vec<(ItemId, i64)>);

impl Basket {
    pub fn of(wants: &[RequestedLine]) -> Self {
        Self(wants.iter().map(|requested| (requested.item.clone(), requested.quantity as i64)).collect())
    }

    pub fn between(from: &[OrderLine], to: &[OrderLine]) -> Self {
        let dropped = from.iter().filter(|line| units_of(to, &line.item) == 0);
        let more = |item: &ItemId| (item.clone(), units_of(to, item) as i64 - units_of(from, item) as i64);
        Self(to.iter().chain(dropped).map(|line| more(&line.item)).collect())
    }

    pub fn gains(&self) -> impl Iterator<Item = (&ItemId, i64)> {
        self.0.iter().filter(|(_, units)| *units > 0).map(|(item, units)| (item, *units))
    }

    /// The sum over the items that count.
    pub fn units(&self, counts: impl Fn(&ItemId) -> bool) -> i64 {
        self.0.iter().filter(|(item, _)| counts(item)).map(|(_, units)| units).sum()
    }
}

impl Stock {
    fn lacks(self, units: i64) -> Option<Shortage> {
        match self {
            Self { available, .. } if available >= units => None,
            Self { available: 1.., .. } => Some(Shortage::NotEnough),
            Self { held: 1.., .. } => Some(Shortage::AllHeld),
            _ => Some(Shortage::SoldOut),
        }
    }
}

impl Sale {
    pub fn is_in(&self, quota: &Quota, item: &ItemId) -> bool {
        self.terms.items.get_index_of(item).is_some_and(|index| quota.items.contains(&index))
    }

    pub fn places(&self, quota: &Quota) -> Stock {
        let items = || quota.items.iter().filter_map(|&index| self.stock.get(index));
        let held = items().map(|item| item.held).sum();
        let sold = items().map(|item| item.sold).sum();
        Stock { available: quota.size as i64 - held - sold, held, sold }
    }

    pub fn check_quotas(&self) -> Result<()> {
        for quota in &self.terms.quotas {
            ensure!(self.places(quota).available >= 0, "P1: {quota:?} is exceeded, to {:?}", self.places(quota));
        }
        Ok(())
    }

    /// The most units of an item that one could buy.
    pub fn obtainable(&self, item: &ItemId) -> i64 {
        let quotas = self.terms.quotas.iter().filter(|quota| self.is_in(quota, item));
        let own = self.stock_of(item).filter(|_| self.terms.items[item].on_sale).map_or(0, |it| it.available);
        quotas.map(|quota| self.places(quota).available).fold(own, Ord::min)
    }

    /// Every shortage that keeps the basket from fitting.
    pub fn shortages(&self, basket: &Basket) -> Vec<Refusal> {
        let mut all = Vec::new();
        for (item, units) in basket.gains() {
            let short = |shortage, quota| Refusal::Short { item: item.clone(), shortage, quota };
            all.extend(self.stock_of(item).and_then(|stock| stock.lacks(units)).map(|it| short(it, None)));
            for quota in self.terms.quotas.iter().filter(|quota| self.is_in(quota, item)) {
                let shortage = self.places(quota).lacks(basket.units(|item| self.is_in(quota, item)));
                all.extend(shortage.map(|it| short(it, Some(quota.id.clone()))));
            }
        }
        all
    }

    /// Whether the basket's units are there and on sale.
    pub fn covers(&self, wants: &[RequestedLine]) -> bool {
        wants.iter().all(|requested| self.obtainable(&requested.item) >= requested.quantity as i64)
            && self.shortages(&Basket::of(wants)).is_empty()
    }

    /// Whether somebody waits for an item that the basket gains, or for places in a quota that it would take.
    pub fn is_waited_for(&self, basket: &Basket) -> bool {
        let leaves_too_few = |quota: &Quota| {
            let claim = |item: &ItemId| {
                let lines = self.queue.waiting().flat_map(|entrant| &entrant.entered.wants);
                let asked: i64 = lines.filter(|line| line.item == *item).map(|line| line.quantity as i64).sum();
                asked.min(self.stock_of(item).map_or(0, |it| it.available))
            };
            let items = self.terms.items.iter().filter(|(id, item)| self.is_in(quota, id) && item.on_sale);
            let needed: i64 = items.map(|(id, _)| claim(id)).sum();
            let taken = basket.units(|item| self.is_in(quota, item));
            needed > 0 && taken > 0 && self.places(quota).available - taken < needed
        };
        self.queue.waits_for(basket.gains().map(|(item, _)| item)) || self.terms.quotas.iter().any(leaves_too_few)
    }
}
