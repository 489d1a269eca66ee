//! One shared connection to Redis. A task makes it, and makes it again when it fails or the master moves, so a caller
//! who gives up loses no progress. No call waits for long, and an outage is logged once.

use std::time::Duration;

use anyhow::Context;
use parking_lot::Mutex;
use redis::aio::{ConnectionLike, MultiplexedConnection};
use redis::cluster_async::ClusterConnection;
use redis::{AsyncConnectionConfig, Client, Cmd, ConnectionAddr, Pipeline, RedisFuture, RedisResult, Value};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::address::Address;

const CALL_TIMEOUT: Duration = Duration::from_secs(1);
/// Long enough to get past a Sentinel or a cluster's node that is silent.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const RECONNECT_INTERVAL: Duration = Duration::from_millis(250);
const PING_INTERVAL: Duration = Duration::from_secs(2);
/// An outage counts as over after this long without a failure. A cluster that lacks one master fails some calls and
/// answers others, and that should be logged as one outage.
const RECOVERED_AFTER: Duration = Duration::from_secs(2);

pub struct Redis {
    /// `None` while a connection is being made, unless the last try failed.
    link: watch::Receiver<Option<Result<Link, String>>>,
    last_failure: Mutex<Option<Instant>>,
    _keeper: AbortOnDropHandle<()>,
}

#[derive(Clone)]
struct Link {
    connection: Connection,
    /// A server, or the master that the Sentinels named.
    server: Option<ConnectionAddr>,
    failed: CancellationToken,
}

impl Redis {
    /// Connects in the background, so that a node starts without Redis.
    pub fn new(url: &str) -> anyhow::Result<Self> {
        let address = Address::parse(url).context("the Redis URL is not valid")?;
        let (links, link) = watch::channel(None);
        let keeper = AbortOnDropHandle::new(tokio::spawn(keep_connected(address, links)));
        Ok(Self { link, last_failure: Mutex::new(None), _keeper: keeper })
    }

    /// Runs `call` with a timeout. If it fails, this returns `None` and the connection is replaced.
    pub(super) async fn run<T, F>(&self, call: impl FnOnce(Connection) -> F) -> Option<T>
    where
        F: Future<Output = RedisResult<T>>,
    {
        let mut used = None;
        let attempt = async {
            let link = self.link.clone().wait_for(Option::is_some).await.ok().and_then(|link| link.clone());
            let Link { connection, failed, .. } = link.ok_or("the node is stopping")??;
            used = Some(failed);
            call(connection).await.map_err(|error| error.to_string())
        };
        let result = within(CALL_TIMEOUT, attempt).await;
        if let (Err(_), Some(failed)) = (&result, used) {
            failed.cancel();
        }
        self.report(result.as_ref().err());
        result.ok()
    }

    fn report(&self, error: Option<&String>) {
        let mut last_failure = self.last_failure.lock();
        match error {
            Some(error) if last_failure.replace(Instant::now()).is_none() => {
                tracing::warn!("Redis failed, and the sale goes on without it: {error}");
            }
            None if last_failure.take_if(|at| at.elapsed() > RECOVERED_AFTER).is_some() => {
                tracing::info!("Redis is back")
            }
            _ => {}
        }
    }
}

async fn within<T>(time_limit: Duration, work: impl Future<Output = Result<T, String>>) -> Result<T, String> {
    timeout(time_limit, work).await.unwrap_or_else(|_| Err("it did not answer in time".into()))
}

async fn keep_connected(mut address: Address, links: watch::Sender<Option<Result<Link, String>>>) {
    loop {
        let next_try = Instant::now() + RECONNECT_INTERVAL;
        let link = within(CONNECT_TIMEOUT, connect_if_supported(&mut address)).await;
        links.send_replace(Some(link.clone()));
        if let Ok(link) = link {
            link.failed.run_until_cancelled(until_outdated(&mut address, link.clone())).await;
            links.send_replace(None);
        }
        sleep_until(next_try).await;
    }
}

async fn connect_if_supported(address: &mut Address) -> Result<Link, String> {
    let mut link = connect(address).await.map_err(|error| error.to_string())?;
    // The version check passes if it times out, so that one unresponsive cluster node does not block the use of the
    // others.
    timeout(CALL_TIMEOUT, super::version::check(&mut link.connection)).await.unwrap_or(Ok(()))?;
    Ok(link)
}

async fn connect(address: &mut Address) -> RedisResult<Link> {
    let single = async |client: Client| {
        let config = AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        let connection = client.get_multiplexed_async_connection_with_config(&config).await?;
        RedisResult::Ok((Connection::Single(connection), Some(client.get_connection_info().addr().clone())))
    };
    let (connection, server) = match address {
        Address::Server(client) => single(client.clone()).await?,
        Address::Sentinels(sentinels) => single(sentinels.async_get_client().await?).await?,
        Address::Cluster(cluster) => (Connection::Cluster(cluster.get_async_connection().await?), None),
    };
    Ok(Link { connection, server, failed: CancellationToken::new() })
}

/// Returns when the connection stops answering pings, or when the Sentinels name another master.
async fn until_outdated(address: &mut Address, mut link: Link) {
    loop {
        sleep(PING_INTERVAL).await;
        if !matches!(timeout(CALL_TIMEOUT, redis::cmd("PING").exec_async(&mut link.connection)).await, Ok(Ok(()))) {
            return;
        }
        // A replaced master accepts writes until a Sentinel reaches it, so no error would reveal the change.
        if let Address::Sentinels(sentinels) = address
            && let Ok(Ok(master)) = timeout(CONNECT_TIMEOUT, sentinels.async_get_client()).await
            && let master = master.get_connection_info().addr()
            && link.server.as_ref().is_some_and(|server| server.to_string() != master.to_string())
        {
            return tracing::info!("Redis has a new master, {master}");
        }
    }
}

/// In a cluster, the keys of one pipeline must share a hash tag.
#[derive(Clone)]
pub(super) enum Connection {
    Single(MultiplexedConnection),
    Cluster(ClusterConnection),
}

impl ConnectionLike for Connection {
    fn req_packed_command<'a>(&'a mut self, command: &'a Cmd) -> RedisFuture<'a, Value> {
        match self {
            Self::Single(connection) => connection.req_packed_command(command),
            Self::Cluster(connection) => connection.req_packed_command(command),
        }
    }

    fn req_packed_commands<'a>(
        &'a mut self,
        pipeline: &'a Pipeline,
        offset: usize,
        count: usize,
    ) -> RedisFuture<'a, Vec<Value>> {
        match self {
            Self::Single(connection) => connection.req_packed_commands(pipeline, offset, count),
            Self::Cluster(connection) => connection.req_packed_commands(pipeline, offset, count),
        }
    }

    fn get_db(&self) -> i64 {
        match self {
            Self::Single(connection) => connection.get_db(),
            Self::Cluster(connection) => connection.get_db(),
        }
    }
}
