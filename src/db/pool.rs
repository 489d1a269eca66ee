//! A pool whose limit holds in Postgres too. Closing a socket ends neither a statement nor a wait for a standby, so a
//! connection that is given up keeps its slot until the [`Reaper`] has seen its backend go.
//!
//! sqlx's pool frees the slot at once, and reports a refused connection or a full server as a timeout.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sqlx::{Connection, PgConnection};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{sleep, timeout};

use super::DbError;
use super::connector::{ConnectError, Connector, Link};
use super::reaper::Reaper;

/// A connection is pinged only if it has been idle for this long. Pinging every time would double a commit's round
/// trips.
const PING_AFTER: Duration = Duration::from_millis(500);
const PING_TIMEOUT: Duration = Duration::from_millis(500);
/// While Postgres refuses new connections as too many, a caller checks this often for one that was returned to the
/// pool.
const POLL: Duration = Duration::from_millis(10);

pub(super) struct Pool {
    /// One permit for each connection in use. Idle connections hold none, but a new connection is opened only when none
    /// is idle, so the total stays within the pool's size.
    slots: Arc<Semaphore>,
    idle: Mutex<Vec<(Link, Instant)>>,
    connector: Arc<Connector>,
    reaper: Arc<Reaper>,
}

impl Pool {
    pub fn new(size: usize, connector: Arc<Connector>, reaper: Arc<Reaper>) -> Arc<Self> {
        Arc::new(Self { slots: Arc::new(Semaphore::new(size)), idle: Mutex::default(), connector, reaper })
    }

    /// Runs `work` on a connection, which goes back to the pool only if the work succeeds.
    pub async fn run<T, E: From<DbError>>(
        self: &Arc<Self>,
        acquire_timeout: Duration,
        work: impl AsyncFnOnce(&mut PgConnection) -> Result<T, E>,
    ) -> Result<T, E> {
        let mut session = self.acquire(acquire_timeout).await.map_err(DbError::from)?;
        let result = work(&mut session).await?;
        Ok(session.done(result))
    }

    pub async fn acquire(self: &Arc<Self>, time_limit: Duration) -> sqlx::Result<Session> {
        let timed_out = |_| self.connector.last_error().map_or(sqlx::Error::PoolTimedOut, Into::into);
        let mut session = timeout(time_limit, self.find()).await.map_err(timed_out)??;
        session.is_reusable = false;
        Ok(session)
    }

    /// Finds an idle connection or opens one. Pinging and connecting run in their own tasks, so if the caller times
    /// out, the connection still goes to the pool.
    async fn find(self: &Arc<Self>) -> Result<Session, ConnectError> {
        loop {
            let slot = self.slots.clone().acquire_owned().await.expect("slots are never closed");
            let idle = self.idle.lock().pop();
            let found = match idle {
                Some((link, since)) if since.elapsed() < PING_AFTER => return Ok(self.session(link, slot)),
                Some((link, _)) => tokio::spawn(self.session(link, slot).checked()).await.ok().flatten(),
                None => match tokio::spawn(self.clone().connect(slot)).await {
                    Ok(Ok(session)) => Some(session),
                    Ok(Err(error)) if !error.is_too_many_connections() => return Err(error),
                    _ => {
                        sleep(POLL).await;
                        None
                    }
                },
            };
            if let Some(session) = found {
                return Ok(session);
            }
        }
    }

    async fn connect(self: Arc<Self>, slot: OwnedSemaphorePermit) -> Result<Session, ConnectError> {
        Ok(self.session(self.connector.connect().await?, slot))
    }

    fn session(self: &Arc<Self>, link: Link, slot: OwnedSemaphorePermit) -> Session {
        Session { held: Some((link, slot)), pool: self.clone(), is_reusable: true }
    }

    /// Gives up the idle connections, which may lead to a server that is gone or is no longer the primary.
    pub fn discard_idle(&self) {
        while let Ok(slot) = self.slots.clone().try_acquire_owned() {
            let Some((link, _)) = self.idle.lock().pop() else { return };
            self.reaper.abandon(link, Some(slot));
        }
    }
}

/// A pooled connection that goes back to its pool only after [`Session::done`]. Dropped after an error or in
/// mid-statement, it is closed and its backend is ended, since it may be waiting for a reply that never comes.
pub struct Session {
    held: Option<(Link, OwnedSemaphorePermit)>,
    pool: Arc<Pool>,
    is_reusable: bool,
}

impl Session {
    pub fn done<T>(mut self, result: T) -> T {
        if self.should_flush() {
            // A dropped transaction has only queued its rollback. The ping sends it before the connection is reused.
            tokio::spawn(self.checked());
        } else {
            self.is_reusable = true;
        }
        result
    }

    async fn checked(mut self) -> Option<Self> {
        self.is_reusable = false;
        timeout(PING_TIMEOUT, PgConnection::ping(&mut self)).await.ok()?.ok()?;
        self.is_reusable = true;
        Some(self)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let (link, slot) = self.held.take().expect("taken only on drop");
        if self.is_reusable {
            self.pool.idle.lock().push((link, Instant::now()));
        } else {
            self.pool.reaper.abandon(link, Some(slot));
        }
    }
}

impl Deref for Session {
    type Target = PgConnection;

    fn deref(&self) -> &PgConnection {
        &self.held.as_ref().expect("taken only on drop").0.connection
    }
}

impl DerefMut for Session {
    fn deref_mut(&mut self) -> &mut PgConnection {
        &mut self.held.as_mut().expect("taken only on drop").0.connection
    }
}
