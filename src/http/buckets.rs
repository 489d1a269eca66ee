//! Token buckets for any number of keys, in bounded memory.
//!
//! A bucket is one number: the moment at which it will be full again. A full bucket needs no entry, so the table
//! holds only recent callers. `governor` works the same way, but fixes the rate for a table's life and has no cap.

use std::hash::{BuildHasher, Hash};
use std::time::{Duration, Instant};

use hashbrown::{DefaultHashBuilder, HashTable};
use parking_lot::Mutex;

use crate::domain::Rate;

const SHARDS: usize = 64;
/// With 16 bytes an entry, about 35 MB in all.
const SHARD_CAP: usize = 28_000;

pub struct Buckets {
    shards: Box<[Mutex<HashTable<Bucket>>]>,
    hasher: DefaultHashBuilder,
    started: Instant,
}

struct Bucket {
    key: u64,
    /// In nanoseconds since `started`.
    full_at: u64,
}

impl Default for Buckets {
    fn default() -> Self {
        let shards = (0..SHARDS).map(|_| Mutex::default()).collect();
        Self { shards, hasher: DefaultHashBuilder::default(), started: Instant::now() }
    }
}

impl Buckets {
    /// Takes a token, or says how long it is until there is one.
    pub fn take(&self, key: impl Hash, rate: Rate, now: Instant) -> Result<(), Duration> {
        let key = self.hasher.hash_one(key);
        let now = now.duration_since(self.started).as_nanos() as u64;
        let token = (1e9 / rate.per_second) as u64;
        let depth = token.saturating_mul(rate.burst.into());

        // The table uses a hash's lowest and highest bits.
        let mut shard = self.shards[(key >> 32) as usize % SHARDS].lock();
        if shard.len() == shard.capacity() || shard.len() >= SHARD_CAP {
            make_room(&mut shard, now);
        }
        let entry = shard.entry(key, |bucket| bucket.key == key, |bucket| bucket.key);
        let bucket = entry.or_insert(Bucket { key, full_at: now }).into_mut();
        // A debt from a stricter rate is no more than an empty bucket at this one.
        bucket.full_at = bucket.full_at.clamp(now, now.saturating_add(depth));
        match (bucket.full_at - now + token).checked_sub(depth) {
            Some(wait @ 1..) => Err(Duration::from_nanos(wait)),
            _ => {
                bucket.full_at += token;
                Ok(())
            }
        }
    }
}

/// Forgets full buckets and, at the cap, the fuller half: a flooder's is the emptiest, so it is the last to go.
fn make_room(shard: &mut HashTable<Bucket>, now: u64) {
    let mut kept: Vec<Bucket> = shard.drain().filter(|bucket| bucket.full_at > now).collect();
    if kept.len() > SHARD_CAP / 2 {
        kept.select_nth_unstable_by_key(SHARD_CAP / 2, |bucket| std::cmp::Reverse(bucket.full_at));
        kept.truncate(SHARD_CAP / 2);
    }
    shard.reserve((kept.len() * 2).max(64), |bucket| bucket.key);
    for bucket in kept {
        shard.insert_unique(bucket.key, bucket, |bucket| bucket.key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RATE: Rate = Rate { per_second: 5.0, burst: 10 };

    #[test]
    fn a_bucket_gives_its_burst_and_then_its_rate() {
        let (buckets, now) = (Buckets::default(), Instant::now());
        assert_eq!((0..50).filter(|_| buckets.take("ann", RATE, now).is_ok()).count(), 10);
        assert_eq!(buckets.take("ann", RATE, now), Err(Duration::from_millis(200)));
        assert_eq!(buckets.take("bob", RATE, now), Ok(()));
        let later = now + Duration::from_secs(1);
        assert_eq!((0..50).filter(|_| buckets.take("ann", RATE, later).is_ok()).count(), 5);
    }

    #[test]
    fn a_crowd_past_the_cap_does_not_free_a_flooder() {
        let (buckets, now) = (Buckets::default(), Instant::now());
        while buckets.take("flooder", RATE, now).is_ok() {}
        assert!((0..SHARDS * SHARD_CAP * 5 / 4).all(|buyer| buckets.take(buyer, RATE, now).is_ok()));
        assert!(buckets.shards.iter().all(|shard| shard.lock().len() <= SHARD_CAP));
        assert!(buckets.take("flooder", RATE, now).is_err());
    }
}
