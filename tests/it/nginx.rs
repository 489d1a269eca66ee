//! The shipped nginx configuration, in front of a real node.

use std::time::Duration;

use crate::support::{Nginx, Sale, at_once, eventually, until};

#[tokio::test]
async fn nginx_caches_the_public_status_and_passes_streams_on_at_once() {
    let sale = Sale::with_stock(5).await;
    let nginx = Nginx::before(&sale.node.address()).await;
    let (anyone, key) = (nginx.anyone(), &sale.node.keys.shop);
    until("the status is cached", async || anyone.get(&sale.path("")).await.header("x-cache") == "HIT").await;
    assert_eq!(anyone.clone().bearing(key).get(&sale.path("")).await.header("x-cache"), "BYPASS");

    let http = reqwest::Client::builder().no_proxy().timeout(Duration::from_secs(40)).build().unwrap();
    let follow = http.get(nginx.origin.clone() + &sale.path("/events")).header("accept", "text/event-stream");
    let mut stream = follow.bearer_auth(key).send().await.unwrap();
    let hold = sale.reserve_for("ann").by(nginx.anyone().bearing(key)).await.held();
    let mut heard = String::new();
    while !heard.contains(&hold.id) {
        heard += &String::from_utf8_lossy(&stream.chunk().await.unwrap().unwrap());
    }
    until("the cache lapses", async || anyone.get(&sale.path("")).await.ok()["items"][0]["held"] == 1).await;
    sale.audit().await;

    anyone.get("/readyz").await.ok();
    sale.node.terminate().await;
    anyone.get("/readyz").await.refused("unavailable");
}

#[tokio::test]
async fn nginx_limits_a_flood_but_not_payments_or_health_checks() {
    let sale = Sale::with_stock(5).await;
    let nginx = Nginx::before(&sale.node.address()).await;
    let (anyone, shop) = (nginx.anyone(), nginx.anyone().bearing(&sale.node.keys.shop));
    let hold = sale.reserve("ann").await.held();
    let refusal = eventually("nginx refuses", async || {
        at_once((0..60).map(|_| anyone.get("/v1/time"))).await.into_iter().find(|reply| reply.status != 200)
    });
    refusal.await.refused("rate_limited");

    let urgent = (0..60).flat_map(|_| [sale.confirm(&hold, "pay-1").by(shop.clone()), anyone.get("/healthz")]);
    for reply in at_once(urgent).await {
        reply.ok();
    }
    assert_eq!(sale.metric(r#"outcomes_total{code="rate_limited"}"#).await, 0.0, "the node refused, not nginx");
    sale.audit().await;
}
