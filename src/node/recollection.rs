//! How far each log is known to have got, from this node's own loads and from Redis. A load that finds less halts.

use std::sync::Arc;
use std::time::Duration;

use hashbrown::HashMap;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::actors::{Live, Recollect};
use crate::domain::{ActivityId, Mark, Snapshot};
use crate::events::Database;
use crate::mirror::{Marks, Redis};

/// A Redis that is slower than this delays no load further.
const PATIENCE: Duration = Duration::from_millis(300);

#[derive(Clone)]
pub(super) struct Recollection {
    /// The view of each activity's last load here, which outlives it.
    own: Arc<Mutex<HashMap<ActivityId, watch::Receiver<Arc<Snapshot>>>>>,
    marks: Option<Marks>,
}

impl Recollection {
    pub async fn new(database: &Database, redis: Option<Arc<Redis>>) -> anyhow::Result<Self> {
        let deployment = hex::encode(&database.secret("deployment").await?[..8]);
        Ok(Self { own: Arc::default(), marks: redis.map(|redis| Marks { redis, deployment }) })
    }

    pub async fn follow(&self, live: &Live) {
        let activity = &live.taken.stream.activity;
        self.own.lock().insert(activity.clone(), live.changes());
        if let Some(marks) = &self.marks {
            marks.follow(activity, live.changes()).await;
        }
    }

    /// The last commits before a failure are those that a failover loses, and the next load may be another node's.
    pub async fn hand_down(&self, live: &Live) {
        if let Some(marks) = &self.marks {
            marks.raise(&live.taken.stream.activity, Mark::from(&*live.latest())).await;
        }
    }

    /// For an activity that is over.
    pub fn forget(&self, activity: &ActivityId) {
        self.own.lock().remove(activity);
    }

    pub fn for_loads(self) -> Recollect {
        Arc::new(move |activity| Box::pin(self.clone().furthest(activity)))
    }

    async fn furthest(self, activity: ActivityId) -> Mark {
        let shared = async { tokio::time::timeout(PATIENCE, self.marks.as_ref()?.read(&activity)).await.ok()? };
        let shared = shared.await;
        let own = self.own.lock().get(&activity).map(|view| Mark::from(&**view.borrow()));
        own.max(shared).unwrap_or_default()
    }
}
