//! Creating an activity: once, with the documented defaults, and never with a setting that is wrong or ignored.

use serde_json::{Value, json};

use crate::support::{ITEM, Sale, Stack, activity, at_once, in_seconds, tally};

#[tokio::test]
async fn an_activity_needs_only_an_id_a_currency_and_items() {
    let sale = Sale::with_stock(7).await;

    let status = sale.status().await;

    let expected = json!({
        "id": "drop", "title": "drop", "state": "open", "closes_at": null, "currency": "EUR",
        "limit_per_buyer": 1, "hold_seconds": 900, "seq": 1,
        "items": [{"id": ITEM, "title": "Running shoe", "price": 500, "availability": "available",
                   "obtainable": 7, "stock": 7, "available": 7, "held": 0, "sold": 0}],
    });
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(&status[field], value, "{field}");
    }
    sale.audit().await;
}

#[tokio::test]
async fn creating_again_changes_nothing_even_at_once_or_after_a_restart() {
    let stack = Stack::start().await;
    let create = |stock| stack.node.admin().post("/v1/activities", activity(stock, json!({})));
    let sale = Sale { stack: stack.clone(), id: "drop".into() };

    assert_eq!(tally(&at_once((0..10).map(|_| create(5))).await), "9 200, 1 201");
    sale.reserve("ann").await.held();
    stack.node.restart().await;

    create(5).await.ok();
    create(6).await.refused("activity_exists");
    assert_eq!(sale.counts(ITEM).await, [4, 1, 0]);
    assert_eq!(sale.events_of_type("created").await.len(), 1);
    sale.audit().await;
}

#[tokio::test]
async fn the_public_status_can_be_cached_until_it_changes() {
    let sale = Sale::with_stock(5).await;
    let status = || sale.node.anyone().get(&sale.path(""));
    let first = status().await;
    assert!(!first.header("cache-control").contains("no-store"));

    status().header("if-none-match", first.header("etag")).await.expect(304);
    sale.reserve("ann").await.held();

    assert_eq!(status().header("if-none-match", first.header("etag")).await.ok()["items"][0]["held"], 1);
    sale.audit().await;
}

#[tokio::test]
async fn a_time_without_an_offset_is_refused_with_a_request_for_one() {
    let stack = Stack::start().await;

    let body = activity(5, json!({"opens_at": "2027-01-15T10:00:00"}));
    let reply = stack.node.admin().post("/v1/activities", body).await;

    reply.invalid("opens_at");
    reply.invalid("offset");
    stack.node.anyone().get("/v1/activities/drop").await.refused("not_found");
}

fn item_with(field: &str, value: Value) -> Value {
    let mut item = json!({"id": ITEM, "price": 500, "stock": 5});
    item[field] = value;
    json!({"items": [item]})
}

fn items(count: usize) -> Value {
    (0..count)
        .map(|n| json!({"id": format!("item-{n}"), "price": 10_000_000_000_u64, "stock": 1_000_000_000}))
        .collect()
}

#[tokio::test]
async fn a_wrong_or_unknown_setting_is_refused_by_name_and_creates_nothing() {
    let stack = Stack::start().await;
    let twin = json!({"id": "twin", "price": 1, "stock": 1});
    let wrong = [
        (json!({"id": "-drop"}), "id"),
        (json!({"id": "a/b"}), "id"),
        (json!({"id": "x".repeat(65)}), "id"),
        (json!({"title": "a\0b"}), "title"),
        (json!({"currency": "euros"}), "currency"),
        (json!({"hold_seconds": 0}), "hold_seconds"),
        (json!({"hold_seconds": u64::MAX}), "hold_seconds"),
        (json!({"hold_seconds": "900"}), "hold_seconds"),
        (json!({"limit_per_buyer": 0}), "limit_per_buyer"),
        (json!({"segments": 0}), "segments"),
        (json!({"segments": 257}), "segments"),
        (json!({"opens_at": in_seconds(120), "closes_at": in_seconds(60)}), "closes_at"),
        (json!({"rate_limits": {"buyer": {"per_second": 0, "burst": 1}}}), "per_second"),
        (json!({"items": []}), "items"),
        (json!({"items": items(1_001)}), "items"),
        (json!({"items": [twin, twin]}), "twin"),
        (item_with("stock", json!(-1)), "stock"),
        (item_with("stock", json!(1_000_000_001)), "stock"),
        (item_with("price", json!(4.99)), "price"),
        (item_with("price", json!(10_000_000_001_u64)), "price"),
        (item_with("limit_per_buyer", json!(2)), "limit_per_buyer"),
        (item_with("colour", json!("red")), "colour"),
        (json!({"limit_per_user": 1}), "limit_per_user"),
        (json!({"rate_limits": {"planet": {"per_second": 1, "burst": 1}}}), "planet"),
    ];

    for (settings, field) in wrong {
        stack.node.admin().post("/v1/activities", activity(5, settings)).await.invalid(field);
    }

    assert_eq!(stack.database.number("SELECT count(*) FROM doorbuster.streams").await, 0);
}

#[tokio::test]
async fn a_setting_is_kept_or_refused_by_name_and_never_dropped() {
    let stack = Stack::start().await;
    let optional = json!({
        "title": "Winter runner", "hold_seconds": 60, "segments": 3, "limit_per_buyer": 4, "checkout": "instant",
        "grace_seconds": 30, "max_hold_seconds": 1800, "limit_per_identity": {"phone": 1}, "tiers": ["verified"],
        "challenge": true, "show_stock": false, "listed": true, "admission": "draw", "waiting_list": true,
    });

    for (field, value) in optional.as_object().unwrap() {
        let body = activity(5, json!({"id": field, "opens_at": "2099-01-01T00:00:00Z", field: value}));
        let reply = stack.node.admin().post("/v1/activities", body).await;
        if reply.status == 201 {
            assert_eq!(&stack.node.admin().get(&format!("/v1/activities/{field}/settings")).await.ok()[field], value);
        } else {
            reply.invalid(field);
        }
    }
}

#[tokio::test]
async fn the_largest_basket_of_the_largest_activity_is_priced_exactly() {
    let settings = json!({"id": "x".repeat(64), "items": items(1_000), "segments": 256, "limit_per_buyer": null});
    let sale = Sale::with(0, settings).await;
    let lines: Value = (0..50).map(|n| json!({"item": format!("item-{n}"), "quantity": 10_000})).collect();

    let reservation = sale.reserve(&"b".repeat(255)).key(&"k".repeat(255)).with("lines", lines).await.expect(201);

    assert_eq!(reservation["total"], 50 * 10_000 * 10_000_000_000_u64);
    sale.audit().await;
}
