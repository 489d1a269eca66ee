//! An item that is off sale sells nothing, not even units that come back.

use serde_json::json;

use super::setup::*;
use crate::support::*;

fn set_on_sale(sale: &Sale, on_sale: bool) -> Call {
    sale.edit(json!({"items": [{"id": ITEM, "on_sale": on_sale}]}))
}

#[tokio::test]
async fn an_item_off_sale_keeps_its_holds_and_sells_no_unit_that_comes_back() {
    let items = [item(ITEM, 100, json!({})), item("hat", 1, json!({}))];
    let [sale, other] = Sale::on_two_nodes(&[], 0, json!({"items": items, "hold_seconds": 1})).await;
    let late = sale.reserve("ann").await.held();
    sale.edit(json!({"hold_seconds": 900})).await.ok();
    let paid = sale.reserve("bob").await.held();
    set_on_sale(&sale, false).await.ok();

    sale.confirm(&paid, "pay-1").await.ok();
    sale.refund(&paid, "re-1").with("restock", true).await.ok();
    until_expired(&sale, &late).await;
    sale.confirm(&late, "pay-2").await.refused("refund_required");
    for node in [&sale, &other] {
        assert_eq!(node.reserve("cy").await.refused("off_sale")["item"], ITEM);
    }
    let shown = &sale.status().await["items"][0];
    assert_eq!(json!([shown["availability"], shown["available"], shown["obtainable"]]), json!(["off_sale", 100, 0]));
    let hat = sale.reserve("dee").lines(&[("hat", 1)]).await.held();
    sale.change(&hat, &[(ITEM, 1)]).await.refused("off_sale");

    set_on_sale(&sale, true).await.ok();
    other.reserve("cy").await.held();
    sale.audit().await;
}

#[tokio::test]
async fn an_entry_keeps_its_place_while_its_item_is_off_sale() {
    let sale = Sale::with(1, json!({"waiting_list": true})).await;
    let ann = sale.reserve("ann").await.held();
    sale.enter("bob").await.expect(201);
    set_on_sale(&sale, false).await.ok();

    sale.release(&ann).await.ok();
    sale.node.restart().await;
    sale.enter("cy").await.refused("off_sale");
    assert_eq!(sale.entry("bob").await["status"], "waiting");

    set_on_sale(&sale, true).await.ok();
    sale.served("bob").await;
    sale.audit().await;
}
