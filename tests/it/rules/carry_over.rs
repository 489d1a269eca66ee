//! What a buyer or an identity got in a closed activity counts against the limits of one that carries it over.

use std::sync::Arc;

use serde_json::{Value, json};

use super::setup::*;
use crate::support::*;

/// A closed sale in which ann and her phone have a pair, and bob's was refunded.
async fn last_week(stack: &Arc<Stack>) -> Sale {
    let sale = stack.sale(9, json!({"id": "last-week", "limit_per_identity": {"phone": 1}})).await;
    let ann = with_phone(&sale, "ann", "+1 555 0100").await.held();
    let bob = with_phone(&sale, "bob", "+1 555 0101").await.held();
    for hold in [&ann, &bob] {
        sale.confirm(hold, &hold.id).await.ok();
    }
    sale.refund(&bob, "re-1").with("restock", true).await.ok();
    sale.admin("/close", json!({})).await.ok();
    sale
}

fn with_phone(sale: &Sale, buyer: &str, phone: &str) -> Call {
    sale.reserve_for(buyer).with("identities", json!({"phone": phone}))
}

async fn purge(sale: &Sale) -> Value {
    sale.node.admin().delete(&sale.path("")).retried().await.ok()
}

#[tokio::test]
async fn a_buyer_and_an_identity_are_limited_over_both_sales_even_after_a_purge() {
    let stack = Stack::start().await;
    let earlier = last_week(&stack).await;
    let sale = stack.sale(1, json!({"carry_over": ["last-week"], "limit_per_identity": {"phone": 1}})).await;
    purge(&earlier).await;
    stack.node.restart().await;
    let other = Sale { stack: stack.join(&[]).await, ..sale.clone() };

    // The second round finds no stock, which the other node could tell by itself.
    for bobs_status in [201, 200] {
        for node in [&sale, &other] {
            with_phone(node, "ann", "+1 555 0199").await.refused("limit_reached");
            assert_eq!(with_phone(node, "twin", "+15550100").await.refused("limit_reached")["identity"], "phone");
        }
        with_phone(&other, "bob", "+1 555 0101").key("k").await.expect(bobs_status);
        other.until_counts(ITEM, [0, 1, 0]).await;
    }
    assert_eq!(sale.events_of_type("carried_over").await.len(), 1);
    sale.audit().await;
}

#[tokio::test]
async fn an_edit_adds_and_removes_a_carry_over_and_no_purchase_slips_through() {
    let stack = Stack::start().await;
    let earlier = last_week(&stack).await;
    let items = [item(ITEM, 100, json!({"limit_per_buyer": 1})), item("hat", 100, json!({}))];
    let sale = stack.sale(0, unlimited(json!({"items": items, "limit_per_buyer": 2}))).await;

    sale.edit(json!({"carry_over": ["last-week"]})).await.ok();
    purge(&earlier).await;

    assert_eq!(sale.reserve("ann").await.refused("limit_reached")["item"], ITEM);
    let hat = sale.reserve("ann").lines(&[("hat", 1)]).await.held();
    sale.change(&hat, &[("hat", 2)]).await.refused("limit_reached");
    sale.edit(json!({"title": "Still editable after the purge"})).await.ok();
    sale.edit(json!({"carry_over": null})).await.ok();
    sale.reserve("ann").await.held();
    sale.audit().await;
}

#[tokio::test]
async fn only_a_closed_activity_is_carried_over_and_its_open_holds_count() {
    let sale = Sale::with_stock(5).await;
    let carrying = |from: &[&str]| json!({"id": "next", "carry_over": from});
    sale.reserve("ann").await.held();

    create(&sale, carrying(&["drop"])).await.invalid("drop is not closed");
    create(&sale, carrying(&["never"])).await.invalid("no activity never");
    sale.edit(json!({"carry_over": ["drop"]})).await.invalid("drop is not closed");
    sale.admin("/close", json!({})).await.ok();
    create(&sale, carrying(&["drop", "drop"])).await.invalid("twice");

    let next = sale.stack.sale(5, carrying(&["drop"])).await;
    next.reserve("ann").await.refused("limit_reached");
    next.reserve("bob").await.held();
    next.audit().await;
}
