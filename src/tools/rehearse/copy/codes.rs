//! Makes up the copy's unit codes and access codes. A real code is as good as the goods, so none is ever read.

use std::collections::BTreeMap;

use anyhow::Result;
use indicatif::HumanCount;
use reqwest::Method;
use serde_json::{Value, json};

use crate::api::codes::LARGEST_IMPORT;
use crate::tools::rehearse::population::Buyer;
use crate::tools::rehearse::sale::Sale;
use crate::tools::rehearse::settings::Settings;

impl Sale {
    /// Imports `count(item)` codes for each item that needs them, an equal share for each phase, and adds their units
    /// to `settings`. Returns the notes for the report.
    pub async fn make_up_unit_codes(
        &self,
        settings: &mut Settings,
        count: impl Fn(&str) -> u64,
    ) -> Result<Vec<String>> {
        let rounds = settings.rounds() as u64;
        let mut notes = Vec::new();
        for item in settings.items.iter_mut().filter(|item| item.has_imported_codes()) {
            let count = count(&item.id);
            for round in 0..rounds {
                let numbers = (count * round).div_ceil(rounds)..(count * (round + 1)).div_ceil(rounds);
                let codes = Vec::from_iter(numbers.map(|number| format!("rehearsal/{}/{number}", item.id)));
                let phase = settings.phases.get_mut(round as usize);
                let fields = json!({"phase": phase.as_ref().map(|phase| &phase.id)});
                self.import(&["items", &item.id, "codes"], &codes, fields).await?;
                match phase {
                    Some(phase) => *phase.add_stock.entry(item.id.clone()).or_default() += codes.len() as u64,
                    None => item.stock += codes.len() as u64,
                }
            }
            let shared = if rounds > 1 { ", shared evenly among the phases" } else { "" };
            notes.push(format!("{} had {} made-up codes{shared} (--codes).", item.id, HumanCount(count)));
        }
        Ok(notes)
    }

    /// Imports a single-use code for each buyer who comes with one. Returns a note for the report if there are any.
    pub async fn make_up_access_codes(&self, settings: &Settings, population: &[Buyer]) -> Result<Option<String>> {
        let mut by_tier = BTreeMap::<&str, Vec<String>>::new();
        for buyer in population {
            if let Some((code, tier)) = buyer.access_code().zip(buyer.tier(settings)) {
                by_tier.entry(tier).or_default().push(code);
            }
        }
        for (tier, codes) in &by_tier {
            self.import(&["access-codes"], codes, json!({"tier": tier})).await?;
        }
        let count = HumanCount(by_tier.values().map(|codes| codes.len() as u64).sum());
        let note = format!("{count} buyers got their tier from a made-up access code (--access-code-percent).");
        Ok((!by_tier.is_empty()).then_some(note))
    }

    async fn import(&self, route: &[&str], codes: &[String], mut body: Value) -> Result<()> {
        // Codes that name a long item id must still fit into the largest body that a node takes.
        for codes in codes.chunks(LARGEST_IMPORT / 2) {
            body["codes"] = json!(codes);
            self.change(Method::POST, route, body.clone()).await?;
        }
        Ok(())
    }
}
