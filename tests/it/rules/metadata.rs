//! The shop's own strings come back in replies and webhooks, and are never public.

use serde_json::{Value, json};

use super::setup::*;
use crate::support::*;

#[tokio::test]
async fn an_activitys_and_an_items_metadata_is_for_keys_only() {
    let items = [item(ITEM, 5, json!({"metadata": {"sku": "private-sku"}}))];
    let settings = json!({"items": items, "metadata": {"campaign": "private-campaign"}, "listed": true});
    let nodes = Sale::on_two_nodes(&[], 0, settings).await;
    nodes[0].edit(json!({"title": "Edited"})).await.ok();

    for sale in &nodes {
        let status = current_status(sale).await;
        assert_eq!(
            [&status["metadata"]["campaign"], &status["items"][0]["metadata"]["sku"]],
            ["private-campaign", "private-sku"]
        );
        for caller in [sale.node.anyone(), sale.node.buyer("ann")] {
            for path in [&sale.path(""), "/v1/activities"] {
                let shown = async || Some(caller.get(path).await).filter(|reply| reply.text.contains("Edited"));
                let reply = eventually("the edit is shown", shown).await;
                assert!(!reply.text.contains("private-"), "{reply}");
            }
        }
    }
    assert_eq!(nodes[0].events_of_type("edited").await[0]["data"]["metadata"]["campaign"], "private-campaign");
    nodes[0].audit().await;
}

#[tokio::test]
async fn a_reservations_metadata_is_in_each_of_its_replies_and_webhooks() {
    let [sale, other] = Sale::on_two_nodes(&["--webhook-allow-private"], 2, unlimited(json!({}))).await;
    let shop = Receiver::up();
    shop.register(&sale, json!(["reserved", "changed", "confirmed", "refunded"])).await;
    let metadata = json!({"checkout": "cs_1", "note": "\"quoted\" \\ <b>名</b>"});

    let reserved = other.reserve("ann").with("metadata", metadata.clone()).await;
    let hold = reserved.held();
    let changed = other.change(&hold, &[(ITEM, 2)]).await;
    sale.node.terminate().await;
    let confirmed = other.confirm(&hold, "pay-1").with("amount", 1_000).retried().await;
    let refunded = other.refund(&hold, "re-1").with("restock", true).await;

    for reply in [reserved, changed, confirmed, refunded] {
        assert_eq!(reply.body["metadata"], metadata, "{reply}");
    }
    shop.until_accepted(4).await;
    for request in shop.requests() {
        assert_eq!(request.event["data"]["metadata"], metadata, "{}", request.body);
    }
    other.audit().await;
}

#[tokio::test]
async fn an_entrys_metadata_passes_to_its_hold_and_too_much_is_refused() {
    let sale = Sale::with(0, json!({"waiting_list": true})).await;
    let keys = |count: usize| Value::from_iter((0..count).map(|key| (key.to_string(), "value")));
    sale.enter("ann").with("metadata", keys(16)).await.expect(201);
    sale.node.restart().await;
    sale.adjust(2, "k").await.ok();
    assert_eq!(sale.read(&sale.served("ann").await).await.ok()["metadata"], keys(16));

    for bad in [keys(17), json!({"long": "x".repeat(256)}), json!({"nested": {}})] {
        sale.reserve("bob").with("metadata", bad.clone()).await.invalid("metadata");
        sale.edit(json!({"metadata": bad})).await.invalid("metadata");
        sale.edit(json!({"items": [{"id": ITEM, "metadata": bad}]})).await.invalid("metadata");
    }
    sale.audit().await;
}
