//! Waiting lists: units that come back go to the line, in its order, before any new buyer.

use serde_json::{Value, json};

use crate::support::*;

async fn with_list(stock: u64, mut settings: Value) -> Sale {
    (settings["waiting_list"], settings["rate_limits"]) = (true.into(), Value::Null);
    Sale::with(stock, settings).await
}

async fn statuses(sale: &Sale, buyers: &[&str]) -> Vec<Value> {
    futures_util::future::join_all(buyers.iter().map(async |buyer| sale.entry(buyer).await["status"].clone())).await
}

#[tokio::test]
async fn with_people_waiting_a_client_that_polls_for_returned_units_gets_none() {
    let [sale, other_node] = Sale::on_two_nodes(&[], 1, json!({"waiting_list": true, "rate_limits": null})).await;
    let mut hold = sale.reserve("first").await.held();
    sale.reserve("0").await.refused("all_held");
    for buyer in 0..31 {
        assert_eq!(other_node.enter(&buyer.to_string()).await.expect(201)["rank"], buyer + 1);
    }

    for buyer in 0..30 {
        let give_back = if buyer % 3 == 0 { sale.adjust(1, &buyer.to_string()) } else { sale.release(&hold) };
        let polls = |node: &Sale| Vec::from_iter((0..5).map(|_| node.reserve("sniper")));
        let replies = at_once([polls(&sale), vec![give_back], polls(&other_node)].concat()).await;
        assert_eq!(tally(&replies), "1 200, 10 entry_required");
        hold = sale.served(&buyer.to_string()).await;
    }

    until("the other node shows the line", async || {
        other_node.status().await["line"] == json!({"reached": {ITEM: 30}, "waiting": 1, "queued": [ITEM]})
    })
    .await;
    sale.audit().await;
}

#[tokio::test]
async fn an_entry_that_is_too_big_keeps_its_place_and_lets_smaller_ones_by() {
    let sale = with_list(0, json!({"limit_per_buyer": 3})).await;
    sale.enter("big").lines(&[(ITEM, 3)]).await.expect(201);
    sale.enter("small").await.expect(201);
    sale.enter("last").lines(&[(ITEM, 2)]).await.expect(201);

    sale.adjust(2, "two").await.ok();
    assert_eq!(statuses(&sale, &["big", "small", "last"]).await, ["waiting", "served", "waiting"]);
    sale.node.restart().await;
    sale.adjust(2, "two more").await.ok();

    assert_eq!(statuses(&sale, &["big", "last"]).await, ["served", "waiting"]);
    sale.audit().await;
}

#[tokio::test]
async fn an_entry_can_be_sent_again_read_and_withdrawn_by_its_buyer_alone() {
    let sale = with_list(0, json!({"limit_per_buyer": 2})).await;
    let entry = sale.lasting(|| sale.enter("ann").key("k")).await.expect(201);
    let path = sale.path(&format!("/entries/{}", entry["id"].as_str().unwrap()));

    assert_eq!(sale.enter("ann").await.ok(), entry);
    sale.enter("ann").lines(&[(ITEM, 2)]).await.refused("already_entered");
    sale.enter("ann").key("another").await.refused("already_entered");
    sale.enter("ann").key("k").lines(&[(ITEM, 2)]).await.refused("key_reused");
    sale.enter("bob").lines(&[(ITEM, 3)]).await.refused("limit_reached");
    sale.node.buyer("bob").get(&path).await.refused("not_found");
    sale.node.buyer("bob").delete(&path).await.refused("not_found");
    assert_eq!(sale.lasting(|| sale.node.buyer("ann").delete(&path)).await.ok()["status"], "withdrawn");

    assert_eq!(sale.enter("ann").key("k").await.ok()["status"], "withdrawn");
    sale.adjust(1, "k").await.ok();
    let served = sale.enter("ann").await.expect(201);
    assert_eq!((&served["status"], &served["rank"]), (&json!("served"), &json!(2)));
    let path = sale.path(&format!("/entries/{}", served["id"].as_str().unwrap()));
    sale.node.buyer("ann").delete(&path).await.refused("already_served");
    sale.audit().await;
}

#[tokio::test]
async fn a_turn_is_judged_by_the_terms_of_its_time() {
    let sale = Sale::with(1, json!({"limit_per_buyer": 2})).await;
    sale.reserve("greedy").await.held();
    sale.enter("greedy").await.refused("no_line");
    sale.edit(json!({"waiting_list": true})).await.ok();
    let enter = |buyer, tier| sale.enter("unused").by(sale.node.shop()).with("buyer", buyer).with("tier", tier);
    let thrifty = enter("thrifty", "gold").with("lines", json!([{"item": ITEM, "price": 500}]));
    for call in [enter("greedy", "gold"), enter("bot", "gold"), enter("new", "tin"), thrifty, enter("ann", "gold")] {
        call.await.expect(201);
    }
    sale.node.restart().await;

    sale.admin("/blocks", json!({"buyers": ["bot"]})).await.ok();
    sale.edit(json!({"limit_per_buyer": 1, "tiers": ["gold"], "items": [{"id": ITEM, "price": 600}]})).await.ok();
    sale.adjust(1, "k").await.ok();

    sale.served("ann").await;
    let reasons = sale.events_of_type("withdrawn").await.into_iter().map(|event| event["data"]["reason"].clone());
    assert_eq!(Vec::from_iter(reasons), ["limit_reached", "blocked", "not_eligible", "price_changed"]);
    sale.audit().await;
}

#[tokio::test]
async fn the_line_is_metered_stands_still_in_a_pause_and_ends_at_the_close() {
    let sale = with_list(9, json!({"max_open_holds": 1})).await;
    for buyer in ["ann", "bob", "cy"] {
        sale.enter(buyer).await.expect(201);
    }
    assert_eq!(statuses(&sale, &["ann", "bob"]).await, ["served", "waiting"]);

    sale.admin("/pause", json!({})).await.ok();
    sale.confirm(&sale.served("ann").await, "pay-1").await.ok();
    assert_eq!(statuses(&sale, &["bob"]).await, ["waiting"]);
    sale.admin("/resume", json!({})).await.ok();
    let hold = sale.served("bob").await;
    sale.admin("/close", json!({})).await.ok();
    sale.release(&hold).await.ok();

    assert_eq!(statuses(&sale, &["cy"]).await, ["lost"]);
    sale.enter("di").await.refused("closed");
    sale.audit().await;
    assert_eq!(sale.database.number("SELECT rank FROM reporting.entries WHERE status = 'lost'").await, 3);
}

#[tokio::test]
async fn a_list_that_is_turned_off_keeps_nobody_out_while_it_lasts() {
    let sale = with_list(1, json!({"limit_per_buyer": 2})).await;
    sale.enter("big").lines(&[(ITEM, 2)]).await.expect(201);
    sale.edit(json!({"waiting_list": false})).await.ok();

    sale.reserve("ann").await.refused("entry_required");
    assert_eq!(sale.enter("ann").await.expect(201)["status"], "served");
    sale.adjust(3, "k").await.ok();

    sale.reserve("bob").await.held();
    sale.audit().await;
}

#[tokio::test]
async fn a_late_payment_does_not_go_past_the_line() {
    let sale = with_list(1, json!({"hold_seconds": 1, "limit_per_buyer": 2})).await;
    let late = sale.reserve("ann").await.held();
    sale.enter("big").lines(&[(ITEM, 2)]).await.expect(201);
    sale.until_counts(ITEM, [1, 0, 0]).await;

    sale.confirm(&late, "pay-1").await.refused("refund_required");

    sale.audit().await;
}
