//! Bounds open connections. The last quarter of them is an overflow pool, where a connection gets one request and
//! little time to send it. Overflow slots thus keep coming free, however long buyers hold the regular ones.

use std::sync::Arc;
use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit};
use prometheus_client::metrics::gauge::Gauge;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::metrics::METRICS;

/// How long an overflow connection may take to send its headers. A buyer gets the same time for the body.
pub const OVERFLOW_TIMEOUT: Duration = Duration::from_secs(1);
/// The file descriptors that are kept free for Postgres, Redis and other uses.
const OTHER_FILES: u64 = 256;

pub struct ConnectionLimit {
    permits: Arc<Semaphore>,
    regular_permits: Arc<Semaphore>,
    regular: Gauge,
    overflowing: Gauge,
}

/// Counts one connection against the limit, until it is dropped.
pub struct ConnectionSlot {
    regular_permit: Option<OwnedSemaphorePermit>,
    _permit: OwnedSemaphorePermit,
    open: Gauge,
}

impl ConnectionLimit {
    pub fn new(wanted: u32) -> Self {
        // If the process ran out of file descriptors first, the overflow pool would never be used.
        let files = getrlimit(Resource::RLIMIT_NOFILE).map_or(u64::MAX, |(soft, _)| soft);
        let permits = files.saturating_sub(OTHER_FILES).max(files / 2).min(wanted.into()) as usize;
        if permits < wanted as usize {
            tracing::warn!("--max-connections is lowered to {permits}: the process may open only {files} files");
        }
        let regular = permits - permits.div_ceil(4);
        METRICS.connections_limit.get_or_create(&[("pool", "regular")]).set(regular as i64);
        METRICS.connections_limit.get_or_create(&[("pool", "overflow")]).set((permits - regular) as i64);
        Self {
            permits: Arc::new(Semaphore::new(permits)),
            regular_permits: Arc::new(Semaphore::new(regular)),
            regular: METRICS.connections.get_or_create_owned(&[("pool", "regular")]),
            overflowing: METRICS.connections.get_or_create_owned(&[("pool", "overflow")]),
        }
    }

    /// Waits until one more connection may be accepted.
    pub async fn acquire(&self) -> OwnedSemaphorePermit {
        self.permits.clone().acquire_owned().await.expect("the semaphore is never closed")
    }

    pub fn enter(&self, permit: OwnedSemaphorePermit) -> ConnectionSlot {
        let regular_permit = self.regular_permits.clone().try_acquire_owned().ok();
        let open = if regular_permit.is_some() { &self.regular } else { &self.overflowing }.clone();
        open.inc();
        ConnectionSlot { regular_permit, _permit: permit, open }
    }
}

impl ConnectionSlot {
    pub fn is_overflow(&self) -> bool {
        self.regular_permit.is_none()
    }
}

impl Drop for ConnectionSlot {
    fn drop(&mut self) {
        self.open.dec();
    }
}
