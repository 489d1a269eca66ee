//! The row-lock peer: one statement inserts the order and takes its unit from the item's row.
//! The insert comes first, so that the row is locked only for the update and the commit.

use axum::Router;
use sqlx::PgConnection;
use tokio::sync::Mutex;

use crate::orders;
use crate::shop::{self, Outcome, Queue, Settings, Stock, Workers};

/// The free space keeps the row's next versions on its own page, where an update touches no index.
const TABLE: &str = r#"
    CREATE TABLE stock (activity text COLLATE "C" PRIMARY KEY, available bigint NOT NULL CHECK (available >= 0))
    WITH (fillfactor = 10)"#;

/// Those who saw the last unit and lost the race for it fail the CHECK, which undoes their insert.
const RESERVE: &str = "
    WITH placed AS (
        INSERT INTO orders SELECT $1, $2, $3, $4, $5, $6, $7, $8 FROM stock WHERE activity = $5 AND available > 0
        ON CONFLICT (buyer, activity) DO NOTHING RETURNING id
    )
    UPDATE stock SET available = available - 1 WHERE activity = $5 AND EXISTS (SELECT FROM placed)";

struct RowLock(Mutex<PgConnection>);

impl Stock for RowLock {
    async fn open(&self, activity: &str, units: i64) -> anyhow::Result<()> {
        let insert = sqlx::query("INSERT INTO stock VALUES ($1, $2)").bind(activity).bind(units);
        insert.execute(&mut *self.0.lock().await).await?;
        Ok(())
    }

    async fn available(&self, activity: &str) -> anyhow::Result<i64> {
        let query = sqlx::query_scalar("SELECT available FROM stock WHERE activity = $1").bind(activity);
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
    shop::serve(&settings, RowLock(Mutex::new(connection)), workers, Router::new()).await
}

async fn sell(mut connection: PgConnection, queue: Queue) -> anyhow::Result<()> {
    while let Some((order, reply)) = shop::next(&queue).await {
        let is_placed = match sqlx::query_with(RESERVE, order.arguments()).execute(&mut connection).await {
            Ok(done) => done.rows_affected() == 1,
            Err(sqlx::Error::Database(error)) if error.is_check_violation() => false,
            Err(error) => return Err(error.into()),
        };
        let _ = reply.send(if is_placed { Outcome::Placed(order) } else { order.explain(&mut connection).await? });
    }
    Ok(())
}
