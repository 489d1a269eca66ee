//! Writes one page of events to every table, and moves the cursor, in the caller's transaction.

pub mod entries;
pub mod orders;
pub mod payments;
pub mod refunds;
pub mod stock;

use sqlx::PgConnection;

use self::entries::Entries;
use self::orders::Orders;
use self::payments::Payments;
use self::refunds::Refunds;
use self::stock::Stock;
use crate::domain::Seq;
use crate::events::{LogError, Record, Stream};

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

/// Applies the events that follow the cursor, and advances it. `folded` has their orders, if the caller has already
/// computed those.
pub async fn project(
    connection: &mut PgConnection,
    stream: &Stream,
    records: &[Record],
    folded: Option<Orders>,
) -> Result<(), LogError> {
    let Some(last) = records.last() else { return Ok(()) };
    let mut stock = Stock::load(connection, stream).await?;
    let mut orders = Orders::default();
    let mut payments = Payments::default();
    let mut refunds = Refunds::default();
    let mut entries = Entries::default();
    for record in records {
        let event = record.event()?;
        let terms = &stock.apply(record, &event)?.rules.terms;
        if folded.is_none() {
            orders.apply(record, &event, terms);
        }
        payments.apply(record, &event);
        entries.apply(record, &event);
        refunds.apply(stream, record, &event);
    }
    stock.write(connection, stream).await?;
    folded.unwrap_or(orders).write(connection, stream).await?;
    payments.write(connection, stream).await?;
    refunds.write(connection).await?;
    entries.write(connection, stream).await?;

    let advance = sqlx::query(
        "INSERT INTO doorbuster.cursors VALUES ($1, 'tables', $2)
        ON CONFLICT (stream, projection) DO UPDATE SET seq = excluded.seq",
    );
    advance.bind(stream.id).bind(last.seq as i64).execute(connection).await?;
    Ok(())
}
