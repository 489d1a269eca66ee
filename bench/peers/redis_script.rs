//! The Redis-script peer: Lua marks the buyer, takes a unit and adds the order to a stream, which a consumer copies to
//! Postgres. All the calls that are waiting go to Redis as one pipeline. How durable that is, is Redis's setting.
//!
//! An order's id ends in a hash of its buyer, and that is its field in Redis. So one field keeps a buyer to one order
//! and lets a confirm find it, and a reservation writes no second index.

use bincode::config::standard;
use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, Cmd, Value, cmd};
use sha2::{Digest, Sha256};
use tokio::sync::oneshot;

use crate::back_office;
use crate::consumer::{self, BREATH, STREAM};
use crate::orders::{Order, Payment};
use crate::shop::{self, ALREADY_PAID, Job, NOT_FOUND, Outcome, Problem, Queue, Stock, Workers};

const LONGEST_PIPELINE: usize = 1_024;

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

/// A batch of winners costs four calls. It is given all the fields and then all the orders, and returns 1 if all have
/// won, or else what `RESERVE` would for each.
const RESERVE_ALL: &str = "
    local count, taken, won, fields, orders = #ARGV / 2, 0, {}, {}, {}
    local answers = redis.call('HMGET', KEYS[2], unpack(ARGV, 1, count))
    local left = redis.call('DECRBY', KEYS[1], count) + count
    for place = 1, count do
        local field, order = ARGV[place], ARGV[count + place]
        local answer = answers[place] or won[field] or (taken < left and 1 or 0)
        if answer == 1 then
            taken = taken + 1
            won[field], orders[taken] = order, order
            fields[2 * taken - 1] = field
            fields[2 * taken] = order
        end
        answers[place] = answer
    end
    if taken > 0 then
        redis.call('HSET', KEYS[2], unpack(fields))
        redis.call('XADD', KEYS[3], '*', 'o', table.concat(orders))
    end
    if taken == count then
        return 1
    end
    redis.call('INCRBY', KEYS[1], count - taken)
    return answers";

/// A payment costs three calls. Returns the order, 0 if there is none, or 1 if it has another payment. A packed order
/// and a packed payment both start with the order's id, in 17 bytes.
const CONFIRM: &str = "
    local order = redis.call('HGET', KEYS[2], ARGV[1])
    if not order or order:sub(1, 17) ~= ARGV[2]:sub(1, 17) then
        return 0
    end
    if redis.call('HSETNX', KEYS[1], ARGV[1], ARGV[2]) == 0 then
        return redis.call('HGET', KEYS[1], ARGV[1]) == ARGV[2] and order or 1
    end
    redis.call('XADD', KEYS[3], '*', 'p', ARGV[2])
    return order";

#[derive(clap::Args)]
pub struct Settings {
    #[command(flatten)]
    shop: shop::Settings,
    #[arg(long)]
    redis_url: String,
}

pub enum Call {
    Reserve(Job),
    Confirm { activity: String, payment: Payment, reply: oneshot::Sender<Result<Order, Problem>> },
}

impl From<Job> for Call {
    fn from(job: Job) -> Self {
        Self::Reserve(job)
    }
}

/// The hashes by which Redis knows the scripts.
#[derive(Clone)]
struct Scripts {
    reserve: String,
    reserve_all: String,
    confirm: String,
}

pub struct RedisScript {
    redis: MultiplexedConnection,
    scripts: Scripts,
}

impl RedisScript {
    /// A batch goes to Redis at once, so that the next can be parsed while this one runs.
    pub async fn reserve_all(&self, activity: &str, orders: Vec<Order>) -> anyhow::Result<Vec<Outcome>> {
        if orders.is_empty() {
            return Ok(Vec::new());
        }
        let mut call = script_call(&self.scripts.reserve_all, stock_key(activity), activity, orders.len());
        for order in &orders {
            call.arg(&field(order.id)[..]);
        }
        let mut buffer = Vec::new();
        for order in &orders {
            call.arg(pack(order, &mut buffer)?);
        }
        match call.query_async(&mut self.redis.clone()).await? {
            Value::Int(1) => Ok(orders.into_iter().map(Outcome::Placed).collect()),
            Value::Array(answers) => orders.into_iter().zip(answers).map(|(order, it)| outcome(order, it)).collect(),
            other => anyhow::bail!("the script answered {other:?}"),
        }
    }
}

impl Stock for RedisScript {
    async fn open(&self, activity: &str, units: i64) -> anyhow::Result<()> {
        Ok(cmd("SET").arg(stock_key(activity)).arg(units).exec_async(&mut self.redis.clone()).await?)
    }

    async fn available(&self, activity: &str) -> anyhow::Result<i64> {
        let mut redis = self.redis.clone();
        while cmd("XLEN").arg(STREAM).query_async::<u64>(&mut redis).await? > 0 {
            tokio::time::sleep(BREATH / 4).await;
        }
        Ok(cmd("GET").arg(stock_key(activity)).query_async(&mut redis).await?)
    }

    fn id_tail(activity: &str, buyer: &str) -> [u8; 10] {
        let hash = Sha256::new().chain_update(activity).chain_update("/").chain_update(buyer).finalize();
        std::array::from_fn(|place| hash[place])
    }
}

fn stock_key(activity: &str) -> String {
    ["stock:", activity].concat()
}

fn field(id: u128) -> [u8; 10] {
    *id.to_be_bytes().last_chunk().expect("an id has 16 bytes")
}

/// A call with its keys, and room for so many records.
fn script_call(script: &str, first_key: String, activity: &str, records: usize) -> Cmd {
    let mut call = Cmd::with_capacity(6 + 2 * records, 128 + 128 * records);
    call.arg("EVALSHA").arg(script).arg(3).arg(first_key).arg(["buyers:", activity].concat()).arg(STREAM);
    call
}

pub async fn serve(settings: Settings) -> anyhow::Result<()> {
    let postgres = consumer::connect(&settings.shop.database_url).await?;
    let client = Client::open(settings.redis_url)?;
    let config = AsyncConnectionConfig::new().set_response_timeout(None);
    let connect = || client.get_multiplexed_async_connection_with_config(&config);
    let mut redis = connect().await?;
    let mut loads = redis::pipe();
    for script in [RESERVE, RESERVE_ALL, CONFIRM] {
        loads.cmd("SCRIPT").arg("LOAD").arg(script);
    }
    let (reserve, reserve_all, confirm) = loads.query_async(&mut redis).await?;
    let scripts = Scripts { reserve, reserve_all, confirm };

    let mut workers = Workers::new();
    for _ in 0..settings.shop.pool {
        workers.tasks.spawn(sell(connect().await?, scripts.clone(), workers.queue.clone()));
    }
    workers.tasks.spawn(consumer::run(connect().await?, postgres));
    shop::serve(&settings.shop, RedisScript { redis, scripts }, workers, back_office::routes()).await
}

async fn sell(mut redis: MultiplexedConnection, scripts: Scripts, queue: Queue<Call>) -> anyhow::Result<()> {
    let (mut jobs, mut buffer) = (Vec::new(), Vec::new());
    while queue.lock().await.recv_many(&mut jobs, LONGEST_PIPELINE).await > 0 {
        let mut pipeline = redis::Pipeline::with_capacity(jobs.len());
        for job in &jobs {
            let (mut call, id, packed) = match job {
                Call::Reserve((order, _)) => {
                    let call = script_call(&scripts.reserve, stock_key(&order.activity), &order.activity, 1);
                    (call, order.id, pack(order, &mut buffer)?)
                }
                Call::Confirm { activity, payment, .. } => {
                    let call = script_call(&scripts.confirm, ["payments:", activity].concat(), activity, 1);
                    (call, payment.order, pack(payment, &mut buffer)?)
                }
            };
            call.arg(&field(id)[..]).arg(packed);
            pipeline.add_command(call);
        }
        let answers: Vec<Value> = pipeline.query_async(&mut redis).await?;
        for (job, answer) in jobs.drain(..).zip(answers) {
            match job {
                Call::Reserve((order, reply)) => drop(reply.send(outcome(order, answer)?)),
                Call::Confirm { reply, .. } => drop(reply.send(paid_order(answer)?)),
            }
        }
    }
    Ok(())
}

fn outcome(order: Order, answer: Value) -> anyhow::Result<Outcome> {
    Ok(match answer {
        Value::Int(1) => Outcome::Placed(order),
        Value::Int(0) => Outcome::SoldOut,
        Value::BulkString(earlier) => Outcome::of_repeat(order.key, unpack(&earlier)?),
        other => anyhow::bail!("the script answered {other:?}"),
    })
}

fn paid_order(answer: Value) -> anyhow::Result<Result<Order, Problem>> {
    Ok(match answer {
        Value::BulkString(order) => Ok(unpack(&order)?),
        Value::Int(0) => Err(NOT_FOUND),
        Value::Int(1) => Err(ALREADY_PAID),
        other => anyhow::bail!("the script answered {other:?}"),
    })
}

fn pack<'a>(record: &impl bincode::Encode, buffer: &'a mut Vec<u8>) -> anyhow::Result<&'a [u8]> {
    buffer.clear();
    bincode::encode_into_std_write(record, buffer, standard())?;
    Ok(buffer)
}

fn unpack(packed: &[u8]) -> anyhow::Result<Order> {
    Ok(bincode::decode_from_slice(packed, standard())?.0)
}
