//! Replays a sale's log, and compares it with what the buyers saw, the public status and the orders. It shares no rules
//! with the engine, so a bug in those rules cannot hide itself. Every reservation is of one unit.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::crowd::Crowd;
use super::sale::PAGE;
use super::tally::{Reservation, Status};
use crate::api::EventPage;
use crate::audit::{Finding, Verdict};

#[derive(Deserialize)]
pub struct Event {
    seq: u64,
    #[serde(rename = "type")]
    kind: String,
    pub data: Subject,
}

/// What an event is about. Every field is empty in an event about the whole activity.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Subject {
    pub reservation: String,
    pub buyer: String,
    /// The queue entry's id in `entered`. In `reserved`, it is the entry that was served, if any.
    pub entry: Value,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct Units {
    pub available: i64,
    pub held: i64,
    pub sold: i64,
}

/// Four views of one sale that must agree: the log, what buyers saw, the public status and the orders.
struct Views {
    stock: i64,
    limit_per_buyer: Option<u64>,
    log: Vec<Event>,
    seen: Vec<Reservation>,
    entries: Vec<String>,
    status: Units,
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
        let status = self.sale.status().await?.units();
        let orders = self.sale.orders(json!({})).await?;
        let Verdict { findings, .. } = self.sale.get(&["audit"], json!({})).await?;
        let tally = self.tally.lock();
        let seen = tally.reservations.values().cloned().collect();
        let entries = tally.entries.clone();
        let stock = self.settings.stock() as i64;
        let limit_per_buyer = self.settings.limit_per_buyer;
        Ok(Views { stock, limit_per_buyer, log, seen, entries, status, orders, findings }.audit())
    }
}

struct Replay {
    reservations: HashMap<String, Reservation>,
    most_taken: i64,
    out_of_turn: usize,
}

fn replay(log: &[Event]) -> Replay {
    let mut replay = Replay { reservations: HashMap::new(), most_taken: 0, out_of_turn: 0 };
    let mut taken = 0;
    for Event { kind, data, .. } in log {
        let (status, follows, change) = match kind.as_str() {
            "reserved" => (Status::Held, None, 1),
            "confirmed" => (Status::Confirmed, Some(Status::Held), 0),
            "released" => (Status::Released, Some(Status::Held), -1),
            "expired" => (Status::Expired, Some(Status::Held), -1),
            "reinstated" => (Status::Held, Some(Status::Expired), 1),
            _ => continue,
        };
        let now = Reservation { id: data.reservation.clone(), buyer: data.buyer.clone(), status };
        let before = replay.reservations.insert(now.id.clone(), now);
        replay.out_of_turn += usize::from(before.map(|before| before.status) != follows);
        taken += change;
        replay.most_taken = replay.most_taken.max(taken);
    }
    replay
}

impl Views {
    fn audit(&self) -> Audit {
        let replay = replay(&self.log);
        let logged: Vec<Reservation> = replay.reservations.values().cloned().collect();
        let units = self.units(&logged);
        let same_as_log = |view: &[Reservation]| {
            let by_id: HashMap<_, _> = view.iter().map(|each| (each.id.clone(), each.clone())).collect();
            view.len() == logged.len() && by_id == replay.reservations
        };
        let mut bought = HashMap::<&str, u64>::new();
        let limit = self.limit_per_buyer.unwrap_or(u64::MAX);
        for order in logged.iter().filter(|each| each.status == Status::Confirmed) {
            *bought.entry(&order.buyer).or_default() += 1;
        }
        let entered: HashSet<&str> = self.log.iter().filter_map(|event| event.data.entry.as_str()).collect();
        let describe = |it: &Finding| format!("{}, seq {}: {}", it.place.name(), it.seq, it.difference);

        let mut checks = vec![
            ("the log has no gap", self.log.iter().zip(1..).all(|(event, seq)| event.seq == seq)),
            ("at no event were more units taken than exist", replay.most_taken <= self.stock),
            ("every hold ended exactly once", replay.out_of_turn == 0 && units.held == 0),
            ("nobody bought more than the limit", bought.values().all(|&units| units <= limit)),
            ("the buyers saw the log's reservations, one by one", same_as_log(&self.seen)),
            ("the orders are the log's reservations, one by one", same_as_log(&self.orders)),
            ("the public status has the log's counts", self.status == units),
            ("the node's own audit finds no fault", self.findings.is_empty()),
        ];
        if !self.entries.is_empty() {
            let are_logged = self.entries.iter().all(|id| entered.contains(&**id));
            checks.push(("every entry that a buyer was given is in the log", are_logged));
        }
        Audit {
            events: self.log.len() as u64,
            units: BTreeMap::from([
                ("buyers", self.units(&self.seen)),
                ("log", units),
                ("orders", self.units(&self.orders)),
                ("status", self.status),
            ]),
            checks: checks.into_iter().map(|(claim, ok)| Check { claim, ok }).collect(),
            findings: self.findings.iter().map(describe).collect(),
        }
    }

    fn units(&self, view: &[Reservation]) -> Units {
        let count = |status| view.iter().filter(|each| each.status == status).count() as i64;
        let held = count(Status::Held);
        let sold = count(Status::Confirmed);
        Units { available: self.stock - held - sold, held, sold }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::audit::Source;

    /// A sale of one unit with this log. The other views say that Ann's hold lapsed and Bob bought.
    fn views(log: &[(&str, &str)]) -> Views {
        let event = |(&(kind, buyer), seq): (&(&str, &str), u64)| Event {
            seq,
            kind: kind.into(),
            data: Subject { reservation: buyer.into(), buyer: buyer.into(), entry: Value::Null },
        };
        let seen = [("bob", Status::Confirmed), ("ann", Status::Expired)]
            .map(|(buyer, status)| Reservation { id: buyer.into(), buyer: buyer.into(), status })
            .to_vec();
        let status = Units { available: 0, held: 0, sold: 1 };
        let log = log.iter().zip(1..).map(event).collect();
        let orders = seen.clone();
        Views { stock: 1, limit_per_buyer: Some(1), log, seen, entries: vec![], status, orders, findings: vec![] }
    }

    fn faults(views: &Views) -> Vec<&'static str> {
        views.audit().checks.iter().filter(|check| !check.ok).map(|check| check.claim).collect()
    }

    fn faults_after(spoil: fn(&mut Views)) -> Vec<&'static str> {
        let mut views = views(&[("reserved", "ann"), ("expired", "ann"), ("reserved", "bob"), ("confirmed", "bob")]);
        spoil(&mut views);
        faults(&views)
    }

    #[test]
    fn the_one_view_that_differs_is_named() {
        assert!(faults_after(|_| ()).is_empty());
        assert_eq!(faults_after(|views| views.log[3].seq = 5), ["the log has no gap"]);
        assert_eq!(faults_after(|views| views.status.held = 1), ["the public status has the log's counts"]);
        assert_eq!(
            faults_after(|views| views.seen[0].buyer = "eve".into()),
            ["the buyers saw the log's reservations, one by one"]
        );
        assert_eq!(
            faults_after(|views| views.orders.truncate(1)),
            ["the orders are the log's reservations, one by one"]
        );
    }

    #[test]
    fn a_broken_limit_a_lost_entry_and_the_nodes_own_findings_are_faults() {
        assert_eq!(faults_after(|views| views.limit_per_buyer = Some(0)), ["nobody bought more than the limit"]);
        assert_eq!(
            faults_after(|views| views.entries.push("lost".into())),
            ["every entry that a buyer was given is in the log"]
        );
        assert_eq!(
            faults_after(|views| views.findings.push(Finding { place: Source::Mirror, seq: 1, difference: "".into() })),
            ["the node's own audit finds no fault"]
        );
    }

    #[test]
    fn a_passing_oversell_is_found_though_the_totals_agree() {
        let views = views(&[("reserved", "ann"), ("reserved", "bob"), ("expired", "ann"), ("confirmed", "bob")]);
        assert_eq!(faults(&views), ["at no event were more units taken than exist"]);
    }

    #[test]
    fn a_hold_that_ends_twice_is_found() {
        let log =
            [("reserved", "ann"), ("released", "ann"), ("expired", "ann"), ("reserved", "bob"), ("confirmed", "bob")];
        assert_eq!(faults(&views(&log)), ["every hold ended exactly once"]);
    }
}
