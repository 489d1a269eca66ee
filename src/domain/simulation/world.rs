//! One seed's run: the clock, the log, the waiting callers, and the scheduler that picks who moves next.
//! Every event passes the model as it is stored, and every answer as it is given.

use std::collections::BTreeMap;
use std::fmt::Arguments;

use super::answers::{self, Call};
use super::crowd::{Crowd, Turn};
use super::dice::Dice;
use super::model::Model;
use super::node::{Node, Ticket};
use super::scenario::{self, START, TICK_MICROS};
use super::tally::Tally;
use crate::domain::journal::Batch;
use crate::domain::segment::Message;
use crate::domain::{BuyerId, Command, Event, Outcome, Seq, Time, Want};

const STEPS: usize = 900;
/// A node that is still busy after this many steps with no new command is going round in circles.
const STEPS_TO_SETTLE: usize = 100_000;

#[derive(Clone, Copy)]
enum Step {
    Send,
    Tick,
    Restart,
    Segment(usize),
    Journal,
    Commit,
}

pub struct World<'a> {
    dice: Dice,
    now: Time,
    log: Vec<Event>,
    node: Node,
    /// How likely each step is. It is drawn at each load, so that every actor is sometimes the slow one.
    pace: Vec<(u64, Step)>,
    crowd: Crowd,
    calls: BTreeMap<Ticket, Call>,
    last_ticket: Ticket,
    model: Model,
    tally: &'a mut Tally,
    trace: bool,
}

impl<'a> World<'a> {
    pub fn new(seed: u64, trace: bool, tally: &'a mut Tally) -> Self {
        let mut dice = Dice::new(seed);
        let log = vec![scenario::created(&mut dice)];
        let (node, pace) = load(&log, &mut dice);
        let (crowd, model) = (Crowd::new(&mut dice), Model::new(&log[0]));
        Self { dice, now: START, log, node, pace, crowd, calls: BTreeMap::new(), last_ticket: 0, model, tally, trace }
    }

    /// Returns the log.
    pub fn run(mut self) -> Vec<Event> {
        self.say(format_args!("{:?}", self.log[0]));
        for _ in 0..STEPS {
            let step = self.choose(true).expect("the clock can always tick");
            self.take(step);
        }
        self.settle();
        self.let_holds_lapse();
        self.buy_the_rest();
        self.log
    }

    fn choose(&mut self, disturb: bool) -> Option<Step> {
        let is_ready = |&(_, step): &(u64, Step)| match step {
            Step::Send | Step::Tick | Step::Restart => disturb,
            Step::Segment(number) => !self.node.mailboxes[number].is_empty(),
            Step::Journal => !self.node.notes.is_empty(),
            Step::Commit => self.node.in_flight.is_some(),
        };
        let ready: Vec<_> = self.pace.iter().copied().filter(is_ready).collect();
        self.dice.weighted(&ready)
    }

    fn take(&mut self, step: Step) {
        match step {
            Step::Send => {
                let mut turn = Turn { dice: &mut self.dice, terms: &self.model.terms, now: self.now };
                if let Some(command) = self.crowd.command(&mut turn) {
                    self.send(command);
                }
            }
            Step::Tick => self.now.0 += TICK_MICROS,
            Step::Restart => self.restart(),
            Step::Segment(number) => {
                let message = self.node.mailboxes[number].pop_front().expect("the step is ready");
                self.say(format_args!("segment {number} takes {message:?}"));
                self.tally.message(&message);
                self.node.step_segment(number, message, self.now);
            }
            Step::Journal => {
                let note = self.node.notes.pop_front().expect("the step is ready");
                self.say(format_args!("journal takes {note:?}"));
                self.tally.note(&note);
                self.node.step_journal(note, self.now);
            }
            Step::Commit => {
                let batch = self.node.in_flight.take().expect("the step is ready");
                self.store(&batch);
                self.node.publish(&batch);
                batch.replies.into_iter().for_each(|(ticket, outcome, seq)| self.answer(ticket, &outcome, seq));
            }
        }
    }

    fn send(&mut self, command: Command) {
        if let Some(refusal) = self.node.screen(&command, self.now) {
            self.tally.count("refusal from the view");
            let ticket = self.call(&command);
            return self.answer(ticket, &Err(refusal), self.node.view.seq);
        }
        let last = self.node.mailboxes.len() as u64 - 1;
        let segment = self.node.home(&command).unwrap_or_else(|| self.dice.roll(0..=last) as usize);
        self.send_to(segment, command);
    }

    fn send_to(&mut self, segment: usize, command: Command) {
        let ticket = self.call(&command);
        self.node.mailboxes[segment].push_back(Message::Command(ticket, command));
    }

    fn call(&mut self, command: &Command) -> Ticket {
        self.last_ticket += 1;
        self.say(format_args!("call {} is {command:?}", self.last_ticket));
        let call = Call { command: command.clone(), sent_seq: self.model.seq(), sent_at: self.now };
        self.calls.insert(self.last_ticket, call);
        self.last_ticket
    }

    fn answer(&mut self, ticket: Ticket, outcome: &Outcome, seq: Seq) {
        self.say(format_args!("call {ticket} is told {outcome:?} at seq {seq}"));
        let call = self.calls.remove(&ticket).expect("a request is answered only once");
        if let Err(fault) = answers::check(&self.model, &call, outcome, seq, self.now) {
            panic!("{fault}\n{call:?}\nwas told {outcome:?} at seq {seq}");
        }
        self.tally.outcome(&call.command, outcome);
        self.crowd.hear(outcome);
    }

    fn store(&mut self, batch: &Batch<Ticket>) {
        for event in &batch.events {
            self.say(format_args!("seq {} is {event:?}", self.log.len() + 1));
            if let Err(fault) = self.model.apply(event, batch.at) {
                panic!("{fault}\n{event:?}");
            }
            self.tally.event(event);
            self.log.push(event.clone());
        }
        self.model.assert_agrees_with(&batch.snapshot);
    }

    /// The commit in flight may have reached the log, but none of its callers hears of it.
    fn restart(&mut self) {
        if let Some(batch) = self.node.in_flight.take().filter(|batch| !batch.events.is_empty()) {
            if self.dice.one_in(2) {
                self.tally.count("restart that stores the batch");
                self.store(&batch);
            } else {
                self.tally.count("restart that loses the batch");
            }
        }
        self.calls.clear();
        (self.node, self.pace) = load(&self.log, &mut self.dice);
        self.say(format_args!("restart with {} segments", self.node.mailboxes.len()));
        self.model.assert_agrees_with(&self.node.view);
        self.sweep_all();
    }

    fn sweep_all(&mut self) {
        (0..self.node.mailboxes.len()).for_each(|segment| self.send_to(segment, Command::Sweep));
    }

    /// Lets the node finish its work, with the clock stopped.
    fn settle(&mut self) {
        for _ in 0..STEPS_TO_SETTLE {
            let Some(step) = self.choose(false) else {
                return assert!(self.calls.is_empty(), "requests were never answered: {:?}", self.calls);
            };
            self.take(step);
        }
        panic!("the node never comes to rest");
    }

    fn let_holds_lapse(&mut self) {
        self.now = self.now.plus_seconds(self.model.terms.hold_seconds).max(self.model.terms.opens_at);
        self.sweep_all();
        self.settle();
        assert!(self.model.stock().iter().all(|item| item.held == 0), "P4: a hold outlived a sweep after its deadline");
    }

    /// New buyers ask for exactly the units that are left, so none may be refused.
    fn buy_the_rest(&mut self) {
        if self.model.is_closed(self.now) {
            return;
        }
        let terms = self.model.terms.clone();
        for (index, (id, item)) in terms.items.iter().enumerate() {
            let mut left = self.model.stock()[index].available;
            while left > 0 {
                let limit = item.limit_per_buyer.or(terms.limit_per_buyer).unwrap_or(left);
                let quantity = self.dice.roll(1..=limit.min(left));
                let buyer = BuyerId::stored(&format!("latecomer-{}", self.last_ticket));
                let mut turn = Turn { dice: &mut self.dice, terms: &terms, now: self.now };
                let request = turn.request(buyer, vec![Want { item: id.clone(), quantity, price: None }]);
                self.send(Command::Reserve(request));
                left -= quantity;
            }
        }
        self.settle();
        assert!(self.model.stock().iter().all(|item| item.available == 0), "P2: units are stranded");
        self.tally.count("sale of every unit left");
    }

    fn say(&self, what: Arguments) {
        if self.trace {
            println!("{} {what}", self.now);
        }
    }
}

fn load(log: &[Event], dice: &mut Dice) -> (Node, Vec<(u64, Step)>) {
    let segments = dice.roll(1..=5) as usize;
    let mut pace = vec![(dice.roll(100..=400), Step::Send), (dice.roll(5..=40), Step::Tick)];
    pace.push((dice.roll(0..=12), Step::Restart));
    let actors = (0..segments).map(Step::Segment).chain([Step::Journal, Step::Commit]);
    pace.extend(actors.map(|step| (if dice.one_in(5) { 40 } else { dice.roll(200..=1_000) }, step)));
    (Node::load(log, segments), pace)
}
