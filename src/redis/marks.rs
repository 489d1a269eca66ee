//! How far each log has been known to get, so that a node can tell when Postgres comes back with less.
//! A mark that is lost or old only misses such a loss; it never reports one that did not happen.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use redis::Script;
use tokio::sync::watch;

use super::Redis;
use crate::domain::{ActivityId, HighWaterMark, PublicStatus};

static RAISE: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("../../lua/raise_mark.lua")));

const LONGEST_GAP: Duration = Duration::from_secs(5);
const LIFETIME_SECONDS: u64 = 30 * 24 * 60 * 60;

/// One activity's mark.
pub struct SharedMark {
    redis: Arc<Redis>,
    key: String,
}

/// Redis failed, so there may be a mark or not.
pub struct NoAnswer;

impl SharedMark {
    /// `deployment` names the database, so that another one's activity of the same id is not taken for this one's past.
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
        // MGET gives nothing for a key of another type, where GET would fail for good.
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
