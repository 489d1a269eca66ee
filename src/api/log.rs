//! An activity's events, what is replayed from them, and the answers to a rebuild and a purge.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::activities::Status;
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

#[derive(Deserialize)]
pub struct PastStatus {
    pub at: Time,
    #[serde(flatten)]
    pub status: Status,
}

#[derive(Deserialize)]
pub struct Timeline {
    pub buyer: String,
    pub at: Time,
    pub status: Status,
    pub events: Vec<Event>,
    pub next_after: Option<Seq>,
    pub changes: Vec<TimelineChange>,
    pub more_changes_before: bool,
    pub more_changes_after: bool,
    pub note: String,
}

#[derive(Deserialize)]
pub struct TimelineChange {
    pub at: Time,
    pub seq: Option<Seq>,
    pub item: Option<String>,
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
