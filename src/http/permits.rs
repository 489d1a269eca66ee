//! Bounds the work in flight, since mailboxes have no bound of their own. Each lane has its own permits, so that a
//! crowd of buyers can never keep a payment out.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::problem::{Code, Problem};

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
}

/// One for each lane, in their order.
pub struct Permits([Arc<Semaphore>; 9]);

impl Permits {
    pub fn new(reserving: u32) -> Self {
        let sizes = [reserving as usize, 2_048, 2_048, 8_192, 256, 64, 128, 32, 6];
        Self(sizes.map(|permits| Arc::new(Semaphore::new(permits))))
    }

    pub fn take(&self, lane: Lane) -> Result<OwnedSemaphorePermit, Problem> {
        let permit = self.0[lane as usize].clone().try_acquire_owned();
        permit.map_err(|_| Problem::new(Code::Overloaded, "too many such requests are in hand; nothing was done"))
    }
}
