//! The calls to the one activity that a crowd plays against. Every change that a rehearsal makes goes through this
//! activity's id, so it cannot touch another activity.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use reqwest::{Method, RequestBuilder};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::checks::Units;
use super::settings::Settings;
use crate::api::{Client, Refused};
use crate::embedded::RunningNode;
use crate::tools::paging::all_pages;

/// The largest page size that a node allows.
pub const PAGE: u64 = 10_000;
const ATTEMPTS: usize = 20;
/// The timeout for all attempts. A frozen node takes a minute to fail one, which leaves time to try the next node.
const TIMEOUT: Duration = Duration::from_secs(90);
pub const PAUSE: Duration = Duration::from_millis(250);

pub struct Sale {
    pub id: String,
    /// The nodes are called in rotation, as if they were behind a load balancer.
    pub nodes: Vec<Client>,
    turn: AtomicUsize,
}

/// An entry or an order of which only the id is needed.
#[derive(Deserialize)]
pub struct WithId {
    pub id: String,
}

#[derive(Deserialize)]
pub struct SaleStatus {
    pub seq: u64,
    #[serde(rename = "line")]
    pub queue: Option<Queue>,
    items: Vec<Units>,
    #[serde(default)]
    pub quotas: Vec<QuotaUse>,
}

#[derive(Deserialize)]
pub struct QuotaUse {
    pub id: String,
    pub held: i64,
    pub sold: i64,
}

#[derive(Deserialize)]
pub struct Queue {
    pub drawn: Option<bool>,
}

impl SaleStatus {
    /// Sums the units of all items.
    pub fn units(&self) -> Units {
        let sum = |count: fn(&Units) -> i64| self.items.iter().map(count).sum();
        Units { available: sum(|it| it.available), held: sum(|it| it.held), sold: sum(|it| it.sold) }
    }
}

impl Sale {
    pub fn new(id: &str, nodes: Vec<Client>) -> Self {
        Self { id: id.to_owned(), nodes, turn: 0.into() }
    }

    pub fn on_private_node(id: &str, node: &RunningNode) -> Result<Self> {
        let key = node.keys.admin_credential().context("the node has no admin key")?;
        Ok(Self::new(id, vec![Client::new(node.url.parse()?, Some(key))?]))
    }

    pub fn next_node(&self) -> &Client {
        &self.nodes[self.turn.fetch_add(1, Ordering::Relaxed) % self.nodes.len()]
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
            let node = self.next_node();
            attempts += 1;
            match node.json(finish(node.request(method.clone(), path))).await {
                Err(error) if !error.is::<Refused>() && attempts < ATTEMPTS && began.elapsed() < TIMEOUT => {
                    tokio::time::sleep(PAUSE).await
                }
                answer => return answer,
            }
        }
    }

    pub fn path<'a>(&'a self, rest: &[&'a str]) -> Vec<&'a str> {
        [&["v1", "activities", &self.id], rest].concat()
    }

    pub async fn create(&self, settings: &(impl Serialize + Sync)) -> Result<()> {
        let created = self.retry(Method::POST, &["v1", "activities"], |call| call.json(settings));
        created.await.map(|IgnoredAny| ())
    }

    pub async fn get<T: DeserializeOwned>(&self, rest: &[&str], query: impl Serialize) -> Result<T> {
        self.retry(Method::GET, &self.path(rest), |call| call.query(&query)).await
    }

    pub async fn change(&self, method: Method, rest: &[&str], body: Value) -> Result<()> {
        self.retry(method, &self.path(rest), |call| call.json(&body)).await.map(|IgnoredAny| ())
    }

    pub async fn settings(&self) -> Result<Settings> {
        self.get(&["settings"], json!({})).await
    }

    pub async fn status(&self) -> Result<SaleStatus> {
        self.get(&[], json!({})).await
    }

    /// Returns every order that matches `filter`, after the orders have caught up with the log.
    pub async fn orders<T: DeserializeOwned>(&self, filter: Value) -> Result<Vec<T>> {
        let query = json!({"activity": self.id, "min_seq": self.status().await?.seq, "limit": PAGE});
        let page = async |cursor: Option<String>| {
            let finish = |call: RequestBuilder| call.query(&query).query(&filter).query(&[("cursor", &cursor)]);
            self.retry(Method::GET, &["v1", "orders"], finish).await
        };
        all_pages(page).await
    }

    pub async fn close(&self) -> Result<()> {
        self.change(Method::POST, &["close"], json!({"reason": "the rehearsal is over"})).await
    }

    /// Refunds a reservation's payment. Each reservation is paid for at most once, with its own id as the ref.
    pub async fn repay(&self, reservation: &str) -> Result<()> {
        let refund = json!({"refund_ref": reservation, "payment_ref": reservation});
        self.change(Method::POST, &["reservations", reservation, "refund"], refund).await
    }
}
