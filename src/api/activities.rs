//! An activity's status and readiness, and the clock by which it opens.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::domain::{Seq, Time};

#[derive(Deserialize)]
pub struct Status {
    pub id: String,
    pub title: String,
    pub state: String,
    pub halt: Option<HaltStatus>,
    pub opens_at: Time,
    pub closes_at: Option<Time>,
    pub currency: String,
    pub currency_decimals: Option<u8>,
    pub limit_per_buyer: Option<u64>,
    pub hold_seconds: u32,
    pub seq: Option<Seq>,
    pub items: Vec<Item>,
}

/// The counts are absent where `show_stock` hides them.
#[derive(Deserialize)]
pub struct Item {
    pub id: String,
    pub title: String,
    pub price: u64,
    pub stock: Option<u64>,
    pub available: Option<u64>,
    pub held: Option<u64>,
    pub sold: Option<u64>,
}

#[derive(Deserialize, Serialize, ToSchema)]
pub struct HaltStatus {
    /// The seq of the `halted` event. Pass it to `resume` as `halt`.
    pub seq: u64,
}

#[derive(Deserialize, Serialize, ToSchema)]
pub struct Readiness {
    /// Whether the activity is loaded in memory.
    pub actors: bool,
    /// Whether Redis has the activity's counts. `null` on a node with no Redis.
    pub mirror: Option<bool>,
    /// Whether the orders include every event in the log.
    pub projections: bool,
}

#[derive(Deserialize, Serialize, ToSchema)]
pub struct Clock {
    pub now: Time,
}
