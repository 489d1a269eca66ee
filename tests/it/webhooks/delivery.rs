//! Nothing committed goes untold: each later event reaches every endpoint that wants it, whatever fails on the way.
//! Every URL that an event could be sent to is a receiver of the test's own.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::StreamExt;
use futures_util::stream::iter;
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::{
    Call, Caller, ITEM, Receiver, Rush, Sale, Stack, Webhook, at_once, eventually, in_seconds, tally, until,
};

const ALL: Value = Value::Null;
const QUEUED: &str = "SELECT count(*) FROM doorbuster.deliveries";

async fn stack() -> Arc<Stack> {
    Stack::with_flags(&["--webhook-allow-private"]).await
}

async fn order(sale: &Sale, buyers: Range<u32>) {
    let reserve = async |buyer| Rush::call(sale, &format!("buyer-{buyer}")).retried().await.held();
    iter(buyers).map(reserve).buffer_unordered(64).count().await;
}

/// Waits until there are exactly `count` failures that match `query`.
async fn failures(stack: &Stack, webhook: &Webhook, query: &str, count: usize) -> Vec<Value> {
    eventually(&format!("{count} failures match {query:?}"), async || {
        let page = stack.node.auditor().get(&format!("{}/failures?limit=10000{query}", webhook.path)).await.ok();
        page["failures"].as_array().filter(|failures| failures.len() == count).cloned()
    })
    .await
}

async fn act(stack: &Stack, webhook: &Webhook, action: &str, which: Value) -> Value {
    stack.node.admin().post(&format!("{}/{action}", webhook.path), which).await.ok()["count"].clone()
}

async fn until_nothing_is_queued(stack: &Stack) {
    until("nothing is queued", async || stack.database.number(QUEUED).await == 0).await;
}

#[tokio::test]
async fn with_the_receiver_down_and_the_node_killed_in_a_sale_of_10000_orders_every_event_arrives_signed() {
    let (stack, mut receiver) = (stack().await, Receiver::down());
    let webhook = receiver.register(&stack, ALL).await;
    let sale = stack.sale(10_000, json!({})).await;
    order(&sale, 0..4_000).await;
    let cut_short = iter(4_000..10_000).map(|buyer| Rush::call(&sale, &format!("buyer-{buyer}")).attempt());
    let cut_short = cut_short.buffer_unordered(64).take_while(|reply| std::future::ready(reply.is_ok())).count();
    let kill = async {
        until("the sale is half done", async || sale.status().await["seq"].as_u64() > Some(5_000)).await;
        sale.node.kill().await;
    };
    let (answered, ()) = tokio::join!(cut_short, kill);
    assert!(answered < 6_000, "the kill came after the sale");
    assert!(sale.database.number(QUEUED).await < 2_000, "the backlog of a dead endpoint stays in the log");

    sale.node.start().await;
    order(&sale, 4_000..10_000).await;
    receiver.come_up();

    for count in (1..=10_001).step_by(1_000) {
        receiver.until_accepted(count).await;
    }
    until_nothing_is_queued(&sale).await;
    let requests = receiver.requests();
    let told: BTreeMap<_, _> = requests.iter().map(|it| (it.event["seq"].as_u64(), it.event.clone())).collect();
    assert!(told.into_values().eq(sale.events().await), "the bodies are not the log's events");
    assert_eq!(BTreeSet::from_iter(requests.iter().map(|request| &request.headers["webhook-id"])).len(), 10_001);
    assert_eq!(receiver.verify(&webhook.secret).await, format!("{} accepted, 0 refused", requests.len()));
    sale.audit().await;
}

#[tokio::test]
async fn an_endpoint_gets_the_later_events_of_its_types_from_every_activity() {
    let (stack, everything, payments) = (stack().await, Receiver::up(), Receiver::up());
    let old = stack.sale(5, json!({"id": "old.sale"})).await;
    let hold = old.reserve("安").await.held();
    let webhook = everything.register(&stack, ALL).await;
    let other = payments.register(&stack, json!(["confirmed"])).await;

    old.confirm(&hold, "pay-1").await.ok();
    let items = Value::from_iter((0..1_000).map(|n| json!({"id": format!("item-{n}"), "price": 1, "stock": 1})));
    let large = stack.sale(0, json!({"id": "large", "items": items})).await;
    large.reserve("bob").lines(&[("item-7", 1)]).await.held();

    everything.until_accepted(3).await;
    payments.until_accepted(1).await;
    stack.until_metric("webhook_lag_events", 0).await;
    until_nothing_is_queued(&stack).await;
    assert_eq!((everything.accepted("old.sale"), everything.accepted("large")), (vec![3], vec![1, 2]));
    assert_eq!((payments.accepted("old.sale"), payments.accepted("large")), (vec![3], vec![]));
    let created = everything.requests().into_iter().find(|request| request.event["type"] == "created").unwrap();
    assert_eq!(created.event, large.events().await[0]);
    assert_eq!(everything.verify(&webhook.secret).await, "3 accepted, 0 refused");
    assert_eq!(everything.verify(&other.secret).await, "0 accepted, 3 refused");
    assert_eq!(stack.metric("webhook_deliveries_total").await, 4.0);
    old.audit().await;
}

#[tokio::test]
async fn every_event_of_a_reservation_brings_its_metadata_and_none_brings_its_codes() {
    let (stack, receiver) = (stack().await, Receiver::up());
    let items = json!([{"id": ITEM, "price": 500, "stock": 5, "codes": "generated"}]);
    let sale = stack.sale(0, json!({"items": items, "limit_per_buyer": 2})).await;
    receiver.register(&stack, ALL).await;
    let metadata = json!({"checkout": "cs_1", "note": "给\"安\""});

    let hold = sale.reserve_for("ann").with("metadata", metadata.clone()).await.held();
    sale.change(&hold, &[(ITEM, 2)]).await.held();
    sale.node.restart().await;
    let paid = sale.confirm(&hold, "pay-1").with("amount", 1_000).retried().await.ok();
    sale.confirm(&hold, "pay-2").with("amount", 1_000).await.refused("refund_required");
    sale.refund(&hold, "back").with("restock", true).await.ok();

    receiver.until_accepted(5).await;
    let requests = receiver.requests();
    let kinds = BTreeSet::from_iter(requests.iter().map(|request| request.event["type"].as_str().unwrap()));
    assert_eq!(kinds, ["reserved", "changed", "confirmed", "payment_rejected", "refunded"].into());
    for request in &requests {
        assert_eq!(request.event["data"]["metadata"], metadata, "{}", request.body);
        assert!(!request.body.contains(paid["lines"][0]["codes"][0].as_str().unwrap()), "{}", request.body);
    }
    sale.audit().await;
}

#[tokio::test]
async fn an_endpoint_added_through_another_node_in_a_rush_misses_nothing_after_it() {
    let (stack, receiver) = (stack().await, Receiver::up());
    let other_node = &stack.join(&["--webhook-allow-private"]).await.node;
    // So that it cannot take the activity.
    other_node.signal(Signal::SIGSTOP);
    let sale = stack.sale(Rush::STOCK, json!({})).await;
    sale.reserve("first").await.held();
    other_node.signal(Signal::SIGCONT);
    // The status would trail the commits.
    let head = async || stack.database.number("SELECT seq FROM doorbuster.streams").await as u64;
    let add = async {
        until("the rush is on", async || head().await > 100).await;
        let before = head().await;
        other_node.admin().post("/v1/webhooks", json!({"url": receiver.url})).await.expect(201);
        before + 1..=head().await + 1
    };

    let (_, first) = tokio::join!(order(&sale, 0..1_000), add);
    sale.reserve("last").await.held();

    let last = head().await;
    until("the last event is told", async || receiver.accepted("drop").contains(&last)).await;
    until_nothing_is_queued(&stack).await;
    let told = receiver.accepted("drop");
    assert!(first.contains(&told[0]), "it starts at {}, not in {first:?}", told[0]);
    assert_eq!(told, Vec::from_iter(told[0]..=last));
    other_node.terminate().await;
    sale.audit().await;
}

#[tokio::test]
async fn neither_a_hanging_endpoint_nor_poison_events_hold_up_the_rest() {
    let (stack, hanging) = (stack().await, Receiver::answering(|_| None));
    let fussy = Receiver::answering(|event| match event["seq"].as_u64() {
        Some(1) => None,
        Some(2..=100) => Some(500),
        _ => Some(200),
    });
    let stuck = hanging.register(&stack, ALL).await;
    let webhook = fussy.register(&stack, ALL).await;
    let sale = stack.sale(300, json!({})).await;

    order(&sale, 0..300).await;

    fussy.until_accepted(201).await;
    assert_eq!(fussy.accepted("drop"), Vec::from_iter(101..=301));
    let timed_out = eventually("the request that hangs is given up", async || {
        let page = stack.node.admin().get(&format!("{}/failures?limit=1", webhook.path)).await.ok();
        Some(page["failures"][0].clone()).filter(|failure| failure["seq"] == 1)
    });
    assert_eq!(timed_out.await["last_error"], "no answer in 15 s");
    let asked = hanging.requests().len();
    assert!((16..=48).contains(&asked), "{asked} requests were sent to hang");
    stack.node.admin().delete(&stuck.path).await.ok();
    assert_eq!(stack.database.number(QUEUED).await, 100);
    sale.audit().await;
}

#[tokio::test]
async fn a_redirect_is_a_failure_which_is_retried_with_the_same_id_and_at_last_a_dead_letter() {
    let (stack, receiver) = (stack().await, Receiver::answering(|_| Some(307)));
    let webhook = receiver.register(&stack, ALL).await;
    let sale = stack.sale(1, json!({})).await;
    let failure = failures(&stack, &webhook, "&dead=false", 1).await.remove(0);
    assert_eq!((&failure["last_error"], &failure["type"]), (&json!("answered 307"), &json!("created")));
    assert_eq!(act(&stack, &webhook, "discard", json!({})).await, 0, "it is not dead yet");

    // As if three days of retries had gone by.
    stack.database.execute("UPDATE doorbuster.deliveries SET step = 14").await.unwrap();
    let dead = failures(&stack, &webhook, "&dead=true", 1).await.remove(0);
    assert_eq!(dead["attempts"], receiver.requests().len(), "a redirect was followed");
    stack.until_metric("webhook_dead_letters_total", 1).await;
    stack.node.restart().await;
    receiver.answer(|_| Some(200));
    assert_eq!(act(&stack, &webhook, "redeliver", json!({"activity": "drop", "seq": 2})).await, 0);
    assert_eq!(act(&stack, &webhook, "redeliver", json!({"activity": "drop", "seq": 1})).await, 1);

    failures(&stack, &webhook, "", 0).await;
    assert_eq!(act(&stack, &webhook, "redeliver", json!({})).await, 0);
    let requests = receiver.requests();
    assert!(requests.iter().all(|it| it.headers["webhook-id"] == failure["id"] && it.body == requests[0].body));
    assert_ne!(requests[0].headers["webhook-timestamp"], requests[1].headers["webhook-timestamp"]);
    assert_eq!(receiver.verify(&webhook.secret).await, format!("{} accepted, 0 refused", requests.len()));
    assert_eq!(stack.node.admin().get("/v1/webhooks").await.ok()["webhooks"][0]["failing_since"], Value::Null);
    sale.audit().await;
}

#[tokio::test]
async fn an_outage_of_three_days_makes_dead_letters_which_keep_a_purge_off() {
    let (stack, receiver) = (stack().await, Receiver::answering(|_| Some(503)));
    let webhook = receiver.register(&stack, ALL).await;
    let sale = stack.sale(50, json!({"hold_seconds": 1})).await;
    order(&sale, 0..50).await;
    sale.edit(json!({"closes_at": in_seconds(1), "reason": "enough"})).await.ok();
    sale.until_state("closed").await;
    sale.until_counts(ITEM, [50, 0, 0]).await;
    sale.audit().await;
    let (events, purge) = (sale.events().await.len(), stack.node.admin().delete(&sale.path("")));
    until("all is queued", async || stack.database.number(QUEUED).await == events as i64).await;
    purge.clone().await.refused("undelivered");

    let age = "UPDATE doorbuster.webhooks SET failing_since = failing_since - interval '73 hours';
        UPDATE doorbuster.deliveries SET owed_since = owed_since - interval '73 hours'";
    stack.database.execute(age).await.unwrap();
    let dead = failures(&stack, &webhook, "&dead=true", events).await;
    let page = stack.node.admin().get(&format!("{}/failures?limit=60", webhook.path)).await.ok();
    let next = format!("&cursor={}", page["next_cursor"].as_str().unwrap());
    assert_eq!(failures(&stack, &webhook, &next, events - 60).await, dead[60..]);
    assert!(webhook.path.ends_with(purge.clone().await.refused("undelivered")["webhooks"][0].as_str().unwrap()));
    let behind_its_back = stack.database.execute(&format!("SELECT doorbuster.purge({})", sale.stream_sql())).await;
    assert!(behind_its_back.unwrap_err().to_string().contains("still owed"));

    receiver.answer(|_| Some(200));
    assert_eq!(act(&stack, &webhook, "discard", json!({"activity": "drop", "seq": 1})).await, 1);
    assert_eq!(act(&stack, &webhook, "redeliver", json!({})).await, events - 1);
    until_nothing_is_queued(&stack).await;
    assert_eq!(receiver.accepted("drop"), Vec::from_iter(2..=events as u64));
    purge.await.ok();
    assert_eq!(stack.database.rows("webhook_cursors").await, [""; 0]);
}

#[tokio::test]
async fn a_private_address_is_refused_when_it_is_added_and_again_when_it_would_be_called() {
    let (stack, receiver) = (Stack::start().await, Receiver::up());
    let add = stack.node.admin().post("/v1/webhooks", json!({"url": receiver.url}));
    add.await.invalid("127.0.0.1 is not a public address, and --webhook-allow-private is not set");
    let by_name = json!({"url": receiver.url.replace("127.0.0.1", "localhost")});
    stack.node.admin().post("/v1/webhooks", by_name).await.invalid("must start with https://");
    let lenient = &stack.join(&["--webhook-allow-private"]).await.node;
    let added = lenient.admin().post("/v1/webhooks", json!({"url": receiver.url})).await.expect(201);
    lenient.terminate().await;

    let sale = stack.sale(1, json!({})).await;

    let webhook = Webhook { path: format!("/v1/webhooks/{}", added["id"].as_str().unwrap()), secret: String::new() };
    let failure = failures(&stack, &webhook, "", 1).await.remove(0);
    assert!(failure["last_error"].as_str().unwrap().contains("not a public address"), "{failure}");
    assert!(receiver.requests().is_empty());
    sale.audit().await;
}

#[tokio::test]
async fn only_an_admin_manages_endpoints_and_a_secret_is_shown_once() {
    let (stack, receiver) = (stack().await, Receiver::up());
    let (node, url) = (&stack.node, &receiver.url);
    let add = || node.admin().post("/v1/webhooks", json!({"url": url}));
    add().with("url", "hook").await.invalid("url");
    add().with("url", url.replace("http", "ftp")).await.invalid("https://");
    add().with("url", url.replace("//", "//ann:pw@")).await.invalid("password");
    add().with("url", format!("{url}/{}", "x".repeat(2_048))).await.invalid("2048");
    add().with("types", json!([])).await.invalid("types");
    add().with("types", json!(["reserved", "paid"])).await.invalid("types[1]");
    let webhook = receiver.register(&stack, json!(["confirmed", "reserved", "confirmed"])).await;
    let post = |action| node.admin().post(&format!("{}/{action}", webhook.path), json!({}));
    post("redeliver").with("seq", 1).await.invalid("activity");
    for write in [add(), post("redeliver"), post("discard"), node.admin().delete(&webhook.path)] {
        write.clone().by(node.auditor()).await.refused("forbidden");
        write.by(node.shop()).await.refused("forbidden");
    }
    node.shop().get("/v1/webhooks").await.refused("forbidden");
    node.shop().get(&format!("{}/failures", webhook.path)).await.refused("forbidden");
    assert_eq!(tally(&at_once((0..12).map(|_| add())).await), "9 201, 3 too_many_webhooks");

    node.restart().await;
    let listed = node.auditor().get("/v1/webhooks").await;
    assert_eq!(listed.ok()["webhooks"][0]["types"], json!(["reserved", "confirmed"]));
    assert!(!listed.text.contains("secret") && !node.log().contains(&webhook.secret["whsec_".len()..]));
    node.admin().delete(&webhook.path).await.ok();
    for gone in [&webhook.path, "/v1/webhooks/nonsense"] {
        node.admin().delete(gone).await.refused("not_found");
    }
    add().by(node.admin()).await.expect(201);
}

#[tokio::test]
async fn a_webhook_that_is_moved_and_given_a_new_secret_gets_what_it_was_owed() {
    let (stack, gone, receiver) = (stack().await, Receiver::down(), Receiver::up());
    let webhook = gone.register(&stack, ALL).await;
    let sale = stack.sale(1, json!({})).await;
    failures(&stack, &webhook, "", 1).await;

    let changed = stack.node.admin().patch(&webhook.path, json!({"url": receiver.url, "new_secret": true})).await.ok();

    receiver.until_accepted(1).await;
    assert_ne!(changed["secret"], webhook.secret);
    assert_eq!(receiver.verify(changed["secret"].as_str().unwrap()).await, "1 accepted, 0 refused");
    sale.audit().await;
}

#[tokio::test]
async fn a_replaced_secret_signs_beside_the_new_one_for_a_day_and_is_then_forgotten() {
    let (stack, receiver) = (stack().await, Receiver::up());
    let webhook = receiver.register(&stack, ALL).await;
    let changed = stack.node.admin().patch(&webhook.path, json!({"new_secret": true})).await.ok();
    stack.node.restart().await;
    let sale = stack.sale(1, json!({})).await;
    receiver.until_accepted(1).await;
    until_nothing_is_queued(&stack).await;

    let age = "UPDATE doorbuster.webhooks SET old_secret_expires_at = old_secret_expires_at - interval '24 hours'";
    stack.database.execute(age).await.unwrap();
    stack.node.restart().await;
    sale.reserve("ann").await.held();
    receiver.until_accepted(2).await;

    assert_eq!(receiver.verify(&webhook.secret).await, "1 accepted, 1 refused");
    assert_eq!(receiver.verify(changed["secret"].as_str().unwrap()).await, "2 accepted, 0 refused");
    let kept = "SELECT count(old_secret) FROM doorbuster.webhooks";
    until("the old secret is deleted", async || stack.database.number(kept).await == 0).await;
    sale.audit().await;
}

#[tokio::test]
async fn a_urls_query_is_shown_to_admins_alone() {
    let (stack, mut receiver) = (stack().await, Receiver::down());
    let shown = format!("{}?…", receiver.url);
    receiver.url += "?token=hunter2";
    let webhook = receiver.register(&stack, ALL).await;
    let sale = stack.sale(1, json!({})).await;
    let failure = failures(&stack, &webhook, "", 1).await.remove(0);

    let listed = stack.node.auditor().get("/v1/webhooks").await;

    assert_eq!(listed.ok()["webhooks"][0]["url"], shown);
    for text in [listed.text, failure.to_string(), stack.node.log()] {
        assert!(!text.contains("hunter2"), "{text}");
    }
    assert_eq!(stack.node.admin().get("/v1/webhooks").await.ok()["webhooks"][0]["url"], receiver.url);
    sale.audit().await;
}

#[tokio::test]
async fn keyed_changes_sent_to_two_nodes_at_once_and_again_after_a_restart_act_once() {
    let (stack, receiver) = (stack().await, Receiver::up());
    let other = stack.join(&["--webhook-allow-private"]).await;
    // Each call is made anew, since a restarted node has another port.
    let agreed = async |status: u16, call: &dyn Fn(Caller) -> Call| {
        let calls = (0..8).map(|n| call(if n % 2 == 0 { stack.node.admin() } else { other.node.admin() }));
        let replies = at_once(calls).await;
        assert!(replies.iter().all(|reply| reply.expect(status) == replies[0].body), "the answers differ");
        replies[0].body.clone()
    };

    let create = |admin: Caller| admin.post("/v1/webhooks", json!({"url": receiver.url})).key("create");
    let created = agreed(201, &create).await;
    stack.node.restart().await;
    assert_eq!(agreed(201, &create).await, created);
    assert_eq!(stack.database.rows("webhooks").await.len(), 1);

    let path = format!("/v1/webhooks/{}", created["id"].as_str().unwrap());
    let renew = |admin: Caller| admin.patch(&path, json!({"new_secret": true})).key("renew");
    let renewed = agreed(200, &renew).await;
    stack.node.restart().await;
    assert_eq!(agreed(200, &renew).await, renewed);
    let sale = stack.sale(1, json!({})).await;
    receiver.until_accepted(1).await;
    assert!(receiver.verify(renewed["secret"].as_str().unwrap()).await.ends_with(" 0 refused"));

    let delete = |admin: Caller| admin.delete(&path).key("delete");
    let deleted = agreed(200, &delete).await;
    stack.node.restart().await;
    assert_eq!(agreed(200, &delete).await, deleted);
    assert_eq!(agreed(201, &create).await["id"], created["id"]);
    assert_eq!(stack.database.rows("webhooks").await, [""; 0]);
    sale.audit().await;
}

#[tokio::test]
async fn a_late_retry_undoes_no_later_change_and_a_secret_that_is_gone_is_stored_nowhere() {
    let (stack, receiver) = (stack().await, Receiver::up());
    let admin = stack.node.admin();
    let create = admin.post("/v1/webhooks", json!({"url": receiver.url})).key("create");
    let mut created = create.clone().await.expect(201);
    let path = format!("/v1/webhooks/{}", created["id"].as_str().unwrap());
    let change = admin.patch(&path, json!({"url": format!("{}/2", receiver.url), "new_secret": true})).key("change");
    let mut changed = change.clone().await.ok();
    let secrets = [&mut created, &mut changed].map(|answer| answer.as_object_mut().unwrap().remove("secret").unwrap());

    admin.patch(&path, json!({"url": format!("{}/3", receiver.url)})).await.ok();
    assert_eq!(change.clone().await.ok()["secret"], secrets[1]);
    assert_eq!(admin.get("/v1/webhooks").await.ok()["webhooks"][0]["url"], format!("{}/3", receiver.url));
    assert_eq!(create.await.expect(201), created, "the replaced secret is left out");
    admin.delete(&path).await.ok();
    assert_eq!(change.await.ok(), changed, "the deleted secret is left out");

    let stored = stack.database.rows("webhook_keys").await.concat();
    for secret in secrets {
        let base64 = secret.as_str().unwrap().strip_prefix("whsec_").unwrap();
        let bytes = BASE64_STANDARD.decode(base64).unwrap();
        for form in [base64.to_owned(), hex::encode(&bytes), format!("{bytes:?}")] {
            assert!(!stored.contains(&form), "{stored}");
        }
    }
}

#[tokio::test]
async fn a_retried_redelivery_or_discard_leaves_later_dead_letters_alone() {
    let (stack, receiver) = (stack().await, Receiver::answering(|_| Some(500)));
    let webhook = receiver.register(&stack, ALL).await;
    let sale = stack.sale(1, json!({})).await;
    let keyed = |action: &str| stack.node.admin().post(&format!("{}/{action}", webhook.path), json!({})).key(action);
    // As if three days of retries had gone by. A failure that is being tried again is written over, so this repeats.
    let until_dead = async |count: i64| {
        let age = "UPDATE doorbuster.deliveries SET step = 14 WHERE due_at IS NOT NULL";
        until("the failures are dead letters", async || {
            stack.database.execute(age).await.unwrap();
            stack.database.number(&format!("{QUEUED} WHERE due_at IS NULL")).await == count
        })
        .await;
    };
    until_dead(1).await;
    assert_eq!(keyed("redeliver").await.ok()["count"], 1);
    until_dead(1).await;
    assert_eq!(keyed("discard").await.ok()["count"], 1);
    sale.reserve("ann").await.held();
    sale.admin("/pause", json!({})).await.ok();
    until_dead(2).await;
    let dead_letters = stack.database.rows("deliveries").await;

    stack.node.restart().await;

    for action in ["redeliver", "discard"] {
        assert_eq!(keyed(action).await.ok()["count"], 1);
        keyed(action).with("activity", "drop").await.refused("key_reused");
    }
    assert_eq!(stack.database.rows("deliveries").await, dead_letters);
    sale.audit().await;
}

#[tokio::test]
async fn a_key_belongs_to_one_change_that_was_made_and_lasts_seven_days() {
    let (stack, receiver) = (stack().await, Receiver::up());
    let create = |key: &str| stack.node.admin().post("/v1/webhooks", json!({"url": receiver.url})).key(key);
    let admin = stack.node.admin();
    create("old").with("url", "hook").await.invalid("url");
    admin.delete(&format!("/v1/webhooks/{}", uuid::Uuid::nil())).key("old").await.refused("not_found");
    create(&"k".repeat(256)).await.invalid("Idempotency-Key");
    let old = create("old").await.expect(201);
    let recent = create("recent").await.expect(201);
    let [old_path, recent_path] = [&old, &recent].map(|made| format!("/v1/webhooks/{}", made["id"].as_str().unwrap()));
    admin.post(&format!("{old_path}/redeliver"), json!({})).key("again").await.ok();

    for other in [
        create("old").with("types", json!(["confirmed"])),
        admin.patch(&old_path, json!({"url": receiver.url})).key("old"),
        admin.delete(&old_path).key("old"),
        admin.post(&format!("{old_path}/discard"), json!({})).key("again"),
        admin.post(&format!("{recent_path}/redeliver"), json!({})).key("again"),
    ] {
        other.await.refused("key_reused");
    }
    create("old").by(stack.node.auditor()).await.refused("forbidden");

    let age = "UPDATE doorbuster.webhook_keys
        SET created_at = now() - CASE key WHEN 'recent' THEN interval '167 hours' ELSE interval '169 hours' END";
    stack.database.execute(age).await.unwrap();
    stack.node.restart().await;
    until("the old keys are deleted", async || stack.database.rows("webhook_keys").await.len() == 1).await;
    assert_eq!(create("recent").await.expect(201), recent);
    assert_ne!(create("old").await.expect(201)["id"], old["id"]);
}

#[tokio::test]
async fn a_change_whose_key_could_not_be_stored_was_not_made() {
    let (stack, receiver) = (stack().await, Receiver::up());
    let create = || stack.node.admin().post("/v1/webhooks", json!({"url": receiver.url})).key("k");
    let lock = stack.database.block_writes_to("webhook_keys").await;
    let kill = async {
        let inserting = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()
            AND wait_event_type = 'Lock' AND query LIKE 'INSERT INTO doorbuster.webhook_keys%'";
        until("the key waits to be stored", async || stack.database.number(inserting).await == 1).await;
        stack.node.kill().await;
    };
    let (reply, ()) = tokio::join!(create().attempt(), kill);
    assert!(reply.is_err());
    drop(lock);
    stack.node.start().await;

    let created = create().retried().await.expect(201);

    let listed = stack.node.admin().get("/v1/webhooks").await.ok();
    assert_eq!(Vec::from_iter(listed["webhooks"].as_array().unwrap().iter().map(|it| &it["id"])), [&created["id"]]);
}
