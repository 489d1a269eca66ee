//! A phase begins as one event, on time and before any later decision, and has its own tiers and limit.

use serde_json::{Value, json};

use super::setup::*;
use crate::support::*;

/// A sale with one unit now, and a wave at a higher price that [`schedule_wave`] brings near.
fn waves() -> Value {
    let wave = phase("wave", LATER, json!({"add_stock": {ITEM: 5}, "prices": {ITEM: 700}}));
    unlimited(json!({"phases": [phase("first", -1, json!({})), wave]}))
}

async fn schedule_wave(sale: &Sale, seconds: i64) -> Value {
    let wave = phase("wave", seconds, json!({}));
    sale.edit(json!({"phases": [wave]})).await.ok();
    wave["starts_at"].clone()
}

async fn until_past(moment: &Value) {
    until("the time has come", async || chrono::Utc::now() > time(moment)).await;
}

/// The wave began once, and exactly the holds after it have its price and its name.
async fn assert_one_wave(sale: &Sale, starts_at: &Value) {
    let events = sale.events().await;
    let is_wave = |event: &Value| event["type"] == "phase_began" && event["data"]["phase"] == "wave";
    let parts: Vec<_> = events.split(is_wave).collect();
    assert_eq!(parts.len(), 2, "{events:?}");
    for (part, (phase, price, is_after)) in parts.into_iter().zip([("first", 500, false), ("wave", 700, true)]) {
        for hold in part.iter().filter(|event| event["type"] == "reserved").map(|event| &event["data"]) {
            assert_eq!(json!([hold["phase"], hold["lines"][0]["price"]]), json!([phase, price]), "{hold}");
            assert_eq!(time(&hold["decided_at"]) >= time(starts_at), is_after, "{hold}");
        }
    }
    sale.audit().await;
}

#[tokio::test]
async fn a_phase_begins_with_no_caller_and_its_stock_goes_to_those_who_wait() {
    let sale = Stack::with_flags(&["--webhook-allow-private"]).await.sale(0, waves()).await;
    sale.edit(json!({"waiting_list": true})).await.ok();
    sale.enter("ann").await.expect(201);
    let shop = Receiver::up();
    shop.register(&sale, json!(["phase_began", "reserved"])).await;
    let starts_at = schedule_wave(&sale, 2).await;

    shop.until_accepted(2).await;

    let began = sale.events_of_type("phase_began").await.pop().unwrap();
    let wave =
        json!({"phase": "wave", "add_stock": [{"item": ITEM, "units": 5}], "prices": [{"item": ITEM, "price": 700}]});
    assert_eq!(began["data"], wave);
    assert!(time(&began["at"]) >= time(&starts_at), "{began}");
    assert_eq!(sale.counts(ITEM).await, [4, 1, 0]);
    assert_one_wave(&sale, &starts_at).await;
}

#[tokio::test]
async fn in_a_rush_no_decision_is_on_the_wrong_side_of_a_phases_start() {
    let sale = Sale::with(Rush::STOCK, waves()).await;
    let starts_at = schedule_wave(&sale, 2).await;
    until("the start is near", async || (time(&starts_at) - chrono::Utc::now()).num_milliseconds() < 300).await;
    let rush = Rush::on(&sale, 8);

    until_past(&starts_at).await;
    rush.wins(50).await;

    rush.stop_unharmed().await;
    assert_one_wave(&sale, &starts_at).await;
}

#[tokio::test]
async fn phases_that_start_while_the_node_is_down_begin_once_and_in_order() {
    let sale = Sale::with(1, waves()).await;
    sale.reserve("ann").await.held();
    let missed = phase("missed", 1, json!({"add_stock": {ITEM: 2}, "prices": {ITEM: 600}}));
    let wave = phase("wave", 2, json!({}));
    sale.edit(json!({"phases": [missed, wave]})).await.ok();
    sale.node.terminate().await;
    until_past(&wave["starts_at"]).await;
    sale.node.start().await;

    assert_eq!(sale.reserve("bob").await.expect(201)["total"], 700);
    sale.node.restart().await;

    assert_eq!(sale.counts(ITEM).await, [6, 2, 0]);
    let begun = sale.events_of_type("phase_began").await;
    assert_eq!(Vec::from_iter(begun.iter().map(|event| &event["data"]["phase"])), ["first", "missed", "wave"]);
    assert_one_wave(&sale, &wave["starts_at"]).await;
}

#[tokio::test]
async fn a_phase_begins_once_when_the_owner_changes_at_its_start() {
    let [owner, other] = Sale::on_two_nodes(&[], 1, waves()).await;
    other.reserve("ann").await.held();
    let starts_at = schedule_wave(&owner, 1).await;
    until("the start is near", async || (time(&starts_at) - chrono::Utc::now()).num_milliseconds() < 50).await;

    owner.node.terminate().await;
    until_past(&starts_at).await;

    assert_eq!(other.reserve("bob").key("k").retried().await.body["total"], 700);
    assert_eq!(other.counts(ITEM).await, [4, 2, 0]);
    assert_one_wave(&other, &starts_at).await;
}

#[tokio::test]
async fn a_node_that_is_not_the_owner_never_refuses_from_the_phase_before() {
    let [owner, other] = Sale::on_two_nodes(&[], 0, waves()).await;
    let starts_at = schedule_wave(&owner, 2).await;
    let at = |price: u64| json!([{"item": ITEM, "price": price}]);
    assert_eq!(other.reserve("ann").await.refused("sold_out")["item"], ITEM);
    until("the time has come", async || other.status().await.is_object() && chrono::Utc::now() > time(&starts_at))
        .await;

    other.reserve("ann").with("lines", at(700)).await.held();
    assert_eq!(other.reserve("bob").with("lines", at(500)).await.refused("price_changed")["price"], 700);
    until("the status has spread", async || other.status().await == owner.status().await).await;
    assert_one_wave(&other, &starts_at).await;

    // A price that is edited after the phase's start must not be overwritten by the phase's own.
    owner.edit(json!({"items": [{"id": ITEM, "price": 650}]})).await.ok();
    until("the price has spread", async || other.status().await["items"][0]["price"] == 650).await;
    owner.node.terminate().await;
    other.reserve("bob").with("lines", at(650)).key("k").retried().await.held();
    other.audit().await;
}

#[tokio::test]
async fn outside_all_phases_the_sale_is_not_open_and_says_when_it_will_be() {
    let past = phase("past", -20, json!({"ends_at": in_seconds(-10)}));
    let next = phase("next", LATER, json!({"tiers": ["member"], "limit_per_buyer": 1}));
    let starts_at = time(&next["starts_at"]);
    let [sale, other] = Sale::on_two_nodes(&[], 5, json!({"phases": [next, past]})).await;

    for node in [&sale, &other] {
        let refusal = node.reserve("ann").await.refused("not_open");
        assert_eq!([time(&refusal["opens_at"]), time(&refusal["next_at"])], [starts_at; 2]);
        let status = node.status().await;
        assert_eq!(json!([status["state"], status["phase"]]), json!(["scheduled", null]));
        let next = &status["next_phase"];
        assert_eq!(json!([next["id"], next["tiers"], next["limit_per_buyer"]]), json!(["next", ["member"], 1]));
    }

    sale.edit(json!({"phases": [{"id": "next", "remove": true}]})).await.ok();
    let refusal = sale.reserve("ann").await.refused("not_open");
    assert_eq!([refusal.get("opens_at"), refusal.get("next_at")], [Some(&Value::Null), None]);
    sale.audit().await;
}

#[tokio::test]
async fn a_phases_tiers_apply_to_it_alone_and_on_top_of_the_activitys() {
    let phases = [
        phase("staff", -1, json!({"tiers": ["staff", "press"]})),
        phase("members", LATER, json!({"tiers": ["member"]})),
        phase("all", 2 * LATER, json!({})),
    ];
    let sale = Sale::with(5, json!({"tiers": ["staff", "member", "guest"], "phases": phases})).await;
    let reserve = |tier: &str| sale.reserve_for(tier).with("tier", tier);

    assert_eq!(reserve("staff").await.expect(201)["phase"], "staff");
    assert_eq!(reserve("press").await.refused("not_eligible").get("next_at"), None);
    for (tier, phase) in [("member", &phases[1]), ("guest", &phases[2])] {
        assert_eq!(time(&reserve(tier).await.refused("not_eligible")["next_at"]), time(&phase["starts_at"]));
    }
    begin(&sale, "members").await;
    reserve("member").await.held();
    reserve("guest").await.refused("not_eligible");
    begin(&sale, "all").await;
    reserve("guest").await.held();
    reserve("press").await.refused("not_eligible");
    sale.audit().await;
}

#[tokio::test]
async fn a_phases_limit_counts_the_holds_made_in_it_and_the_activitys_counts_all() {
    let session = |id, seconds| phase(id, seconds, json!({"limit_per_buyer": 1}));
    let phases = [session("ten", -1), session("noon", LATER), session("two", 2 * LATER)];
    let sale = Sale::with(100, unlimited(json!({"limit_per_buyer": 2, "phases": phases}))).await;

    let tries = at_once((0..8).map(|_| sale.reserve("ann"))).await;
    assert_eq!(tally(&tries), "1 201, 7 limit_reached");
    sale.node.restart().await;
    let refusal = sale.reserve("ann").await.refused("limit_reached");
    assert_eq!((&refusal["phase"], time(&refusal["next_at"])), (&json!("ten"), time(&phases[1]["starts_at"])));
    let bob = sale.reserve("bob").await.held();

    begin(&sale, "noon").await;
    sale.reserve("bob").await.held();
    sale.release(&bob).await.ok();
    assert_eq!(sale.reserve("bob").await.refused("limit_reached")["phase"], "noon");
    sale.release(&sale.reserve("ann").await.held()).await.ok();
    sale.reserve("ann").await.held();

    begin(&sale, "two").await;
    let refusal = sale.reserve("ann").await.refused("limit_reached");
    assert_eq!([refusal.get("phase"), refusal.get("next_at")], [None, None]);
    sale.audit().await;
}

#[tokio::test]
async fn a_shortage_names_the_next_phase_that_adds_the_item() {
    let wave = phase("wave", 2 * LATER, json!({"add_stock": {ITEM: 1}}));
    let phases = [phase("first", -1, json!({})), phase("dry", LATER, json!({})), wave];
    let items = [item(ITEM, 0, json!({})), item("hat", 0, json!({}))];
    let nodes = Sale::on_two_nodes(&[], 0, json!({"items": items, "phases": phases})).await;

    for node in &nodes {
        assert_eq!(time(&node.reserve("ann").await.refused("sold_out")["next_at"]), time(&phases[2]["starts_at"]));
        assert_eq!(node.reserve("ann").lines(&[("hat", 1)]).await.refused("sold_out").get("next_at"), None);
    }
    nodes[0].edit(json!({"closes_at": in_seconds(LATER + 60)})).await.ok();
    assert_eq!(nodes[0].reserve("ann").await.refused("sold_out").get("next_at"), None);
    nodes[0].audit().await;
}
