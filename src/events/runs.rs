//! The rows of the log's table. Each holds a run of one commit's events: [`pack`] makes them, and [`Unpacker`] turns
//! them back into events.

use bytes::Bytes;
use chrono::{DateTime, Utc};
use compact_str::CompactString;
use sqlx::error::BoxDynError;
use sqlx::postgres::{PgHasArrayType, PgRow, PgTypeInfo, PgValueRef};
use sqlx::{Decode, Postgres, Row, Type};

use super::schema::stored::Data;
use super::{Chain, Corruption, Hash, LogError, Record};
use crate::domain::{Event, Seq, Time};

/// The most events in a row. Queries rely on it to find a range of seqs in the primary key, so it can never grow
/// without a migration.
pub(super) const LONGEST: usize = 64;
/// The most bytes of events in a row, so that it fits in one page of the table. A larger event has a row to itself.
const ROOM: usize = 7_900;
/// What an event takes besides its type and payload: its hash, version and end, and its type's length and padding.
const OVERHEAD: usize = size_of::<Hash>() + 2 + 4 + 7;

/// A row to be written.
pub(super) struct Run {
    pub first_seq: i64,
    pub last_seq: i64,
    /// Separated by spaces.
    pub kinds: String,
    pub versions: Vec<i16>,
    pub ends: Vec<i32>,
    pub payloads: Vec<u8>,
    pub hashes: Vec<u8>,
}

impl Run {
    fn starting_at(seq: Seq, events: usize) -> Self {
        Self {
            first_seq: seq as i64,
            last_seq: seq as i64 - 1,
            kinds: String::with_capacity(events * 12),
            versions: Vec::with_capacity(events),
            ends: Vec::with_capacity(events),
            payloads: Vec::with_capacity(events * 120),
            hashes: Vec::with_capacity(events * size_of::<Hash>()),
        }
    }

    fn has_room_for(&self, kind: &str, payload: &[u8]) -> bool {
        let events = self.ends.len() + 1;
        let bytes = self.kinds.len() + kind.len() + self.payloads.len() + payload.len() + events * OVERHEAD;
        events <= LONGEST && bytes <= ROOM
    }

    fn push(&mut self, kind: &str, version: i16, payload: &[u8], hash: &Hash) {
        if !self.kinds.is_empty() {
            self.kinds.push(' ');
        }
        self.last_seq += 1;
        self.kinds.push_str(kind);
        self.versions.push(version);
        self.payloads.extend_from_slice(payload);
        self.ends.push(self.payloads.len() as i32);
        self.hashes.extend_from_slice(hash);
    }
}

/// Adds `events` to the chain, and cuts them into rows.
pub(super) fn pack(chain: &mut Chain, events: &[Event], at: Time) -> Vec<Run> {
    let mut runs: Vec<Run> = Vec::new();
    let mut payload = Vec::new();
    for (done, event) in events.iter().enumerate() {
        payload.clear();
        let (kind, version) = Data::from(event).encode_into(&mut payload);
        let hash = chain.extend(at, kind, version, &payload);
        if !runs.last().is_some_and(|run| run.has_room_for(kind, &payload)) {
            runs.push(Run::starting_at(chain.seq, LONGEST.min(events.len() - done)));
        }
        runs.last_mut().expect("there is a run with room").push(kind, version, &payload, &hash);
    }
    runs
}

/// Selects what an [`Unpacker`] reads.
macro_rules! select_runs {
    ($($rest:expr),+) => {
        concat!("SELECT first_seq, last_seq, at, types, versions, ends, payloads, hashes FROM ", $($rest),+)
    };
}
pub(super) use select_runs;

/// The rows of stream `$1` that hold the seqs after `$2`, up to and including `$3`.
macro_rules! runs_in_range {
    () => {
        "doorbuster.commits WHERE stream = $1 AND last_seq > $2 AND last_seq < $3 + 64 AND first_seq <= $3"
    };
}
pub(super) use runs_in_range;

/// Those of [`runs_in_range`] that meet a further condition, as far as the row that brings their payloads to `$4`
/// bytes. Postgres knows a value's length without reading it.
macro_rules! page_of_runs {
    ($condition:literal) => {
        $crate::events::runs::select_runs!(
            "(SELECT *, sum(octet_length(payloads)) OVER (ORDER BY last_seq ROWS UNBOUNDED PRECEDING) AS bytes FROM ",
            $crate::events::runs::runs_in_range!(),
            $condition,
            ") AS runs WHERE bytes - octet_length(payloads) < $4 ORDER BY last_seq"
        )
    };
}
pub(super) use page_of_runs;

/// Takes one stream's rows in order, and keeps their events that lie in a range of seqs.
pub(super) struct Unpacker {
    first: i64,
    last: i64,
    /// The last seq of the latest row.
    reached: Option<i64>,
    /// The payload bytes of the rows so far, in the range or not.
    pub bytes: usize,
}

impl Unpacker {
    pub fn between(first: i64, last: i64) -> Self {
        Self { first, last, reached: None, bytes: 0 }
    }

    /// Adds the row's events to `records`. It refuses a row that is malformed or overlaps the one before, and leaves
    /// gaps to the caller.
    pub fn unpack(&mut self, row: &PgRow, records: &mut Vec<Record>) -> Result<(), LogError> {
        let first_seq: i64 = row.try_get(0)?;
        let last_seq: i64 = row.try_get(1)?;
        let damaged = |cause: &str| Corruption::at(first_seq.max(1) as Seq, cause);
        if self.reached.replace(last_seq).is_some_and(|reached| first_seq <= reached) {
            return Err(damaged("two rows hold it").into());
        }
        let at = row.try_get::<DateTime<Utc>, _>(2)?.into();
        let malformed = |_| damaged("its row has a malformed array");
        let kinds: Vec<Kind> = row.try_get(3).map_err(malformed)?;
        let versions: Vec<i16> = row.try_get(4).map_err(malformed)?;
        let ends: Vec<i32> = row.try_get(5).map_err(malformed)?;
        let payloads = Bytes::copy_from_slice(row.try_get(6)?);
        let (hashes, rest) = row.try_get::<&[u8], _>(7)?.as_chunks();

        let count = kinds.len();
        if !(1..=LONGEST).contains(&count)
            || last_seq.checked_sub(first_seq) != Some(count as i64 - 1)
            || [versions.len(), ends.len(), hashes.len(), rest.len()] != [count, count, count, 0]
        {
            return Err(damaged("its row does not have one type, version, payload and hash for each seq").into());
        }
        if ends[0] < 0 || !ends.is_sorted() || ends[count - 1] as usize != payloads.len() {
            return Err(damaged("the ends of its row's payloads do not fit their bytes").into());
        }
        self.bytes += payloads.len();
        let mut start = 0;
        for (index, Kind(kind)) in kinds.into_iter().enumerate() {
            let seq = first_seq + index as i64;
            let end = ends[index] as usize;
            if (self.first..=self.last).contains(&seq) {
                let payload = payloads.slice(start..end);
                records.push(Record {
                    seq: seq as Seq,
                    at,
                    kind,
                    version: versions[index],
                    payload,
                    hash: hashes[index],
                });
            }
            start = end;
        }
        Ok(())
    }
}

/// An event's type, decoded with no allocation.
struct Kind(CompactString);

impl Type<Postgres> for Kind {
    fn type_info() -> PgTypeInfo {
        <&str as Type<Postgres>>::type_info()
    }
}

impl PgHasArrayType for Kind {
    fn array_type_info() -> PgTypeInfo {
        <&str>::array_type_info()
    }
}

impl Decode<'_, Postgres> for Kind {
    fn decode(value: PgValueRef<'_>) -> Result<Self, BoxDynError> {
        Ok(Self(value.as_str()?.into()))
    }
}
