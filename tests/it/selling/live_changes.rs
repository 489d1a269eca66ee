//! Pausing, closing, adjusting stock and releasing holds, also in mid-rush.

use serde_json::{Value, json};

use crate::support::*;

fn why() -> Value {
    json!({"reason": "checkout is down"})
}

#[tokio::test]
async fn a_pause_stops_buyers_and_not_payments_until_it_is_resumed() {
    let sale = Sale::with_stock(100).await;
    let hold = sale.reserve("ann").key("k").await.held();
    sale.admin("/pause", why()).by(sale.node.shop()).await.refused("forbidden");

    assert_eq!(sale.lasting(|| sale.admin("/pause", why())).await.ok()["state"], "paused");
    sale.reserve("bob").await.refused("paused");
    assert_eq!(sale.reserve("ann").key("k").await.held(), hold);
    sale.confirm(&hold, "pay-1").await.ok();
    assert_eq!(sale.lasting(|| sale.admin("/resume", why())).await.ok()["state"], "open");

    sale.reserve("bob").await.held();
    assert_eq!(
        sale.events_of_type("paused").await[0]["data"],
        json!({"by": "admin", "reason": "checkout is down", "idempotency": null, "ends_halt": null})
    );
    sale.audit().await;
}

#[tokio::test]
async fn closing_is_final_and_lets_the_activity_be_purged() {
    let sale = Sale::with_stock(5).await;
    let hold = sale.reserve("ann").await.held();

    assert_eq!(sale.lasting(|| sale.admin("/close", why())).await.ok()["state"], "closed");

    let calls = [sale.reserve("bob"), sale.admin("/resume", why()), sale.admin("/pause", why()), sale.adjust(1, "k")];
    assert_eq!(tally(&at_once(calls).await), "4 closed");
    sale.confirm(&hold, "pay-1").await.ok();
    sale.audit().await;
    sale.node.admin().delete(&sale.path("")).await.ok();
}

#[tokio::test]
async fn after_a_sell_out_added_stock_goes_to_the_next_buyer() {
    let sale = Sale::with_stock(1).await;
    sale.confirm(&sale.reserve("ann").await.held(), "pay-1").await.ok();
    sale.reserve("bob").await.refused("sold_out");

    sale.lasting(|| sale.adjust(1, "k")).await.ok();
    sale.reserve("bob").await.held();
    sale.reserve("cy").await.refused("all_held");
    sale.adjust(1, "another").await.ok();

    sale.reserve("cy").await.held();
    sale.audit().await;
}

#[tokio::test]
async fn a_withdrawal_takes_only_available_units_wherever_they_were_dealt() {
    let sale = Sale::with(400, json!({"segments": 4})).await;
    sale.reserve("ann").await.held();

    sale.adjust(-400, "k").await.refused("not_enough_stock");
    for change in [0, 1_000_000_000, i64::MIN] {
        sale.adjust(change, "k").await.invalid("change");
    }
    sale.adjust(1, "k").with("item", "hat").await.invalid("item");
    sale.admin("/stock-adjustments", json!({"item": ITEM, "change": 1})).await.invalid("Idempotency-Key");
    assert_eq!(tally(&at_once((0..10).map(|_| sale.adjust(-399, "k"))).await), "10 200");
    sale.adjust(5, "k").await.refused("key_reused");

    sale.reserve("bob").await.refused("all_held");
    sale.audit().await;
}

#[tokio::test]
async fn holds_at_a_wrong_price_are_released_and_paid_orders_stay() {
    let items = json!([{"id": ITEM, "price": 5, "stock": 9}, {"id": "hat", "price": 90, "stock": 9}]);
    let sale = Sale::with(0, json!({"items": items})).await;
    let holds = at_once(["ann", "bob", "cy"].map(|buyer| sale.reserve(buyer))).await;
    sale.reserve("di").lines(&[("hat", 1)]).await.held();
    sale.confirm(&holds[0].held(), "pay-1").await.ok();
    let release = || sale.admin("/release-holds", why()).with("item", ITEM);

    sale.admin("/pause", why()).await.ok();
    release().with("item", "sock").await.invalid("item");
    assert_eq!(release().await.ok()["released"], 2);
    assert_eq!(sale.lasting(release).await.ok()["released"], 0);

    assert_eq!((sale.counts(ITEM).await, sale.counts("hat").await), ([8, 0, 1], [8, 1, 0]));
    assert_eq!(sale.admin("/release-holds", why()).await.ok()["released"], 1);
    sale.audit().await;
}

#[tokio::test]
async fn in_a_rush_a_pause_a_withdrawal_and_a_close_each_take_effect_at_one_seq() {
    let sale = Sale::with(Rush::STOCK, json!({"segments": 4})).await;
    let rush = Rush::on(&sale, 16);
    rush.wins(50).await;
    sale.admin("/pause", why()).await.ok();
    sale.reserve("ann").await.refused("paused");
    sale.admin("/resume", why()).await.ok();
    rush.wins(50).await;
    // It leaves fewer units than the slices that are out hold.
    let withdraw = async || {
        let change = 300 - sale.counts(ITEM).await[0] as i64;
        sale.adjust(change, "k").await.status == 200
    };
    until("all but a few units are withdrawn", withdraw).await;
    until("the rest are held", async || sale.counts(ITEM).await[0] == 0).await;
    sale.adjust(Rush::STOCK as i64, "more").await.ok();
    rush.wins(50).await;
    sale.admin("/close", why()).await.ok();
    rush.stop().await;

    let (mut is_open, mut available) = (true, Rush::STOCK as i64);
    for event in sale.events().await {
        match event["type"].as_str().unwrap() {
            "paused" | "closed" => is_open = false,
            "resumed" => is_open = true,
            "stock_adjusted" => available += event["data"]["change"].as_i64().unwrap(),
            "reserved" => {
                available -= 1;
                assert!(is_open && available >= 0, "{event}");
            }
            _ => {}
        }
    }
    assert!(!is_open);
    sale.audit().await;
}
