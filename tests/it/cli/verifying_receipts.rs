//! `doorbuster verify` with a receipt and an honest shop's address, when the shop cannot show its whole log at once.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use super::verifying_draws::{expect, link, name, replacing, saved};
use crate::support::*;

#[tokio::test]
async fn a_cached_checkpoint_is_fetched_again_and_a_purge_leaves_what_the_receipt_proves() {
    let sale = Sale::with_stock(1).await;
    let stale = sale.checkpoint().await;
    let hold = sale.reserve("ann").await.held();
    let receipt = saved(sale.node.buyer("ann").get(&sale.path(&format!("/reservations/{}/receipt", hold.id)))).await;
    let fetches = Arc::new(AtomicUsize::new(0));
    let counted = fetches.clone();
    let cache = move |path: &str| {
        (path.ends_with("/checkpoint") && counted.fetch_add(1, Ordering::Relaxed) == 0).then(|| stale.clone())
    };
    let (cached, _server) = replacing(&sale, cache).await;
    expect(&sale, &[name(&receipt), "--against", &cached], &["VERIFIED", "still has this event"]).await;
    assert_eq!(fetches.load(Ordering::Relaxed), 2);
    expect(&sale, &[name(&receipt), "--against", &link(&sale)], &["VERIFIED", "still has this event"]).await;

    sale.confirm(&hold, "pay-1").await.ok();
    sale.admin("/close", json!({})).await.ok();
    sale.checkpoint().await;
    let export = saved(sale.node.auditor().get(&sale.path("/export?public=true"))).await;
    sale.audit().await;
    sale.node.admin().delete(&sale.path("")).await.ok();

    let words = ["INCOMPLETE", "has been purged", "ask the shop for an export", "of the buyer \"ann\""];
    expect(&sale, &[name(&receipt), "--against", &link(&sale)], &words).await;
    expect(&sale, &[name(&receipt), "--against", name(&export)], &["VERIFIED", "still has this event"]).await;
}
