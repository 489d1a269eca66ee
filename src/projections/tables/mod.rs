//! Writes one page of events to every table, and moves the cursor, in the caller's transaction.

mod copy;
pub mod entries;
pub mod erasure;
pub mod orders;
pub mod payments;
pub mod refunds;
pub mod stock;

use sqlx::PgConnection;
use tokio::task::yield_now;

use self::entries::Entries;
use self::orders::Orders;
use self::payments::Payments;
use self::refunds::Refunds;
use self::stock::Stock;
use crate::domain::{Event, Seq, Terms};
use crate::events::{LogError, Record, Stream};

/// Other tasks get the thread after this many events, so that a page delays no buyer.
const EVENTS_PER_TURN: Seq = 250;

/// Locks the stream's rows and returns their cursor, or `None` if a rebuild or another runner has the lock.
pub async fn lock_cursor(connection: &mut PgConnection, stream: &Stream) -> sqlx::Result<Option<Seq>> {
    let lock = sqlx::query_scalar("SELECT pg_try_advisory_xact_lock(doorbuster.rows_lock($1))");
    match lock.bind(stream.id).fetch_one(&mut *connection).await? {
        true => read_cursor(connection, stream).await.map(Some),
        false => Ok(None),
    }
}

pub async fn read_cursor(connection: &mut PgConnection, stream: &Stream) -> sqlx::Result<Seq> {
    let query = sqlx::query_scalar("SELECT seq FROM doorbuster.cursors WHERE stream = $1 AND projection = 'tables'");
    let seq: Option<i64> = query.bind(stream.id).fetch_optional(connection).await?;
    Ok(seq.unwrap_or(0) as Seq)
}

/// Applies the events that follow the cursor, and advances it.
pub async fn project(connection: &mut PgConnection, stream: &Stream, records: &[Record]) -> Result<(), LogError> {
    let Some(last) = records.last() else { return Ok(()) };
    let mut stock = Stock::load(connection, stream).await?;
    let mut rows = Rows::default();
    for record in records {
        take_turns(record).await;
        let event = record.event()?;
        rows.apply(stream, record, &event, &stock.apply(record, &event)?.rules.terms);
    }
    rows.insert(connection, stream).await?;
    Ok(rows.finish(connection, stream, stock, last.seq).await?)
}

/// A page that is begun before the cursor has reached it. Its new orders and payments, which are most of its work, are
/// written.
pub struct PageAhead {
    records: Vec<Record>,
    events: Vec<Event>,
    rows: Rows,
}

impl PageAhead {
    /// `terms` must be in force for the whole page.
    pub async fn begin(
        connection: &mut PgConnection,
        stream: &Stream,
        records: Vec<Record>,
        terms: &Terms,
    ) -> Result<Self, LogError> {
        let mut events = Vec::with_capacity(records.len());
        let mut rows = Rows::default();
        for record in &records {
            take_turns(record).await;
            let event = record.event()?;
            rows.apply(stream, record, &event, terms);
            events.push(event);
        }
        rows.insert(connection, stream).await?;
        Ok(Self { records, events, rows })
    }

    /// Writes the rest, once the cursor is locked at the page's start. Returns how many events the page has.
    pub async fn finish(self, connection: &mut PgConnection, stream: &Stream) -> Result<Seq, LogError> {
        let Some(last) = self.records.last().map(|record| record.seq) else { return Ok(0) };
        let count = self.records.len() as Seq;
        let mut stock = Stock::load(connection, stream).await?;
        for (record, event) in self.records.into_iter().zip(self.events) {
            take_turns(&record).await;
            stock.apply(&record, &event)?;
        }
        self.rows.finish(connection, stream, stock, last).await?;
        Ok(count)
    }
}

async fn take_turns(record: &Record) {
    if record.seq.is_multiple_of(EVENTS_PER_TURN) {
        yield_now().await;
    }
}

/// What a page adds to every table but the stock's, which needs the page before.
#[derive(Default)]
struct Rows {
    orders: Orders,
    payments: Payments,
    refunds: Refunds,
    entries: Entries,
}

impl Rows {
    fn apply(&mut self, stream: &Stream, record: &Record, event: &Event, terms: &Terms) {
        self.orders.apply(record, event, terms);
        self.payments.apply(record, event);
        self.entries.apply(record, event);
        self.refunds.apply(stream, record, event);
    }

    async fn insert(&self, connection: &mut PgConnection, stream: &Stream) -> sqlx::Result<()> {
        self.orders.insert(connection, stream).await?;
        self.payments.insert(connection, stream).await
    }

    async fn finish(self, connection: &mut PgConnection, stream: &Stream, stock: Stock, seq: Seq) -> sqlx::Result<()> {
        stock.write(connection, stream).await?;
        self.orders.update(connection, stream).await?;
        self.payments.update(connection, stream).await?;
        self.refunds.write(connection).await?;
        self.entries.write(connection, stream).await?;
        let advance = sqlx::query(
            "INSERT INTO doorbuster.cursors VALUES ($1, 'tables', $2)
            ON CONFLICT (stream, projection) DO UPDATE SET seq = excluded.seq",
        );
        advance.bind(stream.id).bind(seq as i64).execute(connection).await.map(drop)
    }
}
