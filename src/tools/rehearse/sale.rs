//! The one activity that a crowd plays against. Every call that a rehearsal makes to change anything is made under
//! this id, so no other activity can be touched.

use std::collections::BTreeMap;

use anyhow::Result;
use reqwest::Method;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::checks::Units;
use super::nodes::Nodes;
use crate::api::Page;

/// The most that a page holds.
pub const PAGE: u64 = 10_000;

pub struct Sale {
    pub nodes: Nodes,
    pub id: String,
}

/// What a crowd needs of the settings, as the node has them: with every default filled in.
#[derive(Deserialize)]
pub struct Settings {
    pub title: String,
    pub items: Vec<Item>,
    pub limit_per_buyer: Option<u64>,
    pub checkout: String,
    pub hold_seconds: u32,
    pub grace_seconds: u32,
    pub rate_limits: BTreeMap<String, Option<Rate>>,
    pub limit_per_identity: BTreeMap<String, u64>,
    pub tiers: Option<Vec<String>>,
    pub challenge: bool,
    admission: String,
    pub randomness_source: Option<String>,
    pub waiting_list: bool,
}

#[derive(Deserialize)]
pub struct Item {
    pub id: String,
    pub stock: u64,
}

#[derive(Clone, Copy, Deserialize)]
pub struct Rate {
    pub per_second: f64,
    pub burst: u32,
}

impl Settings {
    pub fn is_draw(&self) -> bool {
        self.admission == "draw"
    }

    pub fn stock(&self) -> u64 {
        self.items.iter().map(|item| item.stock).sum()
    }
}

#[derive(Deserialize)]
pub struct Standing {
    pub seq: u64,
    pub line: Option<Line>,
    items: Vec<Units>,
}

#[derive(Deserialize)]
pub struct Line {
    pub drawn: Option<bool>,
}

impl Standing {
    /// Over all items.
    pub fn units(&self) -> Units {
        let sum = |count: fn(&Units) -> i64| self.items.iter().map(count).sum();
        Units { available: sum(|it| it.available), held: sum(|it| it.held), sold: sum(|it| it.sold) }
    }
}

impl Sale {
    pub fn path<'a>(&'a self, rest: &[&'a str]) -> Vec<&'a str> {
        [&["v1", "activities", &self.id], rest].concat()
    }

    pub async fn create(&self, settings: &(impl Serialize + Sync)) -> Result<()> {
        let created = self.nodes.insist(Method::POST, &["v1", "activities"], |call| call.json(settings));
        created.await.map(|IgnoredAny| ())
    }

    pub async fn get<T: DeserializeOwned>(&self, rest: &[&str], query: Value) -> Result<T> {
        self.nodes.insist(Method::GET, &self.path(rest), |call| call.query(&query)).await
    }

    pub async fn change(&self, method: Method, rest: &[&str], body: Value) -> Result<()> {
        self.nodes.insist(method, &self.path(rest), |call| call.json(&body)).await.map(|IgnoredAny| ())
    }

    pub async fn settings(&self) -> Result<Settings> {
        self.get(&["settings"], json!({})).await
    }

    pub async fn standing(&self) -> Result<Standing> {
        self.get(&[], json!({})).await
    }

    /// Every order that matches `filter`, once the orders have reached the present.
    pub async fn orders<T: DeserializeOwned>(&self, filter: Value) -> Result<Vec<T>> {
        let mut query = json!({"activity": self.id, "min_seq": self.standing().await?.seq, "limit": PAGE});
        let mut all = Vec::new();
        loop {
            let page: Page<T> =
                self.nodes.insist(Method::GET, &["v1", "orders"], |call| call.query(&query).query(&filter)).await?;
            all.extend(page.elements);
            let Some(cursor) = page.next_cursor else { return Ok(all) };
            query["cursor"] = cursor.into();
        }
    }

    pub async fn close(&self) -> Result<()> {
        self.change(Method::POST, &["close"], json!({"reason": "the rehearsal is over"})).await
    }

    /// Each reservation is paid for at most once, with its own id as the ref.
    pub async fn repay(&self, reservation: &str) -> Result<()> {
        let refund = json!({"refund_ref": reservation, "payment_ref": reservation});
        self.change(Method::POST, &["reservations", reservation, "refund"], refund).await
    }
}
