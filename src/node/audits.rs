//! Audits, on request and by themselves, and the two remedies: rebuilding what the log can rebuild, and stopping an
//! activity whose log is damaged.

use std::time::{Duration, Instant};

use hashbrown::HashMap;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::{Failure, Node, offload};
use crate::actors::ActivityHandle;
use crate::audit::{self, Finding, ReportedCounts, Source, Verdict};
use crate::domain::{ActivityId, Seq};
use crate::events::{ReleaseMode, Stream};
use crate::metrics::METRICS;
use crate::projections::Projections;
use crate::redis::Mirror;

/// An activity is left alone this many times as long as its last audit took, less the overhead.
const REST: u32 = 200;
/// What even a tiny log's audit can spend waiting for connections and threads.
const OVERHEAD: Duration = Duration::from_millis(500);

/// When each loaded activity was last audited, or else loaded.
#[derive(Default)]
pub(super) struct AuditTimes(Mutex<HashMap<i64, (Instant, CancellationToken)>>);

impl AuditTimes {
    fn note(&self, live: &ActivityHandle) {
        self.0.lock().insert(live.taken.stream.id, (Instant::now(), live.ended.clone()));
    }

    pub async fn export_age(&self) {
        loop {
            self.0.lock().retain(|_, (_, ended)| !ended.is_cancelled());
            let oldest = self.0.lock().values().map(|(at, _)| at.elapsed()).max();
            METRICS.audit_age_seconds.set(oldest.unwrap_or_default().as_secs() as i64);
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
}

impl Node {
    pub async fn audit(&self, activity: &ActivityId) -> Result<Verdict, Failure> {
        let stream = self.head(activity).await?.stream;
        let _turn = self.chores.acquire().await;
        self.check(&stream).await
    }

    async fn check(&self, stream: &Stream) -> Result<Verdict, Failure> {
        let mut reported = Vec::new();
        let actors = match self.registry.peek(&stream.activity) {
            Some(live) => Some((live.taken.epoch, live.latest())),
            None => async { Some((0, self.remote(&stream.activity)?.exact().await?)) }.await,
        };
        if let Some((epoch, snapshot)) = actors {
            let fields = crate::redis::fields(&snapshot).map(|(name, units)| (name, units.to_string())).collect();
            reported.push(ReportedCounts { place: Source::Actors, epoch, seq: snapshot.seq, fields });
        }
        if let Some(mirror) = self.mirror(&stream.activity)
            && let Some(crate::redis::Copy { epoch, seq, fields, .. }) = mirror.read().await
        {
            reported.push(ReportedCounts { place: Source::Mirror, epoch, seq, fields });
        }
        let log = self.log.clone();
        let audited = stream.clone();
        let verdict = offload::run(async move { audit::check_stream(&log, &audited, &reported).await }).await?;
        METRICS.audits.inc();
        for place in Source::ALL {
            // Adding zero makes the series exist, so that an alert sees its first rise.
            let found = verdict.findings.iter().filter(|finding| finding.place == place).count();
            METRICS.audit_findings.get_or_create(&[("place", place.name())]).inc_by(found as u64);
        }
        Ok(verdict)
    }

    /// Audits a loaded activity again and again, never starting in a rush.
    pub(super) async fn reconcile(&self, live: &ActivityHandle) {
        let (activity, mut rest) = (&live.taken.stream.activity, self.reconcile_every);
        self.audit_times.note(live);
        loop {
            tokio::time::sleep(rest).await;
            let _turn = self.reconciling.acquire().await;
            self.load.until_no_rush().await;
            let started = Instant::now();
            let verdict = self.check(&live.taken.stream).await.inspect(|_| self.audit_times.note(live));
            let findings = verdict.map(|verdict| verdict.findings).unwrap_or_default();
            rest = self.reconcile_every.max(started.elapsed().saturating_sub(OVERHEAD) * REST);

            for Finding { place, seq, difference } in &findings {
                match place {
                    Source::Mirror => tracing::warn!(%activity, seq, "repairing the mirror: {difference}"),
                    _ => tracing::error!(%activity, seq, place = place.name(), "the audit found a fault: {difference}"),
                }
            }
            if findings.iter().any(|finding| finding.place == Source::Mirror) {
                self.repair_mirror(activity).await;
            }
            if findings.iter().any(|finding| finding.place == Source::Chain) {
                // The next load meets the damage, and answers with it.
                self.registry.unload(activity, ReleaseMode::Free);
            }
        }
    }

    /// Returns the seq that the new rows have reached.
    pub async fn rebuild(&self, activity: &ActivityId) -> Result<Seq, Failure> {
        let stream = self.head(activity).await?.stream;
        let _turn = self.chores.acquire().await;
        let projections = Projections::new(self.log.clone());
        let seq = offload::run(async move { projections.rebuild(&stream).await }).await?;
        self.repair_mirror(activity).await;
        Ok(seq)
    }

    async fn repair_mirror(&self, activity: &ActivityId) {
        let Some(mirror) = self.mirror(activity) else { return };
        mirror.forget().await;
        if let Some(live) = self.registry.peek(activity) {
            mirror.write(live.taken.epoch, &live.latest()).await;
        }
    }

    pub(super) fn mirror(&self, activity: &ActivityId) -> Option<Mirror> {
        self.redis.clone().map(|redis| Mirror::new(redis, self.deployment.clone(), activity))
    }
}
