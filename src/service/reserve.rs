//! Reserves stock, or enters buyers in the queue, for a batch of purchases. A single call is a batch of one. Each
//! purchase is charged to its rate limits and prechecked, and most buyers in a rush are refused by that, from memory.
//! The rest go to the actors together. Rate limits are charged once, by the node that the client called, even if
//! another node owns the activity.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::attributes::BuyerAttributes;
use super::{Secrets, proof};
use crate::actors::{ActivityHandle, Reply, Unavailable};
use crate::admission::Rejection;
use crate::admission::limits::{Attempt, Limits};
use crate::admission::permits::{Lane, Permits};
use crate::cluster::{Owner, Ownership, Remote};
use crate::db::clock::time_at;
use crate::db::{Deployment, now};
use crate::domain::precheck::InOrder;
use crate::domain::{
    ActivityId, BuyerId, BuyerShard, Command, Details, EntryId, Metadata, Refusal, Request, RequestedLine,
    ReservationId, Rules, State, Terms, Text, Time,
};
use crate::failure::Failure;
use crate::metrics::METRICS;
use crate::redis::Redis;

/// What a purchase asks for.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Goal {
    Hold,
    Entry,
}

/// One buyer's request, from a caller who may make it. It is also what one node sends to another.
#[derive(Serialize, Deserialize)]
pub struct Purchase {
    pub goal: Goal,
    pub buyer: BuyerId,
    pub lines: SmallVec<[RequestedLine; 1]>,
    pub idempotency_key: Option<Text>,
    /// `None` if nothing but their id is known of the buyer, as is usual.
    pub attributes: Option<Box<BuyerAttributes>>,
    pub proof: Option<String>,
    pub access_code: Option<Text>,
    pub metadata: Metadata,
    /// The caller's name, for the log.
    pub by: Text,
    /// The caller's address, if the caller is the buyer. A shop's address says nothing about its buyer.
    pub own_ip: Option<IpAddr>,
}

/// Whether some node has already charged a batch to its rate limits.
#[derive(Clone, Copy, PartialEq)]
pub enum RateLimits {
    Due,
    Charged,
}

/// Why a purchase got no reply from an actor.
pub enum Denial {
    /// With the start of a phase that may lift the refusal.
    Refused(Refusal, Option<Time>),
    Rejected(Rejection),
    /// Only this one leaves the outcome unknown.
    Failed(Unavailable),
}

impl Denial {
    fn refused(refusal: Refusal, rules: &Rules, now: Time) -> Self {
        let next_at = rules.next_chance(&refusal, now);
        Self::Refused(refusal, next_at)
    }
}

/// Whether a purchase has got past the checks so far.
pub type Verdict = Result<(), Denial>;

/// What became of a batch, with a result for each purchase, in order.
pub enum Outcome {
    Handled(Arc<ActivityHandle>, Vec<Result<Reply, Denial>>),
    /// Another node owns the activity, or is about to, and must decide the purchases that were not denied. They must
    /// not be sent on while their rate limits are due.
    Forward(Vec<Verdict>, RateLimits),
}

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
    pub async fn reserve(
        &self,
        activity: &ActivityId,
        purchases: &[Purchase],
        limits: RateLimits,
    ) -> Result<Outcome, Failure> {
        let handle = match self.ownership.owner(activity).await {
            Ok(Owner::Here(handle)) => handle,
            Ok(Owner::There(remote)) if limits == RateLimits::Due => {
                // Boxed, so that this path does not enlarge the future of every request to an owner.
                return Ok(Box::pin(self.screen_for_owner(activity, &remote, purchases)).await);
            }
            Ok(Owner::There(_)) | Err(Failure::Elsewhere(_)) => return Ok(forward_all(purchases, limits)),
            Err(failure) => return Err(failure),
        };
        let started = Instant::now();
        let (mut verdicts, mut commands) = self.screen(&handle, purchases, limits, started);
        let mut replies = Vec::new();
        if !commands.is_empty() {
            let permit = self.permits.take_for_purchases(Lane::Reserving, commands.len()).await;
            commands.truncate(permit.as_ref().map_or(0, |permit| permit.num_permits()));
            deny_beyond(commands.len(), &mut verdicts);
            if let Ok(permit) = permit {
                let Ok(waiting) = handle.call_all(commands, permit) else {
                    return Ok(Outcome::Forward(verdicts, RateLimits::Charged));
                };
                replies = waiting.await;
                let seconds = started.elapsed().as_secs_f64();
                replies.iter().for_each(|_| METRICS.reservation_seconds.observe(seconds));
            }
        }
        let mut replies = replies.into_iter();
        let mut next_reply = || replies.next().flatten().ok_or_else(|| Denial::Failed(Unavailable::reloading()));
        let results: Vec<_> = verdicts.into_iter().map(|verdict| verdict.and_then(|()| next_reply())).collect();
        self.forgive_right_codes(&handle, purchases, &results, started);
        Ok(Outcome::Handled(handle, results))
    }

    /// Every access code was charged as a guess, but only one that was answered as wrong stays charged.
    fn forgive_right_codes(
        &self,
        handle: &ActivityHandle,
        purchases: &[Purchase],
        results: &[Result<Reply, Denial>],
        at: Instant,
    ) {
        for (purchase, result) in purchases.iter().zip(results) {
            let is_forgiven = match result {
                Ok((outcome, _)) => *outcome != Err(Refusal::CodeInvalid),
                Err(Denial::Rejected(Rejection::LaneFull) | Denial::Failed(_)) => true,
                Err(_) => false,
            };
            if purchase.access_code.is_some() && is_forgiven {
                let status = handle.latest();
                self.limits.forgive_guess(&purchase.attempt(&handle.taken.stream.activity, &status.rules.terms, at));
            }
        }
    }

    /// Whether a purchase may be refused as overloaded before anything is spent on it. That is not so for an activity
    /// that has nothing to sell, whose buyers can be told the real reason without a permit.
    pub fn is_shedding(&self, activity: &ActivityId) -> bool {
        if !self.permits.is_backlogged(Lane::Reserving) {
            return false;
        }
        let Some(Ok(Owner::Here(handle))) = self.ownership.known_owner(activity) else { return false };
        let status = handle.latest();
        status.rules.state(now()) == State::Open && (0..status.counts.len()).all(|item| status.obtainable(item) > 0)
    }

    /// Charges and prechecks each purchase on the owner. Also returns the commands of those that have passed.
    fn screen(
        &self,
        handle: &ActivityHandle,
        purchases: &[Purchase],
        limits: RateLimits,
        at: Instant,
    ) -> (Vec<Verdict>, Vec<(BuyerShard, Command)>) {
        let now = time_at(at);
        let mut in_order = InOrder::new(purchases.len());
        let mut commands = Vec::new();
        let mut verdicts = Vec::with_capacity(purchases.len());
        for purchase in purchases {
            let view = handle.view.read();
            let status = view.status();
            let attempt = purchase.attempt(&handle.taken.stream.activity, &status.rules.terms, at);
            let mut screen = || {
                status.rules.check_items(&purchase.lines).map_err(|invalid| Denial::Refused(invalid.into(), None))?;
                self.charge_narrow(&attempt, limits)?;
                let mut request = self.request(purchase, &attempt, &status.rules);
                let alone = match purchase.goal {
                    Goal::Hold => view.precheck(&request, now, at),
                    Goal::Entry if status.never_had_queue() => Err(Refusal::NoQueue),
                    // Only the sequencer knows who has entered.
                    Goal::Entry => Ok(()),
                };
                in_order.check(&purchase.buyer, alone).map_err(|it| Denial::refused(it, &status.rules, now))?;
                if purchase.access_code.is_some() {
                    self.limits.charge_guess(&attempt).map_err(Denial::Rejected)?;
                    self.charge_wide(&attempt, limits).inspect_err(|_| self.limits.forgive_guess(&attempt))?;
                } else {
                    self.charge_wide(&attempt, limits)?;
                }
                self.add_address(&mut request, &attempt);
                commands.reserve_exact(purchases.len() - verdicts.len());
                commands.push(match purchase.goal {
                    Goal::Hold => (request.id.shard(), Command::Reserve(request)),
                    Goal::Entry => (request.id.shard(), Command::Enter(EntryId::new(now, rand::random()), request)),
                });
                Ok(())
            };
            let verdict = screen();
            verdicts.push(verdict);
        }
        (verdicts, commands)
    }

    /// Charges and prechecks each purchase on a node that is not the owner.
    async fn screen_for_owner(&self, activity: &ActivityId, remote: &Arc<Remote>, purchases: &[Purchase]) -> Outcome {
        let Some(status) = remote.copy().await else { return forward_all(purchases, RateLimits::Due) };
        let at = Instant::now();
        let terms = &status.rules.terms;
        let prechecks = purchases.iter().map(|purchase| {
            let attempt = purchase.attempt(activity, terms, at);
            let charged = self.charge_narrow(&attempt, RateLimits::Due);
            let status = &status;
            async move {
                charged?;
                Ok(match purchase.goal {
                    Goal::Hold => {
                        remote.precheck(status, &self.request(purchase, &attempt, &status.rules), time_at(at)).await
                    }
                    Goal::Entry => Ok(()),
                })
            }
        });
        let prechecks: Vec<Result<_, Denial>> = join_all(prechecks).await;
        let mut in_order = InOrder::new(purchases.len());
        let at = Instant::now();
        let verdicts = purchases.iter().zip(prechecks).map(|(purchase, alone)| {
            in_order.check(&purchase.buyer, alone?).map_err(|it| Denial::refused(it, &status.rules, time_at(at)))?;
            self.charge_wide(&purchase.attempt(activity, terms, at), RateLimits::Due)
        });
        Outcome::Forward(verdicts.collect(), RateLimits::Charged)
    }

    /// A buyer's own limits come before the precheck, so that refused requests count against them too.
    fn charge_narrow(&self, attempt: &Attempt, limits: RateLimits) -> Verdict {
        match limits {
            RateLimits::Due => self.limits.charge_narrow(attempt).map_err(Denial::Rejected),
            RateLimits::Charged => Ok(()),
        }
    }

    fn charge_wide(&self, attempt: &Attempt, limits: RateLimits) -> Verdict {
        let now = time_at(attempt.at);
        match limits {
            RateLimits::Due => {
                self.limits.charge_wide(attempt, now, self.redis, self.deployment).map_err(Denial::Rejected)
            }
            RateLimits::Charged => Ok(()),
        }
    }

    /// The address is hashed after the precheck, so that a refusal does not pay for it. A limit on an identity of the
    /// same name is the shop's, and counts only the values that the shop gives.
    fn add_address(&self, request: &mut Request, attempt: &Attempt) {
        let address = attempt.ip.map(|ip| self.secrets.address(attempt.activity, ip));
        if let Some(address) = address.filter(|it| !attempt.terms.limit_per_identity.contains_key(&it.kind)) {
            request.identities.reserve_exact(1);
            request.identities.push(address);
        }
    }

    fn request(&self, purchase: &Purchase, attempt: &Attempt, rules: &Rules) -> Request {
        let attributes = purchase.attributes.as_deref();
        let hashed = |given: &BuyerAttributes| given.hashed_identities(attempt.activity, rules, self.secrets);
        let access_code = purchase.access_code.as_ref().map(|code| self.secrets.access_code(attempt.activity, code));
        Request {
            id: ReservationId::new(time_at(attempt.at), rules.key.shard(&purchase.buyer), rand::random()),
            buyer: purchase.buyer.clone(),
            wants: purchase.lines.clone(),
            key: purchase.idempotency_key.clone(),
            by: purchase.by.clone(),
            tier: attributes.and_then(|attributes| attributes.tier.clone()),
            identities: attributes.map(hashed).unwrap_or_default(),
            proof: proof::judge(self.secrets, attempt, purchase.own_ip.is_some(), purchase.proof.as_deref()),
            details: Details { access_code, metadata: purchase.metadata.clone(), ..Details::default() }.into(),
        }
    }
}

impl Purchase {
    fn attempt<'a>(&'a self, activity: &'a ActivityId, terms: &'a Terms, at: Instant) -> Attempt<'a> {
        let attributes = self.attributes.as_deref();
        let device = attributes.and_then(|attributes| attributes.device.as_ref());
        let ip = self.own_ip.or_else(|| attributes?.client_ip);
        Attempt { activity, terms, buyer: &self.buyer, device, ip, at }
    }
}

fn forward_all(purchases: &[Purchase], limits: RateLimits) -> Outcome {
    Outcome::Forward(purchases.iter().map(|_| Ok(())).collect(), limits)
}

/// Of the purchases that have passed so far, denies all but the first `permits`.
fn deny_beyond(permits: usize, verdicts: &mut [Verdict]) {
    for verdict in verdicts.iter_mut().filter(|verdict| verdict.is_ok()).skip(permits) {
        *verdict = Err(Denial::Rejected(Rejection::LaneFull));
    }
}
