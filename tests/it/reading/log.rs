//! The event log: it only grows, it can be read in pages, and what a node cannot read it leaves alone.

use serde_json::{Value, json};

use crate::support::{Sale, at_once, until};

#[tokio::test]
async fn the_database_itself_refuses_to_change_or_remove_an_event() {
    let sale = Sale::with_stock(5).await;
    sale.reserve("ann").await.held();
    let before = sale.database.rows("commits").await;

    for statement in [
        "UPDATE doorbuster.commits SET versions = versions",
        "DELETE FROM doorbuster.commits WHERE last_seq = 2",
        "TRUNCATE doorbuster.commits CASCADE",
    ] {
        let error = sale.database.execute(statement).await.expect_err(statement);
        assert!(error.to_string().contains("append-only"), "{statement}: {error}");
    }

    assert_eq!(sale.database.rows("commits").await, before);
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

/// SQL for the hash of a row `event`, which has the hash before it in `previous`, of the stream named `activity`.
pub fn hash_sql() -> String {
    let sized = |bytes: &str| format!("int4send(length({bytes})) || {bytes}");
    let [tag, activity, kind] =
        ["'doorbuster.event.v1'", "activity", "type"].map(|text| sized(&format!("convert_to({text}, 'UTF8')")));
    let (micros, payload) = ("int8send((extract(epoch FROM at) * 1000000)::bigint)", sized("payload"));
    format!(
        "sha256({tag} || previous || {activity} || int8send(event.seq) || {micros} || {kind} || int2send(version)
                || {payload})"
    )
}

#[tokio::test]
async fn the_hash_chain_can_be_recomputed_in_plain_sql_across_a_restart() {
    let sale = Sale::with_stock(30).await;
    at_once((0..20).map(|n| sale.reserve(&format!("buyer-{n}")))).await;
    sale.node.restart().await;
    sale.reserve("ann").await.held();

    let sound_links = format!(
        "SELECT count(*)
         FROM (SELECT *, lag(hash, 1, decode(repeat('00', 32), 'hex')) OVER (ORDER BY seq) AS previous
               FROM doorbuster.events) event
         JOIN doorbuster.streams USING (stream) WHERE event.hash = {}",
        hash_sql()
    );

    assert_eq!(sale.database.number(&sound_links).await, 22);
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
    let hash = hash_sql();
    let append = format!(
        "WITH event AS (
             SELECT stream, seq + 1 AS seq, at, type, 99::smallint AS version, payload, hash AS previous
             FROM events WHERE stream = {stream} AND seq = 2
         ), appended AS (
             INSERT INTO events (stream, seq, at, type, version, payload, hash)
             SELECT stream, event.seq, at, type, version, payload, {hash}
             FROM event JOIN doorbuster.streams USING (stream) RETURNING seq, hash
         )
         UPDATE doorbuster.streams SET (seq, hash) = (SELECT * FROM appended) WHERE stream = {stream}"
    );
    sale.database.rewrite_events(&append).await;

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
