//! An item's `stock` in the file is what it starts with, before phases, codes and refunds. The log tells that figure:
//! it is the item's first stock, and the adjustments that earlier runs of `apply` have made, which have their own keys.

use std::collections::HashMap;

use anyhow::Result;
use serde::Deserialize;

use crate::api::Client;
use crate::domain::ItemId;

const KEY_PREFIX: &str = "apply/";

pub struct StockChange {
    pub item: ItemId,
    pub change: i64,
    /// It names the adjustment's place among the item's, so two runs at once make it only once.
    pub key: String,
}

#[derive(Deserialize)]
struct Adjusted {
    item: ItemId,
    change: i64,
    key: String,
}

#[derive(Deserialize)]
struct Logged {
    items: Vec<LoggedItem>,
}

#[derive(Deserialize)]
struct LoggedItem {
    id: ItemId,
    stock: i64,
}

pub struct StockHistory {
    /// The stock that a file last gave the item.
    pub declared: i64,
    /// What that has become after each adjustment that an admin has made since.
    pub by_hand: Vec<i64>,
    adjustments: usize,
}

impl StockHistory {
    pub async fn of_every_item(client: &Client, activity: &str) -> Result<HashMap<ItemId, Self>> {
        let mut histories = HashMap::new();
        for kind in ["created", "edited"] {
            for event in client.events_of_type(activity, kind).await? {
                for LoggedItem { id, stock } in Logged::deserialize(event.data)?.items {
                    histories.entry(id).or_insert(Self { declared: stock, by_hand: Vec::new(), adjustments: 0 });
                }
            }
        }
        for event in client.events_of_type(activity, "stock_adjusted").await? {
            let Adjusted { item, change, key } = Adjusted::deserialize(event.data)?;
            let Some(history) = histories.get_mut(&item) else { continue };
            history.adjustments += 1;
            if key.starts_with(KEY_PREFIX) {
                history.declared = history.total() + change;
                history.by_hand.clear();
            } else {
                history.by_hand.push(history.total() + change);
            }
        }
        Ok(histories)
    }

    /// The first stock with every adjustment.
    pub fn total(&self) -> i64 {
        self.by_hand.last().copied().unwrap_or(self.declared)
    }

    pub fn change_to(&self, item: &ItemId, stock: i64) -> StockChange {
        let key = format!("{KEY_PREFIX}{item}/{}", self.adjustments + 1);
        StockChange { item: item.clone(), change: stock - self.total(), key }
    }
}
