//! Redis holds a copy of the counts and is never believed: whatever happens to it, the sale goes on and it heals.

use std::collections::HashMap;

use redis::cmd;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::support::{ITEM, Rush, Sale, Stack, at_once, tally, until};

/// Waits until the mirror says what the public status says.
async fn until_mirrored(sale: &Sale) {
    let status = sale.status().await;
    let key = sale.mirror_key().await;
    let counts = ["stock", "available", "held", "sold"];
    let mut expected =
        HashMap::from(counts.map(|count| (format!("item:{ITEM}:{count}"), status["items"][0][count].to_string())));
    expected.insert("seq".into(), status["seq"].to_string());
    expected.insert("state".into(), status["state"].as_str().unwrap().into());
    until(&format!("the mirror has {expected:?}"), async || {
        let mirror = sale.redis.hash(&key).await;
        expected.iter().all(|(field, value)| mirror.get(field) == Some(value))
    })
    .await;
}

async fn copy(sale: &Sale) -> Vec<u8> {
    until_mirrored(sale).await;
    sale.redis.query(cmd("DUMP").arg(sale.mirror_key().await)).await
}

async fn restore(sale: &Sale, copy: &[u8]) {
    sale.redis.query(cmd("RESTORE").arg(sale.mirror_key().await).arg(0).arg(copy).arg("REPLACE")).await
}

async fn flush(sale: &Sale) {
    sale.redis.query::<()>(&cmd("FLUSHALL")).await;
    sale.redis.query::<()>(cmd("SCRIPT").arg("FLUSH")).await;
}

#[tokio::test]
async fn the_mirror_follows_the_sale_and_would_expire_without_its_owner() {
    let sale = Sale::with_stock(5).await;
    let hold = sale.reserve("ann").await.held();
    sale.reserve("bob").await.held();
    sale.confirm(&hold, "pay-1").await.ok();

    until_mirrored(&sale).await;

    assert!(sale.redis.query::<i64>(cmd("PTTL").arg(sale.mirror_key().await)).await > 0);
    flush(&sale).await;
    until_mirrored(&sale).await;
    sale.audit().await;
}

#[tokio::test]
async fn a_rush_does_not_notice_redis_being_flushed_frozen_or_restored_to_an_old_copy() {
    let sale = Sale::with_stock(Rush::STOCK).await;
    let old = copy(&sale).await;
    let rush = Rush::on(&sale, 16);
    rush.wins(100).await;

    flush(&sale).await;
    rush.wins(100).await;
    sale.redis.freeze();
    rush.wins(300).await;
    sale.redis.thaw();
    restore(&sale, &old).await;
    rush.wins(100).await;

    let holds = rush.stop_unharmed().await;
    assert_eq!(sale.counts(ITEM).await, [Rush::STOCK - holds, holds, 0]);
    until_mirrored(&sale).await;
    sale.audit().await;
}

#[tokio::test]
async fn an_old_copy_neither_grants_a_unit_that_is_gone_nor_refuses_one_that_is_back() {
    let sale = Sale::with_stock(1).await;
    let in_stock = copy(&sale).await;
    let hold = sale.reserve("ann").await.held();
    let gone = copy(&sale).await;

    restore(&sale, &in_stock).await;
    sale.reserve("bob").await.refused("all_held");
    until_mirrored(&sale).await;

    sale.release(&hold).await.ok();
    restore(&sale, &gone).await;
    sale.reserve("bob").await.held();
    until_mirrored(&sale).await;
    sale.audit().await;
}

#[tokio::test]
async fn with_redis_gone_a_node_starts_is_ready_and_sells_exactly_its_stock() {
    let sale = Sale::with(10, json!({"segments": 4})).await;

    sale.redis.kill().await;
    sale.node.restart().await;

    sale.node.anyone().get("/readyz").await.ok();
    assert_eq!(tally(&at_once((0..50).map(|n| sale.reserve(&format!("buyer-{n}")))).await), "10 201, 40 all_held");
    sale.audit().await;
}

#[tokio::test]
async fn two_deployments_on_one_redis_database_share_no_mirror_and_no_bucket() {
    let limit = ["--rate-limit", "1", "--rate-limit-burst", "50"];
    let rate = json!({"per_second": 0.001, "burst": 4});
    let settings = json!({"opens_at": "2020-01-01T00:00:00Z", "rate_limits": {"activity": rate}});
    let live = Stack::with_flags(&limit).await.sale(100, settings.clone()).await;
    let staging = Stack::with_flags(&[&limit[..], &["--redis-url", &live.redis.url]].concat()).await;
    let staging = staging.sale(7, settings).await;
    let buckets = async || live.redis.query::<Vec<String>>(cmd("KEYS").arg("doorbuster:*rate:*")).await.len();

    assert_eq!(tally(&at_once((0..5).map(|n| live.reserve(&format!("buyer-{n}")))).await), "4 201, 1 rate_limited");
    until("the activity's and the service's buckets are shared", async || buckets().await == 2).await;
    staging.reserve("ann").await.held();
    until("the other deployment has its own two", async || buckets().await == 4).await;
    staging.reserve("bob").await.held();

    until_mirrored(&live).await;
    let key = staging.mirror_key().await;
    let available = async || live.redis.hash(&key).await.remove(&format!("item:{ITEM}:available"));
    until("the other mirror has its own count", async || available().await.is_some_and(|count| count == "5")).await;
    live.audit().await;
    staging.audit().await;
}

#[tokio::test]
async fn a_redis_that_is_too_old_is_named_and_the_sale_goes_on_without_it() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("redis://{}", listener.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((mut socket, _)) = listener.accept().await {
            let (commands, mut replies) = socket.split();
            let mut lines = BufReader::new(commands).lines();
            while let Ok(Some(line)) = lines.next_line().await {
                // Each command starts with such a line, and gets the reply to `INFO`.
                if line.starts_with('*') {
                    replies.write_all(b"$22\r\nredis_version:4.0.14\r\n\r\n").await.ok();
                }
            }
        }
    });
    let sale = Stack::with_flags(&["--redis-url", &url]).await.sale(1, json!({})).await;

    sale.reserve("ann").await.held();

    let complaint = "it is version 4.0.14, and the oldest that works is 5.0";
    until("the log names the version", async || sale.node.log().contains(complaint)).await;
    sale.audit().await;
}
