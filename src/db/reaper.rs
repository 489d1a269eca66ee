//! Ends the backends of connections that the node has given up, and only then frees their slots in the pools.

use parking_lot::Mutex;
use sqlx::PgConnection;
use tokio::sync::{Notify, OwnedSemaphorePermit};

use super::connector::{Backend, Link};

/// A role may end its own backends. One that is ended while it waits for a standby acknowledges nothing.
const TERMINATE: &str = "
    SELECT pid, pg_terminate_backend(pid)
    FROM pg_stat_get_activity(NULL) JOIN unnest($1::integer[], $2::timestamptz[]) AS abandoned (pid, backend_start)
        USING (pid, backend_start)
    WHERE application_name = 'doorbuster'";

struct Abandoned {
    backend: Backend,
    /// The socket stays open, because otherwise a pooler would give the backend to another client before it is
    /// terminated.
    connection: Option<PgConnection>,
    _slot: Option<OwnedSemaphorePermit>,
}

#[derive(Default)]
pub(super) struct Reaper {
    abandoned: Mutex<Vec<Abandoned>>,
    pub has_work: Notify,
}

impl Reaper {
    pub fn abandon(&self, Link { connection, backend }: Link, slot: Option<OwnedSemaphorePermit>) {
        self.abandoned.lock().push(Abandoned { backend, connection: Some(connection), _slot: slot });
        self.has_work.notify_one();
    }

    /// Terminates the abandoned backends, and frees the slots of those that have ended. Returns whether any remain.
    pub async fn reap(&self, connection: &mut PgConnection) -> sqlx::Result<bool> {
        let backends: Vec<Backend> = self.abandoned.lock().iter().map(|abandoned| abandoned.backend).collect();
        if backends.is_empty() {
            return Ok(false);
        }
        let (pids, starts): (Vec<_>, Vec<_>) = backends.iter().map(|backend| (backend.pid, backend.started)).unzip();
        let running: Vec<i32> = sqlx::query_scalar(TERMINATE).bind(pids).bind(starts).fetch_all(connection).await?;
        let mut abandoned = self.abandoned.lock();
        abandoned.retain(|it| running.contains(&it.backend.pid) || !backends.contains(&it.backend));
        Ok(!abandoned.is_empty())
    }

    /// Closes the abandoned sockets when there is no connection to reap with. Idle backends then end by themselves,
    /// which lets Postgres accept a new connection.
    pub fn close_sockets(&self) {
        self.abandoned.lock().iter_mut().for_each(|abandoned| abandoned.connection = None);
    }
}
