//! What the public reads comes from memory, and shows no more than the shop allows.

use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn the_public_list_has_the_listed_activities_and_outlasts_postgres() {
    let stack = Stack::with_fault_proxy().await;
    stack.sale(1, json!({"id": "a", "listed": true})).await;
    stack.sale(1, json!({"id": "b"})).await;
    stack.sale(1, json!({"id": "c", "listed": true, "opens_at": in_seconds(3_600)})).await;
    let page = async |query: &str| {
        let page = stack.node.anyone().get(&format!("/v1/activities{query}")).await.ok();
        let ids = page["activities"].as_array().unwrap().iter().map(|activity| activity["id"].clone());
        json!([Value::from_iter(ids), page["next_cursor"]])
    };
    until("both are listed", async || page("").await == json!([["a", "c"], null])).await;

    stack.proxy().freeze();
    assert_eq!(page("?state=scheduled").await, json!([["c"], null]));
    assert_eq!(page("?limit=1").await, json!([["a"], "a"]));
    assert_eq!(page("?limit=1&cursor=a").await, json!([["c"], null]));
    let list = stack.node.anyone().get("/v1/activities");
    let first = list.clone().await;
    assert_eq!(first.header("cache-control"), "public, max-age=1");
    list.header("if-none-match", first.header("etag")).await.expect(304);
}

#[tokio::test]
async fn hidden_stock_shows_only_availability_but_to_a_key() {
    let sale = Sale::with(2, json!({"show_stock": false})).await;
    let status = sale.node.anyone().get(&sale.path(""));
    let before = status.clone().await;
    sale.reserve("ann").await.held();

    let item = json!({"id": ITEM, "title": "Running shoe", "price": 500, "availability": "available"});
    assert_eq!((&before.body["items"][0], before.body.get("seq")), (&item, None));
    assert_eq!(status.clone().await.header("etag"), before.header("etag"));
    assert_eq!(status.clone().by(sale.node.buyer("ann")).await.ok(), before.body);
    let to_a_key = status.by(sale.node.shop()).await;
    assert_eq!((&to_a_key.ok()["items"][0]["held"], to_a_key.header("cache-control")), (&json!(1), "no-store"));
    sale.audit().await;
}

#[tokio::test]
async fn a_crowd_of_unknown_ids_shares_its_queries_and_a_cold_activity_is_loaded_once() {
    let sale = Stack::with_fault_proxy().await.sale(5, json!({})).await;
    sale.node.terminate().await;
    sale.database.execute("UPDATE doorbuster.streams SET resting = true").await.unwrap();
    sale.node.start().await;
    let epoch = async || sale.database.number("SELECT epoch FROM doorbuster.streams").await;
    let before = epoch().await;
    let get = |id: String| sale.node.anyone().get(&format!("/v1/activities/{id}"));

    sale.proxy().count("unknown-");
    assert_eq!(tally(&at_once((0..500).map(|n| get(format!("unknown-{n}")))).await), "500 not_found");
    assert!((1..100).contains(&sale.proxy().counted()), "{} queries", sale.proxy().counted());

    assert_eq!(tally(&at_once((0..200).map(|_| get("drop".into()))).await), "200 200");
    assert_eq!(epoch().await, before + 1);
    sale.audit().await;
}

#[tokio::test]
async fn an_activity_is_ready_before_it_opens_and_show_says_what_is_not() {
    let sale = Sale::with(5, json!({"opens_at": in_seconds(3_600)})).await;
    sale.node.restart().await;
    let ready = async || {
        let shown = sale.node.command(&["activity", "show", "drop", "--json"]).await;
        serde_json::from_slice::<Value>(&shown.stdout).unwrap()["ready"].clone()
    };
    until("all is ready", async || ready().await == json!({"actors": true, "mirror": true, "projections": true})).await;

    sale.redis.kill().await;
    assert_eq!(ready().await["mirror"], false);
    let clock = sale.node.anyone().get("/v1/time").await;
    assert!((time(&clock.ok()["now"]) - chrono::Utc::now()).num_seconds().abs() < 60);
    assert_eq!(clock.header("cache-control"), "no-store");
    sale.audit().await;
}
