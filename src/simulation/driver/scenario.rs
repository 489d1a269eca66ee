//! Draws a seed's activity, and edits to it. The terms are always ones that the HTTP server would accept.

use std::sync::Arc;

use super::clock::{START, ticks_after};
use super::dice::Dice;
use super::node::DRAW_SECRET;
use super::offer;
use crate::domain::queue::draw::Draw;
use crate::domain::{Change, CodeSource, Event, Item, ItemId, Terms, Text, Time, Units};
use crate::simulation::oracle::queue_model::hash;

pub const IDENTITY_KINDS: [&str; 2] = ["phone", "address"];
const MOST_ITEMS: usize = 4;

/// Draws one group of settings afresh.
type Setting = fn(&mut Terms, &mut Dice, Time);

const SETTINGS: &[Setting] =
    &[prices, limits, window, hold_times, standing, identity_limits, checkout, waiting_list, admission];
const OFFER: &[Setting] = &[offer::quotas, offer::baskets, offer::codes, offer::carry_over, offer::phases];

/// Some activities start with plain stock only, since most of what else there is keeps it from the segments.
pub fn created(dice: &mut Dice) -> Event {
    let mut terms = Terms { items: Default::default(), limit_per_buyer: None, ..Terms::example() };
    (0..dice.roll(1..=3)).for_each(|_| add_item(&mut terms, None));
    SETTINGS.iter().for_each(|draw| draw(&mut terms, dice, START));
    if !dice.one_in(3) {
        OFFER.iter().for_each(|draw| draw(&mut terms, dice, START));
    }
    let stock = stock(&terms, dice);
    Event::Created { terms: Arc::new(terms), stock, by: Text::stored("admin") }
}

pub fn edit(from: &Arc<Terms>, dice: &mut Dice, now: Time) -> Option<Change> {
    let setting = *dice.pick(&[SETTINGS, OFFER].concat())?;
    Some(amend(from, dice, |to, dice| {
        if to.items.len() < MOST_ITEMS && dice.one_in(6) {
            add_item(to, offer::code_source(dice));
        }
        setting(to, dice, now);
    }))
}

/// Makes one particular edit, for the settings that must change more often than [`edit`] changes them.
pub fn amend(from: &Arc<Terms>, dice: &mut Dice, amend: impl FnOnce(&mut Terms, &mut Dice)) -> Change {
    let mut to = Terms::clone(from);
    amend(&mut to, dice);
    offer::reconcile(&mut to);
    Change::Edit { from: from.clone(), stock: stock(&to, dice), to: Arc::new(to), draw_secret: Some(DRAW_SECRET) }
}

pub fn draw(dice: &mut Dice) -> Draw {
    Draw { commitment: hash(&[&DRAW_SECRET]), source: dice.one_in(2).then(|| dice.name("beacon", 2)), beacon: None }
}

/// Draws a stock that is mostly large enough to be allocated, yet small enough to run out. An activity with a queue
/// more often gets little stock, so that buyers wait.
fn stock(terms: &Terms, dice: &mut Dice) -> Vec<Units> {
    let times = if terms.takes_entries() { 2 } else { 4 };
    let units = |item: &Item| match item.codes {
        Some(CodeSource::Imported) => 0,
        _ => dice.maybe(times, 0..=8).unwrap_or_else(|| dice.roll(16..=70)),
    };
    let stock: Vec<_> = terms.items.values().map(units).collect();
    terms.check(&stock).expect("the drawn terms are valid");
    stock
}

fn add_item(terms: &mut Terms, codes: Option<CodeSource>) {
    let id = ItemId::stored(&format!("item-{}", terms.items.len()));
    terms.items.insert(id, Item { codes, ..Item::example("Item", 100) });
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
    let ticks = dice.maybe(4, 1..=4).map_or(-20, |ticks| ticks as i64);
    open_after(ticks, terms, dice, now);
}

fn open_after(ticks: i64, terms: &mut Terms, dice: &mut Dice, now: Time) {
    terms.opens_at = ticks_after(now, ticks);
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

/// Identity limits are rare, since an activity with one never allocates stock to its segments.
fn identity_limits(terms: &mut Terms, dice: &mut Dice, _: Time) {
    let limit = |kind: &&str| Some((Text::stored(kind), dice.maybe(8, 2..=15)?));
    terms.limit_per_identity = IDENTITY_KINDS.iter().filter_map(limit).collect();
}

/// The settings that are fixed once the sale has opened.
fn checkout(terms: &mut Terms, dice: &mut Dice, _: Time) {
    terms.instant = dice.one_in(7);
    terms.currency = Text::stored(if dice.one_in(7) { "EUR" } else { "CNY" });
}

fn waiting_list(terms: &mut Terms, dice: &mut Dice, _: Time) {
    terms.waiting_list = dice.one_in(4);
    terms.max_open_holds = dice.maybe(3, 1..=6).map(|most| most as u32);
}

/// It follows [`window`], since a draw must open in the future.
fn admission(terms: &mut Terms, dice: &mut Dice, now: Time) {
    terms.draw = dice.one_in(4).then(|| draw(dice));
    if terms.draw.is_some() {
        open_after(dice.roll(3..=7) as i64, terms, dice, now);
    }
}
