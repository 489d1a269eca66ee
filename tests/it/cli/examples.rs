//! The programs in `examples/`, run as a reader would run them.

use std::path::Path;
use std::process::{Command, Output};

use base64::prelude::*;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::{ITEM, Sale, Stack, in_seconds, time, until};

async fn exported(sale: &Sale) -> Vec<Value> {
    let export = String::from_utf8(sale.node.command(&["export", &sale.id]).await.stdout).unwrap();
    export.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn check_export(events: &[Value], flags: &[&str]) -> Output {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, events.iter().map(|event| format!("{event}\n")).collect::<String>()).unwrap();
    let checker = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/check_export.py");
    Command::new("python3").arg(checker).arg(file.path()).args(flags).output().expect("python3 is installed")
}

#[track_caller]
fn assert_fault(events: &[Value], flags: &[&str], fault: &str) {
    let checked = check_export(events, flags);
    let said = String::from_utf8_lossy(&checked.stderr);
    assert!(checked.status.code() == Some(1) && said.contains(fault), "no {fault:?} in: {said}");
}

/// Numbers and hashes the events afresh, as a forger would.
pub fn rechained(mut events: Vec<Value>) -> Vec<Value> {
    let sized = |bytes: &[u8]| [&(bytes.len() as u32).to_be_bytes(), bytes].concat();
    let mut hash = vec![0; 32];
    for (event, seq) in events.iter_mut().zip(1_u64..) {
        let text = |field: &str| event[field].as_str().unwrap().as_bytes();
        let link = [
            sized(b"doorbuster.event.v1"),
            hash,
            sized(text("activity")),
            seq.to_be_bytes().into(),
            time(&event["at"]).timestamp_micros().to_be_bytes().into(),
            sized(text("type")),
            (event["version"].as_i64().unwrap() as i16).to_be_bytes().into(),
            sized(&BASE64_STANDARD.decode(text("payload")).unwrap()),
        ];
        hash = Sha256::digest(link.concat()).to_vec();
        (event["seq"], event["hash"]) = (seq.into(), hex::encode(&hash).into());
    }
    events
}

#[tokio::test]
async fn the_python_checker_passes_a_real_export_and_fails_altered_ones() {
    let sale = Sale::with_stock(2).await;
    let (paid, released) = (sale.reserve("李雷").key("k").await.held(), sale.reserve("bob").await.held());
    sale.release(&released).await.ok();
    sale.reserve("cy").await.held();
    sale.confirm(&paid, "p-1").with("amount", 500).await.ok();
    sale.confirm(&paid, "p-2").await.refused("refund_required");
    let events = exported(&sale).await;
    let head = events[6]["hash"].as_str().unwrap();

    let checked = check_export(&events, &["--head", head]);
    assert!(checked.status.success(), "{}", String::from_utf8_lossy(&checked.stderr));
    let expected = format!("ok: 7 events, head {head}\n{ITEM}: 0 available, 1 held, 1 sold\n");
    assert_eq!(String::from_utf8_lossy(&checked.stdout), expected);

    let altered = |change: &dyn Fn(&mut Vec<Value>)| {
        let mut events = events.clone();
        change(&mut events);
        events
    };
    assert_fault(&altered(&|all| all[1]["data"]["buyer"] = json!("eve")), &[], "seq 2: the data differs");
    assert_fault(&altered(&|all| all[1]["payload"] = all[2]["payload"].clone()), &[], "seq 2: the hash");
    assert_fault(&altered(&|all| all[2] = json!([])), &[], "seq 3: the line is malformed");
    assert_fault(&altered(&|all| all.swap(2, 3)), &[], "seq 3: seq 4 stands");
    assert_fault(&altered(&|all| drop(all.remove(3))), &[], "seq 4: seq 5 stands");
    assert_fault(&rechained(altered(&|all| drop(all.remove(3)))), &[], "seq 4: 'shoe' is oversold");
    assert_fault(&rechained(altered(&|all| all.insert(3, all[3].clone()))), &[], "seq 5: the reservation cannot");
    assert_fault(&events[..6], &["--head", head], "cut off");
    assert_fault(&[], &[], "empty");
    sale.audit().await;
}

/// A sale in which Ann changes her hold, Cy waits for Bob's place in a quota, and Dan's purchase is carried over.
async fn sale_with_every_rule() -> Sale {
    let stack = Stack::start().await;
    let old = stack.sale(1, json!({"id": "old"})).await;
    old.confirm(&old.reserve("dan").await.held(), "p-0").await.ok();
    old.admin("/close", json!({})).await.ok();
    let settings = json!({
        "items": [
            {"id": ITEM, "price": 500, "stock": 1, "codes": "generated"},
            {"id": "coupon", "price": 100, "stock": 0, "codes": "imported"},
        ],
        "quotas": [{"id": "hall", "size": 2, "items": [ITEM, "coupon"]}],
        "phases": [{"id": "wave", "starts_at": in_seconds(3600), "add_stock": {ITEM: 2}, "prices": {ITEM: 400}}],
        "carry_over": ["old"],
        "max_per_order": 1,
        "waiting_list": true,
    });
    let sale = stack.sale(0, settings).await;
    sale.admin("/items/coupon/codes", json!({"codes": ["SAVE-1", "SAVE-2"], "phase": "wave"})).await.ok();
    sale.admin("/access-codes", json!({"codes": ["FRIEND"], "tier": "vip"})).await.ok();
    sale.edit(json!({"phases": [{"id": "wave", "starts_at": in_seconds(1)}]})).await.ok();
    until("the phase has begun", async || !sale.events_of_type("phase_began").await.is_empty()).await;

    let changed = sale.reserve("ann").with("access_code", "FRIEND").with("metadata", json!({"cart": "7"})).await.held();
    sale.change(&changed, &[("coupon", 1)]).await.ok();
    sale.confirm(&changed, "p-1").with("amount", 100).await.ok();
    let released = sale.reserve("bob").await.held();
    assert_eq!(sale.enter("cy").await.body["status"], "waiting");
    sale.release(&released).await.ok();
    until("Cy is served", async || sale.entry("cy").await["status"] == "served").await;
    sale.confirm(&sale.served("cy").await, "p-2").await.ok();
    sale
}

#[tokio::test]
async fn the_python_checker_follows_phases_quotas_codes_and_changes() {
    let sale = sale_with_every_rule().await;
    let events = exported(&sale).await;
    let checked = check_export(&events, &[]);
    assert!(checked.status.success(), "{}", String::from_utf8_lossy(&checked.stderr));
    let counts = format!("{ITEM}: 2 available, 0 held, 1 sold\ncoupon: 1 available, 0 held, 1 sold\n");
    assert!(String::from_utf8_lossy(&checked.stdout).ends_with(&counts), "{checked:?}");

    let first = |kind: &str| events.iter().position(|event| event["type"] == kind).expect(kind);
    for (kind, fault) in [
        ("carried_over", "before purchases are carried over"),
        ("codes_added", "the phase adds other stock"),
        ("access_codes_added", "the access code has no use left"),
        ("phase_began", "does not name the phase"),
        ("changed", "the reservation cannot be confirmed"),
        ("released", "the quota 'hall' is exceeded"),
    ] {
        let mut without = events.clone();
        without.remove(first(kind));
        assert_fault(&rechained(without), &[], fault);
    }
    for (kind, fault) in [("phase_began", "begins twice"), ("changed", "from those lines"), ("confirmed", "next codes")]
    {
        let mut twice = events.clone();
        twice.insert(first(kind), events[first(kind)].clone());
        assert_fault(&rechained(twice), &[], fault);
    }

    // Dan's name is as long as Bob's, so it can stand in its place in a personal part, whose hash ends the payload.
    let mut as_dan = events.clone();
    let reserved = &mut as_dan[first("entered") - 1];
    let mut payload = BASE64_STANDARD.decode(reserved["payload"].as_str().unwrap()).unwrap();
    let mut personal = BASE64_STANDARD.decode(reserved["personal"].as_str().unwrap()).unwrap();
    personal[19..22].copy_from_slice(b"dan");
    payload.last_chunk_mut::<32>().unwrap().copy_from_slice(&Sha256::digest(&personal[1..]));
    reserved["personal"] = BASE64_STANDARD.encode(personal).into();
    reserved["payload"] = BASE64_STANDARD.encode(payload).into();
    reserved["data"]["buyer"] = json!("dan");
    assert_fault(&rechained(as_dan), &[], "'dan' passes the buyer's limit of 1");
    sale.audit().await;
}

/// A new type or version of event gets a golden line, and this then asks for its layout.
#[test]
fn the_python_checker_reads_every_golden_event() {
    let script = r#"
import json
from examples.check_export import decode
for golden in map(json.loads, open("src/events/schema/golden.jsonl", "rb")):
    event = golden["event"]
    data = decode(event["type"], golden["version"], bytes.fromhex(golden["payload"]), bytes.fromhex(golden.get("personal", "")))
    assert data == event["data"], (data, event)
"#;
    let mut python = Command::new("python3");
    let ran = python.args(["-B", "-c", script]).current_dir(env!("CARGO_MANIFEST_DIR")).output().unwrap();
    assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
}
