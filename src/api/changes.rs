//! The requests that change a running activity, and their answers.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::domain::{BuyerId, ItemId, Text};

#[derive(Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Reason {
    pub reason: Option<Text>,
}

#[derive(Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Resumption {
    /// To end a halt, give the `halt.seq` from the activity's status.
    pub halt: Option<u64>,
    pub reason: Option<Text>,
}

#[derive(Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Adjustment {
    pub item: ItemId,
    /// Units to add or, if negative, available units to withdraw.
    pub change: i64,
    pub reason: Option<Text>,
}

#[derive(Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ReleaseHolds {
    /// Only the holds with a line of this item. Default: all.
    pub item: Option<ItemId>,
    pub reason: Option<Text>,
}

#[derive(Deserialize, Serialize, ToSchema)]
pub struct HoldsReleased {
    pub released: u64,
}

#[derive(Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Blocks {
    pub buyers: Vec<BuyerId>,
    pub reason: Option<Text>,
    /// When blocking: whether to release these buyers' holds too. Default: false.
    pub release_holds: Option<bool>,
}

#[derive(Deserialize, Serialize, ToSchema)]
pub struct BlocksChanged {
    /// How many of the given buyers this call blocked or unblocked.
    pub changed: usize,
    /// How many holds were released.
    pub released: u64,
    /// How many buyers are blocked now.
    pub blocked: usize,
}
