//! What runs beside each load of an activity, off the buyer's path: its projections, its mirror, its webhooks, its
//! audits, and the watch that unloads it when it is closed and idle. Each is supervised, and all end with the load.

mod audits;
mod lag;
mod tasks;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;

pub use self::audits::Auditor;
use self::lag::{Lag, Share};
pub use self::tasks::supervise;
use crate::actors::{ActivityHandle, Registry, Watcher};
use crate::cluster::HighWaterMarks;
use crate::db::now;
use crate::events::{Log, ReleaseMode};
use crate::metrics::METRICS;
use crate::projections::Projections;
use crate::redis::Mirrors;
use crate::webhooks::Webhooks;

const IDLE: Duration = Duration::from_secs(60);
const LOOK_EVERY: Duration = Duration::from_millis(250);

pub struct Followers {
    pub log: Log,
    pub registry: Arc<Registry>,
    pub projections: Arc<Projections>,
    pub webhooks: Arc<Webhooks>,
    pub mirrors: Mirrors,
    pub high_water_marks: Arc<HighWaterMarks>,
    pub auditor: Arc<Auditor>,
}

impl Followers {
    pub async fn follow_loads(self: Arc<Self>, mut loads: mpsc::UnboundedReceiver<Arc<ActivityHandle>>) {
        while let Some(live) = loads.recv().await {
            self.high_water_marks.begin(&live);
            let followers = self.clone();
            tokio::spawn(async move {
                live.ended.run_until_cancelled(followers.follow(&live)).await;
                followers.high_water_marks.end(&live).await;
            });
        }
    }

    async fn follow(&self, live: &Arc<ActivityHandle>) {
        let stream = &live.taken.stream;
        let mirror = async {
            if let Some(mirror) = self.mirrors.of(&stream.activity) {
                let lag = Lag::new(&METRICS.mirror_lag_events);
                let follow = || mirror.follow(live.taken.epoch, live.changes(), |seq| lag.reach(seq));
                tokio::join!(supervise("the mirror", follow), lag.watch(live));
            }
        };
        let lag = Lag::new(&METRICS.projection_lag_events);
        tokio::join!(
            supervise("projections", || self.projections.follow(stream, live.changes(), |seq| lag.reach(seq))),
            lag.watch(live),
            mirror,
            supervise("queueing webhooks", || self.queue_webhooks(live)),
            supervise("high-water marks", || self.high_water_marks.follow(live)),
            supervise("audits", || self.auditor.audit_regularly(live)),
            supervise("going dormant", || self.unload_when_idle(live)),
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

    async fn queue_webhooks(&self, live: &ActivityHandle) {
        loop {
            self.webhooks.until_there_is_an_endpoint().await;
            let lag = Lag::new(&METRICS.webhook_lag_events);
            tokio::select! {
                () = self.webhooks.follow(&live.taken.stream, live.changes(), |seq| lag.reach(seq)) => {}
                () = lag.watch(live) => {}
            }
        }
    }

    /// Makes an activity dormant once it is over and unused. Only a load moves the cursors of its projections and
    /// webhooks, so both must have caught up. Deliveries that are already queued are sent without a load.
    async fn unload_when_idle(&self, live: &ActivityHandle) {
        let stream = &live.taken.stream;
        loop {
            tokio::time::sleep(IDLE).await;
            let snapshot = live.latest();
            let over = !live.was_used(Watcher::Rest) && snapshot.is_over(now());
            if over
                && self.projections.cursor(stream).await.is_ok_and(|cursor| cursor == snapshot.seq)
                && self.webhooks.owed(stream).await.is_ok_and(|owed| owed.iter().all(|&(_, is_behind)| !is_behind))
            {
                self.registry.unload(&stream.activity, ReleaseMode::RestAt(snapshot.seq));
                self.high_water_marks.forget(&stream.activity);
            }
        }
    }
}
