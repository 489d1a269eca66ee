//! Refuses a request from the committed state alone, without a message to any actor. The owner's view, the other
//! nodes and the simulator all call these functions. A refusal made here is one that the buyer's segment could also
//! have given. In any doubt the request passes, and the segment decides.

use std::time::Duration;

use hashbrown::HashSet;

use super::rules::RequestKind;
use super::state::identities::UnitsByIdentity;
use super::{BuyerId, Identity, PublicStatus, Refusal, Request, SaleState, Time, Units, UnitsByItem};

const LONGEST_COMMIT: Duration = Duration::from_secs(10);

/// Keeps a buyer's requests in order within a batch. Once one of them has passed, the committed state no longer tells
/// what the next would be answered, so that one passes too, and follows the first to their segment.
pub struct InOrder<'a> {
    passed: HashSet<&'a BuyerId>,
    left: usize,
}

impl<'a> InOrder<'a> {
    pub fn new(requests: usize) -> Self {
        Self { passed: HashSet::with_capacity(requests.saturating_sub(1)), left: requests }
    }

    /// Takes the result of the next request's own precheck, and returns the one that stands.
    pub fn check(&mut self, buyer: &'a BuyerId, alone: Result<(), Refusal>) -> Result<(), Refusal> {
        self.left -= 1;
        if alone.is_err() && !self.passed.contains(buyer) {
            return alone;
        }
        // Nothing follows the last request, so a batch of one needs no set.
        if self.left > 0 {
            self.passed.insert(buyer);
        }
        Ok(())
    }
}

/// The check on the node that owns the activity.
///
/// Refusing early is safe only for a buyer with no reservation. A known buyer may be retrying a request that
/// succeeded, and only their segment has the idempotency key. `is_new_buyer` is called only if there is a refusal.
pub fn on_owner(
    state: &SaleState,
    request: &Request,
    now: Time,
    is_new_buyer: impl FnOnce() -> bool,
) -> Result<(), Refusal> {
    match check_new_buyer(state, |identity| state.by_identity.units(identity), request, now) {
        Err(Refusal::Closed) if request.key.is_some() && has_just_closed(state, now) => Ok(()),
        Err(refusal) if is_new_buyer() => Err(refusal),
        _ => Ok(()),
    }
}

/// Whether another node must forward this buyer's request, because the answer depends on more than the public status.
pub fn needs_owner(state: &SaleState, buyer: &BuyerId, identities: &[Identity], now: Time, is_new_buyer: bool) -> bool {
    !is_new_buyer
        || has_just_closed(state, now)
        || state.rules.blocked.contains(buyer)
        || state.rules.carried_by_buyer(buyer).next().is_some()
        // Only the owner can tell whether an identity was carried over.
        || (!identities.is_empty() && !state.rules.terms.carry_over.is_empty())
        || identities.iter().any(|identity| state.by_identity.has(identity))
}

/// The check on any other node. Its refusal may be given to the buyer only if [`needs_owner`] was false for them in
/// the state that `status` was taken from. Otherwise it is only a hint that the owner is worth asking.
pub fn on_other_node(status: &PublicStatus, request: &Request, now: Time) -> Result<(), Refusal> {
    check_new_buyer(status, |_| 0, request, now)
}

/// Judges a buyer who has never had a reservation: the rules first, then the identity limits, then the stock.
fn check_new_buyer(
    status: &PublicStatus,
    taken: impl Fn(&Identity) -> Units,
    request: &Request,
    now: Time,
) -> Result<(), Refusal> {
    // Only the sequencer knows what an access code allows, or what a phase that is about to be logged will bring.
    if request.details.access_code.is_some() || status.rules.is_phase_due(now) {
        return Ok(());
    }
    let others_wait = status.is_waited_for(&request.wants, &[]);
    status.rules.judge(request, &UnitsByItem::default(), RequestKind::Race, others_wait, now)?;
    UnitsByIdentity::check(taken, &status.rules, &request.identities, request.units())?;
    status.check_stock(&request.wants, &[])
}

/// Whether a hold that was made before the close may still be in a commit, and so be missing from the state.
fn has_just_closed(status: &PublicStatus, now: Time) -> bool {
    status.rules.terms.closes_at.is_some_and(|closes_at| closes_at <= now && now.since(closes_at) < LONGEST_COMMIT)
}
