//! What is stored about a person, how it is erased, and what a stranger may see.

mod erasure;
mod public_export;
mod retention;

use serde_json::{Value, json};

use crate::support::*;

async fn erase(stack: &Stack, buyer: &str) -> Value {
    stack.node.admin().post("/v1/erasures", json!({"buyer": buyer})).await.ok()
}

/// Each activity that keeps the buyer, with its reason.
fn kept(result: &Value) -> Vec<String> {
    let kept = result["kept"].as_array().unwrap().iter();
    kept.map(|kept| format!("{} {}", kept["activity"].as_str().unwrap(), kept["reason"].as_str().unwrap())).collect()
}

/// Checks an export with the node's own checker and with the one in Python, which must agree.
async fn passes(stack: &Stack, export: &str) -> Result<(), String> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, export).unwrap();
    let own = stack.node.command(&["audit", "--file", file.path().to_str().unwrap()]).await;
    let checker = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/check_export.py");
    let python = tokio::process::Command::new("python3").arg(checker).arg(file.path()).output().await.unwrap();
    assert_eq!(own.status.code(), python.status.code(), "{own:?}\n{python:?}");
    if own.status.success() { Ok(()) } else { Err(String::from_utf8(own.stdout).unwrap()) }
}

async fn export(sale: &Sale, query: &str) -> String {
    let reply = sale.node.auditor().get(&sale.path(&format!("/export{query}"))).await;
    assert_eq!(reply.status, 200, "{reply}");
    reply.text
}
