//! Each reservation of a batch is answered as if it had been sent alone, whichever node takes the batch.

use std::iter::repeat_n;

use serde_json::{Value, json};

use crate::support::*;

/// Runs a story at the owner, and then through another node. It gets the sale to call, and that of the owner.
async fn on_either_node(flags: &[&str], stock: u64, settings: Value, story: impl AsyncFn(&Sale, &Sale)) {
    let alone = Stack::with_flags(flags).await.sale(stock, settings.clone()).await;
    story(&alone, &alone).await;
    alone.audit().await;

    let [owner, other] = Sale::on_two_nodes(flags, stock, settings).await;
    story(&other, &owner).await;
    other.audit().await;
}

fn batch(sale: &Sale, elements: impl IntoIterator<Item = Value>) -> Call {
    sale.node.shop().post(&sale.path("/batch"), json!({"reservations": Value::from_iter(elements)}))
}

fn order(buyer: &str, item: &str, quantity: u64) -> Value {
    json!({"buyer": buyer, "lines": [{"item": item, "quantity": quantity}]})
}

fn one_for(buyer: &str) -> Value {
    order(buyer, ITEM, 1)
}

fn with(mut element: Value, field: &str, value: &str) -> Value {
    element[field] = value.into();
    element
}

fn keyed(element: Value) -> Value {
    with(element, "idempotency_key", "k")
}

fn crowd(name: &str, size: usize) -> Vec<Value> {
    (0..size).map(|number| keyed(one_for(&format!("{name}-{number}")))).collect()
}

#[track_caller]
fn results(reply: &Reply) -> Vec<Value> {
    reply.ok()["results"].as_array().unwrap().clone()
}

/// Each result's problem code, or else its status.
#[track_caller]
fn outcomes(reply: &Reply) -> Vec<String> {
    let outcome = |it: &Value| it["body"]["code"].as_str().map_or_else(|| it["status"].to_string(), str::to_owned);
    results(reply).iter().map(outcome).collect()
}

#[tokio::test]
async fn results_come_in_order_and_are_what_the_single_route_answers() {
    on_either_node(&[], 9, json!({"limit_per_buyer": 20}), async |sale, _| {
        let mut dearer = one_for("eve");
        dearer["lines"][0]["price"] = 1.into();
        let elements =
            [one_for("ann"), order("bob", ITEM, 21), order("安", ITEM, 2), order("dee", ITEM, 15), dearer].map(keyed);
        batch(sale, [elements[0].clone(), elements[2].clone()]).await.ok();

        let reply = batch(sale, elements.clone()).await;

        assert_eq!(outcomes(&reply), ["200", "limit_reached", "200", "not_enough_stock", "price_changed"]);
        assert_eq!(reply.header("content-type"), "application/json");
        for (element, result) in elements.into_iter().zip(results(&reply)) {
            let alone = sale.node.shop().post(&sale.path("/reservations"), element).await;
            assert_eq!(result, json!({"status": alone.status, "body": alone.body}));
        }
    })
    .await;
}

#[tokio::test]
async fn a_bad_element_fails_alone() {
    on_either_node(&[], 9, json!({}), async |sale, owner| {
        let bad = [
            (json!(7), "invalid", "must be a JSON object"),
            (json!({"buyer": "x", "lines": "many"}), "invalid", "lines"),
            (with(one_for("x"), "colour", "red"), "invalid", "colour"),
            (order("x", "hat", 1), "invalid", "lines[0].item"),
            (json!({"lines": [{"item": ITEM}]}), "invalid", "buyer"),
            (with(one_for("x"), "proof", &"a".repeat(16 << 10)), "too_large", "16384"),
        ];
        let good = crowd("buyer", bad.len());

        let reply = batch(sale, bad.iter().zip(&good).flat_map(|(bad, good)| [bad.0.clone(), good.clone()])).await;

        assert_eq!(outcomes(&reply), Vec::from_iter(bad.iter().flat_map(|(_, code, _)| [*code, "201"])));
        for ((pair, (.., cause)), good) in results(&reply).chunks(2).zip(&bad).zip(&good) {
            assert!(pair[0]["body"]["detail"].as_str().unwrap().contains(cause), "{pair:?}");
            assert_eq!(pair[1]["body"]["buyer"], good["buyer"]);
        }
        assert_eq!(outcomes(&batch(sale, [Value::Null]).await), ["invalid"]);
        assert_eq!(owner.counts(ITEM).await, [3, 6, 0]);
    })
    .await;
}

#[tokio::test]
async fn a_batch_needs_a_seller_an_activity_and_one_to_a_thousand_elements() {
    on_either_node(&[], 2_000, json!({}), async |sale, owner| {
        let call = batch(sale, [one_for("ann")]);
        batch(sale, []).await.invalid("1 to 1000");
        batch(sale, crowd("buyer", 1_001)).await.invalid("1 to 1000");
        call.clone().raw(r#"{"reservations": [{"#).await.refused("malformed");
        call.clone().by(sale.node.anyone()).await.refused("unauthenticated");
        call.clone().by(sale.node.buyer("ann")).await.refused("forbidden");
        call.clone().by(sale.node.auditor()).await.refused("forbidden");
        batch(&Sale { id: "unknown".into(), ..sale.clone() }, [one_for("ann")]).await.refused("not_found");
        assert_eq!(owner.events().await.len(), 1);

        assert_eq!(outcomes(&call.by(sale.node.admin()).await), ["201"]);
        assert_eq!(outcomes(&batch(sale, crowd("buyer", 1_000)).await), ["201"; 1_000]);
        assert_eq!(owner.events_of_type("reserved").await[0]["data"]["by"], "admin");
    })
    .await;
}

#[tokio::test]
async fn the_elements_of_one_buyer_act_in_order() {
    let item = |id, stock| json!({"id": id, "title": id, "price": 500, "stock": stock});
    on_either_node(&[], 0, json!({"items": [item(ITEM, 9), item("hat", 1)]}), async |sale, _| {
        let hat = sale.reserve("first").lines(&[("hat", 1)]).await.held();
        sale.confirm(&hat, "pay-1").await.ok();
        sale.until_counts("hat", [0, 0, 1]).await;
        let (elements, expected): (Vec<_>, Vec<_>) = [
            (one_for("ann"), "201"),
            (keyed(one_for("bob")), "201"),
            (keyed(one_for("cy")), "201"),
            (keyed(order("dee", "hat", 1)), "sold_out"),
            (one_for("ann"), "limit_reached"),
            (keyed(one_for("bob")), "200"),
            (keyed(order("cy", "hat", 1)), "key_reused"),
            (keyed(one_for("dee")), "201"),
        ]
        .into_iter()
        .unzip();

        let reply = batch(sale, elements).await;

        assert_eq!(outcomes(&reply), expected);
        let results = results(&reply);
        assert_eq!(results[4]["body"]["reservations"][0]["id"], results[0]["body"]["id"]);
        assert_eq!(results[5]["body"]["id"], results[1]["body"]["id"]);
    })
    .await;
}

#[tokio::test]
async fn a_retried_batch_gets_the_same_holds_even_after_a_restart() {
    on_either_node(&[], 20, json!({}), async |sale, owner| {
        let send = async |status: &str| {
            let reply = batch(sale, crowd("buyer", 20)).retried().await;
            assert_eq!(outcomes(&reply), [status; 20]);
            Vec::from_iter(results(&reply).iter().map(|result| result["body"]["id"].clone()))
        };
        let holds = send("201").await;

        assert_eq!(send("200").await, holds);
        owner.node.restart().await;
        assert_eq!(send("200").await, holds);
        assert_eq!(sale.events_of_type("reserved").await.len(), 20);
    })
    .await;
}

#[tokio::test]
async fn each_element_is_charged_to_its_own_rate_limits() {
    let only = |burst| json!({"per_second": 0.001, "burst": burst});
    let settings = json!({"limit_per_buyer": null, "rate_limits": {"buyer": only(2), "device": only(1)}});
    on_either_node(&[], 9, settings, async |sale, _| {
        let on_tablet = ["bob", "cy"].map(|buyer| with(one_for(buyer), "device", "tablet"));

        let reply = batch(sale, repeat_n(one_for("ann"), 3).chain(on_tablet)).await;

        assert_eq!(outcomes(&reply), ["201", "201", "rate_limited", "201", "rate_limited"]);
        let results = results(&reply);
        assert_eq!(results[0].get("retry_after"), None);
        for (result, limit) in [(&results[2], "buyer"), (&results[4], "device")] {
            assert_eq!((&result["status"], &result["body"]["limit"]), (&json!(429), &json!(limit)));
            assert!((900..=1_000).contains(&result["retry_after"].as_u64().unwrap()), "{result}");
        }
        let alone = sale.reserve("ann").await;
        alone.refused("rate_limited");
        assert_eq!(alone.header("ratelimit"), format!("\"buyer\";r=0;t={}", alone.header("retry-after")));
        assert_eq!(alone.header("ratelimit-policy"), "\"buyer\";q=2;w=2000");
    })
    .await;
}

#[tokio::test]
async fn the_key_header_covers_no_element_and_a_single_body_may_carry_the_key() {
    on_either_node(&[], 9, json!({}), async |sale, owner| {
        let reply = batch(sale, [one_for("ann"), keyed(one_for("bob"))]).key("whole").await;
        assert_eq!(outcomes(&reply), ["invalid", "201"]);
        assert!(results(&reply)[0]["body"]["detail"].as_str().unwrap().contains("idempotency_key"), "{reply}");
        assert_eq!(sale.reserve("bob").key("k").await.ok()["id"], results(&reply)[1]["body"]["id"]);

        let in_body = sale.reserve("cy").with("idempotency_key", "k");
        let hold = in_body.clone().await.held();
        for retry in [in_body.clone(), in_body.clone().key("k"), sale.reserve("cy").key("k")] {
            assert_eq!(retry.await.ok()["id"], hold.id);
        }
        in_body.key("another").await.invalid("idempotency_key");
        assert_eq!(owner.counts(ITEM).await, [7, 2, 0]);
    })
    .await;
}

#[tokio::test]
async fn a_batch_larger_than_the_lane_is_served_as_far_as_it_fits() {
    on_either_node(&["--max-in-flight", "4"], 20, json!({}), async |sale, owner| {
        // The lane for forwarding is half as large.
        let fits = if sale.node.address() == owner.node.address() { 4 } else { 2 };
        let elements = crowd("buyer", 10);

        let reply = batch(sale, elements.clone()).await;

        assert_eq!(outcomes(&reply), Vec::from_iter(repeat_n("201", fits).chain(repeat_n("overloaded", 10 - fits))));
        assert!(results(&reply)[fits..].iter().all(|it| it["status"] == 503 && it["retry_after"] == 1), "{reply}");
        assert_eq!(outcomes(&batch(sale, elements[8..].to_vec()).await), ["201"; 2]);
        assert_eq!(owner.events_of_type("reserved").await.len(), fits + 2);
    })
    .await;
}

#[tokio::test]
async fn concurrent_batches_sell_exactly_the_stock() {
    on_either_node(&[], 701, json!({}), async |sale, owner| {
        let nodes = [sale, owner].into_iter().cycle();
        let batches = nodes.zip(0..12).map(|(node, number)| batch(node, crowd(&format!("crowd-{number}"), 100)));

        let outcomes = Vec::from_iter(at_once(batches).await.iter().flat_map(outcomes));

        let count = |outcome| outcomes.iter().filter(|it| *it == outcome).count();
        assert_eq!((count("201"), count("all_held")), (701, 499));
        assert_eq!(owner.counts(ITEM).await, [0, 701, 0]);
    })
    .await;
}

#[tokio::test]
async fn each_element_is_counted_once_in_the_metrics() {
    on_either_node(&[], 9, json!({}), async |sale, owner| {
        let refused = [one_for("buyer-0"), order("greedy", ITEM, 2), json!(7), order("lost", "hat", 1)];

        batch(sale, crowd("buyer", 3).into_iter().chain(refused)).await.ok();

        for (code, expected) in [("reserved", 3.0), ("limit_reached", 2.0), ("invalid", 2.0)] {
            let series = format!("outcomes_total{{code=\"{code}\"}}");
            let mut counted = owner.metric(&series).await;
            if sale.node.address() != owner.node.address() {
                counted += sale.metric(&series).await;
            }
            assert_eq!(counted, expected, "{code}");
        }
    })
    .await;
}

#[tokio::test]
async fn the_owners_refusal_for_overload_keeps_its_headers_through_another_node() {
    let owner = Stack::with_flags(&["--max-in-flight", "1"]).await.sale(9, json!({})).await;
    let other = Sale { stack: owner.join(&[]).await, id: owner.id.clone() };
    let lock = owner.database.block_writes_to("events").await;
    let first = tokio::spawn(other.reserve("ann").into_future());
    owner.until_metric(r#"in_flight{lane="reserving"}"#, 1).await;

    let alone = other.reserve("bob").await;
    let batched = batch(&other, [one_for("cy")]).await;

    assert_eq!(alone.header("retry-after"), "1");
    assert_eq!(results(&batched), [json!({"status": 503, "retry_after": 1, "body": alone.refused("overloaded")})]);
    assert_eq!(owner.metric(r#"outcomes_total{code="overloaded"}"#).await, 2.0);
    drop(lock);
    first.await.unwrap().held();
    other.audit().await;
}

#[tokio::test]
async fn a_batch_whose_replies_are_full_shows_no_more_repeats_and_still_sells() {
    let sale = Sale::with(2, json!({"rate_limits": null})).await;
    // Each quote takes two bytes, so this reservation has about 12 KB.
    let metadata = Value::from_iter((0..16).map(|key| (format!("{key:255}").replace(' ', "k"), "\"".repeat(255))));
    sale.reserve_for("ann").key("k").with("metadata", metadata).await.held();

    let reply = batch(&sale, repeat_n(keyed(one_for("ann")), 999).chain([one_for("bob")])).await;

    let outcomes = outcomes(&reply);
    let shown = outcomes.iter().take_while(|&outcome| outcome == "200").count();
    let expected = repeat_n("200", shown).chain(repeat_n("overloaded", 999 - shown)).chain(["201"]);
    assert_eq!(outcomes, Vec::from_iter(expected));
    assert!((8 << 20..9 << 20).contains(&reply.text.len()), "{shown} repeats in {} bytes", reply.text.len());
    assert_eq!(results(&reply)[998]["status"], 503);
    sale.audit().await;
}
