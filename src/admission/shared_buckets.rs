//! Enforces a rate limit across nodes without making a request wait for Redis. A node takes tokens from its local
//! bucket, reports them to the shared bucket in batches, and lowers the local one to the level that Redis returns.
//! Tokens that nodes overdraw between two batches are a debt, which they pay before they admit more requests.

use std::sync::Arc;
use std::time::{Duration, Instant};

use hashbrown::HashMap;
use parking_lot::Mutex;

use super::buckets::{Buckets, Key};
use crate::redis::{Redis, Spending};

const BATCH_GAP: Duration = Duration::from_millis(20);
const BREAKER_OPEN_FOR: Duration = Duration::from_secs(1);
/// Once a batch has this many buckets, tokens from further narrow ones are not reported in it.
const MOST_NARROW_PER_BATCH: usize = 2_000;

#[derive(Default)]
pub struct SharedBuckets {
    pub local: Buckets,
    batch: Mutex<Batch>,
}

#[derive(Default)]
struct Batch {
    spent: HashMap<Key, Spending>,
    /// Whether a task is sending batches. There is none while nothing is spent.
    is_sending: bool,
    is_breaker_open: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Width {
    Narrow,
    Wide,
}

impl SharedBuckets {
    /// Adds a token that was taken from the local bucket to the next batch. `begin` creates the bucket's entry in it.
    pub fn record(
        self: &Arc<Self>,
        redis: &Arc<Redis>,
        key: Key,
        width: Width,
        cost: Duration,
        begin: impl FnOnce() -> Spending,
    ) {
        let mut batch = self.batch.lock();
        let has_room = width == Width::Wide || batch.spent.len() < MOST_NARROW_PER_BATCH;
        if batch.is_breaker_open || !(has_room || batch.spent.contains_key(&key)) {
            return;
        }
        batch.spent.entry(key).or_insert_with(begin).cost += cost;
        if !std::mem::replace(&mut batch.is_sending, true) {
            tokio::spawn(self.clone().send_batches(redis.clone()));
        }
    }

    async fn send_batches(self: Arc<Self>, redis: Arc<Redis>) {
        while let Some((keys, spendings)) = self.next_batch() {
            match redis.spend(&spendings).await {
                Some(levels) => {
                    let now = Instant::now();
                    keys.into_iter().zip(levels).for_each(|(key, until_full)| self.local.lower(key, until_full, now));
                    tokio::time::sleep(BATCH_GAP).await;
                }
                None => {
                    // Tokens spent while Redis is down are not reported, because that debt would stop the sale later.
                    *self.batch.lock() = Batch { spent: HashMap::new(), is_sending: true, is_breaker_open: true };
                    tokio::time::sleep(BREAKER_OPEN_FOR).await;
                    self.batch.lock().is_breaker_open = false;
                }
            }
        }
    }

    fn next_batch(&self) -> Option<(Vec<Key>, Vec<Spending>)> {
        let mut batch = self.batch.lock();
        batch.is_sending = !batch.spent.is_empty();
        batch.is_sending.then(|| batch.spent.drain().unzip())
    }
}
