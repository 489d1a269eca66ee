//! The `payments` table: one row for each payment that the shop reported, accepted or not.

use sqlx::PgConnection;
use uuid::Uuid;

use super::copy::{Field, copy};
use crate::domain::{Event, Text, Time};
use crate::events::{Record, Stream};

const COPY: &str = "
    COPY doorbuster.payments (stream, reservation, seq, at, amount, payment_ref, discount, received, is_part)
    FROM STDIN (FORMAT binary)";

/// Records rejected payments. A part payment already has a row, which is updated and keeps its time.
const REJECT: &str = "
    INSERT INTO doorbuster.payments (stream, reservation, seq, at, amount, payment_ref, discount, rejection, currency)
    SELECT $1, * FROM unnest(
        $2::uuid[], $3::bigint[], $4::timestamptz[], $5::bigint[], $6::text[], $7::bigint[], $8::text[], $9::text[])
    ON CONFLICT (stream, reservation, payment_ref) DO UPDATE SET rejection = excluded.rejection, received = 0";

/// A payment with no amount is inserted with everything that its order received. This subtracts what the order's part
/// payments brought. Most activities have none, which the first condition finds out with one lookup.
const DEDUCT_PARTS: &str = "
    UPDATE doorbuster.payments SET received = received - (
        SELECT coalesce(sum(part.received), 0) FROM doorbuster.payments part
        WHERE part.stream = $1 AND part.reservation = payments.reservation AND part.is_part
    )
    WHERE (
        SELECT seq FROM doorbuster.payments WHERE stream = $1 AND is_part ORDER BY reservation, seq LIMIT 1
    ) IS NOT NULL
    AND ctid = ANY(ARRAY(
        SELECT (
            SELECT ctid FROM doorbuster.payments
            WHERE stream = $1 AND reservation = paid.id AND NOT is_part AND rejection IS NULL AND amount IS NULL
        )
        FROM unnest($2::uuid[]) AS paid (id)
        WHERE EXISTS (SELECT FROM doorbuster.payments WHERE stream = $1 AND reservation = paid.id AND is_part OFFSET 0)
    ))";

#[derive(Default)]
pub struct Payments {
    counted: Vec<Counted>,
    rejected: Vec<Rejected>,
}

/// What every payment has.
struct Row {
    reservation: Uuid,
    seq: i64,
    at: Time,
    amount: Option<i64>,
    payment_ref: Text,
    discount: Option<i64>,
}

struct Counted {
    row: Row,
    received: i64,
    is_part: bool,
}

struct Rejected {
    row: Row,
    cause: &'static str,
    currency: Option<String>,
}

impl Payments {
    pub fn apply(&mut self, record: &Record, event: &Event) {
        let Some((hold, payment)) = event.hold().zip(event.payment()) else { return };
        let row = Row {
            reservation: hold.id.0,
            seq: record.seq as i64,
            at: record.at,
            amount: payment.amount.map(|amount| amount as i64),
            payment_ref: payment.payment_ref.clone(),
            discount: payment.discount.map(|discount| discount as i64),
        };
        if let Event::PaymentRejected { cause, .. } = event {
            let currency = payment.currency.as_deref().map(String::from);
            self.rejected.push(Rejected { row, cause: cause.name(), currency });
        } else {
            let order_received = if let Event::Confirmed { received, .. } = event { *received } else { 0 };
            let received = payment.amount.unwrap_or(order_received) as i64;
            self.counted.push(Counted { row, received, is_part: matches!(event, Event::PartPaid { .. }) });
        }
    }

    /// Writes the payments that count. They depend on no row, so the page before need not have been committed.
    pub async fn insert(&self, connection: &mut PgConnection, stream: &Stream) -> sqlx::Result<()> {
        let put_fields = |Counted { row, received, is_part }: &Counted, out: &mut Vec<u8>| {
            stream.id.put(out);
            row.reservation.put(out);
            row.seq.put(out);
            row.at.put(out);
            row.amount.put(out);
            row.payment_ref.put(out);
            row.discount.put(out);
            received.put(out);
            is_part.put(out);
        };
        copy(connection, COPY, 9, &self.counted, put_fields).await
    }

    /// Writes what depends on earlier payments. It must follow [`Self::insert`].
    pub async fn update(self, connection: &mut PgConnection, stream: &Stream) -> sqlx::Result<()> {
        if !self.rejected.is_empty() {
            let rows = || self.rejected.iter().map(|it| &it.row);
            sqlx::query(REJECT)
                .bind(stream.id)
                .bind(Vec::from_iter(rows().map(|row| row.reservation)))
                .bind(Vec::from_iter(rows().map(|row| row.seq)))
                .bind(Vec::from_iter(rows().map(|row| row.at.utc())))
                .bind(Vec::from_iter(rows().map(|row| row.amount)))
                .bind(Vec::from_iter(rows().map(|row| &*row.payment_ref)))
                .bind(Vec::from_iter(rows().map(|row| row.discount)))
                .bind(Vec::from_iter(self.rejected.iter().map(|it| it.cause)))
                .bind(Vec::from_iter(self.rejected.iter().map(|it| it.currency.as_deref())))
                .execute(&mut *connection)
                .await?;
        }
        let paid_in_full =
            Vec::from_iter(self.counted.iter().filter(|it| it.row.amount.is_none()).map(|it| it.row.reservation));
        if !paid_in_full.is_empty() {
            sqlx::query(DEDUCT_PARTS).bind(stream.id).bind(paid_in_full).execute(connection).await?;
        }
        Ok(())
    }
}
