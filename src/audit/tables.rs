//! Compares the projections, row by row, with the ledger as it stands at their cursor.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::{Debug, Display};

use chrono::{DateTime, Utc};
use futures_util::TryStreamExt;
use serde::Deserialize;
use serde_json::{Value, json};
use sqlx::postgres::PgRow;
use sqlx::{PgConnection, Row};

use super::ledger::{Ledger, Name, Ordered};
use super::{Audit, Findings, Source};
use crate::domain::{Metadata, Seq, Time};
use crate::events::Stream;
use crate::events::schema::stored::Uuid;

/// Reads the `stock`, `draws` and `activities` rows as pairs of field name and value.
const FIELDS: &str = "
    SELECT 'item:' || item || ':' || key, value
    FROM doorbuster.stock, jsonb_each_text(to_jsonb(stock.*) - '{stream,item}'::text[]) WHERE stream = $1
    UNION ALL
    SELECT 'draw', concat_ws(' ', sealed_seq, encode(seed, 'hex')) FROM doorbuster.draws WHERE stream = $1
    UNION ALL
    SELECT key, value FROM doorbuster.activities, LATERAL (VALUES
        ('title', title), ('currency', currency), ('listed', listed::text), ('phase', phase),
        ('currency_decimals', currency_decimals::text), ('halt_seq', halt_seq::text),
        ('phases_begun', phases_begun::text), ('beacon', beacon || ' ' || beacon_round),
        ('terms_seq', terms_seq::text), ('created_at', (extract(epoch FROM created_at) * 1000000)::bigint::text),
        ('opens_at', (extract(epoch FROM opens_at) * 1000000)::bigint::text),
        ('closes_at', (extract(epoch FROM closes_at) * 1000000)::bigint::text)
    ) AS field (key, value) WHERE stream = $1 AND value IS NOT NULL";

const LISTS: &str = "SELECT quotas::jsonb, phases::jsonb FROM doorbuster.activities WHERE stream = $1";

const ORDERS: &str = "
    SELECT id, created_seq, seq, total, created_at, expires_at, status, buyer, lines::text, paid_at, phase, metadata::text
    FROM doorbuster.orders WHERE stream = $1";

const PAYMENTS: &str = "
    SELECT reservation, payment_ref, seq, at, amount, rejection, received, discount, is_part, currency
    FROM doorbuster.payments WHERE stream = $1";

const REFUNDS: &str = "
    SELECT reservation, refund_ref, seq, at, amount, restock, payment_ref, lines FROM doorbuster.refunds WHERE stream = $1";

const ENTRIES: &str = "
    SELECT id, seq, created_at, rank, reservation, status, buyer, lines::text, reason
    FROM doorbuster.entries WHERE stream = $1";

#[derive(Debug, Deserialize, PartialEq)]
struct Line<'a> {
    #[serde(borrow)]
    item: Cow<'a, str>,
    #[serde(borrow)]
    title: Cow<'a, str>,
    quantity: u64,
    price: u64,
}

/// One row under comparison.
struct Compared<'a> {
    findings: &'a mut Findings,
    seq: Seq,
    name: &'a dyn Display,
}

impl Compared<'_> {
    fn field<T: Debug + PartialEq>(&mut self, field: &str, found: T, expected: T) {
        if found != expected {
            let difference = format_args!("{}: {field} is {found:?}, and the log says {expected:?}", self.name);
            self.findings.add(Source::Projections, self.seq, difference);
        }
    }
}

impl Audit {
    pub(super) async fn compare_tables(&mut self, db: &mut PgConnection, stream: &Stream) -> sqlx::Result<()> {
        let fields: Vec<(String, String)> = sqlx::query_as(FIELDS).bind(stream.id).fetch_all(&mut *db).await?;
        self.compare(Source::Projections, &fields.into_iter().collect(), &fields_of(&self.ledger));
        self.compare_lists(db, stream).await?;
        self.compare_orders(db, stream).await?;
        self.compare_entries(db, stream).await?;
        let ledger = &self.ledger;
        let findings = &mut self.findings;
        let seq = self.chain.seq;
        let payments = Table { name: "payment", query: PAYMENTS, entries: &ledger.payments, seq_of: |it| it.seq };
        let compared = payments.compare(db, stream, findings, seq, |mut compared, row, payment| {
            compared.field("at", row.try_get::<DateTime<Utc>, _>(3)?, Time(payment.at).utc());
            compared.field("amount", row.try_get(4)?, payment.amount.map(|amount| amount as i64));
            compared.field("rejection", row.try_get(5)?, payment.rejection.as_deref());
            compared.field("received", row.try_get(6)?, payment.received as i64);
            compared.field("discount", row.try_get(7)?, payment.discount.map(|discount| discount as i64));
            compared.field("is_part", row.try_get(8)?, payment.is_part);
            compared.field("currency", row.try_get(9)?, payment.currency.as_deref());
            Ok(())
        });
        compared.await?;
        let refunds = Table { name: "refund", query: REFUNDS, entries: &ledger.refunds, seq_of: |it| it.seq };
        let compared = refunds.compare(db, stream, findings, seq, |mut compared, row, refund| {
            compared.field("at", row.try_get::<DateTime<Utc>, _>(3)?, Time(refund.at).utc());
            compared.field("amount", row.try_get(4)?, refund.amount as i64);
            compared.field("restock", row.try_get(5)?, refund.restock);
            compared.field("payment_ref", row.try_get(6)?, refund.payment_ref.as_deref());
            compared.field("lines", &row.try_get(7)?, &refund.lines);
            Ok(())
        });
        compared.await
    }

    /// Compares the activity's quotas and phases. A missing row has been noted with its other fields.
    async fn compare_lists(&mut self, db: &mut PgConnection, stream: &Stream) -> sqlx::Result<()> {
        let lists: Option<(Value, Value)> = sqlx::query_as(LISTS).bind(stream.id).fetch_optional(db).await?;
        if let Some(((quotas, phases), terms)) = lists.zip(self.ledger.terms.as_ref()) {
            let mut compared = Compared { findings: &mut self.findings, seq: self.chain.seq, name: &"the activity" };
            compared.field("quotas", quotas, json!(terms.quotas));
            compared.field("phases", phases, json!(self.ledger.schedule.phases));
        }
        Ok(())
    }

    async fn compare_entries(&mut self, db: &mut PgConnection, stream: &Stream) -> sqlx::Result<()> {
        let Self { ledger: Ledger { queue, .. }, findings, chain, .. } = self;
        let mut rows = sqlx::query(ENTRIES).bind(stream.id).fetch(db);
        let mut known = 0;
        while let Some(row) = rows.try_next().await? {
            let id = Uuid(row.try_get::<uuid::Uuid, _>(0)?.into_bytes());
            let Some(entry) = queue.entries.get(&id) else {
                findings.add(Source::Projections, chain.seq, format_args!("entry {id} is not in the log"));
                continue;
            };
            known += 1;
            let mut compared = Compared { findings, seq: entry.seq, name: &format_args!("entry {id}") };
            compared.field("seq", row.try_get(1)?, entry.seq as i64);
            compared.field("created_at", row.try_get::<DateTime<Utc>, _>(2)?, Time(entry.created_at).utc());
            compared.field("rank", row.try_get(3)?, entry.logged_rank.map(i64::from));
            compared.field("reservation", row.try_get(4)?, entry.reservation.map(|id| uuid::Uuid::from_bytes(id.0)));
            compared.field("status", row.try_get(5)?, entry.status);
            compared.field("buyer", row.try_get(6)?, entry.buyer.as_str());
            compared.field("reason", row.try_get(8)?, entry.reason.as_deref());
            let lines = queue.baskets.get_index(entry.basket).map(|(json, _)| json.as_str());
            compared.field("lines", row.try_get(7)?, lines);
        }
        Compared { findings, seq: chain.seq, name: &"entries" }.field("the count", known, queue.entries.len());
        Ok(())
    }

    async fn compare_orders(&mut self, db: &mut PgConnection, stream: &Stream) -> sqlx::Result<()> {
        let Self { ledger, findings, chain, .. } = self;
        let mut seen = vec![false; ledger.orders.len()];
        let mut next = 0;
        let mut rows = sqlx::query(ORDERS).bind(stream.id).fetch(db);
        while let Some(row) = rows.try_next().await? {
            let id = Uuid(row.try_get::<uuid::Uuid, _>(0)?.into_bytes());
            // Rows mostly come in the order in which they were created, which spares a lookup.
            let in_turn = ledger.orders.get_index(next).filter(|(expected, _)| **expected == id).map(|_| next);
            let Some(index) = in_turn.or_else(|| ledger.orders.get_index_of(&id)) else {
                findings.add(Source::Projections, chain.seq, format_args!("order {id} is not in the log"));
                continue;
            };
            seen[index] = true;
            next = index + 1;
            let name = format_args!("order {id}");
            compare_order(Compared { findings, seq: ledger.orders[index].seq, name: &name }, &row, index, ledger)?;
        }
        for ((id, order), _) in ledger.orders.iter().zip(seen).filter(|(_, seen)| !seen) {
            findings.add(Source::Projections, order.seq, format_args!("order {id} has no row"));
        }
        Ok(())
    }
}

/// A table whose rows begin with an order's id, a ref and a seq.
struct Table<'a, T> {
    name: &'static str,
    query: &'static str,
    entries: &'a Ordered<(Uuid, Name), T>,
    seq_of: fn(&T) -> Seq,
}

impl<T> Table<'_, T> {
    async fn compare(
        &self,
        db: &mut PgConnection,
        stream: &Stream,
        findings: &mut Findings,
        cursor: Seq,
        other_fields: impl Fn(Compared, &PgRow, &T) -> sqlx::Result<()>,
    ) -> sqlx::Result<()> {
        let mut seen = vec![false; self.entries.len()];
        let mut rows = sqlx::query(self.query).bind(stream.id).fetch(db);
        while let Some(row) = rows.try_next().await? {
            let key = (Uuid(row.try_get::<uuid::Uuid, _>(0)?.into_bytes()), row.try_get::<&str, _>(1)?.into());
            let name = format_args!("{} {:?} of order {}", self.name, key.1, key.0);
            let Some((index, _, entry)) = self.entries.get_full(&key) else {
                findings.add(Source::Projections, cursor, format_args!("{name} is not in the log"));
                continue;
            };
            seen[index] = true;
            let mut compared = Compared { findings, seq: (self.seq_of)(entry), name: &name };
            compared.field("seq", row.try_get(2)?, compared.seq as i64);
            other_fields(compared, &row, entry)?;
        }
        for (((id, name), entry), _) in self.entries.iter().zip(seen).filter(|(_, seen)| !seen) {
            let difference = format!("{} {name:?} of order {id} has no row", self.name);
            findings.add(Source::Projections, (self.seq_of)(entry), difference);
        }
        Ok(())
    }
}

fn compare_order(mut compared: Compared, row: &PgRow, index: usize, ledger: &Ledger) -> sqlx::Result<()> {
    let order = &ledger.orders[index];
    let value = order.lines.iter().map(|line| u128::from(line.quantity) * u128::from(line.price));
    compared.field("created_seq", row.try_get(1)?, order.created_seq as i64);
    compared.field("seq", row.try_get(2)?, order.seq as i64);
    compared.field("total", row.try_get(3)?, value.fold(0, u128::saturating_add) as i64);
    compared.field("created_at", row.try_get::<DateTime<Utc>, _>(4)?, Time(order.created_at).utc());
    compared.field("expires_at", row.try_get::<DateTime<Utc>, _>(5)?, Time(order.expires_at).utc());
    compared.field("paid_at", row.try_get(9)?, order.paid_at.map(|at| Time(at).utc()));
    compared.field("status", row.try_get(6)?, order.status);
    let buyer = ledger.buyers.get_index(order.buyer as usize).map(|(buyer, _)| buyer.as_str());
    compared.field("buyer", row.try_get(7)?, buyer.unwrap_or_default());
    let lines = order.lines.iter().map(|line| Line {
        item: ledger.items.get_index(line.item as usize).map_or("", |(id, _)| id).into(),
        title: ledger.titles[line.title as usize].as_str().into(),
        quantity: line.quantity,
        price: line.price,
    });
    compared.field("lines", serde_json::from_str(row.try_get(8)?).unwrap_or_default(), Vec::from_iter(lines));
    let details = ledger.details_of(index);
    let phase = details.phase.and_then(|phase| ledger.schedule.phases.get(phase));
    compared.field("phase", row.try_get(10)?, phase.map(|phase| &*phase.id));
    let metadata = row.try_get::<Option<&str>, _>(11)?.map_or(Ok(Metadata::new()), serde_json::from_str);
    if !metadata.is_ok_and(|metadata| ledger.hash_metadata(&metadata) == details.metadata) {
        let difference = format_args!("{}: metadata is not what the log says", compared.name);
        compared.findings.add(Source::Projections, compared.seq, difference);
    }
    Ok(())
}

fn fields_of(ledger: &Ledger) -> BTreeMap<String, String> {
    let mut fields = BTreeMap::new();
    let mut set = |name: String, value: &dyn Display| fields.insert(name, value.to_string());
    if let Some(terms) = &ledger.terms {
        set("title".into(), &terms.title);
        set("currency".into(), &terms.currency);
        terms.currency_decimals.map(|decimals| set("currency_decimals".into(), &decimals));
        ledger.halt.map(|(seq, _)| set("halt_seq".into(), &seq));
        set("terms_seq".into(), &ledger.terms_seq);
        set("created_at".into(), &ledger.created_at);
        set("phase".into(), &ledger.mode);
        set("phases_begun".into(), &ledger.schedule.begun);
        set("listed".into(), &terms.listed);
        set("opens_at".into(), &terms.opens_at);
        terms.closes_at.map(|closes_at| set("closes_at".into(), &closes_at));
    }
    if let Some(beacon) = ledger.beacon.as_ref().and_then(|beacon| beacon.parse().ok()) {
        set("beacon".into(), &format_args!("{} {}", beacon.chain.name(), beacon.round));
    }
    if let Some((seq, ..)) = &ledger.queue.sealed {
        let seed = ledger.queue.seed.map(|seed| format!(" {}", hex::encode(seed.0)));
        set("draw".into(), &format_args!("{seq}{}", seed.unwrap_or_default()));
    }
    for ((id, item), position) in ledger.items.iter().zip(1..) {
        let columns: [(_, &dyn Display); _] = [
            ("position", &position),
            ("title", &ledger.titles[item.title as usize]),
            ("price", &item.price),
            ("stock", &item.stock),
            ("available", &item.available()),
            ("held", &item.held),
            ("sold", &item.sold),
        ];
        for (column, value) in columns {
            set(format!("item:{id}:{column}"), value);
        }
    }
    fields
}
