//! Fetches an activity's orders from a node, to compare them with a provider's file.

use std::collections::HashMap;

use anyhow::Result;
use reqwest::Method;

use super::paging::all_pages;
use crate::api::erasures::{MOST_REFS, RefHashes, Refs};
use crate::api::{Client, Page};
use crate::domain::Text;
use crate::reconcile::{Activity, Money, Order, PaymentFile};

const PAGE_SIZE: &str = "10000";

pub async fn fetch(client: &Client, id: &str, decimals: Option<u8>, file: &PaymentFile<'_>) -> Result<Activity> {
    let status = client.status(id).await?.value;
    let money = Money::new(status.currency.to_string(), decimals.or(status.currency_decimals))?;
    let seq = client.wait_for_orders(id).await?;
    let money_orders = async |cursor: Option<String>| {
        let query = [("activity", Some(id)), ("limit", Some(PAGE_SIZE)), ("cursor", cursor.as_deref())];
        let request = client.request(Method::GET, &["v1", "orders"]).query(&query).query(&[("min_seq", seq)]);
        let mut page: Page<Order> = client.json(request).await?;
        page.elements.retain(Order::involves_money);
        Ok(page)
    };
    let mut activity = Activity::new(id.to_owned(), seq, money, all_pages(money_orders).await?);
    if activity.has_erased_refs() {
        let mut by_hash = HashMap::new();
        for refs in file.refs().chunks(MOST_REFS) {
            let request = client.activity(Method::POST, id, "ref-hashes").json(&Refs { refs: refs.to_vec() });
            let RefHashes { hashes } = client.json(request).await?;
            by_hash.extend(hashes.iter().map(Text::to_string).zip(refs.iter().map(Text::to_string)));
        }
        activity.recover_refs(&by_hash);
    }
    Ok(activity)
}
