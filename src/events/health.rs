//! Whether the node can commit, and why not. One probe finds out by committing, and all that has failed waits for it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use sqlx::{Connection, PgConnection};
use tokio::sync::{Notify, Semaphore, watch};
use tokio::time::{sleep, timeout};

use super::backoff::{Backoff, jitter};
use super::connector::{Connector, Link};
use super::pool::Pool;
use super::reaper::Reaper;
use super::{Database, LogError};

const PROBE_INTERVAL: Duration = Duration::from_millis(500);
const INSPECTION_TIMEOUT: Duration = Duration::from_secs(2);
/// For a backend to end once it has been told to.
const REAP_INTERVAL: Duration = Duration::from_millis(10);
const RETRY: Duration = Duration::from_millis(500);
/// Loads that take a lease at once. The other commit connections stay free for the activities that are selling.
const LOADS: usize = 4;

const PROBE: &str = "
    INSERT INTO doorbuster.probes VALUES (pg_backend_pid() % 64, now())
    ON CONFLICT (slot) DO UPDATE SET at = excluded.at";

/// Rolled back. It fills several pages, since a full disk still has room for a row that is rewritten in place.
const APPEND: &str = "
    INSERT INTO doorbuster.events (stream, seq, at, version, type, payload, hash)
    SELECT -pg_backend_pid(), seq, now(), 0, 'probe', repeat('.', 1000)::bytea, '' FROM generate_series(1, 64) AS seq";

/// The classes of SQLSTATE for lack of resources, failures of the system and internal errors, and a missing right.
const CANNOT_APPEND: [&str; 4] = ["53", "58", "XX", "42501"];

const INSPECT: &str = "
    SELECT pg_is_in_recovery(), EXISTS (
        SELECT FROM pg_stat_activity
        WHERE datname = current_database() AND application_name = 'doorbuster' AND wait_event = 'SyncRep'
            AND query_start < clock_timestamp() - interval '2 seconds'
    )";

pub(super) struct Health {
    /// Why nothing can be committed.
    failure: watch::Sender<Option<Arc<LogError>>>,
    probe_now: Notify,
    /// Set from when the log's table refuses events until it takes some again.
    must_append: AtomicBool,
    loads: Semaphore,
}

impl Health {
    pub fn new() -> Self {
        Self {
            failure: watch::Sender::new(None),
            probe_now: Notify::new(),
            must_append: AtomicBool::new(false),
            loads: Semaphore::new(LOADS),
        }
    }

    /// Has the probe look into a failed commit.
    pub fn suspect(&self, error: &LogError) {
        if let LogError::Database(sqlx::Error::Database(error)) = error
            && error.code().is_some_and(|code| CANNOT_APPEND.iter().any(|class| code.starts_with(class)))
        {
            self.must_append.store(true, Ordering::Relaxed);
        }
        self.probe_now.notify_one();
    }

    fn fail(&self, error: LogError) {
        self.failure.send_if_modified(|failure| {
            // A timeout says less than whatever is known already.
            let is_vague = matches!(error, LogError::Timeout | LogError::Database(sqlx::Error::PoolTimedOut));
            if failure.as_ref().is_some_and(|known| is_vague || known.to_string() == error.to_string()) {
                return false;
            }
            if error.is_news("probe") || failure.is_none() {
                tracing::error!("nothing can be committed: {error}");
            }
            *failure = Some(Arc::new(error));
            true
        });
    }

    pub async fn keep_probing(&self, pool: &Arc<Pool>) {
        let mut backoff = Backoff::default();
        loop {
            match self.probe(pool).await {
                Ok(()) => {
                    if self.failure.send_if_modified(|failure| failure.take().is_some()) {
                        tracing::warn!("Postgres takes commits again");
                    }
                    backoff = Backoff::default();
                    let _ = timeout(PROBE_INTERVAL, self.probe_now.notified()).await;
                }
                Err(error) => {
                    self.fail(error);
                    sleep(backoff.after_failure()).await;
                }
            }
        }
    }

    async fn probe(&self, pool: &Arc<Pool>) -> Result<(), LogError> {
        Database::with_timeout(async {
            let mut session = pool.acquire(super::database::ACQUIRE_TIMEOUT).await?;
            if self.must_append.load(Ordering::Relaxed) {
                let mut transaction = session.begin().await?;
                sqlx::query(APPEND).execute(&mut *transaction).await?;
                transaction.rollback().await?;
                self.must_append.store(false, Ordering::Relaxed);
            }
            sqlx::query(PROBE).execute(&mut *session).await?;
            session.done(Ok(()))
        })
        .await
    }

    /// Reaps, and looks for commits that wait for a standby. It has a connection of its own, which never writes, so
    /// it works when all the others are stuck.
    pub async fn keep_inspecting(&self, connector: &Connector, reaper: &Reaper, pools: [&Pool; 2], first: Link) {
        let mut backoff = Backoff::default();
        let mut link = Some(first);
        loop {
            if let Some(mut link) = link {
                while let Ok(Ok(Some(pause))) =
                    timeout(INSPECTION_TIMEOUT, self.inspect(&mut link.connection, reaper)).await
                {
                    backoff = Backoff::default();
                    let _ = timeout(pause, reaper.has_work.notified()).await;
                }
                reaper.abandon(link, None);
                pools.into_iter().for_each(Pool::discard_idle);
            }
            reaper.close_sockets();
            sleep(backoff.after_failure()).await;
            link = connector.connect_now().await.ok();
        }
    }

    /// Returns how soon to look again, or `None` on a standby: the URL may lead to the primary by now.
    async fn inspect(&self, connection: &mut PgConnection, reaper: &Reaper) -> sqlx::Result<Option<Duration>> {
        let (is_standby, lacks_standby): (bool, bool) = sqlx::query_as(INSPECT).fetch_one(&mut *connection).await?;
        if lacks_standby {
            self.fail(LogError::NoStandby);
        }
        let pause = if reaper.reap(connection).await? { REAP_INTERVAL } else { PROBE_INTERVAL };
        Ok((!is_standby).then_some(pause))
    }
}

impl Database {
    /// Why nothing can be committed, as the probe last found.
    pub fn failure(&self) -> Option<Arc<LogError>> {
        self.health.failure.borrow().clone()
    }

    pub fn is_unreachable(&self) -> bool {
        self.health.failure.borrow().is_some()
    }

    /// Waits before work that has failed is tried again: until the probe has news, and then a little more.
    pub async fn back_off(&self) {
        let mut failure = self.health.failure.subscribe();
        if failure.borrow_and_update().is_some() {
            let _ = failure.changed().await;
        }
        sleep(jitter(RETRY)).await;
    }

    /// Runs a load's first statement in its turn. While nothing can be committed, it fails without asking Postgres.
    pub async fn in_turn<T>(&self, work: impl Future<Output = Result<T, LogError>>) -> Result<T, LogError> {
        let _turn = self.health.loads.acquire().await;
        match self.failure() {
            Some(failure) => Err(LogError::Commit(failure)),
            None => work.await,
        }
    }

    /// Makes sure that all that has been committed or read so far is on disk, and on the synchronous standby. The
    /// write-ahead log is in order, so one durable commit vouches for all before it.
    pub async fn confirm_durable(&self) -> Result<(), LogError> {
        Self::with_timeout(async {
            let mut session = self.commit_session().await?;
            sqlx::query(PROBE).execute(&mut *session).await?;
            session.done(Ok(()))
        })
        .await
    }
}
