//! All that a restart throws away: the real steps, their mailboxes, the commit in flight and the view.
//! It does what the actors do, but one step at a time, when told to. Every mailbox is first in, first out.

use std::collections::{BTreeSet, VecDeque};

use crate::domain::journal::{Batch, Journal, Note};
use crate::domain::segment::{Message, Segment};
use crate::domain::{BuyerId, Command, Event, Refusal, Replay, Snapshot, Time};

pub type Ticket = u64;

pub struct Node {
    pub mailboxes: Vec<VecDeque<Message<Ticket>>>,
    pub notes: VecDeque<Note<Ticket>>,
    pub in_flight: Option<Batch<Ticket>>,
    pub view: Snapshot,
    /// Everyone with a committed reservation.
    known: BTreeSet<BuyerId>,
    segments: Vec<Segment<Ticket>>,
    journal: Journal<Ticket>,
}

impl Node {
    pub fn load(log: &[Event], segments: usize) -> Self {
        let mut replay = Replay::new(&log[0], segments).expect("a log starts with its creation");
        log[1..].iter().for_each(|event| replay.apply(event).expect("a committed log replays"));
        let mut node = Self {
            mailboxes: (0..segments).map(|_| VecDeque::new()).collect(),
            notes: VecDeque::new(),
            in_flight: None,
            view: replay.activity.snapshot().clone(),
            known: replay.buyers.iter().flat_map(|buyers| buyers.ids()).cloned().collect(),
            segments: (0..).zip(replay.buyers).map(|(number, buyers)| Segment::new(number, buyers)).collect(),
            journal: Journal::new(replay.activity, segments),
        };
        node.carry_out();
        node
    }

    /// The view's refusal, if it has one.
    pub fn screen(&self, command: &Command, now: Time) -> Option<Refusal> {
        match command {
            Command::Reserve(request) if !self.known.contains(&request.buyer) => {
                self.view.judge_stranger(request, now).err()
            }
            _ => None,
        }
    }

    /// The segment that must serve a command. `None` if it is for any of them.
    pub fn home(&self, command: &Command) -> Option<usize> {
        let home = match command {
            Command::Reserve(request) => request.buyer.home(),
            Command::List { buyer } => buyer.home(),
            Command::Confirm { target, .. }
            | Command::Release { target, .. }
            | Command::Extend { target, .. }
            | Command::Refund { target, .. }
            | Command::Read { target } => target.id.home(),
            Command::Sweep | Command::ReleaseMany { .. } => return None,
        };
        Some(home.segment(self.segments.len()))
    }

    pub fn step_segment(&mut self, number: usize, message: Message<Ticket>, now: Time) {
        self.notes.extend(self.segments[number].step(message, now));
    }

    pub fn step_journal(&mut self, note: Note<Ticket>, now: Time) {
        self.journal.step(note, now);
        self.carry_out();
    }

    /// Shows a stored batch in the view, and starts the next commit.
    pub fn publish(&mut self, batch: &Batch<Ticket>) {
        self.known.extend(batch.events.iter().filter_map(Event::hold).map(|hold| hold.buyer.clone()));
        self.view = batch.snapshot.clone();
        self.carry_out();
    }

    fn carry_out(&mut self) {
        for (segment, message) in self.journal.messages() {
            self.mailboxes[segment].push_back(message);
        }
        if self.in_flight.is_none() {
            self.in_flight = self.journal.next_batch();
        }
    }
}
