//! A public export names nobody, and still shows whether the sale kept its rules.

use serde_json::{Value, json};

use super::{erase, export, kept, passes};
use crate::cli::examples::rechained;
use crate::support::*;

#[tokio::test]
async fn a_public_export_names_nobody_and_a_second_unit_for_one_buyer_shows_in_it() {
    let sale = Sale::with(
        9,
        json!({"limit_per_buyer": 1, "limit_per_identity": {"phone": 1}, "metadata": {"cost": "secret"}}),
    )
    .await;
    let reserve = |buyer: &str| sale.reserve_for(buyer).with("identities", json!({"phone": buyer})).key("secret-key");
    let first = reserve("secret-ann").with("metadata", json!({"to": "secret street"})).await.held();
    sale.release(&first).with("reason", "secret reason").await.ok();
    sale.node.restart().await;
    sale.confirm(&reserve("secret-ann").key("secret-2").await.held(), "secret-ref").await.ok();

    let public = String::from_utf8(sale.node.command(&["export", "drop", "--public"]).await.stdout).unwrap();

    assert_eq!(public, export(&sale, "?public=true").await);
    passes(&sale, &public).await.unwrap();
    let mut events = Vec::from_iter(public.lines().map(|line| line.parse::<Value>().unwrap()));
    let phone = sale.events().await[1]["data"]["identities"][0]["hash"].to_string();
    assert!(!public.contains("secret") && !public.contains(&phone) && !public.contains("personal"), "{public}");
    let stored = "SELECT count(*) FROM doorbuster.events WHERE position('secret' IN payload) > 0";
    assert_eq!(sale.database.number(stored).await, 0);
    for field in ["buyer", "identities"] {
        assert_eq!(events[1]["data"][field], events[3]["data"][field], "the restart lost a pseudonym");
    }

    events.remove(2);
    let forged: String = rechained(events).iter().map(|event| format!("{event}\n")).collect();
    assert!(passes(&sale, &forged).await.unwrap_err().contains("limit_per_buyer is 1"));
    sale.audit().await;
}

#[tokio::test]
async fn reservation_ids_of_one_buyer_have_nothing_in_common_across_activities() {
    let stack = Stack::start().await;
    let mut shards = std::collections::BTreeSet::new();
    for id in ["a", "b", "c", "d"] {
        let hold = stack.sale(1, json!({"id": id})).await.reserve("ann").await.held();
        shards.insert(hold.id[15..18].to_owned());
    }
    assert!(shards.len() > 1, "{shards:?}");
}

#[tokio::test]
async fn format_1_has_no_public_export_and_keeps_its_buyers_but_not_later_ones() {
    let stack = Stack::from_dump(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1/database.sql")).await;
    let sale = Sale { stack, id: "money".into() };
    sale.release(&sale.reserve("newcomer").retried().await.held()).await.ok();

    sale.node.auditor().get(&sale.path("/export?public=true")).await.invalid("format 1");
    assert_eq!(kept(&erase(&sale, "underpaid").await), ["money format_1"]);
    assert_eq!(erase(&sale, "newcomer").await, json!({"erased": ["money"], "kept": []}));

    assert_eq!(sale.database.dump_has(&["newcomer"]).await, [""; 0]);
    sale.audit().await;
}
