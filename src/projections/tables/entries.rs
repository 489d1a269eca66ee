//! The `entries` and `draws` tables. A page of events becomes one INSERT of entries, and one UPDATE of those that end.

use chrono::{DateTime, Utc};
use sqlx::PgConnection;
use uuid::Uuid;

use crate::domain::Event;
use crate::domain::queue::{DropReason, EntryStatus, draw};
use crate::events::schema::stored::EnteredV1;
use crate::events::{Record, Stream};

const INSERT: &str = "
    INSERT INTO doorbuster.entries (stream, status, id, created_seq, seq, created_at, rank, buyer, lines)
    SELECT $1, 'waiting', id, seq, seq, created_at, rank, buyer, lines::json
    FROM unnest($2::uuid[], $3::bigint[], $4::timestamptz[], $5::bigint[], $6::text[], $7::text[])
        AS fresh (id, seq, created_at, rank, buyer, lines)";

/// Rows are found by `ctid`, to force one index lookup for each, as in the update of `orders`.
const UPDATE: &str = "
    UPDATE doorbuster.entries
    SET (seq, status, reservation, reason) = (ended.seq, ended.status, ended.reservation, ended.reason)
    FROM (
        SELECT (SELECT ctid FROM doorbuster.entries WHERE stream = $1 AND id = ended.id) AS place, *
        FROM unnest($2::uuid[], $3::bigint[], $4::text[], $5::uuid[], $6::text[])
            AS ended (id, seq, status, reservation, reason)
    ) AS ended
    WHERE entries.ctid = ended.place";

/// Columns, ready to be bound as arrays.
type Made = (Vec<Uuid>, Vec<i64>, Vec<DateTime<Utc>>, Vec<Option<i64>>, Vec<String>, Vec<String>);
type Ended = (Vec<Uuid>, Vec<i64>, Vec<&'static str>, Vec<Option<Uuid>>, Vec<Option<&'static str>>);

#[derive(Default)]
pub struct Entries {
    made: Made,
    ended: Ended,
    sealed_seq: Option<i64>,
    seed: Option<draw::Hash>,
}

impl Entries {
    pub fn apply(&mut self, record: &Record, event: &Event) {
        let seq = record.seq as i64;
        match event {
            Event::Entered(entered) => {
                let lines = serde_json::to_string(&EnteredV1::from(entered).lines).expect("lines are plain data");
                let at = entered.decided_at.utc();
                let rank = entered.rank.map(i64::from);
                self.made.extend([(entered.id.0, seq, at, rank, entered.buyer.to_string(), lines)]);
            }
            Event::Withdrawn { id, why, .. } => {
                let reason = DropReason::of(why).map(DropReason::name);
                self.ended.extend([(id.0, seq, EntryStatus::Withdrawn.name(), None, reason)]);
            }
            Event::Reserved { hold, turn: Some(turn), .. } => {
                self.ended.extend([(turn.entry.0, seq, EntryStatus::Served.name(), Some(hold.id.0), None)]);
            }
            Event::Sealed { .. } => self.sealed_seq = Some(seq),
            Event::Drawn { seed, .. } => self.seed = Some(*seed),
            _ => {}
        }
    }

    pub async fn write(self, connection: &mut PgConnection, stream: &Stream) -> sqlx::Result<()> {
        let (ids, seqs, times, ranks, buyers, lines) = self.made;
        if !ids.is_empty() {
            let insert = sqlx::query(INSERT).bind(stream.id).bind(ids).bind(seqs).bind(times).bind(ranks);
            insert.bind(buyers).bind(lines).execute(&mut *connection).await?;
        }
        let (ids, seqs, statuses, reservations, reasons) = self.ended;
        if !ids.is_empty() {
            let update = sqlx::query(UPDATE).bind(stream.id).bind(ids).bind(seqs).bind(statuses);
            update.bind(reservations).bind(reasons).execute(&mut *connection).await?;
        }
        if let Some(seq) = self.sealed_seq {
            let insert = sqlx::query("INSERT INTO doorbuster.draws VALUES ($1, $2)");
            insert.bind(stream.id).bind(seq).execute(&mut *connection).await?;
        }
        if let Some(seed) = self.seed {
            let update = sqlx::query("UPDATE doorbuster.draws SET seed = $2 WHERE stream = $1");
            update.bind(stream.id).bind(seed).execute(connection).await?;
        }
        Ok(())
    }
}
