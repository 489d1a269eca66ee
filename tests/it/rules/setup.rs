//! The settings and calls that the tests in this folder share.

use serde_json::{Value, json};

use crate::support::*;

/// Far enough ahead that no test reaches it.
pub const LATER: i64 = 3_600;

/// An item at 500, with these further fields.
pub fn item(id: &str, stock: u64, fields: Value) -> Value {
    merged(json!({"id": id, "price": 500, "stock": stock}), fields)
}

/// A phase that starts this many seconds from now, with these further fields.
pub fn phase(id: &str, seconds: i64, fields: Value) -> Value {
    merged(json!({"id": id, "starts_at": in_seconds(seconds)}), fields)
}

/// These settings, with no limit on a buyer's units or calls unless they name one.
pub fn unlimited(settings: Value) -> Value {
    merged(json!({"limit_per_buyer": null, "rate_limits": null}), settings)
}

fn merged(mut object: Value, fields: Value) -> Value {
    object.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    object
}

/// Moves a future phase's start to now, so that a test need not wait for it.
pub async fn begin(sale: &Sale, id: &str) {
    sale.edit(json!({"phases": [phase(id, 0, json!({}))]})).await.ok();
    until(&format!("{id} has begun"), async || current_status(sale).await["phase"]["id"] == id).await;
}

/// The status for a key, which is never behind.
pub async fn current_status(sale: &Sale) -> Value {
    sale.node.shop().get(&sale.path("")).retried().await.ok()
}

/// Asks for an activity with [`ITEM`] and these settings, which may be refused.
pub fn create(stack: &Stack, settings: Value) -> Call {
    stack.node.admin().post("/v1/activities", activity(1, merged(json!({"id": "other"}), settings)))
}

pub async fn until_expired(sale: &Sale, hold: &Hold) {
    until("the hold has expired", async || sale.read(hold).await.ok()["status"] == "expired").await;
}

/// Imports codes of [`ITEM`].
pub fn import(sale: &Sale, codes: &[&str]) -> Call {
    sale.admin(&format!("/items/{ITEM}/codes"), json!({"codes": codes}))
}

/// Imports access codes that give the tier `vip`.
pub fn invite(sale: &Sale, codes: &[&str]) -> Call {
    sale.admin("/access-codes", json!({"codes": codes, "tier": "vip"}))
}

pub fn look_up(sale: &Sale, code: &str) -> Call {
    sale.node.shop().get(&sale.path(&format!("/codes/{code}")))
}

/// The codes of an order's first line.
#[track_caller]
pub fn codes(order: &Value) -> Vec<String> {
    serde_json::from_value(order["lines"][0]["codes"].clone()).unwrap_or_else(|_| panic!("no codes in {order}"))
}

/// Reserves and pays for units of [`ITEM`], and gives their codes.
pub async fn buy(sale: &Sale, buyer: &str, quantity: u64) -> (Hold, Vec<String>) {
    let hold = sale.reserve(buyer).lines(&[(ITEM, quantity)]).await.held();
    let order = sale.confirm(&hold, &hold.id).await.ok();
    (hold, codes(&order))
}
