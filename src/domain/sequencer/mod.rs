//! The sequencer's step: it orders an activity's events, keeps the running counts and the pool, and cuts commits.
//! Stock is called short only when no unit of that item is out in a slice, so the count is exact.

mod serving;

use std::collections::VecDeque;

use super::queue::{QueueCommand, draw};
use super::rules::RequestKind;
use super::segment::Message;
use super::{
    Activity, Answer, Change, Event, Hold, Outcome, Payment, Rejection, Request, Seq, Snapshot, Time, UnitsByItem,
};
use super::{ChangeRequest, Refusal, Units};

/// An item with fewer units than this for each segment stays in the pool: dealing it would only force a recall.
const SMALLEST_SLICE: Units = 8;
/// A commit takes no further decision once it has this many events.
const FULL_BATCH: usize = 5_000;

/// What a segment tells the sequencer. Notes from one segment arrive in the order sent.
#[derive(Debug)]
pub enum SequencerMessage<T> {
    /// What a segment decided alone, at the time `at`. A `Reserved` among the events came out of its slice.
    Decided {
        events: Vec<Event>,
        at: Time,
        responder: T,
        outcome: Outcome,
    },
    /// An expiry or a renewal that the next note, an ask, rests on.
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
    /// From an admin, not a segment.
    Change(Box<(T, ChangeRequest)>),
    /// An entry comes from a segment, and the others from the door.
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
    pub snapshot: Snapshot,
    /// Each with a seq at which the reservations in its outcome are as it says.
    pub replies: Vec<(T, Outcome, Seq)>,
}

/// One item's units outside the pool.
#[derive(Clone, Copy, Debug, Default)]
struct Allocated {
    /// In slices, or sold from one in a note that is still on its way.
    units: Units,
    recalled: bool,
}

#[derive(Debug)]
pub struct Sequencer<T> {
    activity: Activity,
    segments: usize,
    allocated: Vec<Allocated>,
    /// Asks that wait for a recall.
    waiting: Vec<StockRequest<T>>,
    /// Changes that wait for every slice, and how many are still out.
    changes: Vec<(T, ChangeRequest)>,
    unreturned: usize,
    /// `None` if the activity has no draw to make.
    draw_secret: Option<draw::Hash>,
    /// Whether it is known that no entry can be served.
    is_line_settled: bool,
    events: Vec<Event>,
    replies: Vec<(T, Outcome, Seq)>,
    latest: Time,
    full: VecDeque<Batch<T>>,
    messages: Vec<(usize, Message<T>)>,
}

impl<T> Sequencer<T> {
    /// Deals the stock. The slices are the first [`Self::messages`].
    pub fn new(activity: Activity, segments: usize, draw_secret: Option<draw::Hash>) -> Self {
        let mut sequencer = Self {
            activity,
            segments,
            allocated: Vec::new(),
            waiting: Vec::new(),
            changes: Vec::new(),
            unreturned: 0,
            draw_secret,
            is_line_settled: false,
            events: Vec::new(),
            replies: Vec::new(),
            latest: Time::default(),
            full: VecDeque::new(),
            messages: Vec::new(),
        };
        sequencer.allocate();
        sequencer
    }

    pub fn step(&mut self, note: SequencerMessage<T>, now: Time) {
        self.draw_when_due(now);
        match note {
            SequencerMessage::Queue(call) => {
                let (responder, command) = *call;
                let outcome = self.line_command(command, now);
                self.replies.push((responder, outcome, self.state().seq));
            }
            SequencerMessage::Decided { events, at, responder, outcome } => {
                events.iter().for_each(|event| self.count_allocation_sale(event));
                self.record(events, at);
                self.replies.push((responder, outcome, self.state().seq));
            }
            SequencerMessage::Expired { events, at } => self.record(events, at),
            SequencerMessage::StockRequest(ask) => self.decide(*ask, now),
            SequencerMessage::Payment(ask) => self.decide_payment(*ask, now),
            SequencerMessage::Returned { item, units } => {
                self.allocated[item].units -= units;
                self.decide_waiting(now);
            }
            SequencerMessage::ReturnedAll { allocation } => {
                self.allocated.iter_mut().zip(allocation).for_each(|(allocated, units)| allocated.units -= units);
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
    /// The line gets what has come back meanwhile, which may add to [`Self::messages`].
    pub fn next_batch(&mut self, now: Time) -> Option<Batch<T>> {
        self.serve_line(None, now);
        self.full.pop_front().or_else(|| (!self.events.is_empty() || !self.replies.is_empty()).then(|| self.cut()))
    }

    fn state(&self) -> &Snapshot {
        self.activity.snapshot()
    }

    fn allocate(&mut self) {
        if self.state().has_line() {
            // With no rules either, a segment asks about everything.
            return self.allocated = vec![Allocated::default(); self.state().counts.len()];
        }
        let segments = self.segments as Units;
        // Whatever spans buyers can only be judged here.
        let can_allocate = self.state().rules.terms.limit_per_identity.is_empty();
        let share =
            |units: Units| Some(units / segments).filter(|&share| can_allocate && share >= SMALLEST_SLICE).unwrap_or(0);
        let allocation: Vec<Units> = self.state().counts.iter().map(|counts| share(counts.available())).collect();
        self.allocated =
            allocation.iter().map(|share| Allocated { units: share * segments, recalled: false }).collect();
        let rules = self.state().rules.clone();
        self.tell_all(|| Message::Allocate { rules: rules.clone(), allocation: allocation.clone() });
    }

    /// No segment has rules now, and all that they sold under the old ones is in the log.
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
        std::mem::take(&mut self.waiting).into_iter().for_each(|ask| self.decide(ask, now));
    }

    fn count_allocation_sale(&mut self, event: &Event) {
        let Event::Reserved { hold, .. } = event else { return };
        for line in &hold.lines {
            let item = self.state().rules.terms.items.get_index_of(&line.item).expect("a slice is of a known item");
            let allocated = &mut self.allocated[item];
            allocated.units =
                allocated.units.checked_sub(line.quantity).expect("a segment sells only what it was dealt");
        }
    }

    fn decide_payment(&mut self, PaymentRequest { segment, responder, event }: PaymentRequest<T>, now: Time) {
        let (hold, payment) = event.hold().zip(event.payment()).expect("the event reports a payment");
        let (buyer, id) = (hold.buyer.clone(), hold.id);
        let events = self.activity.check_payment_ref(payment).map(|()| vec![event]);
        self.conclude(segment, Message::StockDecision { responder, buyer, id, events }, now);
    }

    fn conclude(&mut self, segment: usize, verdict: Message<T>, now: Time) {
        if let Message::StockDecision { events: Ok(events), .. } = &verdict {
            self.record(events.clone(), now);
        }
        self.messages.push((segment, verdict));
    }

    fn decide(&mut self, mut ask: StockRequest<T>, now: Time) {
        if ask.late.is_some() {
            self.activity.vouch_for(&mut ask.request);
        }
        self.activity.update(&mut ask.request, &mut ask.taken);
        let way = if ask.late.is_some() { RequestKind::LatePayment } else { RequestKind::Race };
        let judged = self.state().judge(&ask.request, &ask.taken, way, now);
        if judged.is_ok() && self.recall_for(&ask.request) {
            return self.waiting.push(ask);
        }
        let StockRequest { segment, responder, request, late, .. } = ask;
        let (buyer, id) = (request.buyer.clone(), request.id);
        let events = match (judged.and_then(|()| self.state().check_stock(&request.wants)), late) {
            (judged, None) => judged.map(|()| self.state().rules.grant(request, None, now)),
            (_, Some((_, payment))) if let Err(reused) = self.activity.check_payment_ref(&payment) => Err(reused),
            (Ok(()), Some((hold, payment))) => Ok(vec![
                Event::Reinstated { hold: hold.clone(), decided_at: now, by: request.by },
                Event::Confirmed { received: payment.amount_for(hold.total()), hold, payment: Some(payment) },
            ]),
            // It gets its answer for good after the halt, when the lost sales have been made up for.
            (Err(Refusal::Halted), _) => Err(Refusal::Halted),
            (Err(_), Some((hold, payment))) => {
                Ok(vec![Event::PaymentRejected { hold, payment, cause: Rejection::Expired }])
            }
        };
        self.conclude(segment, Message::StockDecision { responder, buyer, id, events }, now);
    }

    /// Recalls each item that the pool lacks while slices of it are out. Returns whether there is one to wait for.
    fn recall_for(&mut self, request: &Request) -> bool {
        let mut must_wait = false;
        for want in &request.wants {
            let item = self.state().rules.index(want);
            let Allocated { units, recalled } = self.allocated[item];
            let pool = self.state().counts[item].available() - units;
            if pool < want.quantity && units > 0 {
                must_wait = true;
                if !recalled {
                    self.allocated[item].recalled = true;
                    self.tell_all(|| Message::Recall { item });
                }
            }
        }
        must_wait
    }

    fn tell_all(&mut self, message: impl Fn() -> Message<T>) {
        self.messages.extend((0..self.segments).map(|segment| (segment, message())));
    }

    /// An event that does not add up panics here, before it can be committed.
    fn record(&mut self, events: Vec<Event>, at: Time) {
        for event in events {
            self.activity.apply(&event).expect("stock adds up after every event");
            self.is_line_settled &=
                matches!(event, Event::Entered(_) | Event::Withdrawn { .. } | Event::Reserved { .. });
            self.events.push(event);
            self.latest = self.latest.max(at);
        }
    }

    fn cut(&mut self) -> Batch<T> {
        let (events, replies) = (std::mem::take(&mut self.events), std::mem::take(&mut self.replies));
        Batch { events, at: self.latest, snapshot: self.state().clone(), replies }
    }
}
