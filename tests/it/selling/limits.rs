//! What one buyer may take, and how often they may ask.

use std::time::Instant;

use serde_json::json;

use crate::support::{ITEM, Sale, at_once, eventually, tally};

#[tokio::test]
async fn fifty_clicks_with_fifty_keys_get_one_unit() {
    let sale = Sale::with(100, json!({"limit_per_buyer": 1, "rate_limits": {"buyer": null}})).await;

    let replies = at_once((0..50).map(|n| sale.reserve("ann").key(&format!("key-{n}")))).await;

    assert_eq!(tally(&replies), "1 201, 49 limit_reached");
    assert_eq!(sale.counts(ITEM).await, [99, 1, 0]);
    sale.audit().await;
}

#[tokio::test]
async fn a_limit_counts_units_held_or_bought_but_not_those_given_back() {
    let sale = Sale::with(10, json!({"limit_per_buyer": 3})).await;
    sale.reserve("ann").lines(&[(ITEM, 4)]).await.refused("limit_reached");
    let bought = sale.reserve("ann").lines(&[(ITEM, 2)]).await.held();
    sale.confirm(&bought, "pay-1").await.ok();
    let held = sale.reserve("ann").await.held();

    let problem = sale.reserve("ann").await.refused("limit_reached");
    let live: Vec<_> = problem["reservations"].as_array().unwrap().iter().map(|live| &live["id"]).collect();
    assert!(live.len() == 2 && live.contains(&&json!(bought.id)) && live.contains(&&json!(held.id)), "{problem}");

    sale.release(&held).await.ok();
    sale.reserve("ann").await.held();
    sale.audit().await;
}

#[tokio::test]
async fn the_limits_of_an_item_and_of_the_activity_both_hold_across_a_restart() {
    let items = json!([
        {"id": "rare", "price": 900, "stock": 5_000, "limit_per_buyer": 1},
        {"id": "common", "price": 100, "stock": 5_000},
    ]);
    let sale = Sale::with(0, json!({"items": items, "limit_per_buyer": 3})).await;
    sale.reserve("ann").lines(&[("rare", 2)]).await.refused("limit_reached");
    sale.reserve("ann").lines(&[("rare", 1), ("common", 1)]).await.held();

    sale.node.restart().await;

    sale.reserve("ann").lines(&[("rare", 1)]).await.refused("limit_reached");
    sale.reserve("ann").lines(&[("common", 2)]).await.refused("limit_reached");
    sale.reserve("ann").lines(&[("common", 1)]).await.held();
    sale.reserve("bob").lines(&[("rare", 1)]).await.held();
    sale.audit().await;
}

#[tokio::test]
async fn a_buyer_has_one_limit_whether_they_or_the_shop_ask() {
    let sale = Sale::with_stock(10).await;

    assert_eq!(sale.reserve_for(1001).await.held().buyer, "1001");

    sale.reserve("1001").await.refused("limit_reached");
    sale.reserve_for("1001").await.refused("limit_reached");
    sale.audit().await;
}

#[tokio::test]
async fn by_default_a_buyer_gets_a_burst_of_ten_and_then_five_a_second() {
    let sale = Sale::with(1_000, json!({"limit_per_buyer": null})).await;

    let started = Instant::now();
    let replies = at_once((0..100).map(|_| sale.reserve("ann"))).await;
    let most = 10 + (5.0 * started.elapsed().as_secs_f64()).ceil() as usize;

    let (served, limited): (Vec<_>, Vec<_>) = replies.iter().partition(|reply| reply.status == 201);
    assert!((10..=most).contains(&served.len()), "{}", tally(&replies));
    for reply in limited {
        reply.refused("rate_limited");
        assert!(reply.text.contains("buyer"), "the limit should be named: {reply}");
    }
    assert_eq!(sale.counts(ITEM).await[1], served.len() as u64);
    sale.audit().await;
}

#[tokio::test]
async fn a_rate_limit_stops_one_buyer_reserving_for_a_while_and_nothing_else() {
    let rate_limits = json!({"buyer": {"per_second": 1, "burst": 2}});
    let sale = Sale::with(1_000, json!({"limit_per_buyer": null, "rate_limits": rate_limits})).await;
    let hold = sale.reserve("ann").await.held();

    let replies = at_once((0..50).map(|_| sale.reserve("ann"))).await;

    assert!(replies.iter().any(|reply| reply.status == 429), "{}", tally(&replies));
    assert_eq!(tally(&at_once((0..20).map(|_| sale.confirm(&hold, "pay-1"))).await), "20 200");
    sale.reserve("bob").await.held();
    eventually("ann is served again", async || Some(sale.reserve("ann").await).filter(|reply| reply.status != 429))
        .await
        .held();
    sale.audit().await;
}
