//! One reservation's life. A hold ends once, and asking again changes nothing.

use crate::domain::model::event::OrderLines;
use crate::domain::pseudonym::is_pseudonym;
use crate::domain::swap::is_same_basket;
use crate::domain::{
    ActivityKey, Attribution, Event, Hold, InvalidEvent, Money, OrderLine, Payment, Refund, Refusal, RejectionCause,
    RequestedLine, Text, Time,
};

/// Extensions are capped because each is an event, and no rate limit covers them.
const MAX_EXTENSIONS: u8 = 100;
/// No row takes more than 1.2 kB of a reply, so a page of reservations is under 4 MiB.
const MOST_ROWS_IN_A_PAGE: usize = 3_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    Held,
    Confirmed,
    Expired,
    Released,
    /// Paid for, and every unit given back.
    Refunded,
}

impl Status {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Reservation {
    pub hold: Hold,
    pub key: Option<Text>,
    pub status: Status,
    pub created_at: Time,
    /// The expiry that the buyer sees, without the grace period.
    pub expires_at: Time,
    grace_seconds: u32,
    extensions: u8,
    /// Boxed, since most reservations in a rush have none yet.
    history: Option<Box<History>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct History {
    /// The key of each change, and the lines before it.
    changes: Vec<(Option<Text>, Vec<OrderLine>)>,
    parts: Vec<Payment>,
    accepted: Option<Payment>,
    received: Money,
    rejected: Vec<(Payment, RejectionCause)>,
    refunds: Vec<(Refund, OrderLines)>,
}

impl Reservation {
    pub fn new(hold: Hold, key: Option<Text>, created_at: Time, expires_at: Time, grace_seconds: u32) -> Self {
        Self { hold, key, status: Status::Held, created_at, expires_at, grace_seconds, extensions: 0, history: None }
    }

    /// Copies the first `limit` reservations, or fewer if they are large, and says whether any are left.
    pub fn page<'a>(reservations: impl Iterator<Item = &'a Self>, limit: usize) -> (Vec<Self>, bool) {
        let mut page = Vec::new();
        let mut rows = 0;
        for reservation in reservations {
            rows += reservation.rows();
            if page.len() == limit || (rows > MOST_ROWS_IN_A_PAGE && !page.is_empty()) {
                return (page, true);
            }
            page.push(reservation.clone());
        }
        (page, false)
    }

    /// A measure of its size: each line, payment, refund, code and key of its metadata is a row, and its
    /// own fields are two.
    fn rows(&self) -> usize {
        let refunds: usize = self.refunds().iter().map(|(_, lines)| 1 + lines.len()).sum();
        let details = &self.hold.details;
        let codes = if details.codes.is_empty() { 0 } else { self.hold.units() as usize };
        let payments = self.part_payments().len() + self.rejected_payments().len();
        2 + self.hold.lines.len() + payments + refunds + codes + details.metadata.len()
    }

    /// When its units go back, unless it is paid for.
    pub fn due_at(&self) -> Time {
        self.expires_at.plus_seconds(self.grace_seconds)
    }

    /// The payment that confirmed it.
    pub fn payment(&self) -> Option<&Payment> {
        self.history.as_ref()?.accepted.as_ref()
    }

    /// The part payments of an open hold, or those that helped to confirm it.
    pub fn part_payments(&self) -> &[Payment] {
        self.history.as_ref().map_or(&[], |history| &history.parts)
    }

    /// The money that was paid and not rejected, before any refund.
    pub fn received(&self) -> Money {
        self.history.as_ref().map_or(0, |history| history.received)
    }

    pub fn rejected_payments(&self) -> &[(Payment, RejectionCause)] {
        self.history.as_ref().map_or(&[], |history| &history.rejected)
    }

    /// Oldest first, each with the lines that it gave back.
    pub fn refunds(&self) -> &[(Refund, OrderLines)] {
        self.history.as_ref().map_or(&[], |history| &history.refunds)
    }

    pub fn is_erased(&self) -> bool {
        is_pseudonym(&self.hold.buyer)
    }

    /// Replaces a payment's ref with its hash, if that is all that an erasure has left of it here. A notice that is repeated after
    /// the erasure then keeps its answer.
    pub(in crate::domain) fn recognise(&self, given: &mut Text, key: &ActivityKey) {
        if !self.is_erased() {
            return;
        }
        let hashed = key.hash_ref(given);
        let rejected = self.rejected_payments().iter().map(|(payment, _)| payment);
        let mut payments = self.payment().into_iter().chain(self.part_payments()).chain(rejected);
        if payments.any(|payment| payment.payment_ref == hashed) {
            *given = hashed;
        }
    }

    /// Whether its units count against its buyer's limits.
    pub fn is_live(&self) -> bool {
        matches!(self.status, Status::Held | Status::Confirmed)
    }

    /// Oldest first, each with its idempotency key and the lines before it.
    pub(in crate::domain) fn changes(&self) -> &[(Option<Text>, Vec<OrderLine>)] {
        self.history.as_ref().map_or(&[], |history| &history.changes)
    }

    /// Whether `wants` asks for the units that it was made with, in any order.
    pub fn matches(&self, wants: &[RequestedLine]) -> bool {
        is_same_basket(self.changes().first().map_or(&self.hold.lines[..], |(_, from)| from), wants)
    }

    /// The numbers of a line's codes, and the first of them that is void. A refund voids a line's last codes.
    pub fn codes_of(&self, line: &OrderLine) -> Option<(std::ops::Range<u64>, u64)> {
        let first = self.hold.details.codes.iter().find(|codes| codes.item == line.item)?.first;
        let left = self.left_after(self.refunds()).iter().find(|it| it.item == line.item).map_or(0, |it| it.quantity);
        Some((first..first + line.quantity, first + left))
    }

    pub fn apply(&mut self, event: &Event) -> Result<(), InvalidEvent> {
        match (event, self.status) {
            (Event::PartPaid { payment, paid, .. }, Status::Held) => {
                let payments = self.history.get_or_insert_default();
                payments.parts.push(payment.clone());
                payments.received = *paid;
            }
            (Event::Changed { hold, from, key, .. }, Status::Held) if self.hold.lines[..] == from[..] => {
                self.hold.lines = hold.lines.clone();
                self.history.get_or_insert_default().changes.push((key.clone(), from.clone()));
            }
            (Event::Confirmed { hold, payment, received }, Status::Held) => {
                self.hold.details = hold.details.clone();
                self.status = Status::Confirmed;
                let payments = self.history.get_or_insert_default();
                payments.accepted = payment.clone();
                payments.received = *received;
            }
            (Event::Extended { expires_at, .. }, Status::Held) => {
                (self.expires_at, self.extensions) = (*expires_at, self.extensions.saturating_add(1))
            }
            (Event::Reinstated { .. }, Status::Expired) => self.status = Status::Held,
            (Event::Refunded { hold, refund, ends_order, .. }, status)
                if status == Status::Confirmed || hold.lines.is_empty() =>
            {
                self.history.get_or_insert_default().refunds.push((refund.clone(), hold.lines.clone()));
                self.status = if *ends_order { Status::Refunded } else { status };
            }
            (Event::Expired { .. }, Status::Held) => self.status = Status::Expired,
            (Event::Released { .. }, Status::Held) => self.status = Status::Released,
            (Event::PaymentRejected { payment, cause, .. }, _) => {
                let payments = self.history.get_or_insert_default();
                if let Some(index) = payments.parts.iter().position(|part| part.payment_ref == payment.payment_ref) {
                    let part = payments.parts.remove(index);
                    payments.received = payments.received.saturating_sub(part.amount.unwrap_or(0));
                }
                payments.rejected.push((payment.clone(), *cause));
            }
            (_, status) => {
                return Err(InvalidEvent(format!("reservation {} is already {}", self.hold.id, status.name())));
            }
        }
        Ok(())
    }

    pub fn expire(&self, now: Time) -> Vec<Event> {
        if self.status != Status::Held || now < self.due_at() {
            return Vec::new();
        }
        self.end_unpaid(Event::Expired { hold: self.hold.clone() }, RejectionCause::Expired)
    }

    pub fn extend(&self, until: Time, longest_seconds: u32, by: Text) -> Result<Option<Event>, Refusal> {
        let latest = self.created_at.plus_seconds(longest_seconds).max(self.expires_at);
        match self.status {
            Status::Held if until <= self.expires_at => Ok(None),
            Status::Held if self.extensions >= MAX_EXTENSIONS => Err(Refusal::HoldLimit { latest: self.expires_at }),
            Status::Held if until > latest => Err(Refusal::HoldLimit { latest }),
            Status::Held => Ok(Some(Event::Extended { hold: self.hold.clone(), expires_at: until, by })),
            _ => Err(Refusal::HoldEnded),
        }
    }

    pub fn release(&self, why: Attribution) -> Result<Vec<Event>, Refusal> {
        match self.status {
            Status::Held => {
                Ok(self.end_unpaid(Event::Released { hold: self.hold.clone(), why }, RejectionCause::Released))
            }
            Status::Released | Status::Expired => Ok(Vec::new()),
            Status::Confirmed | Status::Refunded => Err(Refusal::AlreadyConfirmed),
        }
    }
}
