//! An item with imported codes has one unit for each code, and gives no code out twice.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::setup::*;
use crate::faults::restores::copy_by_hand;
use crate::support::*;

fn coupons(mut settings: Value) -> Value {
    settings["items"] = json!([ITEM, "hat"].map(|id| item(id, 0, json!({"codes": "imported"}))));
    unlimited(settings)
}

#[tokio::test]
async fn imports_that_overlap_add_each_code_once_and_a_crowd_gets_each_once() {
    let nodes = Sale::on_two_nodes(&[], 0, coupons(json!({"checkout": "instant"}))).await;
    let all: Vec<_> = (0..40).map(|n| format!("CODE-{n}")).collect();
    let all: Vec<_> = all.iter().map(String::as_str).collect();

    let imports = at_once((0..4).map(|n| import(&nodes[n % 2], &all[n * 5..n * 5 + 25]))).await;
    assert_eq!(imports.iter().map(|reply| reply.ok()["added"].as_u64().unwrap()).sum::<u64>(), 40);
    assert_eq!(nodes[0].admin("/items/hat/codes", json!({"codes": ["CODE-1"]})).await.ok()["added"], 0);
    let crowd = at_once((0..60).map(|n| nodes[n % 2].reserve(&n.to_string()))).await;

    assert_eq!(tally(&crowd), "40 201, 20 sold_out");
    let given = crowd.iter().filter(|reply| reply.status == 201).flat_map(|reply| codes(&reply.body));
    assert_eq!(BTreeSet::from_iter(given), all.iter().map(ToString::to_string).collect());
    assert_eq!(import(&nodes[1], &all).await.ok()["added"], 0);
    nodes[1].audit().await;
}

#[tokio::test]
async fn a_code_is_spent_only_by_a_payment_and_stays_spent_after_a_refund() {
    let sale = Sale::with(0, coupons(json!({}))).await;
    let odd = "a/b ü%?";
    assert_eq!(import(&sale, &[" FIRST ", odd, "FIRST", "LAST"]).await.ok()["added"], 3);
    sale.release(&sale.reserve("ann").await.held()).await.ok();
    let hold = sale.reserve("bob").lines(&[(ITEM, 2)]).await.held();
    look_up(&sale, "FIRST").await.refused("not_found");

    assert_eq!(codes(&sale.lasting(|| sale.confirm(&hold, "pay-1")).await.ok()), ["FIRST", odd]);
    assert_eq!(look_up(&sale, "a%2Fb%20%C3%BC%25%3F").await.ok()["code"], odd);
    look_up(&sale, "LAST").await.refused("not_found");

    sale.refund(&hold, "re-1").with("restock", true).await.invalid("restock");
    sale.refund(&hold, "re-1").with("restock", false).await.ok();
    assert_eq!(import(&sale, &["FIRST"]).await.ok()["added"], 0);
    assert_eq!(buy(&sale, "cy", 1).await.1, ["LAST"]);
    assert_eq!(look_up(&sale, "FIRST").await.ok()["status"], "void");
    sale.reserve("dee").await.refused("sold_out");
    sale.audit().await;
}

#[tokio::test]
async fn codes_for_a_phase_become_units_at_its_start() {
    let noon = phase("noon", LATER, json!({}));
    let sale = Sale::with(0, coupons(json!({"phases": [phase("ten", -1, json!({})), noon]}))).await;
    assert_eq!(import(&sale, &["A", "B"]).with("phase", "noon").await.ok()["added"], 2);
    import(&sale, &["C"]).with("phase", "ten").await.ok();

    let (_, first) = buy(&sale, "ann", 1).await;
    assert_eq!(time(&sale.reserve("bob").await.refused("sold_out")["next_at"]), time(&noon["starts_at"]));
    sale.edit(json!({"phases": [{"id": "noon", "remove": true}]})).await.invalid("has imported codes");
    sale.node.restart().await;
    begin(&sale, "noon").await;

    let (_, rest) = buy(&sale, "bob", 2).await;
    assert_eq!(BTreeSet::from_iter([first, rest].concat()), ["A", "B", "C"].map(String::from).into());
    assert_eq!(sale.counts(ITEM).await, [0, 0, 3]);
    sale.audit().await;
}

#[tokio::test]
async fn no_unit_comes_without_a_code_and_a_bad_import_adds_nothing() {
    let sale = Sale::with(0, coupons(json!({}))).await;
    let stocked = json!({"items": [item("cap", 1, json!({"codes": "imported"}))]});

    create(&sale, stocked.clone()).await.invalid("stock");
    sale.edit(stocked).await.invalid("stock");
    sale.adjust(1, "k").await.invalid("importing codes");
    sale.edit(json!({"phases": [phase("wave", LATER, json!({"add_stock": {ITEM: 1}}))]})).await.invalid("add_stock");
    sale.edit(json!({"items": [{"id": ITEM, "codes": null}]})).await.invalid("codes");

    import(&sale, &[]).await.invalid("codes");
    import(&sale, &["A", "  "]).await.invalid("codes[1]");
    import(&sale, &vec!["A"; 50_001]).await.invalid("50000");
    import(&sale, &["A"]).with("phase", "never").await.invalid("no phase never");
    import(&sale, &["A"]).by(sale.node.shop()).await.refused("forbidden");
    sale.admin("/items/cap/codes", json!({"codes": ["A"]})).await.invalid("no item cap");
    sale.admin("/close", json!({})).await.ok();
    import(&sale, &["A"]).await.refused("closed");

    assert_eq!(sale.database.rows("codes").await, [""; 0]);
    sale.audit().await;
}

#[tokio::test]
async fn after_a_restore_no_code_of_a_lost_order_is_given_out_again() {
    let live = Sale::with(0, coupons(json!({}))).await;
    import(&live, &["KEPT", "LOST", "FRESH"]).await.ok();
    let generated = json!({"id": "tickets", "items": [item(ITEM, 5, json!({"codes": "generated"}))]});
    let tickets = live.stack.sale(0, generated).await;
    let (kept, _) = buy(&live, "ann", 1).await;
    let (_, kept_ticket) = buy(&tickets, "ann", 1).await;
    let unpaid = live.reserve("bob").await.held();
    let backup = Database::create().await;
    copy_by_hand(&live.database, &backup).await;
    assert_eq!(buy(&live, "cy", 1).await.1, ["LOST"]);
    let (_, lost_ticket) = buy(&tickets, "cy", 1).await;

    let stack = live.elsewhere(&backup.url_through(backup.port()), live.redis.clone(), &[]).await;
    let [sale, tickets] = [live, tickets].map(|sale| Sale { stack: stack.clone(), ..sale });
    sale.until_halted().await;
    sale.confirm(&unpaid, "pay-2").await.refused("halted");
    sale.adjust(-1, "sold after the backup").await.ok();
    sale.end_halt().await;

    assert_eq!(codes(&sale.confirm(&unpaid, "pay-2").await.ok()), ["FRESH"]);
    assert_eq!(codes(&sale.read(&kept).await.ok()), ["KEPT"]);
    look_up(&sale, "LOST").await.refused("not_found");
    sale.audit().await;

    tickets.end_halt().await;
    assert_ne!(buy(&tickets, "dee", 1).await.1, lost_ticket);
    look_up(&tickets, &lost_ticket[0]).await.refused("not_found");
    assert_eq!(look_up(&tickets, &kept_ticket[0]).await.ok()["status"], "valid");
    tickets.audit().await;
}

#[tokio::test]
async fn a_purge_deletes_its_own_activitys_codes() {
    let sale = Sale::with(0, coupons(json!({}))).await;
    let other = sale.stack.sale(0, coupons(json!({"id": "other"}))).await;
    for sale in [&sale, &other] {
        assert_eq!(import(sale, &["SAME"]).await.ok()["added"], 1);
    }

    sale.admin("/close", json!({})).await.ok();
    sale.node.admin().delete(&sale.path("")).await.ok();
    sale.node.restart().await;

    assert_eq!(sale.database.rows("codes").await.len(), 1);
    assert_eq!(buy(&other, "ann", 1).await.1, ["SAME"]);
    other.audit().await;
}
