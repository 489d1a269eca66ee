//! A copy of the past does not act as the present, however it was restored and with no help from Redis.

use std::sync::Arc;

use futures_util::StreamExt;
use nix::sys::signal::Signal;
use serde_json::json;
use tokio::process::Command;

use crate::reading::replay::follow;
use crate::support::*;

const PRIVATE: &[&str] = &["--webhook-allow-private"];

pub async fn copy_by_hand(from: &Database, to: &Database) {
    let [from, to] = [from, to].map(|database| database.url_through(database.port()));
    let script = r#"set -o pipefail; "$0/pg_dump" --clean --if-exists "$1" | "$0/psql" -q -1 -v ON_ERROR_STOP=1 "$2""#;
    let copied = Command::new("bash").args(["-c", script]).arg(bin_folder()).args([from, to]).output().await.unwrap();
    assert!(copied.status.success(), "{copied:?}");
}

#[tokio::test]
async fn a_restored_backup_is_halted_with_its_last_unit_still_held_and_tells_the_shop_nothing() {
    let mut home = Home::new();
    home.set("DOORBUSTER_WEBHOOK_ALLOW_PRIVATE", "true");
    let node = home.serve().await;
    let shop = Receiver::up();
    let admin = home.admin().await;
    admin.post("/v1/activities", activity(1, json!({"hold_seconds": 1, "grace_seconds": 8}))).await.expect(201);
    admin.post("/v1/webhooks", json!({"url": shop.url, "types": ["expired", "halted"]})).await.expect(201);
    let reserve = |buyer| json!({"buyer": buyer, "lines": [{"item": ITEM}]});
    let hold = admin.post("/v1/activities/drop/reservations", reserve("ann")).await.held();
    let path = format!("/v1/activities/drop/reservations/{}", hold.id);
    home.shell("doorbuster backup held.dump").await.ok();
    admin.post(&format!("{path}/confirm"), json!({"payment_ref": "pay-1"})).await.ok();
    node.signal(Signal::SIGTERM);
    node.exits().await;

    assert!(home.shell("doorbuster restore held.dump --force").await.ok().contains("halted"));
    until("the hold is past its time", async || (chrono::Utc::now() - hold.expires_at).num_seconds() >= 8).await;
    let _node = home.serve().await;

    let admin = home.admin().await;
    assert_eq!(admin.get("/v1/activities/drop").await.ok()["state"], "halted");
    assert_eq!(admin.get(&path).await.held(), hold);
    admin.post("/v1/activities/drop/reservations", reserve("bob")).await.refused("halted");
    admin.post(&format!("{path}/confirm"), json!({"payment_ref": "pay-1"})).await.ok();
    let webhook = admin.get("/v1/webhooks").await.ok()["webhooks"][0].clone();
    assert_eq!((&webhook["suspended"], shop.requests().len()), (&json!(true), 0));
    admin.patch(&format!("/v1/webhooks/{}", webhook["id"].as_str().unwrap()), json!({"enabled": true})).await.ok();
    shop.until_accepted(1).await;
    assert_eq!(shop.requests()[0].event["type"], "halted");
}

#[tokio::test]
async fn a_dump_restored_by_hand_halts_all_that_was_not_over_and_leaves_the_original_selling() {
    let live = Stack::with_flags(PRIVATE).await;
    let mut sales = Vec::new();
    for id in ["open", "closed-with-a-hold", "closed", "ended"] {
        sales.push(live.sale(2, json!({"id": id})).await);
    }
    sales[1].reserve("ann").await.held();
    for sale in &sales[1..3] {
        sale.admin("/close", json!({})).await.ok();
    }
    sales[3].edit(json!({"closes_at": in_seconds(0)})).await.ok();
    let over = "SELECT count(*) FROM doorbuster.loads WHERE is_over";
    until("two are over", async || live.database.number(over).await == 2).await;
    let copy = Database::create().await;
    copy_by_hand(&live.database, &copy).await;

    // It even shares the live node's Redis.
    let drill = live.elsewhere(&copy.url_through(copy.port()), live.redis.clone(), PRIVATE).await;

    for (sale, state) in sales.iter().zip(["halted", "halted", "closed", "closed"]) {
        let copy = Sale { stack: drill.clone(), id: sale.id.clone() };
        assert_eq!(copy.node.auditor().get(&copy.path("")).retried().await.ok()["state"], state, "{}", sale.id);
        copy.audit().await;
    }
    live.node.restart().await;
    sales[0].reserve("bob").await.held();
}

#[tokio::test]
async fn a_dump_restored_over_the_same_database_halts_though_nothing_is_known_to_be_lost() {
    let sale = Sale::with_stock(2).await;
    sale.reserve("ann").await.held();
    sale.node.terminate().await;
    let copy = Database::create().await;
    copy_by_hand(&sale.database, &copy).await;
    copy_by_hand(&copy, &sale.database).await;

    let url = sale.database.url_through(sale.database.port());
    let restored = Sale { stack: sale.elsewhere(&url, Arc::new(Redis::start().await), &[]).await, ..sale.clone() };

    restored.end_halt().await;
    let first = follow(&restored, "?after=4", "").await.next().await.unwrap();
    assert_eq!(first.event.as_deref(), Some("lost"), "nothing says that the old log had no seq 4");
    restored.node.restart().await;
    restored.reserve("bob").await.held();
    assert_eq!(restored.events_of_type("halted").await.len(), 1);
    restored.audit().await;
}
