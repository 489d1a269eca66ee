//! One event of the log, and the one JSON form that every reader is given.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use chrono::{DateTime, Utc};
use compact_str::CompactString;
use serde::Serialize;
use sqlx::postgres::PgRow;
use sqlx::{FromRow, Row};

use super::schema::stored::Data;
use super::{Corruption, Hash};
use crate::domain::{ActivityId, Event, Seq, Time};

#[derive(Clone, Debug)]
pub struct Record {
    pub seq: Seq,
    pub at: Time,
    pub kind: CompactString,
    pub version: i16,
    pub payload: Bytes,
    pub hash: Hash,
}

#[derive(Serialize)]
pub struct RecordJson<'a> {
    activity: &'a str,
    seq: Seq,
    at: Time,
    #[serde(rename = "type")]
    kind: &'a str,
    hash: String,
    data: Data<'a>,
}

/// A line of an export: the event, and the stored bytes that its hash covers.
#[derive(Serialize)]
struct ExportLine<'a> {
    #[serde(flatten)]
    event: RecordJson<'a>,
    version: i16,
    payload: String,
}

impl Record {
    pub fn data(&self) -> Result<Data<'_>, Corruption> {
        Data::decode(&self.kind, self.version, &self.payload).map_err(|cause| Corruption::at(self.seq, cause))
    }

    pub fn event(&self) -> Result<Event, Corruption> {
        self.data()?.try_into().map_err(|cause: String| Corruption::at(self.seq, cause))
    }

    pub fn json<'a>(&'a self, activity: &'a ActivityId) -> Result<RecordJson<'a>, Corruption> {
        let Self { seq, at, .. } = *self;
        Ok(RecordJson { activity, seq, at, kind: &self.kind, hash: hex::encode(self.hash), data: self.data()? })
    }

    pub fn export_line<'a>(&'a self, activity: &'a ActivityId) -> Result<impl Serialize + 'a, Corruption> {
        let payload = BASE64_STANDARD.encode(&self.payload);
        Ok(ExportLine { event: self.json(activity)?, version: self.version, payload })
    }

    pub(super) fn expect_seq(&self, seq: Seq) -> Result<(), Corruption> {
        match self.seq == seq {
            true => Ok(()),
            false => Err(Corruption::at(seq, format!("it is missing, and seq {} was found instead", self.seq))),
        }
    }
}

/// Reads `seq, at, type, version, payload, hash`, by position.
impl FromRow<'_, PgRow> for Record {
    fn from_row(row: &PgRow) -> sqlx::Result<Self> {
        Ok(Self {
            seq: row.try_get::<i64, _>(0)? as Seq,
            at: row.try_get::<DateTime<Utc>, _>(1)?.into(),
            kind: row.try_get::<&str, _>(2)?.into(),
            version: row.try_get(3)?,
            payload: Bytes::copy_from_slice(row.try_get(4)?),
            // A hash of the wrong length becomes zeros, so that the chain check fails and names the seq.
            hash: row.try_get::<&[u8], _>(5)?.try_into().unwrap_or_default(),
        })
    }
}
