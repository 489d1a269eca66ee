//! Counts what happened over all seeds, so that the test cannot pass by never reaching the hard paths.

use std::collections::BTreeMap;

use super::node::Ticket;
use crate::domain::journal::Note;
use crate::domain::segment::Message;
use crate::domain::{Answer, Command, Event, Outcome, Refusal, Rejection, Scope, Shortage};

const EXPECTED: &[&[&str]] = &[
    &["deal", "sale from a slice", "ask", "sale from the pool", "refusal from the pool", "recall", "units returned"],
    &["refusal from the view", "restart that stores the batch", "restart that loses the batch"],
    &["confirmed", "expired", "released", "paid after expiry", "paid after release", "paid twice"],
    &["made", "repeated", "refund_required", "listed", "sale of every unit left"],
    &["invalid", "no_such_reservation", "key_reused", "not_open", "closed", "price_changed", "already_confirmed"],
    &["overall limit", "item limit", "not_enough_stock", "all_held", "sold_out"],
];

#[derive(Debug, Default, PartialEq)]
pub struct Tally(BTreeMap<&'static str, u64>);

impl Tally {
    pub fn count(&mut self, what: &'static str) {
        *self.0.entry(what).or_default() += 1;
    }

    pub fn assert_complete(&self) {
        let missing: Vec<_> = EXPECTED.concat().into_iter().filter(|what| !self.0.contains_key(what)).collect();
        assert!(missing.is_empty(), "no seed led to {missing:?}");
    }

    pub fn message(&mut self, message: &Message<Ticket>) {
        self.count(match message {
            Message::Deal { slice, .. } if slice.iter().any(|&units| units > 0) => "deal",
            Message::Recall { .. } => "recall",
            Message::Verdict { events: Ok(_), .. } => "sale from the pool",
            Message::Verdict { events: Err(_), .. } => "refusal from the pool",
            _ => return,
        });
    }

    pub fn note(&mut self, note: &Note<Ticket>) {
        self.count(match note {
            Note::Decided { events, outcome: Ok(Answer::Made(_)), .. } if !events.is_empty() => "sale from a slice",
            Note::Ask(_) => "ask",
            Note::Returned { units: 1.., .. } => "units returned",
            _ => return,
        });
    }

    pub fn event(&mut self, event: &Event) {
        self.count(match event {
            Event::Confirmed { .. } => "confirmed",
            Event::Expired { .. } => "expired",
            Event::Released { .. } => "released",
            Event::PaymentRejected { cause: Rejection::Expired, .. } => "paid after expiry",
            Event::PaymentRejected { cause: Rejection::Released, .. } => "paid after release",
            Event::PaymentRejected { cause: Rejection::AlreadyPaid, .. } => "paid twice",
            _ => return,
        });
    }

    pub fn outcome(&mut self, command: &Command, outcome: &Outcome) {
        self.count(match outcome {
            Ok(Answer::Made(_)) => "made",
            Ok(Answer::Reservation(_)) if matches!(command, Command::Reserve(_)) => "repeated",
            Ok(Answer::RefundRequired(_)) => "refund_required",
            Ok(Answer::Reservations(_)) => "listed",
            Ok(_) => return,
            Err(Refusal::Invalid(_)) => "invalid",
            Err(Refusal::NoSuchReservation) => "no_such_reservation",
            Err(Refusal::KeyReused) => "key_reused",
            Err(Refusal::NotOpen { .. }) => "not_open",
            Err(Refusal::Closed) => "closed",
            Err(Refusal::PriceChanged { .. }) => "price_changed",
            Err(Refusal::LimitReached { scope: Scope::Buyer, .. }) => "overall limit",
            Err(Refusal::LimitReached { scope: Scope::Item(_), .. }) => "item limit",
            Err(Refusal::Short { shortage: Shortage::NotEnough, .. }) => "not_enough_stock",
            Err(Refusal::Short { shortage: Shortage::AllHeld, .. }) => "all_held",
            Err(Refusal::Short { shortage: Shortage::SoldOut, .. }) => "sold_out",
            Err(Refusal::AlreadyConfirmed) => "already_confirmed",
            _ => return,
        });
    }
}
