//! All that a crash throws away: the real steps, their mailboxes, the commit in flight and the view.
//! It does what the actors do, but one step at a time, when told to. Only one sender's messages keep their order.

use std::collections::{BTreeSet, VecDeque};

use super::call::{CallId, Input};
use crate::domain::queue::Entry;
use crate::domain::segment::{Message, Segment};
use crate::domain::sequencer::{Batch, Sequencer, SequencerMessage};
use crate::domain::{BuyerId, Command, Event, Refusal, Replay, SaleState, Time, precheck};
use crate::simulation::KEY;

pub const DRAW_SECRET: [u8; 32] = [7; 32];

pub struct Node {
    pub mailboxes: Vec<VecDeque<Message<CallId>>>,
    /// What is on its way to the sequencer: from each segment, then from the admin, and last from the HTTP server to
    /// the queue.
    pub outbox: Vec<VecDeque<SequencerMessage<CallId>>>,
    /// The commit in flight, before the log has it.
    pub unstored: Option<Batch<CallId>>,
    /// The clock's readings at the sequencer's steps for that commit. It was cut at the last.
    pub decided_within: Vec<Time>,
    /// The clock's readings so far at the sequencer's steps for the next commit.
    gathering: Vec<Time>,
    /// The commit in flight, once the log has it and until the node hears so.
    pub unacknowledged: Option<Batch<CallId>>,
    pub view: SaleState,
    /// Everyone with a reservation in the view.
    known: BTreeSet<BuyerId>,
    segments: Vec<Segment<CallId>>,
    sequencer: Sequencer<CallId>,
}

impl Node {
    /// Also returns each entry as the replay has it at `now`.
    pub fn load(log: &[Event], segments: usize, now: Time) -> (Self, Vec<Entry>) {
        let mut replay = Replay::new(&log[0], segments, *KEY).expect("a log starts with its creation");
        log[1..].iter().for_each(|event| replay.apply(event).expect("a committed log replays"));
        let entry = |event: &Event| match event {
            Event::Entered(entered) => replay.activity.entry(entered.id, None, now).ok(),
            _ => None,
        };
        let entries = log.iter().filter_map(entry).collect();
        let draw_secret = replay.activity.state().rules.terms.draw.as_ref().map(|_| DRAW_SECRET);
        let rules = replay.activity.state().rules.clone();
        let mut node = Self {
            mailboxes: (0..segments).map(|_| VecDeque::new()).collect(),
            outbox: (0..segments + 2).map(|_| VecDeque::new()).collect(),
            unstored: None,
            decided_within: Vec::new(),
            gathering: Vec::new(),
            unacknowledged: None,
            view: replay.activity.state().clone(),
            known: replay.buyers.iter().flat_map(|buyers| buyers.ids()).cloned().collect(),
            segments: (0..).zip(replay.buyers).map(|(number, buyers)| Segment::new(number, buyers, &rules)).collect(),
            sequencer: Sequencer::new(replay.activity, segments, draw_secret),
        };
        node.deliver();
        (node, entries)
    }

    pub fn segments(&self) -> usize {
        self.segments.len()
    }

    /// Adds those of a buyer's identities that the view knows from earlier activities, as the service does.
    pub fn recognise(&self, input: &mut Input) {
        if let Input::Command(Command::Reserve(request) | Command::Enter(_, request)) = input {
            request.identities.retain(|identity| !identity.kind.contains('@'));
            let known = self.view.rules.carried_identities(|_, _| request.identities.clone());
            request.identities.extend(known);
        }
    }

    /// The early refusal, if there is one, from the owner or else from another node that has asked the owner.
    pub fn precheck(&self, input: &Input, now: Time, is_on_owner: bool) -> Option<Refusal> {
        match input {
            Input::Command(Command::Reserve(request)) => {
                let is_new_buyer = !self.known.contains(&request.buyer);
                if is_on_owner {
                    return precheck::on_owner(&self.view, request, now, || is_new_buyer).err();
                }
                let needs_owner =
                    precheck::needs_owner(&self.view, &request.buyer, &request.identities, now, is_new_buyer);
                precheck::on_other_node(&self.view, request, now).err().filter(|_| !needs_owner)
            }
            Input::Command(Command::Enter(..)) => self.view.never_had_queue().then_some(Refusal::NoQueue),
            _ => None,
        }
    }

    pub fn post(&mut self, segment: usize, call_id: CallId, input: Input) {
        let admin = self.segments();
        let server = self.segments() + 1;
        match input {
            Input::Command(command) => self.mailboxes[segment].push_back(Message::Command(call_id, command)),
            Input::Change(request) => {
                self.outbox[admin].push_back(SequencerMessage::Change(Box::new((call_id, request))))
            }
            Input::FindCode(item, number) => {
                self.outbox[server].push_back(SequencerMessage::FindCode(Box::new((call_id, item, number))))
            }
            Input::Queue(command) => {
                self.outbox[server].push_back(SequencerMessage::Queue(Box::new((call_id, command))))
            }
        }
    }

    pub fn step_segment(&mut self, number: usize, message: Message<CallId>, now: Time) {
        self.outbox[number].extend(self.segments[number].step(message, now));
    }

    pub fn step_sequencer(&mut self, message: SequencerMessage<CallId>, now: Time) {
        self.sequencer.step(message, now);
        self.carry_out(now);
    }

    /// Shows an acknowledged batch in the view, and starts the next commit.
    pub fn publish(&mut self, batch: &Batch<CallId>, now: Time) {
        self.known.extend(batch.events.iter().filter_map(Event::hold).map(|hold| hold.buyer.clone()));
        self.view = batch.state.clone();
        self.carry_out(now);
    }

    fn carry_out(&mut self, now: Time) {
        self.gathering.push(now);
        if self.unstored.is_none() && self.unacknowledged.is_none() {
            self.unstored = self.sequencer.next_batch(now);
            self.decided_within = std::mem::take(&mut self.gathering);
        }
        self.deliver();
    }

    fn deliver(&mut self) {
        for (segment, message) in self.sequencer.messages() {
            self.mailboxes[segment].push_back(message);
        }
    }
}
