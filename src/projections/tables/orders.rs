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
    INSERT INTO doorbuster.orders
        (stream, id, created_seq, seq, total, created_at, expires_at, paid_at, status, buyer, lines)
    SELECT $1, id, created_seq, seq, total, created_at, expires_at, paid_at, status, buyer, lines::json
    FROM unnest($2::uuid[], $3::bigint[], $4::bigint[], $5::bigint[], $6::timestamptz[], $7::timestamptz[],
        $8::timestamptz[], $9::text[], $10::text[], $11::text[])
        AS fresh (id, created_seq, seq, total, created_at, expires_at, paid_at, status, buyer, lines)";

/// The subquery forces one index lookup for each change. A plain join would be planned from statistics that say
/// nothing of a stream which has only just grown, and could read all its orders for every page.
const UPDATE: &str = "
    UPDATE doorbuster.orders SET seq = change.seq, status = coalesce(change.status, orders.status),
        expires_at = coalesce(change.expires_at, orders.expires_at), paid_at = coalesce(change.paid_at, orders.paid_at)
    FROM (
        SELECT (SELECT ctid FROM doorbuster.orders WHERE stream = $1 AND id = change.id) AS place, *
        FROM unnest($2::uuid[], $3::bigint[], $4::text[], $5::timestamptz[], $6::timestamptz[])
            AS change (id, seq, status, expires_at, paid_at)
    ) AS change
    WHERE orders.ctid = change.place";

#[derive(Default)]
pub struct Orders {
    made: Made,
    /// Where each order of this page is in `made`.
    rows: HashMap<Uuid, usize>,
    /// Changes to orders that earlier pages made.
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
    paid_at: Vec<Option<DateTime<Utc>>>,
    status: Vec<&'static str>,
    buyer: Vec<String>,
    lines: Vec<String>,
}

#[derive(Default)]
struct Change {
    seq: i64,
    status: Option<&'static str>,
    expires_at: Option<DateTime<Utc>>,
    paid_at: Option<DateTime<Utc>>,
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
            Event::Reinstated { .. } => Some(Status::Held),
            Event::Refunded { ends_order: true, .. } => Some(Status::Refunded),
            _ => None,
        };
        let paid_at = (status == Some(Status::Confirmed)).then(|| record.at.utc());
        let expires_at = if let Event::Extended { expires_at, .. } = event { Some(expires_at.utc()) } else { None };
        let status = status.map(Status::name);
        if let Some(&row) = self.rows.get(&hold.id.0) {
            self.made.seq[row] = seq;
            self.made.status[row] = status.unwrap_or(self.made.status[row]);
            self.made.expires_at[row] = expires_at.unwrap_or(self.made.expires_at[row]);
            self.made.paid_at[row] = paid_at.or(self.made.paid_at[row]);
        } else {
            let change = self.changes.entry(hold.id.0).or_default();
            let expires_at = expires_at.or(change.expires_at);
            let paid_at = paid_at.or(change.paid_at);
            *change = Change { seq, status: status.or(change.status), expires_at, paid_at };
        }
    }

    fn make(&mut self, seq: i64, hold: &Hold, created_at: Time, expires_at: Time, terms: &Terms) {
        let lines = hold.lines.iter().map(|line| OrderLine {
            item: &line.item,
            // An unknown item is damage, which the stock's fold reports before anything is committed.
            title: terms.items.get(&line.item).map_or("", |item| &item.title),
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
        made.paid_at.push(None);
        made.status.push(Status::Held.name());
        made.buyer.push(hold.buyer.to_string());
        made.lines.push(serde_json::to_string(&lines.collect::<Vec<_>>()).expect("lines are plain data"));
    }

    /// Writes the new orders alone. They depend on no row, so the page before need not have been committed.
    pub async fn insert(&mut self, connection: &mut PgConnection, stream: &Stream) -> sqlx::Result<()> {
        let made = std::mem::take(&mut self.made);
        if !made.id.is_empty() {
            let insert = sqlx::query(INSERT).bind(stream.id).bind(made.id).bind(made.created_seq).bind(made.seq);
            let insert = insert.bind(made.total).bind(made.created_at).bind(made.expires_at).bind(made.paid_at);
            insert.bind(made.status).bind(made.buyer).bind(made.lines).execute(connection).await?;
        }
        Ok(())
    }

    pub async fn write(mut self, connection: &mut PgConnection, stream: &Stream) -> sqlx::Result<()> {
        self.insert(connection, stream).await?;
        if !self.changes.is_empty() {
            let (ids, seqs, statuses, expiries, payments): (Vec<_>, Vec<_>, Vec<_>, Vec<_>, Vec<_>) =
                self.changes.into_iter().map(|(id, it)| (id, it.seq, it.status, it.expires_at, it.paid_at)).collect();
            let update = sqlx::query(UPDATE).bind(stream.id).bind(ids).bind(seqs).bind(statuses);
            update.bind(expiries).bind(payments).execute(connection).await?;
        }
        Ok(())
    }
}
