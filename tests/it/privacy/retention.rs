//! A node with a retention period erases closed sales by itself.

use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn a_closed_sale_loses_its_people_once_the_period_is_over_and_nothing_is_owed_to_them() {
    let stack = Stack::with_flags(&["--retain-personal-days", "1", "--reconcile-seconds", "1"]).await;
    let open = stack.sale(1, json!({"id": "open"})).await;
    open.confirm(&open.reserve("buyer-open").await.held(), "pay-open").await.ok();
    let sale = stack.sale(9, json!({})).await;
    let owed = sale.reserve("buyer-owed").await.held();
    sale.confirm(&owed, "pay-owed").await.ok();
    sale.confirm(&owed, "pay-twice").await.refused("refund_required");
    sale.confirm(&sale.reserve("buyer-done").await.held(), "pay-done").await.ok();
    sale.admin("/blocks", json!({"buyers": ["buyer-bot"], "reason": "a known scalper"})).await.ok();
    sale.admin("/close", json!({})).await.ok();
    let all = ["buyer-open", "buyer-owed", "pay-owed", "buyer-done", "pay-done", "buyer-bot", "a known scalper"];
    sale.audit().await;
    sale.node.restart().await;
    sale.audit().await;
    assert_eq!(stack.database.dump_has(&all).await, all);

    let _eager = stack.join(&["--retain-personal-days", "0", "--reconcile-seconds", "1"]).await;

    let erasures = async |count: i64| {
        let logged = "SELECT count(*) FROM doorbuster.events WHERE type = 'erased'";
        until("the erasure is logged", async || stack.database.number(logged).await == count).await;
    };
    erasures(1).await;
    assert_eq!(stack.database.dump_has(&all).await, all[..3]);
    assert_eq!(
        sale.events_of_type("erased").await[0]["data"],
        json!({"pseudonym": null, "people": 2, "by": "retention"})
    );
    let sketches = format!("SELECT count(sketch) FROM doorbuster.demand_people WHERE stream = {}", sale.stream_sql());
    until("the sketches are gone", async || stack.database.number(&sketches).await == 0).await;
    assert_eq!(sale.node.auditor().get(&sale.path("/demand")).await.ok()["people"], 2);
    sale.refund(&owed, "back").with("payment_ref", "pay-twice").retried().await.ok();
    erasures(2).await;
    assert_eq!(stack.database.dump_has(&all).await, all[..1]);
    sale.audit().await;
}
