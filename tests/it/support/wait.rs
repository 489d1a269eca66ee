//! Waiting on a condition. A test never sleeps in the hope that something has happened.

use std::time::{Duration, Instant};

/// Long enough for a loaded machine: only a failing test waits it out.
pub const PATIENCE: Duration = Duration::from_secs(40);

/// Asks until there is an answer, and fails the test, naming `what`, if none comes.
pub async fn eventually<T>(what: &str, mut ask: impl AsyncFnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(answer) = ask().await {
            return answer;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
}

pub async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    eventually(what, async || holds().await.then_some(())).await;
}
