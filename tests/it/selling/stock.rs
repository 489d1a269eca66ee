//! No unit is sold twice, and nobody is turned away while there is one to sell.

use serde_json::json;

use crate::support::{ITEM, Sale, at_once, tally};

#[tokio::test]
async fn two_hundred_buyers_at_once_get_ten_units_between_them() {
    let sale = Sale::with_stock(10).await;

    let replies = at_once((0..200).map(|n| sale.reserve(&format!("buyer-{n}")))).await;

    assert_eq!(tally(&replies), "10 201, 190 all_held");
    assert_eq!(sale.counts(ITEM).await, [0, 10, 0]);
    sale.audit().await;
}

#[tokio::test]
async fn one_buyer_can_take_the_stock_of_every_segment() {
    let sale = Sale::with(4_000, json!({"segments": 4, "limit_per_buyer": null})).await;

    let reservation = sale.reserve("ann").lines(&[(ITEM, 4_000)]).await.expect(201);

    assert_eq!(reservation["lines"][0]["quantity"], 4_000);
    assert_eq!(sale.counts(ITEM).await, [0, 4_000, 0]);
    sale.audit().await;
}

#[tokio::test]
async fn a_crowd_empties_every_slice_before_anyone_is_turned_away() {
    let sale = Sale::with(4_000, json!({"segments": 4, "limit_per_buyer": 25})).await;

    let replies = at_once((0..200).map(|n| sale.reserve(&format!("buyer-{n}")).lines(&[(ITEM, 25)]))).await;

    assert_eq!(tally(&replies), "160 201, 40 all_held");
    sale.audit().await;
}

#[tokio::test]
async fn a_unit_released_after_the_sell_out_goes_to_the_next_buyer() {
    let sale = Sale::with_stock(1).await;
    let hold = sale.reserve("ann").await.held();
    sale.reserve("bob").await.refused("all_held");

    sale.release(&hold).await.ok();

    sale.reserve("bob").await.held();
    sale.reserve("cat").await.refused("all_held");
    sale.audit().await;
}

#[tokio::test]
async fn a_refusal_says_whether_units_may_come_back() {
    let sale = Sale::with(2, json!({"limit_per_buyer": null})).await;
    let availability = async || sale.status().await["items"][0]["availability"].clone();

    assert_eq!(sale.reserve("ann").lines(&[(ITEM, 3)]).await.refused("not_enough_stock")["item"], ITEM);
    assert_eq!(availability().await, "available");

    let hold = sale.reserve("ann").lines(&[(ITEM, 2)]).await.held();
    assert_eq!(sale.reserve("bob").await.refused("all_held")["item"], ITEM);
    assert_eq!(availability().await, "all_held");

    sale.confirm(&hold, "pay-1").await.ok();
    assert_eq!(sale.reserve("bob").await.refused("sold_out")["item"], ITEM);
    assert_eq!(availability().await, "sold_out");
    sale.audit().await;
}

async fn sale_of_two_items(a: u64, b: u64) -> Sale {
    let items = json!([{"id": "a", "price": 300, "stock": a}, {"id": "b", "price": 70, "stock": b}]);
    Sale::with(0, json!({"items": items, "limit_per_buyer": null, "segments": 4})).await
}

#[tokio::test]
async fn a_basket_with_one_missing_item_takes_nothing() {
    let sale = sale_of_two_items(5, 0).await;

    let problem = sale.reserve("ann").lines(&[("a", 1), ("b", 1)]).await.refused("sold_out");

    assert_eq!(problem["item"], "b");
    assert_eq!(sale.counts("a").await, [5, 0, 0]);
    sale.audit().await;
}

#[tokio::test]
async fn a_basket_is_priced_held_and_returned_as_a_whole() {
    let sale = sale_of_two_items(5, 5).await;

    let reply = sale.reserve("ann").lines(&[("a", 2), ("b", 3)]).await;

    let lines = json!([{"item": "a", "quantity": 2, "price": 300}, {"item": "b", "quantity": 3, "price": 70}]);
    assert_eq!(reply.expect(201)["lines"], lines);
    assert_eq!((&reply.body["total"], &reply.body["currency"]), (&json!(810), &json!("EUR")));
    assert_eq!([sale.counts("a").await, sale.counts("b").await], [[3, 2, 0], [2, 3, 0]]);
    sale.release(&reply.held()).await.ok();
    assert_eq!([sale.counts("a").await, sale.counts("b").await], [[5, 0, 0]; 2]);
    sale.audit().await;
}

#[tokio::test]
async fn racing_baskets_stop_at_the_scarcer_item_and_strand_none_of_the_other() {
    let sale = sale_of_two_items(4_000, 1_000).await;
    let baskets = [[("a", 20), ("b", 20)], [("b", 20), ("a", 20)]];

    let replies = at_once((0..100).map(|n| sale.reserve(&format!("buyer-{n}")).lines(&baskets[n % 2]))).await;

    assert_eq!(tally(&replies), "50 201, 50 all_held");
    sale.reserve("ann").lines(&[("a", 3_000)]).await.held();
    sale.audit().await;
}
