//! One activity on a running stack, and the things that buyers and a shop do to it.
//! A sale dereferences to its stack: `sale.node`, `sale.database`, `sale.redis`.

use std::ops::Deref;
use std::sync::Arc;

use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};
use serde_json::{Value, json};

use super::call::Call;
use super::reply::{Hold, Reply};
use super::stack::Stack;
use super::wait::eventually;

/// The one item of a sale whose settings name none.
pub const ITEM: &str = "shoe";

/// The body that creates the activity `drop`, with `stock` of [`ITEM`] at 500. Fields of `settings` replace or add
/// to these, and all else is the product's default.
pub fn activity(stock: u64, settings: Value) -> Value {
    let item = json!({"id": ITEM, "title": "Running shoe", "price": 500, "stock": stock});
    let mut body = json!({"id": "drop", "currency": "EUR", "items": [item]});
    body.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
    body
}

/// An RFC 3339 time this far from now.
pub fn in_seconds(seconds: i64) -> String {
    (Utc::now() + TimeDelta::seconds(seconds)).to_rfc3339_opts(SecondsFormat::Millis, true)
}

/// The time in a field of a reply.
#[track_caller]
pub fn time(field: &Value) -> DateTime<Utc> {
    field.as_str().expect("a time").parse().unwrap()
}

#[derive(Clone)]
pub struct Sale {
    pub stack: Arc<Stack>,
    pub id: String,
}

impl Deref for Sale {
    type Target = Stack;

    fn deref(&self) -> &Stack {
        &self.stack
    }
}

impl Sale {
    pub async fn with_stock(stock: u64) -> Self {
        Self::with(stock, json!({})).await
    }

    /// [`activity`]`(stock, settings)` on a stack of its own.
    pub async fn with(stock: u64, settings: Value) -> Self {
        Stack::start().await.sale(stock, settings).await
    }

    /// This sale as its owner serves it, and as a second node does. Both are started with `flags`.
    pub async fn on_two_nodes(flags: &[&str], stock: u64, settings: Value) -> [Self; 2] {
        let owner = Stack::with_flags(flags).await.sale(stock, settings).await;
        let other = Self { stack: owner.join(flags).await, id: owner.id.clone() };
        [owner, other]
    }

    /// The key of its mirror in Redis.
    pub async fn mirror_key(&self) -> String {
        let name = "SELECT left(encode(sha256(value || convert_to(doorbuster.origin(), 'UTF8')), 'hex'), 16)
            FROM doorbuster.secrets WHERE name = 'deployment'";
        let name: String = sqlx::query_scalar(name).fetch_one(&mut self.database.connect().await).await.unwrap();
        format!("doorbuster:{{{}}}:status:{name}", self.id)
    }

    /// `rest` under this activity's route.
    pub fn path(&self, rest: &str) -> String {
        format!("/v1/activities/{}{rest}", self.id)
    }

    /// One [`ITEM`], with the buyer's own token.
    pub fn reserve(&self, buyer: &str) -> Call {
        self.node.buyer(buyer).post(&self.path("/reservations"), json!({"lines": [{"item": ITEM}]}))
    }

    /// One [`ITEM`], by the shop in the buyer's name.
    pub fn reserve_for(&self, buyer: impl Into<Value>) -> Call {
        self.reserve("unused").by(self.node.shop()).with("buyer", buyer)
    }

    /// For one [`ITEM`], with the buyer's own token.
    pub fn enter(&self, buyer: &str) -> Call {
        self.node.buyer(buyer).post(&self.path("/entries"), json!({"lines": [{"item": ITEM}]}))
    }

    /// A buyer's latest entry.
    pub async fn entry(&self, buyer: &str) -> Value {
        let all = self.node.buyer(buyer).get(&self.path("/entries")).await.ok();
        all["entries"].as_array().unwrap().last().expect("an entry").clone()
    }

    /// The hold that a buyer's latest entry was served with.
    pub async fn served(&self, buyer: &str) -> Hold {
        let entry = self.entry(buyer).await;
        let id = entry["reservation"].as_str().unwrap_or_else(|| panic!("it was not served: {entry}"));
        self.node.buyer(buyer).get(&self.path(&format!("/reservations/{id}"))).await.held()
    }

    pub fn confirm(&self, hold: &Hold, payment_ref: &str) -> Call {
        let path = self.path(&format!("/reservations/{}/confirm", hold.id));
        self.node.shop().post(&path, json!({"payment_ref": payment_ref}))
    }

    pub fn release(&self, hold: &Hold) -> Call {
        self.node.buyer(&hold.buyer).post(&self.path(&format!("/reservations/{}/release", hold.id)), json!({}))
    }

    /// By the hold's buyer, to this many seconds past the expiry that it was made with.
    pub fn extend(&self, hold: &Hold, seconds: i64) -> Call {
        let body = json!({"expires_at": hold.expires_at + TimeDelta::seconds(seconds)});
        self.node.buyer(&hold.buyer).post(&self.path(&format!("/reservations/{}/extend", hold.id)), body)
    }

    /// By the hold's buyer, to these items and quantities.
    pub fn change(&self, hold: &Hold, lines: &[(&str, u64)]) -> Call {
        let path = self.path(&format!("/reservations/{}/change", hold.id));
        self.node.buyer(&hold.buyer).post(&path, json!({})).lines(lines)
    }

    pub fn refund(&self, hold: &Hold, refund_ref: &str) -> Call {
        self.node
            .shop()
            .post(&self.path(&format!("/reservations/{}/refund", hold.id)), json!({"refund_ref": refund_ref}))
    }

    pub fn adjust(&self, change: i64, key: &str) -> Call {
        self.admin("/stock-adjustments", json!({"item": ITEM, "change": change, "reason": "a recount"})).key(key)
    }

    /// Sends a call, again, and again after a restart: it must be answered alike, and log nothing more.
    /// The call is made anew each time, since a restarted node has another port.
    pub async fn lasting(&self, call: impl Fn() -> Call) -> Reply {
        let (first, events) = (call().await, self.events().await.len());
        let again = call().await;
        self.node.restart().await;
        for again in [again, call().await] {
            assert_eq!(again.body, first.body);
        }
        assert_eq!(self.events().await.len(), events);
        first
    }

    pub fn read(&self, hold: &Hold) -> Call {
        self.node.shop().get(&self.path(&format!("/reservations/{}", hold.id)))
    }

    /// An admin's POST to a route under this activity.
    pub fn admin(&self, route: &str, body: Value) -> Call {
        self.node.admin().post(&self.path(route), body)
    }

    pub fn edit(&self, patch: Value) -> Call {
        self.node.admin().patch(&self.path(""), patch)
    }

    /// The public status.
    pub async fn status(&self) -> Value {
        self.node.anyone().get(&self.path("")).await.ok()
    }

    /// An item's units that are `[available, held, sold]`.
    pub async fn counts(&self, item: &str) -> [u64; 3] {
        let status = self.status().await;
        let item = status["items"].as_array().unwrap().iter().find(|shown| shown["id"] == item).unwrap();
        ["available", "held", "sold"].map(|count| item[count].as_u64().unwrap())
    }

    pub async fn until_counts(&self, item: &str, counts: [u64; 3]) {
        super::until(&format!("{item} has {counts:?}"), async || self.counts(item).await == counts).await;
    }

    pub async fn until_state(&self, state: &str) -> Value {
        let what = format!("{} is {state}", self.id);
        eventually(&what, async || Some(self.status().await).filter(|status| status["state"] == state)).await
    }

    /// Waits for a halt, and returns its seq.
    pub async fn until_halted(&self) -> u64 {
        let halt = async || self.node.auditor().get(&self.path("")).await.body["halt"]["seq"].as_u64();
        eventually(&format!("{} is halted", self.id), halt).await
    }

    /// Waits for a halt, and ends it.
    pub async fn end_halt(&self) -> Value {
        self.admin("/resume", json!({"halt": self.until_halted().await})).await.ok()
    }

    /// The whole stream.
    pub async fn events(&self) -> Vec<Value> {
        let mut events: Vec<Value> = Vec::new();
        loop {
            let after = events.last().map_or(0, |event| event["seq"].as_u64().unwrap());
            let page = self.node.auditor().get(&self.path(&format!("/events?after={after}&limit=10000"))).await.ok();
            match page["events"].as_array().unwrap().as_slice() {
                [] => return events,
                more => events.extend_from_slice(more),
            }
        }
    }

    pub async fn events_of_type(&self, kind: &str) -> Vec<Value> {
        self.events().await.into_iter().filter(|event| event["type"] == kind).collect()
    }

    /// Every page of this activity's orders that match `query`, such as `&status=held&limit=2`.
    pub async fn order_pages(&self, query: &str) -> Vec<Vec<Value>> {
        let seq = &self.node.auditor().get(&self.path("")).await.ok()["seq"];
        let first_page = format!("/v1/orders?activity={}&min_seq={seq}{query}", self.id);
        let (mut pages, mut path) = (Vec::new(), first_page.clone());
        loop {
            let page = self.node.auditor().get(&path).await.ok();
            pages.push(page["orders"].as_array().unwrap().clone());
            let Some(cursor) = page["next_cursor"].as_str() else { return pages };
            path = format!("{first_page}&cursor={cursor}");
        }
    }

    /// SQL for this activity's number in the `stream` column of every table.
    pub fn stream_sql(&self) -> String {
        format!("(SELECT stream FROM doorbuster.streams WHERE activity = '{}')", self.id)
    }
}
