//! What the console asks of a node: its files, who is calling, how buyers are answered, and an order by its id.

use std::collections::BTreeMap;

use iso_currency::Currency;
use serde_json::{Value, json};

use crate::support::{Sale, Stack, until};

async fn traffic(sale: &Sale) -> Value {
    sale.node.auditor().get(&sale.path("/traffic")).await.ok()
}

async fn outcomes(sale: &Sale) -> Value {
    let mut sums = BTreeMap::<String, u64>::new();
    for second in traffic(sale).await["seconds"].as_array().unwrap() {
        let [p50, p99, max] = ["p50_ms", "p99_ms", "max_ms"].map(|name| second[name].as_f64().unwrap());
        assert!(0.0 < p50 && p50 <= p99 && p99 <= max, "{second}");
        for (outcome, count) in second["outcomes"].as_object().unwrap() {
            *sums.entry(outcome.clone()).or_default() += count.as_u64().unwrap();
        }
    }
    json!(sums)
}

#[tokio::test]
async fn traffic_counts_each_answer_once_whichever_node_gave_it() {
    let [owner, other] = Sale::on_two_nodes(&[], 3, json!({})).await;
    let elsewhere = owner.stack.sale(1, json!({"id": "elsewhere"})).await;
    owner.reserve("before-anyone-watched").await.held();

    owner.reserve("ann").key("k").await.held();
    other.reserve("ann").key("k").await.held();
    other.reserve("bob").await.held();
    elsewhere.reserve("bob").await.held();
    for (sale, buyer) in [(&owner, "cy"), (&other, "di"), (&other, "ed")] {
        sale.reserve(buyer).await.refused("all_held");
    }

    let expected = json!({"all_held": 3, "repeated": 1, "reserved": 3});
    for sale in [&owner, &other] {
        until("every answer is counted", async || outcomes(sale).await == expected).await;
        assert_eq!(traffic(sale).await["totals"], expected);
    }
    owner.audit().await;
}

#[tokio::test]
async fn traffic_is_for_keys_and_of_activities_that_exist() {
    let sale = Sale::with_stock(1).await;
    sale.node.anyone().get(&sale.path("/traffic")).await.refused("unauthenticated");
    sale.node.buyer("ann").get(&sale.path("/traffic")).await.refused("forbidden");
    sale.node.admin().get("/v1/activities/nothing/traffic").await.refused("not_found");
    sale.node.admin().get("/peers/traffic/drop").await.refused("unauthenticated");
}

#[tokio::test]
async fn a_caller_can_ask_who_they_are() {
    let stack = Stack::start().await;
    assert_eq!(stack.node.auditor().get("/v1/caller").await.ok()["role"], "auditor");
    assert_eq!(stack.node.buyer("ann").get("/v1/caller").await.ok(), json!({"role": "buyer", "name": "ann"}));
    stack.node.anyone().get("/v1/caller").await.refused("unauthenticated");
}

#[tokio::test]
async fn an_order_is_found_by_its_id_alone() {
    let sale = Sale::with_stock(2).await;
    sale.reserve("ann").await.held();
    let hold = sale.reserve("bob").await.held();
    assert_eq!(sale.order_pages(&format!("&reservation={}", hold.id)).await.concat().len(), 1);

    let found = sale.node.auditor().get(&format!("/v1/orders?reservation={}", hold.id)).await.ok();
    assert_eq!((found["orders"].as_array().unwrap().len(), &found["orders"][0]["buyer"]), (1, &json!("bob")));
    sale.node.auditor().get("/v1/orders?reservation=bob").await.refused("invalid");
}

#[tokio::test]
async fn pages_are_revalidated_and_no_other_file_is_served() {
    let stack = Stack::start().await;
    let anyone = stack.node.anyone();
    let page = anyone.get("/console").await;
    assert_eq!((page.status, page.header("cache-control")), (200, "no-cache"));
    // Of two such headers this would be the first, and a browser would take the last.
    assert_eq!(page.header("content-type"), "text/html");
    assert_eq!(anyone.get("/console/").await.text, page.text);
    anyone.get("/console").header("if-none-match", page.header("etag")).await.expect(304);
    for path in
        ["storefront/index.html", "console/..%2Fstorefront%2Findex.html", "console/..%2F..%2FCargo.toml", "x/%FF"]
    {
        anyone.get(&format!("/assets/{path}")).await.refused("not_found");
    }
}

/// A wrong number here would put a price out by a factor of a hundred.
#[test]
fn the_pages_count_minor_units_as_iso_4217_does() {
    let letters = || 'A'..='Z';
    let codes = letters().flat_map(|a| letters().flat_map(move |b| letters().map(move |c| format!("{a}{b}{c}"))));
    let standard: Vec<_> = codes.filter_map(|code| Some((Currency::from_code(&code)?.exponent()?, code))).collect();
    for script in
        [include_str!("../../../web/console/parts/money.js"), include_str!("../../../web/storefront/language.js")]
    {
        let table = script.split("DECIMALS = {").nth(1).unwrap().split('}').next().unwrap();
        let decimals_of = |code: &str| table.split(',').find(|row| row.contains(code))?.trim()[..1].parse().ok();
        for (decimals, code) in &standard {
            assert_eq!(decimals_of(code), Some(*decimals), "{code}");
        }
    }
}
