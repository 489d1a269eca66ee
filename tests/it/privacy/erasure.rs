//! An erasure removes a person from every copy, and changes no hash, count or sum.

use redis::cmd;
use serde_json::{Value, json};

use super::{erase, export, kept, passes};
use crate::reading::reporting::assert_events_view_matches_the_api;
use crate::support::*;

const ANN: &str = "ann/安@example.com";
const ANN_IN_A_PATH: &str = "/v1/buyers/ann%2F%E5%AE%89@example.com";
const HERS: [&str; 10] = [
    ANN,
    "key-of-hers",
    "12 Her Street",
    "her-part",
    "her-rest",
    "her-double",
    "her-refund",
    "her-repayment",
    "she moved",
    "she phoned",
];

/// Gives Ann every kind of event that has a personal part, and Bob an order. Returns her paid order.
async fn busy_life(sale: &Sale) -> Hold {
    let reserve = |buyer| sale.reserve_for(buyer).with("identities", json!({"phone": "+1 555 0100"}));
    reserve(ANN).await.held();
    block_her(sale).await.ok();
    sale.admin("/unblocks", json!({"buyers": [ANN, "cy"], "reason": "she moved"})).await.ok();
    let hold = reserve(ANN).key("key-of-hers").with("metadata", json!({"to": "12 Her Street"})).await.held();
    sale.extend(&hold, 5).by(sale.node.shop()).await.ok();
    sale.confirm(&hold, "her-part").with("amount", 200).await.refused("underpaid");
    sale.confirm(&hold, "her-rest").with("amount", 300).await.ok();
    sale.confirm(&hold, "her-double").with("amount", 500).await.refused("refund_required");
    sale.refund(&hold, "her-repayment").with("payment_ref", "her-double").await.ok();
    some_back(sale, &hold).await.ok();
    sale.confirm(&reserve("bob").await.held(), "pay-bob").await.ok();
    hold
}

fn block_her(sale: &Sale) -> Call {
    let body = json!({"buyers": [ANN, "cy"], "reason": "she phoned", "release_holds": true});
    sale.admin("/blocks", body).key("block-key-of-hers")
}

fn some_back(sale: &Sale, hold: &Hold) -> Call {
    sale.refund(hold, "her-refund").with("lines", json!([])).with("amount", 50).with("reason", "she moved")
}

async fn tables(stack: &Stack) -> Vec<Vec<String>> {
    let mut all = Vec::new();
    for table in ["orders", "payments", "refunds", "entries", "stock"] {
        all.push(stack.database.rows(table).await);
    }
    all
}

#[tokio::test]
async fn an_erased_person_is_in_no_dump_and_everything_else_is_as_before() {
    let settings = json!({"limit_per_identity": {"phone": 2}, "max_hold_seconds": 3600});
    let [sale, other_node] = Sale::on_two_nodes(&["--webhook-allow-private"], 5, settings).await;
    let mut receiver = Receiver::down();
    receiver.register(&sale, json!(["confirmed"])).await;
    let order = busy_life(&sale).await;
    sale.admin("/close", json!({})).await.ok();
    let next = json!({"id": "next", "carry_over": ["drop"], "limit_per_identity": {"phone": 9}, "waiting_list": true, "limit_per_buyer": 9});
    let next = sale.stack.sale(1, next).await;
    next.enter("bob")
        .by(sale.node.shop())
        .with("buyer", "bob")
        .with("identities", json!({"phone": "1"}))
        .await
        .expect(201);
    next.enter(ANN).by(sale.node.shop()).with("buyer", ANN).with("identities", json!({"phone": "2"})).await.expect(201);
    next.admin("/close", json!({})).await.ok();
    let mut connection = sale.database.connect().await;
    assert_events_view_matches_the_api(&mut connection, &sale).await;
    assert_events_view_matches_the_api(&mut connection, &next).await;

    let stored = sale.node.auditor().get(ANN_IN_A_PATH).await;
    assert!(
        HERS.iter().all(|text| stored.text.contains(text))
            && !stored.text.contains("bob")
            && !stored.text.contains("\"cy\""),
        "{stored}"
    );
    let stored = stored.ok();
    assert_eq!((&stored["orders"][1]["id"], &stored["entries"][0]["status"]), (&json!(order.id), &json!("lost")));
    assert_eq!(sale.database.dump_has(&HERS).await, HERS);
    let events = sale.events().await;
    let mut report = sale.node.auditor().get(&sale.path("/report")).await.ok();

    sale.node.shop().post("/v1/erasures", json!({"buyer": ANN})).await.refused("forbidden");
    sale.node.buyer(ANN).get(ANN_IN_A_PATH).await.refused("forbidden");
    assert_eq!(erase(&other_node, ANN).await, json!({"erased": ["drop", "next"], "kept": []}));

    assert_eq!(sale.database.dump_has(&HERS).await, [""; 0]);
    assert_eq!(sale.database.dump_has(&["pay-bob"]).await, ["pay-bob"]);
    let pseudonym = sale.read(&order).await.ok()["buyer"].clone();
    let now = sale.events().await;
    let hashes = |events: &[Value]| Vec::from_iter(events.iter().map(|event| event["hash"].clone()));
    assert_eq!(hashes(&now[..events.len()]), hashes(&events));
    assert_eq!(now[events.len()]["data"], json!({"pseudonym": pseudonym, "people": 1, "by": "admin"}));
    assert_ne!(next.events_of_type("erased").await[0]["data"]["pseudonym"], pseudonym);
    report["seq"] = now.len().into();
    assert_eq!(sale.node.auditor().get(&sale.path("/report")).await.ok(), report);
    assert_eq!(sale.node.auditor().get(ANN_IN_A_PATH).await.ok()["events"], json!([]));
    assert_eq!(sale.node.buyer(ANN).get(&sale.path("/reservations")).await.ok()["reservations"], json!([]));
    sale.read(&order).by(sale.node.buyer(pseudonym.as_str().unwrap())).await.refused("unauthenticated");
    assert_eq!(erase(&sale, ANN).await, json!({"erased": [], "kept": []}));

    // Repeated notices keep their answers, and log nothing.
    sale.lasting(|| sale.confirm(&order, "her-rest")).await.ok();
    sale.confirm(&order, "her-double").await.refused("refund_required");
    some_back(&sale, &order).await.ok();
    assert_eq!(block_her(&sale).await.ok(), json!({"changed": 2, "released": 1, "blocked": 0}));
    sale.refund(&order, "her-repayment").with("payment_ref", "her-double").await.ok();
    next.confirm(&next.served("bob").await, "her-rest").await.ok();
    assert_eq!(sale.events().await.len(), now.len());

    for sale in [&sale, &next] {
        sale.audit().await;
        assert_events_view_matches_the_api(&mut connection, sale).await;
        passes(sale, &export(sale, "").await).await.unwrap();
        passes(sale, &export(sale, "?public=true").await).await.unwrap();
    }
    let before = tables(&sale).await;
    sale.admin("/rebuild", json!({})).await.ok();
    next.admin("/rebuild", json!({})).await.ok();
    assert_eq!(tables(&sale).await, before);
    receiver.come_up();
    sale.database.execute("UPDATE doorbuster.deliveries SET due_at = now()").await.unwrap();
    receiver.until_accepted(3).await;
    assert!(receiver.requests().iter().any(|request| request.event["data"]["buyer"] == pseudonym));
    assert!(!sale.node.log().contains(ANN) && !other_node.node.log().contains(ANN));
}

#[tokio::test]
async fn a_person_is_kept_while_an_activity_needs_them_and_the_answer_says_why() {
    let stack = Stack::start().await;
    let held = stack.sale(1, json!({"id": "held"})).await;
    let hold = held.reserve("ann").await.held();
    let waiting = stack.sale(1, json!({"id": "waiting", "waiting_list": true})).await;
    waiting.reserve("bob").await.held();
    let entry = waiting.enter("ann").await.expect(201);
    let owed = stack.sale(1, json!({"id": "owed"})).await;
    let released = owed.reserve("ann").await.held();
    owed.release(&released).await.ok();
    owed.confirm(&released, "late").await.refused("refund_required");
    let limited = stack.sale(9, json!({"id": "limited", "limit_per_buyer": 1})).await;
    limited.confirm(&limited.reserve("ann").await.held(), "pay-1").await.ok();
    let blocked = stack.sale(1, json!({"id": "blocked"})).await;
    blocked.admin("/blocks", json!({"buyers": ["ann"]})).await.ok();

    let result = erase(&stack, "ann").await;
    let reasons = ["held live_hold", "waiting live_entry", "owed money_owed", "limited open_sale", "blocked open_sale"];
    assert_eq!((kept(&result), &result["erased"]), (reasons.map(String::from).to_vec(), &json!([])));
    limited.reserve("ann").await.refused("limit_reached");
    let said = stack.node.command(&["erase", "ann"]).await;
    assert_eq!(said.status.code(), Some(1));
    assert!(String::from_utf8(said.stdout).unwrap().starts_with("kept in held: they have a hold"));

    held.release(&hold).await.ok();
    stack.node.buyer("ann").delete(&waiting.path(&format!("/entries/{}", entry["id"].as_str().unwrap()))).await.ok();
    owed.refund(&released, "back").with("payment_ref", "late").await.ok();
    for sale in [&limited, &blocked] {
        sale.admin("/close", json!({})).await.ok();
    }
    let said = stack.node.command(&["erase", "ann"]).await;
    assert!(said.status.success(), "{said:?}");
    assert_eq!(String::from_utf8(said.stdout).unwrap().matches("erased from").count(), 5);
    for sale in [held, waiting, owed, limited, blocked] {
        sale.audit().await;
    }
}

#[tokio::test]
async fn an_open_sale_goes_on_and_the_erased_person_comes_back_as_a_stranger() {
    let slow = json!({"buyer": {"per_second": 0.001, "burst": 4}});
    let settings = json!({"hold_seconds": 1, "grace_seconds": 0, "limit_per_buyer": null, "rate_limits": slow});
    let sale = Sale::with(9, settings).await;
    let paid = sale.reserve("ann").await.held();
    sale.confirm(&paid, "pay-1").await.ok();
    let lapsed = sale.reserve("ann").await.held();
    sale.reserve("ann").await.held();
    sale.until_counts(ITEM, [8, 0, 1]).await;
    let buckets = async || sale.redis.query::<Vec<String>>(cmd("KEYS").arg("*rate:buyer*")).await.len();
    until("her bucket is in Redis", async || buckets().await == 1).await;

    assert_eq!(erase(&sale, "ann").await["erased"], json!(["drop"]));

    assert_eq!(buckets().await, 0);
    let bobs = sale.reserve("bob").await.held();
    sale.confirm(&bobs, "pay-1").await.refused("payment_reused");
    sale.confirm(&lapsed, "pay-2").await.refused("refund_required");
    sale.refund(&paid, "her-refund").with("restock", true).with("reason", "she phoned").await.ok();
    let repaid = sale.refund(&lapsed, "her-repayment").with("payment_ref", "pay-2").await.ok();
    assert_eq!(erase(&sale, repaid["buyer"].as_str().unwrap()).await["erased"], json!(["drop"]));
    assert_eq!(sale.database.dump_has(&["her-re", "she phoned", "pay-2"]).await, [""; 0]);
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "payment_ref,amount\npay-1,5.00\npay-2,5.00\nher-refund,-5.00\nher-repayment,-5.00\n")
        .unwrap();
    let reconciled = sale.node.command(&["reconcile", "drop", file.path().to_str().unwrap()]).await;
    assert!(reconciled.status.success(), "{reconciled:?}");
    sale.reserve("ann").await.held();
    let public = export(&sale, "?public=true").await;
    let events = public.lines().map(|line| line.parse::<Value>().unwrap());
    let names = Vec::from_iter(events.filter(|it| it["type"] == "reserved").map(|it| it["data"]["buyer"].clone()));
    assert!(names[0] == names[2] && names[4] != names[0], "{names:?}");
    passes(&sale, &public).await.unwrap();
    sale.node.restart().await;
    sale.audit().await;
}

#[tokio::test]
async fn erasures_in_mid_rush_lose_no_sale_and_raise_no_alarm() {
    let sale = Sale::with_stock(Rush::STOCK).await;
    let rush = Rush::on(&sale, 8);
    for buyer in ["leaver-1", "leaver-2"] {
        sale.release(&sale.reserve(buyer).retried().await.held()).retried().await.ok();
        rush.wins(100).await;
        assert_eq!(erase(&sale, buyer).await["erased"], json!(["drop"]));
    }
    rush.wins(100).await;
    rush.stop().await;
    assert_eq!(sale.database.dump_has(&["leaver-"]).await, [""; 0]);
    sale.audit().await;
}

#[tokio::test]
async fn a_personal_part_that_is_changed_or_dropped_behind_the_log_is_found() {
    for (change, finding) in [
        ("overlay(personal PLACING 'eve' FROM 20)", "does not match the hash in its payload"),
        ("'\\x00'", "the log has no erasure of it"),
        ("''", "the log has no erasure of it"),
    ] {
        let sale = Sale::with_stock(1).await;
        sale.reserve("ann").await.held();
        sale.database.rewrite_events(&format!("UPDATE events SET personal = {change} WHERE seq = 2")).await;
        let verdict = sale.node.auditor().get(&sale.path("/audit")).await;
        assert!(verdict.text.contains(finding), "{verdict}");
    }
}

#[tokio::test]
async fn an_admins_reason_goes_only_if_it_has_the_id_as_a_word() {
    let sale = Sale::with_stock(1).await;
    sale.admin("/unblocks", json!({"buyers": ["lee"], "reason": "lee appealed"})).key("again-lee").await.ok();
    sale.admin("/release-holds", json!({"reason": "a fleet of bots"})).key("r").await.ok();

    assert_eq!(erase(&sale, "lee").await["erased"], json!(["drop"]));

    assert_eq!(sale.database.dump_has(&["lee appealed", "again-lee", "a fleet"]).await, ["a fleet"]);
    assert_eq!(erase(&sale, "lee").await["erased"], json!([]));
    sale.audit().await;
}

#[tokio::test]
async fn a_long_history_comes_in_pages() {
    let sale = Sale::with(200, json!({"limit_per_buyer": null, "rate_limits": {"buyer": null}})).await;
    at_once((0..130).map(|_| sale.reserve_for("1"))).await;
    sale.reserve_for("2").key("1").await.held();

    let first = sale.node.shop().get("/v1/buyers/1").await.ok();
    let second =
        sale.node.shop().get(&format!("/v1/buyers/1?cursor={}", first["next_cursor"].as_str().unwrap())).await.ok();

    let count = |page: &Value| page["orders"].as_array().unwrap().len();
    assert_eq!((count(&first), count(&second), &second["next_cursor"]), (100, 30, &Value::Null));
    sale.audit().await;
}
