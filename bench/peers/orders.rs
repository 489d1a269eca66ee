//! The orders table that every peer ends up writing. Its two indexes are the fewest that let a shop find an order by
//! id and by buyer; the second also keeps a buyer to one order.

use chrono::{DateTime, Utc};
use sqlx::postgres::PgArguments;
use sqlx::{Arguments, Connection, PgConnection};
use uuid::Uuid;

use crate::shop::Outcome;

pub const TABLE: &str = r#"
    CREATE TABLE orders (
        id         uuid PRIMARY KEY,
        price      bigint NOT NULL,
        created_at timestamptz NOT NULL,
        expires_at timestamptz NOT NULL,
        activity   text COLLATE "C" NOT NULL,
        buyer      text COLLATE "C" NOT NULL,
        item       text NOT NULL,
        key        text,
        payment_ref text,
        status     text NOT NULL DEFAULT 'held',
        UNIQUE (buyer, activity)
    )"#;

/// One unit, held. Times are in microseconds.
#[derive(bincode::Encode, bincode::Decode)]
pub struct Order {
    pub id: u128,
    pub price: i64,
    pub created_at: i64,
    pub expires_at: i64,
    pub activity: String,
    pub buyer: String,
    pub item: String,
    pub key: Option<String>,
}

#[derive(bincode::Encode, bincode::Decode)]
pub struct Payment {
    pub order: u128,
    pub payment_ref: String,
}

pub fn time(micros: i64) -> DateTime<Utc> {
    DateTime::from_timestamp_micros(micros).expect("it came from the clock")
}

impl Order {
    /// `$1` to `$8`, in the order of the table's columns.
    pub fn arguments(&self) -> PgArguments {
        let mut arguments = PgArguments::default();
        let added = [
            arguments.add(Uuid::from_u128(self.id)),
            arguments.add(self.price),
            arguments.add(time(self.created_at)),
            arguments.add(time(self.expires_at)),
            arguments.add(&self.activity),
            arguments.add(&self.buyer),
            arguments.add(&self.item),
            arguments.add(&self.key),
        ];
        assert!(added.iter().all(Result::is_ok), "an order is plain data");
        arguments
    }

    /// Finds out why a statement did not place the order. Only a refusal or a retry pays for this second one.
    pub async fn explain(self, connection: &mut PgConnection) -> sqlx::Result<Outcome> {
        type Row = (Uuid, i64, DateTime<Utc>, DateTime<Utc>, Option<String>);
        let find = "SELECT id, price, created_at, expires_at, key FROM orders WHERE buyer = $1 AND activity = $2";
        let row: Option<Row> =
            sqlx::query_as(find).bind(&self.buyer).bind(&self.activity).fetch_optional(connection).await?;
        let Some((id, price, created_at, expires_at, key)) = row else { return Ok(Outcome::SoldOut) };
        let (created_at, expires_at) = (created_at.timestamp_micros(), expires_at.timestamp_micros());
        let asked_with = self.key.clone();
        Ok(Outcome::of_repeat(asked_with, Self { id: id.as_u128(), price, created_at, expires_at, key, ..self }))
    }
}

/// A connection on which each statement is prepared and planned once.
pub async fn connect(url: &str) -> sqlx::Result<PgConnection> {
    let mut connection = PgConnection::connect(url).await?;
    // Without the last, a plan made while a table was small would go on reading all of it.
    let settings = "SET plan_cache_mode = force_generic_plan; SET jit = off; SET enable_seqscan = off";
    sqlx::raw_sql(settings).execute(&mut connection).await?;
    Ok(connection)
}
