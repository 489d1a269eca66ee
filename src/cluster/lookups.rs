//! Looks up activities that are not in memory, for anonymous callers. All waiting lookups share one query, and a miss
//! is followed by a pause, so a flood of wrong ids cannot overload Postgres.

use std::time::Duration;

use hashbrown::HashMap;
use tokio::sync::{mpsc, oneshot};

use crate::domain::ActivityId;
use crate::events::{Head, Log};
use crate::failure::Failure;

const MOST_WAITING: usize = 4_096;
const PAUSE_AFTER_A_MISS: Duration = Duration::from_millis(50);

type Lookup = (ActivityId, oneshot::Sender<Option<Head>>);

pub struct Lookups {
    waiting: mpsc::Sender<Lookup>,
    log: Log,
}

impl Lookups {
    /// Also returns the task that answers the lookups, which the caller must spawn.
    pub fn new(log: Log) -> (Self, impl Future<Output = ()>) {
        let (sender, receiver) = mpsc::channel(MOST_WAITING);
        (Self { waiting: sender, log: log.clone() }, answer(log, receiver))
    }

    pub async fn head(&self, activity: &ActivityId) -> Result<Option<Head>, Failure> {
        let (reply, head) = oneshot::channel();
        self.waiting.try_send((activity.clone(), reply)).map_err(|_| Failure::Overloaded)?;
        head.await.map_err(|_| Failure::postgres_is_away(&self.log.database))
    }
}

async fn answer(log: Log, mut receiver: mpsc::Receiver<Lookup>) {
    let mut waiting = Vec::new();
    while receiver.recv_many(&mut waiting, MOST_WAITING).await > 0 {
        let activities: Vec<&str> = waiting.iter().map(|(activity, _)| &**activity).collect();
        let Ok(heads) = log.heads_of(&activities).await else {
            waiting.clear();
            continue;
        };
        let heads: HashMap<_, _> = heads.into_iter().map(|head| (head.stream.activity.clone(), head)).collect();
        let missed = waiting.iter().any(|(activity, _)| heads.get(activity).is_none_or(|head| head.purged));
        for (activity, reply) in waiting.drain(..) {
            let _ = reply.send(heads.get(&activity).cloned());
        }
        if missed {
            tokio::time::sleep(PAUSE_AFTER_A_MISS).await;
        }
    }
}
