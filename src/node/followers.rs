//! What runs beside each load of an activity, off the buyer's path: its projections, its mirror, its webhooks, its
//! audits, and the watch that unloads it when it is closed and idle. Each is supervised, and all end with the load.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;

use super::Node;
use super::lag::{Lag, Share};
use super::tasks::supervise;
use crate::actors::{ActivityHandle, Watcher};
use crate::events::{ReleaseMode, now};
use crate::metrics::METRICS;

const IDLE: Duration = Duration::from_secs(60);
const LOOK_EVERY: Duration = Duration::from_millis(250);

impl Node {
    pub(super) async fn follow_loads(self: Arc<Self>, mut loads: mpsc::UnboundedReceiver<Arc<ActivityHandle>>) {
        while let Some(live) = loads.recv().await {
            self.high_water_marks.begin(&live);
            let node = self.clone();
            tokio::spawn(async move {
                live.ended.run_until_cancelled(node.follow(&live)).await;
                node.high_water_marks.end(&live).await;
            });
        }
    }

    async fn follow(&self, live: &Arc<ActivityHandle>) {
        let stream = &live.taken.stream;
        let mirror = async {
            if self.redis.is_some() {
                let lag = Lag::new(&METRICS.mirror_lag_events);
                let follow = async || {
                    if let Some(mirror) = self.mirror(&stream.activity) {
                        mirror.follow(live.taken.epoch, live.changes(), |seq| lag.reach(seq)).await;
                    }
                };
                tokio::join!(supervise("the mirror", follow), lag.watch(live));
            }
        };
        let lag = Lag::new(&METRICS.projection_lag_events);
        tokio::join!(
            supervise("projections", || self.projections.follow(stream, live.changes(), |seq| lag.reach(seq))),
            lag.watch(live),
            mirror,
            supervise("queueing webhooks", || self.tell_webhooks(live)),
            supervise("marks", || self.high_water_marks.follow(live)),
            supervise("audits", || self.reconcile(live)),
            supervise("resting", || self.rest_when_idle(live)),
            supervise("noting the end", || self.note_halt_and_end(live)),
        );
    }

    /// Counts the activity while it is halted. Once it is over, records that, so that a restore need not halt it.
    async fn note_halt_and_end(&self, live: &ActivityHandle) {
        let halted = Share::new(&METRICS.halted_activities);
        let mut changes = live.changes();
        loop {
            let state = changes.borrow_and_update().clone();
            halted.set(state.rules.halt.is_some().into());
            if state.is_over(now()) && self.log.note_over(&live.taken.stream).await.is_ok() {
                return;
            }
            tokio::time::sleep(LOOK_EVERY).await;
            let until_the_close = state.rules.terms.closes_at.map_or(IDLE, |closes_at| closes_at.since(now()));
            let _ = tokio::time::timeout(until_the_close.min(IDLE), changes.changed()).await;
        }
    }

    async fn rest_when_idle(&self, live: &ActivityHandle) {
        let stream = &live.taken.stream;
        loop {
            tokio::time::sleep(IDLE).await;
            let snapshot = live.latest();
            let over = !live.was_used(Watcher::Rest) && snapshot.is_over(now());
            if over
                && self.projections.cursor(stream).await.is_ok_and(|cursor| cursor == snapshot.seq)
                && self.has_queued_every_event(stream).await
            {
                self.registry.unload(&stream.activity, ReleaseMode::RestAt(snapshot.seq));
                self.high_water_marks.forget(&stream.activity);
            }
        }
    }
}
