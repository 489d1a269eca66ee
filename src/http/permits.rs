//! Bounds the work in flight, since mailboxes have no bound of their own. Each lane has its own permits, so that a
//! crowd of buyers can never keep a payment out.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::problem::{Code, Problem};
use super::trace;
use crate::metrics::METRICS;

#[derive(Clone, Copy)]
pub enum Lane {
    Reserving,
    /// Looking at reservations.
    Reading,
    Releasing,
    Paying,
    /// Calls that wait on Postgres for themselves.
    Admin,
    /// Changes to an activity, which no reader may keep out.
    Changing,
    /// Live streams of events, each of which polls Postgres.
    Following,
    /// Audits, rebuilds and purges.
    Chore,
    /// Calls that read a whole log, or all orders. They are few, since each keeps a core and a connection busy.
    Transfer,
    /// Buyers' calls on their way to another node.
    Forwarding,
    /// The same for a key's calls other than purchases, which must get through a crowd.
    ForwardingFirst,
    /// Pages of a draw's record, which are large and open to anyone.
    DrawRecord,
}

/// One for each lane, in their order.
pub struct Permits([Pool; 12]);

struct Pool {
    name: &'static str,
    size: usize,
    free: Arc<Semaphore>,
}

impl Permits {
    pub fn new(reserving: u32) -> Self {
        let sizes = [
            ("reserving", reserving as usize),
            ("reading", 2_048),
            ("releasing", 2_048),
            ("paying", 8_192),
            ("admin", 256),
            ("changing", 64),
            ("following", 128),
            ("chore", 32),
            ("transfer", 6),
            ("forwarding", reserving.div_ceil(2) as usize),
            ("forwarding_first", 2_048),
            ("draw_record", 16),
        ];
        Self(sizes.map(|(name, size)| Pool { name, size, free: Arc::new(Semaphore::new(size)) }))
    }

    /// Sets the gauges. It is done for a scrape, so that taking a permit need not.
    pub fn measure(&self) {
        for Pool { name, size, free } in &self.0 {
            METRICS.in_flight.get_or_create(&[("lane", *name)]).set((size - free.available_permits()) as i64);
            METRICS.in_flight_limit.get_or_create(&[("lane", *name)]).set(*size as i64);
        }
    }

    pub fn take(&self, lane: Lane) -> Result<OwnedSemaphorePermit, Problem> {
        let permit = self.0[lane as usize].free.clone().try_acquire_owned();
        if permit.is_ok() && matches!(lane, Lane::Reserving) {
            trace::time_reservation();
        }
        permit.map_err(|_| Problem::new(Code::Overloaded, "too many such requests are in hand; nothing was done"))
    }
}
