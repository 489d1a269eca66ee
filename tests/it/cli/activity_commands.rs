//! The `doorbuster activity` commands that change a running sale.

use serde_json::{Value, json};

use crate::support::*;

fn operator(sale: &Sale, address: &str) -> Home {
    let mut home = Home::new();
    home.set("DOORBUSTER_URL", &format!("http://{address}"));
    home.set("DOORBUSTER_KEY", &sale.node.keys.admin);
    home
}

async fn json_of(home: &Home, line: &str) -> Value {
    serde_json::from_str(&home.shell(&format!("doorbuster activity {line} --json")).await.ok()).unwrap()
}

async fn reasons(sale: &Sale, kind: &str) -> Vec<Value> {
    sale.events_of_type(kind).await.iter().map(|event| event["data"]["reason"].clone()).collect()
}

#[tokio::test]
async fn an_operator_mends_a_wrong_price_and_closes_the_sale() {
    let sale = Sale::with_stock(5).await;
    let home = operator(&sale, &sale.node.address());
    let (paid, unpaid) = (sale.reserve("ann").await.held(), sale.reserve("bob").await.held());
    sale.confirm(&paid, "p-1").await.ok();

    for _ in 0..2 {
        assert_eq!(json_of(&home, "pause drop --reason 'wrong price'").await["state"], "paused");
    }
    sale.reserve("cy").await.refused("paused");
    home.write("price.toml", "reason = 'outranked'\n[[items]]\nid = 'shoe'\nprice = 5000\n");
    assert_eq!(json_of(&home, "edit drop price.toml --reason 少了一个零").await["items"][0]["price"], 5000);
    home.shell("doorbuster activity release-holds drop --item sock").await.fails(1, "sock");
    assert_eq!(json_of(&home, "release-holds drop --item shoe --reason sorry").await, json!({"released": 1}));
    assert_eq!(home.shell("doorbuster activity release-holds drop").await.ok(), "holds released: 0\n");
    assert_eq!(sale.read(&unpaid).await.ok()["status"], "released");
    assert!(home.shell("doorbuster activity resume drop").await.ok().contains(" open\n"));
    assert_eq!(sale.reserve("cy").await.expect(201)["total"], 5000);

    for _ in 0..2 {
        assert_eq!(json_of(&home, "close drop --reason done").await["state"], "closed");
    }
    for line in ["pause drop", "resume drop", "adjust drop shoe 1"] {
        home.shell(&format!("doorbuster activity {line}")).await.fails(1, "409 closed");
    }
    for (kind, reason) in
        [("paused", "wrong price"), ("edited", "少了一个零"), ("released", "sorry"), ("closed", "done")]
    {
        assert_eq!(reasons(&sale, kind).await, [reason], "{kind}");
    }
    sale.audit().await;
}

#[tokio::test]
async fn stock_is_adjusted_once_for_each_key_also_after_a_restart() {
    let sale = Sale::with_stock(5).await;
    let home = operator(&sale, &sale.node.address());
    sale.reserve("ann").await.held();
    for (line, stock) in [("+3", 8), ("3", 11), ("-2 --idempotency-key 箱-1 --reason damaged", 9)] {
        assert_eq!(json_of(&home, &format!("adjust drop shoe {line}")).await["items"][0]["stock"], stock);
    }
    sale.node.restart().await;
    let home = operator(&sale, &sale.node.address());
    json_of(&home, "adjust drop shoe -2 --idempotency-key 箱-1 --reason damaged").await;
    for (line, status, cause) in [
        ("shoe -3 --idempotency-key 箱-1", 1, "key_reused"),
        ("shoe -9", 1, "not_enough_stock"),
        ("sock 1", 1, "sock"),
        ("shoe 1.5", 2, "1.5"),
    ] {
        home.shell(&format!("doorbuster activity adjust drop {line}")).await.fails(status, cause);
    }
    assert_eq!(sale.counts(ITEM).await, [8, 1, 0]);
    assert_eq!(reasons(&sale, "stock_adjusted").await, [Value::Null, Value::Null, "damaged".into()]);
    sale.audit().await;
}

#[tokio::test]
async fn an_adjustment_whose_answer_is_lost_is_sent_again_and_made_once() {
    let sale = Sale::with_stock(5).await;
    let network = sale.node.behind_a_proxy().await;
    let home = operator(&sale, &format!("127.0.0.1:{}", network.port));
    network.cut_reply_to("a second pallet");
    json_of(&home, "adjust drop shoe +10 --reason 'a second pallet'").await;
    assert_eq!((network.replies_cut(), sale.counts(ITEM).await), (1, [15, 0, 0]));

    network.refuse();
    home.shell("doorbuster activity adjust drop shoe +10").await.fails(2, "repeat with --idempotency-key ");
    assert_eq!(reasons(&sale, "stock_adjusted").await, ["a second pallet"]);
    sale.audit().await;
}

#[tokio::test]
async fn an_edit_is_the_same_however_windows_saved_its_file() {
    let sale = Sale::with_stock(5).await;
    let home = operator(&sale, &sale.node.address());
    let toml =
        "title = \"Winter 跑鞋\"\ncloses_at = 2099-01-15T10:00:00+08:00\n\n[[items]]\nid = \"shoe\"\nprice = 700\n";
    let json = json!({"title": "Winter 跑鞋", "closes_at": "2099-01-15T10:00:00+08:00",
                      "items": [{"id": "shoe", "price": 700}]});
    for text in [toml.to_owned(), format!("{json:#}")] {
        let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let [little, big] =
            [u16::to_le_bytes, u16::to_be_bytes].map(|order| marked.encode_utf16().flat_map(order).collect());
        for bytes in [text.replace('\n', "\r\n").into_bytes(), marked.into_bytes(), little, big] {
            sale.edit(json!({"title": "old", "closes_at": null, "items": [{"id": ITEM, "price": 1}]})).await.ok();
            home.write("edit.txt", bytes);
            let status = json_of(&home, "edit drop edit.txt --reason again").await;
            assert_eq!((&status["title"], &status["items"][0]["price"]), (&json["title"], &json!(700)));
            assert_eq!(time(&status["closes_at"]), time(&json["closes_at"]));
        }
    }
    sale.audit().await;
}

#[tokio::test]
async fn a_wrong_value_in_a_toml_file_is_named_by_its_field_alone() {
    let sale = Sale::with_stock(5).await;
    let home = operator(&sale, &sale.node.address());
    home.write("new.toml", "id = 'new'\ncurrency = 'EUR'\n[[items]]\nid = 'shoe'\nstock = 1\nprice = '500'\n");
    let ran = home.shell("doorbuster activity create new.toml").await;
    ran.fails(1, "items[0].price");
    assert!(!ran.stderr().contains("line 1"), "{}", ran.stderr());
    sale.audit().await;
}
