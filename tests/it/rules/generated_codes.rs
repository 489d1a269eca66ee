//! Each paid unit of an item with generated codes has one, which a refund voids for good.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::setup::*;
use crate::support::*;

fn tickets(stock: u64) -> Value {
    unlimited(json!({"items": [item(ITEM, stock, json!({"codes": "generated"})), item("hat", 9, json!({}))]}))
}

#[tokio::test]
async fn codes_come_with_the_whole_payment_and_never_change() {
    let sale = Sale::with(0, tickets(5)).await;
    let reserve = || sale.reserve("ann").lines(&[(ITEM, 2), ("hat", 1)]).key("k");
    let held = reserve().await;
    let hold = held.held();
    let underpaid = sale.confirm(&hold, "pay-1").with("amount", 1_000).await;
    underpaid.refused("underpaid");
    for unpaid in [held, underpaid, sale.read(&hold).await] {
        assert!(!unpaid.text.contains("codes"), "{unpaid}");
    }

    let order = sale.lasting(|| sale.confirm(&hold, "pay-2").with("amount", 500)).await.ok();

    assert_eq!((HashSet::<String>::from_iter(codes(&order)).len(), order["lines"][1].get("codes")), (2, None));
    let listed = sale.node.buyer("ann").get(&sale.path("/reservations")).await.ok();
    for shown in [&reserve().await.ok(), &sale.read(&hold).await.ok(), &listed["reservations"][0]] {
        assert_eq!(codes(shown), codes(&order));
    }
    sale.audit().await;
}

#[tokio::test]
async fn a_key_finds_a_codes_order_and_a_refund_voids_it_for_good() {
    let [sale, other] = Sale::on_two_nodes(&[], 0, tickets(2)).await;
    let (hold, codes) = buy(&other, "ann", 2).await;
    let found = look_up(&other, &codes[0].to_lowercase().replace('-', "")).await.ok();
    let shown = json!([found["code"], found["status"], found["item"], found["order"]["id"]]);
    assert_eq!(shown, json!([codes[0], "valid", ITEM, hold.id]));
    look_up(&sale, &codes[0]).by(sale.node.anyone()).await.refused("unauthenticated");
    look_up(&sale, &codes[0]).by(sale.node.buyer("ann")).await.refused("forbidden");
    for (index, _) in codes[0].match_indices(char::is_alphanumeric) {
        let mut typo = codes[0].clone();
        typo.replace_range(index..=index, if typo[index..].starts_with('7') { "8" } else { "7" });
        look_up(&sale, &typo).await.refused("not_found");
    }

    let refunded = sale.refund(&hold, "re-1").lines(&[(ITEM, 1)]).with("restock", true).await.ok();
    assert_eq!(json!([refunded["lines"][0]["codes"], refunded["lines"][0]["void_codes"]]), json!([codes, [codes[1]]]));
    let (_, resold) = buy(&sale, "bob", 1).await;
    sale.node.terminate().await;
    for (code, status) in [(&codes[0], "valid"), (&codes[1], "void"), (&resold[0], "valid")] {
        assert_eq!(look_up(&other, code).retried().await.ok()["status"], status);
    }

    let twin = other.stack.sale(0, json!({"id": "twin", "items": tickets(2)["items"]})).await;
    buy(&twin, "ann", 1).await;
    look_up(&twin, &codes[0]).await.refused("not_found");
    other.audit().await;
}

#[tokio::test]
async fn a_changed_a_reinstated_and_an_instantly_served_order_each_get_their_codes() {
    let sale = Sale::with(0, tickets(5)).await;
    let changed = sale.reserve("ann").lines(&[("hat", 2)]).await.held();
    sale.change(&changed, &[(ITEM, 2)]).await.ok();
    sale.edit(json!({"hold_seconds": 1})).await.ok();
    let late = sale.reserve("bob").await.held();
    until_expired(&sale, &late).await;

    let mut all = HashSet::new();
    for hold in [&late, &changed] {
        all.extend(codes(&sale.confirm(hold, &hold.id).await.ok()));
    }
    assert_eq!(all.len(), 3);
    sale.audit().await;

    let free = json!({"id": "free", "items": tickets(0)["items"], "checkout": "instant", "waiting_list": true});
    let free = sale.stack.sale(0, free).await;
    free.enter("cy").await.expect(201);
    free.adjust(1, "k").await.ok();
    let id =
        eventually("cy is served", async || free.entry("cy").await["reservation"].as_str().map(String::from)).await;
    let order = free.node.buyer("cy").get(&free.path(&format!("/reservations/{id}"))).await.ok();
    assert_eq!(look_up(&free, &codes(&order)[0]).await.ok()["order"]["buyer"], "cy");
    free.audit().await;
}

#[tokio::test]
async fn codes_are_fixed_by_the_first_reservation_and_bounded_in_an_order() {
    let sale = Sale::with(2_000, unlimited(json!({}))).await;
    let set = |codes: Value| sale.edit(json!({"items": [{"id": ITEM, "codes": codes}]}));

    set(json!("imported")).await.invalid("items[0].codes");
    set(json!("generated")).await.ok();
    import(&sale, &["A"]).await.invalid("imported");
    sale.reserve("ann").lines(&[(ITEM, 1_001)]).await.invalid("1000 units with codes");
    assert_eq!(buy(&sale, "ann", 1_000).await.1.len(), 1_000);
    set(json!(null)).await.invalid("items[0].codes");
    sale.audit().await;
}
