//! Who gets checkpoints and receipts, when, and that another implementation accepts them.

use std::path::Path;
use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use super::{Stranger, origin, text};
use crate::support::*;

/// Runs `tests/sumdb` on `input`, and returns what it prints or complains of.
async fn ask_go(program: &Path, input: &Value) -> Result<String, String> {
    let mut go =
        Command::new(program).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    go.stdin.take().unwrap().write_all(input.to_string().as_bytes()).await.unwrap();
    let output = go.wait_with_output().await.unwrap();
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    if output.status.success() { Ok(said) } else { Err(said) }
}

#[tokio::test]
async fn gos_sumdb_accepts_the_checkpoints_receipts_and_consistency_proofs_of_either_node() {
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("sumdb");
    let mut build = Command::new("bash");
    build
        .args(["-ec", r#"source scripts/packages.sh; use_go_sumdb; go build -o "$0" tests/sumdb/main.go"#])
        .arg(&program);
    let build = build.current_dir(env!("CARGO_MANIFEST_DIR")).output();

    let [owner, other] = Sale::on_two_nodes(&[], 2_000, json!({})).await;
    let mut checkpoints = vec![other.checkpoint().await];
    let mut receipts = Vec::new();
    let mut holds = Vec::new();
    // The sizes lie on both sides of the subtrees that are stored, which begin at 256 events.
    for (batch, count) in [2, 253, 1, 800].into_iter().enumerate() {
        holds.extend(owner.sell(&batch.to_string(), count).await);
        checkpoints.push(other.checkpoint().await);
        receipts.push(other.receipt(holds.last().unwrap()).await);
        if count == 1 {
            owner.node.restart().await;
        }
    }
    for hold in holds.iter().step_by(127) {
        receipts.push(owner.receipt(hold).await);
    }
    let mut proofs = Vec::new();
    for (from, to) in [(1, 1), (1, 3), (3, 256), (256, 257), (256, 1024), (257, 1057), (700, 900), (1056, 1057)] {
        let reply = other.node.anyone().get(&owner.path(&format!("/consistency?from={from}&to={to}"))).await;
        assert_eq!(reply.header("cache-control"), "public, max-age=1");
        proofs.push(reply.ok());
    }
    let hashes: Vec<Value> = owner.events().await.iter().map(|event| event["hash"].clone()).collect();
    let expected = format!("shop.example/drop/1-{}", &hashes[0].as_str().unwrap()[..16]);
    assert!(checkpoints.iter().all(|checkpoint| origin(checkpoint) == expected), "{checkpoints:?}");

    let built = build.await.unwrap();
    assert!(built.status.success(), "the test needs Go: run scripts/test\n{built:?}");
    let key = other.verifier_key().await;
    let mut input =
        json!({"key": key, "hashes": hashes, "checkpoints": checkpoints, "receipts": receipts, "consistency": proofs});
    assert_eq!(ask_go(&program, &input).await.unwrap(), "5 checkpoints, 13 receipts, 8 proofs\n");
    input["hashes"].as_array_mut().unwrap().swap(600, 601);
    assert!(ask_go(&program, &input).await.unwrap_err().contains("not the checkpoint of the first 1057 events"));

    for (query, field) in [("from=0&to=1", "from"), ("from=3&to=2", "from"), ("from=1&to=1058", "to"), ("from=1", "to")]
    {
        other.node.anyone().get(&owner.path(&format!("/consistency?{query}"))).await.invalid(field);
    }
    owner.audit().await;
}

#[tokio::test]
async fn a_sale_that_hides_its_stock_gives_each_buyer_their_own_receipts_once_it_closes_and_a_purge_keeps_the_checkpoint()
 {
    let [owner, other] = Sale::on_two_nodes(&[], 1, json!({"show_stock": false, "waiting_list": true})).await;
    let hold = owner.reserve("ann").await.held();
    let entry = owner.enter("bob").await.expect(201);
    owner.release(&hold).await.ok();
    owner.confirm(&owner.served("bob").await, "pay-1").await.ok();
    let of_ann = owner.path(&format!("/reservations/{}/receipt", hold.id));
    let of_bob = owner.path(&format!("/entries/{}/receipt", entry["id"].as_str().unwrap()));
    for sale in [&owner, &other] {
        sale.node.anyone().get(&sale.path("/checkpoint")).await.refused("stock_hidden");
        sale.node.anyone().get(&sale.path("/consistency?from=1&to=99")).await.refused("stock_hidden");
        sale.node.buyer("ann").get(&of_ann).await.refused("stock_hidden");
        sale.node.buyer("bob").get(&of_bob).await.refused("stock_hidden");
    }

    owner.admin("/close", json!({})).await.ok();

    let checkpoint = other.checkpoint().await;
    let stranger = Stranger::with_key(&other.verifier_key().await);
    let released = format!("reservation {} of the buyer \"ann\", for 1 × shoe, was released", hold.id);
    stranger.finds(&other.receipt(&hold).await, None, "VERIFIED", &released).await;
    let receipt = other.node.buyer("bob").get(&of_bob).await;
    assert_eq!(receipt.header("cache-control"), "no-store");
    stranger.finds(&text(receipt), None, "VERIFIED", "of the buyer \"bob\", for 1 × shoe, was accepted").await;
    other.node.buyer("bob").get(&of_ann).await.refused("not_found");
    other.node.buyer("ann").get(&of_bob).await.refused("not_found");
    other.node.anyone().get(&of_ann).await.refused("unauthenticated");
    let etag = other.node.anyone().get(&owner.path("/checkpoint")).await.header("etag").to_owned();
    owner.node.anyone().get(&owner.path("/checkpoint")).header("if-none-match", &etag).await.expect(304);
    owner.audit().await;

    owner.node.admin().delete(&owner.path("")).await.ok();
    assert_eq!(text(other.node.anyone().get(&owner.path("/checkpoint")).await), checkpoint);
    owner.node.anyone().get(&owner.path("/consistency?from=1&to=2")).await.refused("not_found");
    owner.node.anyone().get("/v1/activities/none/checkpoint").await.refused("not_found");
}

#[tokio::test]
async fn a_node_with_no_key_says_so_and_a_new_key_signs_a_dormant_activity_when_it_is_asked_for() {
    let sale = Sale::with_stock(1).await;
    let hold = sale.reserve("ann").await.held();
    sale.confirm(&hold, "pay-1").await.ok();
    sale.admin("/close", json!({})).await.ok();
    let first = sale.checkpoint().await;
    let first_key = sale.verifier_key().await;
    let start_with = async |key: String| {
        sale.node.terminate().await;
        sale.database.execute("UPDATE doorbuster.streams SET resting = true").await.unwrap();
        *sale.node.more_variables.lock() = vec![("DOORBUSTER_SIGNING_KEY", key)];
        sale.node.start().await;
    };

    start_with(sale.node.keys.signing.clone()).await;
    assert_eq!(sale.checkpoint().await, first);
    assert_eq!(sale.database.number("SELECT count(*) FROM doorbuster.streams WHERE resting").await, 1);

    start_with(String::new()).await;
    let receipt = sale.path(&format!("/reservations/{}/receipt", hold.id));
    for path in ["/v1/verifier-key", &sale.path("/checkpoint"), &sale.path("/consistency?from=1&to=2"), &receipt] {
        sale.node.buyer("ann").get(path).await.refused("no_signing_key");
    }
    assert!(sale.node.log().contains("signs nothing"));

    start_with(signing_key()).await;
    let second = sale.checkpoint().await;
    assert_eq!(first.split_once("\n\n").unwrap().0, second.split_once("\n\n").unwrap().0);
    let receipt = sale.receipt(&hold).await;
    Stranger::with_key(&sale.verifier_key().await).finds(&receipt, None, "VERIFIED", "was confirmed").await;
    Stranger::with_key(&first_key).finds(&receipt, None, "FAILED", "not signed with this key").await;
    let seed = sale.node.keys.signing.splitn(5, '+').last().unwrap();
    assert!(!sale.node.log().contains(seed));
    sale.audit().await;
}

#[tokio::test]
async fn a_receipt_is_retried_while_the_tree_lags_and_a_damaged_tree_is_found_and_rebuilt() {
    let sale = Sale::with_stock(600).await;
    sale.checkpoint().await;
    let lock = sale.database.block_writes_to("checkpoints").await;
    let holds = sale.sell("buyer", 600).await;
    let path = sale.path(&format!("/reservations/{}/receipt", holds[0].id));
    sale.node.shop().get(&path).await.refused("not_signed_yet");
    sale.until_metric("tree_lag_events", 600).await;
    drop(lock);
    sale.checkpoint().await;
    let receipt = sale.receipt(&holds[0]).await;

    sale.database.execute("UPDATE doorbuster.subtrees SET hash = sha256(hash)").await.unwrap();

    sale.node.shop().get(&path).await.refused("log_damaged");
    let findings = sale.node.auditor().get(&sale.path("/audit")).await.ok()["findings"].clone();
    assert_eq!([&findings[0]["place"], &findings[0]["seq"]], [&json!("projections"), &json!(256)]);
    sale.admin("/rebuild", json!({})).await.ok();
    assert_eq!(sale.receipt(&holds[0]).await, receipt);
    sale.audit().await;
}

#[tokio::test]
async fn the_private_stack_keeps_the_key_that_it_makes_and_a_key_is_never_overwritten() {
    let mut home = Home::new();
    let key_of = async |home: &Home| {
        let node = home.serve().await;
        let key = text(home.admin().await.get("/v1/verifier-key").await);
        node.signal(nix::sys::signal::Signal::SIGTERM);
        node.exits().await;
        key
    };
    assert_eq!(key_of(&home).await, key_of(&home).await);

    let verifier = home.shell("doorbuster signing-key shop.example --output own.key").await.ok();
    assert!(home.shell("ls -l own.key").await.ok().starts_with("-rw-------"));
    home.shell("doorbuster signing-key shop.example --output own.key").await.fails(2, "exists");
    home.shell("doorbuster signing-key 'my shop' --output other.key").await.fails(2, "no space");
    home.shell("doorbuster verify own.key --key own.key").await.fails(2, "it is the secret signing key");
    home.shell("doorbuster serve --signing-key nonsense").await.fails(2, "not a signing key");
    home.set("DOORBUSTER_SIGNING_KEY_FILE", "own.key");
    assert_eq!(key_of(&home).await, verifier);
}

#[tokio::test]
async fn a_log_of_format_1_is_signed_and_its_entries_have_receipts() {
    let stack = Stack::from_dump(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1/database.sql")).await;
    let served = "SELECT activity, id::text, buyer FROM doorbuster.entries JOIN doorbuster.streams USING (stream)
        WHERE status = 'served' LIMIT 1";
    let served = sqlx::query_as(served).fetch_one(&mut stack.database.connect().await).await;
    let (id, entry, buyer): (String, String, String) = served.unwrap();
    let sale = Sale { stack, id };
    sale.node.admin().post(&sale.path("/close"), json!({})).await;

    let receipt = text(sale.node.buyer(&buyer).get(&sale.path(&format!("/entries/{entry}/receipt"))).retried().await);

    let words = format!("entry {entry} of the buyer \"{buyer}\"");
    Stranger::with_key(&sale.verifier_key().await).finds(&receipt, Some(&sale.url()), "VERIFIED", &words).await;
}
