//! A hold ends once, as confirmed, released or expired, and its units come back once.

use std::time::Duration;

use chrono::{TimeDelta, Utc};
use futures_util::future::join_all;
use serde_json::json;
use tokio::sync::Semaphore;

use crate::support::{Hold, ITEM, Reply, Sale, at_once, tally, time};

#[tokio::test]
async fn twenty_notices_of_one_payment_confirm_once() {
    let sale = Sale::with_stock(5).await;
    let hold = sale.reserve("ann").await.held();

    let replies = at_once((0..20).map(|_| sale.confirm(&hold, "pay-1"))).await;

    assert_eq!(tally(&replies), "20 200");
    assert!(replies.iter().all(|reply| reply.body["status"] == "confirmed" && reply.body["payment_ref"] == "pay-1"));
    assert_eq!(sale.events_of_type("confirmed").await.len(), 1);
    assert_eq!(sale.counts(ITEM).await, [4, 0, 1]);
    sale.audit().await;
}

#[tokio::test]
async fn a_paid_reservation_takes_no_release_and_no_second_payment() {
    let sale = Sale::with_stock(5).await;
    let hold = sale.reserve("ann").await.held();
    sale.confirm(&hold, "pay-1").await.ok();

    sale.release(&hold).await.refused("already_confirmed");
    sale.confirm(&hold, "pay-2").await.refused("refund_required");

    assert_eq!(sale.read(&hold).await.ok()["payment_ref"], "pay-1");
    assert_eq!(sale.counts(ITEM).await, [4, 0, 1]);
    sale.audit().await;
}

#[tokio::test]
async fn a_hold_released_many_times_comes_back_once_and_cannot_be_paid() {
    let sale = Sale::with_stock(5).await;
    let hold = sale.reserve("ann").await.held();

    assert_eq!(tally(&at_once((0..20).map(|_| sale.release(&hold))).await), "20 200");
    sale.confirm(&hold, "pay-1").await.refused("refund_required");

    assert_eq!(sale.read(&hold).await.ok()["status"], "released");
    assert_eq!(sale.counts(ITEM).await, [5, 0, 0]);
    sale.audit().await;
}

#[tokio::test]
async fn an_unpaid_hold_expires_by_itself_and_not_early() {
    let sale = Sale::with(1, json!({"hold_seconds": 1})).await;
    let reply = sale.reserve("ann").await;
    let hold = reply.held();
    assert_eq!(hold.expires_at - time(&reply.body["created_at"]), TimeDelta::seconds(1));

    sale.until_counts(ITEM, [1, 0, 0]).await;

    assert!(time(&sale.events_of_type("expired").await[0]["at"]) >= hold.expires_at);
    assert_eq!(sale.release(&hold).await.ok()["status"], "expired");
    sale.reserve("ann").await.expect(201);
    sale.audit().await;
}

#[tokio::test]
async fn holds_that_fell_due_while_the_node_was_down_expire_once_on_start() {
    let sale = Sale::with(3, json!({"hold_seconds": 2, "limit_per_buyer": null})).await;
    let replies = at_once(["ann", "bob", "cat"].map(|buyer| sale.reserve(buyer))).await;
    sale.node.kill().await;

    tokio::time::sleep(Duration::from_secs(5)).await;
    sale.node.start().await;

    sale.reserve("dan").lines(&[(ITEM, 3)]).await.held();
    let expiries = sale.events_of_type("expired").await;
    for hold in replies.iter().map(Reply::held) {
        assert_eq!(expiries.iter().filter(|event| event["data"]["reservation"] == hold.id).count(), 1);
    }
    sale.audit().await;
}

#[tokio::test]
async fn a_thousand_payments_racing_their_expiries_are_each_sold_or_returned() {
    let sale = Sale::with(1_000, json!({"hold_seconds": 2})).await;
    let connections = Semaphore::new(200);
    let pay_at_the_deadline = async |n: i64| -> (Hold, Reply) {
        let connection = connections.acquire().await;
        let hold = sale.reserve(&format!("buyer-{n}")).await.held();
        drop(connection);
        // Spread around the deadline, so that some payments come just before it and some just after.
        let moment = hold.expires_at + TimeDelta::milliseconds(n % 100 - 80);
        tokio::time::sleep((moment - Utc::now()).to_std().unwrap_or_default()).await;
        let _connection = connections.acquire().await;
        let reply = sale.confirm(&hold, &format!("pay-{n}")).await;
        (hold, reply)
    };

    let payments = join_all((0..1_000).map(pay_at_the_deadline)).await;

    let sold = payments.iter().filter(|(_, reply)| reply.status == 200).count() as u64;
    assert_eq!(sale.counts(ITEM).await, [1_000 - sold, 0, sold]);
    let confirmations = sale.events_of_type("confirmed").await;
    for (hold, reply) in &payments {
        match confirmations.iter().any(|event| event["data"]["reservation"] == hold.id) {
            true => reply.ok(),
            false => reply.refused("refund_required"),
        };
    }
    sale.audit().await;
}
