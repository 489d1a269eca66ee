//! The `orders` table: one row for each reservation. A page of events becomes one COPY and one UPDATE, and an order
//! that is made and ended within a page is written once.

use std::ops::Range;

use hashbrown::HashMap;
use serde::{Serialize, Serializer};
use sqlx::PgConnection;
use uuid::Uuid;

use super::copy::{Field, copy};
use crate::domain::{BuyerId, Event, Hold, Money, SharedDetails, Status, Terms, Time, Units};
use crate::events::{Record, Stream};

const COPY: &str = "
    COPY doorbuster.orders
        (stream, id, created_seq, seq, total, created_at, expires_at, paid_at, status, buyer, lines, phase, metadata)
    FROM STDIN (FORMAT binary)";

/// The subquery forces one index lookup for each change. A plain join would be planned from statistics that say
/// nothing of a stream which has only just grown, and could read all its orders for every page.
const UPDATE: &str = "
    UPDATE doorbuster.orders SET seq = change.seq, status = coalesce(change.status, orders.status),
        expires_at = coalesce(change.expires_at, orders.expires_at), paid_at = coalesce(change.paid_at, orders.paid_at),
        total = coalesce(change.total, orders.total), lines = coalesce(change.lines::json, orders.lines)
    FROM (
        SELECT (SELECT ctid FROM doorbuster.orders WHERE stream = $1 AND id = change.id) AS place, *
        FROM unnest($2::uuid[], $3::bigint[], $4::text[], $5::timestamptz[], $6::timestamptz[], $7::bigint[], $8::text[])
            AS change (id, seq, status, expires_at, paid_at, total, lines)
    ) AS change
    WHERE orders.ctid = change.place";

#[derive(Default)]
pub struct Orders {
    made: Vec<Made>,
    /// Where each order is in `made`. It is brought up to date only when an order changes.
    rows: HashMap<Uuid, usize>,
    /// Changes to orders that earlier pages made.
    changes: HashMap<Uuid, Change>,
    /// The JSON of the lines of new and changed orders, end to end.
    json: Vec<u8>,
    /// The hold whose lines were written last, and their place in `json`. In a rush, the next mostly has the same.
    last_lines: Option<(Hold, Range<usize>)>,
}

struct Made {
    id: Uuid,
    created_seq: i64,
    created_at: Time,
    expires_at: Time,
    buyer: BuyerId,
    basket: Basket,
    details: SharedDetails,
    since: Change,
}

struct Basket {
    total: i64,
    /// The place of the lines in the page's JSON.
    lines: Range<usize>,
}

#[derive(Default)]
struct Change {
    seq: i64,
    status: Option<Status>,
    expires_at: Option<Time>,
    paid_at: Option<Time>,
    basket: Option<Basket>,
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
        let basket = matches!(event, Event::Changed { .. }).then(|| self.basket_of(hold, terms));
        let change = self.change_of(hold.id.0);
        change.seq = seq;
        change.status = status.or(change.status);
        match event {
            Event::Confirmed { .. } => change.paid_at = Some(record.at),
            Event::Changed { .. } => change.basket = basket,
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
        let basket = self.basket_of(hold, terms);
        self.made.push(Made {
            id: hold.id.0,
            created_seq: seq,
            created_at,
            expires_at,
            buyer: hold.buyer.clone(),
            basket,
            details: hold.details.clone(),
            since: Change { seq, ..Change::default() },
        });
    }

    fn basket_of(&mut self, hold: &Hold, terms: &Terms) -> Basket {
        Basket { total: hold.total() as i64, lines: self.json_of(hold, terms) }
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
            let basket = order.since.basket.as_ref().unwrap_or(&order.basket);
            let metadata = Some(&order.details.metadata).filter(|metadata| !metadata.is_empty());
            let metadata = metadata.map(|metadata| serde_json::to_string(metadata).expect("metadata is plain data"));
            stream.id.put(out);
            order.id.put(out);
            order.created_seq.put(out);
            order.since.seq.put(out);
            basket.total.put(out);
            order.created_at.put(out);
            order.since.expires_at.unwrap_or(order.expires_at).put(out);
            order.since.paid_at.put(out);
            order.since.status.unwrap_or(Status::Held).name().put(out);
            order.buyer.put(out);
            self.json[basket.lines.clone()].put(out);
            order.details.phase.as_deref().put(out);
            metadata.as_deref().put(out);
        };
        copy(connection, COPY, 13, &self.made, put_fields).await
    }

    /// Writes the changes to the orders of earlier pages.
    pub async fn update(self, connection: &mut PgConnection, stream: &Stream) -> sqlx::Result<()> {
        if self.changes.is_empty() {
            return Ok(());
        }
        let changes = || self.changes.values();
        let baskets = || changes().map(|change| change.basket.as_ref());
        let json = |basket: &Basket| str::from_utf8(&self.json[basket.lines.clone()]).expect("JSON is UTF-8");
        let update = sqlx::query(UPDATE)
            .bind(stream.id)
            .bind(Vec::from_iter(self.changes.keys().copied()))
            .bind(Vec::from_iter(changes().map(|change| change.seq)))
            .bind(Vec::from_iter(changes().map(|change| change.status.map(Status::name))))
            .bind(Vec::from_iter(changes().map(|change| change.expires_at.map(Time::utc))))
            .bind(Vec::from_iter(changes().map(|change| change.paid_at.map(Time::utc))))
            .bind(Vec::from_iter(baskets().map(|basket| basket.map(|basket| basket.total))))
            .bind(Vec::from_iter(baskets().map(|basket| basket.map(json))));
        update.execute(connection).await.map(drop)
    }
}
