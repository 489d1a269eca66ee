//! Records what the buyers were told. To bound memory, it keeps one small record for each call and each reservation,
//! and only counts for buyers who got nothing.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::call::{Answer, is_sale_outcome};
use super::population::Buyer;

/// A call that is sent later than this after it was due counts as late.
pub const LATE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Held,
    Confirmed,
    Released,
    Expired,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Reservation {
    pub id: String,
    pub buyer: String,
    pub status: Status,
    pub lines: Vec<Line>,
    pub phase: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Line {
    pub item: String,
    pub quantity: u64,
    /// `None` in a queue entry.
    pub price: Option<u64>,
    #[serde(default)]
    pub codes: Vec<String>,
}

impl Reservation {
    pub fn units(&self) -> u64 {
        self.lines.iter().map(|line| line.quantity).sum()
    }

    /// Compares all but the codes and the phase, which not every view of a reservation has.
    pub fn matches(&self, other: &Self) -> bool {
        let is_same = |(ours, theirs): (&Line, &Line)| {
            (&ours.item, ours.quantity, ours.price) == (&theirs.item, theirs.quantity, theirs.price)
        };
        (&self.id, &self.buyer, self.status) == (&other.id, &other.buyer, other.status)
            && self.lines.len() == other.lines.len()
            && self.lines.iter().zip(&other.lines).all(is_same)
    }
}

pub struct Call {
    /// When the call was due, counted from the opening.
    pub due_millis: u32,
    pub latency_micros: u32,
    /// A position in [`Tally::outcomes`].
    pub outcome: u16,
}

/// What rate limits did to honest buyers.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Hindered {
    /// Buyers who were rate limited at first, and later got an answer from the sale.
    pub slowed: u64,
    /// Buyers whose last answer was a 429.
    pub turned_away: u64,
}

#[derive(Default)]
pub struct Limit {
    pub honest: Hindered,
    /// The numbers of the bots' accounts. Each comes in every phase, and counts once.
    pub bots_refused: HashSet<u32>,
    pub burst: Option<u32>,
}

/// The answers that one buyer has had so far.
#[derive(Default)]
pub struct Visit {
    /// The rate limits that have refused them, each with its burst.
    limits: BTreeMap<String, Option<u32>>,
    stopped_by: Option<String>,
    is_unsure: bool,
    /// Whether the last answer was overload or an error, and not an outcome of the sale.
    is_unanswered: bool,
    /// Whether that failure was also permanent, so that a retry would not help.
    is_shut_out: bool,
}

impl Visit {
    pub fn record(&mut self, answer: &Answer) {
        self.stopped_by = None;
        self.is_unanswered = !is_sale_outcome(answer.code());
        if let Answer::Refused(refusal) = answer {
            self.is_unsure |= refusal.is_unsure;
            self.is_shut_out = self.is_unanswered && refusal.retry_after.is_none();
            self.stopped_by = refusal.rate_limit().map(Into::into);
            self.limits.extend(self.stopped_by.clone().map(|limit| (limit, refusal.burst)));
        }
    }
}

#[derive(Default)]
pub struct Tally {
    /// How many calls had each answer.
    pub outcomes: IndexMap<String, u64>,
    pub calls: Vec<Call>,
    pub late_calls: u64,
    pub worst_lag: Duration,
    /// Every reservation, as its buyer last saw it.
    pub reservations: HashMap<String, Reservation>,
    pub entries: Vec<String>,
    pub late_payments: u64,
    pub honest: Hindered,
    pub honest_unanswered: u64,
    is_anybody_shut_out: bool,
    pub limits: BTreeMap<String, Limit>,
    /// Buyers who may have a reservation that they were not told of.
    pub unsure: Vec<String>,
}

impl Tally {
    pub fn time(&mut self, code: &str, due: Duration, lag: Duration, latency: Duration) {
        let known = self.outcomes.get_index_of(code);
        let outcome = known.unwrap_or_else(|| self.outcomes.insert_full(code.into(), 0).0);
        self.outcomes[outcome] += 1;
        let latency_micros = latency.as_micros().try_into().unwrap_or(u32::MAX);
        self.calls.push(Call { due_millis: due.as_millis() as u32, latency_micros, outcome: outcome as u16 });
        self.late_calls += u64::from(lag > LATE);
        self.worst_lag = self.worst_lag.max(lag);
    }

    pub fn see(&mut self, reservation: Reservation) {
        self.reservations.insert(reservation.id.clone(), reservation);
    }

    pub fn leave(&mut self, buyer: &Buyer, visit: Visit) {
        let Visit { limits, stopped_by, is_unsure, is_unanswered, is_shut_out } = visit;
        let got_through = stopped_by.is_none() && !is_unanswered;
        self.is_anybody_shut_out |= is_shut_out;
        self.unsure.extend(is_unsure.then(|| buyer.name()));
        if !buyer.is_bot {
            self.honest.turned_away += u64::from(stopped_by.is_some());
            self.honest.slowed += u64::from(got_through && !limits.is_empty());
            self.honest_unanswered += u64::from(is_unanswered);
        }
        for (name, burst) in limits {
            let is_last = stopped_by.as_ref() == Some(&name);
            let limit = self.limits.entry(name).or_insert(Limit { burst, ..Limit::default() });
            match buyer.is_bot {
                true => _ = limit.bots_refused.insert(buyer.number),
                false if is_last => limit.honest.turned_away += 1,
                false => limit.honest.slowed += u64::from(got_through),
            }
        }
    }

    pub fn has_reached_the_sale(&self) -> bool {
        !self.is_anybody_shut_out && self.outcomes.keys().any(|code| is_sale_outcome(code))
    }

    pub fn with_status(&self, status: Status) -> impl Iterator<Item = &Reservation> {
        self.reservations.values().filter(move |reservation| reservation.status == status)
    }
}
