//! Connections to Postgres. Commits have a pool of their own, so that no reader can hold up a sale.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::task::AbortOnDropHandle;

use super::commits::Commits;
use super::connector::Connector;
use super::health::Health;
use super::pool::{Pool, Session};
use super::reaper::Reaper;
use super::{LogError, address, startup, warnings};

/// With the one that inspects the others, a node has 20.
const COMMIT_CONNECTIONS: usize = 7;
const READ_CONNECTIONS: usize = 12;
pub(super) const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(3);
/// For a connection while nothing can be committed.
const SHORT_TIMEOUT: Duration = Duration::from_millis(500);
/// For a statement that someone is waiting on.
const STATEMENT_TIMEOUT: Duration = Duration::from_secs(4);

/// Settings under which Postgres may lose a commit that it has acknowledged, and which no commit can override.
const RISKS: &str = "
    SELECT 'replication is asynchronous, so a failover can lose acknowledged sales'
    WHERE EXISTS (SELECT FROM pg_stat_replication) AND current_setting('synchronous_standby_names') = ''";

#[derive(Clone)]
pub struct Database {
    pub(super) commits: Arc<Commits>,
    pub(super) health: Arc<Health>,
    writes: Arc<Pool>,
    reads: Arc<Pool>,
    _watching: Arc<AbortOnDropHandle<()>>,
}

impl Database {
    /// Connects, and brings the schema up to date.
    pub async fn open(url: &str) -> anyhow::Result<Self> {
        let options = address::parse(url)?;
        startup::prepare(&options).await?;
        let connector = Arc::new(Connector::new(options));
        let inspector = connector.connect_now().await.map_err(sqlx::Error::from)?;
        let reaper = Arc::new(Reaper::default());
        let health = Arc::new(Health::new());
        let writes = Pool::new(COMMIT_CONNECTIONS, connector.clone(), reaper.clone());
        let reads = Pool::new(READ_CONNECTIONS, connector.clone(), reaper.clone());
        let watching = tokio::spawn({
            let health = health.clone();
            let writes = writes.clone();
            let reads = reads.clone();
            async move {
                let inspecting = health.keep_inspecting(&connector, &reaper, [&writes, &reads], inspector);
                tokio::join!(health.keep_probing(&writes), inspecting);
            }
        });
        Ok(Self { commits: Arc::default(), health, writes, reads, _watching: AbortOnDropHandle::new(watching).into() })
    }

    pub async fn risks(&self) -> sqlx::Result<Vec<String>> {
        let mut session = self.session().await?;
        let risks = sqlx::query_scalar(RISKS).fetch_all(&mut *session).await?;
        Ok(session.done(risks))
    }

    /// A connection for anything but the log's own writes.
    pub async fn session(&self) -> sqlx::Result<Session> {
        self.reads.acquire(self.acquire_timeout()).await
    }

    pub(super) async fn commit_session(&self) -> sqlx::Result<Session> {
        self.writes.acquire(self.acquire_timeout()).await
    }

    fn acquire_timeout(&self) -> Duration {
        if self.is_unreachable() { SHORT_TIMEOUT } else { ACQUIRE_TIMEOUT }
    }

    /// Gives up on `work` when someone has waited long enough for it, and fails if Postgres warns of it. A write that
    /// anyone is told of must run in here, or be followed by [`Database::confirm_durable`].
    pub async fn with_timeout<T>(work: impl Future<Output = Result<T, LogError>>) -> Result<T, LogError> {
        tokio::time::timeout(STATEMENT_TIMEOUT, warnings::forbid(Box::pin(work)))
            .await
            .map_err(|_| LogError::Timeout)?
    }
}
