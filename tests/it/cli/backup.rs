//! `doorbuster backup` and `restore`: a sale comes back as it was saved, and a failure of either loses nothing.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use nix::sys::signal::Signal;
use serde_json::{Value, json};
use sqlx::{Connection, PgConnection};

use crate::support::{Home, Process, activity, until};

async fn stop(node: Process) {
    node.signal(Signal::SIGTERM);
    assert!(node.exits().await.success(), "{}", node.stderr.text());
}

async fn create(home: &Home, settings: Value) {
    home.shell(&format!("echo '{}' | doorbuster activity create -", activity(5, settings))).await.ok();
}

async fn audit(home: &Home, id: &str) -> (Value, Value) {
    let verdict = home.shell(&format!("doorbuster audit {id} --json")).await.ok();
    let verdict: Value = serde_json::from_str(&verdict).unwrap();
    assert_eq!(verdict["ok"], true, "{verdict}");
    (verdict["seq"].clone(), verdict["hash"].clone())
}

/// The seq and the hash of the event before the halt with which the log now ends.
async fn halted_after(home: &Home, id: &str) -> (Value, Value) {
    audit(home, id).await;
    let page = home.admin().await.get(&format!("/v1/activities/{id}/events")).await.ok();
    let [.., saved, halted] = &page["events"].as_array().unwrap()[..] else { panic!("{page}") };
    assert_eq!(halted["type"], "halted");
    (saved["seq"].clone(), saved["hash"].clone())
}

async fn sql(home: &Home, statements: &'static str) {
    let mut database = PgConnection::connect(&home.settings().await["DOORBUSTER_DATABASE_URL"]).await.unwrap();
    sqlx::raw_sql(statements).execute(&mut database).await.unwrap();
}

/// In `drop`: a hold, a sale with a second payment, and a release. In `brief`: an expiry.
async fn mixed_sale(home: &Home) {
    create(home, json!({})).await;
    create(home, json!({"id": "brief", "hold_seconds": 1})).await;
    let shop = home.admin().await;
    let reserve = async |id: &str, buyer: &str| {
        let basket = json!({"buyer": buyer, "lines": [{"item": "shoe"}]});
        let hold = shop.post(&format!("/v1/activities/{id}/reservations"), basket).retried().await.held();
        format!("/v1/activities/{id}/reservations/{}", hold.id)
    };
    let (lapsing, paid, released) =
        (reserve("brief", "ann").await, reserve("drop", "李雷").await, reserve("drop", "bob").await);
    reserve("drop", "cy").await;
    shop.post(&format!("{paid}/confirm"), json!({"payment_ref": "p-1"})).await.ok();
    shop.post(&format!("{paid}/confirm"), json!({"payment_ref": "p-2"})).await.refused("refund_required");
    shop.post(&format!("{released}/release"), json!({})).await.ok();
    until("the hold expires", async || shop.get(&lapsing).await.ok()["status"] == "expired").await;
}

async fn restores_what_was_saved(mut home: Home) {
    let node = home.serve().await;
    mixed_sale(&home).await;
    let saved = [audit(&home, "drop").await, audit(&home, "brief").await];
    // The other folder will have no such role.
    sql(&home, "CREATE ROLE analyst; GRANT USAGE ON SCHEMA doorbuster TO analyst").await;
    home.shell("doorbuster backup running.dump").await.ok();
    home.shell("doorbuster restore running.dump --force").await.fails(1, "a node is running");
    create(&home, json!({"id": "later"})).await;
    let later = audit(&home, "later").await;
    stop(node).await;
    home.shell("umask 0; doorbuster backup stopped.dump").await.ok();
    assert_eq!(fs::metadata(home.path().join("stopped.dump")).unwrap().permissions().mode() & 0o777, 0o600);

    home.set("DOORBUSTER_DATA_DIR", "Ann's other folder");
    home.shell("doorbuster restore stopped.dump").await.ok();
    let node = home.serve().await;
    assert_eq!(halted_after(&home, "later").await, later);
    stop(node).await;

    home.shell("doorbuster restore running.dump").await.fails(1, "--force");
    assert!(home.shell("doorbuster restore running.dump --force").await.ok().contains("activities: 2"));
    let node = home.serve().await;
    assert_eq!([halted_after(&home, "drop").await, halted_after(&home, "brief").await], saved);
    home.shell("doorbuster activity show later").await.fails(1, "no such activity");
    let halt = saved[0].0.as_u64().unwrap() + 1;
    assert!(home.shell("doorbuster activity show drop").await.ok().contains(&format!("resume with --halt {halt}")));
    home.shell("doorbuster activity resume drop").await.fails(1, "halted");
    home.shell(&format!("doorbuster activity resume drop --halt {halt}")).await.ok();
    let basket = json!({"buyer": "di", "lines": [{"item": "shoe"}]});
    home.admin().await.post("/v1/activities/drop/reservations", basket).retried().await.held();
    assert!(audit(&home, "drop").await.0.as_u64() > Some(halt + 1));
    stop(node).await;
}

#[tokio::test]
async fn a_restored_sale_audits_to_the_same_hash_and_goes_on() {
    restores_what_was_saved(Home::new()).await;
}

#[tokio::test]
async fn an_ordinary_user_can_back_up_and_restore() {
    restores_what_was_saved(Home::of_an_ordinary_user()).await;
}

#[tokio::test]
async fn a_restored_stream_is_not_held_by_the_old_lease() {
    let home = Home::new();
    let node = home.serve().await;
    create(&home, json!({})).await;
    sql(&home, "UPDATE doorbuster.streams SET epoch = epoch + 1, owner = gen_random_uuid(), lease_until = 'infinity'")
        .await;
    home.shell("doorbuster backup leased.dump").await.ok();
    stop(node).await;

    home.shell("doorbuster restore leased.dump --force").await.ok();
    let node = home.serve().await;
    let basket = json!({"buyer": "ann", "lines": [{"item": "shoe"}]});
    home.shell("doorbuster activity resume drop --halt 2").await.ok();
    home.admin().await.post("/v1/activities/drop/reservations", basket).retried().await.held();
    audit(&home, "drop").await;
    stop(node).await;
}

#[tokio::test]
async fn a_failed_backup_or_restore_loses_nothing() {
    let home = Home::new();
    home.shell("doorbuster backup good.dump").await.fails(2, "has no data");
    let node = home.serve().await;
    create(&home, json!({})).await;
    let before = audit(&home, "drop").await;
    home.shell("doorbuster backup good.dump").await.ok();
    let good = fs::read(home.path().join("good.dump")).unwrap();

    let files = || fs::read_dir(home.path()).unwrap().count();
    let files_before = files();
    // A limit on the size of files stands in for a full disk.
    home.shell("ulimit -c 0; ulimit -f 2; doorbuster backup good.dump").await.fails(2, "cannot back up");
    home.shell("doorbuster backup nowhere/good.dump").await.fails(2, "cannot write nowhere/good.dump");
    home.shell("doorbuster backup .local").await.fails(2, "not a regular file");
    home.shell("doorbuster backup good.dump --database-url postgres:///shop").await.fails(2, "another database");
    assert_eq!((files(), &fs::read(home.path().join("good.dump")).unwrap()), (files_before, &good));

    sql(&home, "INSERT INTO doorbuster.migrations VALUES (9999, 'from a later release', now(), true, '', 0)").await;
    home.shell("doorbuster backup newer.dump").await.ok();
    sql(&home, "DELETE FROM doorbuster.migrations WHERE version = 9999").await;
    stop(node).await;

    home.shell("doorbuster restore newer.dump --force").await.fails(2, "this release cannot use it");
    home.shell("doorbuster restore missing.dump --force").await.fails(2, "cannot read missing.dump");
    for bad in [b"id,buyer\n1,ann\n", &good[..0], &good[..good.len() / 2], &good[..good.len() - 8]] {
        home.write("bad.dump", bad);
        home.shell("doorbuster restore bad.dump --force").await.fails(2, "not a backup, is cut off");
    }
    let node = home.serve().await;
    assert_eq!(audit(&home, "drop").await, before);
    stop(node).await;
}
