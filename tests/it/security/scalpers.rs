//! Blocks, tiers, and limits over buyers who share a phone or a device.

use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn a_blocked_buyer_is_refused_until_unblocked_and_keeps_a_hold_unless_it_is_released() {
    let sale = Sale::with(100, json!({"limit_per_buyer": 5})).await;
    let (kept, taken) = (sale.reserve("ann").key("k").await.held(), sale.reserve("bot").await.held());
    let paid = sale.reserve("bot").await.held();
    sale.confirm(&paid, "pay-1").await.ok();

    let block = |body: Value| sale.admin("/blocks", body);
    block(json!({"buyers": ["ann"]})).by(sale.node.shop()).await.refused("forbidden");
    block(json!({"buyers": ["ann", 42, "ann"], "reason": "scripts"})).await.ok();
    let releasing = block(json!({"buyers": ["bot", "ann-2"], "release_holds": true}));
    assert_eq!(releasing.clone().await.ok(), json!({"changed": 2, "released": 1, "blocked": 4}));
    sale.node.restart().await;
    assert_eq!(releasing.by(sale.node.admin()).await.ok(), json!({"changed": 0, "released": 0, "blocked": 4}));

    for buyer in ["ann", "bot", "42"] {
        sale.reserve(buyer).await.refused("blocked");
    }
    assert_eq!(sale.reserve("ann").key("k").await.held(), kept);
    assert_eq!(sale.read(&taken).await.ok()["status"], "released");
    assert_eq!(sale.read(&paid).await.ok()["status"], "confirmed");
    let blocks = sale.events_of_type("blocked").await;
    assert_eq!(blocks.len(), 2);
    assert_eq!(
        blocks[0]["data"],
        json!({"buyers": ["42", "ann"], "by": "admin", "reason": "scripts", "idempotency": null})
    );

    sale.admin("/unblocks", json!({"buyers": ["42"]})).await.ok();
    sale.reserve("42").await.held();
    sale.audit().await;
}

#[tokio::test]
async fn a_block_in_mid_rush_releases_every_hold_of_its_buyers_and_troubles_nobody_else() {
    let sale = Sale::with(Rush::STOCK, json!({"segments": 4})).await;
    let rush = Rush::on(&sale, 16);
    rush.wins(300).await;
    let buyers = Vec::from_iter((0..200).map(|n| format!("rusher-{n}")));

    assert_eq!(sale.admin("/blocks", json!({"buyers": buyers, "release_holds": true})).await.ok()["released"], 200);

    rush.wins(100).await;
    assert_eq!(rush.stop_unharmed().await - 200, sale.counts(ITEM).await[1]);
    sale.audit().await;
}

#[tokio::test]
async fn only_the_named_tiers_may_buy_and_a_buyer_cannot_name_their_own() {
    let sale = Sale::with(5, json!({"tiers": ["verified"]})).await;
    let token = |tier: &str| sale.node.claiming(&json!({"sub": "ann", "exp": 4_000_000_000_u64, "tier": tier}));

    sale.reserve("ann").await.refused("not_eligible");
    sale.reserve("ann").by(token("new")).await.refused("not_eligible");
    sale.reserve("ann").with("tier", "verified").await.refused("forbidden");
    sale.reserve("ann").by(token("verified")).await.held();
    sale.reserve_for("bob").with("tier", "verified").await.held();
    sale.audit().await;
}

#[tokio::test]
async fn accounts_that_share_a_phone_share_its_limit_in_every_segment_and_across_a_restart() {
    const PHONE: &str = "+8613800000000";
    let sale = Sale::with(1_000, json!({"segments": 8, "limit_per_identity": {"phone": 1}})).await;
    let with_phone = |buyer: String| sale.reserve_for(buyer).with("identities", json!({"phone": PHONE}));

    let replies = at_once((0..40).map(|n| with_phone(format!("account-{n}")))).await;
    assert_eq!(tally(&replies), "1 201, 39 limit_reached");
    sale.node.restart().await;
    let token = sale.node.claiming(&json!({"sub": "eve", "exp": 4_000_000_000_u64, "identities": {"phone": PHONE}}));
    assert_eq!(sale.reserve("eve").by(token.clone()).await.refused("limit_reached")["identity"], "phone");
    sale.reserve("eve").await.refused("not_eligible");
    sale.reserve_for("bob").with("identities", json!({"phone": "+8613800000001"})).await.held();

    sale.release(&replies.iter().find(|reply| reply.status == 201).unwrap().held()).await.ok();
    sale.reserve("eve").by(token).await.held();
    let stored = format!("SELECT count(*) FROM doorbuster.events WHERE position('{PHONE}' IN payload || personal) > 0");
    assert_eq!(sale.database.number(&stored).await, 0);
    sale.audit().await;
}

#[tokio::test]
async fn a_device_is_an_identity_and_its_limit_comes_before_the_stock() {
    let sale = Sale::with(1, json!({"limit_per_identity": {"device": 1}})).await;
    sale.reserve_for("ann").with("device", "d-1").await.held();

    sale.reserve_for("bob").with("device", "d-1").await.refused("limit_reached");
    sale.reserve_for("bob").with("device", "d-2").await.refused("all_held");
    sale.audit().await;
}

#[tokio::test]
async fn accounts_that_share_a_spent_phone_use_up_none_of_the_activitys_rate() {
    let sale = Sale::with(5, json!({"limit_per_identity": {"phone": 1}})).await;
    let with_phone = |buyer: &str, phone: &str| sale.reserve_for(buyer).with("identities", json!({"phone": phone}));
    with_phone("bot-0", "1").await.held();
    sale.edit(json!({"opens_at": in_seconds(-9_000), "rate_limits": {"activity": {"per_second": 0.001, "burst": 1}}}))
        .await
        .ok();

    let bots = at_once((1..=20).map(|n| with_phone(&format!("bot-{n}"), "1"))).await;

    assert_eq!(tally(&bots), "20 limit_reached");
    with_phone("ann", "2").await.held();
    sale.audit().await;
}

#[tokio::test]
async fn one_phone_or_address_in_another_spelling_is_the_same_identity() {
    let sale = Sale::with(9, json!({"limit_per_identity": {"phone": 1, "address": 1}})).await;
    let reserve = |buyer, phone: &str, address: &str| {
        sale.reserve_for(buyer).with("identities", json!({"phone": phone, "address": address}))
    };
    reserve("ann", "+86 138 0000 0000", "1 Main Street").await.held();
    sale.edit(json!({"title": "Edited"})).await.ok();
    sale.node.restart().await;

    assert_eq!(
        reserve("bob", "＋86 (138) 0000-00.00", "Elsewhere").await.refused("limit_reached")["identity"],
        "phone"
    );
    assert_eq!(reserve("bob", "+1", " １  MAIN street ").await.refused("limit_reached")["identity"], "address");
    reserve("bob", "+86 138 0000 0001", "11 Main Street").await.held();
    sale.audit().await;
}
