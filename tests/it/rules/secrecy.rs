//! Unit codes and access codes are in no event, export, webhook, table of reports or line of a node's log.

use serde_json::json;

use super::setup::*;
use crate::support::*;

#[tokio::test]
async fn no_code_is_logged_exported_or_shown_to_an_auditor() {
    let items = [item(ITEM, 0, json!({"codes": "imported"})), item("ticket", 1, json!({"codes": "generated"}))];
    let flags = ["--log", "debug", "--webhook-allow-private"];
    let [sale, other] = Sale::on_two_nodes(&flags, 0, unlimited(json!({"items": items}))).await;
    let shop = Receiver::up();
    shop.register(&sale, json!(null)).await;
    import(&other, &["SECRET-SOLD", "SECRET-SPARE"]).await.ok();
    invite(&other, &["SECRET-INVITATION"]).await.ok();
    other.reserve("bob").with("access_code", "SECRET-GUESS").await.refused("code_invalid");
    let reserve = other.reserve("ann").lines(&[("ticket", 1), (ITEM, 1)]);
    let hold = reserve.with("access_code", "SECRET-INVITATION").await.held();
    let ticket = codes(&other.confirm(&hold, "pay-1").await.ok()).remove(0);
    other.refund(&hold, "re-1").with("restock", false).await.ok();
    for code in ["SECRET-SOLD", &ticket] {
        let found = look_up(&other, code).by(other.node.auditor()).await.ok();
        assert!(found["status"] == "void" && !found["order"].to_string().contains("codes"), "{found}");
    }
    look_up(&other, "SECRET-SPARE").await.refused("not_found");
    shop.until_accepted(5).await;
    sale.audit().await;

    let mut texts = Vec::from_iter(shop.requests().into_iter().map(|request| request.body));
    let reservation = format!("/reservations/{}", hold.id);
    let routes = ["", "/events", "/export", "/report", "/reservations?buyer=ann", &reservation];
    for path in routes.map(|route| sale.path(route)).into_iter().chain(["/v1/orders?activity=drop".into()]) {
        let reply = sale.node.auditor().get(&path).await;
        reply.ok();
        texts.push(reply.text);
    }
    let mut dump = tokio::process::Command::new(bin_folder().join("pg_dump"));
    dump.args(["--data-only", "--exclude-table=doorbuster.codes", &sale.database.url_through(sale.database.port())]);
    texts.push(String::from_utf8(dump.output().await.unwrap().stdout).unwrap());
    assert!(texts.last().unwrap().contains("pay-1"), "the dump has no orders");
    sale.node.terminate().await;
    other.node.terminate().await;
    until("the look-ups are logged", async || sale.node.log().contains("/codes/")).await;
    texts.extend([sale.node.log(), other.node.log()]);

    // A dump has the log's bytes in hex.
    let secrets = ["SECRET-", "secret-", &ticket].map(|secret| [secret.to_owned(), hex::encode(secret)]).concat();
    for line in texts.iter().flat_map(|text| text.lines()) {
        assert!(!secrets.iter().any(|secret| line.contains(secret)), "{line}");
    }
}
