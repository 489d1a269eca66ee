//! Yes means stored: whatever happens to the node or to its way to Postgres, an acknowledged hold is in the log,
//! and a buyer who got no clear answer finds out by retrying.

use std::collections::HashMap;

use nix::sys::signal::Signal;
use serde_json::{Value, json};
use tokio::net::TcpStream;

use crate::support::{Attempt, ITEM, Rush, Sale, Stack, until};

/// Checks a rush that met a fault against the log, and lets each buyer who got no clear answer retry.
async fn settle(sale: &Sale, attempts: Vec<Attempt>) {
    let mut told = HashMap::new();
    for Attempt { buyer, reply } in attempts {
        let hold = match reply {
            Some(reply) if reply.status != 503 => reply.held(),
            _ => Rush::call(sale, &buyer).retried().await.held(),
        };
        told.insert(json!(hold.id), json!(buyer));
    }
    let logged = sale.events_of_type("reserved").await;
    let logged: HashMap<Value, Value> =
        logged.iter().map(|event| (event["data"]["reservation"].clone(), event["data"]["buyer"].clone())).collect();
    let lost: Vec<_> = told.iter().filter(|(id, buyer)| logged.get(id) != Some(buyer)).collect();
    assert!(lost.is_empty(), "acknowledged and not in the log: {lost:?}");
    assert_eq!(logged.len(), told.len(), "a retry made a second hold");
    sale.audit().await;
}

async fn sale_behind_a_fault_proxy(stock: u64) -> Sale {
    let settings = json!({"limit_per_buyer": null, "rate_limits": {"buyer": null}});
    Stack::with_fault_proxy().await.sale(stock, settings).await
}

#[tokio::test]
async fn every_acknowledged_hold_survives_kill_9_in_a_rush() {
    let sale = Sale::with(Rush::STOCK, json!({"limit_per_buyer": null})).await;
    let rush = Rush::on(&sale, 64);
    rush.wins(500).await;

    sale.node.kill().await;
    let attempts = rush.stop().await;
    sale.node.start().await;

    settle(&sale, attempts).await;
}

#[tokio::test]
async fn a_commit_whose_reply_is_cut_off_is_found_by_the_retry() {
    let sale = sale_behind_a_fault_proxy(5).await;
    let bystander = sale.stack.sale(5, json!({"id": "bystander"})).await;
    let reserve = sale.reserve("the-unlucky-buyer").key("k");
    sale.proxy().cut_reply_to("the-unlucky-buyer");

    reserve.clone().await.refused("unavailable");

    assert_eq!(sale.proxy().replies_cut(), 1);
    bystander.reserve("bob").await.held();
    let retry = reserve.retried().await;
    assert_eq!(retry.status, 200, "the first request was stored: {retry}");
    assert_eq!(sale.events_of_type("reserved").await[0]["data"]["reservation"], retry.held().id);
    assert_eq!(sale.counts(ITEM).await, [4, 1, 0]);
    sale.audit().await;
}

#[tokio::test]
async fn connections_cut_again_and_again_in_a_rush_lose_and_repeat_nothing() {
    let sale = sale_behind_a_fault_proxy(Rush::STOCK).await;
    let rush = Rush::on(&sale, 16);

    for _ in 0..3 {
        rush.wins(100).await;
        sale.proxy().cut();
    }
    rush.wins(100).await;

    settle(&sale, rush.stop().await).await;
}

#[tokio::test]
async fn while_postgres_is_away_writes_get_503_and_then_the_node_recovers_by_itself() {
    let sale = sale_behind_a_fault_proxy(5).await;
    let hold = sale.reserve("ann").await.held();
    let readiness = async || sale.node.anyone().get("/readyz").await.status;

    sale.proxy().refuse();

    sale.reserve("bob").key("k").await.refused("unavailable");
    sale.confirm(&hold, "pay-1").await.refused("unavailable");
    sale.node.shop().get("/v1/orders").await.refused("unavailable");
    until("the node is not ready", async || readiness().await == 503).await;
    sale.node.anyone().get("/healthz").await.ok();

    sale.proxy().heal();

    until("the node is ready", async || readiness().await == 200).await;
    sale.reserve("bob").key("k").retried().await.expect(201);
    sale.confirm(&hold, "pay-1").await.ok();
    assert_eq!(sale.counts(ITEM).await, [3, 1, 1]);
    sale.audit().await;
}

#[tokio::test]
async fn a_postgres_that_hangs_gets_no_yes_and_leaves_no_buyer_hanging() {
    let sale = sale_behind_a_fault_proxy(5).await;
    sale.reserve("ann").await.held();

    sale.proxy().freeze();
    sale.reserve("bob").key("k").await.refused("unavailable");
    sale.proxy().heal();

    sale.reserve("bob").key("k").retried().await.held();
    assert_eq!(sale.counts(ITEM).await, [3, 2, 0]);
    sale.audit().await;
}

#[tokio::test]
async fn a_node_that_has_lost_the_fence_gives_no_yes_until_it_owns_the_stream_again() {
    let sale = Sale::with(Rush::STOCK, json!({"limit_per_buyer": null, "rate_limits": {"buyer": null}})).await;
    let head = format!("WHERE stream = {}", sale.stream_sql());
    let rush = Rush::on(&sale, 16);
    rush.wins(100).await;

    let usurp = format!("UPDATE doorbuster.streams SET epoch = epoch + 1 {head} RETURNING epoch::bigint");
    let usurper = sale.database.number(&usurp).await;
    rush.wins(100).await;

    let epoch = sale.database.number(&format!("SELECT epoch::bigint FROM doorbuster.streams {head}")).await;
    assert!(epoch > usurper, "the node went on committing under a fence that was not its own");
    settle(&sale, rush.stop().await).await;
}

#[tokio::test]
async fn a_shutdown_finishes_the_commit_that_is_under_way() {
    let sale = Sale::with_stock(5).await;
    let lock = sale.database.block_writes_to("commits").await;
    let reply = tokio::spawn(sale.reserve("ann").into_future());
    sale.database.until_a_write_is_blocked("commits").await;

    sale.node.signal(Signal::SIGTERM);
    until("the node stops listening", async || TcpStream::connect(sale.node.address()).await.is_err()).await;
    drop(lock);

    let hold = reply.await.unwrap().held();
    assert!(sale.node.exits().await.success());
    sale.node.start().await;
    assert_eq!(sale.read(&hold).await.held(), hold);
    sale.audit().await;
}

#[tokio::test]
async fn a_shutdown_in_a_rush_stores_no_hold_that_its_buyer_did_not_hear_of() {
    let sale = Sale::with_stock(Rush::STOCK).await;
    let rush = Rush::on(&sale, 64);
    rush.wins(300).await;

    sale.node.terminate().await;
    let attempts = rush.stop().await;
    sale.node.start().await;

    let heard = attempts.iter().flat_map(|attempt| &attempt.reply).filter(|reply| reply.status == 201).count();
    assert_eq!(sale.counts(ITEM).await[1], heard as u64);
    settle(&sale, attempts).await;
}

#[tokio::test]
async fn activities_that_share_commits_each_keep_their_own_fence() {
    let stack = Stack::start().await;
    let mut sales = Vec::new();
    for number in 0..8 {
        sales.push(stack.sale(Rush::STOCK, json!({"id": format!("drop-{number}")})).await);
    }
    let mut rushes: Vec<_> = sales.iter().map(|sale| Rush::on(sale, 2)).collect();
    let fenced = rushes.remove(0);

    for _ in 0..5 {
        fenced.wins(10).await;
        stack
            .database
            .execute("UPDATE doorbuster.streams SET epoch = epoch + 1 WHERE activity = 'drop-0'")
            .await
            .unwrap();
    }

    for (rush, sale) in rushes.into_iter().zip(&sales[1..]) {
        assert_eq!(rush.stop_unharmed().await, sale.counts(ITEM).await[1]);
    }
    settle(&sales[0], fenced.stop().await).await;
    let shared =
        "SELECT count(*) FROM (SELECT FROM doorbuster.commits GROUP BY xmin::text HAVING min(stream) < max(stream)) it";
    assert!(stack.database.number(shared).await > 0, "no statement carried two activities");
    futures_util::future::join_all(sales.iter().map(Sale::audit)).await;
}
