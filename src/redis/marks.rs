//! Stores each log's high-water mark, the furthest position that it is known to have reached, so that a node can tell
//! when Postgres has lost events. A missing or stale mark can only miss such a loss. It never causes a false alarm.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use redis::Script;
use tokio::sync::watch;

use super::Redis;
use crate::domain::{ActivityId, HighWaterMark, PublicStatus};

static RAISE: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("../../lua/raise_mark.lua")));

const LONGEST_GAP: Duration = Duration::from_secs(5);
const LIFETIME_SECONDS: u64 = 30 * 24 * 60 * 60;

/// One activity's high-water mark in Redis.
pub struct SharedMark {
    redis: Arc<Redis>,
    key: String,
}

/// Redis did not answer, so it is unknown whether there is a mark.
pub struct NoAnswer;

impl SharedMark {
    /// `deployment` identifies the database, so that an activity with the same id in another database has a separate
    /// mark.
    pub fn new(redis: Arc<Redis>, deployment: &str, activity: &ActivityId) -> Self {
        Self { redis, key: format!("doorbuster:{{{activity}}}:mark:{deployment}") }
    }

    pub async fn follow(&self, mut changes: watch::Receiver<Arc<PublicStatus>>) {
        loop {
            let mark = HighWaterMark::from(&**changes.borrow_and_update());
            self.raise(mark).await;
            super::pace::next_turn().await;
            let _ = tokio::time::timeout(LONGEST_GAP, changes.changed()).await;
        }
    }

    pub async fn raise(&self, HighWaterMark { era, seq }: HighWaterMark) {
        let mut call = RAISE.key(&self.key);
        call.arg((era, seq, LIFETIME_SECONDS));
        self.redis.run(|mut redis| async move { call.invoke_async::<()>(&mut redis).await }).await;
    }

    pub async fn read(&self) -> Result<Option<HighWaterMark>, NoAnswer> {
        // MGET returns nil for a key of another type, whereas GET would fail every time.
        let read =
            self.redis.run(|mut redis| async move { redis::cmd("MGET").arg(&self.key).query_async(&mut redis).await });
        let (text,): (Option<String>,) = read.await.ok_or(NoAnswer)?;
        let parse = |text: String| {
            let (era, seq) = text.split_once(' ')?;
            Some(HighWaterMark { era: era.parse().ok()?, seq: seq.parse().ok()? })
        };
        Ok(text.and_then(parse))
    }
}
