//! Tells the shop of every event, at least once. A stream's owner moves each endpoint's cursor and queues what it
//! passes, in one transaction; any node may claim what is queued. A row goes only once its event has been accepted.

mod address;
mod changes;
mod endpoints;
mod failures;
mod keys;
mod pace;
mod queue;
mod sender;
mod worker;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use sqlx::PgConnection;
use tokio::sync::{Semaphore, watch};
use tokio::time::{Instant, sleep};
use tokio_util::task::AbortOnDropHandle;
use uuid::Uuid;

pub use self::changes::{Answer, Change, Refusal};
pub use self::endpoints::{Endpoint, MOST_ENDPOINTS};
pub use self::failures::{FailedDelivery, Selection};
pub use self::keys::Key;
use self::worker::DeliveryWorker;
use crate::domain::{PublicStatus, Seq};
use crate::events::{Log, LogError, Stream};
use crate::metrics::METRICS;

/// How soon a node sees what another has done, and tries Postgres again.
const POLL: Duration = Duration::from_secs(1);
/// Background statements at once, so that they leave connections for readers.
const STATEMENTS: usize = 2;

pub struct Webhooks {
    log: Log,
    allow_private: bool,
    turns: Semaphore,
    /// The endpoints as they were last read.
    known: watch::Sender<Vec<Uuid>>,
    /// These three signals only spare a wait for the next poll, so a missed one loses nothing.
    endpoints_changed: watch::Sender<()>,
    queue_grew: watch::Sender<()>,
    queue_shrank: watch::Sender<()>,
}

impl Webhooks {
    pub fn new(log: Log, allow_private: bool) -> Arc<Self> {
        Arc::new(Self {
            log,
            allow_private,
            turns: Semaphore::new(STATEMENTS),
            known: Default::default(),
            endpoints_changed: Default::default(),
            queue_grew: Default::default(),
            queue_shrank: Default::default(),
        })
    }

    /// Keeps one delivery worker for each enabled endpoint, and now and then deletes old idempotency keys and secrets.
    pub async fn deliver(self: Arc<Self>) {
        let mut workers: HashMap<_, AbortOnDropHandle<()>> = HashMap::new();
        // An endpoint that has changed gets a new delivery worker.
        let name = |endpoint: &Endpoint| {
            (endpoint.id, endpoint.url.clone(), endpoint.secrets.clone(), endpoint.enabled_in.clone())
        };
        let mut changed = self.endpoints_changed.subscribe();
        let mut next_sweep = Instant::now();
        loop {
            if let Ok(mut endpoints) = self.endpoints().await {
                let ids: Vec<Uuid> = endpoints.iter().map(|endpoint| endpoint.id).collect();
                endpoints.retain(|endpoint| !endpoint.suspended);
                note_suspended(ids.len() - endpoints.len());
                workers.retain(|known, worker| endpoints.iter().any(|it| name(it) == *known) && !worker.is_finished());
                for endpoint in &endpoints {
                    let start =
                        || AbortOnDropHandle::new(tokio::spawn(DeliveryWorker::new(self.clone(), endpoint).run()));
                    workers.entry(name(endpoint)).or_insert_with(start);
                }
                if *self.known.borrow() != ids {
                    self.known.send_replace(ids);
                }
                if Instant::now() >= next_sweep
                    && self.forget_old_keys().await.is_ok()
                    && self.forget_old_secrets().await.is_ok()
                {
                    next_sweep = Instant::now() + keys::SWEEP_INTERVAL;
                }
            }
            let _ = tokio::time::timeout(POLL, changed.changed()).await;
        }
    }

    pub async fn until_there_is_an_endpoint(&self) {
        let _ = self.known.subscribe().wait_for(|known| !known.is_empty()).await;
    }

    /// Keeps a stream's cursors up with `changes`, and tells `reached` of the lowest. Ends with the last endpoint.
    pub async fn follow(
        &self,
        stream: &Stream,
        mut changes: watch::Receiver<Arc<PublicStatus>>,
        reached: impl Fn(Seq),
    ) {
        let mut known = self.known.subscribe();
        let mut shrank = self.queue_shrank.subscribe();
        while !known.borrow_and_update().is_empty() {
            let head = changes.borrow_and_update().seq;
            shrank.mark_unchanged();
            let page = match self.queue_page(stream, head).await {
                Ok(page) => page,
                Err(error) => {
                    if error.is_news("webhooks") {
                        tracing::warn!(activity = %stream.activity, "its webhooks will try again: {error}");
                    }
                    self.log.database.back_off().await;
                    continue;
                }
            };
            reached(page.lowest as Seq);
            if page.queued {
                self.queue_grew.send_replace(());
            }
            if pace::is_rush().await {
                sleep(self.rest_in_a_rush()).await;
            }
            if !page.more {
                let is_full = (page.lowest as Seq) < head;
                tokio::select! {
                    _ = async { changes.wait_for(|snapshot| snapshot.seq > head).await.is_ok() } => {}
                    _ = known.changed() => {}
                    _ = tokio::time::timeout(POLL, shrank.changed()), if is_full => {}
                }
            }
        }
    }

    /// In a rush, the pause grows with the number of endpoints, so that together they take a fixed share of the time.
    fn rest_in_a_rush(&self) -> Duration {
        pace::REST * self.known.borrow().len() as u32
    }

    /// Runs background work, a few statements at a time, so that it leaves connections for readers.
    async fn in_turn<T>(&self, work: impl AsyncFnOnce(&mut PgConnection) -> sqlx::Result<T>) -> Result<T, LogError> {
        let _turn = self.turns.acquire().await;
        self.log.database.run(async |db| Ok(work(db).await?)).await
    }
}

fn note_suspended(count: usize) {
    let before = METRICS.suspended_webhooks.set(count as i64);
    if count as i64 > before {
        tracing::warn!(count, "webhooks are suspended, and are sent nothing until an admin enables them");
    }
}
