//! `doorbuster activity apply`, before and during a sale, and the rules that `activity show` prints.

use serde_json::{Value, json};

use super::admin_shell;
use crate::support::*;

const PLAIN: &str = "id = 'drop'\ncurrency = 'EUR'\nitems = [{ id = 'shoe', price = 500, stock = 10 }]\n";

const FULL: &str = r#"
id = "drop"
title = "Winter"
currency = "EUR"
closes_at = 2099-02-01T00:00:00Z
limit_per_buyer = false
max_per_order = 4
hold_seconds = 60
waiting_list = true
tiers = ["member", "guest"]
limit_per_identity = { phone = 2 }
rate_limits = { buyer = false, ip = { per_second = 2.5 } }
metadata = { campaign = "w27" }
items = [
  { id = "shoe", price = 500, stock = 10, limit_per_buyer = 2, codes = "generated", metadata = { sku = "S-1" } },
  { id = "sock", price = 99, stock = 5 },
]
quotas = [{ id = "all", size = 12, items = ["sock", "shoe"] }]
phases = [
  { id = "early", starts_at = 2099-01-01T10:00:00+01:00, tiers = ["member"] },
  { id = "late", starts_at = 2099-01-02T10:00:00Z, add_stock = { shoe = 7 }, prices = { shoe = 650 } },
]
"#;

async fn no_sale_yet() -> (Sale, Home) {
    let sale = Sale { stack: Stack::start().await, id: "drop".into() };
    let home = admin_shell(&sale);
    (sale, home)
}

/// Saves the file, and returns the command that applies it.
fn apply(home: &Home, file: &str, flags: &str) -> String {
    home.write("sale.toml", file);
    format!("doorbuster activity apply sale.toml {flags}")
}

async fn applied(home: &Home, file: &str, flags: &str) -> String {
    home.shell(&apply(home, file, flags)).await.ok()
}

async fn settings(sale: &Sale) -> Value {
    sale.node.admin().get(&sale.path("/settings")).await.ok()
}

#[tokio::test]
async fn a_file_creates_its_sale_once_and_show_has_every_rule() {
    let (sale, home) = no_sale_yet().await;
    let preview = applied(&home, FULL, "--dry-run").await;
    assert!(preview.contains("+ items.sock: title sock, price 0.99 EUR, stock 5\n"), "{preview}");
    assert!(preview.ends_with("would create drop\n"), "{preview}");
    sale.node.admin().get(&sale.path("")).await.refused("not_found");

    assert_eq!(applied(&home, FULL, "").await, "created drop\n");
    assert_eq!(applied(&home, FULL, "").await, "unchanged drop\n");
    assert_eq!(sale.events().await.len(), 1);
    let stored = settings(&sale).await;
    assert_eq!([&stored["limit_per_buyer"], &stored["rate_limits"]["buyer"]], [&Value::Null; 2]);

    let shown = home.shell("doorbuster activity show drop").await.ok();
    let rows = Vec::from_iter(shown.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ")));
    for row in [
        "next_phase early, from 2099-01-01T09:00:00Z",
        "limit_per_buyer -",
        "max_per_order 4",
        "tiers member guest",
        "limit_per_identity phone 2",
        "rate_limits ip (per_second 2.5, burst 3)",
        "items.shoe.codes generated",
        "items.shoe.metadata sku S-1",
        "phases.late.prices shoe 6.50 EUR",
        "shoe 5.00 EUR 10 10 0 0 shoe",
        "all 12 12 0 0 shoe sock",
    ] {
        assert!(rows.iter().any(|it| it == row), "no {row:?} in:\n{shown}");
    }
    for name in stored.as_object().unwrap().keys().filter(|name| *name != "quotas") {
        assert!(rows.iter().any(|row| row.starts_with(name)), "no {name} in:\n{shown}");
    }
    sale.audit().await;
}

#[tokio::test]
async fn what_the_file_leaves_out_is_reset_and_removed() {
    let (sale, home) = no_sale_yet().await;
    applied(&home, FULL, "").await;
    let bare = format!("opens_at = 2099-01-01T09:00:00Z\n{PLAIN}");
    let preview = applied(&home, &bare, "--dry-run").await;
    for line in ["~ hold_seconds: 60 -> 900", "- quotas.all: size 12", "- phases.late: ", "sock.on_sale: true -> false"]
    {
        assert!(preview.contains(line), "no {line:?} in:\n{preview}");
    }
    assert_eq!(sale.events().await.len(), 1);
    assert_eq!(applied(&home, &bare, "--reason simpler").await, preview.replace("would update", "updated"));
    assert_eq!(sale.events_of_type("edited").await[0]["data"]["reason"], "simpler");
    assert!(applied(&home, &bare, "").await.ends_with("so it is off sale\nunchanged drop\n"));

    // It is now what the same file would create, but for the item that cannot be removed.
    for (file, twin) in [(bare.as_str(), "bare"), (FULL, "full")] {
        applied(&home, file, "").await;
        home.write("twin.toml", file.replace("drop", twin));
        home.shell("doorbuster activity create twin.toml").await.ok();
        let mut ours = settings(&sale).await;
        ours["items"].as_array_mut().unwrap().retain(|item| item["on_sale"] != false);
        let theirs = settings(&Sale { id: twin.into(), ..sale.clone() }).await;
        assert_eq!(ours.to_string().replace("drop", twin), theirs.to_string());
    }

    // The opening stays where the file has it when the first phase moves.
    let moved = format!("opens_at = 2099-01-01T09:00:00Z\n{}", FULL.replace("T10:00:00+01:00", "T11:00:00Z"));
    applied(&home, &moved, "").await;
    assert_eq!(applied(&home, &moved, "").await, "unchanged drop\n");
    sale.audit().await;
}

#[tokio::test]
async fn a_time_that_has_passed_opens_or_closes_nothing_by_accident() {
    let (sale, home) = no_sale_yet().await;
    let past = format!("opens_at = 2020-01-01T00:00:00Z\n{PLAIN}");
    let warning = "opens_at (2020-01-01T00:00:00Z) has passed, so the sale opens at once";
    assert!(applied(&home, &past, "--dry-run").await.contains(warning));
    home.shell(&apply(&home, &past, "")).await.fails(1, warning);
    sale.node.admin().get(&sale.path("")).await.refused("not_found");

    applied(&home, &past.replace("2020", "2099"), "").await;
    home.shell(&apply(&home, &past, "")).await.fails(1, "--open-now");
    home.shell(&apply(&home, PLAIN, "")).await.fails(1, "has no opens_at, so the sale opens at once");
    sale.reserve("ann").await.refused("not_open");
    assert!(applied(&home, &past, "--open-now").await.contains(warning));
    sale.reserve("ann").await.held();
    for file in [&past, PLAIN] {
        assert_eq!(applied(&home, file, "").await, "unchanged drop\n");
    }
    let over = format!("closes_at = 2021-01-01T00:00:00Z\n{past}");
    home.shell(&apply(&home, &over, "")).await.fails(1, "closes a sale for good");
    sale.audit().await;
}

#[tokio::test]
async fn in_mid_sale_the_file_undoes_no_phase_and_adds_no_stock_twice() {
    let (sale, home) = no_sale_yet().await;
    let phase = "[[phases]]\nid = 'wave'\nstarts_at = 2020-01-01T00:00:00Z\nadd_stock.shoe = 5\nprices.shoe = 700\n";
    let file = format!("{PLAIN}{phase}");
    assert!(applied(&home, &file, "--open-now").await.contains("phase wave begins at once"));
    let order = sale.reserve("ann").await.held();
    sale.confirm(&order, "p-1").await.ok();
    sale.refund(&order, "r-1").with("restock", false).await.ok();
    let again = applied(&home, &file, "").await;
    assert!(again.contains("price stays 7.00 EUR") && again.ends_with("unchanged drop\n"), "{again}");
    assert_eq!(sale.counts(ITEM).await, [14, 0, 0]);

    let stocked = |stock: u64| file.replace("stock = 10", &format!("stock = {stock}"));
    let twice = format!("{0} & {0}; wait", apply(&home, &stocked(30), ""));
    assert!(home.shell(&twice).await.ok().contains("~ items.shoe.stock: 10 -> 30\n"));
    assert_eq!(sale.counts(ITEM).await, [34, 0, 0]);
    applied(&home, &stocked(20), "").await;

    // An admin's adjustment stays, whether or not the file is then made to include it.
    sale.adjust(50, "pallet").await.ok();
    assert!(applied(&home, &stocked(20), "").await.contains("adjusted by +50, which stays"));
    assert!(applied(&home, &stocked(70), "").await.ends_with("unchanged drop\n"));
    sale.adjust(-1, "damaged").await.ok();
    assert!(applied(&home, &stocked(70), "").await.contains("adjusted by -1, which stays"));
    home.shell(&apply(&home, &stocked(25), "")).await.fails(1, "doorbuster activity adjust drop shoe -44");
    assert_eq!(sale.counts(ITEM).await, [73, 0, 0]);

    let with_socks = stocked(70).replace("}]", "}, { id = 'sock', price = 99, stock = 3 }]");
    for outcome in ["updated drop\n", "unchanged drop\n"] {
        assert!(applied(&home, &with_socks, "").await.ends_with(outcome));
    }
    assert_eq!(sale.counts("sock").await, [3, 0, 0]);
    assert_eq!(sale.reserve("bob").await.expect(201)["total"], 700);
    sale.audit().await;
}

#[tokio::test]
async fn a_file_that_cannot_be_applied_says_why_and_changes_nothing() {
    let (sale, home) = no_sale_yet().await;
    let phase = "[[phases]]\nid = 'wave'\nstarts_at = 2020-01-01T00:00:00Z\n";
    let file = format!("{PLAIN}{phase}");
    applied(&home, &file, "--open-now").await;
    sale.reserve("ann").await.held();
    let events = sale.events().await.len();
    for (changed, cause) in [
        (file.replace("EUR", "USD"), "currency is fixed"),
        (PLAIN.to_owned(), "phases.wave has begun"),
        (format!("{file}limit_per_buyer = 1"), "phases.wave.limit_per_buyer cannot change"),
        (file.replace("stock = 10", "stock = 0"), "cannot lose 10 units: 9 are available"),
        (format!("quotas = [{{ id = 'q', size = 0, items = ['shoe'] }}]\n{file}"), "quotas.q.size must be at least 1"),
        (format!("carry_over = ['old']\n{file}"), "there is no activity old"),
        (format!("limit_per_byer = 2\n{file}"), "limit_per_byer"),
        (format!("{file}prices.sock = 1"), "no item sock"),
    ] {
        let changed = format!("title = 'New'\n{changed}");
        home.shell(&apply(&home, &changed, "")).await.fails(1, cause);
        home.shell(&apply(&home, &changed, "--dry-run >/dev/null")).await.fails(1, cause);
    }
    assert_eq!(sale.events().await.len(), events);

    sale.admin("/close", json!({})).await.ok();
    assert_eq!(applied(&home, &file, "").await, "unchanged drop\n");
    home.shell(&apply(&home, &format!("title = 'New'\n{file}"), "")).await.fails(1, "drop is closed");
    sale.audit().await;
}
