//! Counts the distinct buyers who held and who paid, for a sale and for each of its items.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use hashbrown::{DefaultHashBuilder, HashMap, HashSet};
use serde::Serialize;
use utoipa::ToSchema;

use crate::domain::{Event, ItemId};

/// Counts of people.
#[derive(Serialize, ToSchema)]
pub(super) struct Funnel {
    /// Those who asked. It is estimated with a sketch, and is as of now, not of `seq`.
    tried: u64,
    held: u64,
    paid: u64,
}

/// Buyers are kept as hashes, which take less memory than their ids.
#[derive(Default)]
struct Buyers {
    held: HashSet<u64>,
    paid: HashSet<u64>,
}

#[derive(Default)]
pub(super) struct Funnels {
    /// The people who asked for each item. Those of the whole sale are under an empty id.
    tried: BTreeMap<String, u64>,
    hasher: DefaultHashBuilder,
    whole: Buyers,
    items: HashMap<ItemId, Buyers>,
}

impl Funnels {
    pub fn new(tried: BTreeMap<String, u64>) -> Self {
        Self { tried, ..Self::default() }
    }

    pub fn apply(&mut self, event: &Event) {
        let (hold, is_paid) = match event {
            Event::Reserved { hold, .. } | Event::Changed { hold, .. } => (hold, false),
            Event::Confirmed { hold, .. } => (hold, true),
            _ => return,
        };
        let buyer = self.hasher.hash_one(&hold.buyer);
        let add = |buyers: &mut Buyers| if is_paid { buyers.paid.insert(buyer) } else { buyers.held.insert(buyer) };
        add(&mut self.whole);
        for line in &hold.lines {
            add(self.items.entry(line.item.clone()).or_default());
        }
    }

    /// The funnel of an item, or of the whole sale.
    pub fn of(&self, item: Option<&ItemId>) -> Funnel {
        let buyers = item.map_or(Some(&self.whole), |item| self.items.get(item));
        let [held, paid] = buyers.map_or([0; 2], |buyers| [buyers.held.len() as u64, buyers.paid.len() as u64]);
        let tried = self.tried.get(item.map_or("", |item| item)).copied().unwrap_or(0);
        Funnel { tried: tried.max(held), held, paid }
    }
}
