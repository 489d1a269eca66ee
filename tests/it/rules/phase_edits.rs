//! A future phase can be edited, and one that has begun cannot.

use serde_json::json;

use super::setup::*;
use crate::support::*;

#[tokio::test]
async fn only_a_future_phase_can_be_edited_added_or_removed() {
    let first = phase("first", -10, json!({"add_stock": {ITEM: 1}, "prices": {ITEM: 400}}));
    let settings = json!({"phases": [first, phase("second", LATER, json!({"add_stock": {ITEM: 2}}))]});
    let sale = Sale::with(0, settings.clone()).await;
    let edit = |phase| sale.edit(json!({"phases": [phase]}));
    sale.reserve("ann").await.held();
    sale.node.admin().post("/v1/activities", activity(0, settings)).await.ok();

    edit(json!({"id": "first", "limit_per_buyer": 1})).await.invalid("has begun");
    edit(json!({"id": "first", "remove": true})).await.invalid("has begun");
    edit(phase("before", -20, json!({}))).await.invalid("has begun");
    sale.edit(json!({"phases": null})).await.invalid("has begun");

    edit(json!({"id": "second", "add_stock": {ITEM: 3}})).await.ok();
    edit(phase("third", 2 * LATER, json!({"add_stock": {ITEM: 100}}))).await.ok();
    sale.node.restart().await;
    begin(&sale, "second").await;
    assert_eq!(sale.reserve("bob").await.expect(201)["total"], 400, "a phase's price stays after it");
    assert_eq!(sale.status().await["next_phase"]["id"], "third");
    edit(json!({"id": "third", "remove": true})).await.ok();

    assert_eq!(sale.status().await["next_phase"], json!(null));
    assert_eq!(sale.counts(ITEM).await, [2, 2, 0]);
    sale.audit().await;
}

#[tokio::test]
async fn the_opening_moves_with_the_first_phase_and_a_phase_begins_in_a_pause_but_not_after_a_close() {
    let wave = |id, seconds| phase(id, seconds, json!({"add_stock": {ITEM: 1}}));
    let sale = Sale::with(0, json!({"phases": [wave("first", LATER), wave("second", 2 * LATER)]})).await;
    sale.admin("/pause", json!({})).await.ok();

    begin(&sale, "first").await;
    sale.reserve("ann").await.refused("paused");
    sale.admin("/resume", json!({})).await.ok();
    sale.reserve("ann").await.held();

    let second = phase("second", 2, json!({}));
    sale.edit(json!({"phases": [second]})).await.ok();
    sale.admin("/close", json!({})).await.ok();
    until("its time has passed", async || chrono::Utc::now() > time(&second["starts_at"])).await;
    sale.reserve("ann").await.refused("closed");
    assert_eq!(sale.events_of_type("phase_began").await.len(), 1);
    sale.audit().await;
}

#[tokio::test]
async fn a_schedule_that_makes_no_sense_is_refused() {
    let sale = Sale::with_stock(1).await;
    let one = |fields| json!({"phases": [phase("a", 10, fields)]});
    let long = phase("a", 10, json!({"ends_at": in_seconds(30)}));

    for (settings, cause) in [
        (one(json!({"ends_at": in_seconds(5)})), "ends_at"),
        (one(json!({"add_stock": {"hat": 1}})), "no item hat"),
        (one(json!({"prices": {"hat": 1}})), "no item hat"),
        (one(json!({"tiers": []})), "tiers"),
        (one(json!({"limit_per_buyer": 0})), "limit_per_buyer"),
        (json!({"phases": [long, phase("b", 20, json!({}))]}), "overlap"),
        (json!({"phases": [long, phase("a", 40, json!({}))]}), "twice"),
        (json!({"phases": [long], "opens_at": in_seconds(20)}), "opens_at"),
    ] {
        create(&sale, settings).await.invalid(cause);
    }
    sale.audit().await;
}
