//! An admin's change with an `Idempotency-Key` acts once, whatever has happened since and whichever node is asked.

use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn a_resume_that_is_sent_again_does_not_undo_a_later_pause() {
    let [sale, other_node] = Sale::on_two_nodes(&[], 1, json!({})).await;
    // The first of these finds the sale running, and so changes nothing.
    let keys = ["while running", "while paused"];
    for key in keys {
        assert_eq!(sale.admin("/resume", json!({})).key(key).await.ok()["state"], "open");
        sale.admin("/pause", json!({})).await.ok();
    }
    let events = sale.events().await.len();
    sale.node.restart().await;

    for node in [&sale, &other_node] {
        for key in keys {
            assert_eq!(node.admin("/resume", json!({})).key(key).retried().await.ok()["state"], "paused");
        }
    }
    assert_eq!(sale.events().await.len(), events);
    sale.audit().await;
}

#[tokio::test]
async fn a_release_that_is_sent_again_leaves_newer_holds_alone() {
    let sale = Sale::with(100, json!({"segments": 4})).await;
    at_once(["ann", "bob", "cy"].map(|buyer| sale.reserve(buyer))).await;
    let release = || sale.admin("/release-holds", json!({})).key("k");

    sale.admin("/release-holds", json!({})).await.invalid("Idempotency-Key");
    assert_eq!(release().await.ok()["released"], 3);
    let newer = sale.reserve("ann").await.held();

    assert_eq!(sale.lasting(release).await.ok()["released"], 3);
    assert_eq!(sale.read(&newer).await.held(), newer);
    sale.audit().await;
}

#[tokio::test]
async fn a_release_whose_node_died_is_finished_by_its_retry_and_takes_no_newer_hold() {
    let sale = Stack::with_fault_proxy().await.sale(100, json!({})).await;
    sale.reserve("ann").await.held();
    let release = || sale.admin("/release-holds", json!({})).key("cut short");
    sale.proxy().cut_reply_to("cut short");
    release().await.refused("unavailable");
    let newer = sale.reserve("bob").retried().await.held();

    assert_eq!(release().await.ok()["released"], 1);
    assert_eq!(sale.read(&newer).await.held(), newer);
    sale.audit().await;
}

#[tokio::test]
async fn an_edit_a_block_and_an_unblock_that_are_sent_again_undo_nothing() {
    let sale = Sale::with_stock(5).await;
    sale.reserve("ann").await.held();
    let add_hat = || sale.edit(json!({"title": "First", "items": [{"id": "hat", "price": 1, "stock": 2}]})).key("edit");
    let block = || sale.admin("/blocks", json!({"buyers": ["ann"], "release_holds": true})).key("block");
    let unblock = || sale.admin("/unblocks", json!({"buyers": ["bob"]})).key("unblock");
    add_hat().await.ok();
    block().await.ok();
    unblock().await.ok();

    sale.edit(json!({"title": "Second"})).await.ok();
    sale.admin("/unblocks", json!({"buyers": ["ann"]})).await.ok();
    sale.admin("/blocks", json!({"buyers": ["bob"]})).await.ok();
    let newer = sale.reserve("ann").await.held();
    sale.node.restart().await;

    assert_eq!(add_hat().await.ok()["title"], "Second");
    assert_eq!(block().await.ok(), json!({"changed": 1, "released": 1, "blocked": 1}));
    assert_eq!(unblock().await.ok()["changed"], 0);
    assert_eq!(sale.read(&newer).await.held(), newer);
    sale.reserve("bob").await.refused("blocked");
    sale.audit().await;
}

#[tokio::test]
async fn a_key_belongs_to_one_route_and_one_body_however_that_is_spelt() {
    let sale = Sale::with_stock(5).await;
    sale.edit(json!({"title": "New", "hold_seconds": 60})).key("k").await.ok();
    sale.adjust(1, "adjusted").await.ok();

    sale.edit(json!({})).raw(r#"{ "hold_seconds": 60, "title": "New" }"#).key("k").await.ok();
    sale.edit(json!({"title": "Other"})).key("k").await.refused("key_reused");
    sale.adjust(1, "k").await.refused("key_reused");
    for key in ["k", "adjusted"] {
        sale.admin("/close", json!({})).key(key).await.refused("key_reused");
    }
    assert_eq!(sale.events().await.len(), 3);
    sale.audit().await;
}

#[tokio::test]
async fn a_field_or_an_item_that_is_given_twice_is_refused() {
    let sale = Sale::with_stock(5).await;
    for body in [
        r#"{"title": "One", "title": "Two"}"#,
        r#"{"items": [{"id": "shoe", "price": 1, "price": 2}]}"#,
        r#"{"items": [{"id": "shoe", "price": 1}, {"id": "shoe", "price": 2}]}"#,
        r#"{"items": [{"id": "hat", "price": 1, "stock": 1}, {"id": "hat", "price": 2, "stock": 1}]}"#,
        r#"{"limit_per_identity": {"phone": 1, "phone": 9}}"#,
    ] {
        sale.edit(json!({})).raw(body).await.invalid("given twice");
    }
    assert_eq!(sale.events().await.len(), 1);
    sale.audit().await;
}
