//! The limits on what a buyer, or all who share an identity, may have. Each count is made afresh from the orders.

use super::model::Sale;
use super::order::Order;
use super::stock::Basket;
use crate::domain::{BuyerId, CarriedOver, Identity, ItemId, PhaseId, Refusal, Scope, Text, Units};

/// The limits that the basket would pass, in a hold of this phase. A lowered limit for an item binds only those who
/// take more of it, and none binds a hold that only shrinks.
pub fn passed(
    sale: &Sale,
    buyer: &BuyerId,
    identities: &[Identity],
    phase: &Option<PhaseId>,
    basket: &Basket,
    counts_entries: bool,
) -> Vec<Refusal> {
    if basket.gains().next().is_none() {
        return Vec::new();
    }
    let terms = &sale.terms;
    let units = basket.units(|_| true);
    let mut passed = Vec::new();
    let mut check = |scope, limit, has: Units, more: i64| {
        if has as i64 + more > limit as i64 {
            passed.push(Refusal::LimitReached { limit, scope, reservations: Vec::new() });
        }
    };
    if let Some(limit) = terms.limit_per_buyer {
        check(Scope::Buyer, limit, taken(sale, buyer, None), units);
    }
    for (item, more) in basket.gains() {
        if let Some(limit) = terms.items[item].limit_per_buyer {
            check(Scope::Item(item.clone()), limit, taken(sale, buyer, Some(item)), more);
        }
    }
    if let Some(made_in) = sale.begun().iter().find(|it| Some(&it.id) == phase.as_ref())
        && let Some(limit) = made_in.limit_per_buyer
    {
        let lines = sale.orders_of(buyer).filter(|it| it.hold.details.phase == *phase).flat_map(Order::live_lines);
        check(Scope::Phase(made_in.id.clone()), limit, lines.map(|line| line.quantity).sum(), units);
    }
    for identity @ Identity { kind, .. } in identities {
        if let Some(&limit) = terms.limit_per_identity.get(kind) {
            let in_queue = if counts_entries { sale.queue.asked_for_under(identity) } else { 0 };
            let earlier = identities.iter().filter_map(|it| carried_under(sale, it)).filter(|(of, _)| *of == kind);
            let has = sale.taken_under(identity) + in_queue + earlier.map(|(_, units)| units).sum::<Units>();
            check(Scope::Identity(kind.clone()), limit, has, units);
        }
    }
    passed
}

/// The identities that a limit needs, and the others, which are logged as traits.
pub fn needed(sale: &Sale, identities: Vec<Identity>) -> (Vec<Identity>, Vec<Identity>) {
    identities
        .into_iter()
        .partition(|it| sale.terms.limit_per_identity.contains_key(&it.kind) || carried_under(sale, it).is_some())
}

/// The units that count against a buyer's limit for one item, or for all.
fn taken(sale: &Sale, buyer: &BuyerId, item: Option<&ItemId>) -> Units {
    let here = sale.orders_of(buyer).flat_map(Order::live_lines).map(|line| (&line.item, line.quantity));
    let earlier = in_force(sale).flat_map(|carried| &carried.buyers).filter(|(whose, ..)| whose == buyer);
    let lines = here.chain(earlier.map(|(_, item, units)| (item, *units)));
    lines.filter(|(of, _)| item.is_none_or(|item| item == *of)).map(|(_, units)| units).sum()
}

/// The kind and the units of the identity that goes by `KIND@ACTIVITY`, if it was carried over.
fn carried_under<'a>(sale: &'a Sale, alias: &Identity) -> Option<(&'a Text, Units)> {
    let (kind, from) = alias.kind.split_once('@')?;
    let there = in_force(sale).filter(|carried| *carried.from == *from).flat_map(|carried| &carried.identities);
    let shares = there.filter(|(_, it, _)| *it.kind == *kind && it.hash == alias.hash);
    shares.map(|(_, it, units)| (&it.kind, *units)).reduce(|(kind, sum), (_, units)| (kind, sum + units))
}

fn in_force(sale: &Sale) -> impl Iterator<Item = &CarriedOver> {
    sale.carried.iter().map(|carried| &**carried).filter(|carried| sale.terms.carry_over.contains(&carried.from))
}
