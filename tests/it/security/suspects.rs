//! Accounts that share a device, an address or an identity are found, can be blocked from the file, and can be erased.

use serde_json::{Value, json};

use crate::support::*;

/// Each group's kind and buyers.
fn outline(page: &Value) -> Value {
    let buyers =
        |group: &Value| Value::from_iter(group["buyers"].as_array().unwrap().iter().map(|it| it["buyer"].clone()));
    page["groups"].as_array().unwrap().iter().map(|group| json!([group["kind"], buyers(group)])).collect()
}

#[tokio::test]
async fn accounts_that_share_something_are_listed_blocked_from_the_file_and_erased() {
    let [sale, other] = Sale::on_two_nodes(&[], 10, json!({"waiting_list": true})).await;
    let bots = ["=1+1", "007", " spaced ", "a;@b,\"c\""];
    for bot in bots {
        other.reserve_for(bot).with("device", "farm").await.held();
    }
    let ann = sale.reserve_for("ann").with("client_ip", "2001:db8::1").await.held();
    sale.confirm(&ann, "pay-1").await.ok();
    sale.reserve_for("bob").with("client_ip", "2001:db8::2").await.held();
    sale.reserve_for("alone").with("client_ip", "2001:db8:0:1::1").with("device", "own").await.held();
    sale.reserve_for("cy").with("identities", json!({"phone": "+49 30 1234"})).await.held();
    sale.edit(json!({"limit_per_identity": {"card": 5}})).await.ok();
    for (sale, buyer) in [(&sale, "di"), (&other, "ed")] {
        let claims = json!({"sub": buyer, "identities": {"card": "1"}, "exp": chrono::Utc::now().timestamp() + 600});
        sale.reserve(buyer).by(sale.node.claiming(&claims)).await.held();
    }
    let identities = json!({"phone": "+49301234", "card": "2"});
    sale.enter("fay").by(sale.node.shop()).with("buyer", "fay").with("identities", identities).await.expect(201);
    sale.reserve_for("refused").with("device", "farm").await.refused("not_eligible");
    let suspects = |query: &str| other.node.auditor().get(&other.path(&format!("/suspects?{query}")));

    let first = suspects("limit=3").await.ok();
    assert_eq!(outline(&first), json!([["device", bots], ["client_ip", ["ann", "bob"]], ["phone", ["cy", "fay"]]]));
    let account = json!({"buyer": "ann", "holds": 1, "entries": 0, "paid": 1, "blocked": false});
    assert_eq!((&first["total"], &first["groups"][1]["buyers"][0]), (&json!(5), &account));
    let next = format!("cursor={}", first["next_cursor"].as_str().unwrap());
    assert_eq!(outline(&suspects(&next).await.ok()).as_array().unwrap().len(), 2);
    assert_eq!(outline(&suspects("kind=card").await.ok()), json!([["card", ["di", "ed"]]]));
    suspects("min_accounts=1").await.invalid("min_accounts");
    suspects("cursor=x").await.invalid("cursor");
    suspects("").by(other.node.buyer("ann")).await.refused("forbidden");

    let csv = suspects("min_accounts=3").header("accept", "text/csv").await.text;
    assert!(csv.contains("\r\n'=1+1,device,") && csv.contains("\r\n\t007,device,"), "{csv}");
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, csv).unwrap();
    let blocking = sale.node.command(&["block", "drop", file.path().to_str().unwrap()]).await;
    assert!(blocking.status.success(), "{blocking:?}");
    let farm = suspects(&format!("group={}", first["groups"][0]["id"].as_str().unwrap())).await.ok();
    assert_eq!(outline(&farm), json!([["device", bots]]));
    assert!(farm["groups"][0]["buyers"].as_array().unwrap().iter().all(|it| it["blocked"] == true), "{farm}");
    let none = suspects("kind=none").header("accept", "text/csv").await.text;
    assert_eq!(none.trim_start_matches('\u{feff}'), "buyer,kind,group,accounts,holds,entries,paid,blocked\r\n");

    let addresses =
        "SELECT count(*) FROM doorbuster.events WHERE position('client_ip'::bytea IN personal || payload) > 0";
    assert_eq!(sale.database.number(addresses).await, 5);
    sale.admin("/close", json!({})).await.ok();
    assert_eq!(sale.node.admin().post("/v1/erasures", json!({"buyer": "ann"})).await.ok()["erased"], json!(["drop"]));
    assert_eq!(outline(&suspects("kind=client_ip").await.ok()), json!([["client_ip", ["di", "ed"]]]));
    assert_eq!(sale.database.number(addresses).await, 4);
    assert!(sale.database.dump_has(&["farm", "2001:db8"]).await.is_empty());
    sale.audit().await;
}
