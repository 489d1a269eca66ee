//! The nodes that a crowd calls. They are used in rotation, as if they were behind a load balancer.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Context, Result};
use reqwest::{Method, RequestBuilder};
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use crate::api::{Client, Refused};
use crate::embedded::RunningNode;

const ATTEMPTS: usize = 20;
/// The timeout for all attempts. A frozen node takes a minute to fail one, which leaves time to try the next node.
const TIMEOUT: Duration = Duration::from_secs(90);
pub const PAUSE: Duration = Duration::from_millis(250);

pub struct Nodes {
    pub all: Vec<Client>,
    turn: AtomicUsize,
}

impl Nodes {
    pub fn new(all: Vec<Client>) -> Self {
        Self { all, turn: 0.into() }
    }

    pub fn private(node: &RunningNode) -> Result<Self> {
        let key = node.keys.admin_credential().context("the node has no admin key")?;
        Ok(Self::new(vec![Client::new(node.url.parse()?, Some(key))?]))
    }

    pub fn next(&self) -> &Client {
        &self.all[self.turn.fetch_add(1, Ordering::Relaxed) % self.all.len()]
    }

    /// Repeats a call until a node accepts or refuses it, or the attempts run out. The call must be idempotent.
    pub async fn retry<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &[&str],
        finish: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<T> {
        let mut attempts = 0;
        let began = Instant::now();
        loop {
            let node = self.next();
            attempts += 1;
            match node.json(finish(node.request(method.clone(), path))).await {
                Err(error) if !error.is::<Refused>() && attempts < ATTEMPTS && began.elapsed() < TIMEOUT => {
                    tokio::time::sleep(PAUSE).await
                }
                answer => return answer,
            }
        }
    }
}
