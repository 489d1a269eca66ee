//! How far one follower of one load is behind the log. Its gauge is a sum over loads, so it needs no label, and a
//! load takes its share out when it ends.

use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};
use std::time::Duration;

use prometheus_client::metrics::gauge::Gauge;

use crate::actors::Live;
use crate::domain::Seq;

const SAMPLE: Duration = Duration::from_secs(1);

pub struct Lag {
    gauge: &'static Gauge,
    reached: AtomicU64,
    share: AtomicI64,
}

impl Lag {
    pub fn new(gauge: &'static Gauge) -> Self {
        Self { gauge, reached: AtomicU64::new(0), share: AtomicI64::new(0) }
    }

    pub fn reach(&self, seq: Seq) {
        self.reached.fetch_max(seq, Ordering::Relaxed);
    }

    /// Keeps its own time, since a follower that is stuck reports nothing.
    pub async fn watch(&self, live: &Live) {
        loop {
            tokio::time::sleep(SAMPLE).await;
            self.set(live.latest().seq.saturating_sub(self.reached.load(Ordering::Relaxed)) as i64);
        }
    }

    fn set(&self, share: i64) {
        self.gauge.inc_by(share - self.share.swap(share, Ordering::Relaxed));
    }
}

impl Drop for Lag {
    fn drop(&mut self) {
        self.set(0);
    }
}
