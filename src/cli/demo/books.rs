//! Replays a sale's log, and compares it with what the buyers saw, the public status and the orders.
//! It uses none of the engine's rules, so a fault in them cannot vouch for itself. Every reservation is of one unit.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::crowd::{Reservation, Status};

#[derive(Deserialize)]
pub struct Event {
    pub seq: u64,
    #[serde(rename = "type")]
    kind: String,
    data: Subject,
}

/// Both are empty in an event about the whole activity.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Subject {
    reservation: String,
    buyer: String,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub struct Units {
    pub available: i64,
    pub held: i64,
    pub sold: i64,
}

/// The four accounts of one sale of `stock` units.
pub struct Books {
    pub stock: i64,
    pub log: Vec<Event>,
    pub seen: Vec<Reservation>,
    pub status: Units,
    pub orders: Vec<Reservation>,
}

#[derive(Serialize)]
pub struct Check {
    pub claim: &'static str,
    pub ok: bool,
}

#[derive(Serialize)]
pub struct Audit {
    pub events: usize,
    /// Where the units are according to each account.
    pub units: BTreeMap<&'static str, Units>,
    pub checks: Vec<Check>,
}

struct Replay {
    reservations: BTreeMap<String, Reservation>,
    most_taken: i64,
    out_of_turn: usize,
}

fn replay(log: &[Event]) -> Replay {
    let mut replay = Replay { reservations: BTreeMap::new(), most_taken: 0, out_of_turn: 0 };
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

impl Books {
    pub fn audit(&self) -> Audit {
        let replay = replay(&self.log);
        let logged: Vec<Reservation> = replay.reservations.into_values().collect();
        let units = self.units(&logged);
        let same_as_log = |account: &[Reservation]| {
            let mut account = account.to_vec();
            account.sort_by(|a, b| a.id.cmp(&b.id));
            account == logged
        };
        let owners: BTreeSet<&str> =
            logged.iter().filter(|each| each.status == Status::Confirmed).map(|each| each.buyer.as_str()).collect();

        let checks = [
            ("the log has no gap", self.log.iter().zip(1..).all(|(event, seq)| event.seq == seq)),
            ("at no event were more units taken than exist", replay.most_taken <= self.stock),
            ("every hold ended exactly once", replay.out_of_turn == 0 && units.held == 0),
            ("every unit is sold", units.sold == self.stock),
            ("nobody bought two", owners.len() as i64 == units.sold),
            ("the buyers saw the log's reservations, one by one", same_as_log(&self.seen)),
            ("the orders are the log's reservations, one by one", same_as_log(&self.orders)),
            ("the public status has the log's counts", self.status == units),
        ];
        Audit {
            events: self.log.len(),
            units: BTreeMap::from([
                ("buyers", self.units(&self.seen)),
                ("log", units),
                ("orders", self.units(&self.orders)),
                ("status", self.status),
            ]),
            checks: checks.into_iter().map(|(claim, ok)| Check { claim, ok }).collect(),
        }
    }

    fn units(&self, account: &[Reservation]) -> Units {
        let count = |status| account.iter().filter(|each| each.status == status).count() as i64;
        let (held, sold) = (count(Status::Held), count(Status::Confirmed));
        Units { available: self.stock - held - sold, held, sold }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A sale of one unit with this log. The other accounts say that Ann's hold lapsed and Bob bought.
    fn books(log: &[(&str, &str)]) -> Books {
        let event = |(&(kind, buyer), seq): (&(&str, &str), u64)| Event {
            seq,
            kind: kind.into(),
            data: Subject { reservation: buyer.into(), buyer: buyer.into() },
        };
        let seen = [("bob", Status::Confirmed), ("ann", Status::Expired)]
            .map(|(buyer, status)| Reservation { id: buyer.into(), buyer: buyer.into(), status })
            .to_vec();
        let status = Units { available: 0, held: 0, sold: 1 };
        Books { stock: 1, log: log.iter().zip(1..).map(event).collect(), orders: seen.clone(), seen, status }
    }

    fn faults(books: &Books) -> Vec<&'static str> {
        books.audit().checks.iter().filter(|check| !check.ok).map(|check| check.claim).collect()
    }

    fn faults_after(spoil: fn(&mut Books)) -> Vec<&'static str> {
        let mut books = books(&[("reserved", "ann"), ("expired", "ann"), ("reserved", "bob"), ("confirmed", "bob")]);
        spoil(&mut books);
        faults(&books)
    }

    #[test]
    fn the_one_account_that_differs_is_named() {
        assert!(faults_after(|_| ()).is_empty());
        assert_eq!(faults_after(|books| books.log[3].seq = 5), ["the log has no gap"]);
        assert_eq!(faults_after(|books| books.status.held = 1), ["the public status has the log's counts"]);
        assert_eq!(
            faults_after(|books| books.seen[0].buyer = "eve".into()),
            ["the buyers saw the log's reservations, one by one"]
        );
        assert_eq!(
            faults_after(|books| books.orders.truncate(1)),
            ["the orders are the log's reservations, one by one"]
        );
    }

    #[test]
    fn a_passing_oversell_is_found_though_the_totals_agree() {
        let books = books(&[("reserved", "ann"), ("reserved", "bob"), ("expired", "ann"), ("confirmed", "bob")]);
        assert_eq!(faults(&books), ["at no event were more units taken than exist"]);
    }

    #[test]
    fn a_hold_that_ends_twice_is_found() {
        let log =
            [("reserved", "ann"), ("released", "ann"), ("expired", "ann"), ("reserved", "bob"), ("confirmed", "bob")];
        assert_eq!(faults(&books(&log)), ["every hold ended exactly once"]);
    }
}
