//! The settings that a crowd needs, as the node returns them with every default filled in, and what follows from them:
//! who may buy how much in each phase, and how many units the quotas let through.

use std::collections::BTreeMap;

use serde::Deserialize;

/// The most units that a simulated buyer asks for in one order, however high `max_per_order` is.
const LARGEST_ORDER: u64 = 10;

#[derive(Clone, Default, Deserialize)]
pub struct Settings {
    pub title: String,
    pub items: Vec<Item>,
    pub limit_per_buyer: Option<u64>,
    pub checkout: String,
    pub hold_seconds: u32,
    pub grace_seconds: u32,
    pub rate_limits: BTreeMap<String, Option<Rate>>,
    pub limit_per_identity: BTreeMap<String, u64>,
    pub tiers: Option<Vec<String>>,
    pub challenge: bool,
    pub admission: String,
    pub randomness_source: Option<String>,
    pub waiting_list: bool,
    pub max_per_order: Option<u64>,
    #[serde(default)]
    pub quotas: Vec<Quota>,
    #[serde(default)]
    pub phases: Vec<Phase>,
}

#[derive(Clone, Default, Deserialize)]
pub struct Item {
    pub id: String,
    /// The units that there are before the first phase.
    pub stock: u64,
    pub price: u64,
    pub limit_per_buyer: Option<u64>,
    pub on_sale: Option<bool>,
    pub codes: Option<String>,
}

#[derive(Clone, Deserialize)]
pub struct Quota {
    pub id: String,
    pub size: u64,
    pub items: Vec<String>,
}

#[derive(Clone, Default, Deserialize)]
pub struct Phase {
    pub id: String,
    pub tiers: Option<Vec<String>>,
    /// Once codes have been made up, it includes their units.
    pub add_stock: BTreeMap<String, u64>,
    pub prices: BTreeMap<String, u64>,
    pub limit_per_buyer: Option<u64>,
}

#[derive(Clone, Copy, Deserialize)]
pub struct Rate {
    pub per_second: f64,
    pub burst: u32,
}

impl Item {
    pub fn is_on_sale(&self) -> bool {
        self.on_sale != Some(false)
    }

    pub fn has_imported_codes(&self) -> bool {
        self.codes.as_deref() == Some("imported")
    }
}

impl Settings {
    pub fn is_draw(&self) -> bool {
        self.admission == "draw"
    }

    /// The number of rushes that the crowd makes: one in each phase, or one if there are no phases.
    pub fn rounds(&self) -> usize {
        self.phases.len().max(1)
    }

    /// An item's stock once this many phases have begun.
    pub fn stock_after(&self, item: &Item, phases: usize) -> u64 {
        item.stock + self.phases.iter().take(phases).filter_map(|phase| phase.add_stock.get(&item.id)).sum::<u64>()
    }

    /// The stock of all items once every phase has begun, whether or not it can be sold.
    pub fn stock(&self) -> u64 {
        self.items.iter().map(|item| self.stock_after(item, self.phases.len())).sum()
    }

    pub fn quotas_of(&self, item: &Item) -> impl Iterator<Item = &Quota> {
        self.quotas.iter().filter(|quota| quota.items.contains(&item.id))
    }

    /// How many more units buyers could get after the last phase has begun, if `taken` of each item are gone. It is
    /// exact if any two quotas are apart or one is inside the other, and may otherwise be too low.
    pub fn obtainable(&self, taken: impl Fn(&str) -> u64) -> u64 {
        let room_in = |quota: &Quota| quota.size.saturating_sub(quota.items.iter().map(|item| taken(item)).sum());
        let mut room: BTreeMap<&str, u64> = self.quotas.iter().map(|quota| (&*quota.id, room_in(quota))).collect();
        let mut items = Vec::from_iter(self.items.iter().filter(|item| item.is_on_sale()));
        items.sort_by_cached_key(|item| self.quotas_of(item).count());
        let mut obtainable = 0;
        for item in items {
            let own = self.stock_after(item, self.phases.len()).saturating_sub(taken(&item.id));
            let units = self.quotas_of(item).map(|quota| room[&*quota.id]).fold(own, u64::min);
            for quota in self.quotas_of(item) {
                room.entry(&quota.id).and_modify(|room| *room -= units);
            }
            obtainable += units;
        }
        obtainable
    }

    /// The tiers that buyers have in a round: those of its phase that the activity admits too, or else the activity's
    /// first.
    pub fn tiers_in(&self, round: usize) -> Vec<&str> {
        let Some(tiers) = self.phases.get(round).and_then(|phase| phase.tiers.as_ref()) else {
            return self.tiers.iter().flatten().take(1).map(String::as_str).collect();
        };
        let is_admitted = |tier: &&String| self.tiers.as_ref().is_none_or(|admitted| admitted.contains(tier));
        tiers.iter().filter(is_admitted).map(String::as_str).collect()
    }

    /// The most units of an item that a buyer asks for at once. It is 1 unless `max_per_order` invites more.
    pub fn largest_order(&self, item: &Item, round: usize) -> u64 {
        let in_phase = self.phases.get(round).and_then(|phase| phase.limit_per_buyer);
        let limits = [self.limit_per_buyer, item.limit_per_buyer, in_phase, Some(LARGEST_ORDER)].into_iter().flatten();
        limits.chain(self.limit_per_identity.values().copied()).fold(self.max_per_order.unwrap_or(1), u64::min)
    }
}
