//! Makes up an admin's calls. They come in mid-rush, several at a time, and are retried like any other.

use std::sync::Arc;

use super::call::{Input, unsigned};
use super::dice::Dice;
use super::workload::{Crowd, Turn};
use super::{offer, scenario};
use crate::domain::queue::QueueCommand;
use crate::domain::{Change, ChangeKey, ChangeRequest, CodeSource, Command, Holds, Mode};
use crate::simulation::oracle::queue_model::hash;

/// Gives half of the changes a key. Now and then it is one that another change or an adjustment has.
pub fn add_key(request: &mut ChangeRequest, dice: &mut Dice) {
    let (key, said) = match &request.change {
        Change::Adjust { .. } | Change::AddCodes { .. } | Change::AddAccessCodes { .. } => return,
        _ if dice.one_in(2) => return,
        Change::BeginRelease | Change::EndRelease(_) => (dice.name("release", 2), "release".into()),
        change if dice.one_in(10) => (dice.name("adjustment", 12), format!("{change:?}")),
        change => (dice.name("change", 30), format!("{change:?}")),
    };
    request.key =
        Some(ChangeKey { key, digest: *hash(&[said.as_bytes()]).first_chunk().expect("a hash has 32 bytes") });
}

/// The sequencer's two steps around a release of many holds.
pub fn begin_or_end_release(_: &Crowd, turn: &mut Turn) -> Option<Input> {
    Some(Input::change(turn.dice.maybe(2, 0..=9).map_or(Change::BeginRelease, Change::EndRelease)))
}

pub fn cut_or_raise_prices(_: &Crowd, turn: &mut Turn) -> Option<Input> {
    let edit = scenario::amend(turn.terms, turn.dice, |terms, dice| {
        terms.items.values_mut().for_each(|item| item.price = (item.price + dice.roll(0..=15)).saturating_sub(10));
    });
    Some(Input::change(edit))
}

pub fn edit(_: &Crowd, turn: &mut Turn) -> Option<Input> {
    Some(Input::change(scenario::edit(turn.terms, turn.dice, turn.now)?))
}

pub fn resize_quotas(_: &Crowd, turn: &mut Turn) -> Option<Input> {
    turn.terms.quotas.first()?;
    Some(Input::change(scenario::amend(turn.terms, turn.dice, |terms, dice| {
        terms.quotas.iter_mut().for_each(|quota| quota.size = (quota.size + dice.roll(0..=12)).saturating_sub(4));
    })))
}

/// Now and then it touches a phase that has begun.
pub fn replan(_: &Crowd, turn: &mut Turn) -> Option<Input> {
    turn.terms.phases.first()?;
    Some(Input::change(scenario::amend(turn.terms, turn.dice, |terms, dice| match dice.one_in(6) {
        true => terms.phases[0].limit_per_buyer = dice.maybe(2, 1..=8),
        false => offer::replan(terms, dice, turn.now),
    })))
}

/// The total may be no more than is logged, as after a repeated import.
pub fn import_codes(_: &Crowd, turn: &mut Turn) -> Option<Input> {
    let imported = turn.terms.items.iter().filter(|(_, item)| item.codes == Some(CodeSource::Imported));
    let item = (*turn.dice.pick(&Vec::from_iter(imported.map(|(id, _)| id)))?).clone();
    let phase = turn.dice.pick(&turn.terms.phases).filter(|_| !turn.dice.one_in(3)).map(|phase| phase.id.clone());
    Some(Input::change(Change::AddCodes { item, phase, total: turn.dice.roll(1..=30) }))
}

pub fn import_access_codes(crowd: &Crowd, turn: &mut Turn) -> Option<Input> {
    let hashes = (0..turn.dice.roll(1..=5)).map(|_| crowd.access_code(turn.dice)).collect::<Option<_>>()?;
    let uses = turn.dice.roll(1..=3) as u32;
    Some(Input::change(Change::AddAccessCodes { hashes, uses, tier: turn.dice.name("tier", 3) }))
}

pub fn toggle_waiting_list(_: &Crowd, turn: &mut Turn) -> Option<Input> {
    Some(Input::change(scenario::amend(turn.terms, turn.dice, |terms, _| terms.waiting_list ^= true)))
}

/// This move needs a queue, whose entries may have been made without a proof.
pub fn toggle_challenge(_: &Crowd, turn: &mut Turn) -> Option<Input> {
    let edit = scenario::amend(turn.terms, turn.dice, |terms, _| terms.challenge ^= true);
    turn.terms.takes_entries().then(|| Input::change(edit))
}

/// This move is made only before the opening, so that it races the opening and the first entry.
pub fn change_admission(_: &Crowd, turn: &mut Turn) -> Option<Input> {
    let edit = scenario::amend(turn.terms, turn.dice, |terms, dice| {
        terms.draw = dice.one_in(2).then(|| scenario::draw(dice));
    });
    (turn.now < turn.terms.opens_at).then(|| Input::change(edit))
}

/// This move is rare if the activity names no source of randomness.
pub fn supply(_: &Crowd, turn: &mut Turn) -> Option<Input> {
    let has_source = turn.terms.draw.as_ref().is_some_and(|draw| draw.source.is_some());
    let supply = QueueCommand::Supply { randomness: turn.dice.name("value", 3), by: unsigned().by };
    (has_source || turn.dice.one_in(20)).then_some(Input::Queue(supply))
}

/// Mostly picks a resume, since little happens in a sale that is paused or closed.
pub fn switch(_: &Crowd, turn: &mut Turn) -> Option<Input> {
    let mode = turn.dice.weighted(&[(14, Mode::Running), (5, Mode::Paused), (1, Mode::Closed)])?;
    Some(Input::change(Change::Switch(mode)))
}

pub fn adjust(_: &Crowd, turn: &mut Turn) -> Option<Input> {
    let item = turn.item(20);
    let change = turn.dice.roll(0..=40) as i64 - 15;
    let key = turn.dice.name("adjustment", 12);
    Some(Input::change(Change::Adjust { item, change, key }))
}

pub fn block_or_unblock(crowd: &Crowd, turn: &mut Turn) -> Option<Input> {
    let buyers = (0..turn.dice.roll(1..=4)).map(|_| crowd.buyer(turn)).collect();
    Some(Input::change(if turn.dice.one_in(2) { Change::Block(buyers) } else { Change::Unblock(buyers) }))
}

pub fn release_many(crowd: &Crowd, turn: &mut Turn) -> Option<Input> {
    let holds = match turn.dice.roll(1..=3) {
        1 => Holds::All,
        2 => Holds::WithItem(turn.item(20)),
        _ => Holds::OfBuyers((0..4).map(|_| crowd.buyer(turn)).collect()),
    };
    Some(Input::Command(Command::ReleaseMany { holds: Arc::new(holds), from: 0, until: turn.now, why: unsigned() }))
}
