//! Bounds the work in flight, since actors' inboxes are unbounded. Each kind of request has a lane with its own
//! permits, so that a crowd of buyers can never keep a payment out.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use strum::VariantArray;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::Rejection;
use crate::domain::ActivityId;
use crate::metrics::METRICS;

#[derive(Clone, Copy, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Lane {
    Reserving,
    /// Reads of reservations and entries.
    Reading,
    Releasing,
    Paying,
    /// Calls that run their own queries in Postgres.
    Admin,
    /// Changes to an activity or a webhook. They have their own lane so that reads cannot block them.
    Changing,
    /// Live streams of events, each of which polls Postgres.
    Following,
    /// Audits, rebuilds and purges.
    Chore,
    /// Replays, timelines and reports. They are few, since each folds a whole log.
    Transfer,
    /// Purchases on their way to another node.
    Forwarding,
    /// Buyers' other calls on their way there, which must not wait behind purchases.
    ForwardingOther,
    /// Forwarded calls with a key, other than purchases. They must get through during a rush.
    ForwardingFirst,
    /// Pages of a draw's record, which are large and open to anyone.
    DrawRecord,
    /// Checkpoints and consistency proofs, which are open to anyone.
    Checkpoint,
    Receipt,
    /// Exports, which last as long as their readers take.
    Export,
    /// Orders as CSV. Each also keeps a connection to Postgres for that long.
    Csv,
}

/// The most exports and CSV downloads of one activity at once. Each is below the size of its lane.
const EXPORTS_OF_AN_ACTIVITY: usize = 6;
const CSVS_OF_AN_ACTIVITY: usize = 3;

/// How long purchases wait for permits before they are refused.
const LONGEST_WAIT: Duration = Duration::from_millis(100);
/// How many purchases may wait for each permit of their lane. A short queue keeps the permits busy between arrivals,
/// and a longer one would only add delay.
const WAITING_PER_PERMIT: usize = 2;

/// One pool for each lane, in the order of [`Lane`].
pub struct Permits(Vec<Pool>);

/// A permit of a lane, which also counts against one activity's share of that lane.
pub struct SharePermit {
    _lane: OwnedSemaphorePermit,
    _share: OwnedSemaphorePermit,
}

struct Pool {
    name: &'static str,
    size: usize,
    free: Arc<Semaphore>,
    /// How many permits are being waited for.
    awaited: AtomicUsize,
    /// Each activity's share of the lane. An entry exists only while one of its permits is held.
    shares: Mutex<HashMap<Option<ActivityId>, Weak<Semaphore>>>,
}

impl Permits {
    pub fn new(reserving: u32) -> Self {
        let pool = |&lane: &Lane| {
            let size = match lane {
                Lane::Reserving => reserving as usize,
                Lane::Forwarding => reserving.div_ceil(2) as usize,
                Lane::Paying => 8_192,
                Lane::Reading | Lane::Releasing | Lane::ForwardingOther | Lane::ForwardingFirst => 2_048,
                Lane::Admin | Lane::Checkpoint | Lane::Receipt => 256,
                Lane::Following => 128,
                Lane::Changing => 64,
                Lane::Chore => 32,
                Lane::Export => 24,
                Lane::DrawRecord => 16,
                Lane::Transfer | Lane::Csv => 6,
            };
            let free = Arc::new(Semaphore::new(size));
            Pool { name: lane.into(), size, free, awaited: AtomicUsize::new(0), shares: Mutex::default() }
        };
        Self(Lane::VARIANTS.iter().map(pool).collect())
    }

    /// Sets the gauges. This runs on each scrape, so that taking a permit does not have to update a metric.
    pub fn measure(&self) {
        for Pool { name, size, free, .. } in &self.0 {
            METRICS.in_flight.get_or_create(&[("lane", *name)]).set((size - free.available_permits()) as i64);
            METRICS.in_flight_limit.get_or_create(&[("lane", *name)]).set(*size as i64);
        }
    }

    pub fn take(&self, lane: Lane) -> Result<OwnedSemaphorePermit, Rejection> {
        self.0[lane as usize].free.clone().try_acquire_owned().map_err(|_| Rejection::LaneFull)
    }

    /// Takes a permit for each of `purchases`, or all of the lane's if it has fewer. They may wait a little, in order
    /// of arrival.
    pub async fn take_for_purchases(&self, lane: Lane, purchases: usize) -> Result<OwnedSemaphorePermit, Rejection> {
        let pool = &self.0[lane as usize];
        let wanted = purchases.min(pool.size);
        match pool.free.clone().try_acquire_many_owned(wanted as u32) {
            Ok(permit) => Ok(permit),
            Err(_) if self.is_backlogged(lane) => Err(Rejection::LaneFull),
            // Boxed, so that waiting does not enlarge every request's future.
            Err(_) => Box::pin(pool.wait_for(wanted)).await,
        }
    }

    /// Whether a purchase would be refused without waiting.
    pub fn is_backlogged(&self, lane: Lane) -> bool {
        let pool = &self.0[lane as usize];
        pool.awaited.load(Ordering::Relaxed) >= pool.size * WAITING_PER_PERMIT
    }

    pub fn take_for_export(&self, activity: &ActivityId) -> Result<SharePermit, Rejection> {
        self.take_share(Lane::Export, Some(activity), EXPORTS_OF_AN_ACTIVITY)
    }

    /// CSVs that span all activities have one share between them.
    pub fn take_for_csv(&self, activity: Option<&ActivityId>) -> Result<SharePermit, Rejection> {
        self.take_share(Lane::Csv, activity, CSVS_OF_AN_ACTIVITY)
    }

    fn take_share(&self, lane: Lane, activity: Option<&ActivityId>, size: usize) -> Result<SharePermit, Rejection> {
        let mut shares = self.0[lane as usize].shares.lock();
        shares.retain(|_, share| share.strong_count() > 0);
        let known = shares.entry(activity.cloned()).or_default();
        let share = known.upgrade().unwrap_or_else(|| Arc::new(Semaphore::new(size)));
        *known = Arc::downgrade(&share);
        let share = share.try_acquire_owned().map_err(|_| Rejection::ShareFull)?;
        Ok(SharePermit { _lane: self.take(lane)?, _share: share })
    }
}

impl Pool {
    async fn wait_for(&self, permits: usize) -> Result<OwnedSemaphorePermit, Rejection> {
        self.awaited.fetch_add(permits, Ordering::Relaxed);
        let _waiting = Waiting { pool: self, permits };
        let granted = tokio::time::timeout(LONGEST_WAIT, self.free.clone().acquire_many_owned(permits as u32)).await;
        granted.ok().and_then(Result::ok).ok_or(Rejection::LaneFull)
    }
}

/// Ends a wait, also if its client has left.
struct Waiting<'a> {
    pool: &'a Pool,
    permits: usize,
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.pool.awaited.fetch_sub(self.permits, Ordering::Relaxed);
    }
}
