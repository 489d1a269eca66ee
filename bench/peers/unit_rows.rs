//! The unit-rows peer: one statement locks a unit that nobody else has locked, inserts the order and deletes the unit.
//! No two buyers wait for each other, so Postgres can flush their commits together.

use axum::Router;
use sqlx::PgConnection;
use tokio::sync::Mutex;

use crate::orders::{self, Order};
use crate::shop::{self, Outcome, Queue, Settings, Stock, Workers};

const TABLE: &str = r#"CREATE TABLE units (number bigint NOT NULL, activity text COLLATE "C" NOT NULL, PRIMARY KEY (activity, number))"#;

const RESERVE: &str = "
    WITH unit AS (
        SELECT ctid AS place FROM units WHERE activity = $5 AND number > $9
        ORDER BY number LIMIT 1 FOR UPDATE SKIP LOCKED
    ), placed AS (
        INSERT INTO orders SELECT $1, $2, $3, $4, $5, $6, $7, $8 FROM unit
        ON CONFLICT (buyer, activity) DO NOTHING RETURNING id
    )
    DELETE FROM units WHERE ctid = (SELECT place FROM unit, placed) RETURNING number";

struct UnitRows(Mutex<PgConnection>);

impl Stock for UnitRows {
    async fn open(&self, activity: &str, units: i64) -> anyhow::Result<()> {
        let mut connection = self.0.lock().await;
        let insert = sqlx::query("INSERT INTO units SELECT generate_series(1, $2), $1").bind(activity).bind(units);
        insert.execute(&mut *connection).await?;
        // Now, rather than by itself in the middle of the sale.
        sqlx::query("VACUUM ANALYZE units").execute(&mut *connection).await?;
        Ok(())
    }

    async fn available(&self, activity: &str) -> anyhow::Result<i64> {
        let query = sqlx::query_scalar("SELECT count(*) FROM units WHERE activity = $1").bind(activity);
        Ok(query.fetch_one(&mut *self.0.lock().await).await?)
    }
}

pub async fn serve(settings: Settings) -> anyhow::Result<()> {
    let mut connection = orders::connect(&settings.database_url).await?;
    for table in [orders::TABLE, TABLE] {
        sqlx::raw_sql(table).execute(&mut connection).await?;
    }
    let mut workers = Workers::new();
    for _ in 0..settings.pool {
        workers.tasks.spawn(sell(orders::connect(&settings.database_url).await?, workers.queue.clone()));
    }
    shop::serve(&settings, UnitRows(Mutex::new(connection)), workers, Router::new()).await
}

async fn sell(mut connection: PgConnection, queue: Queue) -> anyhow::Result<()> {
    // A search from the start would step over every unit that has been deleted, and grow slower with each.
    let (mut activity, mut last) = (String::new(), 0);
    while let Some((order, reply)) = shop::next(&queue).await {
        if order.activity != activity {
            (activity, last) = (order.activity.clone(), 0);
        }
        let mut taken = take(&mut connection, &order, last).await?;
        if taken.is_none() && last > 0 {
            // A unit that was skipped while it was locked may be free again.
            taken = take(&mut connection, &order, 0).await?;
        }
        last = taken.unwrap_or(last);
        let outcome = if taken.is_some() { Outcome::Placed(order) } else { order.explain(&mut connection).await? };
        let _ = reply.send(outcome);
    }
    Ok(())
}

async fn take(connection: &mut PgConnection, order: &Order, after: i64) -> sqlx::Result<Option<i64>> {
    sqlx::query_scalar_with(RESERVE, order.arguments()).bind(after).fetch_optional(connection).await
}
