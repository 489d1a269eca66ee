//! The shipped nginx configuration, in front of a real node.

use std::time::Duration;

use serde_json::json;

use crate::support::{Nginx, Sale, Stack, at_once, eventually, until};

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

#[tokio::test]
async fn behind_a_balancer_nginx_and_the_node_limit_each_client_and_not_the_balancer() {
    let limits = json!({"rate_limits": {"ip": {"per_second": 0.001, "burst": 1}}});
    let sale = Stack::with_flags(&["--trusted-proxies", "127.0.0.1/32"]).await.sale(5, limits).await;
    let nginx = Nginx::before(&sale.node.address()).await;
    let anyone = nginx.anyone();
    // The test is the balancer. Its header has what the client wrote, the client, and a balancer before this one.
    let hops = |client: u32| format!("198.51.100.{}, 192.0.2.{client}, 10.0.0.7", rand::random::<u8>());
    let ask = |client| anyone.get("/v1/time").header("x-forwarded-for", &hops(client));

    let refusal = eventually("nginx refuses the client who floods", async || {
        at_once((0..60).map(|_| ask(1))).await.into_iter().find(|reply| reply.status != 200)
    });
    refusal.await.refused("rate_limited");
    for reply in at_once((2..200).map(ask)).await {
        reply.ok();
    }

    let reserve = |buyer: &str, client| {
        let token = sale.node.buyer(buyer).through(&nginx.origin);
        sale.reserve(buyer).by(token).header("x-forwarded-for", &hops(client))
    };
    reserve("ann", 2).await.held();
    reserve("bob", 3).await.held();
    assert_eq!(reserve("cy", 2).await.refused("rate_limited")["limit"], "ip");
    sale.audit().await;
}

#[tokio::test]
async fn nginx_never_logs_a_code_that_is_looked_up() {
    let sale = Sale::with_stock(1).await;
    let nginx = Nginx::before(&sale.node.address()).await;
    let shop = nginx.anyone().bearing(&sale.node.keys.shop);
    shop.get(&sale.path("/codes/GOLDEN-TICKET")).await.refused("not_found");
    sale.audit().await;

    sale.node.terminate().await;
    shop.get(&sale.path("/codes/GOLDEN-TICKET")).await.refused("unavailable");
    shop.get(&sale.path("/readiness")).await.refused("unavailable");

    until("the other failure is logged", async || nginx.log().contains("/readiness")).await;
    assert!(!nginx.log().contains("GOLDEN"), "{}", nginx.log());
}
