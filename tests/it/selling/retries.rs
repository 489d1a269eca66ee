//! A retry repeats the answer, not the effect.

use serde_json::json;

use crate::support::{ITEM, Reply, Sale, at_once, tally};

#[tokio::test]
async fn fifty_clicks_with_one_key_get_one_hold() {
    let sale = Sale::with(100, json!({"limit_per_buyer": null, "rate_limits": {"buyer": null}})).await;

    let replies = at_once((0..50).map(|_| sale.reserve("ann").key("k"))).await;

    assert_eq!(tally(&replies), "49 200, 1 201");
    assert!(replies.iter().map(Reply::held).all(|hold| hold == replies[0].held()));
    assert_eq!(sale.counts(ITEM).await, [99, 1, 0]);
    sale.audit().await;
}

#[tokio::test]
async fn a_winner_who_retries_after_the_sell_out_gets_the_same_hold() {
    let sale = Sale::with_stock(1).await;
    let first = sale.reserve("ann").key("k").await.held();
    sale.reserve("bob").await.refused("all_held");

    let retry = sale.reserve("ann").key("k").await;

    assert_eq!((retry.status, retry.held()), (200, first));
    sale.audit().await;
}

#[tokio::test]
async fn a_key_outlives_a_restart_and_gives_the_reservation_as_it_is_now() {
    let sale = Sale::with_stock(2).await;
    let paid = sale.reserve("ann").key("k").await.held();
    let dropped = sale.reserve("bob").key("k").await.held();
    sale.confirm(&paid, "pay-1").await.ok();
    sale.release(&dropped).await.ok();

    sale.node.restart().await;

    for (hold, status) in [(paid, "confirmed"), (dropped, "released")] {
        let retry = sale.reserve(&hold.buyer).key("k").await.ok();
        assert_eq!((&retry["id"], &retry["status"]), (&json!(hold.id), &json!(status)));
    }
    assert_eq!(sale.counts(ITEM).await, [1, 0, 1]);
    sale.audit().await;
}

#[tokio::test]
async fn a_key_cannot_be_used_for_other_lines() {
    let sale = Sale::with(10, json!({"limit_per_buyer": null})).await;
    sale.reserve("ann").key("k").await.held();

    sale.reserve("ann").key("k").lines(&[(ITEM, 2)]).await.refused("key_reused");

    sale.reserve("ann").key("k").lines(&[(ITEM, 1)]).await.ok();
    assert_eq!(sale.counts(ITEM).await, [9, 1, 0]);
    sale.audit().await;
}

#[tokio::test]
async fn a_key_belongs_to_one_buyer_in_one_activity() {
    let sale = Sale::with_stock(10).await;
    let other = sale.stack.sale(10, json!({"id": "other"})).await;

    let calls = [sale.reserve("ann"), sale.reserve("bob"), other.reserve("ann")];

    assert_eq!(tally(&at_once(calls.map(|call| call.key("k"))).await), "3 201");
    sale.audit().await;
    other.audit().await;
}

#[tokio::test]
async fn a_refusal_is_not_remembered_under_its_key() {
    let sale = Sale::with_stock(1).await;
    let hold = sale.reserve("ann").await.held();
    sale.reserve("bob").key("k").await.refused("all_held");
    sale.release(&hold).await.ok();

    sale.reserve("bob").key("k").await.expect(201);
    sale.audit().await;
}
