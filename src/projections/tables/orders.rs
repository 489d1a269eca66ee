//! The `orders` table: one row for each reservation. A page of events becomes one COPY and one UPDATE, and an order
//! that is made and ended within a page is written once.

use std::ops::Range;

use hashbrown::HashMap;
use serde::{Serialize, Serializer};
use sqlx::PgConnection;
use uuid::Uuid;

use super::copy::{Field, copy};
use crate::domain::{BuyerId, Event, Hold, Money, Status, Terms, Time, Units};
use crate::events::{Record, Stream};

const COPY: &str = "
    COPY doorbuster.orders (stream, id, created_seq, seq, total, created_at, expires_at, paid_at, status, buyer, lines)
    FROM STDIN (FORMAT binary)";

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
    made: Vec<Made>,
    /// Where each order is in `made`. It is brought up to date only when an order changes.
    rows: HashMap<Uuid, usize>,
    /// Changes to orders that earlier pages made.
    changes: HashMap<Uuid, Change>,
    /// The JSON of the new orders' lines, end to end.
    json: Vec<u8>,
    /// The hold whose lines were written last, and their place in `json`. In a rush, the next mostly has the same.
    last_lines: Option<(Hold, Range<usize>)>,
}

struct Made {
    id: Uuid,
    created_seq: i64,
    total: i64,
    created_at: Time,
    expires_at: Time,
    buyer: BuyerId,
    lines: Range<usize>,
    since: Change,
}

#[derive(Default)]
struct Change {
    seq: i64,
    status: Option<Status>,
    expires_at: Option<Time>,
    paid_at: Option<Time>,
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
        let Some(hold) = event.hold() else {
            // It may be an edit, which can change the titles.
            self.last_lines = None;
            return;
        };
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
        let change = self.change_of(hold.id.0);
        change.seq = seq;
        change.status = status.or(change.status);
        match event {
            Event::Confirmed { .. } => change.paid_at = Some(record.at),
            Event::Extended { expires_at, .. } => change.expires_at = Some(*expires_at),
            _ => {}
        }
    }

    fn change_of(&mut self, id: Uuid) -> &mut Change {
        let known = self.rows.len();
        self.rows.extend(self.made[known..].iter().map(|order| order.id).zip(known..));
        match self.rows.get(&id) {
            Some(&row) => &mut self.made[row].since,
            None => self.changes.entry(id).or_default(),
        }
    }

    fn make(&mut self, seq: i64, hold: &Hold, created_at: Time, expires_at: Time, terms: &Terms) {
        let lines = self.json_of(hold, terms);
        self.made.push(Made {
            id: hold.id.0,
            created_seq: seq,
            total: hold.total() as i64,
            created_at,
            expires_at,
            buyer: hold.buyer.clone(),
            lines,
            since: Change { seq, ..Change::default() },
        });
    }

    fn json_of(&mut self, hold: &Hold, terms: &Terms) -> Range<usize> {
        if let Some((_, place)) = self.last_lines.as_ref().filter(|(last, _)| last.lines == hold.lines) {
            return place.clone();
        }
        let titled = hold.lines.iter().map(|line| OrderLine {
            item: &line.item,
            // An unknown item is damage, which the stock's fold reports before anything is committed.
            title: terms.items.get(&line.item).map_or("", |item| &item.title),
            quantity: line.quantity,
            price: line.price,
        });
        let start = self.json.len();
        serde_json::Serializer::new(&mut self.json).collect_seq(titled).expect("lines are plain data");
        self.last_lines = Some((hold.clone(), start..self.json.len()));
        start..self.json.len()
    }

    /// Writes the new orders. They depend on no row, so the page before need not have been committed.
    pub async fn insert(&self, connection: &mut PgConnection, stream: &Stream) -> sqlx::Result<()> {
        let put_fields = |order: &Made, out: &mut Vec<u8>| {
            stream.id.put(out);
            order.id.put(out);
            order.created_seq.put(out);
            order.since.seq.put(out);
            order.total.put(out);
            order.created_at.put(out);
            order.since.expires_at.unwrap_or(order.expires_at).put(out);
            order.since.paid_at.put(out);
            order.since.status.unwrap_or(Status::Held).name().put(out);
            order.buyer.put(out);
            self.json[order.lines.clone()].put(out);
        };
        copy(connection, COPY, 11, &self.made, put_fields).await
    }

    /// Writes the changes to the orders of earlier pages.
    pub async fn update(self, connection: &mut PgConnection, stream: &Stream) -> sqlx::Result<()> {
        if self.changes.is_empty() {
            return Ok(());
        }
        let fields = |(id, it): (Uuid, Change)| {
            (id, it.seq, it.status.map(Status::name), it.expires_at.map(Time::utc), it.paid_at.map(Time::utc))
        };
        let (ids, seqs, statuses, expiries, payments): (Vec<_>, Vec<_>, Vec<_>, Vec<_>, Vec<_>) =
            self.changes.into_iter().map(fields).collect();
        let update = sqlx::query(UPDATE).bind(stream.id).bind(ids).bind(seqs).bind(statuses);
        update.bind(expiries).bind(payments).execute(connection).await.map(drop)
    }
}
