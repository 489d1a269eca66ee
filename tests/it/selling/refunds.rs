//! Refunds of paid orders: whole, in part, and of money alone.

use serde_json::{Value, json};

use crate::support::*;

/// Ann has paid for three shoes of five and the only hat, which is all that she may have.
async fn paid_order() -> (Sale, Hold) {
    let items = json!([{"id": ITEM, "price": 500, "stock": 5}, {"id": "hat", "price": 90, "stock": 1}]);
    let sale = Sale::with(0, json!({"items": items, "limit_per_buyer": 4, "rate_limits": null})).await;
    let hold = sale.reserve("ann").lines(&[(ITEM, 3), ("hat", 1)]).await.held();
    sale.refund(&hold, "early").with("restock", true).await.refused("not_confirmed");
    sale.confirm(&hold, "pay-1").await.ok();
    (sale, hold)
}

#[tokio::test]
async fn an_order_is_refunded_in_parts_and_each_ref_counts_once() {
    let (sale, order) = paid_order().await;
    let hat = || sale.refund(&order, "re-1").lines(&[("hat", 1)]).with("restock", true);
    let rest = || sale.refund(&order, "re-2").with("restock", false);
    sale.reserve("bob").lines(&[("hat", 1)]).await.refused("sold_out");
    sale.reserve("ann").await.refused("limit_reached");

    assert_eq!(tally(&at_once((0..10).map(|_| hat())).await), "10 200");
    assert_eq!(hat().await.ok()["status"], "confirmed");
    hat().with("restock", false).await.refused("key_reused");
    sale.reserve("bob").lines(&[("hat", 1)]).await.held();
    sale.reserve("ann").await.held();
    let refunded = sale.lasting(rest).await.ok();

    assert_eq!((&refunded["status"], &refunded["total"]), (&json!("refunded"), &json!(1_590)));
    let lines = json!([{"item": ITEM, "quantity": 3, "price": 500}]);
    let last = json!({"refund_ref": "re-2", "lines": lines, "restock": false, "amount": 1_500, "payment_ref": null});
    assert_eq!(refunded["refunds"][1], last);
    assert_eq!(sale.order_pages("&status=refunded").await[0][0]["refunds"], refunded["refunds"]);
    assert_eq!((&sale.status().await["items"][0]["stock"], sale.counts(ITEM).await), (&json!(2), [1, 1, 0]));
    sale.confirm(&order, "pay-1").await.ok();
    sale.release(&order).await.refused("already_confirmed");
    sale.audit().await;
}

#[tokio::test]
async fn a_refund_that_cannot_stand_names_its_field() {
    let (sale, order) = paid_order().await;
    let refund = || sale.refund(&order, "re-1");

    refund().await.invalid("restock");
    refund().lines(&[]).await.invalid("amount");
    for lines in [&[(ITEM, 4)][..], &[("sock", 1)], &[(ITEM, 0)], &[(ITEM, 2), (ITEM, 2)]] {
        refund().with("restock", true).lines(lines).await.invalid("lines[");
    }
    refund().lines(&[]).with("amount", u64::MAX).await.invalid("amount");
    refund().with("restock", true).by(sale.node.buyer("ann")).await.refused("forbidden");

    assert!(sale.events_of_type("refunded").await.is_empty());
    sale.audit().await;
}

#[tokio::test]
async fn refunds_after_the_close_reach_the_report_the_views_and_a_rebuild() {
    let (sale, order) = paid_order().await;
    sale.confirm(&order, "pay-2").await.refused("refund_required");
    sale.admin("/close", json!({})).await.ok();
    sale.refund(&order, "goodwill").lines(&[]).with("amount", 25).await.ok();
    sale.refund(&order, "returned").lines(&[(ITEM, 2)]).with("restock", true).await.ok();
    sale.refund(&order, "double").with("payment_ref", "pay-2").await.ok();
    sale.audit().await;
    sale.admin("/rebuild", json!({})).await.ok();

    let report = sale.node.auditor().get(&sale.path("/report")).await.ok();
    let figures =
        ["revenue", "refunds", "units_refunded", "refunded", "repaid_payments"].map(|name| report[name].clone());
    assert_eq!(figures, [1_590, 2, 2, 1_025, 1]);
    let sql = "SELECT json_build_array(
        (SELECT refunded FROM reporting.orders), (SELECT units_refunded FROM reporting.order_lines WHERE item = 'shoe'),
        (SELECT sum(units) FROM reporting.refunds), (SELECT bool_or(refund_due) FROM reporting.payments),
        (SELECT phase FROM reporting.activities))";
    let seen: Value = sqlx::query_scalar(sql).fetch_one(&mut sale.database.connect().await).await.unwrap();
    assert_eq!(seen, json!([1_025, 2, 2, false, "closed"]));
    let csv = sale.node.auditor().get("/v1/orders").header("accept", "text/csv").await.text;
    assert!(csv.ends_with(",2,1025,0,0,1590,,\r\n"), "{csv}");
    sale.audit().await;
}
