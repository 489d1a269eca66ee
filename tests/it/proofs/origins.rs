//! No two different trees are signed under one origin, and a receipt shows up both a loss and a rewrite.

use serde_json::json;

use super::verifying::public_export;
use super::{Stranger, origin};
use crate::faults::halting::{lose_all_after, until_marked};
use crate::faults::restores::copy_by_hand;
use crate::support::*;

/// Sells to five buyers in turn. Returns the sale, and their receipts under the checkpoint of all six events.
async fn sold_to_five() -> (Sale, Vec<String>) {
    let sale = Sale::with_stock(20).await;
    let mut holds = Vec::new();
    for buyer in ["ann", "bob", "cy", "di", "ed"] {
        holds.push(sale.reserve(buyer).await.held());
    }
    sale.checkpoint().await;
    let mut receipts = Vec::new();
    for hold in &holds {
        receipts.push(sale.receipt(hold).await);
    }
    until_marked(&sale, 6).await;
    (sale, receipts)
}

#[tokio::test]
async fn nothing_is_signed_until_redis_has_answered_and_after_the_halt_a_missing_receipt_is_lost() {
    let (sale, receipts) = sold_to_five().await;
    let before = sale.checkpoint().await;
    sale.node.terminate().await;
    lose_all_after(&sale, 5).await;
    sale.database.execute("DELETE FROM doorbuster.checkpoints").await.unwrap();
    sale.redis.freeze();
    sale.node.start().await;

    let hold = sale.reserve("flo").await.held();
    sale.node.anyone().get(&sale.path("/checkpoint")).await.refused("not_signed_yet");
    sale.redis.thaw();
    let halt = sale.until_halted().await;

    let after = sale.checkpoint().await;
    assert!(origin(&after).starts_with(&format!("shop.example/drop/{halt}-")) && origin(&before) != origin(&after));
    let stranger = Stranger::with_key(&sale.verifier_key().await);
    let export = public_export(&sale).await;
    for against in [&sale.url(), &export] {
        for kept in &receipts[..4] {
            stranger.finds(kept, Some(against), "VERIFIED", "Some were lost").await;
        }
        stranger.finds(&receipts[4], Some(against), "LOST", "does not have this event").await;
    }
    stranger.finds(&export, Some(&before), "LOST", "It has a halt").await;
    stranger.finds(&sale.receipt(&hold).await, Some(&sale.url()), "VERIFIED", "\"flo\"").await;
    sale.end_halt().await;
    assert_eq!(origin(&sale.checkpoint().await), origin(&after));
    sale.audit().await;
}

#[tokio::test]
async fn a_rewritten_log_is_not_signed_and_if_its_operator_signs_it_anew_an_older_receipt_shows_it() {
    let (sale, receipts) = sold_to_five().await;
    let before = sale.checkpoint().await;
    sale.node.terminate().await;
    lose_all_after(&sale, 3).await;
    sale.redis.query::<()>(&redis::cmd("FLUSHALL")).await;
    sale.node.start().await;
    sale.sell("friend", 4).await;

    until("the node refuses to sign", async || sale.node.log().contains("no checkpoint is signed")).await;
    sale.node.anyone().get(&sale.path("/checkpoint")).await.refused("not_signed_yet");
    let audit = sale.node.auditor().get(&sale.path("/audit")).await.ok();
    assert_eq!(audit["findings"][0]["difference"], "the signed checkpoint is of other events than the log has");

    sale.database
        .execute("CREATE TABLE signed AS TABLE doorbuster.checkpoints; DELETE FROM doorbuster.checkpoints")
        .await
        .unwrap();
    assert_eq!(origin(&sale.checkpoint().await), origin(&before));
    let stranger = Stranger::with_key(&sale.verifier_key().await);
    let export = public_export(&sale).await;
    for against in [&sale.url(), &export] {
        for receipt in [&receipts[0], &receipts[4]] {
            stranger.finds(receipt, Some(against), "FAILED", "the history was rewritten").await;
        }
    }
    stranger.finds(&export, Some(&receipts[4]), "FAILED", "rewritten").await;

    // An honest operator who finds such a log rebuilds it instead, which admits the loss.
    sale.node.terminate().await;
    sale.database
        .execute("DELETE FROM doorbuster.checkpoints; INSERT INTO doorbuster.checkpoints TABLE signed")
        .await
        .unwrap();
    sale.node.start().await;
    sale.admin("/rebuild", json!({})).await.ok();
    assert_ne!(origin(&sale.checkpoint().await), origin(&before));
    stranger.finds(&receipts[4], Some(&sale.url()), "LOST", "does not have this event").await;
    sale.audit().await;
}

#[tokio::test]
async fn a_restored_sale_that_was_over_does_not_halt_but_signs_its_next_event_under_a_new_origin() {
    let sale = Sale::with_stock(2).await;
    let holds = sale.sell("buyer", 2).await;
    for hold in &holds {
        sale.confirm(hold, &hold.id).await.ok();
    }
    sale.admin("/close", json!({})).await.ok();
    let backup = Database::create().await;
    copy_by_hand(&sale.database, &backup).await;
    sale.refund(&holds[0], "refund-1").with("restock", false).await.ok();
    let refunded = sale.receipt(&holds[0]).await;
    let before = sale.checkpoint().await;
    sale.node.terminate().await;
    sale.redis.query::<()>(&redis::cmd("FLUSHALL")).await;
    backup.execute("UPDATE doorbuster.streams SET lease_until = '-infinity'").await.unwrap();

    let stack = sale.elsewhere(&backup.url_through(backup.port()), sale.redis.clone(), &[]).await;
    let restored = Sale { stack, id: sale.id.clone() };
    restored.refund(&holds[1], "refund-2").with("restock", false).retried().await.ok();

    assert_ne!(origin(&restored.checkpoint().await), origin(&before));
    assert!(restored.events_of_type("halted").await.is_empty());
    let stranger = Stranger::with_key(&restored.verifier_key().await);
    stranger.finds(&refunded, Some(&restored.url()), "LOST", "does not have this event").await;
    restored.audit().await;
}
