//! Spaces out what a node's activities write to Redis, so that hundreds of them cost no more than a few dozen.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// The shortest time between two writes for one activity.
const SHORTEST_GAP: Duration = Duration::from_millis(50);
/// The time between any two writes by this node.
const SPACING: Duration = Duration::from_millis(1);
/// Caps the wait, so that a mirror is renewed before it expires however many activities there are.
const LONGEST_WAIT: Duration = Duration::from_secs(2);

static LAST_TURN: Mutex<Option<Instant>> = Mutex::new(None);

/// Waits, after a write, until the activity may write again.
pub(super) async fn next_turn() {
    tokio::time::sleep(SHORTEST_GAP).await;
    let now = Instant::now();
    let turn = {
        let mut last = LAST_TURN.lock();
        let turn = last.map_or(now, |last| (last + SPACING).clamp(now, now + LONGEST_WAIT));
        *last.insert(turn)
    };
    tokio::time::sleep_until(turn).await;
}
