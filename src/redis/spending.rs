//! Charges the token buckets that nodes share: any number of them in one round trip.

use std::sync::LazyLock;
use std::time::Duration;

use futures_util::future::try_join_all;
use hashbrown::HashMap;
use redis::{Pipeline, Script};

use super::Redis;
use super::connection::Connection;

static SPEND: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("../../lua/spend_tokens.lua")));

/// Tokens that a node has handed out from one bucket.
pub struct Spending {
    /// The bucket's key in Redis.
    pub bucket: String,
    /// How long the bucket takes to refill those tokens.
    pub cost: Duration,
    /// The least refill time that the bucket needed before those tokens were spent.
    pub shortfall: Duration,
    /// The upper limit on the bucket's refill time.
    pub deepest: Duration,
}

impl Redis {
    /// If Redis does not answer, the bucket still expires as soon as it is full again.
    pub async fn forget_bucket(&self, bucket: &str) {
        self.run(|mut redis| async move { redis::cmd("DEL").arg(bucket).exec_async(&mut redis).await }).await;
    }

    /// Charges the buckets, and returns how long each now needs to refill. Returns `None` if Redis failed.
    pub async fn spend(&self, spendings: impl IntoIterator<Item = &Spending>) -> Option<Vec<Duration>> {
        // A cluster accepts a pipeline only if all its keys are in one slot, so the keys are grouped by hash tag.
        let mut by_tag: HashMap<&str, (Vec<usize>, Pipeline)> = HashMap::new();
        let mut levels = Vec::new();
        for Spending { bucket, cost, shortfall, deepest } in spendings {
            let tag = bucket.split_once('}').map_or(bucket.as_str(), |(tag, _)| tag);
            let (positions, pipeline) = by_tag.entry(tag).or_default();
            if positions.is_empty() {
                // A pipeline does not load a missing script by itself, and its server may have restarted.
                pipeline.load_script(&SPEND).ignore();
            }
            let micros = [cost, shortfall, deepest].map(|span| span.as_micros() as u64);
            pipeline.invoke_script(SPEND.key(bucket).arg(&micros));
            positions.push(levels.len());
            levels.push(Duration::ZERO);
        }
        let (positions, pipelines): (Vec<_>, Vec<_>) = by_tag.into_values().unzip();
        let send = |redis: Connection| {
            try_join_all(pipelines.into_iter().map(move |pipeline| {
                let mut redis = redis.clone();
                async move { pipeline.query_async::<Vec<u64>>(&mut redis).await }
            }))
        };
        for (position, micros) in positions.concat().into_iter().zip(self.run(send).await?.concat()) {
            levels[position] = Duration::from_micros(micros);
        }
        Some(levels)
    }
}
