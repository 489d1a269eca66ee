//! Makes up an admin's calls. They come in mid-rush, several at a time, and are retried like any other.

use std::sync::Arc;

use super::call::{Input, unsigned};
use super::crowd::{Crowd, Turn};
use super::scenario;
use crate::domain::{Change, Command, Holds, Phase};

pub fn edit(_: &Crowd, turn: &mut Turn) -> Option<Input> {
    Some(Input::Change(scenario::edit(turn.terms, turn.dice, turn.now)?, unsigned()))
}

/// Mostly a resume, since little happens in a sale that is paused or closed.
pub fn switch(_: &Crowd, turn: &mut Turn) -> Option<Input> {
    let phase = turn.dice.weighted(&[(14, Phase::Running), (5, Phase::Paused), (1, Phase::Closed)])?;
    Some(Input::Change(Change::Switch(phase), unsigned()))
}

pub fn adjust(_: &Crowd, turn: &mut Turn) -> Option<Input> {
    let (item, change, key) = (turn.item(20), turn.dice.roll(0..=40) as i64 - 15, turn.dice.name("adjustment", 12));
    Some(Input::Change(Change::Adjust { item, change, key }, unsigned()))
}

pub fn block_or_unblock(crowd: &Crowd, turn: &mut Turn) -> Option<Input> {
    let buyers = (0..turn.dice.roll(1..=4)).map(|_| crowd.buyer(turn)).collect();
    Some(Input::Change(if turn.dice.one_in(2) { Change::Block(buyers) } else { Change::Unblock(buyers) }, unsigned()))
}

pub fn release_many(crowd: &Crowd, turn: &mut Turn) -> Option<Input> {
    let holds = match turn.dice.roll(1..=3) {
        1 => Holds::All,
        2 => Holds::WithItem(turn.item(20)),
        _ => Holds::OfBuyers((0..4).map(|_| crowd.buyer(turn)).collect()),
    };
    Some(Input::Command(Command::ReleaseMany { holds: Arc::new(holds), from: 0, until: turn.now, why: unsigned() }))
}
