//! No list, no page and no client who stops reading takes more than a bounded share of a node.

use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};

use crate::support::{Call, Caller, Sale, Stack, at_once, eventually, in_seconds};

const PAGE_BYTES: usize = 4 << 20;

fn unlimited() -> Value {
    json!({"limit_per_buyer": null, "rate_limits": null})
}

/// Items whose titles take twice their length in JSON.
fn items(count: usize, title_bytes: usize) -> Value {
    let item = |n| json!({"id": format!("item-{n}"), "title": "\"".repeat(title_bytes), "price": 1, "stock": 10_000});
    (0..count).map(item).collect()
}

async fn make_holds(reserve: Call, count: usize) {
    let send = async |call: Call| assert_eq!(call.await.status, 201);
    stream::repeat(reserve).take(count).for_each_concurrent(32, send).await;
}

/// Asks on a connection of its own, and reads only until the reply has one of `marks`.
async fn stall(sale: &Sale, path: &str, credential: &str, accept: &str, marks: &[&str]) -> TcpStream {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_recv_buffer_size(4_096).unwrap();
    let mut socket = socket.connect(sale.node.address().parse().unwrap()).await.unwrap();
    let headers = format!("host: node\r\nauthorization: Bearer {credential}\r\naccept: {accept}");
    socket.write_all(format!("GET {path} HTTP/1.1\r\n{headers}\r\n\r\n").as_bytes()).await.unwrap();
    let mut start = Vec::with_capacity(1_024);
    while !marks.iter().any(|mark| String::from_utf8_lossy(&start).contains(mark)) {
        let is_open = socket.read_buf(&mut start).await.unwrap() > 0;
        assert!(is_open && !start.starts_with(b"HTTP/1.1 5"), "{}", String::from_utf8_lossy(&start));
    }
    socket
}

/// The elements of `list` on each page of `path`, which has a query. No page may be over the limit.
async fn pages(caller: &Caller, path: &str, list: &str) -> Vec<Vec<Value>> {
    let mut pages = Vec::new();
    let mut next = path.to_owned();
    loop {
        let reply = caller.get(&next).await;
        assert!(reply.text.len() <= PAGE_BYTES, "{next} gave {} bytes", reply.text.len());
        let page = reply.ok();
        pages.push(page[list].as_array().unwrap().clone());
        next = match (page["next_cursor"].as_str(), page["next_after"].as_u64()) {
            (Some(cursor), _) => format!("{path}&cursor={cursor}"),
            (_, Some(after)) => format!("{path}&after={after}"),
            _ => return pages,
        };
    }
}

fn column(pages: &[Vec<Value>], field: &str) -> Vec<Value> {
    pages.iter().flatten().map(|element| element[field].clone()).collect()
}

/// The node's own audit. That of the tests would take long over this much JSON.
async fn audit(sale: &Sale) {
    assert_eq!(sale.node.auditor().get(&sale.path("/audit")).await.ok()["findings"], json!([]));
}

#[tokio::test]
async fn a_buyer_with_20_000_ended_holds_gets_pages_and_400_unread_lists_cost_little() {
    const HOLDS: usize = 20_000;
    let sale = Sale::with(1_000_000, unlimited()).await;
    make_holds(sale.reserve_for("ann"), HOLDS).await;
    assert_eq!(sale.admin("/release-holds", json!({})).key("all").await.ok()["released"], HOLDS);
    let token = String::from_utf8(sale.node.command(&["token", "ann"]).await.stdout).unwrap();
    let before = sale.node.memory_mb("VmRSS");

    let mut unread = Vec::new();
    for query in ["", "?limit=10000"].repeat(200) {
        let path = sale.path(&format!("/reservations{query}"));
        unread.push(stall(&sale, &path, token.trim(), "*/*", &["HTTP/1.1 200", "HTTP/1.1 429"]).await);
    }

    let peak = sale.node.memory_mb("VmHWM");
    println!("resident memory went from {before} MB to a peak of {peak} MB");
    assert!(peak < before + 200);
    let path = sale.path("/reservations?buyer=ann");
    assert_eq!(sale.node.shop().get(&path).await.ok()["reservations"].as_array().unwrap().len(), 100);
    let listed = pages(&sale.node.shop(), &format!("{path}&limit=10000"), "reservations").await;
    let ids: std::collections::HashSet<_> = column(&listed, "id").into_iter().collect();
    assert_eq!((listed.len(), ids.len()), (20, HOLDS));
    sale.node.shop().get(&format!("{path}&cursor=100")).await.invalid("cursor");
    audit(&sale).await;
}

#[tokio::test]
async fn after_500_edits_of_1_000_items_stalled_readers_cost_little_and_refuse_no_other_activity() {
    let sale = Sale::with(0, json!({"items": items(1_000, 40)})).await;
    for number in 0..500 {
        assert_eq!(sale.edit(json!({"title": format!("edit {number}")})).await.status, 200);
    }
    let key = &sale.node.keys.auditor;
    let before = sale.node.memory_mb("VmRSS");

    let mut stalled = Vec::new();
    for query in ["", "?type=edited"].repeat(16) {
        let path = sale.path(&format!("/events{query}"));
        stalled.push(stall(&sale, &path, key, "text/event-stream", &["data:"]).await);
    }

    let peak = sale.node.memory_mb("VmHWM");
    println!("resident memory went from {before} MB to a peak of {peak} MB");
    assert!(peak < before + 200);
    stalled.clear();
    let created = pages(&sale.node.auditor(), &sale.path("/events?limit=10000&type=created"), "events").await;
    assert_eq!(column(&created, "seq"), [1]);
    for filter in ["", "&type=edited"] {
        let reply = sale.node.auditor().get(&sale.path(&format!("/events?limit=10000&after=1{filter}"))).await;
        let count = reply.body["events"].as_array().unwrap().len();
        assert!(count > 1 && reply.text.len() <= PAGE_BYTES, "{count} events in {} bytes", reply.text.len());
        assert_eq!(reply.body["events"][count - 1]["seq"], count + 1);
        assert_eq!(reply.body["next_after"], count + 1);
    }

    for _ in 0..6 {
        stalled.push(stall(&sale, &sale.path("/export"), key, "*/*", &["HTTP/1.1 200"]).await);
    }
    sale.node.auditor().get(&sale.path("/export")).await.refused("overloaded");
    let other = sale.stack.sale(1, json!({"id": "other"})).await;
    for route in ["/export", "/report", "/replay"] {
        assert_eq!(sale.node.auditor().get(&other.path(route)).await.status, 200, "{route}");
    }
    stalled.clear();
    assert_eq!(sale.node.auditor().get(&sale.path("/replay")).await.ok()["seq"], 501);
    audit(&sale).await;
}

#[tokio::test]
async fn lists_of_large_activities_and_orders_are_cut_into_pages_and_lose_nothing() {
    let stack = Stack::start().await;
    let ids = Vec::from_iter((0..8).map(|n| format!("large-{n}")));
    for id in &ids {
        stack.sale(0, json!({"id": id, "listed": true, "items": items(1_000, 255)})).await;
    }
    let sale = stack.sale(0, json!({"limit_per_buyer": null, "rate_limits": null, "items": items(50, 255)})).await;
    let basket = Vec::from_iter((0..50).map(|n| json!({"item": format!("item-{n}")})));
    make_holds(sale.reserve_for("ann").with("lines", basket), 160).await;

    let shop = stack.node.shop();
    let all = pages(&shop, "/v1/activities?limit=100", "activities").await;
    assert_eq!(column(&all, "id")[1..], ids);
    let public = eventually("all are listed", async || {
        let listed = pages(&stack.node.anyone(), "/v1/activities?limit=100", "activities").await;
        (column(&listed, "id") == ids).then_some(listed)
    });
    assert_eq!((all.len(), public.await.len()), (2, 2));

    let orders = pages(&shop, "/v1/orders?activity=drop&min_seq=161&limit=10000", "orders").await;
    let reservations = pages(&shop, &sale.path("/reservations?buyer=ann&limit=1000"), "reservations").await;
    assert_eq!((orders.len(), reservations.len(), column(&orders, "id").len()), (2, 3, 160));
    assert_eq!(column(&orders, "id"), column(&reservations, "id"));
    audit(&sale).await;
}

#[tokio::test]
async fn a_buyers_entries_come_in_pages_and_their_reads_are_rate_limited() {
    let sale = Sale::with(5, json!({"admission": "draw", "opens_at": in_seconds(3_600)})).await;
    let ann = sale.node.buyer("ann");
    let mut made = Vec::new();
    for _ in 0..3 {
        let id = sale.enter("ann").await.expect(201)["id"].clone();
        ann.delete(&sale.path(&format!("/entries/{}", id.as_str().unwrap()))).await.ok();
        made.push(id);
    }
    let listed = pages(&ann, &sale.path("/entries?limit=2"), "entries").await;
    assert_eq!((listed.len(), column(&listed, "id")), (2, made));

    for route in ["/entries", "/reservations"] {
        let refusal = eventually("a read is refused", async || {
            let replies = at_once(std::iter::repeat_n(ann.get(&sale.path(route)), 30)).await;
            replies.into_iter().find(|reply| reply.status != 200)
        });
        assert_eq!(refusal.await.refused("rate_limited")["limit"], "read");
    }

    sale.node.buyer("bob").get(&sale.path("/entries")).await.ok();
    sale.node.shop().get(&sale.path("/entries?buyer=ann")).await.ok();
    sale.enter("ann").await.expect(201);
    sale.audit().await;
}
