//! A hold's lines are swapped in one step, or the old hold stands.

use serde_json::{Value, json};

use super::setup::*;
use crate::support::*;

/// [`ITEM`] at 500, with two of `big` at the same price and two of `gold` at 900.
async fn sizes(mut settings: Value) -> Sale {
    settings["items"] =
        json!([item(ITEM, 100, json!({})), item("big", 2, json!({})), item("gold", 2, json!({"price": 900}))]);
    Sale::with(0, unlimited(settings)).await
}

#[tokio::test]
async fn a_change_keeps_the_id_and_the_deadline_and_a_retry_undoes_nothing() {
    let sale = sizes(json!({"limit_per_buyer": 1, "limit_per_identity": {"device": 1}, "challenge": true})).await;
    let reserve = || sale.reserve_for("ann").with("device", "tablet").key("click");
    let hold = reserve().await.held();

    let changed = sale.lasting(|| sale.change(&hold, &[("big", 1)]).key("to-big")).await;
    assert_eq!((changed.status, changed.held()), (200, hold.clone()));
    assert_eq!([sale.counts(ITEM).await, sale.counts("big").await], [[100, 0, 0], [1, 1, 0]]);
    sale.change(&hold, &[("gold", 1)]).key("to-big").await.refused("key_reused");
    sale.change(&hold, &[("big", 2)]).await.refused("limit_reached");

    sale.change(&hold, &[("gold", 1)]).key("to-gold").await.ok();
    for retry in [sale.change(&hold, &[("big", 1)]).key("to-big"), reserve(), sale.change(&hold, &[("gold", 1)])] {
        assert_eq!(retry.await.ok()["lines"], json!([{"item": "gold", "quantity": 1, "price": 900}]));
    }
    let changes = sale.events_of_type("changed").await;
    assert_eq!(Vec::from_iter(changes.iter().map(|event| &event["data"]["from"][0]["item"])), [ITEM, "big"]);
    assert_eq!(sale.order_pages("").await[0][0]["total"], 900);
    sale.audit().await;
}

#[tokio::test]
async fn of_many_who_want_the_last_units_two_get_them_and_the_rest_keep_their_own() {
    let sale = sizes(json!({})).await;
    let holds = at_once((0..20).map(|n| sale.reserve(&n.to_string()))).await;

    let changes = at_once(holds.iter().map(|reply| sale.change(&reply.held(), &[("big", 1)]))).await;

    assert_eq!(tally(&changes), "2 200, 18 all_held");
    for (hold, change) in holds.iter().zip(&changes) {
        let kept = if change.status == 200 { "big" } else { ITEM };
        assert_eq!(sale.read(&hold.held()).await.ok()["lines"][0]["item"], kept);
    }
    assert_eq!(sale.counts(ITEM).await, [82, 18, 0]);
    sale.audit().await;
}

#[tokio::test]
async fn a_change_that_races_a_payment_or_a_release_is_wholly_before_or_refused() {
    let sale = Sale::with(100, unlimited(json!({}))).await;
    let holds = at_once((0..20).map(|n| sale.reserve(&n.to_string()))).await;
    let race = holds.iter().map(Reply::held).enumerate().flat_map(|(n, hold)| {
        let end = if n % 2 == 0 { sale.confirm(&hold, &hold.id).with("amount", 500) } else { sale.release(&hold) };
        [sale.change(&hold, &[(ITEM, 2)]), end]
    });

    for pair in at_once(race).await.chunks(2) {
        let outcomes = format!("{} {}", pair[0].outcome(), pair[1].outcome());
        let is_released = pair[1].body["status"] == "released";
        let possible =
            if is_released { ["200 200", "hold_ended 200"] } else { ["200 underpaid", "already_confirmed 200"] };
        assert!(possible.contains(&&*outcomes), "{}\n{}", pair[0], pair[1]);
    }
    sale.audit().await;
}

#[tokio::test]
async fn once_the_total_has_changed_a_payment_must_say_its_amount() {
    let sale = sizes(json!({})).await;
    let same_total = sale.reserve("ann").await.held();
    sale.change(&same_total, &[("big", 1)]).await.ok();
    sale.confirm(&same_total, "pay-1").await.ok();
    sale.change(&same_total, &[(ITEM, 1)]).await.refused("already_confirmed");

    let dearer = sale.reserve("bob").await.held();
    sale.change(&dearer, &[("gold", 1)]).await.ok();
    sale.node.restart().await;
    sale.confirm(&dearer, "pay-2").await.invalid("amount");
    assert_eq!(sale.confirm(&dearer, "pay-2").with("amount", 500).await.refused("underpaid")["due"], 900);
    sale.change(&dearer, &[(ITEM, 1)]).await.refused("part_paid");
    assert_eq!(sale.confirm(&dearer, "pay-3").with("amount", 400).await.ok()["status"], "confirmed");
    sale.audit().await;
}

#[tokio::test]
async fn only_a_line_that_gains_units_is_at_todays_price() {
    let sale = sizes(json!({})).await;
    let hold = sale.reserve("ann").lines(&[(ITEM, 2), ("big", 1)]).await.held();
    sale.edit(json!({"items": [{"id": ITEM, "price": 600}, {"id": "big", "price": 600}]})).await.ok();

    let as_seen = json!([{"item": "big", "quantity": 2, "price": 500}]);
    assert_eq!(sale.change(&hold, &[]).with("lines", as_seen).await.refused("price_changed")["price"], 600);
    assert_eq!(sale.change(&hold, &[(ITEM, 1), ("big", 2)]).await.ok()["total"], 500 + 2 * 600);
    sale.audit().await;
}

#[tokio::test]
async fn a_change_fits_a_full_quota_and_does_not_pass_those_who_wait() {
    let quotas = [json!({"id": "all", "size": 3, "items": [ITEM, "big", "gold"]})];
    let sale = sizes(json!({"quotas": quotas, "waiting_list": true})).await;
    let ann = sale.reserve("ann").await.held();
    let bob = sale.reserve("bob").lines(&[("big", 2)]).await.held();
    assert_eq!(sale.change(&ann, &[(ITEM, 2)]).await.refused("all_held")["quota"], "all");
    sale.enter("cy").lines(&[("big", 2)]).await.expect(201);

    sale.change(&ann, &[("gold", 1)]).await.ok();
    sale.change(&bob, &[("big", 1)]).await.ok();
    sale.change(&ann, &[("big", 1)]).await.refused("entry_required");
    sale.change(&ann, &[("gold", 2)]).await.refused("entry_required");

    sale.release(&ann).await.ok();
    sale.change(&bob, &[(ITEM, 1)]).await.ok();
    sale.served("cy").await;
    sale.audit().await;
}

#[tokio::test]
async fn a_change_in_a_later_phase_needs_its_tier_and_counts_against_the_holds_own_phase() {
    let members = phase("members", LATER, json!({"tiers": ["member"]}));
    let sale = sizes(json!({"phases": [phase("all", -1, json!({"limit_per_buyer": 1})), members]})).await;
    let hold = sale.reserve("ann").await.held();
    begin(&sale, "members").await;
    let as_member = |quantity| sale.change(&hold, &[("big", quantity)]).by(sale.node.shop()).with("tier", "member");

    sale.change(&hold, &[("big", 1)]).await.refused("not_eligible");
    assert!(as_member(1).by(sale.node.buyer("ann")).await.status >= 400, "a buyer may not choose their tier");
    assert_eq!(as_member(2).await.refused("limit_reached")["phase"], "all");
    assert_eq!(as_member(1).await.ok()["phase"], "all");
    sale.audit().await;
}

#[tokio::test]
async fn only_its_buyer_or_the_shop_changes_a_live_hold_in_an_open_sale_a_hundred_times() {
    let [sale, other] = Sale::on_two_nodes(&[], 5, unlimited(json!({}))).await;
    let hold = sale.reserve("ann").await.held();
    let change = || other.change(&hold, &[(ITEM, 2)]);

    change().by(other.node.anyone()).await.refused("unauthenticated");
    change().by(other.node.auditor()).await.refused("forbidden");
    change().by(other.node.buyer("bob")).await.refused("not_found");
    change().lines(&[]).await.invalid("lines");
    change().lines(&[("hat", 1)]).await.invalid("no item hat");
    sale.admin("/pause", json!({})).await.ok();
    change().await.refused("paused");
    sale.admin("/resume", json!({})).await.ok();

    let changes = at_once((0..101).map(|n| change().key(&n.to_string()))).await;
    assert_eq!(tally(&changes), "100 200, 1 invalid");
    sale.release(&hold).await.ok();
    change().await.refused("hold_ended");
    sale.audit().await;
}

#[tokio::test]
async fn a_hold_does_not_grow_past_the_limit_of_a_later_phase() {
    let phases = [phase("all", -1, json!({})), phase("last", LATER, json!({"limit_per_buyer": 1}))];
    let sale = sizes(json!({"phases": phases})).await;
    let hold = sale.reserve("ann").lines(&[(ITEM, 2)]).await.held();
    begin(&sale, "last").await;

    assert_eq!(sale.change(&hold, &[(ITEM, 50)]).await.refused("limit_reached")["phase"], "last");
    sale.change(&hold, &[("big", 2)]).await.ok();
    sale.audit().await;
}

#[tokio::test]
async fn a_hold_shrinks_under_limits_that_were_lowered() {
    let sale = sizes(json!({"limit_per_buyer": 3, "limit_per_identity": {"device": 3}})).await;
    let hold = sale.reserve_for("ann").with("device", "tablet").lines(&[(ITEM, 3)]).await.held();
    sale.edit(json!({"limit_per_buyer": 1, "limit_per_identity": {"device": 1}})).await.ok();

    sale.change(&hold, &[(ITEM, 2)]).await.ok();
    sale.change(&hold, &[("big", 2)]).await.refused("limit_reached");
    sale.audit().await;
}

#[tokio::test]
async fn a_holds_access_code_lets_it_change_in_a_later_phase() {
    let for_vips = |id, seconds| phase(id, seconds, json!({"tiers": ["vip"]}));
    let sale = sizes(json!({"phases": [for_vips("first", -1), for_vips("second", LATER)]})).await;
    invite(&sale, &["ONCE"]).await.ok();
    let hold = sale.reserve("ann").with("access_code", "ONCE").await.held();
    begin(&sale, "second").await;

    assert_eq!(sale.change(&hold, &[("big", 1)]).await.ok()["lines"][0]["item"], "big");
    sale.audit().await;
}
