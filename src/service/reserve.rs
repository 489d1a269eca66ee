//! Reserves stock, or enters a buyer in the queue, in three steps: decide, admit and dispatch. Only the last reaches an
//! actor, and most buyers in a rush are refused by the first, from memory. Rate limits are charged once, by the node
//! that the client called, even if another node owns the activity.

use std::net::IpAddr;
use std::sync::Arc;

use smallvec::SmallVec;
use tokio::sync::OwnedSemaphorePermit;

use super::attributes::BuyerAttributes;
use super::{Forward, Outcome, Secrets, proof};
use crate::actors::{ActivityHandle, Reply};
use crate::admission::Rejection;
use crate::admission::limits::{Attempt, Limits};
use crate::admission::permits::{Lane, Permits};
use crate::cluster::{Owner, Ownership};
use crate::db::{Deployment, now};
use crate::domain::{
    ActivityId, BuyerId, Command, EntryId, PublicStatus, Refusal, Request, RequestedLine, ReservationId, Text, Time,
};
use crate::failure::Failure;
use crate::redis::Redis;

/// What a purchase asks for.
#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    Hold,
    Entry,
}

/// One buyer's request, from a caller who may make it.
pub struct Purchase {
    pub goal: Goal,
    pub buyer: BuyerId,
    pub lines: SmallVec<[RequestedLine; 1]>,
    pub idempotency_key: Option<Text>,
    pub attributes: BuyerAttributes,
    pub proof: Option<String>,
    /// The caller's name, for the log.
    pub by: Text,
    /// The caller's address, if the caller is the buyer. A shop's address says nothing about its buyer.
    pub own_ip: Option<IpAddr>,
    /// True if a node has already charged the request, and forwarded it.
    pub rate_limits_applied: bool,
}

/// Why a purchase got no reply from an actor.
pub enum Denial {
    Refused(Refusal),
    Rejected(Rejection),
    Failed(Failure),
}

/// An actor's reply, and the activity that it came from.
pub type Purchased = Outcome<(Arc<ActivityHandle>, Reply)>;

/// The parts that a purchase uses.
pub struct Sales<'a> {
    pub ownership: &'a Ownership,
    pub secrets: &'a Secrets,
    pub redis: Option<&'a Arc<Redis>>,
    pub deployment: &'a Deployment,
    pub limits: &'a Limits,
    pub permits: &'a Permits,
}

impl Sales<'_> {
    /// Takes one purchase through all three steps. `on_admitted` is called just before it is sent to its segment.
    pub async fn reserve(
        &self,
        activity: &ActivityId,
        purchase: Purchase,
        on_admitted: fn(),
    ) -> Result<Purchased, Denial> {
        let now = now();
        let goal = purchase.goal;
        let forward =
            |rate_limits_applied| Ok(Outcome::Forward(Forward { activity: activity.clone(), rate_limits_applied }));
        let owner = match self.ownership.owner(activity).await {
            Err(Failure::Elsewhere(_)) => return forward(purchase.rate_limits_applied),
            owner => owner.map_err(Denial::Failed)?,
        };
        let state = match &owner {
            Owner::Here(handle) => {
                let state = handle.latest();
                state.rules.check_items(&purchase.lines).map_err(|invalid| Denial::Refused(invalid.into()))?;
                Some(state)
            }
            Owner::There(_) if purchase.rate_limits_applied => None,
            Owner::There(remote) => Box::pin(remote.copy()).await,
        };
        let Some(state) = state else { return forward(purchase.rate_limits_applied) };

        let buyer = &purchase.buyer;
        let attributes = &purchase.attributes;
        let terms = &state.rules.terms;
        let ip = purchase.own_ip.or(attributes.client_ip);
        let attempt = Attempt { activity, terms, buyer, device: attributes.device.as_ref(), ip };
        let uncharged = (!purchase.rate_limits_applied).then_some(&attempt);
        // A buyer's own limits come before the decision, so that refused requests count against them too.
        if let Some(attempt) = uncharged {
            self.limits.charge_narrow(attempt).map_err(Denial::Rejected)?;
        }
        let request = Request {
            id: ReservationId::new(now, buyer.shard(), rand::random()),
            buyer: buyer.clone(),
            wants: purchase.lines,
            key: purchase.idempotency_key,
            by: purchase.by,
            tier: attributes.tier.clone(),
            identities: attributes.hashed_identities(activity, terms, self.secrets),
            proof: proof::judge(self.secrets, &attempt, purchase.own_ip.is_some(), purchase.proof),
        };

        decide(&owner, &state, goal, &request, now).await.map_err(Denial::Refused)?;
        let Some((handle, permit)) = self.admit(owner, uncharged, now).map_err(Denial::Rejected)? else {
            return forward(true);
        };
        on_admitted();
        match dispatch(&handle, goal, request, permit, now).await {
            Err(Failure::Elsewhere(_)) => forward(true),
            reply => Ok(Outcome::Handled((handle, reply.map_err(Denial::Failed)?))),
        }
    }

    /// Charges the limits that all buyers share, and takes a permit. `None` if another node must take the permit.
    fn admit(
        &self,
        owner: Owner,
        uncharged: Option<&Attempt>,
        now: Time,
    ) -> Result<Option<(Arc<ActivityHandle>, OwnedSemaphorePermit)>, Rejection> {
        if let Some(attempt) = uncharged {
            self.limits.charge_wide(attempt, now, self.redis, self.deployment)?;
        }
        let Owner::Here(handle) = owner else { return Ok(None) };
        Ok(Some((handle, self.permits.take(Lane::Reserving)?)))
    }
}

/// Refuses a request that its segment would certainly refuse. Entries are not prechecked, since only the sequencer
/// knows who has entered.
async fn decide(
    owner: &Owner,
    state: &Arc<PublicStatus>,
    goal: Goal,
    request: &Request,
    now: Time,
) -> Result<(), Refusal> {
    match (goal, owner) {
        (Goal::Entry, Owner::Here(_)) if state.never_had_queue() => Err(Refusal::NoQueue),
        (Goal::Entry, _) => Ok(()),
        (Goal::Hold, Owner::Here(handle)) => handle.view.precheck(request, now),
        (Goal::Hold, Owner::There(remote)) => Box::pin(remote.precheck(state, request, now)).await,
    }
}

/// Sends the request to its buyer's segment, and waits for the committed reply.
async fn dispatch(
    handle: &ActivityHandle,
    goal: Goal,
    request: Request,
    permit: OwnedSemaphorePermit,
    now: Time,
) -> Result<Reply, Failure> {
    let shard = request.id.shard();
    let command = match goal {
        Goal::Hold => Command::Reserve(request),
        Goal::Entry => Command::Enter(EntryId::new(now, rand::random()), request),
    };
    Ok(handle.call(shard, command, permit).await?)
}
