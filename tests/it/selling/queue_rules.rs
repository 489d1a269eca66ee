//! What costs a place in the line and what does not, and whom a queue holds up.

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::support::*;

/// A waiting list whose one [`ITEM`] is held, beside 50 hats.
async fn with_shoe_held(mut settings: Value) -> (Sale, Hold) {
    settings["waiting_list"] = true.into();
    settings["items"] = json!([{"id": ITEM, "price": 500, "stock": 1}, {"id": "hat", "price": 500, "stock": 50}]);
    let sale = Sale::with(0, settings).await;
    let hold = sale.reserve("first").await.held();
    (sale, hold)
}

fn set_price(price: u64) -> Value {
    json!({"items": [{"id": ITEM, "price": price}]})
}

#[tokio::test]
async fn a_price_cut_costs_no_place_and_a_rise_drops_an_entry_with_its_reason() {
    let (sale, hold) = with_shoe_held(json!({})).await;
    for buyer in ["ann", "bob"] {
        sale.enter(buyer).with("lines", json!([{"item": ITEM, "price": 500}])).await.expect(201);
    }
    sale.enter("cy").await.expect(201);

    sale.edit(set_price(400)).await.ok();
    sale.release(&hold).await.ok();
    let served = sale.served("ann").await;
    assert_eq!(sale.read(&served).await.ok()["total"], 400);

    sale.edit(set_price(501)).await.ok();
    sale.release(&served).await.ok();
    sale.served("cy").await;
    sale.node.restart().await;
    let dropped = sale.entry("bob").await;
    assert_eq!([&dropped["status"], &dropped["reason"]], ["withdrawn", "price_changed"]);
    assert_eq!(sale.entry("ann").await["reason"], Value::Null);
    sale.audit().await;
    assert_eq!(sale.database.number("SELECT count(*) FROM reporting.entries WHERE reason = 'price_changed'").await, 1);
}

#[tokio::test]
async fn a_queue_for_one_item_holds_up_no_buyer_or_late_payment_for_another() {
    let (sale, _) = with_shoe_held(json!({})).await;
    sale.edit(json!({"hold_seconds": 1})).await.ok();
    let late = sale.reserve("late").lines(&[("hat", 1)]).await.held();
    sale.edit(json!({"hold_seconds": 900, "limit_per_buyer": 2})).await.ok();
    sale.until_counts("hat", [50, 0, 0]).await;
    sale.enter("ann").await.expect(201);
    sale.node.restart().await;

    assert_eq!(sale.status().await["line"]["queued"], json!([ITEM]));
    sale.reserve("bob").lines(&[("hat", 1)]).await.expect(201);
    sale.reserve("ann").lines(&[("hat", 1)]).await.expect(201);
    sale.reserve("cy").lines(&[("hat", 1), (ITEM, 1)]).await.refused("entry_required");
    sale.edit(json!({"items": [{"id": "hat", "price": 400}]})).await.ok();
    assert_eq!(sale.confirm(&late, "pay-1").await.ok()["total"], 500);
    sale.audit().await;
}

#[tokio::test]
async fn a_buyer_waits_once_for_each_item_and_sees_how_many_are_ahead_for_theirs() {
    let (sale, hold) = with_shoe_held(json!({"limit_per_buyer": null})).await;
    sale.reserve("first").lines(&[("hat", 50)]).await.held();
    let enter = async |buyer, lines: &[(&str, u64)]| sale.enter(buyer).lines(lines).await.expect(201);

    assert_eq!(enter("ann", &[(ITEM, 1)]).await["ahead"], 0);
    assert_eq!(enter("ann", &[("hat", 1)]).await["ahead"], 0);
    sale.enter("ann").lines(&[("hat", 2)]).await.refused("already_entered");
    let leaves = enter("bob", &[("hat", 3)]).await;
    assert_eq!(enter("cy", &[(ITEM, 1), ("hat", 1)]).await["ahead"], 3);
    assert_eq!(enter("di", &[(ITEM, 1)]).await["ahead"], 2);

    let path = sale.path(&format!("/entries/{}", leaves["id"].as_str().unwrap()));
    assert_eq!(sale.node.buyer("bob").delete(&path).await.ok()["ahead"], Value::Null);
    sale.release(&hold).await.ok();
    sale.node.restart().await;
    assert_eq!([&sale.entry("cy").await["ahead"], &sale.entry("di").await["ahead"]], [1, 1]);
    sale.audit().await;
}

#[tokio::test]
async fn a_draw_keeps_one_entry_for_each_buyer() {
    let items = json!([{"id": ITEM, "price": 500, "stock": 1}, {"id": "hat", "price": 500, "stock": 1}]);
    let sale = Sale::with(0, json!({"items": items, "admission": "draw", "opens_at": in_seconds(3_600)})).await;

    assert_eq!(sale.enter("ann").await.expect(201)["ahead"], Value::Null);
    sale.enter("ann").lines(&[("hat", 1)]).await.refused("already_entered");
    sale.audit().await;
}

#[tokio::test]
async fn entries_that_have_left_fill_no_limit_but_their_own_buyers() {
    let sale = Sale::with(0, json!({"waiting_list": true, "limit_per_buyer": null, "rate_limits": null})).await;
    let churn = async |buyer: u64| {
        let name = buyer.to_string();
        for basket in 1..=1_000 {
            let entry = sale.enter(&name).lines(&[(ITEM, buyer * 1_000 + basket)]).await.expect(201);
            sale.node.shop().delete(&sale.path(&format!("/entries/{}", entry["id"].as_str().unwrap()))).await.ok();
        }
    };
    join_all((0..10).map(churn)).await;

    sale.enter("ann").with("lines", json!([{"item": ITEM, "quantity": 2, "price": 500}])).await.expect(201);
    assert!(sale.enter("0").await.refused("line_full")["detail"].as_str().unwrap().contains("this buyer"));
    sale.audit().await;
}
