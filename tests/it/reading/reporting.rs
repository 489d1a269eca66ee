//! What an analyst sees: the report and the SQL views agree with the sale, and their role can read nothing else.

use serde_json::{Value, json};
use sqlx::{AssertSqlSafe, Connection, PgConnection};

use crate::support::{ITEM, Sale, Stack, time};

const MANUAL: &str = include_str!("../../../docs/guide/reporting.md");
const GOLDEN: &str = include_str!("../../../src/events/schema/golden.jsonl");

/// All is taken at seq 3, some comes back at 4, and all is sold at 8.
async fn mixed_sale() -> Sale {
    let items =
        json!([{"id": ITEM, "title": "跑鞋", "price": 500, "stock": 3}, {"id": "sock", "price": 70, "stock": 1}]);
    let sale = Sale::with(0, json!({"items": items, "limit_per_buyer": 3})).await;
    let ann = sale.reserve("ann").lines(&[(ITEM, 2), ("sock", 1)]).await.held();
    let bob = sale.reserve("bob").await.held();
    sale.release(&bob).await.ok();
    sale.confirm(&ann, "pay-1").await.ok();
    sale.confirm(&bob, "late").await.refused("refund_required");
    let cat = sale.reserve("cat").await.held();
    sale.confirm(&cat, "pay-2").await.ok();
    sale
}

pub async fn rows(connection: &mut PgConnection, query: &str) -> Value {
    let sql = format!("SELECT json_agg(t) FROM ({}) t", query.trim().trim_end_matches(';'));
    sqlx::query_scalar(AssertSqlSafe(sql)).fetch_one(connection).await.unwrap()
}

pub fn pick<const N: usize>(figures: &Value, fields: [&str; N]) -> Value {
    fields.iter().map(|field| figures.pointer(&format!("/{field}")).unwrap().clone()).collect()
}

pub async fn assert_events_view_matches_the_api(connection: &mut PgConnection, sale: &Sale) {
    let query = format!("SELECT * FROM reporting.events WHERE activity = '{}' ORDER BY seq", sale.id);
    let (viewed, events) = (rows(connection, &query).await, sale.events().await);
    for (index, event) in events.iter().enumerate() {
        let fields = ["activity", "seq", "type", "hash", "data/buyer"];
        let fields = fields.iter().map(|field| format!("/{field}"));
        fields.for_each(|field| assert_eq!(viewed[index].pointer(&field), event.pointer(&field)));
        let same = sqlx::query_scalar::<_, bool>("SELECT $1::jsonb = $2::jsonb").bind(&viewed[index]["data"]);
        let same = same.bind(&event["data"]).fetch_one(&mut *connection).await.unwrap();
        assert!(same, "{} is not {event}", viewed[index]);
    }
}

#[tokio::test]
async fn the_report_gives_revenue_conversion_and_both_moments_of_selling_out() {
    let sale = mixed_sale().await;

    let report = sale.node.auditor().get(&sale.path("/report")).await.ok();

    let fields = ["revenue", "holds", "paid", "released", "rejected_payments", "sold", "all_taken/seq", "sold_out/seq"];
    assert_eq!(pick(&report, fields), json!([1570, 3, 2, 1, 1, 4, 3, 8]));
    assert_eq!(pick(&report["items"][0], fields), json!([1500, 3, 2, 1, 1, 3, 3, 8]));
    assert_eq!(pick(&report["items"][1], fields), json!([70, 1, 1, 0, 0, 1, 2, 5]));
    assert_eq!(report["conversion"], 2.0 / 3.0);
    let events = sale.events().await;
    let took = (time(&events[7]["at"]) - time(&events[0]["at"])).as_seconds_f64();
    assert!((report["sold_out"]["after_seconds"].as_f64().unwrap() - took).abs() < 1e-6);
    let seconds = report["per_second"].as_array().unwrap();
    assert_eq!(seconds.iter().map(|second| second["revenue"].as_u64().unwrap()).sum::<u64>(), 1570);

    let text = String::from_utf8(sale.node.command(&["report", "drop"]).await.stdout).unwrap();
    assert!(["1570 EUR", "66.7%", "跑鞋"].iter().all(|part| text.contains(part)), "{text}");
    let json = sale.node.command(&["report", "drop", "--json"]).await.stdout;
    assert_eq!(serde_json::from_slice::<Value>(&json).unwrap(), report);
    sale.node.buyer("ann").get(&sale.path("/report")).await.refused("forbidden");

    let untouched = sale.stack.sale(5, json!({"id": "quiet"})).await;
    let report = sale.node.shop().get(&untouched.path("/report")).await.ok();
    assert_eq!(pick(&report, ["conversion", "all_taken", "available", "per_second"]), json!([null, null, 5, []]));
    sale.audit().await;
}

#[tokio::test]
async fn the_manuals_role_runs_the_manuals_queries_and_can_touch_no_table() {
    let sale = mixed_sale().await;
    sale.audit().await;
    let blocks: Vec<_> = MANUAL.split("```sql").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
    let [grant, by_item, to_pay, growth, rejected] = blocks[..] else { panic!("an example is not tested") };
    sale.database.execute(&format!("{grant} ALTER ROLE analyst PASSWORD 'only-a-test'")).await.unwrap();
    let url = sale.database.url_through(sale.database.port());
    let options = url.parse::<sqlx::postgres::PgConnectOptions>().unwrap().username("analyst").password("only-a-test");
    let analyst = &mut PgConnection::connect_with(&options).await.unwrap();

    let revenue = json!([{"item": ITEM, "units": 3, "revenue": 1500}, {"item": "sock", "units": 1, "revenue": 70}]);
    assert_eq!(rows(analyst, by_item).await, revenue);
    assert!(rows(analyst, to_pay).await[0]["median"].is_string());
    assert_eq!(rows(analyst, growth).await.as_array().unwrap().last().unwrap()["so_far"], 1570);
    assert_eq!(rows(analyst, rejected).await, json!([{"cause": "released", "payments": 1}]));
    let totals = "SELECT seq, head_seq, (SELECT sum(sold) FROM reporting.stock) AS sold,
                  (SELECT sum(units_paid) FROM reporting.sales_per_second) AS units FROM reporting.activities";
    assert_eq!(rows(analyst, totals).await, json!([{"seq": 8, "head_seq": 8, "sold": 4, "units": 4}]));
    let refs = rows(analyst, "SELECT array_agg(payment_ref ORDER BY buyer) AS refs FROM reporting.orders").await;
    assert_eq!(refs[0]["refs"], json!(["pay-1", null, "pay-2"]));

    assert_events_view_matches_the_api(analyst, &sale).await;
    for view in ["quotas", "phases"] {
        assert_eq!(rows(analyst, &format!("SELECT count(*) FROM reporting.{view}")).await, json!([{"count": 0}]));
    }

    let tables = ["commits", "events", "orders", "streams", "layouts"].map(|table| format!("TABLE doorbuster.{table}"));
    let others = ["CREATE TABLE reporting.mine ()", "SELECT doorbuster.event_data(1, '', 1::smallint, '', '')"];
    for sql in tables.iter().map(String::as_str).chain(others) {
        let error = sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut *analyst).await.unwrap_err();
        assert!(error.to_string().contains("permission denied"), "{sql}: {error}");
    }
    assert!(sqlx::raw_sql("DELETE FROM reporting.stock").execute(analyst).await.is_err());
}

/// Compared by Postgres, to which `5` and `5.0` are equal.
async fn decodes_as(
    connection: &mut PgConnection,
    kind: &str,
    version: i16,
    hex: &str,
    personal: &str,
    data: &Value,
) -> sqlx::Result<()> {
    let query = sqlx::query_as(
        "SELECT data = $4, data FROM doorbuster.event_data(7, $1, $2, decode($3, 'hex'), decode($5, 'hex')) data",
    );
    let (same, found): (bool, Value) =
        query.bind(kind).bind(version).bind(hex).bind(data).bind(personal).fetch_one(connection).await?;
    assert!(same, "{found} is not {data}");
    Ok(())
}

#[tokio::test]
async fn sql_decodes_every_golden_event_and_names_one_that_is_cut_padded_or_unknown() {
    let stack = Stack::start().await;
    let connection = &mut stack.database.connect().await;
    for line in GOLDEN.lines() {
        let line: Value = serde_json::from_str(line).unwrap();
        let (kind, data) = (line["event"]["type"].as_str().unwrap(), &line["event"]["data"]);
        let (version, hex) = (line["version"].as_i64().unwrap() as i16, line["payload"].as_str().unwrap());
        let personal = line["personal"].as_str().unwrap_or_default();
        decodes_as(connection, kind, version, hex, personal, data).await.unwrap();
        for (version, hex) in [(version, &hex[..hex.len() - 2]), (version, &format!("{hex}00")), (99, hex)] {
            let error = decodes_as(connection, kind, version, hex, personal, data).await.unwrap_err();
            assert!(error.to_string().contains("at seq 7"), "{error}");
        }
    }
}

#[tokio::test]
async fn sql_decodes_every_kind_of_field_at_its_extremes() {
    let stack = Stack::start().await;
    let layout = "flags:*bool big:*u64 signed:*i64 real:*f64 times:*time short:hex16 long:hex32 maybe:*?text none:*u16";
    stack.database.execute(&format!("INSERT INTO doorbuster.layouts VALUES ('all/1', '{layout}')")).await.unwrap();
    let (big, signed) = (vec![250, 251, 65_536, u64::MAX], vec![0, -1, 126, i64::MIN, i64::MAX]);
    let (real, maybe) = (vec![0.0, -0.1, 0.001, 1e7, 1.0 / 3.0], vec![None, Some("\"é\\")]);
    let times = vec![0_i64, 1_500_000, 253_402_300_799_999_999];
    let value = (vec![true, false], &big, &signed, &real, times, [0xab_u8; 16], [0xfe_u8; 32], &maybe, vec![0_u16; 0]);
    let hex = hex::encode(bincode::encode_to_vec(value, bincode::config::standard()).unwrap());

    let data = json!({"flags": [true, false], "big": big, "signed": signed, "real": real, "maybe": maybe, "none": [],
        "times": ["1970-01-01T00:00:00Z", "1970-01-01T00:00:01.500Z", "9999-12-31T23:59:59.999999Z"],
        "short": "ab".repeat(16), "long": "fe".repeat(32)});
    decodes_as(&mut stack.database.connect().await, "all", 1, &hex, "", &data).await.unwrap();
}
