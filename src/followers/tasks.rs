//! Keeps a background task running. A task that panics is started again, and no other task is affected.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::FutureExt;

use crate::metrics::METRICS;

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// Returns when the task does. A task keeps its cursor in Postgres or in the log, so starting it again loses nothing.
pub async fn supervise<F: Future<Output = ()>>(name: &str, mut start: impl FnMut() -> F) {
    let mut pause = FIRST_PAUSE;
    // Boxed, since several of these are joined, and together they would overflow a debug build's stack.
    while AssertUnwindSafe(Box::pin(async { start().await })).catch_unwind().await.is_err() {
        METRICS.task_panics.inc();
        tracing::error!("the task for {name} panicked, and starts again in {pause:?}");
        tokio::time::sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[tokio::test]
    async fn a_task_that_panics_is_started_again_and_those_beside_it_go_on() {
        let starts = Cell::new(0);
        let failing = supervise("a test", || async {
            starts.set(starts.get() + 1);
            assert!(starts.get() > 2, "this panic is on purpose");
        });
        let beside = async {
            while starts.get() < 3 {
                tokio::task::yield_now().await;
            }
        };

        tokio::join!(failing, beside);

        assert_eq!((starts.get(), METRICS.task_panics.get()), (3, 2));
    }
}
