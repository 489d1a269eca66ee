//! Draws a seed's activity. Its terms are always ones that the door would accept.

use std::sync::Arc;

use super::dice::Dice;
use crate::domain::{Event, Item, ItemId, Terms, Text, Time, Units};

pub const START: Time = Time(1_800_000_000_000_000);
/// The clock moves in whole ticks, so that it often lands exactly on a deadline or an edge of the window.
pub const TICK_MICROS: i64 = 250_000;

pub fn created(dice: &mut Dice) -> Event {
    let limit_per_buyer = dice.one_in(2).then(|| dice.roll(1..=12));
    let item = |number| {
        let limit_per_buyer = dice.one_in(3).then(|| dice.roll(1..=limit_per_buyer.unwrap_or(8)));
        let item = Item { title: Text::stored("Item"), price: dice.roll(0..=999), limit_per_buyer };
        (ItemId::stored(&format!("item-{number}")), item)
    };
    let mut items: indexmap::IndexMap<_, _> = (0..3).map(item).collect();
    items.truncate(dice.roll(1..=3) as usize);

    let stock: Vec<Units> = items.iter().map(|_| stock(dice)).collect();
    let opens_at = START.plus_seconds(dice.one_in(4).into());
    let terms = Terms {
        title: Text::stored("Sale"),
        opens_at,
        closes_at: dice.one_in(4).then(|| opens_at.plus_seconds(dice.roll(2..=12) as u32)),
        currency: Text::stored("CNY"),
        items,
        limit_per_buyer,
        hold_seconds: dice.roll(1..=8) as u32,
        ..Terms::example()
    };
    terms.check(&stock).expect("the drawn terms are valid");
    Event::Created { terms: Arc::new(terms), stock, by: Text::stored("admin") }
}

/// Mostly enough to be dealt, yet little enough to run out.
fn stock(dice: &mut Dice) -> Units {
    if dice.one_in(4) { dice.roll(0..=8) } else { dice.roll(16..=90) }
}
