//! Draws a seed's activity, and edits to it. The terms are always ones that the door would accept.

use std::sync::Arc;

use super::clock::{START, ticks_after};
use super::dice::Dice;
use crate::domain::{Change, Event, Item, ItemId, Terms, Text, Time, Units};

pub const IDENTITY_KINDS: [&str; 2] = ["phone", "address"];
const MOST_ITEMS: usize = 4;

/// Draws one group of settings afresh.
type Draw = fn(&mut Terms, &mut Dice, Time);

const SETTINGS: &[Draw] = &[prices, limits, window, hold_times, standing, identity_limits, checkout];

pub fn created(dice: &mut Dice) -> Event {
    let mut terms = Terms { items: Default::default(), limit_per_buyer: None, ..Terms::example() };
    (0..dice.roll(1..=3)).for_each(|_| add_item(&mut terms));
    SETTINGS.iter().for_each(|draw| draw(&mut terms, dice, START));
    let stock = stock(&terms, dice);
    Event::Created { terms: Arc::new(terms), stock, by: Text::stored("admin") }
}

pub fn edit(from: &Arc<Terms>, dice: &mut Dice, now: Time) -> Option<Change> {
    let mut to = Terms::clone(from);
    if to.items.len() < MOST_ITEMS && dice.one_in(6) {
        add_item(&mut to);
    }
    dice.pick(SETTINGS)?(&mut to, dice, now);
    Some(Change::Edit { from: from.clone(), stock: stock(&to, dice), to: Arc::new(to) })
}

/// Mostly enough to be dealt, yet little enough to run out.
fn stock(terms: &Terms, dice: &mut Dice) -> Vec<Units> {
    let units = |_| dice.maybe(4, 0..=8).unwrap_or_else(|| dice.roll(16..=70));
    let stock: Vec<_> = terms.items.keys().map(units).collect();
    terms.check(&stock).expect("the drawn terms are valid");
    stock
}

fn add_item(terms: &mut Terms) {
    let id = ItemId::stored(&format!("item-{}", terms.items.len()));
    terms.items.insert(id, Item { title: Text::stored("Item"), price: 100, limit_per_buyer: None });
}

fn prices(terms: &mut Terms, dice: &mut Dice, _: Time) {
    for item in terms.items.values_mut() {
        item.price = dice.maybe(2, 0..=999).unwrap_or(item.price);
    }
}

fn limits(terms: &mut Terms, dice: &mut Dice, _: Time) {
    terms.limit_per_buyer = dice.maybe(2, 1..=12);
    for item in terms.items.values_mut() {
        item.limit_per_buyer = dice.maybe(3, 1..=terms.limit_per_buyer.unwrap_or(8));
    }
}

fn window(terms: &mut Terms, dice: &mut Dice, now: Time) {
    terms.opens_at = ticks_after(now, dice.maybe(4, 1..=4).map_or(-20, |ticks| ticks as i64));
    terms.closes_at = dice.maybe(5, 8..=60).map(|ticks| ticks_after(now, ticks as i64));
}

fn hold_times(terms: &mut Terms, dice: &mut Dice, _: Time) {
    terms.hold_seconds = dice.roll(1..=6) as u32;
    terms.grace_seconds = dice.maybe(3, 1..=2).unwrap_or(0) as u32;
    terms.max_hold_seconds = dice.maybe(2, 0..=5).map(|more| terms.hold_seconds + more as u32);
}

fn standing(terms: &mut Terms, dice: &mut Dice, _: Time) {
    terms.tiers = dice.one_in(5).then(|| vec![dice.name("tier", 3), dice.name("tier", 3)]);
    terms.challenge = dice.one_in(5);
}

/// Rare, since an activity with such a limit is never dealt.
fn identity_limits(terms: &mut Terms, dice: &mut Dice, _: Time) {
    let limit = |kind: &&str| Some((Text::stored(kind), dice.maybe(8, 2..=15)?));
    terms.limit_per_identity = IDENTITY_KINDS.iter().filter_map(limit).collect();
}

/// The settings that are fixed once the sale has opened.
fn checkout(terms: &mut Terms, dice: &mut Dice, _: Time) {
    terms.instant = dice.one_in(7);
    terms.currency = Text::stored(if dice.one_in(7) { "EUR" } else { "CNY" });
}
