//! The private stack: a Postgres and a Redis that a node runs as its children, under one data folder.
//! They listen on no port, only on sockets that no other user can reach, and they don't outlive the node.

mod archive;
mod folder;
mod keys;
mod postgres;
mod programs;
mod redis;
mod server;

use std::convert::Infallible;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;

pub use self::archive::Archiver;
pub use self::folder::{Folder, FolderLock, RunningNode};
pub use self::keys::Keys;
use self::postgres::Postgres;
use self::redis::Redis;

/// The pause before a restart, so that a server that dies at every start does not fill its log.
const RESTART_PAUSE: Duration = Duration::from_secs(1);

pub struct Stack {
    postgres: Postgres,
    redis: Option<Redis>,
}

impl Stack {
    /// Finds the programs and starts nothing, so that a missing Postgres is reported at once.
    pub fn find(folder_lock: &FolderLock, postgres_bin: Option<&Path>, with_redis: bool) -> Result<Self> {
        let postgres = Postgres::find(folder_lock.folder(), postgres_bin)?;
        let redis = with_redis.then(|| Redis::find(folder_lock.folder()).inspect_err(without_mirror).ok()).flatten();
        Ok(Self { postgres, redis })
    }

    /// Returns once the servers answer. Call [`Self::stop`] even if this fails or is cancelled.
    pub async fn start(&mut self) -> Result<()> {
        self.postgres.start().await?;
        if let Some(redis) = &mut self.redis
            && let Err(error) = redis.start().await
        {
            without_mirror(&error);
            self.redis = None;
        }
        Ok(())
    }

    pub fn has_redis(&self) -> bool {
        self.redis.is_some()
    }

    /// Restarts Postgres or Redis whenever it dies, since no service manager watches them.
    pub async fn keep_running(&mut self) -> Infallible {
        let postgres = async {
            loop {
                self.postgres.server.died().await;
                tokio::time::sleep(RESTART_PAUSE).await;
                self.postgres.start().await.unwrap_or_else(|error| tracing::error!("{error:#}"));
            }
        };
        let redis = async {
            let Some(redis) = &mut self.redis else { return std::future::pending().await };
            loop {
                redis.server.died().await;
                tokio::time::sleep(RESTART_PAUSE).await;
                redis.start().await.unwrap_or_else(|error| tracing::error!("{error:#}"));
            }
        };
        tokio::select! { never = postgres => never, never = redis => never }
    }

    /// Returns once the servers have exited.
    pub async fn stop(mut self) {
        if let Some(redis) = &mut self.redis {
            redis.server.stop().await;
        }
        self.postgres.server.stop().await;
    }
}

fn without_mirror(cause: &anyhow::Error) {
    tracing::warn!("running without the mirror: {cause:#}");
}
