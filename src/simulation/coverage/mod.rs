//! Counts what happened over all seeds, so that the test cannot pass by never reaching the hard paths.

mod expected;
mod offer;

use std::collections::BTreeMap;
use std::fmt;

use self::expected::{DROPS, EXPECTED};
use super::driver::call::{self, Call, CallId, Input};
use super::oracle::model::Sale;
use crate::domain::queue::{EntryStatus, QueueCommand, Stage};
use crate::domain::segment::Message;
use crate::domain::sequencer::{Purpose, SequencerMessage};
use crate::domain::{
    Answer, Change, CommandResult, Event, Mode, OrderLine, Refusal, RejectionCause, RequestedLine, Scope, Shortage,
    Time,
};

/// For each segment and item, whether the last message about it since its allocation was a top-up or a recall.
#[derive(Default)]
pub struct Supplies(BTreeMap<(usize, usize), bool>);

impl Supplies {
    pub fn follow(&mut self, segment: usize, message: &Message<CallId>, tally: &mut Tally) {
        let (item, is_top_up) = match *message {
            Message::TopUp { item, .. } => (item, true),
            Message::Recall { item } => (item, false),
            Message::Allocate { .. } => return self.0.retain(|&(number, _), _| number != segment),
            _ => return,
        };
        if self.0.insert((segment, item), is_top_up) == Some(!is_top_up) {
            tally.count("path", if is_top_up { "top-up after a recall" } else { "recall after a top-up" });
        }
    }
}

#[derive(Default, PartialEq)]
pub struct Tally(BTreeMap<(&'static str, &'static str), u64>);

impl Tally {
    pub fn count(&mut self, subject: &'static str, what: &'static str) {
        *self.0.entry((subject, what)).or_default() += 1;
    }

    fn count_if(&mut self, has_happened: bool, subject: &'static str, what: &'static str) {
        if has_happened {
            self.count(subject, what);
        }
    }

    pub fn assert_complete(&self) {
        let expected = EXPECTED.iter().flat_map(|&(subject, all)| all.iter().map(move |&what| (subject, what)));
        let missing: Vec<_> = expected.filter(|key| !self.0.contains_key(key)).collect();
        assert!(missing.is_empty(), "no seed led to {missing:?}");
    }

    pub fn message(&mut self, message: &Message<CallId>) {
        let what = match message {
            Message::Allocate { allocation, .. } if allocation.iter().any(|&units| units > 0) => "allocation",
            Message::TopUp { .. } => "top-up",
            Message::Recall { .. } => "recall",
            Message::StockDecision { events: Ok(_), .. } => "grant from the pool",
            Message::StockDecision { events: Err(_), .. } => "refusal from the pool",
            _ => return,
        };
        self.count("path", what);
    }

    pub fn sequencer_message(&mut self, message: &SequencerMessage<CallId>) {
        let what = match message {
            SequencerMessage::Decided { events, outcome: Ok(Answer::Made(_)), .. } if !events.is_empty() => {
                "segment sale"
            }
            SequencerMessage::StockRequest(pending) if matches!(pending.purpose, Purpose::LatePayment(_)) => {
                "late payment request"
            }
            SequencerMessage::PhaseDue => return self.count("phase", "segment holds back"),
            SequencerMessage::Returned { units: 1.., .. } => "units recalled for a request",
            SequencerMessage::ReturnedAll { allocation } if allocation.iter().any(|&units| units > 0) => {
                "units recalled for a change"
            }
            _ => return,
        };
        self.count("path", what);
    }

    pub fn load(&mut self, sale: &Sale, now: Time) {
        self.count_if(sale.phase_due(now).is_some(), "phase", "due at a load");
        let what = match sale.queue.stage {
            _ if sale.queue.is_empty() => return,
            _ if sale.terms.draw.is_none() => "load with a waiting list",
            Stage::Entering => "load before a draw",
            Stage::Sealed => "load between seal and draw",
            Stage::Drawn => "load after a draw",
        };
        self.count("queue", what);
    }

    fn queue_decision(&mut self, events: &[Event], before: &Sale) {
        let terms = &before.terms;
        let queue = &before.queue;
        let is_there =
            |line: &OrderLine| before.stock_of(&line.item).is_some_and(|it| it.available >= line.quantity as i64);
        let what = match &events[0] {
            Event::Reserved { turn: Some(turn), .. } => {
                if queue.waiting().any(|entrant| entrant.rank < Some(turn.rank)) {
                    self.count("queue", "turn passes a bigger entry");
                }
                let is_cut = |requested: &RequestedLine| requested.price > Some(terms.items[&requested.item].price);
                match queue.find(turn.entry, &None) {
                    Some(entrant) if entrant.entered.wants.iter().any(is_cut) => "served after a cut",
                    _ if events.len() == 2 => "instant turn",
                    Some(entrant) if entrant.is_in_the_draw => "turn from a draw",
                    _ if terms.draw.is_some() => "turn after a draw",
                    _ if terms.waiting_list => "turn from a list",
                    _ => "turn from a list that is off",
                }
            }
            event @ Event::Withdrawn { why, .. } if call::cause(event).is_none() => {
                let reason = DROPS.into_iter().find(|&reason| why.reason.as_deref() == Some(reason));
                return self.count("drop", reason.unwrap_or("for no known reason"));
            }
            Event::Entered(_) if queue.stage == Stage::Sealed => "entry between seal and draw",
            Event::Entered(entered) if queue.of(&entered.buyer).any(|it| it.is_waiting()) => {
                "buyer waits for two items"
            }
            Event::Reserved { .. } if !queue.is_empty() => "racer passes another item's queue",
            Event::Sealed { .. } => "sealed",
            Event::Drawn { randomness: None, .. } => "drawn",
            Event::Drawn { .. } => "drawn with a public source",
            Event::Edited { terms: to, .. } if to.draw != terms.draw => "admission edited",
            Event::Edited { terms: to, .. } if to.waiting_list && !terms.waiting_list => "list turned on",
            Event::Edited { terms: to, .. } if !to.waiting_list && terms.waiting_list => "list turned off",
            Event::PaymentRejected { hold, cause: RejectionCause::Expired, .. }
                if queue.waits_for(hold.lines.iter().map(|line| &line.item)) && hold.lines.iter().all(is_there) =>
            {
                "late payment yields to the queue"
            }
            _ => return,
        };
        self.count("queue", what);
    }

    fn money_decision(&mut self, events: &[Event], before: &Sale) {
        let has_parts = |id| before.order(id).is_some_and(|order| !order.parts.is_empty());
        let is_cut = |line: &OrderLine| before.terms.items[&line.item].price < line.price;
        let what = match &events[0] {
            Event::Confirmed { hold, .. } if has_parts(hold.id) => "parts confirm",
            Event::Expired { hold } | Event::Released { hold, .. } if has_parts(hold.id) => "parts owed back",
            Event::Confirmed { payment: Some(payment), .. } if payment.discount > Some(0) => "discount",
            Event::Confirmed { payment: Some(payment), .. }
                if before.orders.iter().any(|order| order.has_seen(&payment.payment_ref)) =>
            {
                "share"
            }
            Event::PaymentRejected { cause: RejectionCause::WrongCurrency, .. } => "wrong currency",
            Event::PaymentRejected { cause: RejectionCause::Refunded, .. } => "part given back",
            Event::Reinstated { hold, .. } if hold.lines.iter().any(is_cut) => "reinstated after a cut",
            _ => return,
        };
        self.count("money", what);
    }

    pub fn decision(&mut self, events: &[Event], before: &Sale, now: Time) {
        self.queue_decision(events, before);
        self.money_decision(events, before);
        self.offer_decision(events, before, now);
        let is_in_grace = |id| before.order(id).is_some_and(|order| order.expires_at < now && now < order.deadline());
        let what = match &events[0] {
            Event::Reserved { .. } if events.len() == 2 => "instant checkout",
            Event::Reserved { proof: Some(_), .. } if before.terms.challenge => "proof spent",
            Event::Extended { by, .. } if **by == *"resume" => "hold renewed after a halt",
            Event::Confirmed { hold, .. }
                if before.halt.is_some() && before.order(hold.id).is_some_and(|order| order.deadline() < now) =>
            {
                "paid past its time in a halt"
            }
            Event::Expired { .. } => "expired",
            Event::Reinstated { .. } => "reinstated",
            Event::Confirmed { hold, .. } if is_in_grace(hold.id) => "paid in grace",
            Event::Confirmed { .. } if before.is_closed(now) => "paid after the close",
            Event::PaymentRejected { cause: RejectionCause::Expired, .. } => "paid after expiry",
            Event::PaymentRejected { cause: RejectionCause::Released, .. } => "paid after release",
            Event::PaymentRejected { cause: RejectionCause::AlreadyPaid, .. } => "paid twice",
            Event::Refunded { refund, .. } if refund.repays.is_some() => "payment repaid",
            Event::Refunded { hold, .. } if hold.lines.is_empty() => "money refunded",
            Event::Refunded { refund, .. } if !refund.restock => "units written off",
            Event::Refunded { ends_order: true, .. } => "last units refunded",
            Event::Refunded { .. } => "some units refunded",
            Event::Edited { stock, .. } if stock.len() > before.stock.len() => "item added",
            Event::ChangeRequested { .. } => "key of a change that changed nothing",
            Event::StockAdjusted { change: 1.., .. } => "stock added",
            Event::StockAdjusted { .. } => "stock withdrawn",
            _ => return,
        };
        self.count("log", what);
    }

    pub fn answer(&mut self, call: &Call, outcome: &CommandResult) {
        match outcome {
            Ok(Answer::Entered(entry)) if entry.status == EntryStatus::Served => self.count("queue", "served at once"),
            Ok(Answer::Entry(entry)) if entry.status == EntryStatus::Lost => self.count("queue", "entry lost"),
            Ok(Answer::CodeHolder(Some(_))) => self.count("codes", "found"),
            _ => {}
        }
        let what = match (outcome, call.effects.is_empty()) {
            (Ok(Answer::RefundRequired(_)), false) => "refund_required",
            (Ok(Answer::RefundRequired(_)), true) => "refund_required again",
            (Ok(Answer::Underpaid(_)), false) => "underpaid",
            (Ok(Answer::Underpaid(_)), true) => "underpaid again",
            (Ok(_), false) => "done",
            (Ok(_), true) => "idle",
            (Err(refusal), _) => refusal_name(refusal),
        };
        self.count(input_name(&call.input), what);
        if *call.window.start() > call.sent_seq {
            self.answer_after_a_sibling(outcome);
        }
    }

    /// An earlier request of the same buyer and batch has made a hold.
    fn answer_after_a_sibling(&mut self, outcome: &CommandResult) {
        let what = match outcome {
            Ok(Answer::Made(_)) => "second hold",
            Ok(_) => "repeat",
            Err(Refusal::KeyReused) => "key_reused",
            Err(Refusal::LimitReached { .. }) => "limit_reached",
            Err(Refusal::Short { .. }) => "short of stock",
            Err(_) => return,
        };
        self.count("batch", what);
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|((subject, what), count)| writeln!(f, "{count:>10}  {subject}: {what}"))
    }
}

/// The variant's name, unless that would not tell two calls apart.
fn input_name(input: &Input) -> &'static str {
    match input {
        Input::Command(command) => command.into(),
        Input::Queue(QueueCommand::Read { .. }) => "read entry",
        Input::Queue(QueueCommand::List { .. }) => "list entries",
        Input::Queue(command) => command.into(),
        Input::FindCode(..) => "find_code",
        Input::Change(request) => match &request.change {
            Change::InvalidEdit(_) => "edit",
            Change::Switch(Mode::Paused) => "pause",
            Change::Switch(Mode::Running) => "resume",
            Change::Switch(Mode::Closed) => "close",
            change => change.into(),
        },
    }
}

/// The variant's name, unless its kinds must each be seen.
fn refusal_name(refusal: &Refusal) -> &'static str {
    match refusal {
        Refusal::LimitReached { scope: Scope::Buyer, .. } => "buyer limit",
        Refusal::LimitReached { scope: Scope::Item(_), .. } => "item limit",
        Refusal::LimitReached { scope: Scope::Identity(_), .. } => "identity limit",
        Refusal::LimitReached { scope: Scope::Phase(_), .. } => "phase limit",
        Refusal::NotOpen { opens_at: None } => "after the last phase",
        Refusal::Short { shortage: Shortage::NotEnough, quota: Some(_), .. } => "quota too small",
        Refusal::Short { shortage: Shortage::AllHeld, quota: Some(_), .. } => "quota all held",
        Refusal::Short { shortage: Shortage::SoldOut, quota: Some(_), .. } => "quota sold out",
        Refusal::Short { shortage: Shortage::NotEnough, .. } => "not_enough_stock",
        Refusal::Short { shortage: Shortage::AllHeld, .. } => "all_held",
        Refusal::Short { shortage: Shortage::SoldOut, .. } => "sold_out",
        other => other.into(),
    }
}
