//! Sends purchases to an activity's owner in batches. All that have gathered while earlier batches were on their way
//! share one signed request, so the owner pays for HTTP once. Purchases and their replies are opaque JSON here.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::header::HeaderMap;
use reqwest::{Method, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use super::Remote;
use crate::timing::ANSWER_TIMEOUT;

/// Where a batch is sent, followed by the activity's id.
pub const PURCHASES_PATH: &str = "/peers/purchases/";
/// The most batches on their way at once. With more, each would carry fewer purchases.
const BATCHES: usize = 2;
/// A batch that takes longer than this no longer counts against [`BATCHES`], so that it does not delay the next.
const SLOW: Duration = Duration::from_millis(100);
/// A batch takes no further caller's purchases once it has this many bytes.
const FULL: usize = 256 << 10;

type Json = Box<RawValue>;

#[derive(Deserialize, Serialize)]
pub struct Batch<T> {
    pub purchases: Vec<T>,
}

#[derive(Deserialize)]
struct Results {
    results: Vec<Json>,
}

#[derive(Clone, Copy)]
pub enum Undelivered {
    /// It is certain that the owner did nothing, so the purchases may be sent again.
    NothingDone,
    Unknown,
}

/// One caller's purchases. They are never split between batches, which keeps them in order.
struct Waiter {
    purchases: Vec<Json>,
    reply: oneshot::Sender<Result<Vec<Json>, Undelivered>>,
    /// Kept here, so that callers who leave cannot pile up purchases.
    _permit: Arc<OwnedSemaphorePermit>,
}

pub(super) struct Outbox {
    /// `None` while no task is sending batches.
    waiting: Mutex<Option<VecDeque<Waiter>>>,
    batches: Arc<Semaphore>,
}

impl Default for Outbox {
    fn default() -> Self {
        Self { waiting: Mutex::default(), batches: Arc::new(Semaphore::new(BATCHES)) }
    }
}

impl Outbox {
    fn next_batch(&self) -> Option<Vec<Waiter>> {
        let mut waiting = self.waiting.lock();
        waiting.take_if(|waiters| waiters.is_empty());
        let waiters = waiting.as_mut()?;
        let mut bytes = 0;
        let fits = |waiter: &&Waiter| {
            let had_room = bytes < FULL;
            bytes += waiter.purchases.iter().map(|purchase| purchase.get().len()).sum::<usize>();
            had_room
        };
        let count = waiters.iter().take_while(fits).count();
        Some(waiters.drain(..count).collect())
    }
}

impl Remote {
    /// Returns the owner's reply to each purchase, in order.
    pub async fn forward(
        self: &Arc<Self>,
        purchases: Vec<Json>,
        permit: Arc<OwnedSemaphorePermit>,
    ) -> Result<Vec<Json>, Undelivered> {
        let (reply, replies) = oneshot::channel();
        let start = || {
            tokio::spawn(self.clone().forward_all());
            VecDeque::new()
        };
        self.outbox.waiting.lock().get_or_insert_with(start).push_back(Waiter { purchases, reply, _permit: permit });
        replies.await.unwrap_or(Err(Undelivered::Unknown))
    }

    async fn forward_all(self: Arc<Self>) {
        loop {
            let turn = self.outbox.batches.clone().acquire_owned().await;
            // Yielding lets the connections that are ready add their purchases first.
            tokio::task::yield_now().await;
            let Some(waiters) = self.outbox.next_batch() else { return };
            let sending = tokio::spawn(self.clone().forward_batch(waiters));
            tokio::spawn(async move {
                let _ = tokio::time::timeout(SLOW, sending).await;
                drop(turn);
            });
        }
    }

    async fn forward_batch(self: Arc<Self>, waiters: Vec<Waiter>) {
        let batch = Batch { purchases: waiters.iter().flat_map(|waiter| &waiter.purchases).collect() };
        let mut results = self.exchange(&batch).await.map(Vec::into_iter);
        for Waiter { purchases, reply, .. } in waiters {
            let _ = reply.send(match &mut results {
                Ok(results) => Ok(results.take(purchases.len()).collect()),
                Err(why) => Err(*why),
            });
        }
    }

    async fn exchange(&self, batch: &Batch<&Json>) -> Result<Vec<Json>, Undelivered> {
        if self.replaced.is_cancelled() {
            return Err(Undelivered::NothingDone);
        }
        let path = format!("{PURCHASES_PATH}{}", self.stream.activity);
        let body = serde_json::to_vec(batch).expect("a batch is plain data").into();
        let request = self.peers.request_with(Method::POST, &self.owner, &path, HeaderMap::new(), body);
        let exchange = async { request.timeout(ANSWER_TIMEOUT).send().await?.error_for_status()?.json().await };
        match self.replaced.run_until_cancelled(exchange).await {
            Some(Ok(Results { results })) if results.len() == batch.purchases.len() => Ok(results),
            Some(Err(error)) if error.is_connect() || error.status() == Some(StatusCode::MISDIRECTED_REQUEST) => {
                Err(Undelivered::NothingDone)
            }
            _ => Err(Undelivered::Unknown),
        }
    }
}
