//! The request to erase a person, and its answer.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::domain::BuyerId;

#[derive(Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ErasureRequest {
    pub buyer: BuyerId,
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
