//! How far each log has been known to get, so that a node can tell when Postgres comes back with less.
//! A mark that is lost or old only misses such a loss; it never reports one that did not happen.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use redis::{AsyncCommands, Script};
use tokio::sync::watch;

use super::Redis;
use crate::domain::{ActivityId, Mark, Snapshot};

static RAISE: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("../../lua/raise_mark.lua")));

const LONGEST_GAP: Duration = Duration::from_secs(5);
const LIFETIME_SECONDS: u64 = 30 * 24 * 60 * 60;

#[derive(Clone)]
pub struct Marks {
    pub redis: Arc<Redis>,
    /// Names the database, so that another one's activity of the same id is not taken for this one's past.
    pub deployment: String,
}

impl Marks {
    pub async fn follow(&self, activity: &ActivityId, mut changes: watch::Receiver<Arc<Snapshot>>) {
        loop {
            let mark = Mark::from(&**changes.borrow_and_update());
            self.raise(activity, mark).await;
            super::pace::next_turn().await;
            let _ = tokio::time::timeout(LONGEST_GAP, changes.changed()).await;
        }
    }

    pub async fn raise(&self, activity: &ActivityId, Mark { era, seq }: Mark) {
        let mut call = RAISE.key(self.key(activity));
        call.arg((era, seq, LIFETIME_SECONDS));
        self.redis.run(|mut redis| async move { call.invoke_async::<()>(&mut redis).await }).await;
    }

    pub async fn read(&self, activity: &ActivityId) -> Option<Mark> {
        let key = self.key(activity);
        let mark: Option<String> = self.redis.run(|mut redis| async move { redis.get(key).await }).await?;
        let (era, seq) = mark.as_deref()?.split_once(' ')?;
        Some(Mark { era: era.parse().ok()?, seq: seq.parse().ok()? })
    }

    fn key(&self, activity: &ActivityId) -> String {
        format!("doorbuster:{{{activity}}}:mark:{}", self.deployment)
    }
}
