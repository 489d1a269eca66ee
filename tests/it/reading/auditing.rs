//! The audit finds what was tampered with, names the place, and raises no false alarm.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use redis::cmd;
use serde_json::{Value, json};

use crate::reading::log::hash_sql;
use crate::support::*;

/// Seq 1 creates, 2 to 4 reserve, 5 confirms, 6 releases, 7 rejects a payment.
async fn mixed_sale(flags: &[&str]) -> Sale {
    let sale = Stack::with_flags(flags).await.sale(3, json!({})).await;
    let (paid, dropped) = (sale.reserve("ann").key("k").await.held(), sale.reserve("bob").await.held());
    sale.reserve("猫").await.held();
    sale.confirm(&paid, "pay-1").await.ok();
    sale.release(&dropped).await.ok();
    sale.confirm(&dropped, "pay-2").await.refused("refund_required");
    sale.audit().await;
    sale
}

/// The first finding of `doorbuster audit ARGUMENTS`, as `place seq: difference`.
pub async fn first_finding(sale: &Sale, arguments: &[&str]) -> String {
    let ran = sale.node.command(&[&["audit", "--json"], arguments].concat()).await;
    assert_eq!(ran.status.code(), Some(1), "{ran:?}");
    let finding = &serde_json::from_slice::<Value>(&ran.stdout).unwrap()["findings"][0];
    format!("{} {}: {}", finding["place"].as_str().unwrap(), finding["seq"], finding["difference"].as_str().unwrap())
}

/// Runs SQL as a superuser who has switched the log's triggers off.
pub async fn tamper(sale: &Sale, sql: &str) {
    sale.database.execute(&format!("SET session_replication_role = replica; {sql}")).await.unwrap();
}

#[track_caller]
pub fn assert_starts(text: &str, start: &str) {
    assert!(text.starts_with(start), "{text:?} should start with {start:?}");
}

#[tokio::test]
async fn an_event_altered_removed_swapped_or_appended_in_the_database_is_found_at_its_seq() {
    let sale = mixed_sale(&[]).await;
    sale.database.rewrite_events("CREATE TABLE kept AS TABLE events").await;
    let swap = "DELETE FROM events WHERE seq IN (3, 4);
        INSERT INTO events SELECT stream, 7 - seq, at, version, type, payload, hash FROM kept
        WHERE seq IN (3, 4)";
    for (sql, expected) in [
        ("UPDATE events SET payload = overlay(payload PLACING 'eve' FROM 18) WHERE seq = 3", "chain 3: its hash"),
        ("DELETE FROM events WHERE seq = 4", "chain 4: it is missing"),
        ("DELETE FROM events WHERE seq = 7", "chain 7: it is missing"),
        (swap, "chain 3: its hash"),
        (
            "INSERT INTO events SELECT stream, 8, at, version, type, payload, hash FROM kept WHERE seq = 7",
            "chain 8: it is past the stream's head",
        ),
    ] {
        sale.database.rewrite_events(sql).await;
        assert_starts(&first_finding(&sale, &["drop"]).await, expected);
        sale.database.rewrite_events("DELETE FROM events; INSERT INTO events TABLE kept").await;
    }
    sale.audit().await;
}

#[tokio::test]
async fn an_export_is_checked_with_no_node_and_every_edit_is_found_at_its_line() {
    let sale = mixed_sale(&[]).await;
    let export = String::from_utf8(sale.node.command(&["export", "drop"]).await.stdout).unwrap();
    let hash =
        |seq: usize| serde_json::from_str::<Value>(export.lines().nth(seq - 1).unwrap()).unwrap()["hash"].clone();
    let (head, earlier) = (hash(7), hash(4));
    let (head, earlier) = (head.as_str().unwrap(), earlier.as_str().unwrap());
    sale.node.terminate().await;
    let file = tempfile::NamedTempFile::new().unwrap();
    let path = file.path().to_str().unwrap();

    std::fs::write(path, format!("\u{feff}{}\r\n", export.replace('\n', "\r\n"))).unwrap();
    let ran = sale.node.command(&["audit", "--file", path, "--head", head, "--passes", earlier]).await;
    assert!(ran.status.success(), "{ran:?}");
    assert_starts(&first_finding(&sale, &["--file", path, "--head", earlier]).await, "chain 5: line 5: it comes after");

    type Edit = fn(&mut Vec<String>);
    let edits: [(Edit, _); _] = [
        (|lines| lines[2] = lines[2].replace("bob", "eve"), r#"chain 3: line 3: data.buyer is "eve""#),
        (|lines| lines[2] = with_another_buyer(&lines[2]), "chain 3: line 3: its hash"),
        (|lines| lines[2] = lines[2].replace(r#""data":{"#, r#""data":{"buyer":"eve","#), "chain 3: line 3"),
        (|lines| drop(lines.remove(3)), "chain 4: line 4: it is missing"),
        (|lines| lines.swap(2, 3), "chain 3: line 3: it is missing, and seq 4"),
        (|lines| lines.push(lines[6].replace(r#""seq":7"#, r#""seq":8"#)), "chain 8: line 8"),
        (|lines| lines[6].truncate(40), "chain 7: line 7: it is not an event"),
        (|lines| lines.clear(), "chain 1: the file has no events"),
    ];
    for (edit, expected) in edits {
        let mut lines = export.lines().map(String::from).collect();
        edit(&mut lines);
        std::fs::write(path, lines.join("\n")).unwrap();
        assert_starts(&first_finding(&sale, &["--file", path]).await, expected);
    }

    std::fs::write(path, Vec::from_iter(export.lines().take(5)).join("\n")).unwrap();
    assert!(sale.node.command(&["audit", "--file", path]).await.status.success());
    assert_starts(&first_finding(&sale, &["--file", path, "--head", head]).await, "chain 6: the file ends without");
}

/// Makes Bob's line Eve's, in both its forms.
fn with_another_buyer(line: &str) -> String {
    let mut line: Value = serde_json::from_str(&line.replace("bob", "eve")).unwrap();
    let mut payload = BASE64_STANDARD.decode(line["payload"].as_str().unwrap()).unwrap();
    payload[17..20].copy_from_slice(b"eve");
    line["payload"] = BASE64_STANDARD.encode(payload).into();
    line.to_string()
}

#[tokio::test]
async fn an_altered_row_is_found_and_a_rebuild_gives_back_the_rows_that_there_were() {
    let sale = mixed_sale(&[]).await;
    let rows = async || {
        let tables = ["activities", "stock", "orders", "payments", "cursors"];
        futures_util::future::join_all(tables.map(|table| sale.database.rows(table))).await
    };
    let live = rows().await;
    for (sql, place, difference) in [
        ("UPDATE doorbuster.orders SET status = 'held' WHERE buyer = 'ann'", 5, r#"status is "held""#),
        ("UPDATE doorbuster.orders SET lines = '[]' WHERE buyer = '猫'", 4, "lines is []"),
        ("DELETE FROM doorbuster.orders WHERE buyer = 'bob'", 7, "has no row"),
        ("UPDATE doorbuster.payments SET amount = 1 WHERE payment_ref = 'pay-1'", 5, "amount is Some(1)"),
        ("UPDATE doorbuster.stock SET sold = 2", 7, "item:shoe:sold is 2, and the log says 1"),
        ("UPDATE doorbuster.orders SET phase = 'wave' WHERE buyer = '猫'", 4, r#"phase is Some("wave")"#),
        (r#"UPDATE doorbuster.orders SET metadata = '{"a":"b"}' WHERE buyer = '猫'"#, 4, "metadata is not"),
        ("UPDATE doorbuster.activities SET quotas = '[1]'", 7, "quotas is"),
        ("UPDATE doorbuster.activities SET currency = 'USD'", 7, "currency is USD"),
    ] {
        tamper(&sale, sql).await;
        let finding = first_finding(&sale, &["drop"]).await;
        assert!(finding.starts_with(&format!("projections {place}")) && finding.contains(difference), "{finding}");

        assert!(sale.node.command(&["rebuild", "drop"]).await.status.success());
        assert_eq!(rows().await, live);
    }
    sale.audit().await;
}

async fn miscount_in_the_mirror(sale: &Sale) {
    until("the mirror is at the head", async || {
        sale.redis.hash(&sale.mirror_key().await).await.get("seq").is_some_and(|seq| seq == "7")
    })
    .await;
    sale.redis.query::<()>(cmd("HSET").arg(sale.mirror_key().await).arg("item:shoe:held").arg(9)).await;
}

#[tokio::test]
async fn an_altered_count_in_the_mirror_is_found_and_a_rebuild_mends_it() {
    let sale = mixed_sale(&[]).await;
    miscount_in_the_mirror(&sale).await;
    assert_eq!(first_finding(&sale, &["drop"]).await, "mirror 7: item:shoe:held is 9, and the log says 1");

    sale.node.auditor().post(&sale.path("/rebuild"), json!({})).await.refused("forbidden");
    sale.node.admin().post(&sale.path("/rebuild"), json!({})).await.ok();
    assert_eq!(sale.redis.hash(&sale.mirror_key().await).await["item:shoe:held"], "1");
    sale.audit().await;
}

#[tokio::test]
async fn faults_in_a_log_whose_chain_is_valid_are_found() {
    // The id in a personal part follows a byte that says that the part is there, its salt, and two more bytes.
    let [eve, ann] = ["eve", "ann"].map(|buyer| format!("overlay(personal PLACING '{buyer}' FROM 20)"));
    let another_hold = (3, "overlay(payload PLACING 'x' FROM 1)", &*eve);
    let second_of_anns = (3, "overlay(payload PLACING 'y' FROM 1)", &*ann);
    for (forged, expected) in [
        (vec![another_hold, second_of_anns], "rules 9: shoe is oversold"),
        (vec![second_of_anns], r#"rules 8: "ann" has 2 units, and limit_per_buyer is 1"#),
        (vec![(6, "payload", "personal")], "rules 8: reservation"),
    ] {
        let sale = mixed_sale(&[]).await;
        sale.node.terminate().await;
        for (like, payload, personal) in forged {
            let append = format!(
                "WITH event AS (
                    SELECT stream, head.seq + 1 AS seq, now() AS at, version, type, {personal} AS personal,
                        overlay({payload} PLACING sha256(substr({personal}, 2)) FROM length(payload) - 31) AS payload,
                        head.hash AS previous, activity
                    FROM events JOIN doorbuster.streams AS head USING (stream) WHERE events.seq = {like}
                ), appended AS (
                    INSERT INTO events SELECT stream, seq, at, version, type, payload, {}, personal FROM event
                    RETURNING *
                )
                UPDATE doorbuster.streams SET (seq, hash) = (SELECT seq, hash FROM appended), resting = true",
                hash_sql()
            );
            sale.database.rewrite_events(&append).await;
        }
        sale.node.start().await;
        assert_starts(&first_finding(&sale, &["drop"]).await, expected);
    }
}

#[tokio::test]
async fn audits_and_rebuilds_in_mid_rush_raise_no_alarm_and_readers_never_see_fewer_orders() {
    let sale = Sale::with_stock(Rush::STOCK).await;
    let rush = Rush::on(&sale, 8);
    let mut most = 0;
    for _ in 0..3 {
        rush.wins(100).await;
        let verdict = sale.node.auditor().get(&sale.path("/audit")).await.ok();
        assert_eq!(verdict["findings"], json!([]));
        assert!(verdict["compared"]["actors"].is_u64() && verdict["compared"]["projections"].is_u64());

        let rebuild = tokio::spawn(sale.node.admin().post(&sale.path("/rebuild"), json!({})).into_future());
        while !rebuild.is_finished() {
            let orders = sale.database.number("SELECT count(*) FROM doorbuster.orders").await;
            assert!(orders >= most);
            most = orders;
        }
        rebuild.await.unwrap().ok();
    }
    rush.stop_unharmed().await;
    sale.audit().await;
}

#[tokio::test]
async fn by_itself_a_node_repairs_the_mirror_reports_a_row_and_stops_only_a_damaged_activity() {
    let sale = mixed_sale(&["--reconcile-seconds", "1"]).await;
    miscount_in_the_mirror(&sale).await;
    tamper(&sale, "UPDATE doorbuster.orders SET total = 1 WHERE buyer = 'ann'").await;

    until("the row is reported", async || sale.node.log().contains("total is 1, and the log says 500")).await;
    until("the mirror is repaired", async || {
        sale.redis.hash(&sale.mirror_key().await).await.get("item:shoe:held") == Some(&"1".into())
    })
    .await;
    let metrics = sale.node.auditor().get("/metrics").await.text;
    let raised =
        metrics.lines().find(|line| line.starts_with(r#"doorbuster_audit_findings_total{place="projections"}"#));
    assert!(!raised.unwrap().ends_with(" 0"), "{metrics}");

    let other = sale.stack.sale(1, json!({"id": "other"})).await;
    sale.database.rewrite_events("DELETE FROM events WHERE seq = 4").await;
    until("the activity has stopped", async || sale.node.anyone().get(&sale.path("")).await.text.contains("seq 4"))
        .await;
    sale.reserve("dan").await.refused("unavailable");
    sale.node.admin().post(&sale.path("/rebuild"), json!({})).await.refused("log_damaged");
    other.reserve("dan").await.held();
    other.audit().await;
}

#[tokio::test]
async fn a_row_past_the_head_stops_its_activity_at_the_next_load() {
    let sale = mixed_sale(&[]).await;
    let append = "INSERT INTO events
        SELECT stream, 50, at, version, type, payload, hash FROM events WHERE seq = 7";
    sale.database.rewrite_events(append).await;
    sale.node.restart().await;
    assert!(sale.reserve("dan").await.refused("unavailable")["detail"].as_str().unwrap().contains("seq 50"));
}

#[tokio::test]
async fn a_purge_takes_only_a_closed_activity_and_keeps_its_id_and_last_hash() {
    let stack = Stack::start().await;
    let other = stack.sale(1, json!({"id": "other"})).await;
    let sale = stack.sale(2, json!({"closes_at": in_seconds(4)})).await;
    let hold = sale.reserve("ann").await.held();
    let purge = || sale.node.admin().delete(&sale.path(""));
    other.audit().await;
    tamper(&other, "UPDATE doorbuster.activities SET closes_at = '2020-01-01Z' WHERE stream = 1").await;
    other.node.admin().delete(&other.path("")).await.refused("not_closed");
    other.node.admin().post(&other.path("/rebuild"), json!({})).await.ok();
    sale.until_state("closed").await;
    purge().await.refused("not_closed");
    sale.confirm(&hold, "pay-1").await.ok();
    let kept = json!({"id": "drop", "seq": 3, "hash": sale.events().await[2]["hash"]});

    purge().by(sale.node.shop()).await.refused("forbidden");
    assert_eq!(purge().await.ok(), kept);

    sale.node.anyone().get(&sale.path("")).await.refused("not_found");
    sale.node.restart().await;
    assert_eq!(purge().await.ok(), kept);
    sale.node.admin().post("/v1/activities", activity(2, json!({}))).await.refused("activity_exists");
    for table in ["commits", "orders", "payments", "stock", "activities", "cursors"] {
        let left = format!("SELECT count(*) FROM doorbuster.{table} WHERE stream = {}", sale.stream_sql());
        assert_eq!(sale.database.number(&left).await, 0, "{table}");
    }
    other.audit().await;
}

#[tokio::test]
async fn periodic_audits_go_on_under_a_steady_load_and_export_their_age() {
    let sale = Stack::with_flags(&["--reconcile-seconds", "1"]).await.sale(Rush::STOCK, json!({})).await;
    let buyers = Rush::on(&sale, 1);
    buyers.wins(100).await;
    let before = sale.metric("audits_total").await;

    until("an audit has run", async || sale.metric("audits_total").await > before).await;

    until("its age is exported", async || sale.metric("audit_age_seconds").await < 3.0).await;
    buyers.stop_unharmed().await;
    sale.audit().await;
}
