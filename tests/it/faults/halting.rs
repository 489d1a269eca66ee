//! A database that comes back with less than was acknowledged halts the activity, rather than sell a unit twice.

use futures_util::StreamExt;
use serde_json::{Value, json};

use crate::reading::replay::follow;
use crate::support::*;

/// Leaves what a restore would: the log and its head as they were at `seq`.
pub async fn lose_all_after(sale: &Sale, seq: u64) {
    let sql = format!(
        "UPDATE doorbuster.streams SET seq = {seq}, hash = (SELECT hash FROM events WHERE seq = {seq});
        DELETE FROM events WHERE seq > {seq};
        SELECT doorbuster.forget_rows({})",
        sale.stream_sql()
    );
    sale.database.rewrite_events(&sql).await;
}

async fn sold_to_three() -> Sale {
    let sale = Sale::with_stock(4).await;
    for buyer in ["ann", "bob", "cy"] {
        sale.reserve(buyer).await.held();
    }
    sale.audit().await;
    sale
}

pub async fn until_marked(sale: &Sale, seq: u64) {
    until("Redis has the mark", async || {
        let keys: Vec<String> = sale.redis.query(redis::cmd("KEYS").arg("*:mark:*")).await;
        keys.len() == 1 && sale.redis.query::<String>(redis::cmd("GET").arg(&keys)).await == format!("0 {seq}")
    })
    .await;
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
    sale.end_halt().await;
    sale.reserve("di").await.held();
    sale.reserve("ed").await.refused("all_held");
    sale.audit().await;
}

#[tokio::test]
async fn redis_tells_a_node_that_never_saw_the_lost_events_and_only_once() {
    let sale = sold_to_three().await;
    until_marked(&sale, 4).await;
    sale.node.terminate().await;

    lose_all_after(&sale, 1).await;
    sale.node.start().await;

    until_halted(&sale).await;
    sale.end_halt().await;
    sale.node.restart().await;
    sale.reserve("di").await.held();
    assert_eq!(sale.events_of_type("halted").await.len(), 1);
}

#[tokio::test]
async fn a_redis_that_is_silent_at_the_load_is_asked_until_it_answers() {
    let sale = sold_to_three().await;
    until_marked(&sale, 4).await;
    sale.node.terminate().await;
    lose_all_after(&sale, 1).await;
    sale.redis.freeze();
    sale.node.start().await;
    // The log grows past the mark meanwhile, which must not hide the loss.
    assert_eq!(tally(&at_once(["w", "x", "y", "z"].map(|buyer| sale.reserve(buyer))).await), "4 201");

    sale.redis.thaw();

    assert_eq!(sale.until_halted().await, 6);
    assert_eq!(sale.events_of_type("halted").await[0]["data"]["intact_seq"], 1);
    sale.end_halt().await;
    sale.node.restart().await;
    assert_eq!(sale.status().await["state"], "open");
    sale.audit().await;
}

#[tokio::test]
async fn with_no_redis_a_node_goes_by_what_it_saw_of_anothers_activity() {
    let [owner, other] = Sale::on_two_nodes(&[], 4, json!({})).await;
    at_once(["ann", "bob", "cy"].map(|buyer| owner.reserve(buyer))).await;
    owner.redis.kill().await;
    let beats = format!(
        "SELECT (extract(epoch FROM alive_until) * 1000)::bigint FROM doorbuster.nodes WHERE url = 'http://{}'",
        other.node.address()
    );
    let before = owner.database.number(&beats).await;
    until("the other node has read the heads", async || owner.database.number(&beats).await > before + 600).await;

    owner.node.kill().await;
    lose_all_after(&owner, 2).await;

    until_halted(&other).await;
}

#[tokio::test]
async fn neither_a_pause_nor_the_close_ends_or_hides_a_halt_and_a_lost_payment_still_confirms() {
    let sale = Sale::with(2, json!({"hold_seconds": 3, "closes_at": in_seconds(3_600)})).await;
    let [paid, unpaid] = [sale.reserve("ann").await.held(), sale.reserve("bob").await.held()];
    sale.confirm(&paid, "pay-1").await.ok();
    lose_all_after(&sale, 3).await;
    let halt = sale.until_halted().await;
    sale.until_metric("halted_activities", 1).await;

    assert_eq!(sale.admin("/pause", json!({})).await.ok()["state"], "halted");
    sale.admin("/resume", json!({})).await.refused("halted");
    sale.admin("/resume", json!({"halt": halt - 1})).await.refused("halted");
    sale.edit(json!({"closes_at": in_seconds(0), "hold_seconds": 600})).await.ok();
    assert_eq!(sale.status().await["state"], "halted");
    sale.admin("/close", json!({})).await.ok();
    until("the holds are past their time", async || chrono::Utc::now() > unpaid.expires_at).await;
    sale.node.restart().await;

    assert_eq!(sale.status().await["halt"]["seq"], halt);
    sale.confirm(&paid, "pay-1").await.ok();
    assert_eq!(sale.counts(ITEM).await, [0, 1, 1]);
    sale.node.admin().delete(&sale.path("")).await.refused("not_closed");
    sale.audit().await;
    assert_eq!(sale.database.number("SELECT count(*) FROM reporting.activities WHERE phase = 'halted'").await, 1);

    let resumed_at = chrono::Utc::now();
    assert_eq!(sale.end_halt().await["state"], "closed");
    until("the hold is renewed unasked", async || sale.events_of_type("extended").await.len() == 1).await;
    assert!((sale.read(&unpaid).await.held().expires_at - resumed_at).num_seconds() >= 599);
    sale.until_metric("halted_activities", 0).await;
    sale.audit().await;
}

#[tokio::test]
async fn a_follower_whose_last_event_was_lost_is_told_so_and_skips_nothing() {
    let sale = sold_to_three().await;
    let mut connected = follow(&sale, "", "").await;
    assert_eq!(connected.as_mut().take(4).collect::<Vec<_>>().await[3].id.as_deref(), Some("4"));
    lose_all_after(&sale, 2).await;
    sale.end_halt().await;
    sale.reserve("di").await.held();
    sale.reserve("ed").await.held();
    let events = sale.events().await;

    let mut last_id = None;
    for stream in [connected, follow(&sale, "", "4").await, follow(&sale, "?after=4", "").await] {
        let messages: Vec<_> = stream.take(events.len() - 1).collect().await;
        let data =
            Vec::from_iter(messages.iter().map(|it| serde_json::from_str::<Value>(it.data.as_ref().unwrap()).unwrap()));
        assert_eq!((messages[0].event.as_deref(), &data[0]["after"]), (Some("lost"), &json!(2)));
        assert_eq!(data[1..], events[2..]);
        last_id = messages[2].id.clone();
    }
    for (id, next) in [(last_id.unwrap().as_str(), 5), ("2", 3)] {
        let message = follow(&sale, "", id).await.next().await.unwrap();
        assert_eq!(serde_json::from_str::<Value>(&message.data.unwrap()).unwrap(), events[next - 1]);
    }
}
