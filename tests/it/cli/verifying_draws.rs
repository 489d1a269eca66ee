//! `doorbuster verify` with a draw's URL, on honest nodes and behind a shop that doctors its record.

use std::sync::Arc;

use axum::extract::Request;
use parking_lot::Mutex;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;
use tokio_util::task::AbortOnDropHandle;

use crate::selling::beacons::{entered, until_drawn};
use crate::selling::draws::{open, record};
use crate::support::*;

/// Round 1000 of quicknet, as drand's League of Entropy published it at 15:59:24 on 23 August 2023.
const ROUND_1000: Relaying = Relaying::Only(
    "52db9ba70e0cc0f6eaf7803dd07447a1f5477735fd3f661792ba94600c84e971/public/1000",
    "b44679b9a59af2ec876b1a6b1ad52ea9b1615fc3982b19576350f93447cb1125e342b73a8dd2bacbe47e4b6b63ed5e39",
);
const ROUND_1000_AT: i64 = 1_692_806_364;

async fn verifier_key(sale: &Sale) -> String {
    sale.node.anyone().get("/v1/verifier-key").await.text.trim().into()
}

pub async fn saved(call: Call) -> NamedTempFile {
    let reply = call.await;
    assert_eq!(reply.status, 200, "{}", reply.text);
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, reply.text).unwrap();
    file
}

async fn entry_receipt(sale: &Sale, buyer: &str) -> NamedTempFile {
    let id = sale.entry(buyer).await["id"].clone();
    saved(sale.node.buyer(buyer).get(&sale.path(&format!("/entries/{}/receipt", id.as_str().unwrap())))).await
}

pub fn name(file: &NamedTempFile) -> &str {
    file.path().to_str().unwrap()
}

/// Runs `verify`, and expects a verdict that begins with the first of the `words` and has the others.
pub async fn expect(sale: &Sale, arguments: &[&str], words: &[&str]) -> String {
    let key = verifier_key(sale).await;
    let key = if arguments.contains(&"--key") { vec![] } else { vec!["--key", &key] };
    let ran = sale.node.command(&[&["verify"], arguments, &key].concat()).await;
    let text = String::from_utf8(ran.stdout).unwrap() + &String::from_utf8(ran.stderr).unwrap();
    assert!(text.starts_with(words[0]) && words.iter().all(|word| text.contains(word)), "{words:?} not in {text}");
    assert_eq!(ran.status.code(), Some(i32::from(words[0] != "VERIFIED")), "{text}");
    text
}

fn url(sale: &Sale) -> String {
    format!("http://{}{}", sale.node.address(), sale.path("/draw"))
}

/// The link that buyers are given.
pub fn link(sale: &Sale) -> String {
    format!("http://{}/verify?activity={}", sale.node.address(), sale.path("").rsplit('/').next().unwrap())
}

/// Expects the same verdict from the draw's URL and from its export.
async fn expect_of_both(sale: &Sale, words: &[&str]) {
    sale.checkpoint().await;
    let export = saved(sale.node.auditor().get(&sale.path("/export?public=true"))).await;
    expect(sale, &[&url(sale)], words).await;
    expect(sale, &[name(&export), "--against", &link(sale)], words).await;
}

/// Runs `check_draw.py`, and expects its text to begin with the first of the `words` and to have the others.
async fn expect_of_script(url: &str, words: &[&str]) {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/check_draw.py");
    let ran = tokio::process::Command::new("python3").args([script, url]).env("no_proxy", "*").output().await.unwrap();
    let text = String::from_utf8(ran.stdout).unwrap() + &String::from_utf8(ran.stderr).unwrap();
    assert!(text.starts_with(words[0]) && words.iter().all(|word| text.contains(word)), "{words:?} not in {text}");
    assert_eq!(ran.status.success(), words[0] != "INCOMPLETE", "{text}");
}

/// Each of the six buyers, and the path of their entry.
async fn by_rank(sale: &Sale) -> Vec<(String, String)> {
    let mut ranked = vec![Default::default(); 6];
    for buyer in (0..6).map(|buyer| buyer.to_string()) {
        let entry = sale.entry(&buyer).await;
        let path = sale.path(&format!("/entries/{}", entry["id"].as_str().unwrap()));
        ranked[entry["rank"].as_u64().unwrap() as usize - 1] = (buyer, path);
    }
    ranked
}

/// A shop that passes on all that its node says, except where `replace` has an answer for the request's path.
pub async fn replacing(
    sale: &Sale,
    replace: impl Fn(&str) -> Option<String> + Clone + Send + Sync + 'static,
) -> (String, AbortOnDropHandle<()>) {
    let node = format!("http://{}", sale.node.address());
    let http = http_client().build().unwrap();
    let answer = move |request: Request| async move {
        if let Some(answer) = replace(request.uri().path()) {
            return answer;
        }
        http.get(format!("{node}{}", request.uri())).send().await.unwrap().text().await.unwrap()
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}{}", listener.local_addr().unwrap(), sale.path("/draw"));
    let server = tokio::spawn(async { axum::serve(listener, axum::Router::new().fallback(answer)).await.unwrap() });
    (url, AbortOnDropHandle::new(server))
}

/// Gives a doctored record the digest and the ranks that follow from it, so that it holds together.
fn redraw(record: &mut Value) {
    let bytes = |text: &Value| hex::decode(text.as_str().unwrap().replace('-', "")).unwrap();
    let ids = Vec::from_iter(record["entries"].as_array().unwrap().iter().map(|entry| bytes(&entry["id"])));
    let digest = Sha256::digest(ids.concat());
    let randomness = record["randomness"].as_str().unwrap().as_bytes();
    let seed = Sha256::digest([&b"doorbuster.draw.v1"[..], &bytes(&record["secret"]), &digest, randomness].concat());
    let lot = |id: &[u8]| Sha256::new_with_prefix(seed).chain_update(id).finalize().to_vec();
    for (index, id) in ids.iter().enumerate() {
        record["entries"][index]["rank"] = ids.iter().filter(|other| lot(other) <= lot(id)).count().into();
        record["entries"][index]["status"] = "waiting".into();
    }
    record["digest"] = hex::encode(digest).into();
    record["count"] = ids.len().into();
}

#[tokio::test]
async fn a_draw_by_a_published_round_of_quicknet_is_verified_with_its_winners_apart_from_those_who_forfeited() {
    let clock = FakeClock::new();
    let set_before_the_round = |seconds| clock.set_ahead(ROUND_1000_AT - seconds - chrono::Utc::now().timestamp());
    set_before_the_round(1_800);
    let postgres = PostgresServer::with_variables(&clock.variables()).await;
    let relay = Relay::start(ROUND_1000).await;
    let unused = Stack::start().await;
    unused.node.terminate().await;
    let flags = ["--drand-url", &relay.url, "--drand-delay-seconds", "3"];
    let stack = unused.elsewhere(&postgres.url(), unused.redis.clone(), &flags).await;
    let sale = stack.sale(2, json!({"admission": "draw", "opens_at": "2023-08-23T15:59:21Z"})).await;
    for buyer in 0..6 {
        sale.enter(&buyer.to_string()).await.expect(201);
    }
    expect_of_both(&sale, &["INCOMPLETE", "not been made yet", "round 1000 of drand's quicknet"]).await;
    sale.node.terminate().await;
    set_before_the_round(12);
    sale.node.start().await;
    until("the entries are sealed", async || record(&sale).await["digest"].is_string()).await;
    let checkpoint = saved(sale.node.anyone().get(&sale.path("/checkpoint"))).await;
    assert_eq!(until_drawn(&sale).await["beacon"]["name"], "quicknet");

    sale.until_counts(ITEM, [0, 2, 0]).await;
    let holds = sale.events_of_type("reserved").await;
    let buyer = |index: usize| holds[index]["data"]["buyer"].as_str().unwrap();
    sale.release(&sale.served(buyer(0)).await).await.ok();
    sale.confirm(&sale.served(buyer(1)).await, "pay-1").await.ok();

    let second =
        format!("Winners (2):\n  - rank 2: entry {}\n  - rank 3", holds[1]["data"]["entry"]["id"].as_str().unwrap());
    let words = [
        "VERIFIED",
        "signature of round 1000 of drand's quicknet",
        &second,
        "released (1):\n  - rank 1:",
        "rank 2 of 6. The shop reports that it won, and you have paid.",
        "no other seal or promise",
    ];
    expect(&sale, &[&url(&sale), "--against", name(&entry_receipt(&sale, buyer(1)).await)], &words).await;
    let words = ["VERIFIED", "this seal were already in the log", "no other seal or promise"];
    assert!(!expect(&sale, &[&link(&sale), "--against", name(&checkpoint)], &words).await.contains("already fixed"));
    let export = saved(sale.node.auditor().get(&sale.path("/export?public=true"))).await;
    expect(&sale, &[name(&export), "--against", &url(&sale)], &["VERIFIED", "promised round of drand's quicknet"])
        .await;
    expect(&sale, &[name(&export), "--against", name(&checkpoint)], &["INCOMPLETE", "already fixed"]).await;

    // Neither a buyer who leaves, nor the removal of an entry that nobody served was behind, chooses a winner.
    let ranked = by_rank(&sale).await;
    sale.node.buyer(&ranked[3].0).delete(&ranked[3].1).await.ok();
    sale.node.admin().delete(&ranked[5].1).await.ok();
    sale.release(&sale.served(&ranked[2].0).await).await.ok();
    until("rank 5 is served", async || sale.entry(&ranked[4].0).await["status"] == "served").await;
    expect_of_both(&sale, &["VERIFIED", "1 of the entries lost", "None ranked ahead"]).await;
    expect_of_script(&url(&sale), &["The order follows", "After the seal, 1 lost", "winner 5", "no other seal"]).await;

    sale.enter("friend").await.expect(201);
    sale.release(&sale.served(&ranked[4].0).await).by(sale.node.admin()).await.ok();
    until("the late entry is served", async || sale.entry("friend").await["status"] == "served").await;
    expect_of_both(&sale, &["INCOMPLETE", "2 ranked ahead of an entry that was served, starting with rank 5"]).await;
    expect_of_script(&link(&sale), &["INCOMPLETE", "removed 2 ahead"]).await;
}

#[tokio::test]
async fn an_admin_who_deletes_or_blocks_the_first_ranks_is_shown_to_have_chosen_the_winners() {
    let relay = Relay::start(Relaying::Honestly).await;
    let sale = entered(&Stack::with_flags(&relay.flags()).await, json!({})).await;
    sale.admin("/pause", json!({})).await.ok();
    open(&sale).await;
    until_drawn(&sale).await;
    let ranked = by_rank(&sale).await;
    let receipt = entry_receipt(&sale, &ranked[0].0).await;

    sale.node.admin().delete(&ranked[0].1).await.ok();
    sale.node.buyer(&ranked[1].0).delete(&ranked[1].1).await.ok();
    sale.node.shop().delete(&ranked[2].1).await.ok();
    sale.admin("/blocks", json!({"buyers": [ranked[3].0]})).await.ok();
    sale.admin("/resume", json!({})).await.ok();
    sale.until_counts(ITEM, [0, 2, 0]).await;

    expect_of_both(&sale, &["INCOMPLETE", "3 ranked ahead of an entry that was served, starting with rank 1"]).await;
    let words = ["INCOMPLETE", "rank 1 of 6. The shop reports that it was withdrawn, and not by you"];
    expect(&sale, &[&url(&sale), "--against", name(&receipt)], &words).await;
    expect_of_script(&url(&sale), &["INCOMPLETE", "removed 3 ahead", "winner 5"]).await;
    sale.audit().await;
}

#[tokio::test]
async fn a_dropped_entry_a_wrong_round_a_hidden_move_and_a_wrong_key_are_caught() {
    let relay = Relay::start(Relaying::Honestly).await;
    let sale = entered(&Stack::with_flags(&relay.flags()).await, json!({})).await;
    let dropped = entry_receipt(&sale, "0").await;
    let path = sale.path(&format!("/entries/{}", sale.entry("0").await["id"].as_str().unwrap()));
    sale.node.admin().delete(&path).await.ok();
    sale.edit(json!({"opens_at": in_seconds(7_200)})).await.ok();
    open(&sale).await;
    until_drawn(&sale).await;
    sale.until_counts(ITEM, [0, 2, 0]).await;
    let honest = record(&sale).await;

    let words = ["INCOMPLETE", "not drand's quicknet", "After 6 entries had been made, the shop moved", "Winners (2)"];
    expect(&sale, &[&url(&sale)], &words).await;
    expect(&sale, &[&url(&sale), "--against", name(&dropped)], &["FAILED", "the shop dropped it"]).await;
    let stranger = verifier_key(&Sale::with_stock(1).await).await;
    expect(&sale, &[&url(&sale), "--key", &stranger], &["FAILED", "key"]).await;
    let events = sale.node.anyone().get(&sale.path("/draw/events")).await.ok();
    let types = Vec::from_iter(events["events"].as_array().unwrap().iter().map(|event| &event["type"]));
    assert_eq!(types, ["created", "edited", "edited", "sealed", "drawn"]);

    let round = honest["beacon"]["round"].as_u64().unwrap();
    let drop_one = |record: &mut Value| drop(record["entries"].as_array_mut().unwrap().pop());
    let use_next_round = |record: &mut Value| record["randomness"] = Relay::sign(round + 1).into();
    let at_rank = |rank: u64| honest["entries"].as_array().unwrap().iter().position(|it| it["rank"] == rank).unwrap();
    type Doctor<'a> = &'a dyn Fn(&mut Value);
    let lies: [(&[Doctor], &str); 8] = [
        (&[&drop_one], "not those that were sealed"),
        (&[&drop_one, &redraw], "not those that the signed log sealed"),
        (&[&use_next_round, &redraw], &format!("not the signature of round {round}")),
        (&[&use_next_round, &|it| it["beacon"]["round"] = (round + 1).into(), &redraw], "not that of the signed log"),
        (&[&|it| it["beacon"]["genesis_time"] = 1_700_000_009.into()], "promised another round, beacon or secret"),
        (&[&|it| it["moves"] = json!([])], "moves of the opening are not those"),
        (&[&|it| it["entries"][at_rank(5)]["rank"] = 1.into()], "drew rank 5"),
        (&[&|it| it["entries"][at_rank(5)]["status"] = "served".into()], "Rank 5 was served before rank 3"),
    ];
    let shown = Arc::new(Mutex::new(honest.clone()));
    let served = shown.clone();
    let (doctored, _server) =
        replacing(&sale, move |path| path.ends_with("/draw").then(|| served.lock().to_string())).await;
    shown.lock()["beacon"]["name"] = "quicknet".into();
    expect(&sale, &[&doctored], &words).await;
    shown.lock()["entries"][at_rank(1)]["status"] = "withdrawn".into();
    expect(&sale, &[&doctored], &["INCOMPLETE", "1 ranked ahead"]).await;
    for (doctors, caught) in lies {
        *shown.lock() = honest.clone();
        doctors.iter().for_each(|doctor| doctor(&mut shown.lock()));
        assert!(!expect(&sale, &[&doctored], &["FAILED", caught]).await.contains("Winners"));
    }
    sale.audit().await;
}

#[tokio::test]
async fn a_draw_that_could_have_been_steered_or_is_not_signed_is_never_called_verified() {
    let relay = Relay::start(Relaying::Honestly).await;
    let stack = Stack::with_flags(&relay.flags()).await;
    let typed =
        entered(&stack, json!({"id": "typed", "randomness_source": "my dice", "metadata": {"cost": "12"}})).await;
    open(&typed).await;
    typed.admin("/draw", json!({"randomness": "I typed this myself"})).await.ok();
    let words = [
        "INCOMPLETE",
        "no verified beacon",
        "It typed \"I typed this myself\"",
        "signed the promise of this very draw",
    ];
    expect(&typed, &[&url(&typed)], &words).await;
    expect_of_both(&typed, &words[..3]).await;
    for event in typed.node.anyone().get(&typed.path("/draw/events")).await.ok()["events"].as_array().unwrap() {
        let extra = event["receipt"].as_str().unwrap().lines().find_map(|line| line.strip_prefix("extra ")).unwrap();
        let shown = base64::Engine::decode(&base64::prelude::BASE64_STANDARD, extra).unwrap();
        assert!(!String::from_utf8_lossy(&shown).contains("cost"), "a public receipt shows private metadata");
    }

    let hidden = entered(&stack, json!({"id": "hidden", "beacon": false, "show_stock": false})).await;
    open(&hidden).await;
    until_drawn(&hidden).await;
    expect(&hidden, &[&url(&hidden)], &["INCOMPLETE", "has signed nothing"]).await;

    let closed = entered(&stack, json!({"id": "closed"})).await;
    closed.admin("/close", json!({})).await.ok();
    expect_of_both(&closed, &["INCOMPLETE", "without making the draw"]).await;

    let late = entered(&stack, json!({"id": "late"})).await;
    late.edit(json!({"opens_at": in_seconds(3)})).await.ok();
    let due_at = time(&record(&late).await["beacon"]["round_at"]);
    stack.node.kill().await;
    until("the round is public", async || chrono::Utc::now() > due_at).await;
    stack.node.start().await;
    until_drawn(&late).await;
    expect_of_both(&late, &["INCOMPLETE", "not drand's quicknet", "when the round was public"]).await;
    late.audit().await;
}
