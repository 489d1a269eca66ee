//! The request to erase a person and its answer, and the hashes that an erasure leaves of refs.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::domain::Text;

#[derive(Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ErasureRequest {
    /// The buyer's id, or the pseudonym that an earlier erasure left.
    pub buyer: Text,
}

#[derive(Default, Deserialize, Serialize, ToSchema)]
pub struct ErasureResult {
    /// The ids of the activities that the person was erased from by this request.
    pub erased: Vec<String>,
    /// The activities that still name them. Send the request again once the reason has passed.
    pub kept: Vec<Kept>,
}

#[derive(Deserialize, Serialize, ToSchema)]
pub struct Kept {
    pub activity: String,
    /// `live_hold`, `live_entry`, `money_owed`, `open_sale`, `halted`, `format_1` or `unavailable`.
    pub reason: String,
    /// The reason in words.
    pub detail: String,
}

/// The most refs in one [`Refs`].
pub const MOST_REFS: usize = 1_000;

#[derive(Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Refs {
    /// Up to 1,000 refs of payments or refunds.
    pub refs: Vec<Text>,
}

#[derive(Deserialize, Serialize, ToSchema)]
pub struct RefHashes {
    /// What an erased order has in place of each ref, in the same order.
    pub hashes: Vec<Text>,
}
