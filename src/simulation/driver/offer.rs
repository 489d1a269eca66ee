//! Draws what an activity offers besides plain stock: quotas, phases, codes, and purchases that it carries over.

use super::clock::ticks_after;
use super::dice::Dice;
use super::scenario::IDENTITY_KINDS;
use crate::domain::{
    ActivityId, BuyerId, CarriedOver, CodeSource, Event, Identity, ItemId, Phase, PhaseId, Quota, QuotaId, Terms, Text,
    Time,
};

/// They often overlap, and are mostly smaller than their items' stock.
pub fn quotas(terms: &mut Terms, dice: &mut Dice, _: Time) {
    let count = dice.maybe(2, 1..=3).unwrap_or(0);
    let quota = |number| {
        let surely = dice.roll(1..=terms.items.len() as u64) as usize - 1;
        let items = (0..terms.items.len()).filter(|&item| item == surely || !dice.one_in(3)).collect();
        let size = dice.maybe(2, 0..=10).unwrap_or_else(|| dice.roll(10..=30));
        Quota { id: QuotaId::stored(&format!("quota-{number}")), size, items }
    };
    terms.quotas = (0..count).map(quota).collect();
}

pub fn baskets(terms: &mut Terms, dice: &mut Dice, _: Time) {
    terms.max_per_order = dice.maybe(6, 2..=8);
    terms.items.values_mut().for_each(|item| item.on_sale = !dice.one_in(15));
}

pub fn code_source(dice: &mut Dice) -> Option<CodeSource> {
    dice.weighted(&[(6, None), (1, Some(CodeSource::Generated)), (1, Some(CodeSource::Imported))]).flatten()
}

pub fn codes(terms: &mut Terms, dice: &mut Dice, _: Time) {
    terms.items.values_mut().for_each(|item| item.codes = code_source(dice));
}

pub fn carry_over(terms: &mut Terms, dice: &mut Dice, _: Time) {
    let is_wanted = dice.one_in(4);
    let earlier = ["last-week", "last-month"].into_iter().filter(|_| is_wanted && !dice.one_in(3));
    terms.carry_over = earlier.map(ActivityId::stored).collect();
}

pub fn phases(terms: &mut Terms, dice: &mut Dice, now: Time) {
    terms.phases.truncate(terms.phases_begun);
    if dice.one_in(2) {
        replan(terms, dice, now);
    }
}

/// Draws the future phases afresh. The first may have started already, and there may be gaps between them.
pub fn replan(terms: &mut Terms, dice: &mut Dice, now: Time) {
    terms.phases.truncate(terms.phases_begun);
    let mut starts_at = earliest_start(terms, ticks_after(now, dice.roll(0..=3) as i64 - 1));
    for left in (0..dice.roll(1..=4)).rev() {
        let over_at = ticks_after(starts_at, dice.roll(1..=8) as i64);
        let mut phase = Phase {
            ends_at: dice.one_in(if left == 0 { 6 } else { 2 }).then_some(over_at),
            tiers: dice.one_in(3).then(|| vec![dice.name("tier", 3), dice.name("tier", 3)]),
            limit_per_buyer: dice.maybe(2, 1..=8),
            ..plain_phase(terms, starts_at)
        };
        for (id, item) in &terms.items {
            let units = dice.maybe(2, 0..=30).filter(|_| item.codes != Some(CodeSource::Imported));
            phase.add_stock.extend(units.map(|units| (id.clone(), units)));
            phase.prices.extend(dice.maybe(3, 0..=999).map(|price| (id.clone(), price)));
        }
        terms.phases.push(phase);
        starts_at = ticks_after(over_at, dice.maybe(3, 1..=2).unwrap_or(0) as i64);
    }
}

/// The first time from `from` on at which a further phase could start.
pub fn earliest_start(terms: &Terms, from: Time) -> Time {
    let after_last = terms.phases.last().map(|last| last.ends_at.unwrap_or(ticks_after(last.starts_at, 1)));
    after_last.into_iter().fold(from.max(terms.opens_at), Time::max)
}

/// A further phase, which admits everyone and never ends.
pub fn plain_phase(terms: &Terms, starts_at: Time) -> Phase {
    let id = PhaseId::stored(&format!("phase-{}", terms.phases.len()));
    let (add_stock, prices) = Default::default();
    Phase { id, starts_at, ends_at: None, tiers: None, add_stock, prices, limit_per_buyer: None }
}

/// Mends what one setting has made invalid in another.
pub fn reconcile(terms: &mut Terms) {
    for phase in &mut terms.phases {
        terms.opens_at = terms.opens_at.min(phase.starts_at);
        phase.add_stock.retain(|item, _| terms.items[item].codes != Some(CodeSource::Imported));
    }
}

/// What some of the crowd bought in an earlier activity, of which one item is not sold here.
pub fn purchases(from: &ActivityId, dice: &mut Dice) -> Event {
    let mut buyers = Vec::new();
    for buyer in 1..=20 {
        let item = ItemId::stored(&format!("item-{}", dice.roll(0..=4)));
        buyers.extend(dice.maybe(2, 1..=4).map(|units| (BuyerId::stored(&format!("buyer-{buyer}")), item, units)));
    }
    let all =
        IDENTITY_KINDS.iter().flat_map(|kind| (1..=8).map(|it| Identity { kind: Text::stored(kind), hash: [it; 16] }));
    let shares =
        all.flat_map(|identity| ["buyer-1", "buyer-2"].map(|buyer| (BuyerId::stored(buyer), identity.clone())));
    let identities = shares.filter_map(|(buyer, identity)| Some((buyer, identity, dice.maybe(3, 1..=4)?))).collect();
    Event::CarriedOver(CarriedOver { from: from.clone(), is_normalized: true, buyers, identities })
}
