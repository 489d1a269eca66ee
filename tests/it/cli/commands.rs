//! The commands that talk to a node, as a shell sees them: their output, their messages and their exit status.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::support::{Home, Stack, activity};

const TOML: &str = r#"
id = "drop"
title = "Winter 跑鞋"
opens_at = 2099-01-15 10:00+08:00
currency = "CNY"

[[items]]
id = "size-42"
price = 89_900
stock = 100
"#;

/// A shell whose variables name a running node.
async fn operator() -> (Arc<Stack>, Home) {
    let stack = Stack::start().await;
    let home = super::admin_shell(&stack);
    (stack, home)
}

async fn json_of(home: &Home, line: &str) -> Value {
    serde_json::from_str(&home.shell(line).await.ok()).unwrap()
}

#[tokio::test]
async fn an_activity_is_the_same_however_its_file_was_saved() {
    let (_stack, home) = operator().await;
    home.write("drop.toml", TOML);
    assert_eq!(home.shell("doorbuster activity create drop.toml").await.ok(), "created drop\n");

    let json = json!({"id": "drop", "title": "Winter 跑鞋", "opens_at": "2099-01-15T10:00:00+08:00", "currency": "CNY",
                      "items": [{"id": "size-42", "price": 89900, "stock": 100}]});
    for text in [TOML.to_owned(), format!("{json:#}")] {
        let from_windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let utf16 = from_windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [text.into_bytes(), from_windows.into_bytes(), utf16] {
            home.write("saved.txt", bytes);
            assert_eq!(home.shell("doorbuster activity create saved.txt").await.ok(), "already there: drop\n");
            assert_eq!(home.shell("doorbuster activity create - <saved.txt").await.ok(), "already there: drop\n");
        }
    }

    let shown = json_of(&home, "doorbuster activity show drop --json").await;
    assert_eq!((&shown["title"], &shown["state"]), (&json!("Winter 跑鞋"), &json!("scheduled")));
    let text = home.shell("doorbuster activity show drop").await.ok();
    assert!(text.contains("2099-01-15T02:00:00") && text.contains("size-42  899.00 CNY  100    100"), "{text}");
}

#[tokio::test]
async fn a_bad_file_is_turned_down_with_its_cause_and_creates_nothing() {
    let (_stack, home) = operator().await;
    for (content, status, cause) in [
        (b" \n".to_vec(), 2, "is empty"),
        (b"{\n\"id\": \"drop\",\n}".to_vec(), 2, "line 3"),
        (b"id = \"drop\"\ntitle = Winter".to_vec(), 2, "line 2"),
        (b"title = \"caf\xe9\"".to_vec(), 2, "save it as UTF-8"),
        (vec![b' '; 5 << 20], 2, "larger than 4 MiB"),
        (format!("limit_per_buyer = inf{TOML}").into(), 2, "limit_per_buyer"),
        (format!("limit_per_byer = 2{TOML}").into(), 1, "limit_per_byer"),
        (TOML.replace("+08:00", "").into(), 1, "offset"),
    ] {
        home.write("bad", content);
        home.shell("doorbuster activity create bad").await.fails(status, cause);
    }
    home.shell("doorbuster activity create absent.toml").await.fails(2, "cannot read absent.toml");
    assert_eq!(json_of(&home, "doorbuster activity list --json").await, json!({"activities": []}));
}

#[tokio::test]
async fn a_refusal_exits_1_and_an_absent_node_exits_2() {
    let (stack, home) = operator().await;
    stack.sale(1, json!({"id": "drop"})).await;
    home.write("drop.toml", TOML);
    home.shell("doorbuster activity create drop.toml").await.fails(1, "activity_exists");
    home.shell("doorbuster activity create drop.toml --key wrong").await.fails(1, "check --key");
    home.shell("doorbuster activity show nothing").await.fails(1, "not_found");
    home.shell("doorbuster activity show 'drop?x'").await.fails(1, "error: ");
    home.shell("doorbuster activity list --url localhost:8080").await.fails(2, "expected a URL");

    stack.node.terminate().await;
    home.shell("doorbuster activity list").await.fails(2, "no answer from http://127.0.0.1");
}

#[tokio::test]
async fn the_list_runs_over_every_page() {
    let (stack, home) = operator().await;
    let mut created = 0;
    while stack.node.admin().get("/v1/activities").await.ok()["next_cursor"].is_null() {
        stack.sale(1, json!({"id": format!("sale-{created}"), "segments": 1})).await;
        created += 1;
    }
    let listed = json_of(&home, "doorbuster activity list --json").await;
    assert_eq!(listed["activities"].as_array().unwrap().len(), created);
    assert_eq!(home.shell("doorbuster activity list").await.ok().lines().count(), 1 + created);
}

#[tokio::test]
async fn the_local_key_goes_to_no_other_node() {
    let (other, mut home) = (Stack::start().await, Home::new());
    // The other node would accept this key, if it were sent.
    home.set("DOORBUSTER_ADMIN_KEY", &other.node.keys.admin);
    let local = home.serve().await;
    home.variables.remove("DOORBUSTER_ADMIN_KEY");
    home.write("sale.json", activity(1, json!({})).to_string());

    let create = |url: &str| format!("doorbuster activity create sale.json --url {url}");
    home.shell(&create(&format!("http://{}", other.node.address()))).await.fails(1, "unauthenticated");
    home.shell(&create(&home.settings().await["DOORBUSTER_URL"])).await.ok();
    local.signal(nix::sys::signal::Signal::SIGTERM);
    local.exits().await;
}

#[tokio::test]
async fn a_token_lets_its_buyer_reserve() {
    let (stack, mut home) = operator().await;
    let sale = stack.sale(1, json!({})).await;
    home.shell("doorbuster token ann").await.fails(2, "--buyer-secret");

    home.set("DOORBUSTER_BUYER_SECRET", &format!("{},{}", stack.node.keys.buyer_secret, "retired".repeat(5)));
    let token = home.shell("doorbuster token 'ann \"安\"'").await.ok();
    assert_eq!(sale.reserve("anyone").by(stack.node.anyone().bearing(token.trim())).await.held().buyer, "ann \"安\"");
}

#[tokio::test]
async fn a_token_carries_a_tier_a_device_and_identities() {
    let (stack, mut home) = operator().await;
    let sale = stack.sale(5, json!({"tiers": ["member"], "limit_per_identity": {"phone": 1, "device": 1}})).await;
    home.set("DOORBUSTER_BUYER_SECRET", &stack.node.keys.buyer_secret);
    for (claims, outcome) in [
        ("ann --device d1 --identity phone=+4911", "not_eligible"),
        ("ann --tier member --device d1 --identity phone=+4911 --identity card=a=b", "201"),
        ("bob --tier member --device d2 --identity phone=+4911", "limit_reached"),
        ("bob --tier member --device d1 --identity phone=+4922", "limit_reached"),
        ("bob --tier member --device d2 --identity phone=+4922", "201"),
    ] {
        let token = home.shell(&format!("doorbuster token {claims}")).await.ok();
        let reply = sale.reserve("anyone").by(stack.node.anyone().bearing(token.trim())).await;
        assert_eq!(reply.outcome(), outcome, "{claims}");
    }
    home.shell("doorbuster token ann --identity +4911").await.fails(2, "phone=");
    home.shell("doorbuster token ann --identity phone=1 --identity phone=2").await.fails(2, "given twice");
    sale.audit().await;
}

#[tokio::test]
async fn a_misspelt_variable_gets_a_warning_and_another_commands_does_not() {
    let mut home = Home::new();
    home.set("DOORBUSTER_BUYER_SECRET", &"s".repeat(32));
    home.set("DOORBUSTER_LISTEN", "127.0.0.1:0");
    home.set("DOORBUSTER_DATABSE_URL", "hush");
    let warnings = home.shell("doorbuster token ann").await.stderr();
    assert!(warnings.trim_end().ends_with("unknown variable DOORBUSTER_DATABSE_URL"), "{warnings}");
    assert_eq!(warnings.lines().count(), 1);
}

#[tokio::test]
async fn help_shows_no_secret_and_the_manual_has_every_setting() {
    let mut home = Home::new();
    for name in ["KEY", "ADMIN_KEY", "SHOP_KEY", "AUDITOR_KEY", "BUYER_SECRET", "DATABASE_URL", "REDIS_URL"] {
        home.set(&format!("DOORBUSTER_{name}"), "hush");
    }
    for command in ["serve", "demo", "env", "token", "activity"] {
        let help = home.shell(&format!("doorbuster {command} --help")).await.ok();
        assert!(!help.contains("hush"), "{help}");
    }
    // In this shell, `$0` is the binary under test.
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/cli-reference");
    let generated = home.shell(&format!(r#"'{script}' "$0""#)).await.ok();
    let manual = include_str!("../../../docs/reference/cli.md");
    assert_eq!(generated, manual, "run scripts/cli-reference to update docs/reference/cli.md");
}

#[test]
fn a_reader_that_has_left_causes_no_complaint() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_doorbuster"));
    command.args(["token", "ann"]).env_clear().env("DOORBUSTER_BUYER_SECRET", "s".repeat(32));
    let output = command.stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), String::from_utf8_lossy(&output.stderr)), (Some(0), "".into()));
}
