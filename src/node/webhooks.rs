//! Ties webhooks to activities. Only a load moves a stream's cursors, so a stream neither rests while one is
//! behind, nor is purged while any of its events is owed.

use super::lag::Lag;
use super::{Failure, Node};
use crate::actors::ActivityHandle;
use crate::events::Stream;
use crate::metrics::METRICS;

impl Node {
    pub(super) async fn tell_webhooks(&self, live: &ActivityHandle) {
        loop {
            self.webhooks.until_there_is_an_endpoint().await;
            let lag = Lag::new(&METRICS.webhook_lag_events);
            tokio::select! {
                () = self.webhooks.follow(&live.taken.stream, live.changes(), |seq| lag.reach(seq)) => {}
                () = lag.watch(live) => {}
            }
        }
    }

    /// What is queued is sent whether or not the activity is loaded.
    pub(super) async fn has_queued_every_event(&self, stream: &Stream) -> bool {
        self.webhooks.owed(stream).await.is_ok_and(|owed| owed.iter().all(|&(_, is_behind)| !is_behind))
    }

    pub(super) async fn check_nothing_is_owed(&self, stream: &Stream) -> Result<(), Failure> {
        match self.webhooks.owed(stream).await? {
            owed if owed.is_empty() => Ok(()),
            owed => Err(Failure::Undelivered(owed.into_iter().map(|(webhook, _)| webhook).collect())),
        }
    }
}
