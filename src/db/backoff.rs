//! Waits that double after each failure, with jitter, so that nodes and activities don't all retry at once.

use std::time::Duration;

use crate::timing::LONGEST_BACKOFF;

const FIRST: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(super) struct Backoff {
    last: Duration,
}

impl Backoff {
    pub fn after_failure(&mut self) -> Duration {
        self.last = (self.last * 2).clamp(FIRST, LONGEST_BACKOFF);
        jitter(self.last)
    }
}

/// Returns a random duration between half of `wait` and all of it.
pub(super) fn jitter(wait: Duration) -> Duration {
    wait.mul_f64(rand::random_range(0.5..=1.0))
}
