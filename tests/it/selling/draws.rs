//! Draws: entries before the opening are shuffled, and anyone can work the order out again.

use serde_json::{Value, json};

use crate::support::*;

/// A draw that opens when [`open`] says so, with entries from the buyers `0`, `1` and so on.
pub async fn entered(stock: u64, buyers: usize, mut settings: Value) -> Sale {
    (settings["admission"], settings["opens_at"]) = ("draw".into(), in_seconds(3_600).into());
    let sale = Sale::with(stock, settings).await;
    for lot in Vec::from_iter(0..buyers).chunks(100) {
        let replies = at_once(lot.iter().map(|buyer| sale.enter(&buyer.to_string()))).await;
        assert!(replies.iter().all(|reply| reply.expect(201)["rank"].is_null()));
    }
    sale
}

pub async fn open(sale: &Sale) {
    sale.edit(json!({"opens_at": in_seconds(0)})).await.ok();
}

pub async fn record(sale: &Sale) -> Value {
    sale.node.anyone().get(&sale.path("/draw?limit=10000")).await.ok()
}

/// The ranks that were served, in the log's order.
async fn served_ranks(sale: &Sale) -> Vec<u64> {
    sale.events_of_type("reserved").await.iter().map(|event| event["data"]["entry"]["rank"].as_u64().unwrap()).collect()
}

async fn recomputed_winners(sale: &Sale) -> String {
    let url = format!("http://{}{}", sale.node.address(), sale.path(""));
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/check_draw.py");
    let ran = tokio::process::Command::new("python3").args([script, &url]).env("no_proxy", "*").output().await.unwrap();
    assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
    let text = String::from_utf8(ran.stdout).unwrap();
    assert!(text.starts_with("The order follows from the record. The draw has no verified beacon"), "{text}");
    text.lines().filter_map(|line| Some(format!("{}\n", line.strip_prefix("winner ")?))).collect()
}

#[tokio::test]
async fn a_draw_serves_the_first_ranks_and_a_script_finds_the_same_winners() {
    let sale = entered(5, 60, json!({})).await;
    let (promised, left) = (sale.status().await["line"]["commitment"].clone(), sale.entry("0").await);
    sale.node.buyer("0").delete(&sale.path(&format!("/entries/{}", left["id"].as_str().unwrap()))).await.ok();
    sale.reserve("ann").await.refused("not_open");
    assert_eq!((&record(&sale).await["secret"], &record(&sale).await["count"]), (&Value::Null, &json!(0)));

    open(&sale).await;
    assert_eq!(sale.enter("late").await.expect(201)["rank"], 60);
    sale.reserve("ann").await.refused("entry_required");

    let winner = |event: &Value| {
        format!("{} {}\n", event["data"]["entry"]["rank"], event["data"]["entry"]["id"].as_str().unwrap())
    };
    assert_eq!(
        recomputed_winners(&sale).await,
        String::from_iter(sale.events_of_type("reserved").await.iter().map(winner))
    );
    assert_eq!(served_ranks(&sale).await, [1, 2, 3, 4, 5]);
    assert_eq!(
        sale.status().await["line"],
        json!({"reached": {ITEM: 5}, "waiting": 55, "queued": [ITEM], "commitment": promised, "drawn": true, "beacon": "none"})
    );
    assert!(!record(&sale).await.to_string().contains("buyer"));
    let page = sale.node.anyone().get(&sale.path("/draw?limit=9&cursor=50")).await.ok();
    assert_eq!((page["entries"].as_array().unwrap().len(), &page["next_cursor"]), (9, &Value::Null));
    sale.audit().await;

    let sql = "SELECT rank FROM reporting.entries WHERE buyer = '7'";
    assert_eq!(sale.entry("7").await["rank"], sale.database.number(sql).await);
    let report = sale.node.auditor().get(&sale.path("/report")).await.ok();
    assert_eq!(report["entries"], json!({"made": 61, "served": 5, "withdrawn": 1}));
}

#[tokio::test]
async fn the_clock_makes_the_draw_and_alternates_get_what_winners_do_not_pay_for() {
    let sale = entered(2, 5, json!({"hold_seconds": 1})).await;

    sale.edit(json!({"opens_at": in_seconds(1)})).await.ok();

    until("all have had their turn", async || sale.events_of_type("expired").await.len() == 5).await;
    assert_eq!(served_ranks(&sale).await, [1, 2, 3, 4, 5]);
    assert_eq!(recomputed_winners(&sale).await, "", "those who forfeited are no winners");
    sale.audit().await;
}

#[tokio::test]
async fn a_node_killed_in_mid_draw_comes_back_with_the_same_order_and_serves_nobody_twice() {
    let sale = entered(1_200, 1_300, json!({})).await;
    // The first lot of winners is stored with the draw, and the commit of the second hangs.
    let hang = "CREATE FUNCTION hang() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN PERFORM pg_advisory_xact_lock(1); RAISE 'the node is gone'; END $$;
        CREATE TRIGGER hang BEFORE INSERT ON doorbuster.commits FOR EACH ROW WHEN (NEW.last_seq > 2304) EXECUTE FUNCTION hang()";
    let mut holder = sale.database.connect().await;
    sqlx::query("SELECT pg_advisory_lock(1)").execute(&mut holder).await.unwrap();
    sale.database.execute(hang).await.unwrap();
    open(&sale).await;
    let hanging =
        "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'";
    until("the draw is half served", async || sale.database.number(hanging).await > 0).await;

    sale.node.kill().await;
    assert_eq!(sale.database.number("SELECT count(*) FROM doorbuster.events WHERE type = 'reserved'").await, 1_000);
    drop(holder);
    sale.database.execute("DROP TRIGGER hang ON doorbuster.commits").await.unwrap();
    sale.node.start().await;

    sale.until_counts(ITEM, [0, 1_200, 0]).await;
    assert_eq!(served_ranks(&sale).await, Vec::from_iter(1..=1_200));
    assert_eq!(recomputed_winners(&sale).await.lines().count(), 1_200);
    sale.audit().await;
}

#[tokio::test]
async fn a_draw_with_a_public_source_waits_for_its_value() {
    let sale = entered(3, 10, json!({"randomness_source": "round 5000 of a public beacon"})).await;
    let supply = |value: &str| sale.admin("/draw", json!({"randomness": value}));
    supply("9f2c").await.refused("not_open");
    sale.edit(json!({"randomness_source": "my own dice"})).await.invalid("randomness_source");

    open(&sale).await;
    assert_eq!(sale.enter("late").await.expect(201)["rank"], 11);
    let sealed = record(&sale).await;
    assert!(sealed["digest"].is_string() && sealed["secret"].is_null() && served_ranks(&sale).await.is_empty());
    sale.edit(json!({"opens_at": in_seconds(60)})).await.invalid("opens_at");
    supply("9f2c").by(sale.node.shop()).await.refused("forbidden");

    assert_eq!(sale.lasting(|| supply("9f2c")).await.ok()["digest"], sealed["digest"]);
    supply("0000").await.invalid("another value");
    assert_eq!(recomputed_winners(&sale).await.lines().count(), 3);
    sale.audit().await;
}

#[tokio::test]
async fn a_draw_must_be_ahead_and_one_phone_gets_one_lot() {
    let sale = entered(3, 0, json!({"limit_per_identity": {"device": 1}, "challenge": true})).await;
    let enter = |buyer| sale.enter("unused").by(sale.node.shop()).with("buyer", buyer).with("device", "tablet");
    sale.node
        .admin()
        .post("/v1/activities", activity(1, json!({"id": "now", "admission": "draw"})))
        .await
        .invalid("opens_at");
    sale.node.buyer("ann").get(&sale.path("/challenge")).await.ok();
    let token = json!({"sub": "ann", "device": "tablet", "exp": chrono::Utc::now().timestamp() + 600});
    sale.enter("ann").by(sale.node.claiming(&token)).await.refused("challenge_required");

    enter("ann").await.expect(201);
    enter("twin").await.refused("limit_reached");

    sale.edit(json!({"admission": "race"})).await.invalid("admission");
    sale.audit().await;
}

#[tokio::test]
async fn nothing_in_an_earlier_backup_gives_the_secret_of_a_later_draw() {
    let stack = Stack::start().await;
    let edited = stack.sale(1, json!({"id": "edited", "opens_at": in_seconds(3_600)})).await;
    let backup = stack.database.rows("secrets").await;

    let mut commitments = Vec::new();
    for _ in 0..2 {
        edited.edit(json!({"admission": "draw"})).await.ok();
        commitments.push(record(&edited).await["commitment"].clone());
        edited.edit(json!({"admission": "race"})).await.ok();
        let forget = "DELETE FROM doorbuster.secrets WHERE name = 'draw:edited'";
        stack.database.execute(forget).await.unwrap();
        assert_eq!(stack.database.rows("secrets").await, backup);
    }
    assert_ne!(commitments[0], commitments[1], "the same database and id gave the same secret");

    let promised = edited.edit(json!({"admission": "draw"})).await.ok()["line"]["commitment"].clone();
    edited.enter("ann").await.expect(201);
    open(&edited).await;
    until("the draw is made", async || record(&edited).await["secret"].is_string()).await;
    assert_eq!(record(&edited).await["commitment"], promised);
    edited.audit().await;

    edited.release(&edited.served("ann").await).await.ok();
    edited.admin("/close", json!({})).await.ok();
    stack.node.admin().delete(&edited.path("")).await.ok();
    assert_eq!(stack.database.rows("secrets").await, backup);
}
