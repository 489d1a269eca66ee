//! The sequencer's part in the queue: it answers commands about entries, makes the draw on time, and serves turns.
//! An activity with a queue allocates no stock to its segments, so the sequencer's counts are exact without a recall.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::Sequencer;
use crate::domain::queue::{Admission, Basket, EntryStatus, QueueCommand};
use crate::domain::segment::Message;
use crate::domain::{Answer, CommandResult, EntryId, Event, Refusal, Request, State, Time, UnitsByItem};

/// The most entries that are served at once, so that a long queue does not hold up other calls.
const BATCH_SIZE: usize = 1_000;

impl<T> Sequencer<T> {
    pub(super) fn queue_command(&mut self, command: QueueCommand, now: Time) -> CommandResult {
        let id = match command {
            QueueCommand::Enter { id, request, taken } => return self.enter(id, request, *taken, now),
            QueueCommand::List { buyer, skip, limit } => {
                return Ok(Answer::Entries(self.activity.entries_of(&buyer, skip, limit, now)));
            }
            QueueCommand::Record { skip, limit } => {
                return Ok(Answer::Draw(self.activity.record(skip, limit, now).into()));
            }
            QueueCommand::Supply { randomness, by } => {
                self.record(Vec::from_iter(self.activity.supply(self.draw_secret.as_ref(), randomness, by)?), now);
                return Ok(Answer::Draw(self.activity.record(0, 0, now).into()));
            }
            QueueCommand::Read { id, buyer } => self.activity.entry(id, buyer.as_ref(), now)?.id,
            QueueCommand::Withdraw { id, buyer, why } => {
                let entry = self.activity.entry(id, buyer.as_ref(), now)?;
                match entry.status {
                    EntryStatus::Waiting => {
                        self.activity.check_withdrawal(now)?;
                        self.record(vec![Event::Withdrawn { id, buyer: entry.buyer, why }], now);
                    }
                    EntryStatus::Served => return Err(Refusal::AlreadyServed),
                    EntryStatus::Withdrawn | EntryStatus::Lost => {}
                }
                id
            }
        };
        Ok(Answer::Entry(self.activity.entry(id, None, now)?.into()))
    }

    fn enter(&mut self, id: EntryId, mut request: Request, mut taken: UnitsByItem, now: Time) -> CommandResult {
        self.activity.update(&mut request, &mut taken);
        let buyer = request.buyer.clone();
        let spends_a_proof = request.proof.nonce().is_some();
        self.state().rules.check_items(&request.wants)?;
        let entered = match self.activity.enter(id, request, &taken, now)? {
            Admission::Repeat(id) => return Ok(Answer::Entry(self.activity.entry(id, None, now)?.into())),
            Admission::New(entered) => entered,
        };
        if spends_a_proof {
            self.tell_buyers_segment(&entered);
        }
        self.record(entered, now);
        self.activity.entries.learn_taken(&buyer, taken);
        // If no earlier entry can be served, only the new entry's basket needs to be checked.
        let only = self.activity.entries.latest_basket().filter(|_| self.is_queue_settled);
        self.is_queue_settled = false;
        self.serve_queue(only, now);
        Ok(Answer::Entered(self.activity.entry(id, None, now)?.into()))
    }

    pub(super) fn draw_when_due(&mut self, now: Time) {
        while let Some(event) = self.activity.draw_step(self.draw_secret.as_ref(), now) {
            self.record(vec![event], now);
        }
    }

    /// Serves the first entries that fit, in the order of their ranks.
    pub(super) fn serve_queue(&mut self, only: Option<Basket>, now: Time) {
        let rules = &self.state().rules;
        let is_selling = rules.state(now) == State::Open && !rules.is_phase_due(now);
        if self.is_queue_settled || !is_selling || rules.still_to_carry().next().is_some() {
            return;
        }
        let first = |sequencer: &Self, basket| Some(Reverse((sequencer.activity.first_that_fits(basket)?, basket)));
        let all = self.activity.entries.baskets().take_while(|_| only.is_none() && self.activity.has_room_for_a_hold());
        let baskets = all.chain(only);
        let mut firsts: BinaryHeap<_> = baskets.filter_map(|basket| first(self, basket)).collect();
        for _ in 0..BATCH_SIZE {
            let Some(Reverse((_, basket))) = firsts.pop().filter(|_| self.activity.has_room_for_a_hold()) else {
                self.is_queue_settled = true;
                return;
            };
            // An entry that was served earlier in this loop may have taken this basket's units.
            if first(self, basket).is_some() {
                let mut events = self.activity.serve(basket, now);
                self.activity.unit_codes.issue(&mut events, &self.state().rules.terms);
                self.tell_buyers_segment(&events);
                self.record(events, now);
                firsts.extend(first(self, basket));
            }
        }
    }

    /// Sends events to their buyer's segment. They arrive before any caller can know of them, since that takes a
    /// commit.
    fn tell_buyers_segment(&mut self, events: &[Event]) {
        let buyer = events[0].buyer().expect("the queue's decisions are about a buyer");
        let shard = self.state().rules.key.shard(buyer);
        self.messages.push((shard.segment(self.segments), Message::FromQueue(events.to_vec())));
    }
}
