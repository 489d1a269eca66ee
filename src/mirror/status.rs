//! Writes an activity's mirror after each change and every second besides, so it heals whatever befalls Redis.
//! A mirror that nobody renews expires.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use redis::Script;
use tokio::sync::watch;

use super::Redis;
use crate::domain::{ActivityId, Snapshot};
use crate::events::now;

static WRITE: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("../../lua/write_mirror.lua")));

const SHORTEST_GAP: Duration = Duration::from_millis(50);
const LONGEST_GAP: Duration = Duration::from_millis(900);
const LIFETIME_MILLIS: u64 = 5_000;

/// One load's hand on its activity's mirror.
pub struct Mirror {
    redis: Arc<Redis>,
    key: String,
    epoch: i64,
}

impl Mirror {
    pub fn new(redis: Arc<Redis>, activity: &ActivityId, epoch: i64) -> Self {
        // The braces are a hash tag: in a cluster, an activity's keys stay together.
        Self { redis, key: format!("doorbuster:{{{activity}}}:status"), epoch }
    }

    pub async fn follow(&self, mut changes: watch::Receiver<Arc<Snapshot>>) {
        loop {
            let snapshot = changes.borrow_and_update().clone();
            self.write(&snapshot).await;
            tokio::time::sleep(SHORTEST_GAP).await;
            let _ = tokio::time::timeout(LONGEST_GAP, changes.changed()).await;
        }
    }

    /// Returns the epoch and seq that the mirror has now.
    async fn write(&self, snapshot: &Snapshot) -> Option<(i64, u64)> {
        let mut call = WRITE.key(&self.key);
        call.arg((self.epoch, snapshot.seq, LIFETIME_MILLIS)).arg(("state", snapshot.rules.state(now()).name()));
        for (item, counts) in snapshot.rules.terms.items.keys().zip(&snapshot.counts) {
            let fields = [
                ("stock", counts.stock),
                ("available", counts.available()),
                ("held", counts.held),
                ("sold", counts.sold),
            ];
            for (name, units) in fields {
                call.arg((format!("item:{item}:{name}"), units));
            }
        }
        self.redis.run(&call).await
    }
}
