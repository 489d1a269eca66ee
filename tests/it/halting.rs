//! A database that comes back with less than was acknowledged halts the activity, rather than sell a unit twice.

use serde_json::json;

use crate::support::*;

/// Leaves what a restore would: the log and its head as they were at `seq`.
async fn lose_all_after(sale: &Sale, seq: u64) {
    let sql = format!(
        "BEGIN; SET LOCAL session_replication_role = replica;
        UPDATE doorbuster.streams SET seq = {seq}, hash = (SELECT hash FROM doorbuster.events WHERE seq = {seq});
        DELETE FROM doorbuster.events WHERE seq > {seq};
        SELECT doorbuster.forget_rows({}); COMMIT",
        sale.stream_sql()
    );
    sale.database.execute(&sql).await.unwrap();
}

async fn sold_to_three() -> Sale {
    let sale = Sale::with_stock(4).await;
    for buyer in ["ann", "bob", "cy"] {
        sale.reserve(buyer).await.held();
    }
    sale.audit().await;
    sale
}

async fn until_halted(sale: &Sale) {
    let status = async || sale.node.anyone().get(&sale.path("")).await.body;
    until("the activity is halted", async || status().await["state"] == "halted").await;
    assert!(status().await["detail"].as_str().unwrap().contains("lost events"));
    sale.reserve("di").await.refused("halted");
    assert_eq!(sale.events_of_type("halted").await.last().unwrap()["data"]["acknowledged_seq"], 4);
}

#[tokio::test]
async fn the_owner_remembers_what_it_acknowledged_and_waits_for_a_resume() {
    let sale = sold_to_three().await;
    sale.redis.kill().await;

    lose_all_after(&sale, 2).await;

    until_halted(&sale).await;
    sale.node.restart().await;
    until_halted(&sale).await;
    sale.adjust(-2, "sold in the lost events").await.ok();
    sale.admin("/resume", json!({})).await.ok();
    sale.reserve("di").await.held();
    sale.reserve("ed").await.refused("all_held");
    sale.audit().await;
}

#[tokio::test]
async fn redis_tells_a_node_that_never_saw_the_lost_events_and_only_once() {
    let sale = sold_to_three().await;
    let mark: Vec<String> = sale.redis.query(redis::cmd("KEYS").arg("*:mark:*")).await;
    until("Redis has the mark", async || sale.redis.query::<String>(redis::cmd("GET").arg(&mark)).await == "0 4").await;
    sale.node.terminate().await;

    lose_all_after(&sale, 1).await;
    sale.node.start().await;

    until_halted(&sale).await;
    sale.admin("/resume", json!({})).await.ok();
    sale.node.restart().await;
    sale.reserve("di").await.held();
    assert_eq!(sale.events_of_type("halted").await.len(), 1);
}
