//! Writes an activity's mirror after each change and every second besides, so it heals when Redis loses it.
//! A mirror that nobody renews expires.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use redis::{AsyncCommands, Script};
use tokio::sync::watch;

use super::Redis;
use crate::db::{Deployment, now};
use crate::domain::queue::Progress;
use crate::domain::{ActivityId, PublicStatus, Seq, Units};

static WRITE: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("../../lua/write_mirror.lua")));

const LONGEST_GAP: Duration = Duration::from_millis(900);
const LIFETIME_MILLIS: u64 = 5_000;

#[derive(Clone)]
pub struct Mirrors {
    pub redis: Option<Arc<Redis>>,
    pub deployment: Arc<Deployment>,
}

impl Mirrors {
    /// The activity's mirror, or `None` on a node with no Redis.
    pub fn of(&self, activity: &ActivityId) -> Option<Mirror> {
        Some(Mirror { redis: self.redis.clone()?, deployment: self.deployment.clone(), activity: activity.clone() })
    }
}

/// One activity's mirror.
pub struct Mirror {
    redis: Arc<Redis>,
    deployment: Arc<Deployment>,
    activity: ActivityId,
}

/// What Redis has.
pub struct Copy {
    pub epoch: i64,
    pub seq: Seq,
    /// The phase's name, the seq of the terms in force, and the queue's progress.
    pub rules: Option<(String, Seq, Progress)>,
    pub halt: Option<Seq>,
    /// Those of [`fields`].
    pub fields: BTreeMap<String, String>,
}

/// The counts, under their names in the mirror.
pub fn fields(snapshot: &PublicStatus) -> impl Iterator<Item = (String, Units)> {
    snapshot.rules.terms.items.keys().zip(&snapshot.counts).flat_map(|(item, counts)| {
        [("stock", counts.stock), ("available", counts.available()), ("held", counts.held), ("sold", counts.sold)]
            .map(|(name, units)| (format!("item:{item}:{name}"), units))
    })
}

impl Mirror {
    /// It is made for each call, since a restore renames the deployment under a running node.
    fn key(&self) -> String {
        // The braces are a hash tag: in a cluster, an activity's keys stay together.
        format!("doorbuster:{{{}}}:status:{}", self.activity, self.deployment.name())
    }

    pub async fn follow(&self, epoch: i64, mut changes: watch::Receiver<Arc<PublicStatus>>, reached: impl Fn(Seq)) {
        loop {
            let snapshot = changes.borrow_and_update().clone();
            self.write(epoch, &snapshot).await.inspect(|(_, seq)| reached(*seq));
            super::pace::next_turn().await;
            let _ = tokio::time::timeout(LONGEST_GAP, changes.changed()).await;
        }
    }

    /// Returns the epoch and seq that the mirror has now.
    pub async fn write(&self, epoch: i64, snapshot: &PublicStatus) -> Option<(i64, Seq)> {
        let mut call = WRITE.key(self.key());
        call.arg((epoch, snapshot.seq, LIFETIME_MILLIS, snapshot.rules.state(now()).name()));
        call.arg((("phase", snapshot.rules.phase.name()), ("terms_seq", snapshot.terms_seq)));
        call.arg(("halt", snapshot.rules.halt.map(|seq| seq.to_string()).unwrap_or_default()));
        call.arg(("line", serde_json::json!(snapshot.queue).to_string()));
        call.arg(fields(snapshot).collect::<Vec<_>>());
        self.redis.run(|mut redis| async move { call.invoke_async(&mut redis).await }).await
    }

    /// `None` if there is no mirror, or Redis is away.
    pub async fn read(&self) -> Option<Copy> {
        let read = self.redis.run(|mut redis| async move { redis.hgetall(self.key()).await });
        let mut fields: BTreeMap<String, String> = read.await?;
        let (epoch, seq) = (fields.get("epoch")?.parse().ok()?, fields.get("seq")?.parse().ok()?);
        let rules = |fields: &BTreeMap<String, String>| {
            let line = serde_json::from_str(fields.get("line")?).ok()?;
            Some((fields.get("phase")?.clone(), fields.get("terms_seq")?.parse().ok()?, line))
        };
        let rules = rules(&fields);
        let halt = fields.get("halt").and_then(|seq| seq.parse().ok());
        fields.retain(|name, _| name.starts_with("item:"));
        Some(Copy { epoch, seq, rules, halt, fields })
    }

    pub async fn forget(&self) {
        self.redis.run(|mut redis| async move { redis.del::<_, ()>(self.key()).await }).await;
    }
}
