//! The programs in `examples/`, run as a reader would run them.

use std::path::Path;
use std::process::{Command, Output};

use base64::prelude::*;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::{ITEM, Sale, time};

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
fn rechained(mut events: Vec<Value>) -> Vec<Value> {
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
    let export = String::from_utf8(sale.node.command(&["export", "drop"]).await.stdout).unwrap();
    let events: Vec<Value> = export.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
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

/// A new type or version of event gets a golden line, and this then asks for its layout.
#[test]
fn the_python_checker_reads_every_golden_event() {
    let script = r#"
import json
from examples.check_export import decode
for golden in map(json.loads, open("src/events/schema/golden.jsonl", "rb")):
    event = golden["event"]
    data = decode(event["type"], golden["version"], bytes.fromhex(golden["payload"]))
    assert data == event["data"], (data, event)
"#;
    let mut python = Command::new("python3");
    let ran = python.args(["-B", "-c", script]).current_dir(env!("CARGO_MANIFEST_DIR")).output().unwrap();
    assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
}
