//! Copies the Redis-script peer's stream to Postgres. An entry has one payment, or the orders of one call.

use std::time::Duration;

use bincode::config::standard;
use hashbrown::HashMap;
use redis::aio::MultiplexedConnection;
use redis::cmd;
use sqlx::PgConnection;
use uuid::Uuid;

use crate::orders::{self, Order, Payment, time};

pub const STREAM: &str = "orders";
/// Orders gather for this long after a read that was not full.
pub const BREATH: Duration = Duration::from_millis(20);
const RECORDS_A_STATEMENT: usize = 5_000;

/// The settings make the update look each order up, however small the table was when it was planned.
const SET_UP: &str = "
    CREATE TABLE copied (entry text NOT NULL); INSERT INTO copied VALUES ('0-0');
    SET enable_hashjoin = off; SET enable_mergejoin = off";

/// The cursor moves in the same statement, so no order is copied twice, and the insert need not look for conflicts.
/// `$9` may be empty, since `unnest` pads it with nulls.
const COPY: &str = "
    WITH moved AS (UPDATE copied SET entry = $12), paid AS (
        UPDATE orders SET status = 'confirmed', payment_ref = payment.ref
        FROM unnest($10::uuid[], $11::text[]) AS payment (id, ref) WHERE orders.id = payment.id
    )
    INSERT INTO orders SELECT *, CASE WHEN ref IS NULL THEN 'held' ELSE 'confirmed' END
    FROM unnest($1::uuid[], $2::bigint[], $3::timestamptz[], $4::timestamptz[], $5::text[], $6::text[], $7::text[],
        $8::text[], $9::text[]) AS placed (id, price, created_at, expires_at, activity, buyer, item, key, ref)";

pub async fn connect(url: &str) -> sqlx::Result<PgConnection> {
    let mut postgres = orders::connect(url).await?;
    for statements in [orders::TABLE, SET_UP] {
        sqlx::raw_sql(statements).execute(&mut postgres).await?;
    }
    Ok(postgres)
}

pub async fn run(mut redis: MultiplexedConnection, mut postgres: PgConnection) -> anyhow::Result<()> {
    let mut cursor: String = sqlx::query_scalar("SELECT entry FROM copied").fetch_one(&mut postgres).await?;
    let mut most = RECORDS_A_STATEMENT;
    loop {
        let mut read = cmd("XRANGE");
        read.arg(STREAM).arg(format!("({cursor}")).arg("+").arg("COUNT").arg(most);
        let entries: Vec<(String, (String, Vec<u8>))> = read.query_async(&mut redis).await?;
        let is_full = entries.len() == most;
        if let Some((last, _)) = entries.last() {
            cursor.clone_from(last);
            let (mut orders, mut payments) = (Vec::new(), Vec::new());
            for (_, (kind, packed)) in &entries {
                if kind == "p" { unpack_all(packed, &mut payments) } else { unpack_all(packed, &mut orders) }?;
            }
            // The next entries are likely to be as large as these.
            most = (RECORDS_A_STATEMENT * entries.len()).div_ceil(orders.len() + payments.len());
            copy(&mut postgres, &orders, payments, &cursor).await?;
            let (millis, number) = cursor.split_once('-').expect("an entry's id has two parts");
            let next = format!("{millis}-{}", number.parse::<u64>()? + 1);
            cmd("XTRIM").arg(STREAM).arg("MINID").arg(next).exec_async(&mut redis).await?;
        }
        if !is_full {
            tokio::time::sleep(BREATH).await;
        }
    }
}

fn unpack_all<T: bincode::Decode<()>>(mut packed: &[u8], records: &mut Vec<T>) -> anyhow::Result<()> {
    while !packed.is_empty() {
        let (record, length) = bincode::decode_from_slice(packed, standard())?;
        records.push(record);
        packed = &packed[length..];
    }
    Ok(())
}

/// An order that is read together with its payment is inserted as paid, which spares it the update.
async fn copy(postgres: &mut PgConnection, batch: &[Order], payments: Vec<Payment>, cursor: &str) -> sqlx::Result<()> {
    fn column<'a, T>(batch: &'a [Order], field: impl FnMut(&'a Order) -> T) -> Vec<T> {
        batch.iter().map(field).collect()
    }
    let mut refs: HashMap<_, _> = payments.into_iter().map(|paid| (paid.order, paid.payment_ref)).collect();
    let new_refs = if refs.is_empty() { Vec::new() } else { column(batch, |order| refs.remove(&order.id)) };
    let (old_ids, old_refs): (Vec<_>, Vec<_>) = refs.into_iter().map(|(id, text)| (Uuid::from_u128(id), text)).unzip();
    let insert = sqlx::query(COPY)
        .bind(column(batch, |order| Uuid::from_u128(order.id)))
        .bind(column(batch, |order| order.price))
        .bind(column(batch, |order| time(order.created_at)))
        .bind(column(batch, |order| time(order.expires_at)))
        .bind(column(batch, |order| order.activity.as_str()))
        .bind(column(batch, |order| order.buyer.as_str()))
        .bind(column(batch, |order| order.item.as_str()))
        .bind(column(batch, |order| order.key.as_deref()));
    insert.bind(new_refs).bind(old_ids).bind(old_refs).bind(cursor).execute(postgres).await.map(drop)
}
