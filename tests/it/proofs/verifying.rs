//! `doorbuster verify` passes an honest receipt or export however it was saved, and no changed one.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::Stranger;
use crate::support::*;

pub async fn public_export(sale: &Sale) -> String {
    let export = sale.node.auditor().get(&sale.path("/export?public=true")).await;
    export.ok();
    export.text
}

/// Replaces some bytes of a receipt's event, or of its personal part.
fn with_other_bytes(receipt: &str, from: &[u8], to: &[u8]) -> String {
    let extra = receipt.lines().nth(1).unwrap().strip_prefix("extra ").unwrap();
    let mut bytes = BASE64_STANDARD.decode(extra).unwrap();
    let at = bytes.windows(from.len()).rposition(|window| window == from).expect("the receipt has those bytes");
    bytes[at..][..to.len()].copy_from_slice(to);
    receipt.replace(extra, &BASE64_STANDARD.encode(bytes))
}

#[tokio::test]
async fn a_receipt_passes_as_it_was_given_or_mailed_and_fails_with_any_change() {
    let sale = Sale::with_stock(9).await;
    let holds = sale.sell("annabel", 5).await;
    let receipt = sale.receipt(&holds[0]).await;
    let stranger = Stranger::with_key(&sale.verifier_key().await);
    sale.sell("later", 3).await;

    stranger.finds(&receipt, None, "VERIFIED", "the buyer \"annabel-0\", for 1 × shoe, was made").await;
    stranger.finds(&receipt, Some(&sale.url()), "VERIFIED", "with 9 events, still has this event").await;
    stranger.finds(&format!("\u{feff}\r\n{}", receipt.replace('\n', " \r\n\r\n")), None, "VERIFIED", "was made").await;

    stranger.finds(&with_other_bytes(&receipt, b"shoe", b"boot"), None, "FAILED", "not in the signed log").await;
    stranger.finds(&with_other_bytes(&receipt, b"annabel", b"mallory"), None, "FAILED", "personal part").await;
    let index = receipt.lines().nth(2).unwrap();
    for other in ["index 0", "index 18446744073709551615"] {
        stranger.finds(&receipt.replace(index, other), None, "FAILED", "not in the signed log").await;
    }
    stranger.finds(&receipt.replace("\n6\n", "\n7\n"), None, "FAILED", "signature does not match").await;

    stranger.0.write("cut", &receipt[..200]);
    stranger.0.shell("doorbuster verify cut --key shop.key").await.fails(2, "it is cut off");
    stranger.0.shell("doorbuster verify shop.key --key shop.key").await.fails(2, "not a receipt, an export");
    sale.audit().await;
}

#[tokio::test]
async fn a_public_export_passes_only_whole_and_signed() {
    let sale = Sale::with(1, json!({"waiting_list": true})).await;
    let hold = sale.reserve("annabel").await.held();
    let early = sale.receipt(&hold).await;
    sale.enter("bob").await.expect(201);
    sale.confirm(&hold, "pay-1").await.ok();
    sale.admin("/close", json!({})).await.ok();
    let checkpoint = sale.checkpoint().await;
    let export = public_export(&sale).await;
    assert!(!export.contains("annabel"));
    let stranger = Stranger::with_key(&sale.verifier_key().await);
    let without = |kind: &str| String::from_iter(export.split_inclusive('\n').filter(|line| !line.contains(kind)));

    for against in [&checkpoint, &format!("{}{}", sale.url(), sale.path("/checkpoint"))] {
        stranger.finds(&export, Some(against), "VERIFIED", "signed exactly its first 5 events").await;
    }
    stranger.finds(&early, Some(&export), "VERIFIED", "The export, with 5 events, still has this event").await;

    stranger.finds(&export, None, "INCOMPLETE", "anyone could have written this one").await;
    stranger.finds(&export, Some(&early), "INCOMPLETE", "after number 2 are not signed").await;
    stranger.finds(&without("\"closed\""), Some(&sale.url()), "INCOMPLETE", "only the first 4").await;
    stranger.finds(&without("\"closed\""), Some(&checkpoint), "FAILED", "it is cut off").await;
    stranger
        .finds(&without("\"entered\""), Some(&checkpoint), "FAILED", "Event 3 of the export was changed, left out")
        .await;
    stranger.finds(&export.replace("\"price\":500", "\"price\":400"), Some(&checkpoint), "FAILED", "Event 1").await;
    let another = Stack::start().await.sale(1, json!({})).await;
    Stranger::with_key(&another.verifier_key().await).finds(&export, Some(&checkpoint), "FAILED", "this key").await;
    sale.audit().await;
}
