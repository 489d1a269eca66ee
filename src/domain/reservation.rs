//! One reservation's life. A hold ends once; a payment ref gets one answer for good; asking again changes nothing.

use super::{Broken, Event, Hold, Payment, Refusal, Text, Time, Want, Why};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Held,
    Confirmed,
    Expired,
    Released,
}

impl Status {
    pub const ALL: &[Self] = &[Self::Held, Self::Confirmed, Self::Expired, Self::Released];

    pub fn name(self) -> &'static str {
        match self {
            Self::Held => "held",
            Self::Confirmed => "confirmed",
            Self::Expired => "expired",
            Self::Released => "released",
        }
    }
}

/// Why a payment bought nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rejection {
    Expired,
    Released,
    AlreadyPaid,
}

impl Rejection {
    pub const ALL: [Self; 3] = [Self::Expired, Self::Released, Self::AlreadyPaid];

    pub fn name(self) -> &'static str {
        match self {
            Self::Expired => "expired",
            Self::Released => "released",
            Self::AlreadyPaid => "already_paid",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Reservation {
    pub hold: Hold,
    pub key: Option<Text>,
    pub status: Status,
    pub created_at: Time,
    pub expires_at: Time,
    /// Boxed, since most reservations in a rush have none yet.
    payments: Option<Box<Payments>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Payments {
    accepted: Option<Payment>,
    rejected: Vec<(Payment, Rejection)>,
}

impl Reservation {
    pub(super) fn new(hold: Hold, key: Option<Text>, created_at: Time, expires_at: Time) -> Self {
        Self { hold, key, status: Status::Held, created_at, expires_at, payments: None }
    }

    pub fn payment(&self) -> Option<&Payment> {
        self.payments.as_ref()?.accepted.as_ref()
    }

    pub fn rejected_payments(&self) -> &[(Payment, Rejection)] {
        self.payments.as_ref().map_or(&[], |payments| &payments.rejected)
    }

    /// Whether its units count against its buyer's limits.
    pub fn is_live(&self) -> bool {
        matches!(self.status, Status::Held | Status::Confirmed)
    }

    /// Whether `wants` asks for the same units, in any order.
    pub(super) fn matches(&self, wants: &[Want]) -> bool {
        let lines = &self.hold.lines;
        let is_here = |want: &Want| lines.iter().any(|line| line.item == want.item && line.quantity == want.quantity);
        wants.len() == lines.len() && wants.iter().all(is_here)
    }

    pub(super) fn accepted(&self, payment_ref: &Text) -> bool {
        self.payment().is_some_and(|payment| payment.payment_ref == *payment_ref)
    }

    fn rejected(&self, payment_ref: &Text) -> bool {
        self.rejected_payments().iter().any(|(payment, _)| payment.payment_ref == *payment_ref)
    }

    pub(super) fn apply(&mut self, event: &Event) -> Result<(), Broken> {
        match (event, self.status) {
            (Event::Confirmed { payment, .. }, Status::Held) => {
                self.status = Status::Confirmed;
                self.payments.get_or_insert_default().accepted = Some(payment.clone());
            }
            (Event::Expired { .. }, Status::Held) => self.status = Status::Expired,
            (Event::Released { .. }, Status::Held) => self.status = Status::Released,
            (Event::PaymentRejected { payment, cause, .. }, _) => {
                self.payments.get_or_insert_default().rejected.push((payment.clone(), *cause));
            }
            (_, status) => return Err(Broken(format!("reservation {} is already {}", self.hold.id, status.name()))),
        }
        Ok(())
    }

    pub(super) fn expire(&self, now: Time) -> Option<Event> {
        (self.status == Status::Held && now >= self.expires_at).then(|| Event::Expired { hold: self.hold.clone() })
    }

    pub(super) fn confirm(&self, payment: Payment) -> Option<Event> {
        if self.accepted(&payment.payment_ref) || self.rejected(&payment.payment_ref) {
            return None;
        }
        let hold = self.hold.clone();
        let cause = match self.status {
            Status::Held => return Some(Event::Confirmed { hold, payment }),
            Status::Confirmed => Rejection::AlreadyPaid,
            Status::Expired => Rejection::Expired,
            Status::Released => Rejection::Released,
        };
        Some(Event::PaymentRejected { hold, payment, cause })
    }

    pub(super) fn release(&self, why: Why) -> Result<Option<Event>, Refusal> {
        match self.status {
            Status::Held => Ok(Some(Event::Released { hold: self.hold.clone(), why })),
            Status::Released | Status::Expired => Ok(None),
            Status::Confirmed => Err(Refusal::AlreadyConfirmed),
        }
    }
}
