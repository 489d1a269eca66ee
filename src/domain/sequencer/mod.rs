//! The sequencer's step: it orders an activity's events, keeps the running counts and the pool, and cuts commits.
//! The pool is the stock that no segment has been allocated. A request is refused for lack of stock only when no unit
//! of that item is allocated, so the count is exact.

mod allocation;
mod serving;

use std::collections::VecDeque;

use self::allocation::Allocations;
use super::queue::{QueueCommand, draw};
use super::rules::RequestKind;
use super::segment::Message;
use super::{
    Activity, Answer, Change, ChangeRequest, CommandResult, Event, Hold, Payment, Refusal, RejectionCause, Request,
    SaleState, Seq, Time, Units, UnitsByItem,
};

/// A commit takes no further decision once it has this many events.
const FULL_BATCH: usize = 5_000;

/// What a segment tells the sequencer. Messages from one segment arrive in the order sent.
#[derive(Debug)]
pub enum SequencerMessage<T> {
    /// What a segment decided alone, at the time `at`. A `Reserved` among the events came out of its allocation.
    Decided {
        events: Vec<Event>,
        at: Time,
        responder: T,
        outcome: CommandResult,
    },
    /// An expiry or a renewal that the segment's next message, a stock or payment request, depends on.
    Expired {
        events: Vec<Event>,
        at: Time,
    },
    StockRequest(Box<StockRequest<T>>),
    Payment(Box<PaymentRequest<T>>),
    /// The answer to a recall.
    Returned {
        item: usize,
        units: Units,
    },
    /// The answer to a recall of everything.
    ReturnedAll {
        allocation: Vec<Units>,
    },
    /// A change to the whole activity. It comes from an admin, not from a segment.
    Change(Box<(T, ChangeRequest)>),
    /// A command for the queue. A new entry comes from a segment, and the other commands from the HTTP server.
    Queue(Box<(T, QueueCommand)>),
}

#[derive(Debug)]
pub struct StockRequest<T> {
    pub segment: usize,
    pub responder: T,
    pub request: Request,
    pub taken: UnitsByItem,
    /// The expired hold that the request is for, and the payment that came for it.
    pub late: Option<(Hold, Payment)>,
}

/// A segment's decision on a new payment. It stands unless another segment's reservation has the `payment_ref`.
#[derive(Debug)]
pub struct PaymentRequest<T> {
    pub segment: usize,
    pub responder: T,
    pub event: Event,
}

/// What to commit in one statement, and who may be answered after that.
#[derive(Debug)]
pub struct Batch<T> {
    pub events: Vec<Event>,
    /// No earlier than any decision in the batch.
    pub at: Time,
    /// The activity after the last of the events.
    pub state: SaleState,
    /// Each reply has a seq at which the reservations in its outcome are as it shows them.
    pub replies: Vec<(T, CommandResult, Seq)>,
}

#[derive(Debug)]
pub struct Sequencer<T> {
    activity: Activity,
    segments: usize,
    allocations: Allocations,
    /// Stock requests that wait for a recall.
    waiting: Vec<StockRequest<T>>,
    /// Changes that wait for every allocation to come back. `unreturned` counts the segments that have yet to answer.
    changes: Vec<(T, ChangeRequest)>,
    unreturned: usize,
    /// `None` if the activity has no draw to make.
    draw_secret: Option<draw::Hash>,
    /// Whether it is known that no entry can be served.
    is_queue_settled: bool,
    events: Vec<Event>,
    replies: Vec<(T, CommandResult, Seq)>,
    latest: Time,
    full: VecDeque<Batch<T>>,
    messages: Vec<(usize, Message<T>)>,
}

impl<T> Sequencer<T> {
    /// Allocates the stock. The allocations are the first [`Self::messages`].
    pub fn new(activity: Activity, segments: usize, draw_secret: Option<draw::Hash>) -> Self {
        let mut sequencer = Self {
            activity,
            segments,
            allocations: Allocations::default(),
            waiting: Vec::new(),
            changes: Vec::new(),
            unreturned: 0,
            draw_secret,
            is_queue_settled: false,
            events: Vec::new(),
            replies: Vec::new(),
            latest: Time::default(),
            full: VecDeque::new(),
            messages: Vec::new(),
        };
        sequencer.allocate();
        sequencer
    }

    pub fn step(&mut self, message: SequencerMessage<T>, now: Time) {
        self.draw_when_due(now);
        match message {
            SequencerMessage::Queue(call) => {
                let (responder, command) = *call;
                let outcome = self.queue_command(command, now);
                self.replies.push((responder, outcome, self.state().seq));
            }
            SequencerMessage::Decided { events, at, responder, outcome } => {
                events.iter().for_each(|event| self.count_allocation_sale(event));
                self.record(events, at);
                self.replies.push((responder, outcome, self.state().seq));
            }
            SequencerMessage::Expired { events, at } => self.record(events, at),
            SequencerMessage::StockRequest(pending) => self.decide(*pending, now),
            SequencerMessage::Payment(pending) => self.decide_payment(*pending, now),
            SequencerMessage::Returned { item, units } => {
                self.allocations.take_back(item, units);
                self.decide_waiting(now);
            }
            SequencerMessage::ReturnedAll { allocation } => {
                (0..).zip(allocation).for_each(|(item, units)| self.allocations.take_back(item, units));
                self.unreturned -= 1;
                self.decide_waiting(now);
                if self.unreturned == 0 {
                    self.make_changes(now);
                }
            }
            SequencerMessage::Change(change) => {
                if self.changes.is_empty() {
                    self.unreturned = self.segments;
                    self.tell_all(|| Message::RecallAll);
                }
                self.changes.push(*change);
            }
        }
        if self.events.len() >= FULL_BATCH {
            let batch = self.cut();
            self.full.push_back(batch);
        }
    }

    /// What to send to which segment, in order.
    pub fn messages(&mut self) -> impl Iterator<Item = (usize, Message<T>)> {
        self.messages.drain(..)
    }

    /// What has gathered since the last batch. Batches must be committed in order, one at a time.
    /// The queue or the segments get what has come back meanwhile, which may add to [`Self::messages`].
    pub fn next_batch(&mut self, now: Time) -> Option<Batch<T>> {
        self.serve_queue(None, now);
        self.top_up();
        self.full.pop_front().or_else(|| (!self.events.is_empty() || !self.replies.is_empty()).then(|| self.cut()))
    }

    fn state(&self) -> &SaleState {
        self.activity.state()
    }

    /// Decides the waiting changes. No segment has rules now, and all sales under the old rules have been recorded.
    fn make_changes(&mut self, now: Time) {
        let deadlines = self.state().rules.deadlines();
        for (responder, request) in std::mem::take(&mut self.changes) {
            if let Change::Edit { draw_secret, .. } = request.change {
                self.draw_secret = draw_secret.or(self.draw_secret);
            }
            let outcome = self.activity.change(request, now).map(|(event, applied)| {
                self.record(Vec::from_iter(event), now);
                Answer::Applied(applied)
            });
            self.replies.push((responder, outcome, self.state().seq));
        }
        let changed = self.state().rules.deadlines();
        if changed != deadlines {
            self.tell_all(|| Message::Deadlines(changed));
        }
        self.allocate();
    }

    fn decide_waiting(&mut self, now: Time) {
        std::mem::take(&mut self.waiting).into_iter().for_each(|pending| self.decide(pending, now));
    }

    fn decide_payment(&mut self, PaymentRequest { segment, responder, event }: PaymentRequest<T>, now: Time) {
        let (hold, payment) = event.hold().zip(event.payment()).expect("the event reports a payment");
        let buyer = hold.buyer.clone();
        let id = hold.id;
        let events = self.activity.check_payment_ref(payment).map(|()| vec![event]);
        self.conclude(segment, Message::StockDecision { responder, buyer, id, events }, now);
    }

    fn conclude(&mut self, segment: usize, decision: Message<T>, now: Time) {
        if let Message::StockDecision { events: Ok(events), .. } = &decision {
            self.record(events.clone(), now);
        }
        self.messages.push((segment, decision));
    }

    fn decide(&mut self, mut pending: StockRequest<T>, now: Time) {
        if pending.late.is_some() {
            self.activity.vouch_for(&mut pending.request);
        }
        self.activity.update(&mut pending.request, &mut pending.taken);
        let kind = if pending.late.is_some() { RequestKind::LatePayment } else { RequestKind::Race };
        let judged = self.state().judge(&pending.request, &pending.taken, kind, now);
        if judged.is_ok() && self.recall_for(&pending.request) {
            return self.waiting.push(pending);
        }
        let StockRequest { segment, responder, request, late, .. } = pending;
        let buyer = request.buyer.clone();
        let id = request.id;
        let events = match (judged.and_then(|()| self.state().check_stock(&request.wants)), late) {
            (judged, None) => judged.map(|()| {
                self.note_sale_from_pool(&request);
                self.state().rules.grant(request, None, now)
            }),
            (_, Some((_, payment))) if let Err(reused) = self.activity.check_payment_ref(&payment) => Err(reused),
            (Ok(()), Some((hold, payment))) => Ok(vec![
                Event::Reinstated { hold: hold.clone(), decided_at: now, by: request.by },
                Event::Confirmed { received: payment.amount_for(hold.total()), hold, payment: Some(payment) },
            ]),
            // A late payment is not rejected during a halt. Its retry is decided once an admin has ended the halt.
            (Err(Refusal::Halted), _) => Err(Refusal::Halted),
            (Err(_), Some((hold, payment))) => {
                Ok(vec![Event::PaymentRejected { hold, payment, cause: RejectionCause::Expired }])
            }
        };
        self.conclude(segment, Message::StockDecision { responder, buyer, id, events }, now);
    }

    fn tell_all(&mut self, message: impl Fn() -> Message<T>) {
        self.messages.extend((0..self.segments).map(|segment| (segment, message())));
    }

    /// An event that does not add up panics here, before it can be committed.
    fn record(&mut self, events: Vec<Event>, at: Time) {
        for event in events {
            self.activity.apply(&event).expect("stock adds up after every event");
            self.is_queue_settled &=
                matches!(event, Event::Entered(_) | Event::Withdrawn { .. } | Event::Reserved { .. });
            self.events.push(event);
            self.latest = self.latest.max(at);
        }
    }

    fn cut(&mut self) -> Batch<T> {
        let events = std::mem::take(&mut self.events);
        let replies = std::mem::take(&mut self.replies);
        Batch { events, at: self.latest, state: self.state().clone(), replies }
    }
}
