//! `examples/shop.py` beside a real node. The test plays the buyers' browsers and the payment provider.

use base64::prelude::*;
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};
use sha2::Sha256;

use crate::support::*;

const PROVIDER_SECRET: &[u8] = b"what the provider signs its notices with";

struct Shop {
    process: Process,
    url: String,
    _folder: Home,
}

impl Shop {
    /// Starts the shop, which reaches the node through `port`, and registers it for webhooks.
    async fn open(sale: &Sale, port: u16, types: &[&str]) -> Self {
        let (folder, root, keys) = (Home::new(), env!("CARGO_MANIFEST_DIR"), &sale.node.keys);
        let mut command = tethered(format!("{root}/target/python/bin/python"));
        command.arg(format!("{root}/examples/shop.py")).args(["--port", "0"]).current_dir(folder.path()).envs([
            ("DOORBUSTER_URL", &format!("http://127.0.0.1:{port}")),
            ("DOORBUSTER_SHOP_KEY", &keys.shop),
            ("DOORBUSTER_BUYER_SECRET", &keys.buyer_secret),
            ("SHOP_PROVIDER_SECRET", &BASE64_STANDARD.encode(PROVIDER_SECRET)),
        ]);
        let process = Process::spawn(&mut command);
        let url = process.announces(&process.stdout, "listening on ").await;
        let url = url.unwrap_or_else(|| panic!("scripts/test makes the shop's Python: {}", process.stderr.text()));
        let hook = json!({"url": format!("{url}/events"), "types": types});
        let hook = sale.node.admin().post("/v1/webhooks", hook).await.expect(201);
        folder.write("webhook.secret", hook["secret"].as_str().unwrap());
        Self { process, url, _folder: folder }
    }

    fn post(&self, path: &str) -> reqwest::RequestBuilder {
        reqwest::Client::builder().no_proxy().build().unwrap().post(format!("{}{path}", self.url))
    }

    /// Reserves as a browser does, with a token from the shop.
    async fn reserve(&self, sale: &Sale, buyer: &str) -> Hold {
        let answer = self.post("/token").header("x-signed-in-as", buyer).send().await.unwrap();
        let answer: Value = answer.json().await.unwrap();
        sale.reserve("unused").by(sale.node.anyone().bearing(answer["token"].as_str().unwrap())).await.held()
    }

    /// Posts `body` as Standard Webhooks are signed. Gives the status, and the outcome or the problem's code.
    async fn signed(&self, path: &str, secret: &[u8], body: &Value) -> String {
        let now = chrono::Utc::now().timestamp();
        let mac = Hmac::<Sha256>::new_from_slice(secret).unwrap().chain_update(format!("n-1.{now}.{body}"));
        let signature = format!("v1,{}", BASE64_STANDARD.encode(mac.finalize().into_bytes()));
        let request = self.post(path).header("webhook-id", "n-1").header("webhook-timestamp", now);
        let response = request.header("webhook-signature", signature).body(body.to_string()).send().await.unwrap();
        let (status, answer) = (response.status().as_u16(), response.json::<Value>().await.unwrap());
        format!("{status} {}", answer["outcome"].as_str().or(answer["code"].as_str()).unwrap())
    }

    async fn pay(&self, hold: &Hold, payment_ref: &str) -> String {
        self.signed("/payments", PROVIDER_SECRET, &notice(hold, payment_ref)).await
    }

    /// The subjects of what the shop has `shipped` or `repaid`, once there are at least `count`.
    async fn deeds(&self, deed: &str, count: usize) -> Vec<String> {
        eventually(&format!("the shop has {deed} {count}"), async || {
            let text = self.process.stdout.text();
            let lines = text.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
            Some(Vec::from_iter(lines.filter_map(|line| Some(line[deed].as_str()?.to_owned()))))
                .filter(|all| all.len() >= count)
        })
        .await
    }
}

fn notice(hold: &Hold, payment_ref: &str) -> Value {
    json!({"activity": "drop", "reservation": hold.id, "payment_ref": payment_ref, "amount": 500})
}

#[tokio::test]
async fn the_example_shop_ships_what_was_paid_for_and_repays_the_rest_once() {
    let sale = Stack::with_flags(&["--webhook-allow-private"]).await.sale(1, json!({})).await;
    let network = sale.node.behind_a_proxy().await;
    let shop = Shop::open(&sale, network.port, &["confirmed"]).await;
    let given_up = shop.reserve(&sale, "bob").await;
    sale.release(&given_up).await.ok();
    let hold = shop.reserve(&sale, "ann").await;
    assert_eq!(hold.buyer, "ann");

    let event = json!({"activity": "drop", "type": "confirmed", "data": {"reservation": hold.id}});
    assert_eq!(shop.signed("/events", PROVIDER_SECRET, &event).await, "401 unauthenticated");
    assert_eq!(shop.signed("/payments", b"another secret", &notice(&hold, "p-0")).await, "401 unauthenticated");
    network.refuse();
    assert_eq!(shop.pay(&hold, "p-1").await, "503 unavailable");
    assert_eq!(sale.counts(ITEM).await, [0, 1, 0]);

    network.heal();
    network.cut_reply_to("\"p-1\"");
    assert_eq!(shop.pay(&hold, "p-1").await, "200 confirmed");
    network.cut_reply_to("\"re-p-2\"");
    for _ in 0..2 {
        assert_eq!(shop.pay(&hold, "p-1").await, "200 confirmed");
        assert_eq!(shop.pay(&hold, "p-2").await, "200 repaid");
    }
    sale.confirm(&given_up, "p-4").await.refused("refund_required");
    sale.refund(&given_up, "at the counter").with("payment_ref", "p-4").await.ok();
    assert_eq!(shop.pay(&given_up, "p-4").await, "200 repaid");
    assert_eq!(shop.pay(&given_up, "p-3").await, "200 repaid");
    assert_eq!(network.replies_cut(), 2);
    assert_eq!(shop.deeds("repaid", 2).await, ["p-2", "p-3"]);
    assert_eq!(shop.deeds("shipped", 1).await, [hold.id]);

    assert_eq!(sale.order_pages("&refund_due=true").await.concat(), [Value::Null; 0]);
    assert_eq!(sale.events_of_type("confirmed").await.len(), 1);
    assert_eq!(sale.events_of_type("payment_rejected").await.len(), 3);
    sale.audit().await;
}

#[tokio::test]
async fn the_example_shop_repays_each_share_of_one_payment_when_their_holds_end_partly_paid() {
    let sale = Stack::with_flags(&["--webhook-allow-private"]).await.sale(2, json!({})).await;
    let network = sale.node.behind_a_proxy().await;
    let shop = Shop::open(&sale, network.port, &["confirmed", "payment_rejected"]).await;

    for buyer in ["ann", "bob"] {
        let hold = shop.reserve(&sale, buyer).await;
        let mut share = notice(&hold, "p-1");
        (share["amount"], share["shared"]) = (200.into(), true.into());
        assert_eq!(shop.signed("/payments", PROVIDER_SECRET, &share).await, "200 underpaid");
        sale.release(&hold).await.ok();
    }

    assert_eq!(shop.deeds("repaid", 2).await, ["p-1", "p-1"]);
    until("nothing is owed", async || sale.order_pages("&refund_due=true").await.concat().is_empty()).await;
    sale.audit().await;
}
