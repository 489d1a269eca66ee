//! Exports and CSV: they hold everything, users' text stays text, and a part never looks like the whole.

use std::process::Output;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::support::{ITEM, Sale, until};

fn stdout(output: Output) -> String {
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

pub fn column(csv: &str, name: &str) -> Vec<String> {
    let mut reader = csv::Reader::from_reader(csv.as_bytes());
    let index = reader.headers().unwrap().iter().position(|header| header == name).unwrap();
    reader.records().map(|row| row.unwrap()[index].to_owned()).collect()
}

#[tokio::test]
async fn an_export_is_the_events_with_their_stored_bytes() {
    let sale = Sale::with_stock(5).await;
    sale.confirm(&sale.reserve("张三").await.held(), "pay-1").await.ok();

    let reply = sale.node.auditor().get(&sale.path("/export")).await;

    assert_eq!(reply.header("content-type"), "application/x-ndjson");
    let stored = sqlx::query_as("SELECT version, payload, personal FROM doorbuster.events ORDER BY seq");
    let stored: Vec<(i16, Vec<u8>, Vec<u8>)> = stored.fetch_all(&mut sale.database.connect().await).await.unwrap();
    let mut expected = sale.events().await;
    for (event, (version, payload, personal)) in expected.iter_mut().zip(stored) {
        (event["version"], event["payload"]) = (version.into(), BASE64_STANDARD.encode(payload).into());
        if !personal.is_empty() {
            event["personal"] = BASE64_STANDARD.encode(personal).into();
        }
    }
    assert_eq!(Vec::from_iter(reply.text.lines().map(|line| line.parse::<Value>().unwrap())), expected);
    assert_eq!(stdout(sale.node.command(&["export", "drop"]).await), reply.text);
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("drop.jsonl");
    stdout(sale.node.command(&["export", "drop", "--output", file.to_str().unwrap()]).await);
    assert_eq!(std::fs::read_to_string(file).unwrap(), reply.text);

    sale.node.buyer("ann").get(&sale.path("/export")).await.refused("forbidden");
    assert_eq!(sale.node.command(&["export", "nothing"]).await.status.code(), Some(1));
    let (mut socket, mut answer) = (tokio::net::TcpStream::connect(sale.node.address()).await.unwrap(), String::new());
    let old = format!("GET {} HTTP/1.0\r\nAuthorization: Bearer {}\r\n\r\n", sale.path("/export"), sale.node.keys.shop);
    socket.write_all(old.as_bytes()).await.unwrap();
    socket.read_to_string(&mut answer).await.unwrap();
    assert!(answer.contains("needs HTTP/1.1"), "{answer}");
    sale.audit().await;
}

#[tokio::test]
async fn an_export_of_a_damaged_log_names_the_seq_and_leaves_the_old_file() {
    let sale = Sale::with_stock(5).await;
    sale.reserve("ann").await.held();
    sale.audit().await;
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("drop.jsonl");
    std::fs::write(&file, "old").unwrap();
    let fails = async || {
        let output = sale.node.command(&["export", "drop", "--output", file.to_str().unwrap()]).await;
        assert_eq!(output.status.code(), Some(1), "{output:?}");
        assert!(String::from_utf8_lossy(&output.stderr).contains("at seq 2"), "{output:?}");
        assert_eq!(std::fs::read_to_string(&file).unwrap(), "old");
        assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 1);
    };

    // A wrong head shows only after the last page, when the body has begun.
    sale.database.execute("UPDATE doorbuster.streams SET hash = sha256(hash)").await.unwrap();
    assert!(sale.node.auditor().get(&sale.path("/export")).attempt().await.is_err(), "the body looks complete");
    fails().await;

    sale.database.rewrite_events("UPDATE events SET payload = 'x' WHERE seq = 2").await;
    assert_eq!(sale.node.auditor().get(&sale.path("/export")).await.refused("log_damaged")["seq"], 2);
    fails().await;
}

#[tokio::test]
async fn in_the_csv_users_text_is_never_a_formula_a_number_or_a_date() {
    let item = json!({"id": ITEM, "title": "=跑鞋, \"新\"", "price": 500, "stock": 50});
    let sale = Sale::with(0, json!({"items": [item]})).await;
    let buyers = [
        ("=1+1", "'=1+1"),
        ("+8613800000000", "'+8613800000000"),
        (" @SUM(A1)", "' @SUM(A1)"),
        ("a;=1+1", "a;'=1+1"),
        ("'quoted", "''quoted"),
        ("123456789012345678", "\t123456789012345678"),
        ("007", "\t007"),
        ("1E5", "\t1E5"),
        ("Mar-1", "\tMar-1"),
        ("1001", "1001"),
        ("张三", "张三"),
        ("mark", "mark"),
    ];
    for (buyer, _) in buyers {
        let hold = sale.reserve_for(buyer).await.held();
        if buyer == "张三" {
            sale.confirm(&hold, "4200001234202701150000000001").await.ok();
            sale.confirm(&hold, "again").await.refused("refund_required");
        }
    }

    let all = stdout(sale.node.command(&["orders", "drop"]).await);

    assert!(all.starts_with("\u{feff}id,") && all.ends_with("\r\n"), "{all}");
    assert_eq!(column(&all, "buyer"), buyers.map(|(_, cell)| cell));
    let paid = stdout(sale.node.command(&["orders", "drop", "--status", "confirmed"]).await);
    let cells = ["titles", "items", "total", "payment_ref"].map(|name| column(&paid, name).concat());
    assert_eq!(cells, ["'=跑鞋, \"新\"", "shoe x 1", "500", "\t4200001234202701150000000001"]);
    let csv = |query: &str| sale.node.shop().get(&format!("/v1/orders?{query}")).header("accept", "text/csv");
    assert_eq!(column(&csv("refund_due=true").await.text, "buyer"), ["张三"]);
    assert_eq!(csv("buyer=nobody").await.text.lines().count(), 1);
    csv("limit=5").await.invalid("CSV");
    assert_eq!(sale.node.command(&["orders", "drop", "--status", "paid"]).await.status.code(), Some(1));
    sale.audit().await;
}

#[tokio::test]
async fn a_long_csv_has_every_order_once_and_is_aborted_if_postgres_drops_it() {
    const ORDERS: usize = 60_000;
    let sale = Sale::with_stock(5).await;
    sale.audit().await;
    // Rows this wide fill every buffer on the way, so that an unread transfer stops before its end.
    let fill = format!(
        "INSERT INTO doorbuster.orders (stream, id, created_seq, seq, total, created_at, expires_at, status, buyer, lines)
         SELECT {}, gen_random_uuid(), n, n, 0, now(), now(), 'held', repeat('b', 255), json_build_array(
             json_build_object('item', 'shoe', 'title', repeat('t', 255), 'quantity', 1, 'price', 0))
         FROM generate_series(1, {ORDERS}) n",
        sale.stream_sql()
    );
    sale.database.execute(&fill).await.unwrap();

    let whole = stdout(sale.node.command(&["orders", "drop"]).await);
    assert!(column(&whole, "seq").into_iter().eq((1..=ORDERS).map(|seq| seq.to_string())));

    let fetching = "FROM pg_stat_activity WHERE datname = current_database() AND query LIKE 'FETCH%'";
    let count = format!("SELECT count(*) {fetching}");
    until("the cursor is freed", async || sale.database.number(&count).await == 0).await;
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let request = client.get(format!("http://{}/v1/orders", sale.node.address())).header("accept", "text/csv");
    let response = request.bearer_auth(&sale.node.keys.shop).send().await.unwrap();
    assert_eq!(sale.database.number(&format!("SELECT count(pg_terminate_backend(pid)) {fetching}")).await, 1);
    assert!(response.bytes().await.is_err(), "the body looks complete");
}
