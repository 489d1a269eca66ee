//! One event of the log, and the one JSON form that every reader is given.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use chrono::{DateTime, Utc};
use compact_str::CompactString;
use serde::Serialize;
use sqlx::postgres::PgRow;
use sqlx::{FromRow, Row};

use super::schema::personal::Fields;
use super::schema::stored::{BlocksV2, Data, PersonalV2};
use super::{Corruption, Hash};
use crate::domain::{ActivityId, Event, Seq, Time};

#[derive(Clone, Debug)]
pub struct Record {
    pub seq: Seq,
    pub at: Time,
    pub kind: CompactString,
    pub version: i16,
    /// The public part, which the hash covers.
    pub payload: Bytes,
    /// The [personal parts](super::schema::personal).
    pub personal: Bytes,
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
    #[serde(skip_serializing_if = "String::is_empty")]
    personal: String,
}

impl Record {
    pub fn data(&self) -> Result<Data<'_>, Corruption> {
        self.data_observing(|_, _| {})
    }

    /// See [`Data::join`].
    pub fn data_observing<'a>(
        &'a self,
        observe: impl FnMut(&Fields<'_, 'a>, Option<&PersonalV2<'a>>),
    ) -> Result<Data<'a>, Corruption> {
        let joined = Data::join(&self.kind, self.version, &self.payload, &self.personal, observe);
        joined.map_err(|cause| Corruption::at(self.seq, cause))
    }

    pub fn event(&self) -> Result<Event, Corruption> {
        self.convert(self.data()?)
    }

    pub(super) fn convert(&self, data: Data) -> Result<Event, Corruption> {
        data.try_into().map_err(|cause: String| Corruption::at(self.seq, cause))
    }

    /// Whether any people in it are named only in personal parts. Format 1 had none, and hashed their ids with the rest.
    /// For `created`, it also says whether the activity's reservation ids hide their buyers.
    pub fn is_separable(&self) -> bool {
        self.version > 1
    }

    /// The event as a stranger may see it.
    pub fn public(self) -> Self {
        Self { personal: Bytes::new(), ..self }
    }

    pub fn size(&self) -> usize {
        self.payload.len() + self.personal.len()
    }

    pub fn json<'a>(&'a self, activity: &'a ActivityId) -> Result<RecordJson<'a>, Corruption> {
        let Self { seq, at, .. } = *self;
        Ok(RecordJson { activity, seq, at, kind: &self.kind, hash: hex::encode(self.hash), data: self.data()? })
    }

    pub fn export_line<'a>(&'a self, activity: &'a ActivityId) -> Result<impl Serialize + 'a, Corruption> {
        let payload = BASE64_STANDARD.encode(&self.payload);
        let personal = BASE64_STANDARD.encode(&self.personal);
        Ok(ExportLine { event: self.json(activity)?, version: self.version, payload, personal })
    }

    /// Like [`Self::json`], but an event that lists several people has only `buyer`.
    pub fn json_about<'a>(&'a self, activity: &'a ActivityId, buyer: &str) -> Result<RecordJson<'a>, Corruption> {
        let mut json = self.json(activity)?;
        match &mut json.data {
            Data::BlockedV1(blocks)
            | Data::UnblockedV1(blocks)
            | Data::Blocked(BlocksV2 { blocks, .. })
            | Data::Unblocked(BlocksV2 { blocks, .. }) => blocks.buyers.retain(|listed| *listed == buyer),
            Data::CarriedOver(carried) => {
                carried.buyers.retain(|it| it.buyer == buyer);
                carried.identities.retain(|it| it.buyer == buyer);
            }
            _ => {}
        }
        Ok(json)
    }

    pub(super) fn expect_seq(&self, seq: Seq) -> Result<(), Corruption> {
        match self.seq == seq {
            true => Ok(()),
            false => Err(Corruption::at(seq, format!("it is missing, and seq {} was found instead", self.seq))),
        }
    }
}

/// Reads `seq, at, type, version, payload, hash, personal`, by position.
impl FromRow<'_, PgRow> for Record {
    fn from_row(row: &PgRow) -> sqlx::Result<Self> {
        Ok(Self {
            seq: row.try_get::<i64, _>(0)? as Seq,
            at: row.try_get::<DateTime<Utc>, _>(1)?.into(),
            kind: row.try_get::<&str, _>(2)?.into(),
            version: row.try_get(3)?,
            payload: Bytes::copy_from_slice(row.try_get(4)?),
            personal: Bytes::copy_from_slice(row.try_get(6)?),
            // A hash of the wrong length becomes zeros, so that the chain check fails and names the seq.
            hash: row.try_get::<&[u8], _>(5)?.try_into().unwrap_or_default(),
        })
    }
}
