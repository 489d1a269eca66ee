//! Builds a buyer's timeline: their events, the activity's status at a time, and what changed around that time. It
//! takes one pass over the log, and keeps a bounded number of events and changes. It also answers, in a sentence,
//! why the buyer got nothing.

mod obstacles;
mod story;

use std::collections::VecDeque;

use self::obstacles::Obstacles;
use self::story::Story;
use super::history::{History, Moment};
use crate::api::activities::item_availability;
use crate::api::log::{Explanation, TimelineChange};
use crate::db::now;
use crate::domain::{ActivityId, Event, Inquiry, Invalid, PhaseId, PublicStatus, Rules, Seq, Shortage, State, Time};
use crate::events::Record;
use crate::failure::Failure;

const MOST_EVENTS: usize = 1_000;
/// The limit on the events' payloads. An event that blocks a list of buyers can be large.
const MOST_BYTES: usize = 2 << 20;
/// The most changes that are kept on each side of the requested time.
const MOST_CHANGES: usize = 20;
const MICROS_OF_A_SECOND: i64 = 1_000_000;

pub struct Timeline {
    pub moment: Moment,
    /// The buyer's first events, whether before or after the moment.
    pub records: Vec<Record>,
    pub more_records: bool,
    pub changes: Changes,
    pub answer: Explanation,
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

/// Observes a fold, and records the changes of state, phase and availability that a buyer could have seen.
#[derive(Default)]
struct Watch {
    changes: Changes,
    state: Option<(State, Option<PhaseId>)>,
    /// Each item's availability and each quota's shortage, after the last event.
    items: Vec<&'static str>,
    quotas: Vec<Option<Shortage>>,
    last: Option<Moment>,
    /// The activity's status at the requested time. It is set when the fold reaches a later event.
    then: Option<PublicStatus>,
}

impl Watch {
    fn see(&mut self, at: Time, snapshot: &PublicStatus) {
        self.wait_until(at);
        self.enter(&snapshot.rules, at, Some(snapshot.seq));
        let last = self.last.replace(Moment { at, snapshot: snapshot.clone() }).map(|last| last.snapshot);
        self.see_items(at, last.as_ref(), snapshot);
        if at > self.changes.around && self.then.is_none() {
            self.then = last;
        }
    }

    /// An item's availability takes a sum over its quotas, so it is worked out only if something that it depends on has
    /// changed. The first event changes nothing.
    fn see_items(&mut self, at: Time, last: Option<&PublicStatus>, snapshot: &PublicStatus) {
        let terms = &snapshot.rules.terms;
        let quotas = Vec::from_iter(snapshot.quotas().map(|(_, counts)| counts.shortage(1)));
        let comparable = last.filter(|last| last.terms_seq == snapshot.terms_seq && quotas == self.quotas);
        self.quotas = quotas;
        self.items.resize(terms.items.len(), "");
        for (index, (item, counts)) in terms.items.keys().zip(&snapshot.counts).enumerate() {
            if comparable.is_some_and(|last| last.counts[index].shortage(1) == counts.shortage(1)) {
                continue;
            }
            let became = item_availability(snapshot, index);
            if std::mem::replace(&mut self.items[index], became) != became && last.is_some() {
                let item = Some(item.to_string());
                let seq = Some(snapshot.seq);
                self.changes.note(TimelineChange { at, seq, item, phase: None, became: became.into() });
            }
        }
    }

    /// Records what the clock changes up to `until`: the opening, the closing, and the starts and ends of phases.
    fn wait_until(&mut self, until: Time) {
        let Some(Moment { at: since, snapshot }) = &self.last else { return };
        let rules = snapshot.rules.clone();
        let of_phases = rules.terms.phases.iter().flat_map(|phase| [Some(phase.starts_at), phase.ends_at]);
        let edges = of_phases.chain([Some(rules.terms.opens_at), rules.terms.closes_at]).flatten();
        let mut passed = Vec::from_iter(edges.filter(|edge| since < edge && *edge <= until));
        passed.sort_unstable();
        for at in passed {
            self.enter(&rules, at, None);
        }
    }

    fn enter(&mut self, rules: &Rules, at: Time, seq: Option<Seq>) {
        let state = rules.state(at);
        let phase = rules.terms.phase_at(at).filter(|_| !rules.is_closed(at)).map(|phase| &phase.id);
        if self.state.as_ref().is_none_or(|(was, was_in)| (*was, was_in.as_ref()) != (state, phase)) {
            self.state = Some((state, phase.cloned()));
            let phase = phase.map(ToString::to_string);
            self.changes.note(TimelineChange { at, seq, item: None, phase, became: state.name().into() });
        }
    }
}

impl History {
    /// The buyer's timeline around `asked`, or around now if there is none. The answer takes a time with no fraction
    /// for its whole second, since a rush can be over within one.
    pub async fn timeline(
        &self,
        activity: &ActivityId,
        inquiry: &Inquiry,
        asked: Option<Time>,
    ) -> Result<Timeline, Failure> {
        let asked_at = now();
        let head = self.ownership.head(activity).await?;
        let start = asked.unwrap_or(asked_at);
        let is_whole = asked.is_some() && start.0 % MICROS_OF_A_SECOND == 0;
        let period = [start, if is_whole { Time(start.0 + MICROS_OF_A_SECOND - 1) } else { start }];
        let at = if asked.is_some() { self.check_past(&head, period).await? } else { start };
        let mut story = Story::new(inquiry, asked.map(|_| period));
        let mut obstacles = Obstacles::new(inquiry, period);
        let mut watch = Watch { changes: Changes { around: at, ..Changes::default() }, ..Watch::default() };
        let mut records = Vec::new();
        let mut more_records = false;
        let mut bytes = 0;
        let visit = |record: &Record, at: Time, event: &Event, snapshot: &PublicStatus| {
            if let Some(before) = &watch.last {
                obstacles.judge(&before.snapshot, before.at, at);
            }
            obstacles.count(event);
            story.apply(event, at, snapshot);
            watch.see(at, snapshot);
            if event.is_about(&inquiry.buyer) {
                if records.len() < MOST_EVENTS && bytes < MOST_BYTES {
                    bytes += record.size();
                    records.push(record.clone());
                } else {
                    more_records = true;
                }
            }
        };
        let end = self.fold(head, |_, _| false, visit).await?;
        if let Some(item) = inquiry.item.as_ref().filter(|&item| !end.snapshot.rules.terms.items.contains_key(item)) {
            return Err(Failure::Refused(Invalid::new("item", format!("this activity has no item {item}")).into()));
        }
        obstacles.judge(&end.snapshot, watch.last.as_ref().map_or(end.at, |last| last.at), Time(i64::MAX));
        let answer = story.explain(&end.snapshot, asked_at).unwrap_or_else(|| match asked {
            Some(_) => obstacles.explain(story.at_any_time()),
            None => obstacles.explain_present(),
        });
        watch.wait_until(asked_at.max(at));
        let moment = Moment { at, snapshot: watch.then.unwrap_or(end.snapshot) };
        Ok(Timeline { moment, records, more_records, changes: watch.changes, answer })
    }
}

fn answer(code: &str, sentence: String, at: Option<Time>) -> Explanation {
    Explanation { code: code.to_owned(), sentence, at }
}
