//! Replays a sale's log, and compares it with what the buyers saw, the public status and the orders. It shares no rules
//! with the engine, so a bug in those rules cannot hide itself.

mod replay;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::Hash;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::json;

pub use self::replay::Event;
use self::replay::Replay;
use super::crowd::Crowd;
use super::sale::{PAGE, QuotaUse};
use super::settings::Settings;
use super::tally::{Line, Reservation, Status};
use crate::api::EventPage;
use crate::audit::{Finding, Verdict};

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct Units {
    pub available: i64,
    pub held: i64,
    pub sold: i64,
}

/// Four views of one sale that must agree: the log, what buyers saw, the public status and the orders.
struct Views {
    settings: Settings,
    log: Vec<Event>,
    seen: Vec<Reservation>,
    entries: Vec<String>,
    status: Units,
    quotas: Vec<QuotaUse>,
    orders: Vec<Reservation>,
    findings: Vec<Finding>,
}

#[derive(Serialize)]
pub struct Check {
    pub claim: &'static str,
    pub ok: bool,
}

#[derive(Serialize)]
pub struct Audit {
    pub events: u64,
    /// Where the units are according to each view.
    pub units: BTreeMap<&'static str, Units>,
    /// How many of the available units a buyer could still get. The others are off sale, or beyond a quota.
    pub obtainable: u64,
    pub checks: Vec<Check>,
    /// The findings of the node's own audit.
    pub findings: Vec<String>,
}

impl Crowd {
    /// Audits the sale. Call this only when no unit is held any more.
    pub async fn audit(&self) -> Result<Audit> {
        let mut log = Vec::new();
        let mut after = Some(0);
        while let Some(seq) = after {
            let page: EventPage<Event> = self.sale.get(&["events"], json!({"after": seq, "limit": PAGE})).await?;
            log.extend(page.events);
            after = page.next_after;
        }
        let status = self.sale.status().await?;
        let orders = self.sale.orders(json!({})).await?;
        let Verdict { findings, .. } = self.sale.get(&["audit"], json!({})).await?;
        let tally = self.tally.lock();
        let seen = tally.reservations.values().cloned().collect();
        let entries = tally.entries.clone();
        let settings = self.settings.clone();
        let views =
            Views { settings, log, seen, entries, status: status.units(), quotas: status.quotas, orders, findings };
        Ok(views.audit())
    }
}

impl Views {
    fn audit(&self) -> Audit {
        let replay = Replay::of(&self.log, &self.settings);
        let logged: Vec<Reservation> = replay.reservations.values().cloned().collect();
        let units = self.units(&logged);
        let same_as_log = |view: &[Reservation]| {
            let ids: HashSet<_> = view.iter().map(|each| &each.id).collect();
            let is_logged = |each: &Reservation| replay.reservations.get(&each.id).is_some_and(|it| it.matches(each));
            view.len() == logged.len() && ids.len() == view.len() && view.iter().all(is_logged)
        };
        let entered: HashSet<&str> = self.log.iter().filter_map(|event| event.data.entry.as_str()).collect();
        let describe = |it: &Finding| format!("{}, seq {}: {}", it.place.name(), it.seq, it.difference);

        let mut checks = vec![
            ("the log has no gap", self.log.iter().zip(1..).all(|(event, seq)| event.seq == seq)),
            ("at no event were more units taken than exist", !replay.is_oversold),
            ("every hold ended exactly once", !replay.is_out_of_turn && units.held == 0),
            ("nobody bought more than the limit", self.are_within_limits(&logged)),
            ("the buyers saw the log's reservations, one by one", same_as_log(&self.seen)),
            ("the orders are the log's reservations, one by one", same_as_log(&self.orders)),
            ("the public status has the log's counts", self.status == units && self.has_quota_counts_of(&replay)),
            ("the node's own audit finds no fault", self.findings.is_empty()),
        ];
        if !self.entries.is_empty() {
            let are_logged = self.entries.iter().all(|id| entered.contains(&**id));
            checks.push(("every entry that a buyer was given is in the log", are_logged));
        }
        checks.extend(self.checks_of_optional_rules(&replay));
        Audit {
            events: self.log.len() as u64,
            units: BTreeMap::from([
                ("buyers", self.units(&self.seen)),
                ("log", units),
                ("orders", self.units(&self.orders)),
                ("status", self.status),
            ]),
            obtainable: self.settings.obtainable(|item| replay.taken.get(item).map_or(0, |&it| it.max(0) as u64)),
            checks: checks.into_iter().map(|(claim, ok)| Check { claim, ok }).collect(),
            findings: self.findings.iter().map(describe).collect(),
        }
    }

    /// Makes no claim about a rule that the sale does not have.
    fn checks_of_optional_rules(&self, replay: &Replay) -> Vec<(&'static str, bool)> {
        let Settings { items, quotas, phases, max_per_order, .. } = &self.settings;
        let mut checks = Vec::new();
        if !phases.is_empty() {
            checks.push(("each phase began once, in order", replay.phases.iter().eq(phases.iter().map(|it| &it.id))));
            checks.push(("every hold was made in the current phase, at its prices", !replay.is_out_of_phase));
        }
        if !quotas.is_empty() {
            checks.push(("at no event was a quota exceeded", !replay.is_over_a_quota));
        }
        if let Some(most) = *max_per_order {
            let fit = replay.reservations.values().all(|each| each.units() <= most);
            checks.push(("no order had more units than max_per_order", fit));
        }
        if items.iter().any(|item| !item.is_on_sale()) {
            let is_untouched = items.iter().all(|item| item.is_on_sale() || !replay.taken.contains_key(&item.id));
            checks.push(("nobody got an item that is off sale", is_untouched));
        }
        let coded: HashSet<&str> = items.iter().filter(|item| item.codes.is_some()).map(|item| &*item.id).collect();
        if !coded.is_empty() {
            let mut lines = self.seen.iter().flat_map(|each| each.lines.iter().map(|line| (each.status, line)));
            let mut given = HashSet::new();
            let are_distinct = lines.clone().flat_map(|(_, line)| &line.codes).all(|code| given.insert(code));
            let are_complete = lines.all(|(status, line)| {
                let is_due = status == Status::Confirmed && coded.contains(&*line.item);
                line.codes.len() as u64 == if is_due { line.quantity } else { 0 }
            });
            checks.push(("each paid unit has one code, and no other unit has any", are_complete));
            checks.push(("no code was given twice", are_distinct));
        }
        checks
    }

    /// Checks the limits per buyer of the activity, of each item and of each phase.
    fn are_within_limits(&self, logged: &[Reservation]) -> bool {
        let Settings { items, phases, limit_per_buyer, .. } = &self.settings;
        let of_item = |id: &str| items.iter().find(|item| item.id == id)?.limit_per_buyer;
        let of_phase = |id: Option<&str>| phases.iter().find(|phase| Some(&*phase.id) == id)?.limit_per_buyer;
        is_within(logged, |_, _| (), |()| *limit_per_buyer)
            && is_within(logged, |_, line| &*line.item, of_item)
            && is_within(logged, |order, _| order.phase.as_deref(), of_phase)
    }

    fn has_quota_counts_of(&self, replay: &Replay) -> bool {
        let logged = self.settings.quotas.iter().map(|quota| (&quota.id, replay.taken_of(&quota.items)));
        logged.eq(self.quotas.iter().map(|quota| (&quota.id, quota.held + quota.sold)))
    }

    fn units(&self, view: &[Reservation]) -> Units {
        let count = |status| view.iter().filter(|each| each.status == status).map(|each| each.units() as i64).sum();
        let held = count(Status::Held);
        let sold = count(Status::Confirmed);
        Units { available: self.settings.stock() as i64 - held - sold, held, sold }
    }
}

/// Whether each buyer's paid units in each scope are within that scope's limit.
fn is_within<'a, Scope: Eq + Hash>(
    orders: &'a [Reservation],
    scope: impl Fn(&'a Reservation, &'a Line) -> Scope,
    limit: impl Fn(Scope) -> Option<u64>,
) -> bool {
    let mut bought = HashMap::<(&str, Scope), u64>::new();
    for order in orders.iter().filter(|order| order.status == Status::Confirmed) {
        for line in &order.lines {
            *bought.entry((&order.buyer, scope(order, line))).or_default() += line.quantity;
        }
    }
    bought.into_iter().all(|((_, scope), units)| limit(scope).is_none_or(|limit| units <= limit))
}
