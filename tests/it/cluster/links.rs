//! What crosses the link between two nodes, as seen by a proxy of the test's own before the owner.

use std::sync::Arc;

use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, StatusCode};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use parking_lot::Mutex;
use serde_json::json;
use tokio::net::TcpListener;

use crate::support::{Sale, Stack, at_once, http_client, tally};

const PURCHASES: &str = "/peers/purchases/drop";

#[derive(Clone, Debug)]
struct Sent {
    method: Method,
    path: String,
    headers: HeaderMap,
    body: Bytes,
}

impl Sent {
    async fn to(self, address: &str) -> (StatusCode, HeaderMap, Bytes) {
        let request = http_client().build().unwrap().request(self.method, format!("http://{address}{}", self.path));
        let reply = request.headers(self.headers).body(self.body).send().await.unwrap();
        (reply.status(), reply.headers().clone(), reply.bytes().await.unwrap())
    }

    fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.insert(name, value.parse().unwrap());
        self
    }
}

/// The owner, another node, and all that the other sends to the owner.
async fn watched_link() -> (Sale, Sale, Arc<Mutex<Vec<Sent>>>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let owner = Stack::with_flags(&["--advertise-url", &url]).await.sale(200, json!({"tiers": ["gold"]})).await;
    let seen: Arc<Mutex<Vec<Sent>>> = Arc::default();
    let (record, address) = (seen.clone(), owner.node.address());
    let pass_on = move |head: Parts, body: Bytes| async move {
        let sent = Sent { method: head.method, path: head.uri.to_string(), headers: head.headers, body };
        record.lock().push(sent.clone());
        sent.to(&address).await
    };
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(pass_on)).into_future());
    let other = Sale { stack: owner.join(&[]).await, id: owner.id.clone() };
    (owner, other, seen)
}

#[tokio::test]
async fn the_owner_learns_who_called_and_no_credential_or_secret_crosses_the_link() {
    let (owner, other, seen) = watched_link().await;
    let claims = json!({"sub": "安", "tier": "gold", "exp": chrono::Utc::now().timestamp() + 600});

    let hold = other.reserve("安").by(other.node.claiming(&claims)).await.held();
    other.confirm(&hold, "pay-1").await.ok();
    other.admin("/pause", json!({})).await.ok();
    other.node.auditor().get(&other.path("/traffic")).await.ok();
    other.node.buyer("bob").get(&other.path(&format!("/reservations/{}", hold.id))).await.refused("not_found");

    assert_eq!(hold.buyer, "安");
    assert_eq!(owner.events_of_type("paused").await[0]["data"]["by"], "admin");
    let traffic = format!("{:?}", seen.lock());
    assert!(
        [PURCHASES, "/confirm", "/pause", "/peers/traffic/"].iter().all(|path| traffic.contains(path)),
        "{traffic}"
    );
    let stored = sqlx::query_scalar("SELECT encode(value, 'hex') FROM doorbuster.secrets");
    let secrets: Vec<String> = stored.fetch_all(&mut owner.database.connect().await).await.unwrap();
    let keys = &owner.node.keys;
    for secret in secrets.iter().chain([&keys.admin, &keys.shop, &keys.auditor]) {
        assert!(!traffic.contains(secret), "{traffic}");
    }
    assert!(!traffic.contains("Bearer"), "{traffic}");
    assert_eq!(other.metric(r#"outcomes_total{code="misdirected"}"#).await, 0.0);
    other.audit().await;
}

#[tokio::test]
async fn a_signature_fits_only_its_own_request_and_a_client_cannot_name_its_own_role() {
    let (owner, other, seen) = watched_link().await;
    other.reserve_for("ann").with("tier", "gold").key("k").await.held();
    let genuine = seen.lock().iter().rfind(|sent| sent.path == PURCHASES).unwrap().clone();
    let admin = json!({"role": "admin", "name": "admin"});
    let admin = format!("Doorbuster-Caller {}", BASE64_STANDARD.encode(admin.to_string()));
    let (signed_at, rest) = genuine.headers["doorbuster-peer"].to_str().unwrap().split_once('.').unwrap();
    let later = format!("{}.{rest}", signed_at.parse::<i64>().unwrap() + 1);
    let for_bob = str::from_utf8(&genuine.body).unwrap().replace("ann", "bob");

    assert_eq!(genuine.clone().to(&owner.node.address()).await.0, 200);
    for changed in [
        Sent { method: Method::PATCH, ..genuine.clone() },
        Sent { path: "/peers/purchases/other".into(), ..genuine.clone() },
        Sent { path: format!("{PURCHASES}?x"), ..genuine.clone() },
        Sent { body: for_bob.clone().into(), ..genuine.clone() },
        genuine.clone().header("idempotency-key", "another"),
        genuine.clone().header("authorization", &admin),
        genuine.clone().header("doorbuster-peer", &later),
        genuine.clone().header("doorbuster-peer", "this node"),
    ] {
        assert_eq!(changed.clone().to(&owner.node.address()).await.0, 421, "{changed:?}");
    }
    assert_eq!(owner.metric(r#"outcomes_total{code="misdirected"}"#).await, 8.0);
    for sale in [&owner, &other] {
        let pause = sale.node.anyone().post(&sale.path("/pause"), json!({}));
        pause.header("authorization", &admin).await.refused("unauthenticated");
    }
    for caller in [owner.node.anyone(), owner.node.buyer("bob"), owner.node.shop(), owner.node.admin()] {
        caller.post(PURCHASES, json!({})).raw(for_bob.clone()).await.refused("unauthenticated");
    }
    assert_eq!(owner.events().await.len(), 2);
    owner.audit().await;
}

#[tokio::test]
async fn concurrent_purchases_share_requests_to_the_owner_and_each_gets_its_own_reply() {
    let (owner, other, seen) = watched_link().await;
    let buyers = Vec::from_iter((0..200).map(|number| format!("buyer-{number}")));
    let calls = Vec::from_iter(buyers.iter().map(|buyer| other.reserve_for(&**buyer).with("tier", "gold")));
    // While nothing commits, purchases gather however slowly they arrive.
    let lock = owner.database.block_writes_to("events").await;
    let replies = tokio::spawn(at_once(calls));
    owner.until_metric(r#"in_flight{lane="reserving"}"#, 200).await;
    drop(lock);

    let replies = replies.await.unwrap();
    assert_eq!(tally(&replies), "200 201");
    assert_eq!(Vec::from_iter(replies.iter().map(|reply| reply.held().buyer)), buyers);
    let requests = seen.lock().iter().filter(|sent| sent.path == PURCHASES).count();
    assert!((1..100).contains(&requests), "200 purchases took {requests} requests");
    other.audit().await;
}
