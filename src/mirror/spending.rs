//! Charges the token buckets that nodes share: any number of them in one round trip.

use std::sync::LazyLock;
use std::time::Duration;

use redis::Script;

use super::Redis;

static SPEND: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("../../lua/spend_tokens.lua")));

/// Tokens that a node has handed out from one bucket.
pub struct Spending {
    /// The bucket's key in Redis.
    pub bucket: String,
    /// How long the bucket takes to gain them back.
    pub cost: Duration,
    /// The bucket was at least this far from full before them.
    pub shortfall: Duration,
    /// It is never taken to be further from full than this.
    pub deepest: Duration,
}

impl Redis {
    /// How long each bucket now needs to fill. `None` if Redis failed.
    pub async fn spend(&self, spendings: impl IntoIterator<Item = &Spending>) -> Option<Vec<Duration>> {
        let mut pipeline = redis::pipe();
        // A pipeline does not load a missing script by itself, and Redis may have restarted.
        pipeline.load_script(&SPEND).ignore();
        for Spending { bucket, cost, shortfall, deepest } in spendings {
            let micros = [cost, shortfall, deepest].map(|span| span.as_micros() as u64);
            pipeline.invoke_script(SPEND.key(bucket).arg(&micros));
        }
        let micros: Vec<u64> = self.run(|mut redis| async move { pipeline.query_async(&mut redis).await }).await?;
        Some(micros.into_iter().map(Duration::from_micros).collect())
    }
}
