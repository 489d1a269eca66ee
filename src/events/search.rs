//! Finds a stream's events by type, buyer or reservation without an index. Postgres scans a bounded range of seqs for
//! payloads that contain the id, and each candidate is then decoded and checked. A gap in the searched range is an
//! error.

use super::log::{PAGE_BYTES, payload_bytes};
use super::{Corruption, Head, Log, LogError, Record, Stream};
use crate::domain::{BuyerId, Event, ReservationId, Seq};

/// The most events that one statement scans.
const RANGE: Seq = 10_000;
/// The most events that one search scans, however few of them match.
const MOST_SCANNED: Seq = 200_000;
/// A short buyer id occurs in many payloads by chance, so even a small page asks for this many candidates at a time.
const FEWEST_CANDIDATES: usize = 500;
/// An event feed keeps its batch in memory until its client has read it, so a batch is smaller than a page.
const BATCH_BYTES: usize = 256 << 10;

/// An event must meet every condition that is given.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub kind: Option<&'static str>,
    pub buyer: Option<BuyerId>,
    pub reservation: Option<ReservationId>,
}

pub struct Found {
    pub records: Vec<Record>,
    /// Every match up to and with this seq is in `records`.
    pub reached: Seq,
}

impl Event {
    /// Whether the event concerns `buyer`. An event type that names buyers must store their ids as plain text, or the
    /// scan in Postgres would miss it.
    pub fn is_about(&self, buyer: &BuyerId) -> bool {
        match self {
            Self::Blocked { buyers, .. } | Self::Unblocked { buyers, .. } => buyers.contains(buyer),
            _ => self.buyer() == Some(buyer),
        }
    }
}

impl Filter {
    fn is_empty(&self) -> bool {
        self.kind.is_none() && self.buyer.is_none() && self.reservation.is_none()
    }

    /// Whether a candidate really matches. Postgres has already checked its type.
    fn confirms(&self, candidate: &Record) -> Result<bool, Corruption> {
        let event = candidate.event()?;
        Ok(self.buyer.as_ref().is_none_or(|buyer| event.is_about(buyer))
            && self.reservation.is_none_or(|id| event.hold().is_some_and(|hold| hold.id == id)))
    }
}

/// The limits on a result. It ends with the event that brings its payloads to `bytes`.
#[derive(Clone, Copy)]
struct Bound {
    events: usize,
    bytes: usize,
}

impl Log {
    /// Returns up to `limit` matches after `after`, as a batch for an event feed. It may return fewer, or none, before
    /// reaching the head.
    pub async fn search(&self, head: &Head, filter: &Filter, after: Seq, limit: usize) -> Result<Found, LogError> {
        self.search_within(head, filter, after, Bound { events: limit, bytes: BATCH_BYTES }).await
    }

    /// Like [`Log::search`], with the larger byte limit of a page.
    pub async fn search_page(&self, head: &Head, filter: &Filter, after: Seq, limit: usize) -> Result<Found, LogError> {
        self.search_within(head, filter, after, Bound { events: limit, bytes: PAGE_BYTES }).await
    }

    async fn search_within(&self, head: &Head, filter: &Filter, after: Seq, bound: Bound) -> Result<Found, LogError> {
        let after = after.min(head.seq);
        if filter.is_empty() {
            let last = head.seq.min(after + bound.events as Seq);
            let records = self.read_page(&head.stream, after, last, bound.bytes).await?;
            return Ok(Found { reached: after + records.len() as Seq, records });
        }
        let end = head.seq.min(after + MOST_SCANNED);
        let candidate_bound = Bound { events: bound.events.max(FEWEST_CANDIDATES), ..bound };
        let mut found = Found { records: Vec::new(), reached: after };
        let mut bytes = 0;
        while found.reached < end {
            let last = end.min(found.reached + RANGE);
            let candidates = self.find_candidates(&head.stream, filter, found.reached, last, candidate_bound).await?;
            for record in candidates.records {
                if filter.confirms(&record)? {
                    bytes += record.payload.len();
                    found.reached = record.seq;
                    found.records.push(record);
                    if found.records.len() == bound.events || bytes >= bound.bytes {
                        return Ok(found);
                    }
                }
            }
            found.reached = candidates.reached;
        }
        Ok(found)
    }

    /// Returns the first events in the range whose type and payload bytes suggest a match.
    async fn find_candidates(
        &self,
        stream: &Stream,
        filter: &Filter,
        after: Seq,
        last: Seq,
        bound: Bound,
    ) -> Result<Found, LogError> {
        let candidates = sqlx::query_as(
            "SELECT seq, at, type, version, payload, hash FROM (
                SELECT *, sum(octet_length(payload)) OVER (ORDER BY seq ROWS UNBOUNDED PRECEDING) AS bytes
                FROM doorbuster.events
                WHERE stream = $1 AND seq > $2 AND seq <= $3 AND ($4::text IS NULL OR type = $4)
                    AND ($5::bytea IS NULL OR position($5 IN payload) > 0)
                    AND ($6::bytea IS NULL OR position($6 IN payload) > 0)
                ORDER BY seq LIMIT $7
            ) AS candidates WHERE bytes - octet_length(payload) < $8 ORDER BY seq",
        );
        let candidates = candidates.bind(stream.id).bind(after as i64).bind(last as i64).bind(filter.kind);
        let candidates = candidates.bind(filter.buyer.as_ref().map(|buyer| buyer.as_bytes()));
        let candidates = candidates.bind(filter.reservation.map(|id| id.0.into_bytes()));
        let candidates = candidates.bind(bound.events as i64).bind(bound.bytes as i64);
        let count =
            sqlx::query_scalar("SELECT count(*) FROM doorbuster.events WHERE stream = $1 AND seq > $2 AND seq <= $3");
        self.database
            .run(async |db| {
                let records: Vec<Record> = candidates.fetch_all(&mut *db).await?;
                let is_full = records.len() == bound.events || payload_bytes(&records) >= bound.bytes;
                let reached = records.last().filter(|_| is_full).map_or(last, |record| record.seq);
                let present: i64 =
                    count.bind(stream.id).bind(after as i64).bind(reached as i64).fetch_one(&mut *db).await?;
                if present as Seq != reached - after {
                    // Reading the range in full names the seq that is missing.
                    let mut seq = after;
                    while seq < reached {
                        seq += Self::read_page_on(db, stream, seq, reached).await?.len() as Seq;
                    }
                }
                Ok(Found { records, reached })
            })
            .await
    }
}
