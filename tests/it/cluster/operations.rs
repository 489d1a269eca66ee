//! What an operator sees: metrics, the log, and the alerts and dashboard that are built on them.

use serde_json::{Value, json};

use crate::support::{Sale, Stack, eventually, until};

#[tokio::test]
async fn metrics_count_a_sale_and_have_all_that_alerts_and_dashboard_name() {
    let sale = Sale::with_stock(2).await;
    for buyer in ["ann", "bob", "cy", "dee", "eve"] {
        sale.reserve(buyer).await;
    }
    for (series, value) in [
        (r#"outcomes_total{code="reserved"}"#, 2.0),
        (r#"outcomes_total{code="all_held"}"#, 3.0),
        (r#"outcomes_total{code="unavailable"}"#, 0.0),
        ("reservation_seconds_count", 2.0),
        ("commit_seconds_count", 2.0),
        ("commit_batch_events_sum", 2.0),
        ("reloads_total", 0.0),
    ] {
        assert_eq!(sale.metric(series).await, value, "{series}");
    }
    sale.audit().await;

    sale.node.auditor().get(&sale.path("/audit")).await.ok();
    let metrics = sale.node.auditor().get("/metrics").await.text;
    let served: Vec<_> = metrics.lines().filter_map(|line| line.split([' ', '{']).next()).collect();
    for file in [include_str!("../../../deploy/alerts.yml"), include_str!("../../../deploy/dashboard.json")] {
        let words = file.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let named: Vec<_> = words.filter(|word| word.starts_with("doorbuster_")).collect();
        assert!(named.len() >= 10);
        for name in named {
            assert!(served.contains(&name), "/metrics has no {name}");
        }
    }
}

#[tokio::test]
async fn lag_rises_while_a_follower_is_stuck_and_falls_after() {
    let sale = Sale::with_stock(5).await;
    sale.order_pages("").await;
    let lock = sale.database.block_writes_to("cursors").await;
    sale.redis.freeze();
    sale.reserve("ann").await.held();
    let lags = ["projection_lag_events", "mirror_lag_events"];
    for lag in lags {
        until(&format!("{lag} rises"), async || sale.metric(lag).await >= 1.0).await;
    }
    drop(lock);
    sale.redis.thaw();
    for lag in lags {
        sale.until_metric(lag, 0).await;
    }
    sale.audit().await;
}

#[tokio::test]
async fn a_failed_commit_and_its_reload_are_counted() {
    let sale = Stack::with_fault_proxy().await.sale(5, json!({})).await;
    sale.reserve("ann").await.held();
    sale.proxy().refuse();
    sale.reserve("bob").await.refused("unavailable");
    sale.proxy().heal();
    sale.reserve("bob").retried().await.held();
    sale.until_metric("reloads_total", 1).await;
    assert!(sale.metric("commit_failures_total").await >= 1.0);
    sale.audit().await;
}

#[tokio::test]
async fn json_log_lines_carry_the_request_id_and_a_refused_buyer_leaves_none() {
    let stack = Stack::with_flags(&["--log-format", "json", "--log", "doorbuster=debug"]).await;
    let sale = stack.sale(1, json!({})).await;
    sale.reserve("ann").await.held();
    assert_eq!(sale.reserve("bob").header("x-request-id", "loser-1").await.header("x-request-id"), "loser-1");
    let time = || sale.node.anyone().get("/v1/time");
    let mut made = Vec::new();
    for insane in [r#"a","level":"ERROR"#, "", &"x".repeat(129)] {
        made.push(time().header("x-request-id", insane).await.header("x-request-id").to_owned());
    }
    assert!(made.iter().all(|id| id.len() == 16) && made[0] != made[1], "{made:?}");

    time().header("x-request-id", "clock-1").await.ok();
    let log = eventually("it is logged", async || Some(sale.node.log()).filter(|log| log.contains("clock-1"))).await;
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let line = lines.iter().find(|line| line["request_id"] == "clock-1").unwrap();
    assert_eq!((&line["path"], &line["status"], &line["level"]), (&json!("/v1/time"), &json!(200), &json!("DEBUG")));
    assert!(!log.contains("loser-1") && !log.contains(&sale.node.keys.admin), "{log}");
    sale.audit().await;
}
