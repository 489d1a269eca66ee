//! Makes the rows of erased people what a rebuild would now make them. Rows that the cursor has not reached yet are
//! written later, from the erased events.

use sqlx::PgConnection;
use uuid::Uuid;

use crate::domain::Event;
use crate::events::{Rewrite, Stream};

/// As in the other updates, rows are found by `ctid` to force one index lookup for each.
const ORDERS: &str = "
    UPDATE doorbuster.orders SET buyer = erased.buyer, metadata = NULL FROM (
        SELECT (SELECT ctid FROM doorbuster.orders WHERE stream = $1 AND id = it.id) AS place, buyer
        FROM unnest($2::uuid[], $3::text[]) AS it (id, buyer)
    ) AS erased WHERE orders.ctid = erased.place";

const ENTRIES: &str = "
    UPDATE doorbuster.entries SET buyer = erased.buyer FROM (
        SELECT (SELECT ctid FROM doorbuster.entries WHERE stream = $1 AND id = it.id) AS place, buyer
        FROM unnest($2::uuid[], $3::text[]) AS it (id, buyer)
    ) AS erased WHERE entries.ctid = erased.place";

const PAYMENTS: &str = "
    UPDATE doorbuster.payments SET payment_ref = erased.hashed FROM (
        SELECT (
            SELECT ctid FROM doorbuster.payments WHERE stream = $1 AND reservation = it.id AND payment_ref = it.plain
        ) AS place, hashed
        FROM unnest($2::uuid[], $3::text[], $4::text[]) AS it (id, plain, hashed)
    ) AS erased WHERE payments.ctid = erased.place";

const REFUNDS: &str = "
    UPDATE doorbuster.refunds SET refund_ref = erased.hashed, payment_ref = erased.repays FROM (
        SELECT (
            SELECT ctid FROM doorbuster.refunds WHERE stream = $1 AND reservation = it.id AND refund_ref = it.plain
        ) AS place, hashed, repays
        FROM unnest($2::uuid[], $3::text[], $4::text[], $5::text[]) AS it (id, plain, hashed, repays)
    ) AS erased WHERE refunds.ctid = erased.place";

/// Columns: the reservation, the refund's ref and its hash, and the hash of the payment's ref that it repays.
type Refunds<'a> = (Vec<Uuid>, Vec<&'a str>, Vec<&'a str>, Vec<Option<&'a str>>);

/// Waits for the lock on the stream's rows, and keeps it until the transaction ends.
pub async fn lock_rows(connection: &mut PgConnection, stream: &Stream) -> sqlx::Result<()> {
    let lock = sqlx::query("SELECT pg_advisory_xact_lock(doorbuster.rows_lock($1))");
    lock.bind(stream.id).execute(connection).await.map(drop)
}

pub async fn erase_rows(connection: &mut PgConnection, stream: &Stream, rewrites: &[Rewrite]) -> sqlx::Result<()> {
    let mut orders: (Vec<Uuid>, Vec<&str>) = Default::default();
    let mut entries: (Vec<Uuid>, Vec<&str>) = Default::default();
    let mut payments: (Vec<Uuid>, Vec<&str>, Vec<&str>) = Default::default();
    let mut refunds = Refunds::default();
    for Rewrite { before, after } in rewrites {
        match (before, after) {
            (_, Event::Reserved { hold, .. }) => orders.extend([(hold.id.0, &*hold.buyer)]),
            (_, Event::Entered(entered)) => entries.extend([(entered.id.0, &*entered.buyer)]),
            (Event::Refunded { refund: plain, .. }, Event::Refunded { hold, refund, .. }) => {
                refunds.extend([(hold.id.0, &*plain.refund_ref, &*refund.refund_ref, refund.repays.as_deref())]);
            }
            _ => {}
        }
        if let (Some(hold), Some(plain), Some(hashed)) = (after.hold(), before.payment(), after.payment()) {
            payments.extend([(hold.id.0, &*plain.payment_ref, &*hashed.payment_ref)]);
        }
    }
    for (update, (ids, buyers)) in [(ORDERS, orders), (ENTRIES, entries)] {
        sqlx::query(update).bind(stream.id).bind(ids).bind(buyers).execute(&mut *connection).await?;
    }
    let (ids, plain, hashed) = payments;
    sqlx::query(PAYMENTS).bind(stream.id).bind(ids).bind(plain).bind(hashed).execute(&mut *connection).await?;
    let (ids, plain, hashed, repays) = refunds;
    sqlx::query(REFUNDS).bind(stream.id).bind(ids).bind(plain).bind(hashed).bind(repays).execute(connection).await?;
    Ok(())
}
