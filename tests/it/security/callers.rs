//! Anyone, a buyer, the shop, an auditor and an admin can each do what is theirs, and no more.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use chrono::Utc;
use jsonwebtoken::{EncodingKey, Header};
use serde_json::json;

use crate::support::{ITEM, Sale, activity};

#[tokio::test]
async fn each_kind_of_caller_may_do_only_what_is_theirs() {
    let sale = Sale::with_stock(10).await;
    let node = &sale.node;
    let (kept, dropped) = (sale.reserve("ann").await.held(), sale.reserve("bob").await.held());
    let callers = [node.anyone(), node.buyer("ann"), node.auditor(), node.shop(), node.admin()];
    let get = |path: &str| node.anyone().get(path);

    let statuses = [
        // anyone, buyer, auditor, shop, admin
        (get("/healthz"), [200, 200, 200, 200, 200]),
        (get("/readyz"), [200, 200, 200, 200, 200]),
        (get(&sale.path("")), [200, 200, 200, 200, 200]),
        (sale.read(&kept), [401, 200, 200, 200, 200]),
        (sale.read(&dropped), [401, 404, 200, 200, 200]),
        (get(&sale.path("/events")), [401, 403, 200, 200, 200]),
        (get("/v1/orders?activity=drop"), [401, 403, 200, 200, 200]),
        (sale.reserve_for("cat").key("k"), [401, 403, 403, 201, 200]),
        (sale.release(&dropped), [401, 404, 403, 200, 200]),
        (sale.confirm(&kept, "pay-1"), [401, 403, 403, 200, 200]),
        (node.anyone().post("/v1/activities", activity(1, json!({"id": "new"}))), [401, 403, 403, 403, 201]),
    ];

    for (call, statuses) in statuses {
        for (caller, status) in callers.iter().zip(statuses) {
            call.clone().by(caller.clone()).await.expect(status);
        }
    }
    assert_eq!(sale.counts(ITEM).await, [8, 1, 1]);
    sale.audit().await;
}

#[tokio::test]
async fn only_an_admin_could_change_or_remove_an_activity() {
    let sale = Sale::with_stock(10).await;

    for caller in [sale.node.anyone(), sale.node.buyer("ann"), sale.node.auditor(), sale.node.shop()] {
        for call in [caller.patch(&sale.path(""), json!({"title": "Mine"})), caller.delete(&sale.path(""))] {
            let reply = call.await;
            assert!((400..500).contains(&reply.status), "{reply}");
        }
    }

    assert_eq!(sale.events().await.len(), 1);
    sale.audit().await;
}

#[tokio::test]
async fn a_token_counts_only_if_it_is_signed_current_and_names_a_buyer() {
    let sale = Sale::with_stock(10).await;
    let node = &sale.node;
    let now = Utc::now().timestamp();
    let claims = json!({"sub": "ann", "exp": now + 3600});
    let other_secret = EncodingKey::from_secret(&[b'x'; 40]).unwrap();
    let unsigned = [json!({"alg": "none"}), claims.clone()].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()));

    let strangers = [
        node.claiming(&json!({"sub": "ann", "exp": now - 3600})),
        node.claiming(&json!({"sub": "ann", "exp": now + 7200, "nbf": now + 3600})),
        node.claiming(&json!({"sub": "ann"})),
        node.claiming(&json!({"exp": now + 3600})),
        node.anyone().bearing(&jsonwebtoken::encode(&Header::default(), &claims, &other_secret).unwrap()),
        node.anyone().bearing(&format!("{}.", unsigned.join("."))),
        node.anyone().bearing(&node.keys.buyer_secret),
        node.anyone().bearing(&node.keys.admin[1..]),
    ];

    for stranger in strangers {
        sale.reserve("ann").by(stranger).await.refused("unauthenticated");
    }
    sale.reserve("ann").by(node.claiming(&claims)).await.held();
    sale.audit().await;
}

#[tokio::test]
async fn a_buyer_lists_their_own_reservations_and_nobody_elses() {
    let sale = Sale::with_stock(10).await;
    let hold = sale.reserve("ann").await.held();
    sale.reserve("bob").await.held();
    let anns = sale.path("/reservations?buyer=ann");

    for caller in [sale.node.buyer("ann"), sale.node.shop()] {
        let reply = caller.get(&anns).await;
        assert_eq!(reply.header("cache-control"), "no-store");
        assert_eq!(reply.ok()["reservations"].as_array().unwrap().len(), 1);
        assert_eq!(reply.body["reservations"][0]["id"], hold.id);
    }
    sale.node.buyer("bob").get(&anns).await.refused("forbidden");
    sale.audit().await;
}

#[tokio::test]
async fn a_token_from_the_command_line_buys_and_no_secret_reaches_the_log() {
    let sale = Sale::with_stock(10).await;
    let token = String::from_utf8(sale.node.command(&["token", "ann"]).await.stdout).unwrap();

    let hold = sale.reserve("unused").by(sale.node.anyone().bearing(token.trim())).await.held();

    assert_eq!(hold.buyer, "ann");
    sale.confirm(&hold, "pay-1").await.ok();
    sale.audit().await;
    sale.node.terminate().await;
    let (log, keys) = (sale.node.log(), &sale.node.keys);
    let database_url = reqwest::Url::parse(&sale.database.url_through(0)).unwrap();
    let password = database_url.password().unwrap();
    for secret in [&keys.admin, &keys.shop, &keys.auditor, &keys.buyer_secret, token.trim(), password] {
        assert!(!log.contains(secret), "a secret is in the log");
    }
}
