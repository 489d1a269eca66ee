//! Pages from the named origins may call the node, and no others.

use reqwest::Method;
use serde_json::json;

use crate::support::{Sale, Stack};

const SHOP: &str = "https://shop.example";

async fn from(sale: &Sale, origin: &str, method: Method) -> reqwest::Response {
    let url = format!("http://{}{}", sale.node.address(), sale.path(""));
    let request = reqwest::Client::builder().no_proxy().build().unwrap().request(method, url);
    request.header("origin", origin).header("access-control-request-method", "POST").send().await.unwrap()
}

#[tokio::test]
async fn only_named_origins_may_read_replies_and_caches_are_told_so() {
    let stack = Stack::with_flags(&["--cors-origins", "http://localhost:3000, https://Shop.example:443/"]).await;
    let sale = stack.sale(1, json!({})).await;
    let preflight = from(&sale, SHOP, Method::OPTIONS).await;
    assert_eq!(preflight.status(), 204);
    assert_eq!(preflight.headers()["access-control-allow-origin"], SHOP);
    assert!(preflight.headers()["access-control-allow-headers"].to_str().unwrap().contains("idempotency-key"));

    sale.reserve("ann").await.held();
    let refusal = sale.reserve("bob").header("origin", SHOP).await;
    refusal.refused("all_held");
    assert_eq!((refusal.header("access-control-allow-origin"), refusal.header("vary")), (SHOP, "origin"));
    for name in ["retry-after", "ratelimit", "etag", "x-request-id"] {
        assert!(refusal.header("access-control-expose-headers").split(", ").any(|exposed| exposed == name));
    }
    assert_eq!(sale.node.anyone().get(&sale.path("")).await.header("vary"), "authorization, origin");

    for stranger in ["https://shop.example.org", "http://shop.example", "null"] {
        for (method, status) in [(Method::OPTIONS, 403), (Method::GET, 200)] {
            let reply = from(&sale, stranger, method).await;
            assert_eq!(reply.status(), status);
            assert!(!reply.headers().contains_key("access-control-allow-origin"));
        }
    }
    sale.audit().await;
}

#[tokio::test]
async fn cors_is_off_by_default_and_a_bad_origin_is_named() {
    let sale = Sale::with_stock(1).await;
    let reply = from(&sale, SHOP, Method::GET).await;
    assert!(!reply.headers().contains_key("access-control-allow-origin"));
    assert_eq!(reply.headers()["vary"], "authorization");
    for bad in ["*", "shop.example", "https://*.shop.example", "https://shop.example/cart"] {
        let output = sale.node.command(&["serve", "--listen", "127.0.0.1:0", "--cors-origins", bad]).await;
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && said.contains(bad) && said.contains("an origin is"), "{said}");
    }
    sale.audit().await;
}

#[tokio::test]
async fn any_page_may_read_the_public_proofs_and_nothing_else() {
    let sale = Sale::with_stock(1).await;
    let allowed = async |path: &str| {
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        let reply = client.get(format!("http://{}{path}", sale.node.address())).header("origin", "null").send().await;
        reply.unwrap().headers().get("access-control-allow-origin").cloned()
    };
    assert_eq!(allowed("/v1/verifier-key").await.unwrap(), "*");
    for route in ["/checkpoint", "/consistency?from=1&to=1", "/draw", "/draw/events"] {
        assert_eq!(allowed(&sale.path(route)).await.unwrap(), "*", "{route}");
    }
    for route in ["", "/events", "/export", "/codes/draw", "/entries/1/receipt"] {
        assert_eq!(allowed(&sale.path(route)).await, None, "{route}");
    }
    sale.audit().await;
}
