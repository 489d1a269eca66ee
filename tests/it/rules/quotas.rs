//! A quota caps what several items sell together, and `max_per_order` caps one reservation.

use serde_json::{Value, json};

use super::setup::*;
use crate::support::*;

/// Three kinds of ticket share `places`, and `boxes` caps the VIP's too.
fn concert(places: u64, boxes: u64) -> Value {
    unlimited(json!({
        "items": (["adult", "student", "vip"].map(|id| item(id, 1_000, json!({})))),
        "quotas": [
            {"id": "places", "size": places, "items": ["adult", "student", "vip"]},
            {"id": "boxes", "size": boxes, "items": ["vip"]},
        ],
    }))
}

fn ask(sale: &Sale, buyer: &str, item: &str, quantity: u64) -> Call {
    sale.reserve(buyer).lines(&[(item, quantity)])
}

#[tokio::test]
async fn a_crowd_on_two_nodes_fills_overlapping_quotas_exactly() {
    let nodes = Sale::on_two_nodes(&[], 0, concert(40, 5)).await;
    let crowd = |name: &str, size: usize, items: &[&str]| {
        at_once(Vec::from_iter(
            (0..size).map(|n| ask(&nodes[n % 2], &format!("{name}-{n}"), items[n % items.len()], 1)),
        ))
    };

    let early = crowd("early", 30, &["vip"]).await;
    let late = crowd("late", 90, &["adult", "student", "vip"]).await;

    assert_eq!([tally(&early), tally(&late)], ["5 201, 25 all_held", "35 201, 55 all_held"]);
    assert!(early.iter().all(|reply| reply.status == 201 || reply.body["quota"] == "boxes"));
    assert_eq!(nodes[0].counts("vip").await, [995, 5, 0]);
    nodes[1].audit().await;
}

#[tokio::test]
async fn a_quota_refuses_with_the_usual_codes_and_shows_in_the_status() {
    let sale = Sale::with(0, concert(3, 1)).await;
    let whole = sale.reserve("ann").lines(&[("adult", 2), ("student", 2)]).await.refused("not_enough_stock");
    assert_eq!(whole["quota"], "places");
    let ann = ask(&sale, "ann", "vip", 1).await.held();
    sale.confirm(&ann, "pay-1").await.ok();
    assert_eq!(ask(&sale, "bob", "vip", 1).await.refused("sold_out")["quota"], "boxes");

    let status = sale.status().await;
    let shown = |item: &Value| json!([item["available"], item["obtainable"], item["availability"]]);
    assert_eq!(shown(&status["items"][0]), json!([1_000, 2, "available"]));
    assert_eq!(shown(&status["items"][2]), json!([999, 0, "sold_out"]));
    let boxes = json!({
        "id": "boxes", "items": ["vip"], "availability": "sold_out", "size": 1, "available": 0, "held": 0, "sold": 1,
    });
    assert_eq!(status["quotas"][1], boxes);

    let bob = ask(&sale, "bob", "adult", 2).await.held();
    sale.node.restart().await;
    let refusal = ask(&sale, "cy", "student", 1).await.refused("all_held");
    assert_eq!([&refusal["item"], &refusal["quota"]], ["student", "places"]);
    sale.release(&bob).await.ok();
    sale.refund(&ann, "re-1").with("restock", false).await.ok();
    sale.reserve("cy").lines(&[("student", 2), ("vip", 1)]).await.held();

    sale.edit(json!({"show_stock": false})).await.ok();
    let hidden = sale.status().await;
    assert_eq!(hidden["quotas"][1], json!({"id": "boxes", "items": ["vip"], "availability": "all_held"}));
    assert_eq!(hidden["items"][0].get("obtainable"), None);
    sale.audit().await;
}

#[tokio::test]
async fn a_quota_is_added_resized_and_removed_while_the_sale_runs() {
    let sale = Sale::with(1_000, unlimited(json!({}))).await;
    let resize = |size: u64| sale.edit(json!({"quotas": [{"id": "cap", "size": size}]}));
    let add = |size: u64| sale.edit(json!({"quotas": [{"id": "cap", "size": size, "items": [ITEM]}]}));
    ask(&sale, "ann", ITEM, 2).await.held();

    add(1).await.invalid("quotas[0].size");
    add(3).await.ok();
    let crowd = at_once((0..20).map(|n| sale.reserve(&n.to_string()))).await;
    assert_eq!(tally(&crowd), "1 201, 19 all_held", "the segments kept stock from before the quota");

    resize(2).await.invalid("at least 3");
    resize(4).await.ok();
    sale.reserve("bob").await.held();
    sale.reserve("cy").await.refused("all_held");
    sale.edit(json!({"quotas": [{"id": "cap", "remove": true}]})).await.ok();
    sale.reserve("cy").await.held();
    sale.audit().await;
}

#[tokio::test]
async fn whoever_waits_for_a_quotas_item_goes_before_newcomers() {
    let [sale, other] = Sale::on_two_nodes(&[], 0, concert(2, 1)).await;
    sale.edit(json!({"waiting_list": true})).await.ok();
    let ann = ask(&sale, "ann", "adult", 1).await.held();
    let bob = ask(&sale, "bob", "adult", 1).await.held();
    assert_eq!(sale.enter("cy").lines(&[("student", 2)]).await.expect(201)["status"], "waiting");

    sale.release(&ann).await.ok();
    for node in [&sale, &other] {
        ask(node, "dee", "adult", 1).await.refused("entry_required");
    }
    sale.release(&bob).await.ok();
    sale.served("cy").await;

    sale.enter("eve").lines(&[("vip", 2)]).await.expect(201);
    sale.edit(json!({"quotas": [{"id": "places", "size": 5}]})).await.ok();
    ask(&other, "dee", "adult", 1).await.held();
    ask(&other, "fay", "adult", 1).await.refused("entry_required");
    sale.edit(json!({"quotas": [{"id": "boxes", "size": 2}]})).await.ok();
    sale.served("eve").await;
    sale.audit().await;
}

#[tokio::test]
async fn a_late_payment_needs_room_in_the_quota() {
    let sale = Sale::with(0, concert(1, 1)).await;
    sale.edit(json!({"hold_seconds": 1})).await.ok();
    let ann = ask(&sale, "ann", "adult", 1).await.held();
    sale.edit(json!({"hold_seconds": 900})).await.ok();
    until_expired(&sale, &ann).await;
    let bob = ask(&sale, "bob", "student", 1).await.held();

    sale.confirm(&ann, "pay-1").await.refused("refund_required");
    sale.release(&bob).await.ok();
    sale.confirm(&ann, "pay-2").await.ok();
    sale.audit().await;
}

#[tokio::test]
async fn max_per_order_caps_each_reservation_entry_and_change_and_bad_quotas_are_refused() {
    let sale = Sale::with(0, concert(20, 5)).await;
    sale.edit(json!({"max_per_order": 4, "waiting_list": true})).await.ok();
    let five = [("adult", 3), ("student", 2)];

    let hold = ask(&sale, "ann", "adult", 4).await.held();
    for call in [sale.reserve("ann"), sale.enter("ann"), sale.change(&hold, &[])] {
        call.lines(&five).await.invalid("max_per_order");
    }
    ask(&sale, "ann", "adult", 4).await.held();
    assert_eq!(sale.status().await["max_per_order"], 4);

    let quota = |items: &[&str]| json!({"id": "cap", "size": 1, "items": items});
    for (settings, cause) in [
        (json!({"max_per_order": 0}), "max_per_order"),
        (json!({"quotas": [quota(&["hat"])]}), "no item hat"),
        (json!({"quotas": [quota(&[])]}), "quotas[0].items"),
        (json!({"quotas": [quota(&[ITEM, ITEM])]}), "each once"),
        (json!({"quotas": [quota(&[ITEM]), quota(&[ITEM])]}), "twice"),
    ] {
        create(&sale, settings).await.invalid(cause);
    }
    sale.audit().await;
}

#[tokio::test]
async fn those_who_wait_for_an_item_that_has_run_out_do_not_block_its_quota() {
    let items = [item(ITEM, 1, json!({})), item("hat", 5, json!({}))];
    let quotas = [json!({"id": "all", "size": 2, "items": [ITEM, "hat"]})];
    let sale = Sale::with(0, unlimited(json!({"items": items, "quotas": quotas, "waiting_list": true}))).await;
    let ann = sale.reserve("ann").await.held();
    sale.enter("bob").await.expect(201);

    sale.reserve("cy").lines(&[("hat", 1)]).await.held();

    sale.release(&ann).await.ok();
    sale.served("bob").await;
    sale.audit().await;
}
