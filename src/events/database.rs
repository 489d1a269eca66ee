//! Connections to Postgres. Commits have a pool of their own, so that no reader can hold up a sale.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Context;
use sqlx::pool::PoolConnection;
use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{ConnectOptions, Connection, PgConnection, PgPool, Postgres};

use super::LogError;
use super::commits::Commits;

const COMMIT_CONNECTIONS: u32 = 8;
const READ_CONNECTIONS: u32 = 12;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(3);
/// For a connection while Postgres is away, and for a ping of one that has sat idle.
const SHORT_TIMEOUT: Duration = Duration::from_millis(500);
/// For a statement that someone is waiting on.
const STATEMENT_TIMEOUT: Duration = Duration::from_secs(4);

/// A yes must be on disk whatever the server's default, but a stronger setting than `on` is left alone.
/// The timeouts free the locks of a session whose node has frozen or been cut off.
const SESSION_SETTINGS: &str = "
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';
    SET default_transaction_isolation = 'read committed';
    SET idle_in_transaction_session_timeout = '20s';
    SET lock_timeout = '30s';
    SET statement_timeout = '10min';
    SET jit = off";

/// Settings under which Postgres may lose a commit that it has acknowledged.
const RISKS: &str = "
    SELECT risk FROM (VALUES
        (current_setting('fsync') = 'off', 'fsync is off, so a power cut can lose acknowledged sales'),
        (current_setting('full_page_writes') = 'off',
            'full_page_writes is off, so a power cut can damage the log unless the storage never tears a page'),
        (EXISTS (SELECT FROM pg_stat_replication)
            AND (current_setting('synchronous_standby_names') = '' OR current_setting('synchronous_commit') = 'local'),
            'replication is asynchronous, so a failover can lose acknowledged sales'),
        (current_setting('synchronous_commit') = 'remote_write',
            'synchronous_commit is remote_write, so a standby''s power cut can lose acknowledged sales')
    ) AS checks (applies, risk) WHERE applies";

#[derive(Clone)]
pub struct Database {
    pub(super) commits: Arc<Commits>,
    writes: PgPool,
    reads: PgPool,
    /// Whether the last ping failed.
    away: Arc<AtomicBool>,
}

impl Database {
    /// Connects, and brings the schema up to date.
    pub async fn open(url: &str) -> anyhow::Result<Self> {
        let options: PgConnectOptions = url.parse().context("the database URL is not a Postgres URL")?;
        let options = options.application_name("doorbuster").disable_statement_logging();
        migrate(&options).await?;
        let pool = |connections| {
            PgPoolOptions::new()
                .max_connections(connections)
                .acquire_timeout(ACQUIRE_TIMEOUT)
                .after_connect(|connection, _| {
                    Box::pin(async { sqlx::raw_sql(SESSION_SETTINGS).execute(connection).await.map(drop) })
                })
                // A ping would double a commit's round trips. Only a connection that has sat idle is worth one.
                .test_before_acquire(false)
                .before_acquire(|connection, age| {
                    Box::pin(async move {
                        if age.idle_for > SHORT_TIMEOUT {
                            let pinged = tokio::time::timeout(SHORT_TIMEOUT, connection.ping()).await;
                            pinged.map_err(|_| sqlx::Error::PoolTimedOut)??;
                        }
                        Ok(true)
                    })
                })
                .connect_lazy_with(options.clone())
        };
        Ok(Self {
            commits: Arc::default(),
            writes: pool(COMMIT_CONNECTIONS),
            reads: pool(READ_CONNECTIONS),
            away: Arc::default(),
        })
    }

    pub async fn risks(&self) -> sqlx::Result<Vec<String>> {
        let mut session = self.session().await?;
        let risks = sqlx::query_scalar(RISKS).fetch_all(&mut *session).await?;
        Ok(session.done(risks))
    }

    /// A connection for anything but the log's own writes.
    pub async fn session(&self) -> sqlx::Result<Session> {
        self.acquire(&self.reads).await
    }

    pub(super) async fn commit_session(&self) -> sqlx::Result<Session> {
        self.acquire(&self.writes).await
    }

    async fn acquire(&self, pool: &PgPool) -> sqlx::Result<Session> {
        let patience = if self.is_away() { SHORT_TIMEOUT } else { ACQUIRE_TIMEOUT };
        let connection = tokio::time::timeout(patience, pool.acquire()).await;
        Ok(Session(Some(connection.map_err(|_| sqlx::Error::PoolTimedOut)??), false))
    }

    /// Gives up on `work` when someone has waited long enough for it.
    pub async fn promptly<T>(work: impl Future<Output = Result<T, LogError>>) -> Result<T, LogError> {
        tokio::time::timeout(STATEMENT_TIMEOUT, work).await.map_err(|_| LogError::Timeout)?
    }

    /// Finds out what [`Database::is_away`] says.
    pub async fn ping(&self) {
        let pinged = Self::promptly(async {
            let mut connection = Session(Some(self.writes.acquire().await?), false);
            let pinged = connection.ping().await;
            Ok(pinged.map(|()| connection.done(()))?)
        });
        self.away.store(pinged.await.is_err(), Ordering::Relaxed);
    }

    pub fn is_away(&self) -> bool {
        self.away.load(Ordering::Relaxed)
    }
}

/// A pooled connection that goes back to its pool only after [`Session::done`]. Dropped after an error or in
/// mid-statement, it is closed, since it may be waiting for a reply that never comes.
pub struct Session(Option<PoolConnection<Postgres>>, bool);

impl Session {
    pub fn done<T>(mut self, result: T) -> T {
        self.1 = true;
        result
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if !self.1 {
            drop(self.0.take().map(PoolConnection::detach));
        }
    }
}

impl Deref for Session {
    type Target = PgConnection;

    fn deref(&self) -> &PgConnection {
        self.0.as_ref().expect("taken only on drop")
    }
}

impl DerefMut for Session {
    fn deref_mut(&mut self) -> &mut PgConnection {
        self.0.as_mut().expect("taken only on drop")
    }
}

async fn migrate(options: &PgConnectOptions) -> anyhow::Result<()> {
    let connected = tokio::time::timeout(CONNECT_TIMEOUT, options.connect()).await;
    let mut connection = connected.context("Postgres did not answer in time")?.context("cannot connect to Postgres")?;

    let encoding: String = sqlx::query_scalar("SHOW server_encoding").fetch_one(&mut connection).await?;
    anyhow::ensure!(encoding == "UTF8", "the database's encoding is {encoding}; create it with ENCODING 'UTF8'");

    // Everything is in a schema of its own, so the database can be shared with a shop that also uses sqlx.
    let mut migrator = sqlx::migrate!();
    migrator.create_schema("doorbuster");
    migrator.dangerous_set_table_name("doorbuster.migrations");
    migrator.run(&mut connection).await.context("cannot migrate the database")?;
    Ok(connection.close().await?)
}
