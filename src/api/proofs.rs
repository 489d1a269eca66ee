//! The JSON of a consistency proof. Checkpoints and receipts are text.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Deserialize, Serialize, ToSchema)]
pub struct Consistency {
    pub from: u64,
    pub to: u64,
    /// The hashes of the RFC 6962 consistency proof, in base64.
    pub proof: Vec<String>,
}
