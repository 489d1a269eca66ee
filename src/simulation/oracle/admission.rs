//! Whether a buyer may have some units now. The steps follow the manual's table of errors, where the first wins.

use super::limits;
use super::model::Sale;
use super::order::Order;
use super::rules::{invalid, refuse_any, refuse_if};
use super::stock::Basket;
use crate::domain::{BuyerId, Identity, Mode, Phase, Proof, Refusal, Request, RequestedLine, Scope, Text, Time, Units};

pub struct Applicant<'a> {
    pub buyer: &'a BuyerId,
    pub identities: &'a [Identity],
    pub tier: &'a Option<Text>,
    pub has_proof: bool,
}

impl<'a> Applicant<'a> {
    pub fn new(request: &'a Request, proof: Proof) -> Self {
        let Request { buyer, identities, tier, .. } = request;
        Self { buyer, identities, tier, has_proof: proof != Proof::Missing }
    }

    pub fn with_hold(order: &'a Order, tier: &'a Option<Text>) -> Self {
        Self { buyer: &order.hold.buyer, identities: &order.identities, tier, has_proof: true }
    }
}

#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    Race,
    LatePayment(&'a Order),
    /// A change of this hold, and the difference that it makes.
    Change(&'a Order, &'a Basket),
    /// A place in the queue, for which there need be no stock.
    Entry,
    Turn,
}

type Verdict = Result<(), Vec<Refusal>>;

pub fn is_well_formed(sale: &Sale, wants: &[RequestedLine]) -> bool {
    let units: Units = wants.iter().map(|requested| requested.quantity).sum();
    wants.iter().all(|requested| sale.terms.items.contains_key(&requested.item))
        && sale.terms.max_per_order.is_none_or(|most| units <= most)
}

/// The request with the tier that its access code gives, if it has one.
pub fn redeem(sale: &Sale, request: &Request) -> Result<Request, Vec<Refusal>> {
    let Some(hash) = &request.details.access_code else { return Ok(request.clone()) };
    let refusal = match sale.uses_left(hash) {
        Some(1..) => return Ok(Request { tier: Some(sale.codes.access[hash].1.clone()), ..request.clone() }),
        Some(_) => Refusal::CodeUsed,
        None => Refusal::CodeInvalid,
    };
    Err([refusal].into_iter().chain((!is_well_formed(sale, &request.wants)).then(invalid)).collect())
}

/// For a change, `wants` has only the lines that gain units.
pub fn admit(sale: &Sale, applicant: &Applicant, purpose: Purpose, wants: &[RequestedLine], now: Time) -> Verdict {
    let terms = &sale.terms;
    let is_entry = matches!(purpose, Purpose::Entry);
    let whole = Basket::of(wants);
    let basket = if let Purpose::Change(_, difference) = purpose { difference } else { &whole };
    refuse_if(!is_well_formed(sale, wants), invalid())?;
    refuse_if(sale.halt.is_some(), Refusal::Halted)?;
    refuse_if(sale.is_closed(now), Refusal::Closed)?;
    let is_for_a_draw = is_entry && terms.draw.is_some();
    refuse_if(!sale.has_opened(now) && !is_for_a_draw, Refusal::NotOpen { opens_at: sale.next_opening() })?;
    refuse_if(sale.mode == Mode::Paused, Refusal::Paused)?;
    refuse_if(sale.blocked.contains(applicant.buyer), Refusal::Blocked)?;
    check_tier(sale, applicant.tier, purpose, now)?;
    let is_missing = |kind: &&Text| !applicant.identities.iter().any(|identity| identity.kind == **kind);
    refuse_any(terms.limit_per_identity.keys().filter(is_missing).cloned().map(Refusal::NoIdentity))?;
    refuse_if(terms.challenge && !applicant.has_proof, Refusal::ChallengeRequired)?;
    let off_sale = wants.iter().filter(|requested| !terms.items[&requested.item].on_sale);
    refuse_any(off_sale.map(|requested| Refusal::OffSale { item: requested.item.clone() }))?;
    let passes_the_queue = match purpose {
        Purpose::Race => terms.draw.is_some() || sale.is_waited_for(basket),
        Purpose::LatePayment(_) | Purpose::Change(..) => sale.is_waited_for(basket),
        Purpose::Entry | Purpose::Turn => false,
    };
    refuse_if(passes_the_queue, Refusal::EntryRequired)?;
    refuse_any(wants.iter().filter_map(|requested| {
        let price = terms.items[&requested.item].price;
        let minds_a_cut = !matches!(purpose, Purpose::LatePayment(_) | Purpose::Turn);
        (price > requested.price? || (price < requested.price? && minds_a_cut))
            .then(|| Refusal::PriceChanged { item: requested.item.clone(), price })
    }))?;

    let phase = match purpose {
        Purpose::LatePayment(order) | Purpose::Change(order, _) => order.hold.details.phase.clone(),
        _ => sale.phase(now).map(|phase| phase.id.clone()),
    };
    let mut refusals = limits::passed(sale, applicant.buyer, applicant.identities, &phase, basket, is_entry);
    if let (Purpose::Change(..), Some(current)) = (purpose, sale.phase(now))
        && let Some(limit) = current.limit_per_buyer
        && phase.as_ref() != Some(&current.id)
        && basket.units(|_| true) > 0
    {
        refusals.push(Refusal::LimitReached { limit, scope: Scope::Phase(current.id.clone()), reservations: vec![] });
    }
    if refusals.is_empty() && !is_entry {
        refusals = sale.shortages(basket);
    }
    // What is refused without the earlier purchases would be refused with them, so either answer is right.
    refuse_any(refusals.into_iter().chain(sale.awaits_carry_over().then_some(Refusal::EditedMeanwhile)))
}

fn check_tier(sale: &Sale, tier: &Option<Text>, purpose: Purpose, now: Time) -> Verdict {
    let is_among = |tiers: &Option<Vec<Text>>| tiers.as_ref().is_none_or(|all| tier.iter().any(|it| all.contains(it)));
    let admits = |phase: &&Phase| is_among(&phase.tiers);
    let phase = sale.phase(now);
    match purpose {
        Purpose::LatePayment(_) => return Ok(()),
        Purpose::Change(order, _) if order.hold.details.phase.as_ref() == phase.map(|it| &it.id) => return Ok(()),
        Purpose::Change(order, _) => {
            let tier = order.hold.details.access_code.map(|hash| &sale.codes.access[&hash].1);
            if tier.is_some_and(|tier| phase.iter().flat_map(|it| it.tiers.iter().flatten()).any(|it| it == tier)) {
                return Ok(());
            }
        }
        Purpose::Race | Purpose::Entry | Purpose::Turn => refuse_if(!is_among(&sale.terms.tiers), Refusal::WrongTier)?,
    }
    let next_at = sale.to_come().find(admits).map(|phase| phase.starts_at);
    refuse_if(!phase.as_ref().is_none_or(admits), Refusal::WrongTierForPhase { next_at })
}
