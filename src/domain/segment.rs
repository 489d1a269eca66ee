//! A segment serves its share of the buyers. It sells alone when its allocation of stock covers the basket, and
//! otherwise asks the sequencer. Every answer leaves through the sequencer, behind the events that it depends on. `T`
//! is the responder, through which the caller is answered.

use std::collections::VecDeque;
use std::sync::Arc;

use hashbrown::HashMap;

use super::payment::Settlement;
use super::queue::QueueCommand;
use super::rules::RequestKind;
use super::sequencer::{PaymentRequest, Purpose, SequencerMessage, StockRequest};
use super::state::buyers::ReservationIndex;
use super::swap::Swap;
use super::{
    ActivityKey, Answer, Attribution, BuyerId, Buyers, Command, CommandResult, Deadlines, Event, Holds, Payment, Proof,
    Refusal, Renewal, Request, Reservation, ReservationId, Rules, Status, SwapRequest, Target, Time, Units,
};

/// The most holds that one sweep or release looks at, so that a mass of them takes turns with buyers.
const SWEEP_BATCH_SIZE: usize = 1_000;
/// The most reservations that a `limit_reached` lists.
const LISTED_WITH_LIMIT: usize = 100;

#[derive(Debug)]
pub enum Message<T> {
    Command(T, Command),
    /// Gives the segment units of each item, by position, and the rules to sell them under.
    Allocate {
        rules: Arc<Rules>,
        allocation: Vec<Units>,
    },
    /// Adds units of one item to the allocation.
    TopUp {
        item: usize,
        units: Units,
    },
    /// Give back what is left of this item.
    Recall {
        item: usize,
    },
    /// Give back the whole allocation, and stop selling under the current rules.
    RecallAll,
    /// Tells the segment how to treat deadlines after a halt has ended.
    Deadlines(Deadlines),
    /// Tells the segment when the next phase starts, once every phase before that is logged.
    NextPhase(Option<Time>),
    /// The events of a served queue entry, or of an entry that spent a proof. The sequencer has already applied them.
    FromQueue(Vec<Event>),
    /// The sequencer's decision on a request. It has already applied the events.
    StockDecision {
        responder: T,
        buyer: BuyerId,
        id: ReservationId,
        events: Result<Vec<Event>, Refusal>,
    },
}

#[derive(Debug)]
pub struct Segment<T> {
    number: usize,
    buyers: Buyers,
    /// While this is `None`, the segment judges nothing and passes every request to the sequencer.
    rules: Option<Arc<Rules>>,
    key: ActivityKey,
    allocation: Vec<Units>,
    deadlines: Deadlines,
    /// Holds are extended after a halt. The sweep has extended those before this index.
    renewed: ReservationIndex,
    /// From this time on, the segment decides nothing until it hears that the phase has begun.
    next_phase_at: Option<Time>,
    /// The commands that wait for that.
    held_back: Vec<(T, Command)>,
    /// The buyers with a request pending at the sequencer.
    asking: HashMap<BuyerId, Asking<T>>,
    outbox: Vec<SequencerMessage<T>>,
}

#[derive(Debug)]
struct Asking<T> {
    about: ReservationId,
    /// The buyer's later commands, which wait for the sequencer's decision.
    queue: VecDeque<(T, Command)>,
}

impl<T> Segment<T> {
    pub fn new(number: usize, buyers: Buyers, rules: &Rules) -> Self {
        Self {
            number,
            buyers,
            rules: None,
            key: rules.key,
            allocation: Vec::new(),
            deadlines: rules.deadlines(),
            renewed: 0,
            next_phase_at: rules.next_phase_at(),
            held_back: Vec::new(),
            asking: HashMap::new(),
            outbox: Vec::new(),
        }
    }

    /// Returns what to send to the sequencer, in order.
    pub fn step(&mut self, message: Message<T>, now: Time) -> impl Iterator<Item = SequencerMessage<T>> {
        match message {
            Message::Command(responder, command) => self.command(responder, command, now),
            Message::Allocate { rules, allocation } => {
                // An edit may have brought the next phase forward, and a command can arrive before `NextPhase` does.
                self.next_phase_at = rules.next_phase_at();
                (self.rules, self.allocation) = (Some(rules), allocation);
            }
            Message::TopUp { item, units } => self.allocation[item] += units,
            Message::Recall { item } => {
                let units = std::mem::take(&mut self.allocation[item]);
                self.outbox.push(SequencerMessage::Returned { item, units });
            }
            Message::RecallAll => {
                self.rules = None;
                let allocation = self.allocation.iter_mut().map(std::mem::take).collect();
                self.outbox.push(SequencerMessage::ReturnedAll { allocation });
            }
            Message::Deadlines(deadlines) => (self.deadlines, self.renewed) = (deadlines, 0),
            Message::NextPhase(starts_at) => {
                self.next_phase_at = starts_at;
                for (responder, command) in std::mem::take(&mut self.held_back) {
                    self.command(responder, command, now);
                }
            }
            Message::FromQueue(events) => events.iter().for_each(|event| self.apply(event)),
            Message::StockDecision { responder, buyer, id, events } => {
                self.on_decision(responder, &buyer, id, events, now)
            }
        }
        self.outbox.drain(..)
    }

    fn command(&mut self, responder: T, command: Command, now: Time) {
        if let Some(queue) = self.queue_for(&command) {
            return queue.push_back((responder, command));
        }
        if !self.held_back.is_empty() || self.next_phase_at.is_some_and(|starts_at| starts_at <= now) {
            self.outbox.extend(self.held_back.is_empty().then_some(SequencerMessage::PhaseDue));
            return self.held_back.push((responder, command));
        }
        let mut events = Vec::new();
        let outcome = match command {
            Command::Reserve(request) => return self.reserve(responder, request, now),
            Command::Enter(id, mut request) => {
                self.discount_spent_proof(&mut request);
                let taken = Box::new(self.buyers.taken(&request.buyer));
                let enter = QueueCommand::Enter { id, request, taken };
                return self.outbox.push(SequencerMessage::Queue(Box::new((responder, enter))));
            }
            Command::Confirm { target, payment } => return self.confirm(responder, &target, payment, now),
            Command::Change { target, request } => return self.swap(responder, &target, *request, now),
            Command::Release { target, why } => self.amend(&target, now, &mut events, |it| it.release(why)),
            Command::Extend { target, until, longest_seconds, by } => {
                self.amend(&target, now, &mut events, |it| it.extend(until, longest_seconds, by))
            }
            Command::Refund { target, request } => {
                let key = self.key;
                self.amend(&target, now, &mut events, |it| it.refund(*request, &key))
            }
            Command::ReleaseMany { holds, from, until, why } => {
                Ok(self.release_many(&holds, from, until, &why, &mut events))
            }
            Command::Read { target } => self.amend(&target, now, &mut events, |_| Ok(None)),
            Command::List { buyer, skip, limit } => {
                let (page, has_more) = Reservation::page(self.buyers.of(&buyer).skip(skip), limit);
                Ok(Answer::Reservations { page, has_more })
            }
            Command::Sweep => Ok(self.sweep(now, &mut events)),
        };
        self.answer(responder, events, outcome, now);
    }

    /// Where a command must wait, if its buyer has a request pending at the sequencer.
    fn queue_for(&mut self, command: &Command) -> Option<&mut VecDeque<(T, Command)>> {
        let buyer = match command {
            Command::Reserve(Request { buyer, .. })
            | Command::Enter(_, Request { buyer, .. })
            | Command::List { buyer, .. } => buyer,
            Command::Confirm { target, .. }
            | Command::Change { target, .. }
            | Command::Release { target, .. }
            | Command::Extend { target, .. }
            | Command::Refund { target, .. }
            | Command::Read { target } => &self.buyers.at(self.buyers.find(target.id)?).hold.buyer,
            Command::Sweep | Command::ReleaseMany { .. } => return None,
        };
        self.asking.get_mut(buyer).map(|asking| &mut asking.queue)
    }

    fn reserve(&mut self, responder: T, mut request: Request, now: Time) {
        let mut events = Vec::new();
        if let Some(position) = request.key.as_ref().and_then(|key| self.buyers.find_by_key(&request.buyer, key)) {
            self.catch_up(position, now, &mut events);
            let same = self.buyers.at(position).matches(&request.wants);
            let outcome = same.then(|| Answer::Reservation(self.copy(position))).ok_or(Refusal::KeyReused);
            return self.answer(responder, events, outcome, now);
        }

        self.discount_spent_proof(&mut request);
        // Only the sequencer knows the access codes.
        if let Some(rules) = self.rules.as_ref().filter(|_| request.details.access_code.is_none()) {
            let taken = self.buyers.taken(&request.buyer);
            if let Err(refusal) = rules.judge(&request, &taken, RequestKind::Race, false, now) {
                return self.refuse(responder, &request.buyer, refusal, now);
            }
            if request.wants.iter().all(|requested| self.allocation[rules.index(requested)] >= requested.quantity) {
                for requested in &request.wants {
                    self.allocation[rules.index(requested)] -= requested.quantity;
                }
                let id = request.id;
                let events = rules.grant(request, None, now);
                let made = self.adopt(id, &events);
                return self.answer(responder, events, Ok(made), now);
            }
        }
        self.ask_sequencer(responder, request, Purpose::Reserve);
    }

    fn discount_spent_proof(&self, request: &mut Request) {
        if request.proof.nonce().is_some_and(|nonce| self.buyers.is_spent(&nonce)) {
            request.proof = Proof::Missing;
        }
    }

    fn confirm(&mut self, responder: T, target: &Target, mut payment: Payment, now: Time) {
        let mut events = Vec::new();
        let position = match self.open(target, now, &mut events) {
            Ok(position) => position,
            Err(refusal) => return self.answer(responder, events, Err(refusal), now),
        };
        let reservation = self.buyers.at(position);
        reservation.recognise(&mut payment.payment_ref, &self.key);
        let payment_ref = payment.payment_ref.clone();
        match reservation.confirm(payment) {
            Err(refusal) => self.answer(responder, events, Err(refusal), now),
            Ok(Settlement::Repeat) => self.answer(responder, events, Ok(reservation.answer_to(&payment_ref)), now),
            Ok(Settlement::New(event)) => {
                self.wait_for_sequencer(reservation.hold.buyer.clone(), target.id);
                self.report_expiry(events, now);
                let pending = PaymentRequest { segment: self.number, responder, event: *event };
                self.outbox.push(SequencerMessage::Payment(Box::new(pending)));
            }
            Ok(Settlement::Late(payment)) => {
                let hold = reservation.hold.clone();
                self.report_expiry(events, now);
                self.ask_sequencer(
                    responder,
                    Request::again(&hold, payment.by.clone()),
                    Purpose::LatePayment(Box::new((hold, payment))),
                );
            }
        }
    }

    fn swap(&mut self, responder: T, target: &Target, request: SwapRequest, now: Time) {
        let mut events = Vec::new();
        let opened = self.open(target, now, &mut events);
        match opened.and_then(|position| Ok((position, self.buyers.at(position).needs_swap(&request)?))) {
            Err(refusal) => self.answer(responder, events, Err(refusal), now),
            Ok((position, false)) => self.answer(responder, events, Ok(Answer::Reservation(self.copy(position))), now),
            Ok((position, true)) => {
                let swap = Swap::new(self.buyers.at(position).hold.clone(), request);
                self.report_expiry(events, now);
                self.ask_sequencer(responder, swap.gains(), Purpose::Change(Box::new(swap)));
            }
        }
    }

    fn report_expiry(&mut self, events: Vec<Event>, at: Time) {
        if !events.is_empty() {
            self.outbox.push(SequencerMessage::Expired { events, at });
        }
    }

    fn ask_sequencer(&mut self, responder: T, request: Request, purpose: Purpose) {
        let taken = self.buyers.taken(&request.buyer);
        self.wait_for_sequencer(request.buyer.clone(), request.id);
        let pending = StockRequest { segment: self.number, responder, request, taken, purpose };
        self.outbox.push(SequencerMessage::StockRequest(Box::new(pending)));
    }

    fn wait_for_sequencer(&mut self, buyer: BuyerId, about: ReservationId) {
        self.asking.insert(buyer, Asking { about, queue: VecDeque::new() });
    }

    fn on_decision(
        &mut self,
        responder: T,
        buyer: &BuyerId,
        id: ReservationId,
        events: Result<Vec<Event>, Refusal>,
        now: Time,
    ) {
        match events {
            Ok(events) => {
                let made = self.adopt(id, &events);
                self.answer(responder, Vec::new(), Ok(made), now);
            }
            Err(refusal) => self.refuse(responder, buyer, refusal, now),
        }
        let mut queue = self.asking.remove(buyer).expect("a decision answers a pending request").queue;
        while let Some((responder, command)) = queue.pop_front() {
            self.command(responder, command, now);
            if let Some(next_request) = self.asking.get_mut(buyer) {
                next_request.queue = queue;
                break;
            }
        }
    }

    fn sweep(&mut self, now: Time, events: &mut Vec<Event>) -> Answer {
        let Deadlines::Running(renewal) = self.deadlines else { return Answer::Swept { next: None } };
        if now < renewal.holds_until && self.renew_batch(renewal, events) {
            return Answer::Swept { next: Some(Time::default()) };
        }
        for _ in 0..SWEEP_BATCH_SIZE {
            let Some(position) = self.buyers.pop_due(now) else { break };
            if self.asking.contains_key(&self.buyers.at(position).hold.buyer) {
                self.buyers.look_again_at(Time(now.0 + 1_000), position);
            } else {
                self.catch_up(position, now, events);
            }
        }
        Answer::Swept { next: self.buyers.next_deadline() }
    }

    /// Extends the next batch of holds after a halt, so that orders and webhooks show their new deadlines at once.
    /// Returns whether there are more to look at.
    fn renew_batch(&mut self, renewal: Renewal, events: &mut Vec<Event>) -> bool {
        for _ in 0..SWEEP_BATCH_SIZE {
            let Some(reservation) = self.buyers.get(self.renewed) else { return false };
            // A hold whose buyer has a request pending at the sequencer is renewed when it is next looked at.
            if !self.asking.contains_key(&reservation.hold.buyer) {
                self.record(events, reservation.renew(renewal));
            }
            self.renewed += 1;
        }
        true
    }

    /// Logs the events that are due for a hold: its renewal after a halt, and its expiry.
    fn catch_up(&mut self, position: ReservationIndex, now: Time, events: &mut Vec<Event>) {
        if let Deadlines::Running(renewal) = self.deadlines {
            self.record(events, self.buyers.at(position).renew(renewal));
            self.record(events, self.buyers.at(position).expire(now));
        }
    }

    /// A release need not wait for a buyer's pending request for new units. That request was sent first, so it may be
    /// judged as if it came first.
    fn release_many(
        &mut self,
        holds: &Holds,
        from: ReservationIndex,
        until: Time,
        why: &Attribution,
        events: &mut Vec<Event>,
    ) -> Answer {
        let next = from + SWEEP_BATCH_SIZE as ReservationIndex;
        let mut count = 0;
        for position in from..next {
            let Some(reservation) = self.buyers.get(position) else { break };
            let Reservation { hold, status, created_at, .. } = reservation;
            if *status != Status::Held || *created_at > until || !holds.include(hold) {
                continue;
            }
            if self.asking.get(&hold.buyer).is_some_and(|asking| asking.about == hold.id) {
                // The sequencer may be confirming or changing this hold, so the next batch looks at it again.
                return Answer::Released { count, more_from: Some(position) };
            }
            self.record(events, reservation.release(why.clone()).expect("an open hold can be released"));
            count += 1;
        }
        // Stopping at newer reservations keeps a rush from making this endless.
        let more_from = self.buyers.get(next).filter(|next| next.created_at <= until).map(|_| next);
        Answer::Released { count, more_from }
    }

    /// Finds a reservation, and expires it first if it is due, so that a payment's fate never depends on the sweep.
    fn open(&mut self, target: &Target, now: Time, events: &mut Vec<Event>) -> Result<ReservationIndex, Refusal> {
        let is_theirs = |&position: &ReservationIndex| {
            target.buyer.as_ref().is_none_or(|buyer| *buyer == self.buyers.at(position).hold.buyer)
        };
        let position = self.buyers.find(target.id).filter(is_theirs).ok_or(Refusal::NoSuchReservation)?;
        self.catch_up(position, now, events);
        Ok(position)
    }

    /// Carries out a decision that one reservation can make alone.
    fn amend<E: IntoIterator<Item = Event>>(
        &mut self,
        target: &Target,
        now: Time,
        events: &mut Vec<Event>,
        decide: impl FnOnce(&Reservation) -> Result<E, Refusal>,
    ) -> CommandResult {
        let position = self.open(target, now, events)?;
        self.record(events, decide(self.buyers.at(position))?);
        Ok(Answer::Reservation(self.copy(position)))
    }

    /// Applies the events that make or change reservation `id`, or settle a payment for it.
    fn adopt(&mut self, id: ReservationId, events: &[Event]) -> Answer {
        events.iter().for_each(|event| self.apply(event));
        let position = self.buyers.find(id).expect("the events are about this reservation");
        match events.iter().find_map(Event::payment) {
            Some(payment) => self.buyers.at(position).answer_to(&payment.payment_ref),
            None if matches!(events, [Event::Changed { .. }]) => Answer::Reservation(self.copy(position)),
            None => Answer::Made(self.copy(position)),
        }
    }

    fn record(&mut self, events: &mut Vec<Event>, decided: impl IntoIterator<Item = Event>) {
        events.extend(decided.into_iter().inspect(|event| self.apply(event)));
    }

    fn apply(&mut self, event: &Event) {
        self.buyers.apply(event).expect("a decision fits the state that it was made from");
    }

    fn copy(&self, position: ReservationIndex) -> Box<Reservation> {
        Box::new(self.buyers.at(position).clone())
    }

    fn refuse(&mut self, responder: T, buyer: &BuyerId, mut refusal: Refusal, now: Time) {
        if let Refusal::LimitReached { reservations, .. } = &mut refusal {
            let newest = self.buyers.of(buyer).rev().filter(|reservation| reservation.is_live());
            (*reservations, _) = Reservation::page(newest, LISTED_WITH_LIMIT);
            reservations.reverse();
        }
        self.answer(responder, Vec::new(), Err(refusal), now);
    }

    fn answer(&mut self, responder: T, events: Vec<Event>, outcome: CommandResult, at: Time) {
        self.outbox.push(SequencerMessage::Decided { events, at, responder, outcome });
    }
}
