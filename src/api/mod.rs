//! The JSON of the HTTP interface, by resource, and the client that reads it. The server uses the types that derive
//! `ToSchema` too; the others hold only what a client reads. No answer's type rejects an unknown field, so a client
//! can read a newer node.

pub mod activities;
pub mod changes;
mod client;
pub mod codes;
pub mod draw;
pub mod erasures;
pub mod log;
pub mod proofs;
pub mod report;

use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

pub use self::client::{Client, READ_TIMEOUT, Refused, http_url, printable};
use crate::domain::Seq;

/// The media type of an .xlsx file.
pub const WORKBOOK: &str = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet";

/// One page from a route that lists by cursor. Each route has its own name for the list.
#[derive(Deserialize)]
pub struct Page<T> {
    #[serde(rename = "activities", alias = "orders", alias = "reservations", alias = "per_second")]
    pub elements: Vec<T>,
    pub next_cursor: Option<String>,
}

/// One page of an activity's log, which is listed by seq.
#[derive(Deserialize)]
pub struct EventPage<T> {
    pub events: Vec<T>,
    pub head: Seq,
    pub next_after: Option<Seq>,
}

/// An answer together with its JSON. It serializes as the node wrote it, including the fields that `T` lacks.
#[derive(Serialize)]
#[serde(transparent)]
pub struct Raw<T> {
    pub json: Box<RawValue>,
    #[serde(skip)]
    pub value: T,
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Raw<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Box::<RawValue>::deserialize(deserializer)?;
        Ok(Self { value: serde_json::from_str(json.get()).map_err(D::Error::custom)?, json })
    }
}
