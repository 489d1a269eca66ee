//! What the manual says a call does if it has the whole sale to itself at one moment, with no segments, allocations or
//! commits. This module shares types with the engine, but no rules.

use std::collections::BTreeSet;

use super::model::{Order, Sale, Stock};
use super::queue_rules;
use crate::domain::Status::{Confirmed, Expired, Held, Refunded, Released};
use crate::domain::model::event::OrderLines;
use crate::domain::queue::{Stage, Turn};
use crate::domain::{
    Attribution, BuyerId, Change, ChangeRequest, Command, Event, Hold, Identity, Invalid, ItemId, Keyed, Mode, Money,
    OrderLine, Payment, Proof, Refund, RefundRequest, Refusal, RejectionCause, Renewal, Request, RequestedLine, Scope,
    Shortage, Terms, Text, Time, Units,
};
use crate::simulation::driver::call::Input;

/// The events to log, of which a repeat or a read has none; or else the refusals, any one of which may be given.
pub type Ruling = Result<Vec<Event>, Vec<Refusal>>;

pub const NO_EFFECT: Ruling = Ok(Vec::new());
const MOST_EXTENSIONS: u32 = 100;

/// Stands for every [`Refusal::Invalid`], whose wording is not the model's business.
pub fn invalid() -> Refusal {
    Refusal::Invalid(Invalid { field: String::new(), problem: String::new() })
}

pub fn rule(sale: &Sale, input: &Input, now: Time) -> Ruling {
    let command = match input {
        Input::Change(request) => return change_once(sale, request.clone(), now),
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
        // Nothing else may be done with, or said of, a hold that is overdue.
        _ if sale.is_overdue(order, now) => Ok(end_unpaid(order, Event::Expired { hold })),
        Command::Reserve(request) if has_basket(order, request) => NO_EFFECT,
        Command::Reserve(_) => Err(vec![Refusal::KeyReused]),
        Command::Confirm { payment, .. } => confirm(sale, order, payment.clone(), now),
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
        Command::Refund { request, .. } => refund(order, request),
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

fn has_basket(order: &Order, request: &Request) -> bool {
    let held: BTreeSet<_> = order.hold.lines.iter().map(|line| (&line.item, line.quantity)).collect();
    held == basket(&request.wants)
}

/// What makes two requests the same: neither the order of their lines nor their prices.
pub fn basket(wants: &[RequestedLine]) -> BTreeSet<(&ItemId, Units)> {
    wants.iter().map(|requested| (&requested.item, requested.quantity)).collect()
}

fn reserve(sale: &Sale, request: &Request, now: Time) -> Ruling {
    let judge = |proof| admit(sale, &Applicant::new(sale, request, proof), Purpose::Race, &request.wants, now);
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
    let Request { id, buyer, wants, key, by, mut identities, proof, .. } = request;
    let proof = if let Proof::Solved(nonce) = proof { Some(nonce) } else { None };
    let line = |RequestedLine { item, quantity, .. }| OrderLine { price: terms.items[&item].price, item, quantity };
    let hold = Hold { id, buyer, lines: wants.into_iter().map(line).collect() };
    identities.retain(|identity| terms.limit_per_identity.contains_key(&identity.kind));
    let expires_at = now.plus_seconds(terms.hold_seconds);
    let grace_seconds = terms.grace_seconds;
    let confirmed = Event::Confirmed { hold: hold.clone(), payment: None, received: 0 };
    let reserved =
        Event::Reserved { hold, key, decided_at: now, expires_at, grace_seconds, by, identities, proof, turn };
    if terms.instant { vec![reserved, confirmed] } else { vec![reserved] }
}

/// A request's proof, unless a reservation or an entry has spent it.
pub fn unspent(sale: &Sale, request: &Request) -> Proof {
    let Proof::Solved(nonce) = request.proof else { return request.proof };
    let is_spent = sale.orders_of(&request.buyer).any(|order| order.proof == Some(nonce))
        || sale.queue.of(&request.buyer).any(|entrant| entrant.entered.proof == request.proof);
    if is_spent { Proof::Missing } else { request.proof }
}

pub fn has_tier(sale: &Sale, tier: &Option<Text>) -> bool {
    sale.terms.tiers.as_ref().is_none_or(|tiers| tier.iter().any(|tier| tiers.contains(tier)))
}

pub struct Applicant<'a> {
    pub buyer: &'a BuyerId,
    pub identities: &'a [Identity],
    pub has_tier: bool,
    pub has_proof: bool,
}

impl<'a> Applicant<'a> {
    pub fn new(sale: &Sale, request: &'a Request, proof: Proof) -> Self {
        let has_tier = has_tier(sale, &request.tier);
        let has_proof = proof != Proof::Missing;
        Self { buyer: &request.buyer, identities: &request.identities, has_tier, has_proof }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Race,
    LatePayment,
    /// A place in the queue, for which there need be no stock.
    Entry,
    Turn,
}

/// May this buyer have these units now? The steps follow the manual's table of errors, where the first wins.
pub fn admit(
    sale: &Sale,
    applicant: &Applicant,
    purpose: Purpose,
    wants: &[RequestedLine],
    now: Time,
) -> Result<(), Vec<Refusal>> {
    let terms = &sale.terms;
    refuse_if(wants.iter().any(|requested| !terms.items.contains_key(&requested.item)), invalid())?;
    refuse_if(sale.halt.is_some(), Refusal::Halted)?;
    refuse_if(sale.is_closed(now), Refusal::Closed)?;
    let is_for_a_draw = purpose == Purpose::Entry && terms.draw.is_some();
    refuse_if(now < terms.opens_at && !is_for_a_draw, Refusal::NotOpen { opens_at: terms.opens_at })?;
    refuse_if(sale.mode == Mode::Paused, Refusal::Paused)?;
    refuse_if(sale.blocked.contains(applicant.buyer), Refusal::Blocked)?;
    refuse_if(!applicant.has_tier, Refusal::WrongTier)?;
    let is_missing = |kind: &&Text| !applicant.identities.iter().any(|identity| identity.kind == **kind);
    refuse_any(terms.limit_per_identity.keys().filter(is_missing).cloned().map(Refusal::NoIdentity))?;
    refuse_if(terms.challenge && !applicant.has_proof, Refusal::ChallengeRequired)?;
    let is_waited_for = sale.queue.waits_for(wants.iter().map(|requested| &requested.item));
    let passes_the_queue = match purpose {
        Purpose::Race => terms.draw.is_some() || is_waited_for,
        Purpose::LatePayment => is_waited_for,
        Purpose::Entry | Purpose::Turn => false,
    };
    refuse_if(passes_the_queue, Refusal::EntryRequired)?;
    refuse_any(wants.iter().filter_map(|requested| {
        let price = terms.items[&requested.item].price;
        let minds_a_cut = matches!(purpose, Purpose::Race | Purpose::Entry);
        (price > requested.price? || (price < requested.price? && minds_a_cut))
            .then(|| Refusal::PriceChanged { item: requested.item.clone(), price })
    }))?;
    refuse_any(limits_exceeded(sale, applicant, purpose, wants))?;
    if purpose == Purpose::Entry {
        return Ok(());
    }
    refuse_any(wants.iter().filter_map(|requested| {
        let shortage = match sale.stock_of(&requested.item)? {
            Stock { available, .. } if available >= requested.quantity as i64 => return None,
            Stock { available: 1.., .. } => Shortage::NotEnough,
            Stock { held: 1.., .. } => Shortage::AllHeld,
            _ => Shortage::SoldOut,
        };
        Some(Refusal::Short { item: requested.item.clone(), shortage })
    }))
}

fn limits_exceeded(
    sale: &Sale,
    applicant: &Applicant,
    purpose: Purpose,
    wants: &[RequestedLine],
) -> impl Iterator<Item = Refusal> {
    let terms = &sale.terms;
    let buyer = applicant.buyer;
    let units: Units = wants.iter().map(|requested| requested.quantity).sum();
    let mut limits =
        Vec::from_iter(terms.limit_per_buyer.map(|limit| (Scope::Buyer, limit, sale.taken(buyer, None) + units)));
    for RequestedLine { item, quantity, .. } in wants {
        if let Some(limit) = terms.items[item].limit_per_buyer {
            limits.push((Scope::Item(item.clone()), limit, sale.taken(buyer, Some(item)) + quantity));
        }
    }
    for identity in applicant.identities {
        if let Some(&limit) = terms.limit_per_identity.get(&identity.kind) {
            let in_queue = if purpose == Purpose::Entry { sale.queue.asked_for_under(identity) } else { 0 };
            limits.push((Scope::Identity(identity.kind.clone()), limit, sale.taken_under(identity) + in_queue + units));
        }
    }
    let passed = limits.into_iter().filter(|(_, limit, would_have)| would_have > limit);
    passed.map(|(scope, limit, _)| Refusal::LimitReached { limit, scope, reservations: Vec::new() })
}

fn confirm(sale: &Sale, order: &Order, mut payment: Payment, now: Time) -> Ruling {
    if order.has_seen(&payment.payment_ref) {
        return NO_EFFECT;
    }
    let is_foreign = payment.currency.is_some();
    refuse_if(!is_foreign && payment.discount > Some(order.total()), invalid())?;
    refuse_if(sale.is_reused(&payment), Refusal::PaymentReused)?;
    if is_foreign {
        return Ok(vec![Event::PaymentRejected {
            hold: order.hold.clone(),
            payment,
            cause: RejectionCause::WrongCurrency,
        }]);
    }
    payment.discount = payment.discount.or(order.discount());
    let due = order.total() - payment.discount.unwrap_or(0);
    let paid = order.received() + payment.amount.unwrap_or(due.saturating_sub(order.received()));
    let hold = order.hold.clone();
    let could_reserve_again = || {
        let applicant =
            Applicant { buyer: &hold.buyer, identities: &order.identities, has_tier: true, has_proof: true };
        let requested = |OrderLine { item, quantity, price }| RequestedLine { item, quantity, price: Some(price) };
        admit(sale, &applicant, Purpose::LatePayment, &Vec::from_iter(hold.lines.iter().cloned().map(requested)), now)
            .is_ok()
    };
    let cause = match order.status {
        Held if paid < due => return Ok(vec![Event::PartPaid { hold, payment, paid, due }]),
        Held => return Ok(vec![Event::Confirmed { hold, payment: Some(payment), received: paid }]),
        Expired if paid >= due && sale.halt.is_some() => return Err(vec![Refusal::Halted]),
        Expired if paid >= due && could_reserve_again() => {
            let reinstated = Event::Reinstated { hold: hold.clone(), decided_at: now, by: payment.by.clone() };
            return Ok(vec![reinstated, Event::Confirmed { hold, payment: Some(payment), received: paid }]);
        }
        Expired => RejectionCause::Expired,
        Released => RejectionCause::Released,
        Confirmed | Refunded => RejectionCause::AlreadyPaid,
    };
    Ok(vec![Event::PaymentRejected { hold, payment, cause }])
}

fn refund(order: &Order, request: &RefundRequest) -> Ruling {
    if let Some(as_it_was) = order.before_refund.get(&request.refund_ref) {
        // With no amount, it is also the repeat of a refund of its lines' value, which was the default in format 1.
        let is_repeat = spell_out(as_it_was, request).is_ok_and(|(refund, lines)| {
            let at_list_value = Refund { amount: value(&lines), ..refund.clone() };
            let may_be_old = request.amount.is_none() && refund.repays.is_none();
            order.refunds.contains(&(refund, lines.clone()))
                || (may_be_old && order.refunds.contains(&(at_list_value, lines)))
        });
        return if is_repeat { NO_EFFECT } else { Err(vec![Refusal::KeyReused]) };
    }
    let (refund, lines) = spell_out(order, request)?;
    let left = order.received() - order.refunded();
    refuse_if(refund.repays.is_none() && refund.amount > left, Refusal::OverRefund { left })?;
    let ends_order = order.status == Confirmed && lines == order.kept;
    let hold = Hold { lines, ..order.hold.clone() };
    let parts = order.parts.iter().filter(|part| refund.repays.as_ref() == Some(&part.payment_ref)).cloned();
    let reject =
        |payment| Event::PaymentRejected { hold: order.hold.clone(), payment, cause: RejectionCause::Refunded };
    let mut events = Vec::from_iter(parts.map(reject));
    events.push(Event::Refunded { hold, refund, ends_order, why: request.why.clone() });
    Ok(events)
}

fn value(lines: &[OrderLine]) -> Money {
    lines.iter().map(|line| line.quantity * line.price).sum()
}

/// Fills in a refund's defaults.
fn spell_out(order: &Order, request: &RefundRequest) -> Result<(Refund, OrderLines), Vec<Refusal>> {
    let RefundRequest { refund_ref, lines: wants, restock, amount, payment_ref, .. } = request.clone();
    if let Some(repays) = payment_ref.filter(|payment_ref| !order.was_bought_by(payment_ref)) {
        let part = order.parts.iter().find(|part| part.payment_ref == repays);
        let payment = order.rejected_payment(&repays).or(part).ok_or_else(|| vec![Refusal::NoSuchPayment])?;
        refuse_if(order.refunds.iter().any(|(earlier, _)| earlier.repays.as_ref() == Some(&repays)), invalid())?;
        refuse_if(wants.is_some_and(|wants| !wants.is_empty()), invalid())?;
        refuse_if(amount.is_some() && payment.amount.is_some() && amount != payment.amount, invalid())?;
        let amount = amount.or(payment.amount).unwrap_or(order.total().saturating_sub(payment.discount.unwrap_or(0)));
        return Ok((Refund { refund_ref, amount, restock: false, repays: Some(repays) }, OrderLines::new()));
    }
    let not_confirmed = Refusal::NotConfirmed { may_be_later: [Held, Expired].contains(&order.status) };
    refuse_if(![Confirmed, Refunded].contains(&order.status), not_confirmed)?;
    let mut lines = order.kept.clone();
    let mut default = order.received() - order.refunded();
    if let Some(named) =
        order.parts.iter().chain(&order.payment).find(|it| request.payment_ref.as_ref() == Some(&it.payment_ref))
    {
        let parts: Money = order.parts.iter().filter_map(|part| part.amount).sum();
        default = default.min(named.amount.unwrap_or(order.received() - parts));
    }
    if let Some(wants) = wants {
        let is_there = |requested: &RequestedLine| {
            lines.iter().any(|line| line.item == requested.item && line.quantity >= requested.quantity)
        };
        refuse_if(!wants.iter().all(is_there), invalid())?;
        lines.retain(|line| {
            line.quantity =
                wants.iter().filter(|requested| requested.item == line.item).map(|requested| requested.quantity).sum();
            line.quantity > 0
        });
        default = default.min(value(&lines));
    }
    refuse_if(if lines.is_empty() { amount.is_none() } else { restock.is_none() }, invalid())?;
    let amount = amount.unwrap_or(default);
    let restock = restock == Some(true) && !lines.is_empty();
    Ok((Refund { refund_ref, amount, restock, repays: None }, lines))
}

fn change_once(sale: &Sale, ChangeRequest { change: what, why, key }: ChangeRequest, now: Time) -> Ruling {
    let Some(key) = key else { return change(sale, what, why, None, now) };
    refuse_if(sale.adjustments.contains_key(&key.key), Refusal::KeyReused)?;
    if let Some((digest, answer)) = sale.change_keys.get(&key.key) {
        refuse_if(*digest != key.digest, Refusal::KeyReused)?;
        return match (what, answer.released) {
            (Change::EndRelease(count), None) => Ok(vec![Event::HoldsReleased { key: key.key, count, by: why.by }]),
            _ => NO_EFFECT,
        };
    }
    let action = Text::stored(match what {
        Change::Switch(Mode::Running) | Change::EndHalt(_) => "resume",
        Change::Switch(Mode::Closed) => "close",
        Change::Switch(_) => "pause",
        Change::Block(_) => "block",
        Change::Unblock(_) => "unblock",
        Change::BeginRelease | Change::EndRelease(_) => "release_holds",
        _ => "edit",
    });
    let keyed = Keyed { key, decided_at: now };
    let events = change(sale, what, why.clone(), Some(keyed.clone()), now)?;
    Ok(if events.is_empty() { vec![Event::ChangeRequested { action, why, keyed }] } else { events })
}

fn change(sale: &Sale, change: Change, why: Attribution, keyed: Option<Keyed>, now: Time) -> Ruling {
    let unless_closed = refuse_if(sale.is_closed(now), Refusal::Closed);
    let event = match change {
        Change::Block(buyers) => {
            let buyers = Vec::from_iter(&BTreeSet::from_iter(buyers) - &sale.blocked);
            (!buyers.is_empty()).then_some(Event::Blocked { buyers, why, keyed })
        }
        Change::Unblock(buyers) => {
            let buyers = Vec::from_iter(&BTreeSet::from_iter(buyers) & &sale.blocked);
            (!buyers.is_empty()).then_some(Event::Unblocked { buyers, why, keyed })
        }
        Change::EndHalt(seq) => {
            refuse_if(sale.halt.is_some_and(|halt| halt != seq), Refusal::Halted)?;
            let renewal = Renewal { decided_at: now, holds_until: now.plus_seconds(sale.terms.hold_seconds) };
            sale.halt.map(|_| Event::Switched { mode: Mode::Running, why, keyed, ends_halt: Some(renewal) })
        }
        Change::Switch(mode) => {
            refuse_if(mode == Mode::Running && sale.halt.is_some(), Refusal::Halted)?;
            // Closing is final, so it must be logged even after `closes_at`: a clock can go back.
            if mode != Mode::Closed {
                unless_closed?;
            }
            (mode != sale.mode).then_some(Event::Switched { mode, why, keyed, ends_halt: None })
        }
        Change::Adjust { item, change, key } if sale.adjustments.contains_key(&key) => {
            refuse_if(sale.adjustments[&key] != (item, change), Refusal::KeyReused)?;
            None
        }
        Change::Adjust { item, change, key } => {
            refuse_if(sale.change_keys.contains_key(&key), Refusal::KeyReused)?;
            unless_closed?;
            let stock = sale.stock_of(&item).filter(|_| change != 0).ok_or_else(|| vec![invalid()])?;
            let short = Refusal::Short { item: item.clone(), shortage: Shortage::NotEnough };
            refuse_if(stock.available + change < 0, short)?;
            Some(Event::StockAdjusted { item, change, key, why })
        }
        Change::Edit { to, .. } if to == sale.terms => None,
        Change::InvalidEdit(_) => return Err(vec![invalid()]),
        Change::BeginRelease => {
            refuse_if(keyed.is_none() && sale.mode != Mode::Paused && !sale.is_closed(now), invalid())?;
            None
        }
        Change::EndRelease(_) => None,
        Change::Edit { from, to, stock, .. } => {
            unless_closed?;
            refuse_if(from != sale.terms, Refusal::EditedMeanwhile)?;
            let has_opened = from.opens_at <= now || !sale.orders.is_empty();
            refuse_if(has_opened && (to.currency != from.currency || to.instant != from.instant), invalid())?;
            refuse_if(breaks_the_draws_word(sale, &to, now), invalid())?;
            let old = sale.stock.iter().map(|item| (item.available + item.held + item.sold) as Units);
            let stock = old.chain(stock.into_iter().skip(sale.stock.len())).collect();
            Some(Event::Edited { terms: to, stock, why, keyed })
        }
    };
    Ok(Vec::from_iter(event))
}

/// Whether there is a draw, and its source, are fixed by the opening or the first entry; the opening, by the seal.
fn breaks_the_draws_word(sale: &Sale, to: &Terms, now: Time) -> bool {
    let from = &sale.terms;
    let is_sealed = sale.queue.stage != Stage::Entering;
    let has_begun = from.opens_at <= now || is_sealed || !sale.orders.is_empty() || !sale.queue.entrants.is_empty();
    let is_too_late = has_begun || (to.draw.is_some() && to.opens_at <= now);
    (to.draw != from.draw && is_too_late) || (to.opens_at != from.opens_at && is_sealed)
}

pub fn refuse_if(applies: bool, refusal: Refusal) -> Result<(), Vec<Refusal>> {
    if applies { Err(vec![refusal]) } else { Ok(()) }
}

fn refuse_any(refusals: impl Iterator<Item = Refusal>) -> Result<(), Vec<Refusal>> {
    let refusals = Vec::from_iter(refusals);
    if refusals.is_empty() { Ok(()) } else { Err(refusals) }
}
