//! The Redis-script peer: Lua marks the buyer, takes a unit and adds the order to a stream, which a consumer copies to
//! Postgres. All the orders that are waiting go to Redis as one pipeline. How durable that is, is Redis's setting.

use std::time::Duration;

use bincode::config::standard;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, Value, cmd};
use sqlx::PgConnection;
use uuid::Uuid;

use crate::orders::{self, Order, time};
use crate::shop::{self, Outcome, Queue, Stock, Workers};

const STREAM: &str = "orders";
const LONGEST_PIPELINE: usize = 1_024;
const LARGEST_BATCH: usize = 5_000;
/// Orders gather for this long after a batch that was not full.
const BREATH: Duration = Duration::from_millis(20);

/// A winner costs three calls. Returns 1 for a winner, 0 if sold out, or the buyer's earlier order.
const RESERVE: &str = "
    if redis.call('HSETNX', KEYS[2], ARGV[1], ARGV[2]) == 0 then
        return redis.call('HGET', KEYS[2], ARGV[1])
    end
    if redis.call('DECR', KEYS[1]) < 0 then
        redis.call('INCR', KEYS[1])
        redis.call('HDEL', KEYS[2], ARGV[1])
        return 0
    end
    redis.call('XADD', KEYS[3], '*', 'o', ARGV[2])
    return 1";

const CURSOR: &str = "CREATE TABLE copied (entry text NOT NULL); INSERT INTO copied VALUES ('0-0')";

/// The cursor moves in the same statement, so no order is copied twice, and the insert need not look for conflicts.
const COPY: &str = "
    WITH moved AS (UPDATE copied SET entry = $9)
    INSERT INTO orders SELECT * FROM unnest($1::uuid[], $2::bigint[], $3::timestamptz[], $4::timestamptz[],
        $5::text[], $6::text[], $7::text[], $8::text[])";

#[derive(clap::Args)]
pub struct Settings {
    #[command(flatten)]
    shop: shop::Settings,
    #[arg(long)]
    redis_url: String,
}

struct RedisScript(MultiplexedConnection);

impl Stock for RedisScript {
    async fn open(&self, activity: &str, units: i64) -> anyhow::Result<()> {
        Ok(cmd("SET").arg(stock_key(activity)).arg(units).exec_async(&mut self.0.clone()).await?)
    }

    async fn available(&self, activity: &str) -> anyhow::Result<i64> {
        let mut redis = self.0.clone();
        while cmd("XLEN").arg(STREAM).query_async::<u64>(&mut redis).await? > 0 {
            tokio::time::sleep(BREATH / 4).await;
        }
        Ok(cmd("GET").arg(stock_key(activity)).query_async(&mut redis).await?)
    }
}

fn stock_key(activity: &str) -> String {
    ["stock:", activity].concat()
}

pub async fn serve(settings: Settings) -> anyhow::Result<()> {
    let mut postgres = orders::connect(&settings.shop.database_url).await?;
    for table in [orders::TABLE, CURSOR] {
        sqlx::raw_sql(table).execute(&mut postgres).await?;
    }
    let client = Client::open(settings.redis_url)?;
    let config = AsyncConnectionConfig::new().set_response_timeout(None);
    let connect = || client.get_multiplexed_async_connection_with_config(&config);
    let mut redis = connect().await?;
    let script: String = cmd("SCRIPT").arg("LOAD").arg(RESERVE).query_async(&mut redis).await?;

    let mut workers = Workers::new();
    for _ in 0..settings.shop.pool {
        workers.tasks.spawn(sell(connect().await?, script.clone(), workers.queue.clone()));
    }
    workers.tasks.spawn(consume(connect().await?, postgres));
    shop::serve(&settings.shop, RedisScript(redis), workers).await
}

async fn sell(mut redis: MultiplexedConnection, script: String, queue: Queue) -> anyhow::Result<()> {
    let (mut jobs, mut packed) = (Vec::new(), Vec::new());
    while queue.lock().await.recv_many(&mut jobs, LONGEST_PIPELINE).await > 0 {
        let mut pipeline = redis::Pipeline::with_capacity(jobs.len());
        for (order, _) in &jobs {
            packed.clear();
            bincode::encode_into_std_write(order, &mut packed, standard())?;
            let mut call = redis::Cmd::with_capacity(8, 256);
            call.arg("EVALSHA").arg(&script).arg(3).arg(stock_key(&order.activity));
            call.arg(["buyers:", &order.activity].concat()).arg(STREAM).arg(&order.buyer).arg(&packed[..]);
            pipeline.add_command(call);
        }
        let answers: Vec<Value> = pipeline.query_async(&mut redis).await?;
        for ((order, reply), answer) in jobs.drain(..).zip(answers) {
            let _ = reply.send(match answer {
                Value::Int(1) => Outcome::Placed(order),
                Value::Int(0) => Outcome::SoldOut,
                Value::BulkString(earlier) => Outcome::of_repeat(order.key, unpack(&earlier)?),
                other => anyhow::bail!("the script answered {other:?}"),
            });
        }
    }
    Ok(())
}

fn unpack(packed: &[u8]) -> anyhow::Result<Order> {
    Ok(bincode::decode_from_slice(packed, standard())?.0)
}

async fn consume(mut redis: MultiplexedConnection, mut postgres: PgConnection) -> anyhow::Result<()> {
    let mut cursor: String = sqlx::query_scalar("SELECT entry FROM copied").fetch_one(&mut postgres).await?;
    loop {
        let mut read = cmd("XRANGE");
        read.arg(STREAM).arg(format!("({cursor}")).arg("+").arg("COUNT").arg(LARGEST_BATCH);
        let entries: Vec<(String, (Value, Vec<u8>))> = read.query_async(&mut redis).await?;
        if let Some((last, _)) = entries.last() {
            cursor.clone_from(last);
            let batch = entries.iter().map(|(_, (_, packed))| unpack(packed)).collect::<Result<Vec<_>, _>>()?;
            copy(&mut postgres, &batch, &cursor).await?;
            let (millis, number) = cursor.split_once('-').expect("an entry's id has two parts");
            let next = format!("{millis}-{}", number.parse::<u64>()? + 1);
            cmd("XTRIM").arg(STREAM).arg("MINID").arg(next).exec_async(&mut redis).await?;
        }
        if entries.len() < LARGEST_BATCH {
            tokio::time::sleep(BREATH).await;
        }
    }
}

async fn copy(postgres: &mut PgConnection, batch: &[Order], cursor: &str) -> sqlx::Result<()> {
    fn column<'a, T>(batch: &'a [Order], field: impl Fn(&'a Order) -> T) -> Vec<T> {
        batch.iter().map(field).collect()
    }
    let insert = sqlx::query(COPY)
        .bind(column(batch, |order| Uuid::from_u128(order.id)))
        .bind(column(batch, |order| order.price))
        .bind(column(batch, |order| time(order.created_at)))
        .bind(column(batch, |order| time(order.expires_at)))
        .bind(column(batch, |order| order.activity.as_str()))
        .bind(column(batch, |order| order.buyer.as_str()))
        .bind(column(batch, |order| order.item.as_str()))
        .bind(column(batch, |order| order.key.as_deref()));
    insert.bind(cursor).execute(postgres).await.map(drop)
}
