//! One shared connection to Redis, made again after a failure. No call waits for long, and an outage is logged once.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Context;
use redis::aio::MultiplexedConnection;
use redis::io::tcp::TcpSettings;
use redis::{AsyncConnectionConfig, Client, IntoConnectionInfo, RedisResult};
use tokio::sync::Mutex;

const TIMEOUT: Duration = Duration::from_secs(1);

pub struct Redis {
    client: Client,
    connection: Mutex<Option<MultiplexedConnection>>,
    failing: AtomicBool,
}

impl Redis {
    /// Connects on first use, so that a node starts without Redis.
    pub fn new(url: &str) -> anyhow::Result<Self> {
        let info = url.into_connection_info().context("the Redis URL is not valid")?;
        let client = Client::open(info.set_tcp_settings(TcpSettings::default().set_nodelay(true)))?;
        Ok(Self { client, connection: Mutex::new(None), failing: AtomicBool::new(false) })
    }

    /// `None` if Redis failed.
    pub(super) async fn run<T, F>(&self, call: impl FnOnce(MultiplexedConnection) -> F) -> Option<T>
    where
        F: Future<Output = RedisResult<T>>,
    {
        let attempt = async { call(self.connect().await?).await };
        let result = match tokio::time::timeout(TIMEOUT, attempt).await {
            Ok(result) => result.map_err(|error| error.to_string()),
            Err(_) => Err("it did not answer in time".into()),
        };
        match (&result, self.failing.swap(result.is_err(), Ordering::Relaxed)) {
            (Err(error), false) => tracing::warn!("Redis failed, and the sale goes on without it: {error}"),
            (Ok(_), true) => tracing::info!("Redis is back"),
            _ => {}
        }
        if let (Err(_), Ok(mut connection)) = (&result, self.connection.try_lock()) {
            *connection = None;
        }
        result.ok()
    }

    async fn connect(&self) -> RedisResult<MultiplexedConnection> {
        let mut slot = self.connection.lock().await;
        if let Some(connection) = &*slot {
            return Ok(connection.clone());
        }
        let config = AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        Ok(slot.insert(self.client.get_multiplexed_async_connection_with_config(&config).await?).clone())
    }
}
