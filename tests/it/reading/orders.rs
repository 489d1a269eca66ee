//! The projections: orders can be filtered and paged, and their rows are what a rebuild from the log would give.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{ITEM, Reply, Rush, Sale, Stack, at_once, until};

async fn buyers(sale: &Sale, query: &str) -> Vec<String> {
    let orders = sale.order_pages(query).await.concat();
    let mut buyers: Vec<_> = orders.iter().map(|order| order["buyer"].as_str().unwrap().to_owned()).collect();
    buyers.sort();
    buyers
}

#[tokio::test]
async fn an_order_shows_its_items_title_and_price_as_soon_as_it_is_asked_for_by_seq() {
    let sale = Sale::with(5, json!({"limit_per_buyer": 2})).await;
    let hold = sale.reserve("ann").lines(&[(ITEM, 2)]).await.held();
    let paid = sale.confirm(&hold, "pay-1").await.ok();

    let page = sale.node.shop().get(&format!("/v1/orders?activity=drop&min_seq={}", paid["seq"])).await.ok();

    let order = &page["orders"][0];
    for field in ["id", "activity", "buyer", "status", "total", "currency", "created_at", "payment_ref"] {
        assert_eq!(order[field], paid[field], "{field}");
    }
    assert_eq!(order["lines"], json!([{"item": ITEM, "title": "Running shoe", "quantity": 2, "price": 500}]));
    sale.audit().await;
}

#[tokio::test]
async fn orders_are_filtered_by_activity_buyer_status_and_payment() {
    let sale = Sale::with_stock(10).await;
    let other = sale.stack.sale(10, json!({"id": "other"})).await;
    let replies = at_once(["ann", "bob", "cat", "o'neil"].map(|buyer| sale.reserve(buyer))).await;
    sale.confirm(&replies[0].held(), "pay-1").await.ok();
    sale.release(&replies[1].held()).await.ok();
    other.reserve("ann").await.held();

    assert_eq!(buyers(&sale, "").await, ["ann", "bob", "cat", "o'neil"]);
    assert_eq!(buyers(&other, "").await, ["ann"]);
    assert_eq!(buyers(&sale, "&status=held").await, ["cat", "o'neil"]);
    assert_eq!(buyers(&sale, "&status=released").await, ["bob"]);
    assert_eq!(buyers(&sale, "&payment_ref=pay-1").await, ["ann"]);
    assert_eq!(buyers(&sale, "&buyer=o'neil").await, ["o'neil"]);
    assert!(buyers(&sale, "&buyer=ann&status=held").await.is_empty());

    let everywhere = sale.node.shop().get("/v1/orders?buyer=ann").await.ok();
    let activities = everywhere["orders"].as_array().unwrap().iter().map(|order| order["activity"].as_str().unwrap());
    assert_eq!(BTreeSet::from_iter(activities), ["drop", "other"].into());
    sale.audit().await;
}

#[tokio::test]
async fn pages_of_orders_hold_each_order_once() {
    let sale = Sale::with_stock(100).await;
    let replies = at_once((0..25).map(|n| sale.reserve(&format!("buyer-{n}")))).await;

    let pages = sale.order_pages("&limit=10").await;

    assert_eq!(Vec::from_iter(pages.iter().map(Vec::len)), [10, 10, 5]);
    let id = |order: &Value| order["id"].as_str().unwrap().to_owned();
    let paged: BTreeSet<_> = pages.iter().flatten().map(id).collect();
    assert_eq!(paged, replies.iter().map(Reply::held).map(|hold| hold.id).collect());
    sale.audit().await;
}

#[tokio::test]
async fn paying_for_an_order_on_a_full_page_leaves_it_on_that_page() {
    let sale = Sale::with_stock(100).await;
    let replies = at_once((0..100).map(|n| sale.reserve(&format!("buyer-{n}")))).await;
    let sales = [sale.clone()];
    let pages = "SELECT sum((ctid::text::point)[0])::bigint FROM doorbuster.orders";
    projected(&sale, &sales).await;
    let before = sale.database.number(pages).await;

    for (n, reply) in replies.iter().enumerate() {
        sale.confirm(&reply.held(), &format!("pay-{n}")).await.ok();
    }

    projected(&sale, &sales).await;
    assert!(before > 0, "the orders fill no page");
    assert_eq!(sale.database.number(pages).await, before);
}

/// Every projection's rows, once each has reached the head of its stream.
async fn projected(stack: &Stack, sales: &[Sale]) -> [Vec<String>; 3] {
    for sale in sales {
        sale.audit().await;
    }
    let at_head = "SELECT count(*) FROM doorbuster.cursors JOIN doorbuster.streams USING (stream, seq)
                   WHERE projection = 'tables'";
    until("the projections catch up", async || stack.database.number(at_head).await == sales.len() as i64).await;
    [stack.database.rows("orders").await, stack.database.rows("stock").await, stack.database.rows("cursors").await]
}

async fn stop_and_forget(stack: &Stack) {
    stack.node.terminate().await;
    let forget = "TRUNCATE doorbuster.activities, doorbuster.stock, doorbuster.orders, doorbuster.payments,
                  doorbuster.cursors";
    stack.database.execute(forget).await.unwrap();
}

#[tokio::test]
async fn projections_killed_midway_through_many_activities_end_equal_to_a_rebuild() {
    let stack = Stack::start().await;
    let (mut sales, mut rushes) = (Vec::new(), Vec::new());
    for n in 0..8 {
        sales.push(stack.sale(Rush::STOCK, json!({"id": format!("drop-{n}")})).await);
    }
    for sale in &sales {
        let (paid, dropped) = (sale.reserve("ann").await.held(), sale.reserve("bob").await.held());
        rushes.push(Rush::on(sale, 2));
        sale.confirm(&paid, "pay-1").await.ok();
        sale.release(&dropped).await.ok();
    }
    let some_orders = "SELECT count(*) FROM doorbuster.orders";
    until("projecting is under way", async || stack.database.number(some_orders).await > 100).await;

    // Catches a projection inside its transaction, with events still to come, and kills the node under it.
    let lock = stack.database.block_writes_to("orders").await;
    stack.database.until_a_write_is_blocked("orders").await;
    for rush in &rushes {
        rush.wins(10).await;
    }
    stack.node.kill().await;
    drop(lock);
    for rush in rushes {
        rush.stop().await;
    }
    stack.node.start().await;
    let interrupted = projected(&stack, &sales).await;

    stop_and_forget(&stack).await;
    stack.node.start().await;

    assert!(projected(&stack, &sales).await == interrupted, "a rebuild gives other rows");
}

/// Projects a log of a little over one page afresh, and checks that its second page was written ahead and gave the same
/// rows. Returns them.
async fn catch_up_a_page_ahead(sale: &Sale) -> [Vec<String>; 3] {
    let (database, sales) = (&sale.database, [sale.clone()]);
    let followed = projected(sale, &sales).await;

    // An uncommitted twin of one order holds up the page that has it, and no other.
    database
        .execute("CREATE TABLE twin AS TABLE doorbuster.orders ORDER BY created_seq OFFSET 999 LIMIT 1")
        .await
        .unwrap();
    stop_and_forget(sale).await;
    let mut obstacle = database.connect().await;
    sqlx::raw_sql("BEGIN; INSERT INTO doorbuster.orders TABLE twin").execute(&mut obstacle).await.unwrap();
    sale.node.start().await;
    let ahead = "SELECT coalesce(max(backend_xid::text::bigint), 0) FROM pg_stat_activity
                 WHERE datname = current_database()
                 AND state = 'idle in transaction' AND query LIKE '%COPY doorbuster.orders%'";
    let held_up =
        "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'transactionid'";
    until("a page is held up", async || database.number(held_up).await == 1).await;
    until("the next page has its orders", async || database.number(ahead).await > 0).await;
    let transaction_ahead = database.number(ahead).await;
    let early = "SELECT count(*) FROM doorbuster.orders WHERE created_seq > (SELECT seq FROM doorbuster.cursors)";
    assert_eq!(database.number(early).await, 0);
    drop(obstacle);
    assert!(projected(sale, &sales).await == followed, "working ahead gives other rows");
    let last_writer = "SELECT xmin::text::bigint FROM doorbuster.orders ORDER BY created_seq DESC LIMIT 1";
    assert_eq!(database.number(last_writer).await, transaction_ahead, "the work ahead was thrown away");
    followed
}

#[tokio::test]
async fn projections_far_behind_work_a_page_ahead_and_end_with_the_same_rows() {
    let sale = Sale::with(Rush::STOCK, json!({"checkout": "instant"})).await;
    let rush = Rush::on(&sale, 64);
    rush.wins(2_700).await;
    rush.stop_unharmed().await;

    let followed = catch_up_a_page_ahead(&sale).await;

    sale.edit(json!({"items": [{"id": ITEM, "title": "Renamed"}], "reason": "a typo"})).await.ok();
    stop_and_forget(&sale).await;
    sale.node.start().await;
    assert!(
        projected(&sale, std::slice::from_ref(&sale)).await[0] == followed[0],
        "an order has a title from after it was made"
    );
}

#[tokio::test]
async fn a_page_that_is_written_ahead_changes_its_own_orders_and_those_of_the_pages_before() {
    let items = json!([{"id": ITEM, "price": 500, "stock": Rush::STOCK}, {"id": "boot", "price": 800, "stock": 3}]);
    let sale = Sale::with(0, json!({"items": items})).await;
    let mut holds = Vec::new();
    for (buyer, others) in [("ann", 0..6), ("bob", 6..55), ("cat", 0..0)] {
        holds.push(sale.reserve(buyer).await.held());
        for round in others {
            let crowd = (0..100).map(|n| json!({"buyer": round * 100 + n, "lines": [{"item": ITEM}]}));
            sale.node.shop().post(&sale.path("/batch"), json!({"reservations": Value::from_iter(crowd)})).await.ok();
        }
    }
    for hold in &holds {
        sale.change(hold, &[("boot", 1)]).await.held();
    }

    catch_up_a_page_ahead(&sale).await;

    let changed = "SELECT count(*) FROM reporting.order_lines JOIN reporting.orders USING (order_id, total)
                   WHERE item = 'boot' AND total = 800";
    assert_eq!(sale.database.number(changed).await, 3);
}
