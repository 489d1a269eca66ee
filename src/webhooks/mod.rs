//! Delivers every event to the shop's endpoints at least once. A stream's owner advances each endpoint's cursor and
//! queues the events that it passes, in one transaction. Any node may claim a queued delivery, and its row stays until
//! the endpoint accepts the event or an admin discards it.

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

/// How often a node polls for other nodes' changes, and retries after a database error.
const POLL: Duration = Duration::from_secs(1);
/// The most background statements that run at once, so that connections are left for readers.
const STATEMENTS: usize = 2;

pub struct Webhooks {
    log: Log,
    allow_private: bool,
    permits: Semaphore,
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
            permits: Semaphore::new(STATEMENTS),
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

    /// Queues a stream's events as `changes` reports them, and passes the lowest cursor to `reached`. Returns when no
    /// endpoint is left.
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
                        tracing::warn!(activity = %stream.activity, "cannot queue webhook deliveries, and will try again: {error}");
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
                sleep(self.pause_in_a_rush()).await;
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
    fn pause_in_a_rush(&self) -> Duration {
        pace::SLOW_PAUSE * self.known.borrow().len() as u32
    }

    /// Runs background work, a few statements at a time, so that it leaves connections for readers.
    async fn run_limited<T>(
        &self,
        work: impl AsyncFnOnce(&mut PgConnection) -> sqlx::Result<T>,
    ) -> Result<T, LogError> {
        let _permit = self.permits.acquire().await;
        self.log.database.run(async |db| Ok(work(db).await?)).await
    }
}

fn note_suspended(count: usize) {
    let before = METRICS.suspended_webhooks.set(count as i64);
    if count as i64 > before {
        tracing::warn!(count, "webhooks are suspended, and are sent nothing until an admin enables them");
    }
}
