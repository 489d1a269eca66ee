//! Replays a sale's log by the settings alone, and notes each kind of rule that an event broke.

use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;
use serde_json::Value;

use crate::tools::rehearse::settings::Settings;
use crate::tools::rehearse::tally::{Line, Reservation, Status};

#[derive(Deserialize)]
pub struct Event {
    pub seq: u64,
    #[serde(rename = "type")]
    pub kind: String,
    pub data: Subject,
}

/// What an event is about. Every field is empty in an event about the whole activity.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Subject {
    pub reservation: String,
    pub buyer: String,
    pub lines: Vec<Line>,
    /// The phase that begins, or in which the hold was made.
    pub phase: Option<String>,
    /// The queue entry's id in `entered`. In `reserved`, it is the entry that was served, if any.
    pub entry: Value,
}

#[derive(Default)]
pub struct Replay {
    pub reservations: HashMap<String, Reservation>,
    /// The ids of the phases, in the order in which they began.
    pub phases: Vec<String>,
    /// The units that are held or sold, by item.
    pub taken: BTreeMap<String, i64>,
    pub is_oversold: bool,
    pub is_over_a_quota: bool,
    pub is_out_of_turn: bool,
    /// Whether a hold named another phase than the one that had begun last, or had another price.
    pub is_out_of_phase: bool,
}

impl Replay {
    pub fn of(log: &[Event], settings: &Settings) -> Self {
        let mut replay = Self::default();
        for Event { kind, data, .. } in log {
            let (status, follows, sign) = match kind.as_str() {
                "reserved" => (Status::Held, None, 1),
                "confirmed" => (Status::Confirmed, Some(Status::Held), 0),
                "released" => (Status::Released, Some(Status::Held), -1),
                "expired" => (Status::Expired, Some(Status::Held), -1),
                "reinstated" => (Status::Held, Some(Status::Expired), 1),
                "phase_began" => {
                    replay.phases.extend(data.phase.clone());
                    continue;
                }
                _ => continue,
            };
            let Subject { reservation, buyer, lines, phase, .. } = data;
            let id = reservation.clone();
            let now = Reservation { id, buyer: buyer.clone(), status, lines: lines.clone(), phase: phase.clone() };
            let before = replay.reservations.insert(now.id.clone(), now);
            replay.is_out_of_turn |= before.map(|before| before.status) != follows;
            if follows.is_none() {
                let is_priced = lines.iter().all(|line| line.price == replay.price(&line.item, settings));
                replay.is_out_of_phase |= !is_priced || phase.as_ref() != replay.phases.last();
            }
            lines.iter().for_each(|line| replay.take(&line.item, sign * line.quantity as i64, settings));
        }
        replay
    }

    pub fn taken_of(&self, items: &[String]) -> i64 {
        items.iter().filter_map(|item| self.taken.get(item)).sum()
    }

    fn price(&self, item: &str, settings: &Settings) -> Option<u64> {
        let of_a_phase = settings.phases.iter().take(self.phases.len()).rev().find_map(|phase| phase.prices.get(item));
        of_a_phase.copied().or_else(|| Some(settings.items.iter().find(|it| it.id == item)?.price))
    }

    fn take(&mut self, id: &str, units: i64, settings: &Settings) {
        let taken = self.taken.entry(id.into()).or_default();
        *taken += units;
        let Some(item) = settings.items.iter().find(|item| item.id == id) else {
            self.is_oversold = true;
            return;
        };
        self.is_oversold |= *taken > settings.stock_after(item, self.phases.len()) as i64;
        self.is_over_a_quota |= settings.quotas_of(item).any(|quota| self.taken_of(&quota.items) > quota.size as i64);
    }
}
