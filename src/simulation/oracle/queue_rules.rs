//! The queue's rules as `docs/reference/api.md` states them: what a call about an entry does, and what the queue does
//! by itself. This module looks at every entry each time, and shares no rules with the engine. The simulated sales are
//! too small to reach `line_full`.

use super::admission::{self, Applicant, Purpose, admit};
use super::limits;
use super::model::Sale;
use super::queue_model::{self, Entrant};
use super::rules::{self, NO_EFFECT, Ruling, invalid, refuse_if};
use super::stock::Basket;
use crate::domain::queue::{Entered, EntryStatus, QueueCommand, Stage, Turn};
use crate::domain::{Attribution, EntryId, Event, Mode, Proof, Refusal, Request, ReservationId, Text, Time};
use crate::simulation::KEY;
use crate::simulation::driver::node::DRAW_SECRET;

const THE_QUEUE: &str = "line";

pub fn enter(sale: &Sale, id: EntryId, request: &Request, now: Time) -> Ruling {
    let terms = &sale.terms;
    let queue = &sale.queue;
    refuse_if(request.wants.iter().any(|requested| !terms.items.contains_key(&requested.item)), invalid())?;
    if let Some(Entrant { entered, .. }) = earlier(sale, request) {
        let is_same_basket = rules::basket(&entered.wants) == rules::basket(&request.wants);
        let has_its_key = request.key.is_some() && request.key == entered.key;
        refuse_if(has_its_key && !is_same_basket, Refusal::KeyReused)?;
        refuse_if(!has_its_key && (request.key.is_some() || !is_same_basket), Refusal::AlreadyEntered)?;
        return NO_EFFECT;
    }
    let request = &admission::redeem(sale, request)?;
    refuse_if(!admission::is_well_formed(sale, &request.wants), invalid())?;
    let takes_entries = terms.draw.is_some() || terms.waiting_list;
    refuse_if(!takes_entries && !sale.is_waited_for(&Basket::of(&request.wants)), Refusal::NoQueue)?;
    let proof = rules::unspent(sale, request);
    admit(sale, &Applicant::new(request, proof), Purpose::Entry, &request.wants, now)?;

    let Request { buyer, wants, key, by, tier, identities, details, .. } = request.clone();
    let mut wants = wants.into_boxed_slice();
    wants.sort_by_key(|requested| requested.item.clone());
    let (identities, traits) = limits::needed(sale, identities);
    let rank = queue.next_rank(terms);
    Ok(vec![Event::Entered(Entered {
        id,
        buyer,
        wants,
        rank,
        decided_at: now,
        key,
        tier,
        identities,
        traits,
        proof,
        by,
        details,
    })])
}

/// The entry that a request runs into: the one that its key has made, or else one that its buyer has waiting, in
/// the draw or for one of the same items.
pub fn earlier<'a>(sale: &'a Sale, request: &Request) -> Option<&'a Entrant> {
    let has_its_key = |entrant: &&Entrant| request.key.is_some() && entrant.entered.key == request.key;
    let theirs = || sale.queue.of(&request.buyer);
    let competes = |entrant: &&Entrant| entrant.competes_with(&request.wants, &sale.terms);
    theirs().find(has_its_key).or_else(|| theirs().find(competes))
}

pub fn rule(sale: &Sale, command: &QueueCommand, now: Time) -> Ruling {
    let find = |id, buyer| sale.queue.find(id, buyer).ok_or_else(|| vec![Refusal::NoSuchEntry]);
    match command {
        QueueCommand::Enter { .. } => panic!("a buyer enters by way of their segment"),
        QueueCommand::Withdraw { id, buyer, why } => {
            let entry = find(*id, buyer)?.shown(sale.is_closed(now));
            match entry.status {
                EntryStatus::Waiting => Ok(vec![Event::Withdrawn { id: *id, buyer: entry.buyer, why: why.clone() }]),
                EntryStatus::Served => Err(vec![Refusal::AlreadyServed]),
                EntryStatus::Withdrawn | EntryStatus::Lost => NO_EFFECT,
            }
        }
        QueueCommand::Read { id, buyer } => find(*id, buyer).and(NO_EFFECT),
        QueueCommand::List { .. } | QueueCommand::Record { .. } => NO_EFFECT,
        QueueCommand::Supply { randomness, by } => {
            refuse_if(!sale.has_public_source(), invalid())?;
            refuse_if(sale.halt.is_some() && sale.queue.stage != Stage::Drawn, Refusal::Halted)?;
            match sale.queue.stage {
                Stage::Entering => Err(vec![Refusal::NotOpen { opens_at: Some(sale.terms.opens_at) }]),
                Stage::Sealed => Ok(vec![drawn(sale, Some(randomness.clone()), by.clone())]),
                Stage::Drawn => refuse_if(sale.queue.randomness.as_ref() != Some(randomness), invalid()).and(NO_EFFECT),
            }
        }
    }
}

/// The draw's next event, if it is due and needs nothing from anyone.
pub fn draw_step(sale: &Sale, now: Time) -> Option<Event> {
    let queue = &sale.queue;
    match queue.stage {
        _ if sale.halt.is_some() || sale.phase_due(now).is_some() => None,
        Stage::Entering if sale.terms.draw.is_some() && sale.terms.opens_at <= now && sale.mode != Mode::Closed => {
            Some(Event::Sealed {
                entries: queue.waiting().count() as u32,
                digest: queue_model::digest(queue.waiting()),
            })
        }
        Stage::Sealed if !sale.has_public_source() => Some(drawn(sale, None, Text::stored(THE_QUEUE))),
        _ => None,
    }
}

fn drawn(sale: &Sale, randomness: Option<Text>, by: Text) -> Event {
    Event::Drawn { secret: DRAW_SECRET, seed: sale.queue.seed(&DRAW_SECRET, randomness.as_deref()), randomness, by }
}

/// Whose turn it is, if anyone's.
pub fn next_up(sale: &Sale, now: Time) -> Option<&Entrant> {
    first_that_fits(sale, now).filter(|_| has_room_for_a_hold(sale))
}

/// Whose turn it would be but for `max_open_holds`.
pub fn first_that_fits(sale: &Sale, now: Time) -> Option<&Entrant> {
    let is_open = sale.halt.is_none()
        && sale.mode == Mode::Running
        && sale.has_opened(now)
        && !sale.is_closed(now)
        && sale.phase_due(now).is_none()
        && !sale.awaits_carry_over();
    let is_in_order = sale.terms.draw.is_none() || sale.queue.stage == Stage::Drawn;
    let servable = sale.queue.waiting().filter(|entrant| is_open && is_in_order && sale.covers(&entrant.entered.wants));
    servable.min_by_key(|entrant| entrant.rank)
}

fn has_room_for_a_hold(sale: &Sale) -> bool {
    sale.terms.max_open_holds.is_none_or(|most| sale.holds().count() < most as usize)
}

/// Whether these events are what the queue owes now: a step of the draw, or a turn that ends in a hold or a drop.
pub fn is_due(sale: &Sale, events: &[Event], now: Time) -> bool {
    match events {
        [Event::Reserved { hold, .. }, ..] => {
            let is_at_home = hold.id.shard() == KEY.shard(&hold.buyer);
            is_at_home && next_up(sale, now).is_some_and(|entrant| serve(sale, entrant, hold.id, now) == events)
        }
        [Event::Withdrawn { id, buyer, why: Attribution { by, reason: Some(reason) } }] if **by == *THE_QUEUE => {
            let entered = next_up(sale, now).map(|entrant| &entrant.entered);
            entered.is_some_and(|entered| {
                (entered.id, &entered.buyer) == (*id, buyer)
                    && judge_again(sale, entered, now).is_err_and(|all| all.iter().any(|it| code(it) == &**reason))
            })
        }
        [event] => draw_step(sale, now).as_ref() == Some(event),
        _ => false,
    }
}

/// The events of a turn, whose hold is given this id. There are none for an entry that must be dropped.
fn serve(sale: &Sale, entrant: &Entrant, id: ReservationId, now: Time) -> Vec<Event> {
    let entered = &entrant.entered;
    let request = Request {
        id,
        buyer: entered.buyer.clone(),
        wants: entered.wants[..].into(),
        key: None,
        by: Text::stored(THE_QUEUE),
        tier: None,
        identities: entered.identities.clone(),
        proof: Proof::Waived,
        details: entered.details.clone(),
    };
    let turn = entrant.rank.map(|rank| Turn { entry: entered.id, rank });
    judge_again(sale, entered, now).map(|()| rules::grant(sale, request, turn, now)).unwrap_or_default()
}

fn judge_again(sale: &Sale, entered: &Entered, now: Time) -> Result<(), Vec<Refusal>> {
    let applicant = Applicant {
        buyer: &entered.buyer,
        identities: &entered.identities,
        tier: &entered.tier,
        has_proof: entered.proof != Proof::Missing,
    };
    admit(sale, &applicant, Purpose::Turn, &entered.wants, now)
}

fn code(refusal: &Refusal) -> &'static str {
    match refusal {
        Refusal::Blocked => "blocked",
        Refusal::WrongTier | Refusal::WrongTierForPhase { .. } | Refusal::NoIdentity(_) => "not_eligible",
        Refusal::ChallengeRequired => "challenge_required",
        Refusal::PriceChanged { .. } => "price_changed",
        Refusal::LimitReached { .. } | Refusal::Invalid(_) => "limit_reached",
        other => panic!("an entry whose turn has come cannot be refused with {other:?}"),
    }
}
