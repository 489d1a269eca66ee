//! Indexes the waiting entries by basket. Entries that want the same basket share one queue, so finding the first that
//! fits, or counting those ahead of an entry, looks at each basket once, however many entries there are.

use hashbrown::{DefaultHashBuilder, HashMap, HashSet};
use indexmap::IndexMap;

use super::entries::{Basket, EntryIndex};
use crate::domain::{ItemId, RequestedLine};

/// One queue for each basket that somebody is waiting for.
#[derive(Debug, Default)]
pub(super) struct Queues {
    by_basket: IndexMap<Basket, Queue, DefaultHashBuilder>,
    baskets_with: HashMap<ItemId, HashSet<Basket>>,
}

#[derive(Debug, Default)]
struct Queue {
    waiting: u32,
    /// The waiting entries with their ranks, in that order. It is empty while a draw is still to be made.
    /// It is a tree, so that an entry can leave from the middle without moving the others.
    ranked: imbl::Vector<(u32, EntryIndex)>,
}

impl Queue {
    fn position(&self, rank: u32) -> Result<usize, usize> {
        match (self.ranked.front(), self.ranked.back()) {
            (Some(&(first, _)), _) if first == rank => Ok(0),
            (_, Some(&(last, _))) if last == rank => Ok(self.ranked.len() - 1),
            (_, Some(&(last, _))) if last < rank => Err(self.ranked.len()),
            _ => self.ranked.binary_search_by_key(&rank, |&(rank, _)| rank),
        }
    }
}

impl Queues {
    pub fn baskets(&self) -> impl ExactSizeIterator<Item = Basket> {
        self.by_basket.keys().copied()
    }

    pub fn has(&self, basket: Basket) -> bool {
        self.by_basket.contains_key(&basket)
    }

    pub fn first(&self, basket: Basket) -> Option<EntryIndex> {
        self.by_basket.get(&basket)?.ranked.front().map(|&(_, index)| index)
    }

    /// How many waiting entries have a lower rank and any of the same items. `None` if the entry is not queued.
    pub fn ahead(&self, basket: Basket, wants: &[RequestedLine], rank: u32) -> Option<u32> {
        self.by_basket.get(&basket)?.position(rank).ok()?;
        let rivals: HashSet<&Basket> = wants.iter().flat_map(|requested| &self.baskets_with[&requested.item]).collect();
        let ahead_in = |rival: &Basket| self.by_basket[rival].position(rank).unwrap_or_else(|position| position);
        Some(rivals.into_iter().map(ahead_in).sum::<usize>() as u32)
    }

    /// Counts a new entry as waiting.
    pub fn join(&mut self, basket: Basket, wants: &[RequestedLine]) {
        let queue = self.by_basket.entry(basket).or_default();
        queue.waiting += 1;
        if queue.waiting == 1 {
            for requested in wants {
                self.baskets_with.entry(requested.item.clone()).or_default().insert(basket);
            }
        }
    }

    /// Puts a waiting entry at the end of its queue.
    pub fn enqueue(&mut self, basket: Basket, rank: u32, index: EntryIndex) {
        self.by_basket[&basket].ranked.push_back((rank, index));
    }

    pub fn leave(&mut self, basket: Basket, wants: &[RequestedLine], rank: Option<u32>) {
        let queue = &mut self.by_basket[&basket];
        if let Some(position) = rank.and_then(|rank| queue.position(rank).ok()) {
            queue.ranked.remove(position);
        }
        queue.waiting -= 1;
        if queue.waiting == 0 {
            self.by_basket.swap_remove(&basket);
            for requested in wants {
                self.baskets_with.entry(requested.item.clone()).or_default().remove(&basket);
            }
        }
    }
}
