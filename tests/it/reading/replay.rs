//! Reading the past: filtered events, the live stream, the status at any point, and a buyer's timeline.

use std::pin::Pin;
use std::process::Stdio;

use futures_util::{Stream, StreamExt};
use serde_json::{Value, json};
use sse_stream::{Sse, SseByteStream};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use crate::support::{Hold, ITEM, Sale, Stack, at_once, in_seconds, until};

const PATIENCE: std::time::Duration = std::time::Duration::from_secs(40);

/// Two units. 2: ann holds, 3: joanna holds, 4: ann lets go, 5: 买家 holds, 6 and 7: both holds are paid.
async fn a_small_sale() -> (Sale, Hold) {
    let sale = Sale::with_stock(2).await;
    let ann = sale.reserve("ann").await.held();
    // Her name and her key both have ann's bytes in them.
    let joanna = sale.reserve("joanna").key("ann").await.held();
    sale.release(&ann).await.ok();
    let third = sale.reserve("买家").await.held();
    sale.confirm(&joanna, "pay-1").await.ok();
    sale.confirm(&third, "pay-2").await.ok();
    (sale, joanna)
}

async fn get(sale: &Sale, rest: &str) -> crate::support::Reply {
    sale.node.auditor().get(&sale.path(rest)).await
}

fn column(rows: &Value, field: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[field].clone()).collect()
}

async fn printed(sale: &Sale, arguments: &[&str]) -> String {
    let output = sale.node.command(arguments).await;
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

async fn ask_to_follow(sale: &Sale, query: &str, last_id: &str) -> reqwest::Response {
    let url = format!("http://{}{}", sale.node.address(), sale.path(&format!("/events{query}")));
    // Loading the system's certificates for each of many clients would outlast the node's patience for a request.
    let request = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(PATIENCE).build().unwrap().get(url);
    let request = request.bearer_auth(&sale.node.keys.auditor).header("accept", "text/event-stream");
    request.header("last-event-id", last_id).send().await.unwrap()
}

pub async fn follow(sale: &Sale, query: &str, last_id: &str) -> Pin<Box<dyn Stream<Item = Sse>>> {
    let response = ask_to_follow(sale, query, last_id).await.error_for_status().unwrap();
    let messages = SseByteStream::new(response.bytes_stream()).map(Result::unwrap);
    Box::pin(messages.filter(|message| std::future::ready(message.data.is_some())))
}

#[tokio::test]
async fn filtered_pages_give_each_match_once_and_no_lookalike() {
    let (sale, joanna) = a_small_sale().await;
    for (filter, expected) in [
        ("type=reserved".to_owned(), vec![2, 3, 5]),
        ("buyer=ann".to_owned(), vec![2, 4]),
        ("buyer=%E4%B9%B0%E5%AE%B6&type=confirmed".to_owned(), vec![7]),
        (format!("reservation={}", joanna.id), vec![3, 6]),
        (format!("reservation={}&buyer=ann", joanna.id), vec![]),
        (format!("buyer={ITEM}"), vec![]),
    ] {
        for limit in [1, 100] {
            let (mut seqs, mut next) = (Vec::new(), Some(0));
            while let Some(after) = next {
                let page = get(&sale, &format!("/events?{filter}&limit={limit}&after={after}")).await.ok();
                seqs.extend(column(&page["events"], "seq").as_array().unwrap().clone());
                next = page["next_after"].as_u64();
            }
            assert_eq!(seqs, expected, "{filter}, {limit} at a time");
        }
    }
    get(&sale, "/events?type=sold").await.invalid("created, edited");
    get(&sale, "/events?reservation=7").await.invalid("reservation");
    for route in ["/events", "/replay", "/timeline?buyer=ann"] {
        sale.node.buyer("ann").get(&sale.path(route)).await.refused("forbidden");
    }
    sale.audit().await;
}

#[tokio::test]
async fn a_rare_buyer_is_found_behind_hundreds_of_lookalikes() {
    let sale = Sale::with_stock(1_000).await;
    for round in 0..6 {
        at_once((0..100).map(|n| sale.reserve_for(format!("ann-{round}-{n}")))).await;
    }
    sale.reserve("ann").await.held();

    assert_eq!(column(&get(&sale, "/events?buyer=ann").await.ok()["events"], "seq"), json!([602]));
    let ids: Vec<_> = follow(&sale, "", "").await.take(602).map(|message| message.id.unwrap()).collect().await;
    assert_eq!(ids, Vec::from_iter((1..=602).map(|seq: u64| seq.to_string())));
    sale.audit().await;
}

#[tokio::test]
async fn a_live_stream_resumes_from_its_last_id_and_ends_with_the_node() {
    let sale = Sale::with_stock(5).await;
    let ann = sale.reserve("ann").await.held();
    sale.reserve("bob").await.held();
    let mut stream = follow(&sale, "?after=0&type=reserved", "2").await;
    assert_eq!(stream.next().await.unwrap().id.unwrap(), "3");

    sale.confirm(&ann, "pay-1").await.ok();
    sale.reserve("cy").await.held();

    let live: Value = serde_json::from_str(&stream.next().await.unwrap().data.unwrap()).unwrap();
    assert_eq!(live, sale.events().await[4]);
    for last_id in ["6", "soon"] {
        assert_eq!(ask_to_follow(&sale, "", last_id).await.status(), 422);
    }
    sale.node.restart().await;
    assert!(stream.next().await.is_none());
    assert!(!sale.node.log().contains("requests still open"));
    sale.audit().await;
}

#[tokio::test]
async fn a_reader_who_has_stalled_does_not_hold_up_a_shutdown() {
    let items = Value::from_iter((0..50).map(|n| json!({"id": format!("{n:064}"), "price": 1, "stock": 10_000})));
    let sale = Sale::with(0, json!({"items": items, "limit_per_buyer": null})).await;
    let lines = Value::from_iter(items.as_array().unwrap().iter().map(|item| json!({"item": item["id"]})));
    // Some 10 MB of events, which is more than the sockets' buffers take.
    for round in 0..20 {
        at_once((0..100).map(|n| sale.reserve_for(round * 100 + n).with("lines", lines.clone()))).await;
    }
    let stalled = ask_to_follow(&sale, "", "").await;
    assert_eq!(follow(&sale, "", "").await.take(2_001).count().await, 2_001);

    sale.node.restart().await;

    assert!(!sale.node.log().contains("requests still open"));
    assert_eq!(stalled.status(), 200);
    sale.audit().await;
}

#[tokio::test]
async fn followers_past_the_limit_are_refused_until_one_leaves() {
    let sale = Sale::with_stock(5).await;
    let mut followers = futures_util::future::join_all((0..128).map(|_| ask_to_follow(&sale, "", ""))).await;
    assert!(followers.iter().all(|follower| follower.status() == 200));

    assert_eq!(ask_to_follow(&sale, "", "").await.status(), 503);
    sale.reserve("ann").await.held();
    followers.pop();
    until("a place is free", async || ask_to_follow(&sale, "", "").await.status() == 200).await;
    drop(followers);
    sale.audit().await;
}

#[tokio::test]
async fn the_follow_command_crosses_a_crash_with_no_gap_or_repeat() {
    let sale = Sale::with_stock(9).await;
    // Each run of the node has a new port, and the command needs one address.
    let (relay, behind) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), sale.clone());
    let url = format!("http://{}", relay.local_addr().unwrap());
    tokio::spawn(async move {
        while let Ok((mut client, _)) = relay.accept().await {
            if let Ok(mut node) = TcpStream::connect(behind.node.address()).await {
                tokio::io::copy_bidirectional(&mut client, &mut node).await.ok();
            }
        }
    });
    let mut command = tokio::process::Command::new(env!("CARGO_BIN_EXE_doorbuster"));
    command.args(["events", "drop", "--follow", "--json", "--url", &url, "--key", &sale.node.keys.auditor]);
    let mut child =
        command.env_clear().stdout(Stdio::piped()).stderr(Stdio::null()).kill_on_drop(true).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let mut next = async || -> Value {
        let line = tokio::time::timeout(PATIENCE, lines.next_line()).await.expect("an event is printed");
        serde_json::from_str(&line.unwrap().unwrap()).unwrap()
    };
    sale.reserve("ann").await.held();
    let mut seen = vec![next().await, next().await];

    sale.node.restart().await;
    sale.reserve("bob").await.held();
    seen.push(next().await);
    sale.node.kill().await;
    sale.node.start().await;
    sale.reserve("cy").retried().await.held();
    seen.push(next().await);

    assert_eq!(seen, sale.events().await);
    sale.audit().await;
}

#[tokio::test]
async fn a_replay_gives_the_status_at_any_seq_or_time() {
    let (sale, _) = a_small_sale().await;
    let counts = [[2, 0, 0], [1, 1, 0], [0, 2, 0], [1, 1, 0], [0, 2, 0], [0, 1, 1], [0, 0, 2]];
    for (event, counts) in sale.events().await.iter().zip(counts) {
        let status = get(&sale, &format!("/replay?at_seq={}", event["seq"])).await.ok();
        assert_eq!(["available", "held", "sold"].map(|count| status["items"][0][count].as_u64().unwrap()), counts);
        assert_eq!(get(&sale, &format!("/replay?at={}", event["at"].as_str().unwrap())).await.ok(), status);
        let in_china = crate::support::time(&event["at"])
            .with_timezone(&"+08:00".parse::<chrono::FixedOffset>().unwrap())
            .to_rfc3339();
        for at in [in_china.replace('+', "%2B"), in_china] {
            assert_eq!(get(&sale, &format!("/replay?at={at}")).await.ok(), status);
        }
    }
    let mut latest = get(&sale, "/replay").await.ok();
    latest.as_object_mut().unwrap().remove("at");
    assert_eq!(latest, sale.status().await);

    get(&sale, &format!("/replay?at_seq=1&at={}", in_seconds(0))).await.invalid("not both");
    get(&sale, "/replay?at=2001-01-01T00:00:00Z").await.invalid("before the activity was created");
    get(&sale, &format!("/replay?at={}", in_seconds(600))).await.invalid("future");
    get(&sale, "/replay?at_seq=8").await.invalid("to 7, the head");
    get(&sale, "/replay?at_seq=0").await.invalid("from 1");

    let text = printed(&sale, &["replay", "drop", "--at-seq", "6"]).await;
    assert!(text.contains("after seq 6") && text.contains("shoe  5.00 EUR  2      0          1     1"), "{text}");
    let text = printed(&sale, &["events", "drop", "--buyer", "ann", "--after", "2"]).await;
    assert!(text.lines().count() == 1 && text.contains("released") && text.contains("buyer=ann"), "{text}");
    sale.audit().await;
}

#[tokio::test]
async fn a_timeline_shows_that_the_last_unit_was_held_when_the_buyer_tried() {
    let (sale, _) = a_small_sale().await;
    let events = sale.events().await;
    let at = events[2]["at"].as_str().unwrap();

    let timeline = get(&sale, &format!("/timeline?buyer=ann&at={at}")).await.ok();

    assert_eq!(timeline["events"], json!([events[1], events[3]]));
    assert_eq!(timeline["status"]["seq"], 3);
    assert_eq!(
        column(&timeline["changes"], "became"),
        json!(["open", "all_held", "available", "all_held", "sold_out"])
    );
    assert_eq!(column(&timeline["changes"], "seq"), json!([1, 3, 4, 5, 7]));
    let text = printed(&sale, &["timeline", "drop", "bob", "--at", at]).await;
    let parts = ["became all_held", "time asked about", "became available", "has no events", "Refusals are not stored"];
    assert!(parts.map(|part| text.find(part).expect(part)).is_sorted(), "{text}");
    get(&sale, "/timeline").await.invalid("buyer");
    sale.audit().await;
}

#[tokio::test]
async fn the_clock_opens_and_closes_a_sale_in_the_past_too() {
    // The times are taken after the node has started, which may be slow.
    let stack = Stack::start().await;
    let sale = stack.sale(1, json!({"opens_at": in_seconds(3), "closes_at": in_seconds(4)})).await;
    let status = sale.until_state("closed").await;

    for (edge, state) in [("opens_at", "open"), ("closes_at", "closed")] {
        assert_eq!(get(&sale, &format!("/replay?at={}", status[edge].as_str().unwrap())).await.ok()["state"], state);
    }
    assert_eq!(get(&sale, "/replay?at_seq=1").await.ok()["state"], "scheduled");
    let changes = &get(&sale, "/timeline?buyer=ann").await.ok()["changes"];
    assert_eq!(column(changes, "became"), json!(["scheduled", "open", "closed"]));
    assert_eq!((&changes[1]["at"], &changes[1]["seq"]), (&status["opens_at"], &Value::Null));
    sale.audit().await;
}

#[tokio::test]
async fn a_timeline_keeps_the_changes_nearest_to_its_time() {
    let sale = Sale::with(1, json!({"rate_limits": {"buyer": null}})).await;
    for _ in 0..25 {
        sale.release(&sale.reserve("ann").await.held()).await.ok();
    }
    let at = sale.events().await[24]["at"].clone();

    let timeline = get(&sale, &format!("/timeline?buyer=bob&at={}", at.as_str().unwrap())).await.ok();

    assert_eq!(column(&timeline["changes"], "seq"), Value::from_iter(6..=45));
    assert!(timeline["more_changes_before"] == true && timeline["more_changes_after"] == true);
    sale.audit().await;
}

/// It ends with no audit, since the log stays damaged.
#[tokio::test]
async fn every_reader_of_a_damaged_log_is_told_the_seq() {
    let (sale, _) = a_small_sale().await;
    let names = async |route: &str, seq: &str| {
        let problem = get(&sale, route).await.refused("log_damaged");
        assert!(problem["detail"].as_str().unwrap().contains(seq), "{route}: {problem}");
    };
    sale.database.rewrite_events("UPDATE events SET at = at + interval '1 microsecond' WHERE seq = 5").await;
    names("/replay", "seq 5").await;
    names("/timeline?buyer=ann", "seq 5").await;

    sale.database.rewrite_events("DELETE FROM events WHERE seq = 4").await;
    names("/events?buyer=ann", "seq 4").await;
    let output = sale.node.command(&["events", "drop", "--follow"]).await;
    assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains("seq 4"), "{output:?}");
}
