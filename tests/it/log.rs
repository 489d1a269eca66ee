//! The event log: it only grows, it can be read in pages, and what a node cannot read it leaves alone.

use serde_json::{Value, json};

use crate::support::{Sale, at_once, until};

#[tokio::test]
async fn the_database_itself_refuses_to_change_or_remove_an_event() {
    let sale = Sale::with_stock(5).await;
    sale.reserve("ann").await.held();
    let before = sale.database.rows("events").await;

    for statement in [
        "UPDATE doorbuster.events SET version = version",
        "DELETE FROM doorbuster.events WHERE seq = 2",
        "TRUNCATE doorbuster.events CASCADE",
    ] {
        let error = sale.database.execute(statement).await.expect_err(statement);
        assert!(error.to_string().contains("append-only"), "{statement}: {error}");
    }

    assert_eq!(sale.database.rows("events").await, before);
    sale.audit().await;
}

#[tokio::test]
async fn each_event_of_a_reservation_stands_on_its_own() {
    let sale = Sale::with_stock(5).await;
    let reserved = sale.reserve("ann").await;
    sale.confirm(&reserved.held(), "pay-1").await.ok();

    let events = sale.events().await;

    assert_eq!(Vec::from_iter(events.iter().map(|event| &event["type"])), ["created", "reserved", "confirmed"]);
    for event in &events[1..] {
        assert_eq!(event["activity"], "drop");
        assert_eq!(event["data"]["reservation"], reserved.body["id"]);
        assert_eq!(event["data"]["buyer"], "ann");
        assert_eq!(event["data"]["lines"], reserved.body["lines"]);
    }
    let stored = format!(
        "SELECT count(*) FROM doorbuster.events WHERE encode(hash, 'hex') = '{}' AND seq = 3",
        events[2]["hash"].as_str().unwrap()
    );
    assert_eq!(sale.database.number(&stored).await, 1);
    sale.audit().await;
}

#[tokio::test]
async fn events_come_in_pages_that_name_the_head() {
    let sale = Sale::with_stock(10).await;
    at_once((0..6).map(|n| sale.reserve(&format!("buyer-{n}")))).await;

    for (query, seqs) in [
        ("", json!([1, 2, 3, 4, 5, 6, 7])),
        ("?limit=3", json!([1, 2, 3])),
        ("?after=3&limit=3", json!([4, 5, 6])),
        ("?after=6&limit=3", json!([7])),
        ("?after=7", json!([])),
        ("?after=1000", json!([])),
    ] {
        let page = sale.node.shop().get(&sale.path(&format!("/events{query}"))).await.ok();
        let listed: Value = page["events"].as_array().unwrap().iter().map(|event| event["seq"].clone()).collect();
        assert_eq!((listed, &page["head"]), (seqs, &json!(7)), "{query}");
    }
    sale.audit().await;
}

#[tokio::test]
async fn an_event_from_a_newer_release_stops_its_own_activity_and_no_other() {
    let sale = Sale::with_stock(5).await;
    let newer = sale.stack.sale(5, json!({"id": "from-the-future"})).await;
    newer.reserve("ann").await.held();
    sale.node.terminate().await;
    let stream = newer.stream_sql();
    let append = format!(
        "INSERT INTO doorbuster.events (stream, seq, at, type, version, payload, hash)
         SELECT stream, 3, at, type, 99, payload, hash FROM doorbuster.events WHERE stream = {stream} AND seq = 2;
         UPDATE doorbuster.streams SET seq = 3 WHERE stream = {stream}"
    );
    sale.database.execute(&append).await.unwrap();

    sale.node.start().await;

    newer.reserve("bob").await.refused("unavailable");
    let hold = sale.reserve("bob").await.held();
    sale.confirm(&hold, "pay-1").await.ok();
    sale.audit().await;
    assert_eq!(
        sale.database.number(&format!("SELECT max(seq) FROM doorbuster.events WHERE stream = {stream}")).await,
        3
    );
    let says_why = |line: &str| line.contains("from-the-future") && line.contains("version");
    until("the log says why", async || sale.node.log().lines().any(says_why)).await;
}
