//! A hash index of positions in a list, which has the keys. Each position is kept with half of its key's hash, so the
//! table grows without visiting the list, whose elements are mostly not in the cache.

use std::hash::{BuildHasher, Hash};

use hashbrown::{DefaultHashBuilder, HashTable};

#[derive(Debug, Default)]
pub struct Positions {
    table: HashTable<Slot>,
    hasher: DefaultHashBuilder,
}

#[derive(Debug)]
struct Slot {
    hash: u32,
    position: u32,
}

impl Positions {
    pub fn find(&self, key: impl Hash, has_key: impl Fn(u32) -> bool) -> Option<u32> {
        let hash = self.hasher.hash_one(key) as u32;
        self.table.find(widen(hash), |slot| slot.hash == hash && has_key(slot.position)).map(|slot| slot.position)
    }

    /// The key must not be in the index yet.
    pub fn insert(&mut self, key: impl Hash, position: u32) {
        let hash = self.hasher.hash_one(key) as u32;
        self.table.insert_unique(widen(hash), Slot { hash, position }, |slot| widen(slot.hash));
    }

    pub fn iter(&self) -> impl Iterator<Item = u32> {
        self.table.iter().map(|slot| slot.position)
    }
}

/// The table uses both the lowest and the highest bits of a hash.
fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}
