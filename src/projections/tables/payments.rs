//! The `payments` table: one row for each payment that the shop reported, accepted or not.

use chrono::{DateTime, Utc};
use sqlx::PgConnection;
use uuid::Uuid;

use crate::domain::Event;
use crate::events::{Record, Stream};

const INSERT: &str = "
    INSERT INTO doorbuster.payments (stream, reservation, seq, at, amount, payment_ref, discount, received, is_part)
    SELECT $1, * FROM unnest(
        $2::uuid[], $3::bigint[], $4::timestamptz[], $5::bigint[], $6::text[], $7::bigint[], $8::bigint[], $9::boolean[])";

/// Records rejected payments. A part payment already has a row, which is updated and keeps its time.
const REJECT: &str = "
    INSERT INTO doorbuster.payments (stream, reservation, seq, at, amount, payment_ref, discount, rejection, currency)
    SELECT $1, * FROM unnest(
        $2::uuid[], $3::bigint[], $4::timestamptz[], $5::bigint[], $6::text[], $7::bigint[], $8::text[], $9::text[])
    ON CONFLICT (stream, reservation, payment_ref) DO UPDATE SET rejection = excluded.rejection, received = 0";

/// A payment with no amount is inserted with everything that its order received. This subtracts what the order's part
/// payments brought.
const DEDUCT_PARTS: &str = "
    UPDATE doorbuster.payments SET received = received - (
        SELECT coalesce(sum(part.received), 0) FROM doorbuster.payments part
        WHERE part.stream = $1 AND part.reservation = payments.reservation AND part.is_part
    )
    WHERE ctid = ANY(ARRAY(
        SELECT (
            SELECT ctid FROM doorbuster.payments
            WHERE stream = $1 AND reservation = paid.id AND NOT is_part AND rejection IS NULL AND amount IS NULL
        )
        FROM unnest($2::uuid[]) AS paid (id)
        WHERE EXISTS (SELECT FROM doorbuster.payments WHERE stream = $1 AND reservation = paid.id AND is_part OFFSET 0)
    ))";

#[derive(Default)]
pub struct Payments {
    counted: Columns,
    received: Vec<i64>,
    is_part: Vec<bool>,
    /// The orders that a payment with no amount has confirmed.
    paid_in_full: Vec<Uuid>,
    rejected: Columns,
    rejection: Vec<&'static str>,
    currency: Vec<Option<String>>,
}

/// What every payment has, ready to be bound as arrays.
#[derive(Default)]
struct Columns {
    reservation: Vec<Uuid>,
    seq: Vec<i64>,
    at: Vec<DateTime<Utc>>,
    amount: Vec<Option<i64>>,
    payment_ref: Vec<String>,
    discount: Vec<Option<i64>>,
}

impl Payments {
    pub fn apply(&mut self, record: &Record, event: &Event) {
        let Some((hold, payment)) = event.hold().zip(event.payment()) else { return };
        let columns = match event {
            Event::PaymentRejected { cause, .. } => {
                self.rejection.push(cause.name());
                self.currency.push(payment.currency.as_deref().map(String::from));
                &mut self.rejected
            }
            _ => {
                let order_received = if let Event::Confirmed { received, .. } = event { *received } else { 0 };
                self.received.push(payment.amount.unwrap_or(order_received) as i64);
                self.is_part.push(matches!(event, Event::PartPaid { .. }));
                self.paid_in_full.extend(payment.amount.is_none().then_some(hold.id.0));
                &mut self.counted
            }
        };
        columns.reservation.push(hold.id.0);
        columns.seq.push(record.seq as i64);
        columns.at.push(record.at.utc());
        columns.amount.push(payment.amount.map(|amount| amount as i64));
        columns.payment_ref.push(payment.payment_ref.to_string());
        columns.discount.push(payment.discount.map(|discount| discount as i64));
    }

    pub async fn write(self, connection: &mut PgConnection, stream: &Stream) -> sqlx::Result<()> {
        let begin = |sql: &'static str, Columns { reservation, seq, at, amount, payment_ref, discount }| {
            let query = sqlx::query(sql).bind(stream.id).bind(reservation).bind(seq).bind(at);
            query.bind(amount).bind(payment_ref).bind(discount)
        };
        if !self.counted.seq.is_empty() {
            begin(INSERT, self.counted).bind(self.received).bind(self.is_part).execute(&mut *connection).await?;
        }
        if !self.rejected.seq.is_empty() {
            begin(REJECT, self.rejected).bind(self.rejection).bind(self.currency).execute(&mut *connection).await?;
        }
        if !self.paid_in_full.is_empty() {
            sqlx::query(DEDUCT_PARTS).bind(stream.id).bind(self.paid_in_full).execute(connection).await?;
        }
        Ok(())
    }
}
