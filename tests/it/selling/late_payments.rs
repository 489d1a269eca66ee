//! Money that comes late: grace, extending, reinstating, and payments that must go back.

use chrono::{TimeDelta, Utc};
use serde_json::{Value, json};

use crate::support::*;

/// A sale whose first buyer, Ann, has let her hold expire. Later holds last.
async fn after_an_expiry(stock: u64, mut settings: Value) -> (Sale, Hold) {
    settings["hold_seconds"] = 1.into();
    let sale = Sale::with(stock, settings).await;
    let hold = sale.reserve_for("ann").with("tier", "gold").with("device", "tablet").await.held();
    sale.until_counts(ITEM, [stock, 0, 0]).await;
    sale.edit(json!({"hold_seconds": 900})).await.ok();
    (sale, hold)
}

async fn owed(sale: &Sale) -> Vec<Value> {
    sale.order_pages("&refund_due=true").await.concat()
}

#[tokio::test]
async fn a_payment_for_a_unit_that_another_took_is_owed_back_for_good() {
    let (sale, late) = after_an_expiry(1, json!({})).await;
    let other = sale.reserve("bob").await.held();

    sale.confirm(&late, "pay-1").with("amount", 500).await.refused("refund_required");
    sale.release(&other).await.ok();
    let problem = sale.lasting(|| sale.confirm(&late, "pay-1").with("amount", 500)).await.refused("refund_required");

    let rejected = json!([{"payment_ref": "pay-1", "amount": 500, "cause": "expired", "repaid": false}]);
    assert_eq!(problem["reservation"]["rejected_payments"], rejected);
    assert_eq!(owed(&sale).await[0]["rejected_payments"], rejected);
    assert_eq!((sale.events_of_type("payment_rejected").await.len(), sale.counts(ITEM).await), (1, [1, 0, 0]));
    sale.audit().await;
}

#[tokio::test]
async fn a_rejected_payment_is_marked_repaid_once() {
    let sale = Sale::with_stock(1).await;
    let hold = sale.reserve("ann").await.held();
    sale.confirm(&hold, "pay-1").await.ok();
    sale.confirm(&hold, "pay-2").with("amount", 510).await.refused("refund_required");
    let repay = |refund_ref| sale.refund(&hold, refund_ref).with("payment_ref", "pay-2");

    repay("re-1").lines(&[(ITEM, 1)]).await.invalid("lines");
    repay("re-1").with("payment_ref", "pay-9").await.invalid("payment_ref");
    repay("re-1").with("amount", 5).await.invalid("goes back whole");
    sale.admin("/close", json!({})).await.ok();
    sale.node.admin().delete(&sale.path("")).await.refused("refunds_due");
    let repaid = sale.lasting(|| repay("re-1")).await.ok();
    repay("re-2").await.invalid("has been repaid");

    assert_eq!((&repaid["status"], &repaid["refunds"][0]["amount"]), (&json!("confirmed"), &json!(510)));
    assert_eq!(repaid["rejected_payments"][0]["repaid"], true);
    assert_eq!(sale.order_pages("").await[0][0]["rejected_payments"], repaid["rejected_payments"]);
    assert!(owed(&sale).await.is_empty());
    sale.confirm(&hold, "pay-2").await.refused("refund_required");
    sale.audit().await;
}

#[tokio::test]
async fn late_notices_reinstate_a_hold_once_from_stock_that_was_dealt() {
    let (sale, late) = after_an_expiry(400, json!({"segments": 4, "tiers": ["gold"], "challenge": true})).await;

    assert_eq!(tally(&at_once((0..20).map(|_| sale.confirm(&late, "pay-1"))).await), "20 200");
    assert_eq!(sale.lasting(|| sale.confirm(&late, "pay-1")).await.ok()["status"], "confirmed");

    let types: Vec<_> = sale.events().await.iter().map(|event| event["type"].clone()).collect();
    assert_eq!(types, ["created", "reserved", "expired", "edited", "reinstated", "confirmed"]);
    sale.reserve_for("ann").with("tier", "gold").await.refused("limit_reached");
    sale.audit().await;
}

#[tokio::test]
async fn a_hold_is_not_reinstated_if_its_buyer_could_not_reserve_it_now() {
    let (sale, late) = after_an_expiry(5, json!({"limit_per_identity": {"device": 1}})).await;
    let rejects = async |payment_ref| sale.confirm(&late, payment_ref).await.refused("refund_required");

    for (buyer, device) in [("ann", "phone"), ("bob", "tablet")] {
        let newer = sale.reserve_for(buyer).with("device", device).await.held();
        rejects(buyer).await;
        sale.release(&newer).await.ok();
    }
    sale.edit(json!({"items": [{"id": ITEM, "price": 501}]})).await.ok();
    rejects("at the old price").await;
    sale.edit(json!({"items": [{"id": ITEM, "price": 500}]})).await.ok();
    sale.admin("/pause", json!({})).await.ok();
    rejects("in a pause").await;
    sale.admin("/resume", json!({})).await.ok();

    sale.confirm(&late, "at last").await.ok();
    sale.reserve_for("bob").with("device", "tablet").await.refused("limit_reached");
    sale.audit().await;
}

#[tokio::test]
async fn units_stay_held_through_the_grace_and_then_come_back() {
    let sale = Sale::with(2, json!({"hold_seconds": 1, "grace_seconds": 900})).await;
    let patient = sale.reserve("ann").await.held();
    sale.edit(json!({"grace_seconds": 1})).await.ok();
    let brief = sale.reserve("bob").await.held();
    sale.node.restart().await;

    sale.until_counts(ITEM, [1, 1, 0]).await;

    assert!(time(&sale.events_of_type("expired").await[0]["at"]) >= brief.expires_at + TimeDelta::seconds(1));
    assert!(patient.expires_at < Utc::now());
    sale.confirm(&patient, "pay-1").await.ok();
    assert!(sale.events_of_type("reinstated").await.is_empty());
    sale.audit().await;
}

#[tokio::test]
async fn a_hold_is_extended_up_to_its_callers_cap_and_never_shortened() {
    let sale = Sale::with(2, json!({"hold_seconds": 60, "max_hold_seconds": 160})).await;
    let hold = sale.reserve("ann").await.held();
    let longer = |seconds| hold.expires_at + TimeDelta::seconds(seconds);

    assert_eq!(time(&sale.extend(&hold, 101).await.refused("hold_limit")["latest"]), longer(100));
    assert_eq!(sale.lasting(|| sale.extend(&hold, 100)).await.held().expires_at, longer(100));
    assert_eq!(sale.extend(&hold, 5).await.held().expires_at, longer(100));
    sale.extend(&hold, 5).by(sale.node.buyer("bob")).await.refused("not_found");
    sale.extend(&hold, 86_341).by(sale.node.shop()).await.refused("hold_limit");
    sale.extend(&hold, 86_340).by(sale.node.shop()).await.ok();

    assert_eq!(time(&sale.order_pages("").await[0][0]["expires_at"]), longer(86_340));
    sale.release(&hold).await.ok();
    sale.extend(&hold, 5).await.refused("hold_ended");
    sale.edit(json!({"max_hold_seconds": 59})).await.invalid("max_hold_seconds");
    sale.audit().await;
}

#[tokio::test]
async fn a_hold_takes_a_hundred_extensions() {
    let sale = Sale::with(1, json!({"max_hold_seconds": 9_000})).await;
    let hold = sale.reserve("ann").await.held();
    for seconds in 1..=100 {
        sale.extend(&hold, seconds).await.ok();
    }
    sale.extend(&hold, 101).await.refused("hold_limit");
    sale.audit().await;
}

#[tokio::test]
async fn an_extended_hold_expires_at_its_new_time() {
    let sale = Sale::with(1, json!({"hold_seconds": 3, "max_hold_seconds": 60})).await;
    let hold = sale.reserve("ann").await.held();
    let extended = sale.extend(&hold, 1).await.held();

    sale.until_counts(ITEM, [1, 0, 0]).await;

    assert!(time(&sale.events_of_type("expired").await[0]["at"]) >= extended.expires_at);
    sale.audit().await;
}

#[tokio::test]
async fn an_instant_checkout_is_confirmed_in_the_commit_that_makes_it() {
    let sale = Sale::with(10, json!({"checkout": "instant"})).await;
    let made = sale.lasting(|| sale.reserve("ann").key("k")).await.expect(201);
    assert_eq!((&made["status"], &made["payment_ref"]), (&json!("confirmed"), &Value::Null));

    assert_eq!(tally(&at_once((0..50).map(|n| sale.reserve(&n.to_string()))).await), "9 201, 41 sold_out");

    for pair in sale.events().await[1..].chunks(2) {
        assert_eq!((&pair[0]["type"], &pair[1]["type"]), (&json!("reserved"), &json!("confirmed")));
        assert_eq!(pair[0]["at"], pair[1]["at"]);
    }
    sale.edit(json!({"checkout": "hold"})).await.invalid("checkout");
    sale.audit().await;
}
