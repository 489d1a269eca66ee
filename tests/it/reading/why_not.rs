//! The timeline says in a sentence why a buyer got nothing.

use chrono::{SecondsFormat, TimeDelta, Timelike};
use serde_json::json;

use crate::selling::draws::{entered, open};
use crate::support::*;

/// The answer's code and its sentence.
async fn why(sale: &Sale, query: &str) -> String {
    let answer = &sale.node.auditor().get(&sale.path(&format!("/timeline?{query}"))).await.ok()["answer"];
    format!("{}: {}", answer["code"].as_str().unwrap(), answer["sentence"].as_str().unwrap())
}

#[track_caller]
fn says(answer: &str, code: &str, words: &str) {
    assert!(answer.starts_with(&format!("{code}: ")) && answer.contains(words), "{answer}");
}

/// The exact time of the last event, as a query's `at`.
async fn now(sale: &Sale) -> String {
    let at = time(&sale.events().await.last().unwrap()["at"]) + TimeDelta::microseconds(1);
    format!("at={}", at.to_rfc3339_opts(SecondsFormat::Micros, true))
}

#[tokio::test]
async fn a_whole_second_covers_a_rush_that_began_and_ended_within_it() {
    let stack = Stack::start().await;
    // A slow machine may take the last unit in a later second than the first.
    let mut attempt = 0;
    let (sale, second) = eventually("a sale opens and runs out within one second", async || {
        attempt += 1;
        let sale = stack.sale(1, json!({"id": format!("drop-{attempt}")})).await;
        sale.reserve("ann").await.held();
        let seconds = Vec::from_iter(sale.events().await.iter().map(|it| time(&it["at"]).with_nanosecond(0).unwrap()));
        (seconds[0] == seconds[1]).then(|| (sale, seconds[0].to_rfc3339_opts(SecondsFormat::Secs, true)))
    })
    .await;

    says(&why(&sale, &format!("buyer=bob&at={second}")).await, "all_held", "ms into that second");
    says(&why(&sale, &format!("buyer=%20ann%09&at={second}")).await, "held", "waiting for their payment");
    says(&why(&sale, "buyer=bob").await, "all_held", "Give the time");
    sale.node.auditor().get(&sale.path("/timeline?buyer=bob&item=hat")).await.invalid("no item hat");
    let printed = sale.node.command(&["timeline", &sale.id, "bob", "--at", &second]).await;
    assert!(String::from_utf8(printed.stdout).unwrap().trim_end().ends_with("most likely came after that."));
}

#[tokio::test]
async fn limits_tiers_blocks_and_ended_holds_are_each_named() {
    let sale = Sale::with(9, json!({"tiers": ["member"]})).await;
    let member = |buyer: &str| sale.reserve_for(buyer).with("tier", "member");
    let hold = member("ann").await.held();
    sale.confirm(&hold, "pay-1").await.ok();
    sale.release(&member("bob").await.held()).with("reason", "wrong size").await.ok();
    sale.admin("/blocks", json!({"buyers": ["cy"]})).await.ok();
    let at = now(&sale).await;
    sale.admin("/pause", json!({})).await.ok();

    says(&why(&sale, "buyer=ann").await, "bought", &hold.id);
    says(&why(&sale, &format!("buyer=ann&{at}")).await, "limit_reached", "limit of 1");
    let created = sale.events().await[0]["at"].as_str().unwrap().to_owned();
    says(&why(&sale, &format!("buyer=ann&at={created}")).await, "bought", &hold.id);
    says(&why(&sale, "buyer=bob").await, "released", "by the buyer (wrong size)");
    says(&why(&sale, &format!("buyer=cy&{at}")).await, "blocked", "an admin had blocked them");
    says(&why(&sale, &format!("buyer=dee&{at}")).await, "not_eligible", "tier member");
    says(&why(&sale, &format!("buyer=dee&tier=guest&{at}")).await, "not_eligible", "not open to their tier");
    says(&why(&sale, &format!("buyer=dee&tier=member&{at}")).await, "no_attempt", "never arrived");
    says(&why(&sale, &format!("buyer=dee&{}", now(&sale).await)).await, "paused", "was paused");
}

#[tokio::test]
async fn a_loser_of_a_draw_or_a_line_is_told_their_rank_and_how_far_the_units_went() {
    let sale = entered(2, 5, json!({})).await;
    says(&why(&sale, "buyer=0").await, "not_drawn_yet", "not been made");
    says(&why(&sale, "buyer=absent").await, "not_entered", "no reservation or entry");
    says(&why(&sale, &format!("buyer=absent&{}", now(&sale).await)).await, "not_entered", "no entry in the draw");
    open(&sale).await;
    sale.until_counts(ITEM, [0, 2, 0]).await;
    for buyer in ["0", "1", "2", "3", "4"] {
        let answer = why(&sale, &format!("buyer={buyer}")).await;
        match sale.entry(buyer).await["rank"].as_u64().unwrap() {
            ..=2 => says(&answer, "held", "They did get one"),
            rank => says(
                &answer,
                "not_drawn",
                &format!("{rank} of 5, and the units of what they wanted went to ranks up to 2"),
            ),
        }
    }

    let line = sale.stack.sale(1, json!({"id": "line", "waiting_list": true})).await;
    let hold = line.reserve("ann").await.held();
    for buyer in ["bob", "cy", "dee"] {
        line.enter(buyer).await.expect(201);
    }
    line.admin("/blocks", json!({"buyers": ["bob"]})).await.ok();
    line.release(&hold).await.ok();
    says(&why(&line, "buyer=bob").await, "entry_withdrawn", "blocked them");
    says(&why(&line, "buyer=dee").await, "in_line", "rank 3, and the units of what they wanted went to ranks up to 2");
    says(&why(&line, &format!("buyer=eve&{}", now(&line).await)).await, "all_held", "did not join the line");
}

#[tokio::test]
async fn a_change_of_item_counts_in_the_answer_and_in_the_demand() {
    let items = json!([{"id": ITEM, "price": 5, "stock": 1}, {"id": "hat", "price": 5, "stock": 9}]);
    let sale = Sale::with(0, json!({"items": items, "limit_per_buyer": 2})).await;
    let hold = sale.reserve("ann").lines(&[("hat", 1)]).await.held();
    sale.change(&hold, &[(ITEM, 1)]).await.ok();
    sale.confirm(&hold, "pay-1").await.ok();
    says(&why(&sale, "buyer=ann&item=hat").await, "no_attempt", "no reservation or entry for hat");
    sale.release(&sale.reserve("ann").lines(&[("hat", 1)]).await.held()).await.ok();
    sale.reserve("bob").await.refused("sold_out");

    says(&why(&sale, &format!("buyer=ann&item={ITEM}")).await, "bought", &hold.id);
    says(&why(&sale, "buyer=ann").await, "bought", &hold.id);
    let demand = sale.node.auditor().get(&sale.path("/demand")).await.ok();
    assert_eq!([&demand["items"][0]["people"], &demand["items"][0]["lost"]], [2, 1]);
}
