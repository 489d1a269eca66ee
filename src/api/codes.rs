//! Imports of unit codes and of access codes.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::domain::{PhaseId, Text};

/// The most codes in one request.
pub const LARGEST_IMPORT: usize = 50_000;

#[derive(Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewCodes {
    /// Up to 50,000. Spaces around a code are dropped.
    pub codes: Vec<Text>,
    /// The phase at whose start the units come. Default: they come now.
    pub phase: Option<PhaseId>,
    pub reason: Option<Text>,
}

#[derive(Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewAccessCodes {
    /// Up to 50,000. Case and the spaces around a code make no difference.
    pub codes: Vec<Text>,
    /// How many holds, orders and waiting entries each code may have at a time. Default: 1.
    pub uses: Option<u32>,
    /// The tier of a request that has one of the codes.
    pub tier: Text,
    pub reason: Option<Text>,
}

#[derive(Deserialize, Serialize, ToSchema)]
pub struct CodesAdded {
    /// How many of the codes were new.
    pub added: usize,
}
