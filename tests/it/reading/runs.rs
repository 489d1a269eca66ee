//! A row of the log holds a run of events, and no reader can tell.

use serde_json::{Value, json};

use super::auditing::{assert_starts, first_finding, tamper};
use crate::selling::draws::{entered, open};
use crate::support::*;

/// A draw that serves 150 winners in one commit, and the first seq of a row that is in the middle of that commit.
async fn drawn() -> (Sale, usize) {
    let sale = entered(150, 150, json!({})).await;
    open(&sale).await;
    sale.until_counts(ITEM, [0, 150, 0]).await;
    sale.audit().await;
    let middle = "SELECT min(first_seq) FROM doorbuster.commits c
        WHERE 'reserved' = ALL(types) AND cardinality(types) > 20
            AND EXISTS (SELECT FROM doorbuster.commits WHERE xmin = c.xmin AND last_seq = c.first_seq - 1)
            AND EXISTS (SELECT FROM doorbuster.commits WHERE xmin = c.xmin AND first_seq = c.last_seq + 1)";
    let first = sale.database.number(middle).await as usize;
    (sale, first)
}

async fn listed(sale: &Sale, query: &str) -> Vec<Value> {
    sale.node.auditor().get(&sale.path(&format!("/events?{query}"))).await.ok()["events"].as_array().unwrap().clone()
}

#[tokio::test]
async fn a_commit_of_several_rows_is_read_from_any_seq_to_any_seq() {
    let (sale, first) = drawn().await;
    let all = sale.events().await;

    for (after, limit) in [(first - 1, 1), (first + 3, 5), (first - 2, 2), (first - 5, 80)] {
        for filter in ["", "&type=reserved"] {
            let page = listed(&sale, &format!("after={after}&limit={limit}{filter}")).await;
            assert_eq!(page, all[after..after + limit], "{limit} after {after}{filter}");
        }
        let in_sql = format!("SELECT sum(seq)::bigint FROM doorbuster.events_between(1, {after}, {})", after + limit);
        assert_eq!(sale.database.number(&in_sql).await as usize, (after + 1..=after + limit).sum::<usize>());
    }
    let inside = &all[first + 5];
    let reservation = inside["data"]["reservation"].as_str().unwrap();
    assert_eq!(listed(&sale, &format!("reservation={reservation}")).await, std::slice::from_ref(inside));
    let reported = format!(
        "SELECT seq FROM reporting.events WHERE data->>'reservation' = '{reservation}' AND hash = '{}'",
        inside["hash"].as_str().unwrap()
    );
    assert_eq!(sale.database.number(&reported).await, inside["seq"]);
    let outside = "SELECT pg_relation_size(reltoastrelid) FROM pg_class WHERE oid = 'doorbuster.commits'::regclass";
    assert_eq!(sale.database.number(outside).await, 0, "a row did not fit in its page");

    sale.node.restart().await;
    sale.until_counts(ITEM, [0, 150, 0]).await;
    sale.audit().await;
}

#[tokio::test]
async fn a_change_inside_a_row_and_a_malformed_row_are_found_at_their_seq() {
    let (sale, first) = drawn().await;
    tamper(&sale, "CREATE TABLE kept AS TABLE doorbuster.commits").await;

    for (change, offset, cause) in [
        ("payloads = set_byte(payloads, ends[10], get_byte(payloads, ends[10]) # 1)", 10, "its hash"),
        ("types[8] = 'expired'", 7, "its hash"),
        ("hashes = set_byte(hashes, 64, get_byte(hashes, 64) # 1)", 2, "its hash"),
        ("hashes = substr(hashes, 2)", 0, "its row does not have"),
        ("versions = versions[2:]", 0, "its row does not have"),
        ("types = '{}'", 0, "its row does not have"),
        ("types[3] = NULL", 0, "its row has a malformed array"),
        ("ends = ARRAY[ends, ends]", 0, "its row has a malformed array"),
        ("ends[1] = -1", 0, "the ends"),
        ("ends[3] = 1000000", 0, "the ends"),
        ("payloads = payloads || 'x'::bytea", 0, "the ends"),
        ("first_seq = first_seq - 1, last_seq = last_seq - 1", -1, "two rows hold it"),
        ("first_seq = first_seq + 1, last_seq = last_seq + 1", 0, "it is missing"),
    ] {
        tamper(&sale, &format!("UPDATE doorbuster.commits SET {change} WHERE first_seq = {first}")).await;

        let seq = first as i64 + offset;
        assert_starts(&first_finding(&sale, &["drop"]).await, &format!("chain {seq}: {cause}"));
        let export = sale.node.auditor().get(&sale.path("/export")).await;
        assert_eq!(export.refused("log_damaged")["seq"], seq, "{change}");

        tamper(&sale, "DELETE FROM doorbuster.commits; INSERT INTO doorbuster.commits TABLE kept").await;
    }
    sale.audit().await;
}
