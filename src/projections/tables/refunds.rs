//! The `refunds` table: one row for each refund that the shop reported.

use serde_json::{Value, json};
use sqlx::PgConnection;
use sqlx::types::Json;

use crate::domain::{Event, OrderLine};
use crate::events::{Record, Stream};

const INSERT: &str =
    "INSERT INTO doorbuster.refunds SELECT * FROM json_populate_recordset(NULL::doorbuster.refunds, $1::json)";

/// Rows as JSON. Refunds never come in a rush, so they need no columns.
#[derive(Default)]
pub struct Refunds(Vec<Value>);

impl Refunds {
    pub fn apply(&mut self, stream: &Stream, record: &Record, event: &Event) {
        let Event::Refunded { hold, refund, .. } = event else { return };
        let line = |OrderLine { item, quantity, price }: &OrderLine| json!({"item": item, "quantity": quantity, "price": price});
        self.0.push(json!({
            "stream": stream.id,
            "reservation": hold.id,
            "seq": record.seq,
            "at": record.at,
            "amount": refund.amount,
            "restock": refund.restock,
            "refund_ref": refund.refund_ref,
            "payment_ref": refund.repays,
            "lines": Value::from_iter(hold.lines.iter().map(line)),
        }));
    }

    pub async fn write(self, connection: &mut PgConnection) -> sqlx::Result<()> {
        if !self.0.is_empty() {
            sqlx::query(INSERT).bind(Json(self.0)).execute(connection).await?;
        }
        Ok(())
    }
}
