//! Bounds open connections. The last quarter of them is an overflow, where a connection gets one request and little
//! time to send it, so that it keeps turning over however long a crowd keeps the other seats.

use std::sync::Arc;
use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit};
use prometheus_client::metrics::gauge::Gauge;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::metrics::METRICS;

/// How long a connection in the overflow may take over its request's head, and a buyer's over its body.
pub const OVERFLOW_PATIENCE: Duration = Duration::from_secs(1);
/// Open files left for Postgres, Redis and the like.
const OTHER_FILES: u64 = 256;

pub struct Room {
    places: Arc<Semaphore>,
    seats: Arc<Semaphore>,
    seated: Gauge,
    overflowing: Gauge,
}

/// One connection's share of the room, until it is dropped.
pub struct Place {
    seat: Option<OwnedSemaphorePermit>,
    _place: OwnedSemaphorePermit,
    open: Gauge,
}

impl Room {
    pub fn new(wanted: u32) -> Self {
        // Were files to run out first, the overflow would never be reached.
        let files = getrlimit(Resource::RLIMIT_NOFILE).map_or(u64::MAX, |(soft, _)| soft);
        let places = files.saturating_sub(OTHER_FILES).max(files / 2).min(wanted.into()) as usize;
        if places < wanted as usize {
            tracing::warn!("--max-connections is lowered to {places}: the process may open only {files} files");
        }
        let seats = places - places.div_ceil(4);
        METRICS.connections_limit.get_or_create(&[("pool", "regular")]).set(seats as i64);
        METRICS.connections_limit.get_or_create(&[("pool", "overflow")]).set((places - seats) as i64);
        Self {
            places: Arc::new(Semaphore::new(places)),
            seats: Arc::new(Semaphore::new(seats)),
            seated: METRICS.connections.get_or_create_owned(&[("pool", "regular")]),
            overflowing: METRICS.connections.get_or_create_owned(&[("pool", "overflow")]),
        }
    }

    /// Waits until one more connection may be accepted.
    pub async fn vacancy(&self) -> OwnedSemaphorePermit {
        self.places.clone().acquire_owned().await.expect("the room is never closed")
    }

    pub fn enter(&self, vacancy: OwnedSemaphorePermit) -> Place {
        let seat = self.seats.clone().try_acquire_owned().ok();
        let open = if seat.is_some() { &self.seated } else { &self.overflowing }.clone();
        open.inc();
        Place { seat, _place: vacancy, open }
    }
}

impl Place {
    pub fn is_overflow(&self) -> bool {
        self.seat.is_none()
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.open.dec();
    }
}
