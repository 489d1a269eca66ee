//! The `orders` table: one row for each reservation. A page of events becomes one INSERT and one UPDATE, and an order
//! that is made and ended within a page is written once.

use chrono::{DateTime, Utc};
use hashbrown::HashMap;
use serde::Serialize;
use sqlx::PgConnection;
use uuid::Uuid;

use crate::domain::{Event, Hold, Money, Status, Terms, Time, Units};
use crate::events::{Record, Stream};

const INSERT: &str = "
    INSERT INTO doorbuster.orders (stream, id, created_seq, seq, total, created_at, expires_at, status, buyer, lines)
    SELECT $1, id, created_seq, seq, total, created_at, expires_at, status, buyer, lines::json
    FROM unnest($2::uuid[], $3::bigint[], $4::bigint[], $5::bigint[], $6::timestamptz[], $7::timestamptz[],
        $8::text[], $9::text[], $10::text[])
        AS fresh (id, created_seq, seq, total, created_at, expires_at, status, buyer, lines)";

/// The subquery forces one index lookup for each change. A plain join would be planned from statistics that say
/// nothing of a stream which has only just grown, and could read all its orders for every page.
const UPDATE: &str = "
    UPDATE doorbuster.orders SET seq = change.seq, status = coalesce(change.status, orders.status)
    FROM (
        SELECT (SELECT ctid FROM doorbuster.orders WHERE stream = $1 AND id = change.id) AS place, seq, status
        FROM unnest($2::uuid[], $3::bigint[], $4::text[]) AS change (id, seq, status)
    ) AS change
    WHERE orders.ctid = change.place";

#[derive(Default)]
pub struct Orders {
    made: Made,
    /// Where each order of this page is in `made`.
    rows: HashMap<Uuid, usize>,
    /// To orders of earlier pages.
    changes: HashMap<Uuid, Change>,
}

/// Columns, ready to be bound as arrays.
#[derive(Default)]
struct Made {
    id: Vec<Uuid>,
    created_seq: Vec<i64>,
    seq: Vec<i64>,
    total: Vec<i64>,
    created_at: Vec<DateTime<Utc>>,
    expires_at: Vec<DateTime<Utc>>,
    status: Vec<&'static str>,
    buyer: Vec<String>,
    lines: Vec<String>,
}

#[derive(Default)]
struct Change {
    seq: i64,
    status: Option<&'static str>,
}

#[derive(Serialize)]
struct OrderLine<'a> {
    item: &'a str,
    title: &'a str,
    quantity: Units,
    price: Money,
}

impl Orders {
    pub fn apply(&mut self, record: &Record, event: &Event, terms: &Terms) {
        let Some(hold) = event.hold() else { return };
        let seq = record.seq as i64;
        let status = match event {
            Event::Reserved { decided_at, expires_at, .. } => {
                return self.make(seq, hold, *decided_at, *expires_at, terms);
            }
            Event::Confirmed { .. } => Some(Status::Confirmed),
            Event::Expired { .. } => Some(Status::Expired),
            Event::Released { .. } => Some(Status::Released),
            _ => None,
        };
        let status = status.map(Status::name);
        if let Some(&row) = self.rows.get(&hold.id.0) {
            self.made.seq[row] = seq;
            self.made.status[row] = status.unwrap_or(self.made.status[row]);
        } else {
            let change = self.changes.entry(hold.id.0).or_default();
            *change = Change { seq, status: status.or(change.status) };
        }
    }

    fn make(&mut self, seq: i64, hold: &Hold, created_at: Time, expires_at: Time, terms: &Terms) {
        let lines = hold.lines.iter().map(|line| OrderLine {
            item: &line.item,
            title: &terms.items[&line.item].title,
            quantity: line.quantity,
            price: line.price,
        });
        let made = &mut self.made;
        self.rows.insert(hold.id.0, made.id.len());
        made.id.push(hold.id.0);
        made.created_seq.push(seq);
        made.seq.push(seq);
        made.total.push(hold.total() as i64);
        made.created_at.push(created_at.utc());
        made.expires_at.push(expires_at.utc());
        made.status.push(Status::Held.name());
        made.buyer.push(hold.buyer.to_string());
        made.lines.push(serde_json::to_string(&lines.collect::<Vec<_>>()).expect("lines are plain data"));
    }

    pub async fn write(self, connection: &mut PgConnection, stream: &Stream) -> sqlx::Result<()> {
        let Self { made, changes, .. } = self;
        if !made.id.is_empty() {
            let insert = sqlx::query(INSERT).bind(stream.id).bind(made.id).bind(made.created_seq).bind(made.seq);
            let insert = insert.bind(made.total).bind(made.created_at).bind(made.expires_at).bind(made.status);
            insert.bind(made.buyer).bind(made.lines).execute(&mut *connection).await?;
        }
        if !changes.is_empty() {
            let (ids, seqs, statuses): (Vec<_>, Vec<_>, Vec<_>) =
                changes.into_iter().map(|(id, change)| (id, change.seq, change.status)).collect();
            sqlx::query(UPDATE).bind(stream.id).bind(ids).bind(seqs).bind(statuses).execute(connection).await?;
        }
        Ok(())
    }
}
