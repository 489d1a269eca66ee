//! The load monitor. It counts the events that this process commits, so that work which can wait gives way to buyers.
//! Projections, trees and webhooks work in short steps, and ask about the last moments with a [`Sample`]. An audit
//! cannot pause, so it waits to start until the rate is low or steady.

use std::collections::VecDeque;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use tokio::sync::watch;
use tokio::time::sleep;

/// For short steps of work, more events a second than this is a rush.
const RUSH: f64 = 1_000.0;
/// The shortest time over which a rate is judged.
const WINDOW: Duration = Duration::from_millis(20);
/// How often work that is giving way looks at the load.
const LOOK_INTERVAL: Duration = Duration::from_millis(10);
/// A rush is over when it has been absent for this many looks. With fewer, one slow commit would pass for its end.
const CALM_LOOKS: usize = 4;

const SAMPLE_INTERVAL: Duration = Duration::from_millis(250);
/// For an audit, fewer events a second than `QUIET` are never a rush, and more than `HEAVY` always are.
const QUIET: f64 = 100.0;
const HEAVY: f64 = 2_000.0;
/// In between, a rush is twice the average over about this long. A new rate thus counts as steady after 10 s.
const AVERAGED_OVER: Duration = Duration::from_secs(15);

/// There is one for the process, because all activities compete for the same cores.
pub static LOAD: LazyLock<LoadMonitor> = LazyLock::new(LoadMonitor::default);

#[derive(Default)]
pub struct LoadMonitor {
    events: AtomicU64,
    is_rush: watch::Sender<bool>,
}

impl LoadMonitor {
    pub fn count_events(&self, committed: usize) {
        self.events.fetch_add(committed as u64, Ordering::Relaxed);
    }

    pub async fn run(&self) {
        let mut average = 0.0;
        loop {
            let sample = Sample::start();
            sleep(SAMPLE_INTERVAL).await;
            let seconds = sample.started.elapsed().as_secs_f64();
            let rate = sample.events() / seconds;
            self.is_rush.send_replace(rate > HEAVY || (rate > QUIET && rate > 2.0 * average));
            average += (rate - average) * (seconds / AVERAGED_OVER.as_secs_f64()).min(1.0);
        }
    }

    pub async fn until_no_rush(&self) {
        // The sender is this monitor, so the channel cannot close.
        let _ = self.is_rush.subscribe().wait_for(|&is_rush| !is_rush).await;
    }
}

/// Waits for one window, and returns whether there was a rush in it.
pub async fn is_rush() -> bool {
    let sample = Sample::start();
    sleep(WINDOW).await;
    sample.events() > RUSH * WINDOW.as_secs_f64()
}

/// Measures the events committed since the sample was started.
pub struct Sample {
    pub started: Instant,
    events_before: u64,
}

impl Sample {
    pub fn start() -> Self {
        Self { started: Instant::now(), events_before: LOAD.events.load(Ordering::Relaxed) }
    }

    pub fn has_been_a_rush(&self) -> bool {
        self.events() > RUSH * self.started.elapsed().max(WINDOW).as_secs_f64()
    }

    /// Pauses after work that began with this sample, for at most `factor` times as long as it took and only while a
    /// rush lasts, to leave the machine to buyers. Returns whether the rush continues.
    pub async fn give_way(self, factor: u32) -> bool {
        if !self.has_been_a_rush() {
            return false;
        }
        let until = Instant::now() + self.started.elapsed() * factor;
        let mut looks = VecDeque::with_capacity(CALM_LOOKS);
        loop {
            looks.push_back(Self::start());
            sleep(LOOK_INTERVAL).await;
            if looks.len() == CALM_LOOKS {
                let is_rush = looks.pop_front().is_some_and(|oldest| oldest.has_been_a_rush());
                if !is_rush || Instant::now() >= until {
                    return is_rush;
                }
            }
        }
    }

    fn events(&self) -> f64 {
        (LOAD.events.load(Ordering::Relaxed) - self.events_before) as f64
    }
}
