//! What the manual says a call does if it has the whole sale to itself at one moment, with no segments, allocations or
//! commits. This module shares types with the engine, but no rules.

use std::collections::BTreeSet;

use super::admission::{self, Applicant, Purpose, admit};
use super::model::Sale;
use super::order::Order;
use super::stock::Basket;
use super::{admin_rules, limits, money_rules, queue_rules};
use crate::domain::Status::{Confirmed, Expired, Held, Refunded, Released};
use crate::domain::model::event::OrderLines;
use crate::domain::queue::Turn;
use crate::domain::{
    Command, Details, Event, Hold, Invalid, ItemId, OrderLine, Proof, Refusal, RejectionCause, Request, RequestedLine,
    SwapRequest, Time, Units,
};
use crate::simulation::driver::call::Input;

/// The events to log, of which a repeat or a read has none; or else the refusals, any one of which may be given.
pub type Ruling = Result<Vec<Event>, Vec<Refusal>>;

pub const NO_EFFECT: Ruling = Ok(Vec::new());
const MOST_EXTENSIONS: u32 = 100;
const MOST_CHANGES: usize = 100;

/// Stands for every [`Refusal::Invalid`], whose wording is not the model's business.
pub fn invalid() -> Refusal {
    Refusal::Invalid(Invalid { field: String::new(), problem: String::new() })
}

/// `earliest` is the earliest time that the clock showed during the call.
pub fn rule(sale: &Sale, input: &Input, earliest: Time, now: Time) -> Ruling {
    // No answer is right until a phase that has started is logged. Only a code's order does not depend on it.
    let must_wait = sale.phase_due(now).is_some() && !matches!(input, Input::FindCode(..));
    let ruling = if must_wait { Err(Vec::new()) } else { decide(sale, input, earliest, now) };
    // The HTTP server tells of a missing queue without looking at anything else.
    let lacks_a_queue = matches!(input, Input::Command(Command::Enter(..))) && !sale.has_queue();
    ruling.map_err(|refusals| refusals.into_iter().chain(lacks_a_queue.then_some(Refusal::NoQueue)).collect())
}

fn decide(sale: &Sale, input: &Input, earliest: Time, now: Time) -> Ruling {
    let command = match input {
        Input::FindCode(..) => return NO_EFFECT,
        Input::Change(request) => return admin_rules::change_once(sale, request.clone(), now),
        Input::Queue(command) => return queue_rules::rule(sale, command, now),
        Input::Command(Command::Enter(id, request)) => return queue_rules::enter(sale, *id, request, now),
        Input::Command(command) => command,
    };
    let Some(order) = subject(sale, input) else {
        return match command {
            Command::Reserve(request) => reserve(sale, request, now),
            _ => Err(vec![Refusal::NoSuchReservation]),
        };
    };
    let hold = order.hold.clone();
    match command {
        // A change that arrives in time is made, though the deadline may pass while it waits for its units.
        Command::Change { request, .. } if !sale.is_overdue(order, earliest) => change(sale, order, request, now),
        // Nothing else may be done with, or said of, a hold that is overdue.
        _ if sale.is_overdue(order, now) => Ok(end_unpaid(order, Event::Expired { hold })),
        Command::Reserve(request) if has_basket(&order.versions[0].1, &request.wants) => NO_EFFECT,
        Command::Reserve(_) => Err(vec![Refusal::KeyReused]),
        Command::Confirm { payment, .. } => money_rules::confirm(sale, order, payment.clone(), now),
        Command::Release { why, .. } => match order.status {
            Held => Ok(end_unpaid(order, Event::Released { hold, why: why.clone() })),
            Expired | Released => NO_EFFECT,
            Confirmed | Refunded => Err(vec![Refusal::AlreadyConfirmed]),
        },
        Command::Extend { .. } if order.status != Held => Err(vec![Refusal::HoldEnded]),
        Command::Extend { until, .. } if *until <= order.expires_at => NO_EFFECT,
        Command::Extend { .. } if order.extensions >= MOST_EXTENSIONS => {
            Err(vec![Refusal::HoldLimit { latest: order.expires_at }])
        }
        Command::Extend { until, longest_seconds, by, .. } => match order.created_at.plus_seconds(*longest_seconds) {
            cap if *until <= cap => Ok(vec![Event::Extended { hold, expires_at: *until, by: by.clone() }]),
            cap => Err(vec![Refusal::HoldLimit { latest: cap.max(order.expires_at) }]),
        },
        Command::Refund { request, .. } => money_rules::refund(sale, order, request),
        _ => NO_EFFECT,
    }
}

/// The end of a hold, and the rejection of each of its part payments.
pub fn end_unpaid(order: &Order, ending: Event) -> Vec<Event> {
    let cause = if let Event::Expired { .. } = ending { RejectionCause::Expired } else { RejectionCause::Released };
    let reject = |payment| Event::PaymentRejected { hold: order.hold.clone(), payment, cause };
    [ending].into_iter().chain(order.parts.iter().cloned().map(reject)).collect()
}

/// The existing reservation that a call is about: the one that it names, or that its key has made.
pub fn subject<'a>(sale: &'a Sale, input: &Input) -> Option<&'a Order> {
    if let Input::Command(Command::Reserve(request)) = input {
        return sale.order_with_key(&request.buyer, &request.key);
    }
    let target = input.target()?;
    sale.order(target.id).filter(|order| target.buyer.as_ref().is_none_or(|buyer| *buyer == order.hold.buyer))
}

fn has_basket(lines: &[OrderLine], wants: &[RequestedLine]) -> bool {
    let held: BTreeSet<_> = lines.iter().map(|line| (&line.item, line.quantity)).collect();
    held == basket(wants)
}

/// What makes two requests the same: neither the order of their lines nor their prices.
pub fn basket(wants: &[RequestedLine]) -> BTreeSet<(&ItemId, Units)> {
    wants.iter().map(|requested| (&requested.item, requested.quantity)).collect()
}

fn reserve(sale: &Sale, request: &Request, now: Time) -> Ruling {
    let request = &admission::redeem(sale, request)?;
    let judge = |proof| admit(sale, &Applicant::new(request, proof), Purpose::Race, &request.wants, now);
    let proof = unspent(sale, request);
    if let Err(mut refusals) = judge(proof) {
        // The view knows nothing of entries, so it may overlook that one has spent the proof, and give a later refusal.
        if sale.orders_of(&request.buyer).next().is_none() {
            refusals.extend(judge(request.proof).err().into_iter().flatten());
        }
        return Err(refusals);
    }
    Ok(grant(sale, Request { proof, ..request.clone() }, None, now))
}

pub fn grant(sale: &Sale, request: Request, turn: Option<Turn>, now: Time) -> Vec<Event> {
    let terms = &sale.terms;
    let Request { id, buyer, wants, key, by, identities, proof, details, .. } = request;
    let proof = if let Proof::Solved(nonce) = proof { Some(nonce) } else { None };
    let line = |RequestedLine { item, quantity, .. }| OrderLine { price: terms.items[&item].price, item, quantity };
    let details = Details { phase: sale.phase(now).map(|phase| phase.id.clone()), ..Details::clone(&details) }.into();
    let hold = Hold { id, buyer, lines: wants.into_iter().map(line).collect(), details };
    let (identities, traits) = limits::needed(sale, identities);
    let expires_at = now.plus_seconds(terms.hold_seconds);
    let grace_seconds = terms.grace_seconds;
    let confirmed = Event::Confirmed { hold: sale.codes.issued(&hold, terms), payment: None, received: 0 };
    let reserved =
        Event::Reserved { hold, key, decided_at: now, expires_at, grace_seconds, by, identities, traits, proof, turn };
    if terms.instant { vec![reserved, confirmed] } else { vec![reserved] }
}

fn change(sale: &Sale, order: &Order, SwapRequest { wants, key, by, tier }: &SwapRequest, now: Time) -> Ruling {
    if let Some(made) = order.changed_with(key) {
        return refuse_if(!has_basket(made, wants), Refusal::KeyReused).and(NO_EFFECT);
    }
    refuse_if([Confirmed, Refunded].contains(&order.status), Refusal::AlreadyConfirmed)?;
    refuse_if(order.status != Held, Refusal::HoldEnded)?;
    let from = order.hold.lines.to_vec();
    if key.is_none() && has_basket(&from, wants) {
        return NO_EFFECT;
    }
    refuse_if(!order.parts.is_empty(), Refusal::PartPaid)?;
    refuse_if(order.versions.len() > MOST_CHANGES || !admission::is_well_formed(sale, wants), invalid())?;

    let mut lines = OrderLines::new();
    let mut gaining = Vec::new();
    let mut refusals = Vec::new();
    for requested @ RequestedLine { item, quantity, price: seen } in wants {
        let price = match from.iter().find(|line| line.item == *item && *quantity <= line.quantity) {
            Some(kept) => kept.price,
            None => {
                gaining.push(requested.clone());
                sale.terms.items[item].price
            }
        };
        refusals
            .extend(seen.filter(|&seen| seen != price).map(|_| Refusal::PriceChanged { item: item.clone(), price }));
        lines.push(OrderLine { item: item.clone(), quantity: *quantity, price });
    }
    let purpose = Purpose::Change(order, &Basket::between(&from, &lines));
    refusals
        .extend(admit(sale, &Applicant::with_hold(order, tier), purpose, &gaining, now).err().into_iter().flatten());
    refuse_any(refusals.into_iter())?;
    let hold = Hold { lines, ..order.hold.clone() };
    Ok(vec![Event::Changed { hold, from, key: key.clone(), decided_at: now, by: by.clone() }])
}

/// A request's proof, unless a reservation or an entry has spent it.
pub fn unspent(sale: &Sale, request: &Request) -> Proof {
    let Proof::Solved(nonce) = request.proof else { return request.proof };
    let is_spent = sale.orders_of(&request.buyer).any(|order| order.proof == Some(nonce))
        || sale.queue.of(&request.buyer).any(|entrant| entrant.entered.proof == request.proof);
    if is_spent { Proof::Missing } else { request.proof }
}

pub fn refuse_if(applies: bool, refusal: Refusal) -> Result<(), Vec<Refusal>> {
    if applies { Err(vec![refusal]) } else { Ok(()) }
}

pub fn refuse_any(refusals: impl Iterator<Item = Refusal>) -> Result<(), Vec<Refusal>> {
    let refusals = Vec::from_iter(refusals);
    if refusals.is_empty() { Ok(()) } else { Err(refusals) }
}
