//! What an activity that exists has been through, which its file cannot undo. The node has the last word on an edit:
//! the obstacles here let a dry run show the common refusals, and a real run stop before its first change.

use std::collections::HashMap;

use anyhow::Result;
use serde_json::{Value, json};

use super::difference::Difference;
use super::stock::StockHistory;
use super::{Plan, Settings};
use crate::api::Client;
use crate::api::activities::{ItemStatus, Status};
use crate::domain::{ItemId, Terms, Time};
use crate::tools::settings_text::{SettingsText, elements};

pub struct Running {
    pub status: Status,
    pub settings: Settings,
    stock: HashMap<ItemId, StockHistory>,
    now: Time,
}

impl Running {
    pub async fn fetch(client: &Client, activity: &str, now: Time) -> Result<Option<Self>> {
        let Some(status) = client.status_if_any(activity).await? else { return Ok(None) };
        let settings = client.settings(activity).await?;
        // A phase may have begun since `now` was read, and the settings then have its prices.
        let now = status.phase.as_ref().map_or(now, |phase| now.max(phase.starts_at));
        Ok(Some(Self { status, settings, stock: StockHistory::of_every_item(client, activity).await?, now }))
    }

    fn begun_phases(&self) -> impl Iterator<Item = (&str, &Settings)> {
        let start = |phase: &Settings| phase["starts_at"].as_str()?.parse::<Time>().ok();
        elements(self.settings.get("phases")).filter(move |(_, phase)| start(phase).is_some_and(|at| at <= self.now))
    }

    pub fn has_begun(&self, phase: &str) -> bool {
        self.begun_phases().any(|(id, _)| id == phase)
    }

    fn item(&self, id: &str) -> Option<&ItemStatus<'static>> {
        self.status.items.iter().find(|item| item.id == id)
    }

    /// Gives the wanted items the stock that they have, and the prices that phases have set. Plans any adjustments.
    pub fn keep_what_has_happened(&self, wanted: &mut Settings, plan: &mut Plan) {
        let text = SettingsText::of(&self.settings);
        let items = wanted["items"].as_array_mut().expect("settings have items");
        for (id, current) in elements(self.settings.get("items")) {
            let Some(item) = items.iter_mut().find(|item| item["id"] == id) else {
                plan.notes.push(format!("items.{id} is not in the file; an item cannot be removed, so it is off sale"));
                let mut kept = current.clone();
                kept.insert("on_sale".into(), false.into());
                // A limit of its own might be above a new limit of the activity's.
                kept.insert("limit_per_buyer".into(), Value::Null);
                items.push(kept.into());
                continue;
            };
            self.plan_stock(&ItemId::stored(id), item["stock"].as_i64().unwrap_or(0), &text, plan);
            item["stock"] = current["stock"].clone();

            let repriced = self.begun_phases().filter(|(_, phase)| phase["prices"].get(id).is_some()).last();
            if let Some((phase, _)) = repriced.filter(|_| item["price"] != current["price"]) {
                let price = text.value(&["items", id, "price"], &current["price"]);
                plan.notes.push(format!("items.{id}.price stays {price}, since phase {phase} has replaced the file's"));
                item["price"] = current["price"].clone();
            }
        }
    }

    fn plan_stock(&self, item: &ItemId, wanted: i64, text: &SettingsText, plan: &mut Plan) {
        let Some(history) = self.stock.get(item).filter(|history| history.total() != wanted) else { return };
        let total = history.total();
        if wanted == history.declared || history.by_hand.contains(&wanted) {
            plan.notes.push(format!("items.{item}.stock has been adjusted by {:+}, which stays", total - wanted));
            return;
        }
        let change = history.change_to(item, wanted);
        let available = self.item(item).and_then(|item| item.available).unwrap_or(0);
        if total != history.declared {
            // The file's new figure may or may not be meant to include what the admin did.
            plan.obstacles.push(format!(
                "items.{item}.stock has been adjusted from {} to {total}, so {wanted} is ambiguous; to end at \
                 {wanted}, first run `doorbuster activity adjust {} {item} {:+}`",
                history.declared, plan.id, change.change
            ));
        } else if change.change < 0 && change.change.unsigned_abs() > available {
            let units = -change.change;
            plan.obstacles.push(format!("items.{item}.stock cannot lose {units} units: {available} are available"));
        }
        plan.differences.push(Difference::new(&["items", item, "stock"], &json!(total), &json!(wanted), [text, text]));
        plan.stock.push(change);
    }

    pub fn find_obstacles(&self, wanted: &Terms, plan: &mut Plan) {
        if self.status.state == "closed" && !plan.differences.is_empty() {
            plan.obstacles = vec![format!("{} is closed, so it cannot be changed", plan.id)];
            return;
        }
        let has_opened = self.status.opens_at <= self.now;
        for Difference { path, from, to, .. } in &plan.differences {
            let obstacle = match Vec::from_iter(path.iter().map(String::as_str))[..] {
                ["currency" | "checkout" | "admission" | "beacon" | "randomness_source"] if has_opened => {
                    "is fixed once the activity has opened"
                }
                ["phases", id] if self.has_begun(id) => "has begun, so it must stay in the file",
                ["phases", id, ..] if self.has_begun(id) => "cannot change, since the phase has begun",
                ["items", _, "codes"] if from == "imported" || to == "imported" => {
                    "cannot change to or from `imported`; add a new item"
                }
                _ => continue,
            };
            plan.obstacles.push(format!("{} {obstacle}", path.join(".")));
        }
        for quota in &wanted.quotas {
            let items = quota.items.iter().filter_map(|&position| self.item(wanted.items.get_index(position)?.0));
            let taken: u64 = items.flat_map(|item| [item.held, item.sold]).flatten().sum();
            if quota.size < taken {
                let obstacle = format!("must be at least {taken}, the units of its items that are held or sold");
                plan.obstacles.push(format!("quotas.{}.size {obstacle}", quota.id));
            }
        }
    }
}
