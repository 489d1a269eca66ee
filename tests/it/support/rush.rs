//! A crowd that keeps reserving in the background while a test breaks something.
//! Each buyer asks once, with a key; the crowd stops by itself when the node is gone or [`MOST_BUYERS`] have asked.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use tokio::task::JoinSet;

use super::call::Call;
use super::reply::Reply;
use super::sale::Sale;
use super::wait::until;

const MOST_BUYERS: usize = 50_000;

#[derive(Default)]
struct Progress {
    asked: AtomicUsize,
    held: AtomicUsize,
    stopped: AtomicBool,
}

/// One buyer's request, and its reply if one came.
pub struct Attempt {
    pub buyer: String,
    pub reply: Option<Reply>,
}

pub struct Rush {
    progress: Arc<Progress>,
    connections: JoinSet<Vec<Attempt>>,
}

impl Rush {
    /// Enough stock that no rush sells out.
    pub const STOCK: u64 = MOST_BUYERS as u64 * 2;

    pub fn on(sale: &Sale, connections: usize) -> Self {
        let progress = Arc::new(Progress::default());
        let connections = (0..connections).map(|_| keep_reserving(sale.clone(), progress.clone())).collect();
        Self { progress, connections }
    }

    /// The request that `buyer` makes in a rush, for sending it again.
    pub fn call(sale: &Sale, buyer: &str) -> Call {
        sale.reserve(buyer).key("rush")
    }

    /// Waits until this many more buyers have a hold.
    pub async fn wins(&self, more: usize) {
        let goal = self.progress.held.load(SeqCst) + more;
        until(&format!("the rush has {goal} holds"), async || self.progress.held.load(SeqCst) >= goal).await;
    }

    /// Lets the requests in flight finish.
    pub async fn stop(self) -> Vec<Attempt> {
        self.progress.stopped.store(true, SeqCst);
        self.connections.join_all().await.into_iter().flatten().collect()
    }

    /// Stops a rush in which every buyer must have got a hold, and counts them.
    pub async fn stop_unharmed(self) -> u64 {
        let attempts = self.stop().await;
        for attempt in &attempts {
            attempt.reply.as_ref().expect("every buyer gets a reply").expect(201);
        }
        attempts.len() as u64
    }
}

async fn keep_reserving(sale: Sale, progress: Arc<Progress>) -> Vec<Attempt> {
    let mut attempts = Vec::new();
    while !progress.stopped.load(SeqCst) {
        let number = progress.asked.fetch_add(1, SeqCst);
        if number >= MOST_BUYERS {
            break;
        }
        let buyer = format!("rusher-{number}");
        let reply = Rush::call(&sale, &buyer).attempt().await.ok();
        let status = reply.as_ref().map(|reply| reply.status);
        attempts.push(Attempt { buyer, reply });
        match status {
            Some(201) => _ = progress.held.fetch_add(1, SeqCst),
            // Backs off, so that an outage doesn't use the crowd up.
            Some(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            None => break,
        }
    }
    attempts
}
