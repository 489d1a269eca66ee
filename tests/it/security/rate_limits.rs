//! Rate limits: each stops its own key and nobody else's, on one node and across several.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::support::*;

/// A bucket that gains nothing while a test runs.
fn only(burst: u32) -> Value {
    json!({"per_second": 0.001, "burst": burst})
}

fn limited_by(limit: &str, rate: Value) -> Value {
    json!({"limit_per_buyer": null, "rate_limits": {limit: rate}})
}

#[track_caller]
fn stopped_by(limit: &str, reply: Reply) {
    assert_eq!(reply.refused("rate_limited")["limit"], limit);
    assert_eq!(reply.header("ratelimit"), format!("\"{limit}\";r=0;t={}", reply.header("retry-after")));
}

async fn shared_buckets(sale: &Sale) -> Vec<String> {
    sale.redis.query(redis::cmd("KEYS").arg("doorbuster:*rate:*")).await
}

#[tokio::test]
async fn a_flooding_buyer_spends_nobody_elses_tokens_until_an_edit_frees_them() {
    let limits = json!({"buyer": only(2), "device": only(3), "ip": only(3)});
    let sale = Sale::with(100, json!({"limit_per_buyer": null, "rate_limits": limits})).await;
    let at_home = |buyer| sale.reserve_for(buyer).with("device", "tablet").with("client_ip", "192.0.2.1");
    assert_eq!(tally(&at_once((0..20).map(|_| at_home("ann"))).await), "2 201, 18 rate_limited");
    let reply = at_home("ann").await;
    assert_eq!(reply.header("ratelimit-policy"), "\"buyer\";q=2;w=2000");
    stopped_by("buyer", reply);
    let hold = at_home("bob").await.held();
    stopped_by("device", at_home("cy").await);
    stopped_by("ip", at_home("cy").with("device", "phone").await);
    sale.confirm(&hold, "paid").await.ok();

    sale.edit(json!({"rate_limits": {"buyer": only(9), "device": null, "ip": null}})).await.ok();
    at_home("ann").await.held();
    sale.audit().await;
}

#[tokio::test]
async fn a_device_is_limited_across_its_accounts() {
    let sale = Sale::with(100, limited_by("device", only(1))).await;
    let token = json!({"sub": "ann", "device": "tablet", "exp": chrono::Utc::now().timestamp() + 600});
    sale.reserve("ann").by(sale.node.claiming(&token)).await.held();
    stopped_by("device", sale.reserve_for("bob").with("device", "tablet").await);
    sale.reserve_for("bob").with("device", "phone").await.held();
    assert_eq!(tally(&at_once([sale.reserve("cy"), sale.reserve("di")]).await), "2 201");
    sale.audit().await;
}

#[tokio::test]
async fn an_ipv6_network_is_one_address_and_a_shops_own_address_is_none() {
    let sale = Sale::with(100, limited_by("ip", only(1))).await;
    let from = |ip| sale.reserve_for("ann").with("client_ip", ip);
    for (first, same) in [("2001:db8::1", "2001:db8::ffff:2"), ("192.0.2.1", "::ffff:192.0.2.1")] {
        from(first).await.held();
        stopped_by("ip", from(same).await);
    }
    from("2001:db8:0:1::1").await.held();
    assert_eq!(tally(&at_once([sale.reserve_for("bob"), sale.reserve_for("cy")]).await), "2 201");
    sale.audit().await;
}

#[tokio::test]
async fn a_crowd_behind_a_trusted_proxy_has_a_bucket_each_and_a_forger_has_one() {
    let crowd = async |sale: &Sale, appended: &str| {
        let call = |n: u32| {
            let hops = format!("198.18.{}.{}{appended}", n / 256, n % 256);
            sale.reserve(&format!("buyer-{n}")).header("x-forwarded-for", &hops)
        };
        tally(&at_once((0..500).map(call)).await)
    };
    let proxied = Stack::with_flags(&["--trusted-proxies", "10.0.0.0/8, 127.0.0.1"]).await;
    let proxied = proxied.sale(1000, limited_by("ip", only(1))).await;
    assert_eq!(crowd(&proxied, ", 10.1.1.1").await, "500 201");
    assert_eq!(crowd(&proxied, ", 192.0.2.66").await, "1 201, 499 rate_limited");
    proxied.audit().await;

    let direct = Sale::with(1000, limited_by("ip", only(1))).await;
    assert_eq!(crowd(&direct, "").await, "1 201, 499 rate_limited");
    direct.audit().await;
}

#[tokio::test]
async fn an_activitys_bucket_fills_from_its_opening_and_limits_no_other() {
    let stack = Stack::start().await;
    let opening =
        |id, seconds| json!({"id": id, "opens_at": in_seconds(seconds), "rate_limits": {"activity": only(9)}});
    let fresh = stack.sale(100, opening("fresh", 600)).await;
    fresh.reserve("ann").await.refused("not_open");
    fresh.edit(json!({"opens_at": in_seconds(-1)})).await.ok();
    stopped_by("activity", fresh.reserve("ann").await);

    let older = stack.sale(100, opening("older", -3500)).await;
    let replies = at_once((0..10).map(|n| older.reserve(&format!("buyer-{n}")))).await;
    assert_eq!(tally(&replies), "3 201, 7 rate_limited");
    fresh.audit().await;
    older.audit().await;
}

#[tokio::test]
async fn ordinary_buyers_and_losers_leave_nothing_in_redis() {
    let sale = Sale::with(1, limited_by("buyer", only(10))).await;
    sale.reserve("ann").await.held();
    assert_eq!(tally(&at_once((0..12).map(|_| sale.reserve("loser"))).await), "10 all_held, 2 rate_limited");
    // Batches go in order: once this one has arrived, so has any before it.
    let marker = sale.stack.sale(10, json!({"id": "marker", "rate_limits": {"buyer": only(2)}})).await;
    at_once([marker.reserve("bob"), marker.reserve("bob")]).await;
    let keys = eventually("a bucket is shared", async || Some(shared_buckets(&sale).await).filter(|it| !it.is_empty()));
    let keys = keys.await;
    assert!(keys.len() == 1 && keys[0].starts_with("doorbuster:{marker}:rate:buyer:"), "{keys:?}");
    sale.audit().await;
}

#[tokio::test]
async fn two_nodes_together_admit_the_services_limit() {
    let sales = Sale::on_two_nodes(&["--rate-limit", "20", "--rate-limit-burst", "10"], 10_000, json!({})).await;
    let started = Instant::now();
    let keep_asking = async |connection: usize| {
        let (mut held, mut asked) = (0, 0);
        while started.elapsed() < Duration::from_secs(6) {
            asked += 1;
            match sales[connection % 2].reserve(&format!("{connection}-{asked}")).await {
                reply if reply.status == 201 => held += 1,
                reply => stopped_by("service", reply),
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        held
    };
    let held: Vec<u32> = join_all((0..16).map(keep_asking)).await;
    let (admitted, allowed) = (f64::from(held.iter().sum::<u32>()), 10.0 + 20.0 * 6.0);
    println!("admitted {admitted} of {allowed}: {held:?}");
    assert!((0.8..=1.2).contains(&(admitted / allowed)), "admitted {admitted}, and the limit allows {allowed}");
    sales[0].audit().await;
}

#[tokio::test]
async fn a_buyer_who_floods_one_node_is_stopped_early_on_another() {
    let [first, second] = Sale::on_two_nodes(&[], 10_000, limited_by("buyer", only(40))).await;
    assert_eq!(tally(&at_once((0..40).map(|_| first.reserve("ann"))).await), "40 201");
    // Each node lets 20 pass unshared, and the shared bucket has 40.
    let shared = async || {
        let Some(key) = shared_buckets(&first).await.pop() else { return 0 };
        (first.redis.query::<u64>(redis::cmd("TTL").arg(key)).await + 500) / 1000
    };
    until("the first node has shared 20", async || shared().await == 20).await;
    // A third node's worth of spending, which neither of the two has seen.
    let key = shared_buckets(&first).await.pop().unwrap();
    first.redis.query::<i64>(redis::cmd("INCRBY").arg(key).arg(20_000_000_000_u64)).await;

    assert_eq!(tally(&at_once((0..21).map(|_| second.reserve("ann"))).await), "21 201");
    until("the second node has shared one", async || shared().await == 41).await;
    let refusal = async || Some(second.reserve("ann").await).filter(|reply| reply.status != 201);
    stopped_by("buyer", eventually("ann is stopped", refusal).await);
    assert!(first.counts(ITEM).await[1] < 80, "only the local bucket stopped the buyer");
    second.reserve("bob").await.held();
    second.audit().await;
}

#[tokio::test]
async fn with_redis_frozen_local_limits_hold_and_sharing_resumes_after() {
    let stack = Stack::with_flags(&["--rate-limit", "1000", "--rate-limit-burst", "100000"]).await;
    let sale = stack.sale(Rush::STOCK, limited_by("buyer", only(4))).await;
    sale.redis.freeze();
    assert_eq!(tally(&at_once((0..10).map(|_| sale.reserve("ann"))).await), "4 201, 6 rate_limited");
    let rush = Rush::on(&sale, 2);
    until("the node gives up on Redis", async || sale.node.log().contains("Redis failed")).await;
    rush.wins(50).await;
    rush.stop_unharmed().await;

    sale.redis.thaw();
    let after = stack.sale(Rush::STOCK, json!({"id": "after", "rate_limits": {"buyer": only(2)}})).await;
    until("buckets are shared again", async || {
        let buyer = rand::random::<u64>().to_string();
        at_once([after.reserve(&buyer), after.reserve(&buyer)]).await;
        shared_buckets(&sale).await.iter().any(|key| key.contains("{after}"))
    })
    .await;
    sale.audit().await;
}
