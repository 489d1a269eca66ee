//! One seed's run: the clock, the log, the waiting callers, and the scheduler that picks who moves next.
//! Every event is checked as it is stored, and every answer as it is given.

mod ending;

use std::collections::BTreeMap;
use std::fmt::Arguments;

use super::call::{Call, CallId, Input};
use super::clock::Clock;
use super::dice::Dice;
use super::node::Node;
use super::workload::{Crowd, Turn};
use super::{offer, scenario};
use crate::domain::precheck::InOrder;
use crate::domain::{Answer, Change, Command, CommandResult, Event, Halt, Refusal, Request, Seq, Text, Time};
use crate::simulation::KEY;
use crate::simulation::coverage::{Supplies, Tally};
use crate::simulation::oracle::check::{self, History};
use crate::simulation::oracle::queue_rules;

const STEPS: usize = 1_200;
/// A node that is still busy after this many steps with no new call is going round in circles.
const STEPS_TO_SETTLE: usize = 100_000;

#[derive(Clone, Copy)]
enum Step {
    // These steps come from outside the node.
    Send,
    SendBatch,
    Tick,
    Jump(i64),
    Crash,
    // These steps are the node's own.
    Segment(usize),
    /// The sequencer takes a message from this sender.
    Sequencer(usize),
    Store,
    Acknowledge,
}

pub struct World<'a> {
    dice: Dice,
    clock: Clock,
    log: Vec<Event>,
    node: Node,
    /// How likely each step is. It is drawn at each load, so that every actor is sometimes the slow one.
    pace: Vec<(u64, Step)>,
    crowd: Crowd,
    calls: BTreeMap<CallId, Call>,
    last_call_id: CallId,
    history: History,
    supplies: Supplies,
    tally: &'a mut Tally,
    trace: bool,
}

impl<'a> World<'a> {
    pub fn new(seed: u64, trace: bool, tally: &'a mut Tally) -> Self {
        let mut dice = Dice::new(seed);
        let mut log = vec![scenario::created(&mut dice)];
        let mut history = History::new(&log[0]);
        let clock = Clock::new();
        let (node, pace) = load(&mut log, &mut history, clock.now(), &mut dice);
        let crowd = Crowd::new(&mut dice);
        let calls = BTreeMap::new();
        Self {
            dice,
            clock,
            log,
            node,
            pace,
            crowd,
            calls,
            last_call_id: 0,
            history,
            supplies: Supplies::default(),
            tally,
            trace,
        }
    }

    /// Runs a rush, and then a quiet period in which no unit may turn out to be lost or stranded. Returns the log.
    pub fn run(mut self) -> Vec<Event> {
        self.say(format_args!("{:?}", self.log[0]));
        for _ in 0..STEPS {
            let step = self.choose(true).expect("the clock can always tick");
            self.take(step);
        }
        self.settle();
        self.wind_up();
        self.log
    }

    fn choose(&mut self, disturb: bool) -> Option<Step> {
        let is_ready = |&(_, step): &(u64, Step)| match step {
            Step::Send | Step::SendBatch | Step::Tick | Step::Jump(_) | Step::Crash => disturb,
            Step::Segment(number) => !self.node.mailboxes[number].is_empty(),
            Step::Sequencer(sender) => !self.node.outbox[sender].is_empty(),
            Step::Store => self.node.unstored.is_some(),
            Step::Acknowledge => self.node.unacknowledged.is_some(),
        };
        let ready: Vec<_> = self.pace.iter().copied().filter(is_ready).collect();
        self.dice.weighted(&ready)
    }

    fn take(&mut self, step: Step) {
        let now = self.clock.now();
        match step {
            Step::Send => {
                let mut turn = Turn { dice: &mut self.dice, terms: &self.node.view.rules.terms, now };
                let halt = self.node.view.rules.halt.filter(|_| turn.dice.one_in(25));
                let resume = halt.map(|seq| Input::change(Change::EndHalt(seq - u64::from(turn.dice.one_in(4)))));
                if let Some(input) = resume.or_else(|| self.crowd.speak(&mut turn)) {
                    self.send(input);
                }
            }
            Step::SendBatch => {
                let mut turn = Turn { dice: &mut self.dice, terms: &self.node.view.rules.terms, now };
                let requests = self.crowd.batch(&mut turn);
                self.send_batch(&requests);
            }
            // The sweeper notices that an edit has named another activity to carry over.
            Step::Tick if self.node.view.rules.still_to_carry().next().is_some() && self.dice.one_in(8) => {
                self.reload()
            }
            Step::Tick => self.clock.tick(),
            Step::Jump(direction) => {
                self.tally.count("fault", if direction > 0 { "clock jumps forwards" } else { "clock jumps backwards" });
                self.clock.jump(direction, &mut self.dice);
            }
            Step::Crash => self.crash(),
            Step::Segment(number) => {
                let message = self.node.mailboxes[number].pop_front().expect("the step is ready");
                self.say(format_args!("segment {number} takes {message:?}"));
                self.tally.message(&message);
                self.supplies.follow(number, &message, self.tally);
                self.node.step_segment(number, message, now);
            }
            Step::Sequencer(sender) => {
                let message = self.node.outbox[sender].pop_front().expect("the step is ready");
                self.say(format_args!("sequencer takes {message:?}"));
                self.tally.sequencer_message(&message);
                self.node.step_sequencer(message, now);
            }
            Step::Store => self.store(),
            Step::Acknowledge => {
                let batch = self.node.unacknowledged.take().expect("the step is ready");
                self.node.publish(&batch, now);
                batch.replies.into_iter().for_each(|(call_id, outcome, seq)| self.answer(call_id, &outcome, seq));
            }
        }
    }

    /// Routes a call as the HTTP server would. A command for every segment goes to one, as each gets its copy in its
    /// own time.
    fn send(&mut self, input: Input) {
        let segments = self.node.segments();
        let any = self.dice.roll(1..=segments as u64) as usize - 1;
        self.send_to(input.shard().map_or(any, |shard| shard.segment(segments)), input);
    }

    fn send_to(&mut self, segment: usize, input: Input) {
        let call_id = self.open(segment, input, Vec::new());
        match self.precheck(call_id, call_id.is_multiple_of(2)) {
            Ok(()) => self.post(call_id),
            Err(refusal) => self.refuse(call_id, refusal),
        }
    }

    /// The owner prechecks a batch, and so does the node before it, if there is one. What is left is posted together.
    fn send_batch(&mut self, requests: &[Request]) {
        let mut left: Vec<_> = (self.last_call_id + 1..).zip(requests).collect();
        for &(call_id, request) in &left {
            let siblings = left.iter().filter(|(id, other)| *id != call_id && other.buyer == request.buyer);
            let segment = KEY.shard(&request.buyer).segment(self.node.segments());
            self.open(segment, Input::Command(Command::Reserve(request.clone())), siblings.map(|it| it.0).collect());
        }
        let is_direct = self.dice.one_in(2);
        self.tally.count("batch", if is_direct { "direct" } else { "through another node" });
        for is_on_owner in [false, true].into_iter().skip(is_direct.into()) {
            let mut in_order = InOrder::new(left.len());
            left.retain(|&(call_id, request)| {
                let alone = self.precheck(call_id, is_on_owner);
                let verdict = in_order.check(&request.buyer, alone.clone());
                if verdict != alone {
                    self.tally.count("batch", "refusal waits for its buyer's earlier request");
                }
                verdict.map_err(|refusal| self.refuse(call_id, refusal)).is_ok()
            });
        }
        left.into_iter().for_each(|(call_id, _)| self.post(call_id));
    }

    fn open(&mut self, segment: usize, mut input: Input, siblings: Vec<CallId>) -> CallId {
        self.last_call_id += 1;
        let call_id = self.last_call_id;
        let sent_seq = self.node.view.seq;
        let sent_mark = self.clock.mark();
        input.sign(call_id);
        self.node.recognise(&mut input);
        self.say(format_args!("call {call_id} is {input:?}"));
        let segment = (segment, self.node.segments());
        let window = sent_seq..=Seq::MAX;
        self.calls.insert(call_id, Call { input, sent_seq, sent_mark, segment, effects: vec![], siblings, window });
        call_id
    }

    fn precheck(&mut self, call_id: CallId, is_on_owner: bool) -> Result<(), Refusal> {
        // A view whose lease may have run out refuses nobody.
        let is_trusted = !self.dice.one_in(4);
        let refusal = self.node.precheck(&self.calls[&call_id].input, self.clock.now(), is_on_owner);
        refusal.filter(|_| is_trusted).map_or(Ok(()), Err)
    }

    fn refuse(&mut self, call_id: CallId, refusal: Refusal) {
        self.tally.count("path", "refusal from the view");
        self.answer(call_id, &Err(refusal), self.node.view.seq);
    }

    fn post(&mut self, call_id: CallId) {
        let call = &self.calls[&call_id];
        self.node.post(call.segment.0, call_id, call.input.clone());
    }

    fn answer(&mut self, call_id: CallId, outcome: &CommandResult, seq: Seq) {
        self.say(format_args!("call {call_id} is told {outcome:?} at seq {seq}"));
        let call = self.calls.remove(&call_id).expect("a call is answered only once");
        if let Err(fault) = self.history.bears_out(&call, outcome, seq, &self.clock) {
            panic!("{fault}\n{call:?}\nwas told {outcome:?} at seq {seq}");
        }
        if matches!(outcome, Ok(Answer::Reservation(told)) if !self.crowd.knows(told.hold.id)) {
            self.tally.count("path", "retry finds a hold whose answer was lost");
        }
        self.tally.answer(&call, outcome);
        self.tally.offer_answer(&call.input, outcome, self.history.latest());
        self.crowd.hear(outcome);
        if let Ok(Answer::Released { more_from: Some(from), .. }) = *outcome
            && let Input::Command(Command::ReleaseMany { holds, until, why, .. }) = call.input
        {
            self.tally.count("path", "release waits for a payment");
            self.send_to(call.segment.0, Input::Command(Command::ReleaseMany { holds, from, until, why }));
        }
    }

    fn store(&mut self) {
        let batch = self.node.unstored.take().expect("the step is ready");
        let mut rest = &batch.events[..];
        while let Some(events) = check::next_decision(&mut rest, self.history.latest()) {
            self.say(format_args!("seq {} is {events:?}", self.log.len() + 1));
            self.tally.decision(events, self.history.latest(), self.clock.now());
            if let Err(fault) =
                self.history.record(events, batch.at, &self.node.decided_within, &mut self.calls, &self.clock)
            {
                panic!("{fault}\nat seq {}: {events:?}", self.log.len() + 1);
            }
            self.log.extend_from_slice(events);
            self.crowd.hear_of(&events[0]);
        }
        let cut_at = *self.node.decided_within.last().expect("a step of the sequencer cut the batch");
        let checked = self.history.agrees_with(&batch.state).and_then(|()| self.history.owes_no_turn(cut_at));
        checked.unwrap_or_else(|fault| panic!("after a commit: {fault}"));
        if queue_rules::first_that_fits(self.history.latest(), cut_at).is_some() {
            self.tally.count("queue", "held back by max_open_holds");
        }
        self.node.unacknowledged = Some(batch);
    }

    /// Every failure has one remedy, so they differ only in how far the commit in flight had got.
    fn crash(&mut self) {
        let fault = match (&self.node.unstored, &self.node.unacknowledged) {
            (Some(batch), _) if !batch.events.is_empty() => "commit fails",
            (_, Some(batch)) if !batch.events.is_empty() => "commit succeeds unheard",
            _ => "crash between commits",
        };
        self.tally.count("fault", fault);
        if self.dice.one_in(6) {
            let seq = self.log.len() as Seq;
            let halt = Halt { acknowledged: seq, era: 1, reason: Text::stored("restored"), intact: Some(seq) };
            self.log.push(Event::Halted(halt));
            self.history.append(&self.log[seq as usize]).expect("a halt can follow any event");
            self.tally.count("fault", "halt");
            self.clock.jump(1, &mut self.dice);
        } else if let Some(phase) = self.history.latest().to_come().next().filter(|_| self.dice.one_in(4)) {
            // The node is down until after the phase's start.
            self.clock.set(self.clock.now().max(phase.starts_at));
        }
        self.say(format_args!("{fault}"));
        self.reload();
    }

    /// The waiting callers don't learn their outcome, and half of them try again.
    fn reload(&mut self) {
        let cut_off = std::mem::take(&mut self.calls);
        (self.node, self.pace) = load(&mut self.log, &mut self.history, self.clock.now(), &mut self.dice);
        self.say(format_args!("loaded with {} segments", self.node.segments()));
        self.tally.load(self.history.latest(), self.clock.now());
        self.sweep_all();
        for call in cut_off.into_values() {
            if self.dice.one_in(2) {
                let mut turn = Turn { dice: &mut self.dice, terms: &self.node.view.rules.terms, now: self.clock.now() };
                let input = turn.again(call.input);
                self.send(input);
            }
        }
    }

    fn sweep_all(&mut self) {
        (0..self.node.segments()).for_each(|segment| self.send_to(segment, Input::Command(Command::Sweep)));
    }

    /// Lets the node finish its work, with the clock stopped.
    fn settle(&mut self) {
        for _ in 0..STEPS_TO_SETTLE {
            let Some(step) = self.choose(false) else {
                return assert!(self.calls.is_empty(), "calls were never answered: {:?}", self.calls);
            };
            self.take(step);
        }
        panic!("the node never comes to rest");
    }

    fn say(&self, what: Arguments) {
        if self.trace {
            println!("{} {what}", self.clock.now());
        }
    }
}

/// First logs the purchases that are still to be carried over, as the supervisor does.
fn load(log: &mut Vec<Event>, history: &mut History, now: Time, dice: &mut Dice) -> (Node, Vec<(u64, Step)>) {
    for from in &history.latest().terms.clone().carry_over {
        if history.latest().carried.iter().all(|carried| carried.from != *from) {
            let purchases = offer::purchases(from, dice);
            history.append(&purchases).expect("purchases can be carried over at any time");
            log.push(purchases);
        }
    }
    let segments = dice.roll(1..=5) as usize;
    let mut pace = vec![(dice.roll(100..=400), Step::Send), (dice.roll(5..=40), Step::Tick)];
    pace.push((dice.roll(0..=10), Step::Crash));
    pace.push((dice.maybe(2, 5..=40).unwrap_or(0), Step::SendBatch));
    pace.extend([1, -1].map(|direction| (dice.maybe(2, 1..=3).unwrap_or(0), Step::Jump(direction))));
    let actors = (0..segments).map(Step::Segment).chain((0..segments + 2).map(Step::Sequencer));
    let steps = actors.chain([Step::Store, Step::Acknowledge]);
    pace.extend(steps.map(|step| (if dice.one_in(6) { 40 } else { dice.roll(200..=1_000) }, step)));
    let (node, entries) = Node::load(log, segments, now);
    let checked = history.agrees_with(&node.view).and_then(|()| history.has_entries(&entries, now));
    checked.unwrap_or_else(|fault| panic!("after a load: {fault}"));
    (node, pace)
}
