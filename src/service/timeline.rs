//! Builds a buyer's timeline: their events, the activity's status at a time, and what changed around that time. It
//! takes one pass over the log, and keeps a bounded number of events and changes.

use std::collections::VecDeque;

use super::history::{History, Moment};
use crate::api::activities::availability;
use crate::api::log::TimelineChange;
use crate::db::now;
use crate::domain::{ActivityId, BuyerId, Event, PublicStatus, Seq, State, Time};
use crate::events::Record;
use crate::failure::Failure;

const MOST_EVENTS: usize = 1_000;
/// The limit on the events' payloads. An event that blocks a list of buyers can be large.
const MOST_BYTES: usize = 2 << 20;
/// The most changes that are kept on each side of the requested time.
const MOST_CHANGES: usize = 20;

pub struct Timeline {
    pub moment: Moment,
    /// The buyer's first events, whether before or after the moment.
    pub records: Vec<Record>,
    pub more_records: bool,
    pub changes: Changes,
}

/// The changes nearest to a time.
#[derive(Default)]
pub struct Changes {
    around: Time,
    /// The changes before the time, or exactly at it.
    pub before: VecDeque<TimelineChange>,
    pub after: Vec<TimelineChange>,
    pub more_before: bool,
    pub more_after: bool,
}

impl Changes {
    fn note(&mut self, change: TimelineChange) {
        if change.at <= self.around {
            self.before.push_back(change);
            if self.before.len() > MOST_CHANGES {
                self.before.pop_front();
                self.more_before = true;
            }
        } else if self.after.len() < MOST_CHANGES {
            self.after.push(change);
        } else {
            self.more_after = true;
        }
    }
}

/// Observes a fold, and records the changes of state and availability that a buyer could have seen.
#[derive(Default)]
struct Watch {
    changes: Changes,
    state: Option<State>,
    last: Option<Moment>,
    /// The activity's status at the requested time. It is set when the fold reaches a later event.
    then: Option<PublicStatus>,
}

impl Watch {
    fn see(&mut self, at: Time, snapshot: &PublicStatus) {
        self.wait_until(at);
        let seq = Some(snapshot.seq);
        self.enter(snapshot.rules.state(at), at, seq);
        let Some(last) = self.last.replace(Moment { at, snapshot: snapshot.clone() }) else { return };
        let items = snapshot.rules.terms.items.keys().zip(&snapshot.counts);
        for (index, (item, counts)) in items.enumerate() {
            let shortage = counts.shortage(1);
            if last.snapshot.counts.get(index).is_none_or(|before| before.shortage(1) != shortage) {
                let became = availability(shortage).into();
                self.changes.note(TimelineChange { at, seq, item: Some(item.to_string()), became });
            }
        }
        if at > self.changes.around {
            self.then.get_or_insert(last.snapshot);
        }
    }

    /// Records a scheduled opening or closing up to `until`. Neither has an event in the log.
    fn wait_until(&mut self, until: Time) {
        let Some(Moment { at: since, snapshot }) = &self.last else { return };
        let rules = &snapshot.rules;
        let passed = [Some(rules.terms.opens_at), rules.terms.closes_at]
            .map(|edge| edge.filter(|edge| since < edge && *edge <= until).map(|edge| (rules.state(edge), edge)));
        for (state, at) in passed.into_iter().flatten() {
            self.enter(state, at, None);
        }
    }

    fn enter(&mut self, state: State, at: Time, seq: Option<Seq>) {
        if self.state.replace(state) != Some(state) {
            self.changes.note(TimelineChange { at, seq, item: None, became: state.name().into() });
        }
    }
}

impl History {
    /// The buyer's timeline around `at`, or around now if there is none.
    pub async fn timeline(
        &self,
        activity: &ActivityId,
        buyer: &BuyerId,
        at: Option<Time>,
    ) -> Result<Timeline, Failure> {
        let asked_at = now();
        let head = self.ownership.head(activity).await?;
        let at = match at {
            Some(at) => self.check_past(&head, at).await?,
            None => asked_at,
        };
        let mut watch = Watch { changes: Changes { around: at, ..Changes::default() }, ..Watch::default() };
        let mut records = Vec::new();
        let mut more_records = false;
        let mut bytes = 0;
        let visit = |record: &Record, event: &Event, snapshot: &PublicStatus| {
            watch.see(record.at, snapshot);
            if event.is_about(buyer) {
                if records.len() < MOST_EVENTS && bytes < MOST_BYTES {
                    bytes += record.payload.len();
                    records.push(record.clone());
                } else {
                    more_records = true;
                }
            }
        };
        let end = self.fold(head, |_| false, visit).await?;
        watch.wait_until(asked_at.max(at));
        let moment = Moment { at, snapshot: watch.then.unwrap_or(end.snapshot) };
        Ok(Timeline { moment, records, more_records, changes: watch.changes })
    }
}
