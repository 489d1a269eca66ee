//! Where several refusals apply to a reservation, the documented one comes first, whoever decides it.

use serde_json::json;

use crate::support::{ITEM, Sale, at_once, tally};

#[tokio::test]
async fn who_is_asking_comes_before_what_they_ask_and_that_before_the_activity() {
    let sale = Sale::with_stock(1).await;
    let missing = Sale { id: "missing".into(), ..sale.clone() };

    missing.reserve("ann").raw("{").by(sale.node.anyone()).await.refused("unauthenticated");
    missing.reserve("ann").raw("{").by(sale.node.auditor()).await.refused("forbidden");
    missing.reserve("ann").raw("{").await.refused("malformed");
    missing.reserve("ann").lines(&[(ITEM, 0)]).await.refused("invalid");
    missing.reserve("ann").await.refused("not_found");
    sale.audit().await;
}

#[tokio::test]
async fn an_unknown_item_comes_before_the_window_and_the_window_before_the_rest() {
    let sale = Sale::with(0, json!({"opens_at": "2099-01-01T00:00:00Z"})).await;

    sale.reserve("ann").lines(&[("hat", 1)]).await.invalid("hat");
    sale.reserve("ann").with("lines", json!([{"item": ITEM, "quantity": 2, "price": 1}])).await.refused("not_open");
    sale.audit().await;
}

#[tokio::test]
async fn the_price_comes_before_the_limit_and_the_limit_before_stock() {
    let sale = Sale::with_stock(1).await;
    sale.reserve("ann").with("lines", json!([{"item": ITEM, "price": 500}])).await.held();

    // Ann is known to her segment and Bob to nobody, so different parts of the engine answer them.
    for buyer in ["ann", "bob"] {
        let at_an_old_price = json!([{"item": ITEM, "quantity": 2, "price": 499}]);
        sale.reserve(buyer).with("lines", at_an_old_price).await.refused("price_changed");
        sale.reserve(buyer).lines(&[(ITEM, 2)]).await.refused("limit_reached");
    }
    sale.reserve("ann").await.refused("limit_reached");
    sale.reserve("bob").await.refused("all_held");
    sale.audit().await;
}

#[tokio::test]
async fn the_rate_limit_comes_before_a_reused_key_and_before_stock() {
    let sale = Sale::with(1, json!({"rate_limits": {"buyer": {"per_second": 1, "burst": 1}}})).await;
    sale.reserve("ann").key("k").await.held();

    for call in [sale.reserve("ann").key("k").lines(&[(ITEM, 2)]), sale.reserve("bob")] {
        let replies = at_once(vec![call; 50]).await;
        assert!(replies.iter().any(|reply| reply.status == 429), "{}", tally(&replies));
    }
    sale.audit().await;
}
