//! Why Postgres failed, in its own words, for replies and for the log. Thousands of activities and requests can meet
//! one failure, so the log has each cause only now and then.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use hashbrown::HashMap;
use parking_lot::Mutex;

use super::LogError;

const REPEAT_AFTER: Duration = Duration::from_secs(30);

static LOGGED: LazyLock<Mutex<HashMap<String, Instant>>> = LazyLock::new(Mutex::default);

pub(super) fn of_sqlx(error: &sqlx::Error) -> String {
    match error {
        sqlx::Error::Database(error) => error.message().into(),
        sqlx::Error::Io(error) => error.to_string(),
        sqlx::Error::PoolTimedOut => "timed out waiting for a connection".into(),
        error => error.to_string(),
    }
}

impl LogError {
    /// Whether to log this error: it is false if `occasion` has had the same one lately.
    pub fn is_news(&self, occasion: &str) -> bool {
        let line = format!("{occasion}: {self}");
        let mut logged = LOGGED.lock();
        if logged.get(&line).is_some_and(|at| at.elapsed() < REPEAT_AFTER) {
            return false;
        }
        logged.retain(|_, at| at.elapsed() < REPEAT_AFTER);
        logged.insert(line, Instant::now());
        true
    }
}
