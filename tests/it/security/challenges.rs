//! A proof of work buys once, for the buyer and the activity that it was made for.

use altcha::{Challenge, SolveChallengeOptions};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::support::{Sale, Stack, at_once, in_seconds, tally};

async fn guarded_sale() -> Sale {
    let settings = json!({"challenge": true, "limit_per_buyer": null, "rate_limits": {"buyer": null}});
    Stack::with_flags(&["--challenge-difficulty", "20"]).await.sale(10, settings).await
}

fn solve(challenge: Value) -> Value {
    let parsed: Challenge = serde_json::from_value(challenge.clone()).unwrap();
    let solution = altcha::solve_challenge(SolveChallengeOptions::new(&parsed)).unwrap().unwrap();
    assert!(solution.counter < 20);
    json!({"challenge": challenge, "solution": solution})
}

fn encode(payload: &Value) -> String {
    BASE64_STANDARD.encode(payload.to_string())
}

async fn solved(sale: &Sale, buyer: &str) -> Value {
    solve(sale.node.buyer(buyer).get(&sale.path("/challenge")).await.ok())
}

#[tokio::test]
async fn a_proof_buys_once_even_after_a_restart_and_a_retry_still_gets_its_hold() {
    let sale = guarded_sale().await;
    let (proof, spare) = (encode(&solved(&sale, "ann").await), encode(&solved(&sale, "ann").await));
    let reserve = |proof: &str| sale.reserve("ann").with("proof", proof);

    sale.reserve("ann").await.refused("challenge_required");
    let hold = reserve(&proof).key("k").await.held();
    reserve(&proof).await.refused("challenge_required");
    sale.release(&hold).await.ok();
    sale.node.restart().await;

    reserve(&proof).retried().await.refused("challenge_required");
    assert_eq!(reserve(&proof).key("k").await.ok()["id"], hold.id);
    assert_eq!(reserve("nonsense").key("k").await.ok()["id"], hold.id);
    assert_eq!(tally(&at_once((0..5).map(|_| reserve(&spare))).await), "1 201, 4 challenge_required");
    sale.audit().await;
}

#[tokio::test]
async fn a_proof_is_no_good_for_another_buyer_or_activity_or_once_changed() {
    let sale = guarded_sale().await;
    sale.node
        .admin()
        .post("/v1/activities", crate::support::activity(1, json!({"id": "other", "challenge": true})))
        .await
        .expect(201);
    let other = Sale { id: "other".into(), ..sale.clone() };
    let payload = solved(&sale, "ann").await;
    let changed = |pointer: &str, value: Value| {
        let mut payload = payload.clone();
        *payload.pointer_mut(pointer).unwrap() = value;
        encode(&payload)
    };

    sale.reserve("bob").with("proof", encode(&payload)).await.refused("challenge_required");
    other.reserve("ann").with("proof", encode(&payload)).await.refused("challenge_required");
    for proof in [
        changed("/solution/derivedKey", "00".repeat(32).into()),
        changed("/solution/derivedKey", "aé€".into()),
        changed("/challenge/signature", Value::Null),
        changed("/challenge/signature", "aé€".into()),
        changed("/challenge/parameters/nonce", "11".repeat(16).into()),
        changed("/challenge/parameters/expiresAt", 0.into()),
        changed("/challenge/parameters/keySignature", Value::Null),
        changed("/challenge/parameters/cost", u32::MAX.into()),
        "A".repeat(8000),
        String::new(),
    ] {
        sale.reserve("ann").with("proof", proof).await.refused("challenge_required");
    }
    sale.reserve("ann").with("proof", encode(&payload)).await.held();
    sale.audit().await;
}

#[tokio::test]
async fn a_shop_needs_no_proof_and_may_fetch_a_challenge_for_a_buyer() {
    let sale = guarded_sale().await;
    let for_ann = sale.path("/challenge?buyer=ann");

    sale.node.anyone().get(&for_ann).await.refused("unauthenticated");
    sale.node.auditor().get(&for_ann).await.refused("forbidden");
    sale.node.buyer("bob").get(&for_ann).await.refused("forbidden");
    sale.node.shop().get(&sale.path("/challenge")).await.invalid("buyer");
    let reply = sale.node.shop().get(&for_ann).await;

    assert_eq!(reply.header("cache-control"), "no-store");
    let life = reply.ok()["parameters"]["expiresAt"].as_i64().unwrap() - chrono::Utc::now().timestamp();
    assert!((1..=120).contains(&life), "{reply}");
    sale.reserve("ann").with("proof", encode(&solve(reply.ok()))).await.held();
    sale.reserve_for("bob").await.held();
    sale.audit().await;
}

#[tokio::test]
async fn nobody_gets_a_challenge_before_the_opening() {
    let sale = Sale::with(1, json!({"challenge": true, "opens_at": in_seconds(3600)})).await;

    let problem = sale.node.buyer("ann").get(&sale.path("/challenge")).await.refused("not_open");

    assert!(problem["opens_at"].is_string());
    sale.reserve("ann").with("proof", "nonsense").await.refused("not_open");
    sale.audit().await;
}
