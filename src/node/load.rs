//! Tells a rush from a steady load, so that work which can wait does not start in one.

use std::time::{Duration, Instant};

use tokio::sync::watch;

use crate::metrics::METRICS;

const SAMPLE: Duration = Duration::from_millis(250);
/// In events a second, over the whole node. Fewer are never a rush, and more always are.
const QUIET: f64 = 100.0;
const HEAVY: f64 = 2_000.0;
/// In between, a rush is twice the average over about this long. A new rate thus counts as steady after 10 s.
const AVERAGED_OVER: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct LoadMonitor {
    is_rush: watch::Sender<bool>,
}

impl LoadMonitor {
    pub async fn run(&self) {
        let mut average = 0.0;
        loop {
            let (before, started) = (METRICS.events.get(), Instant::now());
            tokio::time::sleep(SAMPLE).await;
            let seconds = started.elapsed().as_secs_f64();
            let rate = (METRICS.events.get() - before) as f64 / seconds;
            self.is_rush.send_replace(rate > HEAVY || (rate > QUIET && rate > 2.0 * average));
            average += (rate - average) * (seconds / AVERAGED_OVER.as_secs_f64()).min(1.0);
        }
    }

    pub async fn until_no_rush(&self) {
        // The sender is this monitor, so the channel cannot close.
        let _ = self.is_rush.subscribe().wait_for(|&is_rush| !is_rush).await;
    }
}
