//! A draw's public record. It has everything needed to verify the order, and never a buyer's id.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::domain::{ItemId, Text, Time};

#[derive(Deserialize, Serialize, ToSchema)]
pub struct DrawRecord {
    /// The SHA-256 of the secret, public from the start.
    pub commitment: String,
    pub opens_at: Time,
    /// Whether the sale has closed.
    pub closed: bool,
    /// Null if the draw has no verified beacon, so that the shop could have steered it.
    pub beacon: Option<DrawBeacon>,
    /// Each move of the opening after the first entry.
    pub moves: Vec<DrawMove>,
    pub randomness_source: Option<Text>,
    /// The hash of the entries. Null until the activity opens.
    pub digest: Option<String>,
    /// The secret behind `commitment`. Null until the draw is made.
    pub secret: Option<String>,
    /// The round's signature, or the value that an admin gave for `randomness_source`.
    pub randomness: Option<Text>,
    /// How many entries are in the draw.
    pub count: usize,
    /// Whether an entry that came after the seal has been served. Such entries rank behind all of the draw's.
    #[serde(default)]
    pub served_late: bool,
    /// The entries, in the order of their arrival.
    pub entries: Vec<DrawEntry>,
    pub next_cursor: Option<String>,
}

#[derive(Deserialize, Serialize, ToSchema)]
pub struct DrawBeacon {
    /// `quicknet`, or `other` for a chain that the shop chose.
    pub name: String,
    pub chain_hash: String,
    pub public_key: String,
    /// When round 1 came, in seconds since the Unix epoch.
    pub genesis_time: u32,
    /// The seconds between rounds.
    pub period: u32,
    pub round: u64,
    /// When the round becomes public.
    pub round_at: Time,
    /// Null until the draw is made.
    pub signature: Option<Text>,
}

#[derive(Clone, PartialEq, Deserialize, Serialize, ToSchema)]
pub struct DrawMove {
    pub from: Time,
    pub to: Time,
    /// How many entries had been made.
    pub entries: usize,
}

#[derive(Deserialize, Serialize, ToSchema)]
pub struct DrawEntry {
    pub id: uuid::Uuid,
    pub rank: Option<u32>,
    /// `waiting`, `served`, `withdrawn` or `lost`.
    pub status: String,
    /// What became of a served entry's hold: `holding`, `paid`, `forfeited` or `refunded`. Otherwise null.
    pub outcome: Option<String>,
    /// Who ended an entry that is `withdrawn` or `forfeited`: `buyer`, also by not paying, or `shop`. Otherwise null.
    pub ended_by: Option<String>,
    /// Each item's quantity.
    pub lines: BTreeMap<ItemId, u64>,
}

#[derive(Deserialize, Serialize, ToSchema)]
pub struct DrawEvents {
    pub events: Vec<DrawEvent>,
}

#[derive(Deserialize, Serialize, ToSchema)]
pub struct DrawEvent {
    pub seq: u64,
    /// `created`, `edited`, `sealed` or `drawn`.
    #[serde(rename = "type")]
    pub kind: String,
    pub at: Time,
    /// Proves that the event is in the signed log. Null if the node signs nothing, and while the sale hides its stock.
    pub receipt: Option<String>,
}

/// What a draw's `beacon` means, for people to read.
pub fn describe_beacon(name: &str) -> &'static str {
    match name {
        "quicknet" => "drand's quicknet",
        "other" => "a chain that the shop chose, not drand's quicknet",
        _ => "no verified beacon, so the shop could steer the draw",
    }
}
