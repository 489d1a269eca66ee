//! A full node turns buyers away quickly, still takes payments, and gets its connections back from idle clients.

use std::time::Duration;

use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::support::{ITEM, Reply, Sale, Stack, at_once, tally, until};

const PATIENCE: Duration = Duration::from_secs(40);
const HEALTH: &str = "GET /healthz HTTP/1.1\r\nhost: node\r\n\r\n";

async fn sale_with(flags: &[&str]) -> Sale {
    Stack::with_flags(flags).await.sale(10, json!({})).await
}

async fn send(sale: &Sale, text: &str) -> TcpStream {
    let mut socket = TcpStream::connect(sale.node.address()).await.unwrap();
    socket.write_all(text.as_bytes()).await.unwrap();
    socket
}

/// All that the node says before it closes the connection.
async fn last_words(mut socket: TcpStream) -> String {
    let mut text = String::new();
    timeout(PATIENCE, socket.read_to_string(&mut text)).await.expect("the node hangs up").unwrap();
    text
}

/// A request on a new connection, which the node must close after its reply.
async fn ask(sale: &Sale, route: &str, credential: &str, body: &str) -> String {
    let head = format!("host: node\r\nauthorization: Bearer {credential}\r\ncontent-length: {}", body.len());
    last_words(send(sale, &format!("{route} HTTP/1.1\r\n{head}\r\n\r\n{body}")).await).await
}

#[tokio::test]
async fn a_crowd_that_holds_every_connection_cannot_keep_a_payment_out() {
    let sale = sale_with(&["--max-connections", "16", "--header-timeout-seconds", "600"]).await;
    let (paid, dropped) = (sale.reserve("ann").await.held(), sale.reserve("bob").await.held());
    let token = String::from_utf8(sale.node.command(&["token", "bob"]).await.stdout).unwrap();
    let (token, keys) = (token.trim(), &sale.node.keys);
    let refusals_seen = async || {
        let traffic = sale.node.auditor().get(&sale.path("/traffic")).await.ok();
        let seconds = traffic["seconds"].as_array().unwrap().iter();
        seconds.filter_map(|second| second["outcomes"]["overloaded"].as_u64()).sum::<u64>()
    };
    assert_eq!(refusals_seen().await, 0);
    let mut crowd = Vec::new();
    for _ in 0..20 {
        crowd.push(send(&sale, "").await);
    }

    let post = |rest: &str| format!("POST {}", sale.path(rest));
    let release = post(&format!("/reservations/{}/release", dropped.id));
    let order = json!({"buyer": "bob", "lines": [{"item": ITEM}]}).to_string();
    for (route, credential, body) in [
        (post("/reservations"), token, order.as_str()),
        (post("/reservations"), &keys.shop, &order),
        (format!("GET {}", sale.path("")), token, ""),
        (release.clone(), "forged", "{}"),
    ] {
        let reply = ask(&sale, &route, credential, body).await;
        for part in ["HTTP/1.1 503", "connection: close", "retry-after: 1", r#""code":"overloaded""#] {
            assert!(reply.contains(part), "{route}: {reply}");
        }
    }
    for (route, credential, body) in [
        (post(&format!("/reservations/{}/confirm", paid.id)), keys.shop.as_str(), r#"{"payment_ref":"pay-1"}"#),
        (release, token, "{}"),
        (format!("PATCH {}", sale.path("")), &keys.admin, r#"{"title":"Busy"}"#),
        ("GET /healthz".into(), "none", ""),
        ("GET /readyz".into(), "none", ""),
        ("GET /console".into(), "none", ""),
        ("GET /assets/console/main.js".into(), "none", ""),
    ] {
        let reply = ask(&sale, &route, credential, body).await;
        assert!(reply.starts_with("HTTP/1.1 200"), "{route}: {reply}");
    }
    assert_eq!(sale.metric(r#"connections{pool="regular"}"#).await, 12.0);
    assert!(sale.metric(r#"connections{pool="overflow"}"#).await <= 4.0);

    drop(crowd);
    until("the crowd has left", async || sale.metric(r#"connections{pool="regular"}"#).await < 6.0).await;
    until("the traffic shows both refused purchases", async || refusals_seen().await == 2).await;
    sale.reserve("cy").await.held();
    assert_eq!(sale.counts(ITEM).await, [8, 1, 1]);
    sale.audit().await;
}

#[tokio::test]
async fn while_commits_wait_excess_buyers_are_refused_and_a_payment_takes_its_turn() {
    let sale = sale_with(&["--max-in-flight", "2"]).await;
    let hold = sale.reserve("ann").await.held();
    let lock = sale.database.block_writes_to("commits").await;
    let waiting = ["bob", "cy"].map(|buyer| tokio::spawn(sale.reserve(buyer).into_future()));
    sale.until_metric(r#"in_flight{lane="reserving"}"#, 2).await;
    sale.reserve("dee").await.refused("overloaded");
    let payment = tokio::spawn(sale.confirm(&hold, "pay-1").into_future());
    sale.until_metric(r#"in_flight{lane="paying"}"#, 1).await;
    sale.node.anyone().get("/healthz").await.ok();

    drop(lock);
    assert_eq!(payment.await.unwrap().ok()["status"], "confirmed");
    for reply in waiting {
        reply.await.unwrap().held();
    }
    sale.until_metric(r#"in_flight{lane="reserving"}"#, 0).await;
    assert_eq!(sale.counts(ITEM).await, [7, 2, 1]);
    sale.audit().await;
}

/// A lane of one permit, and buyers who may try as often as a test needs.
async fn sale_with_one_permit() -> Sale {
    let settings = json!({"limit_per_buyer": null, "rate_limits": {"buyer": null}});
    Stack::with_flags(&["--max-in-flight", "1"]).await.sale(10_000, settings).await
}

/// A node with a full queue refuses a purchase before it looks at the caller.
async fn is_queue_full(sale: &Sale) -> bool {
    sale.reserve("nobody").by(sale.node.anyone()).await.outcome() == "overloaded"
}

/// Sends the two purchases that fill the queue for one permit. Their wait is short, so a slow machine may miss it.
async fn fill_queue(sale: &Sale) -> (JoinHandle<Vec<Reply>>, bool) {
    let waiting = tokio::spawn(at_once([sale.reserve("bob"), sale.reserve("cy")]));
    while !waiting.is_finished() {
        if is_queue_full(sale).await {
            return (waiting, true);
        }
    }
    (waiting, false)
}

#[tokio::test]
async fn a_purchase_waits_briefly_for_a_permit_and_gets_it() {
    let sale = sale_with_one_permit().await;
    until("a purchase that was seen waiting gets a hold", async || {
        let lock = sale.database.block_writes_to("events").await;
        let first = tokio::spawn(sale.reserve("ann").into_future());
        sale.until_metric(r#"in_flight{lane="reserving"}"#, 1).await;
        let (waiting, were_seen) = fill_queue(&sale).await;
        drop(lock);
        first.await.unwrap().held();
        waiting.await.unwrap().iter().any(|reply| reply.status == 201) && were_seen
    })
    .await;
    sale.audit().await;
}

#[tokio::test]
async fn a_full_queue_refuses_purchases_but_a_sold_out_activity_still_says_so() {
    let sale = sale_with_one_permit().await;
    let gone = sale.stack.sale(1, json!({"id": "gone", "rate_limits": {"buyer": null}})).await;
    gone.confirm(&gone.reserve("ann").await.held(), "pay-1").await.ok();
    let lock = sale.database.block_writes_to("events").await;
    let first = tokio::spawn(sale.reserve("ann").into_future());
    sale.until_metric(r#"in_flight{lane="reserving"}"#, 1).await;

    until("the queue stays full across both calls", async || {
        let (waiting, was_full) = fill_queue(&sale).await;
        gone.reserve("dee").await.refused("sold_out");
        sale.reserve("dee").await.refused("overloaded");
        let is_still_full = is_queue_full(&sale).await;
        assert_eq!(tally(&waiting.await.unwrap()), "2 overloaded");
        was_full && is_still_full
    })
    .await;

    drop(lock);
    first.await.unwrap().held();
    assert_eq!(sale.counts(ITEM).await, [9_999, 1, 0]);
    sale.audit().await;
    gone.audit().await;
}

#[tokio::test]
async fn silent_slow_and_idle_clients_are_hung_up_on() {
    let sale = sale_with(&["--header-timeout-seconds", "1"]).await;
    let (path, key) = (sale.path("/reservations"), &sale.node.keys.shop);
    let half_a_body = format!("POST {path} HTTP/1.1\r\nauthorization: Bearer {key}\r\ncontent-length: 99\r\n\r\n{{");
    let (silent, slow_head) = (send(&sale, "").await, send(&sale, "GET /healthz HT").await);
    let (slow_body, idle) = (send(&sale, &half_a_body).await, send(&sale, HEALTH).await);
    assert_eq!(last_words(silent).await, "");
    assert_eq!(last_words(slow_head).await, "");
    assert!(last_words(slow_body).await.contains("too_slow"));
    assert!(last_words(idle).await.starts_with("HTTP/1.1 200"));
    sale.audit().await;
}

#[tokio::test]
async fn a_client_that_never_reads_its_replies_is_hung_up_on() {
    let sale = sale_with(&["--write-timeout-seconds", "1", "--header-timeout-seconds", "600"]).await;
    let open = async || sale.metric(r#"connections{pool="regular"}"#).await;
    // Far more replies than the sockets' buffers hold.
    let mut deaf = send(&sale, &"GET /openapi.json HTTP/1.1\r\nhost: node\r\n\r\n".repeat(1_000)).await;
    deaf.read_u8().await.unwrap();
    let with_it = open().await;
    until("the node hangs up", async || open().await < with_it).await;
    let mut rest = Vec::new();
    timeout(PATIENCE, deaf.read_to_end(&mut rest)).await.expect("the connection has ended").ok();
    assert!(String::from_utf8_lossy(&rest).matches("HTTP/1.1 200").count() < 999);
    sale.audit().await;
}
