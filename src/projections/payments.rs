//! The `payments` table: one row for each payment that the shop reported, accepted or not.

use chrono::{DateTime, Utc};
use sqlx::PgConnection;
use uuid::Uuid;

use crate::domain::Event;
use crate::events::{Record, Stream};

const INSERT: &str = "
    INSERT INTO doorbuster.payments (stream, reservation, seq, at, amount, payment_ref, rejection)
    SELECT $1, * FROM unnest($2::uuid[], $3::bigint[], $4::timestamptz[], $5::bigint[], $6::text[], $7::text[])";

/// Columns, ready to be bound as arrays.
#[derive(Default)]
pub struct Payments {
    reservation: Vec<Uuid>,
    seq: Vec<i64>,
    at: Vec<DateTime<Utc>>,
    amount: Vec<Option<i64>>,
    payment_ref: Vec<String>,
    rejection: Vec<Option<&'static str>>,
}

impl Payments {
    pub fn apply(&mut self, record: &Record, event: &Event) {
        let (hold, payment, rejection) = match event {
            Event::Confirmed { hold, payment: Some(payment) } => (hold, payment, None),
            Event::PaymentRejected { hold, payment, cause } => (hold, payment, Some(cause.name())),
            _ => return,
        };
        self.reservation.push(hold.id.0);
        self.seq.push(record.seq as i64);
        self.at.push(record.at.utc());
        self.amount.push(payment.amount.map(|amount| amount as i64));
        self.payment_ref.push(payment.payment_ref.to_string());
        self.rejection.push(rejection);
    }

    pub async fn write(self, connection: &mut PgConnection, stream: &Stream) -> sqlx::Result<()> {
        if !self.seq.is_empty() {
            let insert = sqlx::query(INSERT).bind(stream.id).bind(self.reservation).bind(self.seq).bind(self.at);
            insert.bind(self.amount).bind(self.payment_ref).bind(self.rejection).execute(connection).await?;
        }
        Ok(())
    }
}
