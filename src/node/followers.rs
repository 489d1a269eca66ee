//! What runs beside each load of an activity, off the buyer's path: its projections, its mirror, its webhooks, its
//! audits, and the watch that unloads it when it is closed and idle. All of it ends with the load.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;

use super::Node;
use super::lag::Lag;
use crate::actors::{Live, Watcher};
use crate::domain::{Snapshot, State};
use crate::events::{Parting, now};
use crate::metrics::METRICS;

const IDLE: Duration = Duration::from_secs(60);

impl Node {
    pub(super) async fn follow_loads(self: Arc<Self>, mut loads: mpsc::UnboundedReceiver<Arc<Live>>) {
        let mut seen = HashSet::new();
        while let Some(live) = loads.recv().await {
            // One that is over is unloaded and loaded again in the normal course of things.
            if !is_over(&live.latest()) && !seen.insert(live.taken.stream.id) {
                METRICS.reloads.inc();
            }
            let node = self.clone();
            tokio::spawn(async move {
                live.ended.run_until_cancelled(node.follow(&live)).await;
                node.recollection.hand_down(&live).await;
            });
        }
    }

    async fn follow(&self, live: &Live) {
        let stream = &live.taken.stream;
        let mirror = async {
            if let Some(mirror) = self.mirror(&stream.activity) {
                let lag = Lag::new(&METRICS.mirror_lag_events);
                tokio::join!(mirror.follow(live.taken.epoch, live.changes(), |seq| lag.reach(seq)), lag.watch(live));
            }
        };
        let lag = Lag::new(&METRICS.projection_lag_events);
        tokio::join!(
            self.projections.follow(stream, live.changes(), |seq| lag.reach(seq)),
            lag.watch(live),
            mirror,
            self.tell_webhooks(live),
            self.recollection.follow(live),
            self.reconcile(live),
            self.rest_when_idle(live)
        );
    }

    async fn rest_when_idle(&self, live: &Live) {
        let stream = &live.taken.stream;
        loop {
            tokio::time::sleep(IDLE).await;
            let snapshot = live.latest();
            let over = !live.was_used(Watcher::Rest) && is_over(&snapshot);
            if over
                && self.projections.cursor(stream).await.is_ok_and(|cursor| cursor == snapshot.seq)
                && self.has_queued_every_event(stream).await
            {
                self.registry.unload(&stream.activity, Parting::RestAt(snapshot.seq));
                self.recollection.forget(&stream.activity);
            }
        }
    }
}

fn is_over(snapshot: &Snapshot) -> bool {
    snapshot.rules.state(now()) == State::Closed && snapshot.held() == 0
}
