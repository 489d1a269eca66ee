//! An access code gives a request its tier, for as many holds, orders and entries as it has uses.

use serde_json::{Value, json};

use super::setup::*;
use crate::support::*;

fn for_vips(mut settings: Value) -> Value {
    settings["tiers"] = json!(["vip"]);
    unlimited(settings)
}

fn redeem(sale: &Sale, buyer: &str, code: &str) -> Call {
    sale.reserve(buyer).with("access_code", code)
}

#[tokio::test]
async fn a_code_gives_its_tier_to_as_many_of_a_crowd_as_it_has_uses() {
    let nodes = Sale::on_two_nodes(&[], 100, for_vips(json!({}))).await;
    let [sale, other] = &nodes;
    assert_eq!(invite(other, &["Friends", " FRIENDS "]).with("uses", 3).await.ok()["added"], 1);
    invite(sale, &["PLAIN"]).with("tier", "guest").await.ok();
    other.reserve("ann").await.refused("not_eligible");
    redeem(other, "ann", "ENEMIES").await.refused("code_invalid");
    redeem(other, "ann", "PLAIN").await.refused("not_eligible");

    let crowd = at_once((0..20).map(|n| redeem(&nodes[n % 2], &n.to_string(), " friends"))).await;

    assert_eq!(tally(&crowd), "3 201, 17 code_used");
    assert_eq!(invite(sale, &["FRIENDS"]).with("uses", 9).await.ok()["added"], 0);
    sale.node.terminate().await;
    redeem(other, "ann", "FRIENDS").retried().await.refused("code_used");

    invite(other, &["X"]).with("uses", 0).await.invalid("uses");
    invite(other, &["X"]).by(other.node.shop()).await.refused("forbidden");
    let elsewhere = other.stack.sale(1, json!({"id": "elsewhere"})).await;
    redeem(&elsewhere, "ann", "PLAIN").await.refused("code_invalid");
    other.audit().await;
}

#[tokio::test]
async fn a_use_comes_back_only_if_its_hold_ends_unpaid() {
    let sale = Sale::with(5, for_vips(json!({"hold_seconds": 1}))).await;
    invite(&sale, &["ONCE"]).await.ok();
    redeem(&sale, "ann", "ONCE").lines(&[(ITEM, 6)]).await.refused("not_enough_stock");
    let late = redeem(&sale, "ann", "ONCE").await.held();
    sale.edit(json!({"hold_seconds": 900})).await.ok();
    until_expired(&sale, &late).await;

    let bob = redeem(&sale, "bob", "ONCE").key("k").await.held();
    sale.node.restart().await;
    assert_eq!(redeem(&sale, "bob", "ONCE").key("k").await.held(), bob);
    sale.change(&bob, &[(ITEM, 2)]).await.ok();
    sale.confirm(&late, "pay-1").await.refused("refund_required");
    sale.release(&bob).await.ok();
    sale.confirm(&late, "pay-2").await.ok();
    redeem(&sale, "cy", "ONCE").await.refused("code_used");
    sale.refund(&late, "re-1").with("restock", true).await.ok();
    redeem(&sale, "cy", "ONCE").await.refused("code_used");
    sale.audit().await;
}

#[tokio::test]
async fn a_waiting_entry_has_a_use_and_passes_it_to_its_hold() {
    let sale = Sale::with(0, for_vips(json!({"waiting_list": true}))).await;
    invite(&sale, &["ONCE"]).await.ok();
    let enter = |buyer| sale.enter(buyer).with("access_code", "ONCE");
    sale.enter("ann").with("access_code", "TWICE").await.refused("code_invalid");
    let entry = enter("ann").await.expect(201);
    enter("bob").await.refused("code_used");

    sale.node.buyer("ann").delete(&sale.path(&format!("/entries/{}", entry["id"].as_str().unwrap()))).await.ok();
    enter("bob").await.expect(201);
    sale.node.restart().await;
    sale.adjust(5, "k").await.ok();
    let bob = sale.served("bob").await;
    enter("cy").await.refused("code_used");

    sale.release(&bob).await.ok();
    assert_eq!(enter("cy").await.expect(201)["status"], "served");
    enter("dee").await.refused("code_used");
    sale.audit().await;
}

#[tokio::test]
async fn guessing_is_limited_for_a_buyer_and_an_address_on_all_nodes_together() {
    let nodes = Sale::on_two_nodes(&[], 100, for_vips(json!({}))).await;
    let sale = &nodes[0];
    invite(sale, &["RIGHT"]).with("uses", 100).await.ok();

    let guesses = at_once((0..30).map(|n| redeem(&nodes[n % 2], "bot", &format!("GUESS-{n}")))).await;
    assert_eq!(tally(&guesses), "10 code_invalid, 20 rate_limited");
    assert_eq!(redeem(sale, "bot", "RIGHT").await.refused("rate_limited")["limit"], "access_code");
    for _ in 0..12 {
        redeem(sale, "ann", "RIGHT").await.held();
    }

    let from =
        |buyer: usize, address: &str| sale.reserve_for(buyer).with("access_code", "X").with("client_ip", address);
    let accounts = at_once((0..260).map(|n| from(n, "192.0.2.1"))).await;
    let judged = accounts.iter().filter(|reply| reply.outcome() == "code_invalid").count();
    assert!((200..260).contains(&judged), "{}", tally(&accounts));
    from(260, "192.0.2.2").await.refused("code_invalid");
    sale.audit().await;
}

#[tokio::test]
async fn a_code_that_was_never_judged_is_not_a_guess() {
    let limits = json!({"activity": {"per_second": 0.001, "burst": 1}});
    let sale = Sale::with(5, for_vips(json!({}))).await;
    invite(&sale, &["RIGHT"]).await.ok();
    sale.edit(json!({"rate_limits": limits})).await.ok();

    for _ in 0..12 {
        assert_eq!(redeem(&sale, "ann", "RIGHT").await.refused("rate_limited")["limit"], "activity");
    }

    sale.edit(json!({"rate_limits": null})).await.ok();
    redeem(&sale, "ann", "RIGHT").await.held();
    sale.audit().await;
}
