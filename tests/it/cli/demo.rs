//! `doorbuster demo` as a newcomer runs it: from any folder, with no set-up, and leaving nothing behind.

use std::path::Path;
use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::Command;

use crate::support::until;

/// The demo, with `scratch` as its working, home and temporary folder.
fn demo(scratch: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_doorbuster"));
    command.arg("demo").current_dir(scratch).env("HOME", scratch).env("TMPDIR", scratch);
    command.stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    command
}

fn leftovers(scratch: &Path) -> Vec<std::path::PathBuf> {
    scratch.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[tokio::test]
async fn the_demo_sells_every_unit_on_a_stack_of_its_own() {
    let scratch = TempDir::new().unwrap();
    let mut command = demo(scratch.path());
    command.arg("--json").env("DOORBUSTER_DATA_DIR", scratch.path().join("real-data"));
    command.env("DOORBUSTER_DATABASE_URL", "not a URL").env("DOORBUSTER_BUYER_SECRET", "too short");
    let output = command.output().await.unwrap();
    assert!(output.status.success(), "{output:?}");

    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let count = |value: &Value| value.as_u64().unwrap();
    assert_eq!(report["ok"], true);
    assert!(report["outcomes"].as_object().unwrap().values().map(count).sum::<u64>() >= 20_000, "{report}");
    assert_eq!(report["holds"]["confirmed"], 100);
    assert!(count(&report["holds"]["expired"]) >= 15, "{report}");
    assert!(count(&report["outcomes"]["held"]) >= 140, "{report}");
    for account in ["buyers", "log", "orders", "status"] {
        assert_eq!(report["audit"]["units"][account], json!({"available": 0, "held": 0, "sold": 100}), "{account}");
    }
    assert!(leftovers(scratch.path()).is_empty());
}

#[tokio::test]
async fn ctrl_c_leaves_no_server_and_no_data() {
    let scratch = TempDir::new().unwrap();
    let child = demo(scratch.path()).spawn().unwrap();
    let data = || leftovers(scratch.path()).into_iter().find(|folder| folder.join("node.json").exists());
    until("the demo's node is up", async || data().is_some()).await;
    let lock_file = std::fs::read_to_string(data().unwrap().join("postgres/postmaster.pid")).unwrap();
    let postgres = Pid::from_raw(lock_file.lines().next().unwrap().parse().unwrap());

    kill(Pid::from_raw(child.id().unwrap().cast_signed()), Signal::SIGINT).unwrap();
    let output = child.wait_with_output().await.unwrap();

    assert_eq!(output.status.code(), Some(2), "{output:?}");
    assert!(String::from_utf8_lossy(&output.stderr).contains("interrupted"), "{output:?}");
    assert!(kill(postgres, None).is_err(), "Postgres is still running");
    assert!(leftovers(scratch.path()).is_empty());
}
