//! Nothing is reserved before an activity opens or once it has closed.

use serde_json::json;

use crate::support::{ITEM, Rush, Sale, Stack, eventually, in_seconds, time};

#[tokio::test]
async fn an_early_buyer_is_told_when_the_sale_opens_in_utc() {
    let sale = Sale::with(5, json!({"opens_at": "2099-01-15T10:00:00+08:00"})).await;

    let problem = sale.reserve("ann").await.refused("not_open");

    let status = sale.status().await;
    assert_eq!(status["state"], "scheduled");
    assert_eq!(time(&problem["opens_at"]), time(&json!("2099-01-15T02:00:00Z")));
    assert_eq!(status["opens_at"], problem["opens_at"]);
    assert!(status["opens_at"].as_str().unwrap().ends_with('Z'), "{status}");
    sale.audit().await;
}

#[tokio::test]
async fn a_crowd_at_the_door_is_served_only_inside_the_window() {
    let stack = Stack::start().await;
    let sale = stack.sale(Rush::STOCK, json!({"opens_at": in_seconds(1), "closes_at": in_seconds(4)})).await;

    let rush = Rush::on(&sale, 4);
    let status = sale.until_state("closed").await;
    let attempts = rush.stop().await;

    let window = time(&status["opens_at"])..time(&status["closes_at"]);
    for reply in attempts.iter().map(|attempt| attempt.reply.as_ref().unwrap()) {
        match reply.outcome().as_str() {
            "201" => assert!(window.contains(&time(&reply.body["created_at"])), "{reply}"),
            outcome => assert!(matches!(outcome, "not_open" | "closed"), "{reply}"),
        }
    }
    assert!(sale.counts(ITEM).await[1] > 0, "the sale never opened");
    sale.reserve("late").await.refused("closed");
    sale.audit().await;
}

#[tokio::test]
async fn after_the_close_a_hold_can_still_be_found_paid_or_expire() {
    let stack = Stack::start().await;
    let sale = stack.sale(5, json!({"closes_at": in_seconds(3)})).await;
    let brief = stack.sale(5, json!({"id": "brief", "closes_at": in_seconds(3), "hold_seconds": 3})).await;
    let hold = sale.reserve("ann").key("k").await.held();
    brief.reserve("bob").await.held();

    sale.until_state("closed").await;

    assert_eq!(sale.reserve("ann").key("k").await.held(), hold);
    sale.reserve("ann").key("k").lines(&[(ITEM, 2)]).await.refused("key_reused");
    sale.reserve("ann").await.refused("closed");
    sale.confirm(&hold, "pay-1").await.ok();
    eventually("the other hold expires", async || brief.events_of_type("expired").await.pop()).await;
    sale.audit().await;
    brief.audit().await;
}
