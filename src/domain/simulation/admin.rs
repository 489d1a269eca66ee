//! Makes up an admin's calls. They come in mid-rush, several at a time, and are retried like any other.

use std::sync::Arc;

use super::call::{Input, unsigned};
use super::crowd::{Crowd, Turn};
use super::scenario;
use crate::domain::line::LineCommand;
use crate::domain::{Change, Command, Holds, Phase};

pub fn edit(_: &Crowd, turn: &mut Turn) -> Option<Input> {
    Some(Input::Change(scenario::edit(turn.terms, turn.dice, turn.now)?, unsigned()))
}

pub fn toggle_waiting_list(_: &Crowd, turn: &mut Turn) -> Option<Input> {
    Some(Input::Change(scenario::amend(turn.terms, turn.dice, |terms, _| terms.waiting_list ^= true), unsigned()))
}

/// Only where there is a line, whose entries may have been made without a proof.
pub fn toggle_challenge(_: &Crowd, turn: &mut Turn) -> Option<Input> {
    let edit = scenario::amend(turn.terms, turn.dice, |terms, _| terms.challenge ^= true);
    turn.terms.takes_entries().then(|| Input::Change(edit, unsigned()))
}

/// Only ahead of the opening, so that it races the opening and the first entry.
pub fn change_admission(_: &Crowd, turn: &mut Turn) -> Option<Input> {
    let edit = scenario::amend(turn.terms, turn.dice, |terms, dice| {
        terms.draw = dice.one_in(2).then(|| scenario::draw(dice));
    });
    (turn.now < turn.terms.opens_at).then(|| Input::Change(edit, unsigned()))
}

/// Seldom where the activity names no source.
pub fn supply(_: &Crowd, turn: &mut Turn) -> Option<Input> {
    let has_source = turn.terms.draw.as_ref().is_some_and(|draw| draw.source.is_some());
    let supply = LineCommand::Supply { randomness: turn.dice.name("value", 3), by: unsigned().by };
    (has_source || turn.dice.one_in(20)).then_some(Input::Line(supply))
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
