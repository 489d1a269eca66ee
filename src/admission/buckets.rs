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
/// With 24 bytes an entry, about 50 MB in all.
const SHARD_CAP: usize = 28_000;

pub struct Buckets {
    shards: Box<[Mutex<HashTable<Bucket>>]>,
    hasher: DefaultHashBuilder,
    started: Instant,
}

/// Identifies a bucket. A key is valid only in the table that made it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key(u64);

struct Bucket {
    key: u64,
    /// In nanoseconds since `started`.
    full_at: u64,
    /// The same for the key's allowance, a second bucket that is kept here to spare a second lookup.
    allowance_full_at: u64,
}

impl Bucket {
    fn needed_until(&self) -> u64 {
        self.full_at.max(self.allowance_full_at)
    }
}

impl Default for Buckets {
    fn default() -> Self {
        let shards = (0..SHARDS).map(|_| Mutex::default()).collect();
        Self { shards, hasher: DefaultHashBuilder::default(), started: Instant::now() }
    }
}

impl Buckets {
    /// The rate is part of the key: a bucket's number means nothing at another rate.
    pub fn key(&self, name: impl Hash, rate: Rate) -> Key {
        Key(self.hasher.hash_one((name, rate.per_second.to_bits(), rate.burst)))
    }

    /// Takes a token, or says how long it is until there is one.
    pub fn take(&self, key: Key, rate: Rate, now: Instant) -> Result<(), Duration> {
        self.update(key, now, |bucket, now| take(&mut bucket.full_at, rate, now))
    }

    /// Undoes a [`Self::take`].
    pub fn give_back(&self, key: Key, rate: Rate, now: Instant) {
        self.update(key, now, |bucket, _| bucket.full_at = bucket.full_at.saturating_sub(token_nanos(rate)));
    }

    /// Takes a token from the key's allowance, which fills at a rate of its own. Returns whether there was one.
    pub fn take_allowance(&self, key: Key, rate: Rate, now: Instant) -> bool {
        self.update(key, now, |bucket, now| take(&mut bucket.allowance_full_at, rate, now).is_ok())
    }

    /// Lowers a bucket so that it needs at least this long to fill. It may be left in debt.
    pub fn lower(&self, key: Key, at_least: Duration, now: Instant) {
        let at_least = at_least.as_nanos().try_into().unwrap_or(u64::MAX);
        self.update(key, now, |bucket, now| bucket.full_at = bucket.full_at.max(now.saturating_add(at_least)));
    }

    fn update<T>(&self, Key(key): Key, now: Instant, change: impl FnOnce(&mut Bucket, u64) -> T) -> T {
        let now = now.duration_since(self.started).as_nanos() as u64;
        // The table uses a hash's lowest and highest bits, so the shard is chosen by the middle ones.
        let mut shard = self.shards[(key >> 32) as usize % SHARDS].lock();
        if shard.len() == shard.capacity() || shard.len() >= SHARD_CAP {
            make_room(&mut shard, now);
        }
        let entry = shard.entry(key, |bucket| bucket.key == key, |bucket| bucket.key);
        change(entry.or_insert(Bucket { key, full_at: now, allowance_full_at: now }).into_mut(), now)
    }
}

fn take(full_at: &mut u64, rate: Rate, now: u64) -> Result<(), Duration> {
    let token = token_nanos(rate);
    let depth = token.saturating_mul(rate.burst.into());
    let until_full = full_at.saturating_sub(now).saturating_add(token);
    if until_full > depth {
        return Err(Duration::from_nanos(until_full - depth));
    }
    *full_at = now.saturating_add(until_full);
    Ok(())
}

/// How long a bucket takes to gain this many tokens.
pub fn refill_time(rate: Rate, tokens: u32) -> Duration {
    Duration::from_nanos(token_nanos(rate).saturating_mul(tokens.into()))
}

fn token_nanos(rate: Rate) -> u64 {
    (1e9 / rate.per_second) as u64
}

/// Drops full buckets and, at the cap, the fuller half of the rest. A flooding client's bucket is the emptiest, so it
/// is dropped last.
fn make_room(shard: &mut HashTable<Bucket>, now: u64) {
    let mut kept: Vec<Bucket> = shard.drain().filter(|bucket| bucket.needed_until() > now).collect();
    if kept.len() > SHARD_CAP / 2 {
        kept.select_nth_unstable_by_key(SHARD_CAP / 2, |bucket| {
            std::cmp::Reverse((bucket.full_at, bucket.allowance_full_at))
        });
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
        let buckets = Buckets::default();
        let now = Instant::now();
        assert_eq!((0..50).filter(|_| buckets.take(buckets.key("ann", RATE), RATE, now).is_ok()).count(), 10);
        assert_eq!(buckets.take(buckets.key("ann", RATE), RATE, now), Err(Duration::from_millis(200)));
        assert_eq!(buckets.take(buckets.key("bob", RATE), RATE, now), Ok(()));
        let later = now + Duration::from_secs(1);
        assert_eq!((0..50).filter(|_| buckets.take(buckets.key("ann", RATE), RATE, later).is_ok()).count(), 5);
    }

    #[test]
    fn a_debt_is_paid_before_the_next_token_and_lowering_never_adds_one() {
        let buckets = Buckets::default();
        let now = Instant::now();
        let key = buckets.key("ann", RATE);
        buckets.lower(key, refill_time(RATE, 14), now);
        buckets.lower(key, Duration::ZERO, now);
        assert_eq!(buckets.take(key, RATE, now), Err(Duration::from_secs(1)));
        assert_eq!(buckets.take(key, RATE, now + Duration::from_secs(1)), Ok(()));
    }

    #[test]
    fn a_crowd_past_the_cap_does_not_free_a_flooder() {
        let buckets = Buckets::default();
        let now = Instant::now();
        while buckets.take(buckets.key("flooder", RATE), RATE, now).is_ok() {}
        assert!((0..SHARDS * SHARD_CAP * 5 / 4).all(|buyer| buckets.take(buckets.key(buyer, RATE), RATE, now).is_ok()));
        assert!(buckets.shards.iter().all(|shard| shard.lock().len() <= SHARD_CAP));
        assert!(buckets.take(buckets.key("flooder", RATE), RATE, now).is_err());
    }
}
