//! What the orders, the views, the report and the past show of changed holds, quotas, phases, codes and metadata.

use serde_json::{Value, json};

use super::reporting::{assert_events_view_matches_the_api, pick, rows};
use super::transfers::column;
use crate::support::{Sale, eventually, in_seconds, time, until};

async fn get(sale: &Sale, rest: &str) -> Value {
    sale.node.auditor().get(&sale.path(rest)).await.ok()
}

/// The rows of a query, each as a list of its columns, once the projections have caught up.
async fn viewed(sale: &Sale, columns: &str, rest: &str) -> Value {
    sale.audit().await;
    let query = format!("SELECT json_build_array({columns}) AS cells FROM reporting.{rest}");
    let found = rows(&mut sale.database.connect().await, &query).await;
    found.as_array().into_iter().flatten().map(|row| row["cells"].clone()).collect()
}

async fn assert_a_rebuild_gives_the_same_rows(sale: &Sale) {
    sale.audit().await;
    let tables = ["activities", "stock", "orders", "payments", "refunds"];
    let all = async || futures_util::future::join_all(tables.map(|table| sale.database.rows(table))).await;
    let followed = all().await;
    sale.admin("/rebuild", json!({})).await.ok();
    assert_eq!(all().await, followed);
}

/// Waits for a phase to begin, and returns its event.
async fn begun(sale: &Sale, phase: &str) -> Value {
    let find = async || sale.events_of_type("phase_began").await.into_iter().find(|it| it["data"]["phase"] == phase);
    eventually(&format!("{phase} has begun"), find).await
}

/// Moves a phase's start to now.
async fn begin(sale: &Sale, phase: &str) -> Value {
    sale.edit(json!({"phases": [{"id": phase, "starts_at": in_seconds(0)}]})).await.ok();
    begun(sale, phase).await
}

/// The timeline's changes, each as its subject and what that became.
async fn changes(sale: &Sale) -> Vec<String> {
    let timeline = get(sale, "/timeline?buyer=ann").await;
    let describe = |change: &Value| {
        let words = ["item", "became", "phase"].map(|field| change[field].as_str());
        Vec::from_iter(words.into_iter().flatten()).join(" ")
    };
    timeline["changes"].as_array().unwrap().iter().map(describe).collect()
}

fn sizes() -> Value {
    json!([{"id": "s", "title": "Small", "price": 100, "stock": 1}, {"id": "l", "title": "Large", "price": 150, "stock": 3}])
}

#[tokio::test]
async fn an_order_follows_its_changes_and_is_paid_at_its_new_total() {
    let sale = Sale::with(0, json!({"items": sizes(), "limit_per_buyer": 2})).await;
    let ann = sale.reserve("ann").lines(&[("s", 1)]).await.held();
    // The order's row is written before it changes. The rebuild will have both in one page.
    sale.audit().await;
    sale.edit(json!({"items": [{"id": "l", "title": "Extra \"large\""}]})).await.ok();
    sale.change(&ann, &[("l", 1)]).await.held();
    sale.change(&ann, &[("l", 2)]).await.held();
    sale.edit(json!({"items": [{"id": "l", "title": "Too late"}]})).await.ok();
    sale.confirm(&ann, "old total").with("amount", 100).await.refused("underpaid");
    sale.confirm(&ann, "the rest").with("amount", 200).await.ok();

    let order = &sale.order_pages("").await[0][0];
    assert_eq!(order["lines"], json!([{"item": "l", "title": "Extra \"large\"", "quantity": 2, "price": 150}]));
    assert_eq!(pick(order, ["status", "total", "received"]), json!(["confirmed", 300, 300]));
    assert!(order.get("phase").or(order.get("metadata")).is_none(), "{order}");
    assert_eq!(viewed(&sale, "item, quantity, total", "order_lines").await, json!([["l", 2, 300]]));
    assert_eq!(viewed(&sale, "units_paid, revenue, received", "sales_per_second").await, json!([[2, 300, 300]]));
    assert_eq!(viewed(&sale, "phase IS NULL, metadata IS NULL", "orders").await, json!([[true, true]]));

    let report = get(&sale, "/report").await;
    let fields = ["holds", "paid", "revenue", "received", "available", "held", "sold"];
    assert_eq!(pick(&report, fields), json!([1, 1, 300, 300, 2, 0, 2]));
    assert_eq!(pick(&report["items"][0], fields), json!([0, 0, 0, 0, 1, 0, 0]));
    assert_eq!(pick(&report["items"][1], fields), json!([1, 1, 300, 300, 1, 0, 2]));
    assert_eq!(changes(&sale).await, ["open", "s all_held", "s available"]);
    assert_eq!(pick(&get(&sale, "/replay?at_seq=4").await, ["items/0/held", "items/1/held"]), json!([0, 1]));
    assert_a_rebuild_gives_the_same_rows(&sale).await;
}

#[tokio::test]
async fn an_order_has_its_phase_and_its_metadata_as_text_and_never_its_codes() {
    let items = json!([{"id": "shoe", "price": 500, "stock": 5, "codes": "generated"}]);
    let sale = Sale::with(0, json!({"items": items, "phases": [{"id": "007", "starts_at": in_seconds(0)}]})).await;
    let metadata = json!({"=cart": "a;=1+1", "note": "安, \"gift\""});
    let hold = sale.reserve_for("ann").with("metadata", metadata.clone()).await.held();
    let paid = sale.confirm(&hold, "pay-1").await.ok();
    let code = paid["lines"][0]["codes"][0].as_str().unwrap();

    let order = &sale.order_pages("").await[0][0];
    let csv = sale.node.shop().get("/v1/orders").header("accept", "text/csv").await.text;

    assert_eq!(pick(order, ["phase", "metadata"]), json!(["007", metadata]));
    assert_eq!(viewed(&sale, "phase, metadata", "orders").await, json!([["007", metadata]]));
    assert_eq!(column(&csv, "phase"), ["\t007"]);
    assert_eq!(column(&csv, "metadata"), [concat!("\t", r#"{"=cart":"a;'=1+1","note":"安, \"gift\""}"#)]);
    let as_shop = sale.node.shop().get("/v1/orders").await.text;
    for shown in [as_shop, csv, sale.database.rows("orders").await.concat()] {
        assert!(shown.contains("ann") && !shown.contains(code), "{shown}");
    }
    assert_a_rebuild_gives_the_same_rows(&sale).await;
}

#[tokio::test]
async fn a_sale_is_sold_out_when_its_quota_is_although_its_items_have_stock() {
    let items = Value::from_iter(["adult", "student", "vip"].map(|id| json!({"id": id, "price": 10, "stock": 9})));
    let quotas = json!([
        {"id": "hall", "size": 2, "items": ["adult", "student", "vip"]}, {"id": "box", "size": 1, "items": ["vip"]}]);
    let sale = Sale::with(0, json!({"items": items, "quotas": quotas})).await;
    let ann = sale.reserve("ann").lines(&[("vip", 1)]).await.held();
    sale.confirm(&ann, "pay-1").await.ok();
    let bob = sale.reserve("bob").lines(&[("adult", 1)]).await.held();
    let counts = async || viewed(&sale, "quota, items, size, available, held, sold", "quotas ORDER BY quota").await;
    let hall = ["adult", "student", "vip"];
    assert_eq!(counts().await, json!([["box", ["vip"], 1, 0, 0, 1], ["hall", hall, 2, 0, 1, 1]]));
    sale.confirm(&bob, "pay-2").await.ok();

    let report = get(&sale, "/report").await;
    let moments = |figures: &Value| pick(figures, ["all_taken/seq", "sold_out/seq"]);
    let places = ["", "/items/0", "/items/1", "/items/2", "/quotas/0", "/quotas/1"];
    let found = places.map(|place| moments(report.pointer(place).unwrap()));
    assert_eq!(json!(found), json!([[4, 5], [4, 5], [4, 5], [2, 3], [4, 5], [2, 3]]));
    let fields = ["items/1/availability", "items/1/available", "items/1/obtainable", "quotas/0/held"];
    assert_eq!(pick(&get(&sale, "/replay?at_seq=4").await, fields), json!(["all_held", 9, 0, 1]));

    sale.edit(json!({"quotas": [{"id": "hall", "size": 5}, {"id": "box", "remove": true}]})).await.ok();
    assert_eq!(counts().await, json!([["hall", hall, 5, 3, 0, 2]]));
    let report = get(&sale, "/report").await;
    assert_eq!(pick(&report["quotas"][0], ["id", "stock", "available", "sold_out/seq"]), json!(["hall", 5, 3, 5]));
    assert_eq!(
        changes(&sale).await.join(", "),
        "open, vip all_held, vip sold_out, adult all_held, student all_held, adult sold_out, student sold_out, \
         adult available, student available, vip available"
    );
    assert_a_rebuild_gives_the_same_rows(&sale).await;
}

#[tokio::test]
async fn what_is_off_sale_neither_sells_a_sale_out_nor_keeps_it_from_selling_out() {
    let sale = Sale::with(0, json!({"items": sizes()})).await;
    sale.edit(json!({"items": [{"id": "s", "on_sale": false}, {"id": "l", "on_sale": false}]})).await.ok();
    assert_eq!(get(&sale, "/report").await["all_taken"], Value::Null);

    sale.edit(json!({"items": [{"id": "s", "on_sale": true}]})).await.ok();
    sale.confirm(&sale.reserve("ann").lines(&[("s", 1)]).await.held(), "pay-1").await.ok();

    let fields = ["all_taken/seq", "sold_out/seq", "items/1/all_taken"];
    assert_eq!(pick(&get(&sale, "/report").await, fields), json!([4, 5, null]));
    assert_eq!(changes(&sale).await, ["open", "s off_sale", "l off_sale", "s available", "s all_held", "s sold_out"]);
    assert_eq!(get(&sale, "/replay?at_seq=2").await["items"][0]["availability"], "off_sale");
    sale.audit().await;
}

#[tokio::test]
async fn each_wave_brings_its_stock_and_price_and_has_its_own_time_to_sell_out() {
    let phases = json!([
        {"id": "first", "starts_at": in_seconds(0), "add_stock": {"shoe": 1}},
        {"id": "second", "starts_at": in_seconds(3_600), "add_stock": {"shoe": 1}, "prices": {"shoe": 700},
            "limit_per_buyer": 1, "tiers": ["gold"]}]);
    let sale = Sale::with(0, json!({"phases": phases})).await;
    sale.confirm(&sale.reserve("ann").await.held(), "pay-1").await.ok();
    let schedule = async || {
        viewed(&sale, "phase, has_begun, tiers, limit_per_buyer, add_stock, prices", "phases ORDER BY starts_at").await
    };
    let first = json!(["first", true, null, null, {"shoe": 1}, {}]);
    assert_eq!(schedule().await, json!([first, ["second", false, ["gold"], 1, {"shoe": 1}, {"shoe": 700}]]));
    assert_eq!(pick(&get(&sale, "/report").await, ["sold_out/seq", "phases/0/sold_out/seq"]), json!([4, 4]));

    let began = begin(&sale, "second").await;
    assert_eq!(schedule().await[1][1], true);
    let fields = ["sold_out", "items/0/all_taken", "phases/0/sold_out/seq", "phases/1/sold_out"];
    assert_eq!(pick(&get(&sale, "/report").await, fields), json!([null, null, 4, null]));
    sale.confirm(&sale.reserve_for("bob").with("tier", "gold").await.held(), "pay-2").await.ok();

    assert_eq!(viewed(&sale, "price, stock, sold", "stock").await, json!([[700, 2, 2]]));
    assert_eq!(viewed(&sale, "phase, total", "orders ORDER BY buyer").await, json!([["first", 500], ["second", 700]]));
    let report = get(&sale, "/report").await;
    assert_eq!(pick(&report, ["revenue", "sold_out/seq", "items/0/sold_out/seq"]), json!([1200, 8, 8]));
    let [first, second] = [0, 1].map(|index| &report["phases"][index]);
    let fields = ["id", "holds", "revenue", "all_taken/seq", "sold_out/seq"];
    assert_eq!(pick(first, fields), json!(["first", 1, 500, 3, 4]));
    assert_eq!(pick(second, fields), json!(["second", 1, 700, 7, 8]));
    let took = (time(&second["sold_out"]["at"]) - time(&second["starts_at"])).as_seconds_f64();
    assert!((second["sold_out"]["after_seconds"].as_f64().unwrap() - took).abs() < 1e-6);
    let fields = ["phase/id", "items/0/price", "items/0/available"];
    assert_eq!(pick(&get(&sale, "/replay?at_seq=4").await, fields), json!(["first", 500, 0]));
    let at_the_start = get(&sale, &format!("/replay?at_seq={}", began["seq"])).await;
    assert_eq!(pick(&at_the_start, fields), json!(["second", 700, 1]));
    assert_a_rebuild_gives_the_same_rows(&sale).await;
}

#[tokio::test]
async fn the_past_has_a_phase_from_its_start_to_its_end_although_it_is_logged_later() {
    let phase = json!({"id": "noon", "starts_at": in_seconds(3_600), "add_stock": {"shoe": 1}});
    let sale = Sale::with(0, json!({"phases": [phase]})).await;
    let (starts_at, ends_at) = (in_seconds(3), in_seconds(4));
    sale.edit(json!({"phases": [{"id": "noon", "starts_at": starts_at, "ends_at": ends_at}]})).await.ok();
    let began = begun(&sale, "noon").await;
    until("the phase is over", async || sale.status().await["phase"].is_null()).await;

    assert!(time(&began["at"]) > time(&json!(starts_at)));
    let fields = ["state", "phase/id", "items/0/available"];
    assert_eq!(pick(&get(&sale, &format!("/replay?at={starts_at}")).await, fields), json!(["open", "noon", 1]));
    let timeline = get(&sale, &format!("/timeline?buyer=ann&at={starts_at}")).await;
    assert_eq!(pick(&timeline["status"], fields), json!(["open", "noon", 1]));
    assert_eq!(changes(&sale).await, ["scheduled", "open noon", "shoe available", "scheduled"]);
    let times = [1, 2, 3].map(|index| time(&timeline["changes"][index]["at"]));
    assert_eq!(times, [&starts_at, &starts_at, &ends_at].map(|edge| time(&json!(edge))));
    assert_eq!(
        pick(&get(&sale, &format!("/replay?at={ends_at}")).await, ["state", "phase"]),
        json!(["scheduled", null])
    );
    sale.audit().await;
}

#[tokio::test]
async fn imported_codes_become_stock_in_their_phase_and_sql_reads_every_event_as_the_api_does() {
    let identity = json!({"email": 2});
    let old = Sale::with(1, json!({"id": "old", "limit_per_identity": identity})).await;
    old.reserve_for("安").with("identities", json!({"email": "an@example.com"})).await.held();
    old.admin("/close", json!({})).await.ok();
    old.audit().await;
    let items = json!([
        {"id": "shoe", "price": 5, "stock": 0, "codes": "imported", "metadata": {"sku": "鞋"}},
        {"id": "sock", "price": 1, "stock": 9, "codes": "generated"}, {"id": "hat", "price": 1, "stock": 1, "on_sale": false}]);
    let phases = json!([
        {"id": "first", "starts_at": in_seconds(0)},
        {"id": "second", "starts_at": in_seconds(3_600), "add_stock": {"sock": 300}, "prices": {"sock": 70_000}}]);
    let settings = json!({"items": items, "phases": phases, "quotas": [{"id": "all", "size": 9, "items": ["shoe", "sock"]}],
        "carry_over": ["old"], "max_per_order": 3, "limit_per_buyer": 3, "metadata": {"json_settings": "\"\\"}});
    let sale = old.stack.sale(0, settings).await;
    let stock = async || viewed(&sale, "stock", "stock WHERE activity = 'drop' AND item = 'shoe'").await;

    sale.admin("/items/shoe/codes", json!({"codes": ["A"]})).await.ok();
    sale.admin("/items/shoe/codes", json!({"codes": ["B", "C"], "phase": "second"})).await.ok();
    assert_eq!(stock().await, json!([[1]]));
    begin(&sale, "second").await;
    assert_eq!(stock().await, json!([[3]]));
    sale.admin("/items/shoe/codes", json!({"codes": ["D"], "phase": "second"})).await.ok();
    assert_eq!(stock().await, json!([[4]]));

    let codes = Value::from_iter((0..5_000).map(|number| format!("invite-{number}")));
    sale.admin("/access-codes", json!({"codes": codes, "tier": "gold", "uses": 2})).await.ok();
    let reserve =
        |buyer| sale.reserve_for(buyer).with("access_code", "invite-7").with("metadata", json!({"cart": buyer}));
    let ann = reserve("ann").await.held();
    sale.change(&ann, &[("shoe", 1), ("sock", 1)]).key("more").await.held();
    sale.confirm(&ann, "part").with("amount", 5).await.refused("underpaid");
    sale.confirm(&ann, "rest").with("amount", 70_000).await.ok();
    sale.refund(&ann, "back").with("restock", false).await.ok();
    let bob = reserve("bob").await.held();
    sale.release(&bob).await.ok();
    sale.confirm(&bob, "late").await.refused("refund_required");

    let events = sale.events().await;
    for kind in ["carried_over", "phase_began", "codes_added", "access_codes_added", "changed"] {
        assert!(events.iter().any(|event| event["type"] == kind), "there is no {kind}");
    }
    assert_events_view_matches_the_api(&mut sale.database.connect().await, &sale).await;
    assert_a_rebuild_gives_the_same_rows(&sale).await;
}
