//! Draws that a beacon decides: only the signature of the round that was promised can make one.

use std::sync::Arc;

use serde_json::{Value, json};

use super::draws::{open, record};
use crate::support::*;

/// A draw of two units with six entries, which opens when it is told to.
pub async fn entered(stack: &Arc<Stack>, mut settings: Value) -> Sale {
    settings["admission"] = "draw".into();
    settings.as_object_mut().unwrap().entry("opens_at").or_insert(in_seconds(3_600).into());
    let sale = stack.sale(2, settings).await;
    for buyer in 0..6 {
        sale.enter(&buyer.to_string()).await.expect(201);
    }
    sale
}

pub async fn until_drawn(sale: &Sale) -> Value {
    until("the draw is made", async || record(sale).await["secret"].is_string()).await;
    record(sale).await
}

async fn round(sale: &Sale) -> u64 {
    record(sale).await["beacon"]["round"].as_u64().unwrap()
}

#[tokio::test]
async fn a_draw_waits_through_a_restart_and_a_close_while_its_beacon_is_away_or_lies() {
    let relay = Relay::start(Relaying::Nothing).await;
    let sale = entered(&Stack::with_flags(&relay.flags()).await, json!({})).await;
    let promised = record(&sale).await;
    let wait = time(&promised["beacon"]["round_at"]) - time(&promised["opens_at"]);
    assert_eq!((wait.num_seconds(), &promised["moves"]), (2, &json!([])));
    sale.edit(json!({"beacon": false})).await.invalid("beacon");
    sale.edit(json!({"title": "Renamed"})).await.ok();
    assert_eq!(record(&sale).await, promised);

    // An opening in the past must not pick a round that is already public.
    let moved_at = chrono::Utc::now();
    sale.edit(json!({"opens_at": in_seconds(-600)})).await.ok();
    let moved = record(&sale).await;
    assert!(time(&moved["beacon"]["round_at"]) > moved_at);
    assert_eq!(moved["moves"], json!([{"from": promised["opens_at"], "to": moved["opens_at"], "entries": 6}]));

    sale.until_metric("draws_awaiting_beacon", 1).await;
    sale.edit(json!({"opens_at": in_seconds(60)})).await.invalid("opens_at");
    sale.admin("/close", json!({})).await.ok();
    relay.set(Relaying::TheWrongRound);
    sale.node.restart().await;
    until("the node says why it waits", async || sale.node.log().contains("not that of the round")).await;
    assert!(record(&sale).await["secret"].is_null());

    relay.set(Relaying::Honestly);
    let drawn = until_drawn(&sale).await;
    assert_eq!(drawn["beacon"]["signature"], Relay::sign(moved["beacon"]["round"].as_u64().unwrap()));
    assert_eq!((&drawn["randomness"], &drawn["moves"]), (&drawn["beacon"]["signature"], &moved["moves"]));
    sale.until_metric("draws_awaiting_beacon", 0).await;
    sale.audit().await;
}

#[tokio::test]
async fn a_node_with_no_relay_keeps_the_beacon_and_takes_only_the_rounds_signature_from_an_admin() {
    let relay = Relay::start(Relaying::Honestly).await;
    let first = Stack::with_flags(&relay.flags()).await;
    let id = entered(&first, json!({})).await.id;
    first.node.terminate().await;
    let sale = Sale { stack: first.join(&["--drand-delay-seconds", "1"]).await, id };
    let post = |signature: String| sale.admin("/draw", json!({"signature": signature}));
    post(Relay::sign(round(&sale).await)).await.refused("not_open");

    open(&sale).await;
    until("the node says why it waits", async || sale.node.log().contains("no --drand-url")).await;
    let round = round(&sale).await;
    sale.admin("/draw", json!({"randomness": "I typed this myself"})).await.invalid("send `signature`");
    for forged in [Relay::sign(round + 1), "ab".repeat(48), "I typed this myself".into()] {
        post(forged).await.invalid(&format!("not the signature of round {round}"));
    }
    post(Relay::sign(round)).by(sale.node.shop()).await.refused("forbidden");
    assert!(record(&sale).await["secret"].is_null());

    let drawn = sale.lasting(|| post(Relay::sign(round).to_uppercase())).await.ok();
    assert_eq!(drawn["randomness"], Relay::sign(round));
    post(Relay::sign(round + 1)).await.invalid("signature");
    sale.until_counts(ITEM, [0, 2, 0]).await;
    sale.audit().await;
}

#[tokio::test]
async fn every_place_that_shows_a_draw_says_whether_it_has_a_verified_beacon() {
    let relay = Relay::start(Relaying::Honestly).await;
    let stack = Stack::with_flags(&relay.flags()).await;
    let create = |settings| stack.node.admin().post("/v1/activities", activity(1, settings));
    create(json!({"beacon": true})).await.invalid("beacon");
    let both = json!({"admission": "draw", "opens_at": in_seconds(60), "beacon": true, "randomness_source": "dice"});
    create(both).await.invalid("randomness_source");

    for (id, wanted, name, words) in
        [("a", Value::Null, "other", "not drand's quicknet"), ("b", json!(false), "none", "no verified beacon")]
    {
        let settings = json!({"id": id, "beacon": wanted, "admission": "draw", "opens_at": in_seconds(3_600)});
        let sale = entered(&stack, settings.clone()).await;
        stack.node.admin().post("/v1/activities", activity(2, settings)).await.expect(200);
        open(&sale).await;
        assert_eq!(until_drawn(&sale).await["beacon"].is_null(), name == "none");
        sale.audit().await;

        let report = sale.node.auditor().get(&sale.path("/report")).await.ok();
        assert_eq!(
            [&sale.status().await["line"]["beacon"], &sale.entry("0").await["beacon"], &report["beacon"]],
            [name; 3]
        );
        let rows =
            |view| format!("SELECT count(*) FROM reporting.{view} WHERE activity = '{id}' AND beacon = '{name}'");
        assert_eq!([sale.database.number(&rows("draws")).await, sale.database.number(&rows("entries")).await], [1, 6]);
        for command in [&["report", id][..], &["activity", "show", id]] {
            let text = String::from_utf8(sale.node.command(command).await.stdout).unwrap();
            assert!(text.contains(words), "{text}");
        }
    }
}

#[tokio::test]
async fn a_halt_that_delays_the_seal_lets_nobody_withdraw_an_entry_or_move_the_opening() {
    let relay = Relay::start(Relaying::Honestly).await;
    let sale = entered(&Stack::with_flags(&relay.flags()).await, json!({})).await;
    let entry = sale.path(&format!("/entries/{}", sale.entry("0").await["id"].as_str().unwrap()));
    crate::faults::halting::lose_all_after(&sale, 6).await;
    sale.until_halted().await;

    open(&sale).await;
    sale.node.admin().delete(&entry).await.refused("halted");
    sale.edit(json!({"opens_at": in_seconds(60)})).await.invalid("opens_at");

    sale.end_halt().await;
    assert_eq!(until_drawn(&sale).await["count"], 5);
    sale.audit().await;
}

#[tokio::test]
async fn a_file_that_says_nothing_of_the_beacon_leaves_it_to_the_node() {
    let relay = Relay::start(Relaying::Honestly).await;
    let sale = Sale { stack: Stack::with_flags(&relay.flags()).await, id: "drop".into() };
    let file = tempfile::NamedTempFile::with_suffix(".json").unwrap();
    let mut settings = activity(2, json!({"admission": "draw", "opens_at": in_seconds(3_600)}));

    for (wanted, name, events) in [(None, "other", 1), (None, "other", 1), (Some(false), "none", 2), (None, "none", 2)]
    {
        settings["beacon"] = wanted.into();
        std::fs::write(&file, settings.to_string()).unwrap();
        let ran = sale.node.command(&["activity", "apply", file.path().to_str().unwrap()]).await;
        assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
        assert_eq!((&sale.status().await["line"]["beacon"], sale.events().await.len()), (&json!(name), events));
    }
    sale.audit().await;
}
