//! Spaces out what a node's activities write to Redis, so that hundreds of them cost no more than a few dozen.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// Between two writes of one activity.
const SHORTEST_GAP: Duration = Duration::from_millis(50);
/// Between two writes of the node.
const SPACING: Duration = Duration::from_millis(1);
/// However many activities there are, a mirror is renewed before it expires.
const LONGEST_WAIT: Duration = Duration::from_secs(2);

static LAST_TURN: Mutex<Option<Instant>> = Mutex::new(None);

/// Waits from one write until the next may follow.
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
