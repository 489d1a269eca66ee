//! Counts what happened over all seeds, so that the test cannot pass by never reaching the hard paths.

use std::collections::BTreeMap;
use std::fmt;

use super::call::{Call, Input, Ticket};
use super::model::Sale;
use crate::domain::journal::Note;
use crate::domain::segment::Message;
use crate::domain::{Answer, Change, Command, Event, Outcome, Phase, Refusal, Rejection, Scope, Shortage, Time};

/// A subject, and what must be seen of it. A call is `done` if it logged something, and `idle` if it had no need to.
const EXPECTED: &[(&str, &[&str])] = &[
    ("fault", &["commit fails", "commit succeeds unheard", "crash between commits"]),
    ("fault", &["clock jumps forwards", "clock jumps backwards"]),
    ("path", &["deal", "sale from a slice", "grant from the pool", "refusal from the pool", "refusal from the view"]),
    ("path", &["recall", "units recalled for an ask", "units recalled for a change", "ask for a late payment"]),
    ("path", &["retry finds a hold whose answer was lost", "sale of every unit left"]),
    ("log", &["instant checkout", "proof spent", "expired", "reinstated", "paid in grace", "paid after the close"]),
    ("log", &["paid after expiry", "paid after release", "paid twice", "item added", "stock added", "stock withdrawn"]),
    ("log", &["last units refunded", "some units refunded", "units written off", "money refunded", "payment repaid"]),
    ("reserve", &["done", "idle", "invalid", "key_reused", "not_open", "paused", "closed", "blocked", "wrong tier"]),
    ("reserve", &["no identity", "challenge_required", "price_changed", "buyer limit", "item limit", "identity limit"]),
    ("reserve", &["not_enough_stock", "all_held", "sold_out"]),
    ("confirm", &["done", "idle", "refund_required", "refund_required again", "not_found"]),
    ("release", &["done", "idle", "already_confirmed"]),
    ("extend", &["done", "idle", "hold_limit", "hold_ended"]),
    ("refund", &["done", "idle", "invalid", "key_reused", "not_confirmed"]),
    ("read", &["idle", "not_found"]),
    ("list", &["idle"]),
    ("sweep", &["idle"]),
    ("release many", &["done", "idle"]),
    ("edit", &["done", "idle", "invalid", "closed", "edited meanwhile"]),
    ("pause", &["done", "idle"]),
    ("resume", &["done", "idle", "closed"]),
    ("close", &["done"]),
    ("adjust", &["done", "idle", "invalid", "key_reused", "closed", "not_enough_stock"]),
    ("block", &["done", "idle"]),
    ("unblock", &["done", "idle"]),
];

#[derive(Default, PartialEq)]
pub struct Tally(BTreeMap<(&'static str, &'static str), u64>);

impl Tally {
    pub fn count(&mut self, subject: &'static str, what: &'static str) {
        *self.0.entry((subject, what)).or_default() += 1;
    }

    pub fn assert_complete(&self) {
        let expected = EXPECTED.iter().flat_map(|&(subject, all)| all.iter().map(move |&what| (subject, what)));
        let missing: Vec<_> = expected.filter(|key| !self.0.contains_key(key)).collect();
        assert!(missing.is_empty(), "no seed led to {missing:?}");
    }

    pub fn message(&mut self, message: &Message<Ticket>) {
        let what = match message {
            Message::Deal { slice, .. } if slice.iter().any(|&units| units > 0) => "deal",
            Message::Recall { .. } => "recall",
            Message::Verdict { events: Ok(_), .. } => "grant from the pool",
            Message::Verdict { events: Err(_), .. } => "refusal from the pool",
            _ => return,
        };
        self.count("path", what);
    }

    pub fn note(&mut self, note: &Note<Ticket>) {
        let what = match note {
            Note::Decided { events, outcome: Ok(Answer::Made(_)), .. } if !events.is_empty() => "sale from a slice",
            Note::Ask(ask) if ask.late.is_some() => "ask for a late payment",
            Note::Returned { units: 1.., .. } => "units recalled for an ask",
            Note::ReturnedAll { slice } if slice.iter().any(|&units| units > 0) => "units recalled for a change",
            _ => return,
        };
        self.count("path", what);
    }

    pub fn decision(&mut self, events: &[Event], before: &Sale, now: Time) {
        let is_in_grace = |id| before.order(id).is_some_and(|order| order.expires_at < now && now < order.deadline());
        let what = match &events[0] {
            Event::Reserved { .. } if events.len() == 2 => "instant checkout",
            Event::Reserved { proof: Some(_), .. } if before.terms.challenge => "proof spent",
            Event::Expired { .. } => "expired",
            Event::Reinstated { .. } => "reinstated",
            Event::Confirmed { hold, .. } if is_in_grace(hold.id) => "paid in grace",
            Event::Confirmed { .. } if before.is_closed(now) => "paid after the close",
            Event::PaymentRejected { cause: Rejection::Expired, .. } => "paid after expiry",
            Event::PaymentRejected { cause: Rejection::Released, .. } => "paid after release",
            Event::PaymentRejected { cause: Rejection::AlreadyPaid, .. } => "paid twice",
            Event::Refunded { refund, .. } if refund.repays.is_some() => "payment repaid",
            Event::Refunded { hold, .. } if hold.lines.is_empty() => "money refunded",
            Event::Refunded { refund, .. } if !refund.restock => "units written off",
            Event::Refunded { ends_order: true, .. } => "last units refunded",
            Event::Refunded { .. } => "some units refunded",
            Event::Edited { stock, .. } if stock.len() > before.stock.len() => "item added",
            Event::StockAdjusted { change: 1.., .. } => "stock added",
            Event::StockAdjusted { .. } => "stock withdrawn",
            _ => return,
        };
        self.count("log", what);
    }

    pub fn answer(&mut self, call: &Call, outcome: &Outcome) {
        let what = match (outcome, call.effects.is_empty()) {
            (Ok(Answer::RefundRequired(_)), false) => "refund_required",
            (Ok(Answer::RefundRequired(_)), true) => "refund_required again",
            (Ok(_), false) => "done",
            (Ok(_), true) => "idle",
            (Err(refusal), _) => refusal_name(refusal),
        };
        self.count(input_name(&call.input), what);
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|((subject, what), count)| writeln!(f, "{count:>10}  {subject}: {what}"))
    }
}

fn input_name(input: &Input) -> &'static str {
    match input {
        Input::Command(Command::Reserve(_)) => "reserve",
        Input::Command(Command::Enter(..)) => "enter",
        Input::Command(Command::Confirm { .. }) => "confirm",
        Input::Command(Command::Release { .. }) => "release",
        Input::Command(Command::Extend { .. }) => "extend",
        Input::Command(Command::Refund { .. }) => "refund",
        Input::Command(Command::Read { .. }) => "read",
        Input::Command(Command::List { .. }) => "list",
        Input::Command(Command::Sweep) => "sweep",
        Input::Command(Command::ReleaseMany { .. }) => "release many",
        Input::Change(Change::Edit { .. }, _) => "edit",
        Input::Change(Change::Switch(Phase::Paused | Phase::Halted), _) => "pause",
        Input::Change(Change::Switch(Phase::Running), _) => "resume",
        Input::Change(Change::Switch(Phase::Closed), _) => "close",
        Input::Change(Change::Adjust { .. }, _) => "adjust",
        Input::Change(Change::Block(_), _) => "block",
        Input::Change(Change::Unblock(_), _) => "unblock",
    }
}

fn refusal_name(refusal: &Refusal) -> &'static str {
    match refusal {
        Refusal::Invalid(_) => "invalid",
        Refusal::NoSuchReservation | Refusal::NoSuchEntry => "not_found",
        Refusal::KeyReused => "key_reused",
        Refusal::NotOpen { .. } => "not_open",
        Refusal::Paused => "paused",
        Refusal::Halted => "halted",
        Refusal::Closed => "closed",
        Refusal::Blocked => "blocked",
        Refusal::WrongTier => "wrong tier",
        Refusal::NoIdentity(_) => "no identity",
        Refusal::ChallengeRequired => "challenge_required",
        Refusal::PriceChanged { .. } => "price_changed",
        Refusal::LimitReached { scope: Scope::Buyer, .. } => "buyer limit",
        Refusal::LimitReached { scope: Scope::Item(_), .. } => "item limit",
        Refusal::LimitReached { scope: Scope::Identity(_), .. } => "identity limit",
        Refusal::Short { shortage: Shortage::NotEnough, .. } => "not_enough_stock",
        Refusal::Short { shortage: Shortage::AllHeld, .. } => "all_held",
        Refusal::Short { shortage: Shortage::SoldOut, .. } => "sold_out",
        Refusal::EntryRequired => "entry_required",
        Refusal::NoLine => "no_line",
        Refusal::LineFull => "line_full",
        Refusal::AlreadyEntered => "already_entered",
        Refusal::AlreadyServed => "already_served",
        Refusal::AlreadyConfirmed => "already_confirmed",
        Refusal::NotConfirmed => "not_confirmed",
        Refusal::HoldEnded => "hold_ended",
        Refusal::HoldLimit { .. } => "hold_limit",
        Refusal::EditedMeanwhile => "edited meanwhile",
    }
}
