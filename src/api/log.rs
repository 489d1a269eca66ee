//! An activity's events, what is replayed from them, and the answers to a rebuild and a purge.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::activities::ActivityStatus;
use crate::domain::{Seq, Time};

#[derive(Deserialize)]
pub struct Event {
    pub seq: Seq,
    pub at: Time,
    #[serde(rename = "type")]
    pub kind: String,
    /// Its fields depend on the type, and a newer node may have more types.
    #[serde(default)]
    pub data: Value,
}

/// A message in a live stream that tells of damaged or lost events.
#[derive(Deserialize)]
pub struct Notice {
    pub detail: String,
}

#[derive(Deserialize, Serialize, ToSchema)]
pub struct PastStatus<'a> {
    /// The time at which `state` is evaluated. With `at_seq`, it is the time of that event.
    pub at: Time,
    #[serde(flatten)]
    pub status: ActivityStatus<'a>,
}

/// A timeline as a client reads it. The server writes the events straight from the log's records.
pub type Timeline = BuyerTimeline<'static>;

#[derive(Deserialize, Serialize, ToSchema)]
#[schema(bound = "")]
pub struct BuyerTimeline<'a, E = Event> {
    pub buyer: String,
    pub answer: Explanation,
    pub at: Time,
    /// The activity's status at `at`.
    pub status: ActivityStatus<'a>,
    /// The buyer's first 1,000 events, or fewer if they are large, from before and after `at`.
    #[schema(value_type = Vec<Object>)]
    pub events: Vec<E>,
    /// If the buyer has more events, pass this as `after` to the events route to read them.
    pub next_after: Option<u64>,
    /// Changes of state, phase and availability, in order: the last 20 up to `at`, and the first 20 after it.
    pub changes: Vec<TimelineChange>,
    pub more_changes_before: bool,
    pub more_changes_after: bool,
    pub note: String,
}

/// Why a buyer got nothing, or what they got.
#[derive(Clone, Deserialize, Serialize, ToSchema)]
pub struct Explanation {
    /// The error code that they would have got, or one of `held`, `bought`, `expired`, `paid_late`, `released`, `refunded`,
    /// `in_line`, `not_drawn`, `not_drawn_yet`, `entry_withdrawn`, `not_entered` and `no_attempt`.
    pub code: String,
    pub sentence: String,
    /// When what the sentence tells of happened, if that was at one time.
    pub at: Option<Time>,
}

#[derive(Deserialize, Serialize, ToSchema)]
pub struct TimelineChange {
    pub at: Time,
    /// The event that made the change. Null if the clock made it: an opening, a closing, or a phase's start or end.
    pub seq: Option<u64>,
    /// The item that changed. Null if the activity's state or phase changed.
    pub item: Option<String>,
    /// The phase that the activity is in from then on. Left out if there is none, and for an item's change.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phase: Option<String>,
    /// The activity's new `state`, or the item's new `availability`.
    pub became: String,
}

#[derive(Deserialize, Serialize, ToSchema)]
pub struct Rebuilt {
    pub id: String,
    /// The seq that the rebuilt projections have reached.
    pub seq: u64,
}

#[derive(Deserialize, Serialize, ToSchema)]
pub struct Purged {
    pub id: String,
    /// The seq of the last event before the purge.
    pub seq: u64,
    pub hash: String,
}
