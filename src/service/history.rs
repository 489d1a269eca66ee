//! Replays an activity's past by folding its log from the first event, and verifies the hash chain as it reads. No
//! actor is involved, so any node can answer for any activity.

use std::sync::Arc;

use crate::cluster::Ownership;
use crate::db::now;
use crate::domain::{ActivityId, Event, Invalid, PublicStatus, Seq, Time};
use crate::events::{Corruption, Head, Log, LogError, Record};
use crate::failure::Failure;

/// A point in a stream. An event that is exactly at it counts as having happened.
#[derive(Clone, Copy)]
pub enum Point {
    Seq(Seq),
    Time(Time),
}

/// An activity's rules and counts at a time. The time also determines whether it is open.
pub struct Moment {
    pub at: Time,
    pub snapshot: PublicStatus,
}

pub struct History {
    pub log: Log,
    pub ownership: Arc<Ownership>,
}

impl History {
    /// Replays the log up to `point`, or up to now if there is none.
    pub async fn replay(&self, activity: &ActivityId, point: Option<Point>) -> Result<Moment, Failure> {
        let head = self.ownership.head(activity).await?;
        let (last, until) = match point {
            None => (head.seq, None),
            Some(Point::Time(at)) => (head.seq, Some(self.check_past(&head, [at, at]).await?)),
            Some(Point::Seq(seq)) if (1..=head.seq).contains(&seq) => (seq, None),
            Some(Point::Seq(_)) => {
                return Err(invalid("at_seq", format!("must be from 1, the creation, to {}, the head", head.seq)));
            }
        };
        let is_later = |seq: Seq, at: Time| seq > last || until.is_some_and(|until| at > until);
        let Moment { at, snapshot } = self.fold(head, is_later, |_, _, _, _| {}).await?;
        let at = if point.is_none() { at.max(now()) } else { until.unwrap_or(at) };
        Ok(Moment { at, snapshot })
    }

    /// Refuses a period that ends before the activity was created, or starts in the future. Returns its first moment in
    /// the activity.
    pub(super) async fn check_past(&self, head: &Head, [at, end]: [Time; 2]) -> Result<Time, Failure> {
        let created = self.log.read(&head.stream, 0, 1).await?.remove(0).at;
        let now = now();
        if end < created {
            Err(invalid("at", format!("is before the activity was created, at {created}")))
        } else if at > now {
            Err(invalid("at", format!("is in the future: it is now {now}")))
        } else {
            Ok(at.max(created))
        }
    }

    /// Folds the first event, and then the others until one `is_later`. `visit` receives each event with the state
    /// after it. Both are given the time at which the event [took effect](took_effect).
    pub(super) async fn fold(
        &self,
        head: Head,
        is_later: impl Fn(Seq, Time) -> bool,
        mut visit: impl FnMut(&Record, Time, &Event, &PublicStatus),
    ) -> Result<Moment, LogError> {
        let mut folded: Option<Moment> = None;
        let mut effective_at = Time::default();
        let mut reader = self.log.reader(head);
        'pages: while let Some(page) = reader.next_page().await? {
            for record in &page {
                effective_at = folded.as_ref().map_or(record.at, |it| took_effect(record, &it.snapshot, effective_at));
                if folded.is_some() && is_later(record.seq, effective_at) {
                    break 'pages;
                }
                let event = record.event()?;
                let snapshot = match folded {
                    None => PublicStatus::created(&event),
                    Some(Moment { mut snapshot, .. }) => snapshot.apply(&event).map(|()| snapshot),
                };
                let snapshot = snapshot.map_err(|broken| Corruption::at(record.seq, broken))?;
                visit(record, effective_at, &event, &snapshot);
                folded = Some(Moment { at: record.at, snapshot });
            }
        }
        Ok(folded.ok_or_else(|| Corruption::at(1, "it is missing"))?)
    }
}

/// When an event took effect, given the status `before` it and the time `since` which that had held. A phase is logged
/// after its start, and long after if the node was down, but no request is decided in between. So it counts from its
/// start.
fn took_effect(record: &Record, before: &PublicStatus, since: Time) -> Time {
    match before.rules.next_phase_at() {
        Some(starts_at) if record.kind == "phase_began" => starts_at.max(since).min(record.at),
        _ => record.at,
    }
}

fn invalid(field: &str, problem: String) -> Failure {
    Failure::Refused(Invalid::new(field, problem).into())
}
