//! A clock that is wrong, or jumps, moves no opening, draw or deadline.

use std::time::{Duration, Instant};

use chrono::Utc;
use serde_json::json;

use crate::support::*;

const HOUR: i64 = 3_600;

/// A hold that lasts 15 minutes, and a draw that opens in 30.
async fn with_a_hold_and_a_draw(stack: &std::sync::Arc<Stack>) -> (Sale, Hold, Sale) {
    let sale = stack.sale(99, json!({"rate_limits": null})).await;
    let hold = sale.reserve("ann").await.held();
    let draw = stack.sale(1, json!({"id": "draw", "admission": "draw", "opens_at": in_seconds(1_800)})).await;
    draw.enter("ann").await.expect(201);
    (sale, hold, draw)
}

/// How many seconds the node's time is ahead of the true one.
async fn lead(stack: &Stack) -> i64 {
    (time(&stack.node.anyone().get("/v1/time").await.ok()["now"]) - Utc::now()).num_seconds()
}

/// Keeps looking for this long, in which every sweep runs at least twice.
async fn nothing_changes_for(span: Duration, sale: &Sale, hold: &Hold, draw: &Sale) {
    let started = Instant::now();
    until("the time is up", async || {
        assert_eq!(&sale.read(hold).await.held(), hold);
        assert_eq!(draw.status().await["state"], "scheduled");
        assert!(lead(sale).await.abs() < 5);
        started.elapsed() > span
    })
    .await;
}

#[tokio::test]
async fn a_nodes_wall_clock_that_is_wrong_or_jumps_changes_nothing() {
    let clock = FakeClock::new();
    let stack = Stack::start().await;
    *stack.node.more_variables.lock() = clock.variables();
    clock.set_ahead(-HOUR);
    stack.node.restart().await;
    let (sale, hold, draw) = with_a_hold_and_a_draw(&stack).await;
    assert!((hold.expires_at - Utc::now()).num_minutes() == 14);

    clock.set_ahead(HOUR);
    nothing_changes_for(Duration::from_millis(2_500), &sale, &hold, &draw).await;
    let date = stack.node.anyone().get("/healthz").await;
    let wall_clock = chrono::DateTime::parse_from_rfc2822(date.header("date")).unwrap().to_utc();
    assert!((wall_clock - Utc::now()).num_minutes() >= 59, "the node's wall clock was not moved");
    clock.set_ahead(0);

    assert_eq!([sale.events().await.len(), draw.events().await.len()], [2, 2]);
    sale.audit().await;
}

#[tokio::test]
async fn a_jump_of_the_databases_clock_is_reported_and_adopted_only_after_a_minute() {
    let clock = FakeClock::new();
    let postgres = PostgresServer::with_variables(&clock.variables()).await;
    let unused = Stack::start().await;
    unused.node.terminate().await;
    let stack = unused.elsewhere(&postgres.url(), unused.redis.clone(), &[]).await;
    let (sale, hold, draw) = with_a_hold_and_a_draw(&stack).await;

    clock.set_ahead(HOUR);
    until("the node has seen the jump", async || stack.metric("clock_skew_seconds").await > 3_590.0).await;
    nothing_changes_for(Duration::from_secs(1), &sale, &hold, &draw).await;
    let latecomer = unused.elsewhere(&postgres.url(), unused.redis.clone(), &[]).await;
    assert!(lead(&latecomer).await.abs() < 5, "a node that starts meanwhile believes the jump");
    latecomer.node.terminate().await;
    nothing_changes_for(Duration::from_secs(1), &sale, &hold, &draw).await;
    assert!(stack.node.log().contains("Postgres's clock has jumped"));

    clock.set_ahead(-HOUR);
    let jumped = Instant::now();
    // Only time makes the node adopt it.
    tokio::time::sleep(Duration::from_secs(55)).await;
    until("the node has adopted the new time", async || lead(&stack).await < 5 - HOUR).await;
    assert!(jumped.elapsed() > Duration::from_secs(59));
    stack.until_metric("clock_skew_seconds", 0).await;

    sale.confirm(&hold, "pay-1").await.ok();
    let events = sale.events().await;
    assert!(time(&events[2]["at"]) >= time(&events[1]["at"]));
    assert_eq!(stack.metric("reloads_total").await, 0.0);
    sale.audit().await;
}
