//! Editing a running activity.

use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn an_edit_binds_later_reservations_leaves_the_rest_and_can_be_sent_again() {
    let sale = Sale::with(100, json!({"hold_seconds": 600})).await;
    let before = sale.reserve("ann").await.held();
    let items = json!([{"id": "hat", "price": 90, "stock": 3}, {"id": ITEM, "price": 700}]);
    let patch = json!({"items": items, "limit_per_buyer": 2, "segments": 5, "reason": "wrong price"});

    sale.edit(patch.clone()).by(sale.node.auditor()).await.refused("forbidden");
    let status = sale.edit(patch.clone()).await.ok();
    assert_eq!((&status["hold_seconds"], &status["items"][0]["title"]), (&json!(600), &json!("Running shoe")));
    sale.node.restart().await;
    assert_eq!(sale.edit(patch).await.ok(), status);

    assert_eq!(sale.read(&before).await.ok()["total"], 500);
    sale.reserve("bob").with("lines", json!([{"item": ITEM, "price": 500}])).await.refused("price_changed");
    assert_eq!(sale.reserve("bob").lines(&[(ITEM, 1), ("hat", 1)]).await.expect(201)["total"], 790);
    let edits = sale.events_of_type("edited").await;
    assert_eq!((edits.len(), &edits[0]["data"]["reason"]), (1, &json!("wrong price")));
    sale.audit().await;
}

#[tokio::test]
async fn an_edit_that_cannot_stand_names_its_field_and_changes_nothing() {
    let sale = Sale::with_stock(5).await;
    for (patch, field) in [
        (json!({"items": [{"id": ITEM, "stock": 9}]}), "items[0].stock"),
        (json!({"items": [{"id": "hat"}]}), "price"),
        (json!({"items": [{"id": ITEM, "limit_per_buyer": 2}]}), "limit_per_buyer"),
        (json!({"items": [7]}), "items"),
        (json!({"currency": "USD"}), "currency"),
        (json!({"id": "another"}), "id"),
        (json!({"closes_at": "2001-01-01T00:00:00Z"}), "closes_at"),
        (json!({"rate_limits": {"ip": {"per_second": 0}}}), "rate_limits.ip"),
        (json!({"colour": "red"}), "colour"),
        (json!({"reason": ""}), "reason"),
    ] {
        sale.edit(patch).await.invalid(field);
    }
    assert_eq!(sale.events().await.len(), 1);
    sale.audit().await;
}

#[tokio::test]
async fn edits_at_once_all_take_effect_and_a_rush_pays_the_price_of_its_seq() {
    let sale = Sale::with(Rush::STOCK, json!({"segments": 4})).await;
    let rush = Rush::on(&sale, 16);
    rush.wins(50).await;

    let add = |n: u64| sale.edit(json!({"items": [{"id": format!("item-{n}"), "price": n, "stock": 50}]}));
    let reprice = sale.edit(json!({"items": [{"id": ITEM, "price": 501}]}));
    assert_eq!(tally(&at_once((0..5).map(add).chain([reprice])).await), "6 200");

    rush.wins(50).await;
    rush.stop_unharmed().await;
    assert_eq!(sale.status().await["items"].as_array().unwrap().len(), 6);
    let mut price = json!(500);
    for event in sale.events().await {
        match event["type"].as_str().unwrap() {
            "edited" => price = event["data"]["items"][0]["price"].clone(),
            "reserved" => assert_eq!(event["data"]["lines"][0]["price"], price),
            _ => {}
        }
    }
    assert_eq!(price, 501);
    sale.audit().await;
}

#[tokio::test]
async fn a_sale_can_be_moved_until_it_has_closed() {
    let sale = Sale::with(5, json!({"opens_at": in_seconds(3_600)})).await;
    sale.reserve("ann").await.refused("not_open");

    sale.edit(json!({"opens_at": in_seconds(-60), "currency": "USD"})).await.ok();
    assert_eq!(sale.reserve("ann").await.expect(201)["currency"], "USD");
    sale.edit(json!({"closes_at": in_seconds(-1)})).await.ok();

    sale.reserve("bob").await.refused("closed");
    sale.edit(json!({"closes_at": null})).await.refused("closed");
    sale.audit().await;
}
