//! What can happen in an activity. An event about a reservation carries the whole [`Hold`], so it can be read alone.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{BuyerId, ItemId, Money, Payment, Rejection, ReservationId, Terms, Text, Time, Units};

/// `by` is who caused the event: the name of their key, or else `buyer`, `shop` or `admin`.
#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    Created { terms: Arc<Terms>, stock: Vec<Units>, by: Text },
    Reserved { hold: Hold, key: Option<Text>, decided_at: Time, expires_at: Time, by: Text },
    Confirmed { hold: Hold, payment: Payment },
    Expired { hold: Hold },
    Released { hold: Hold, by: Text, reason: Option<Text> },
    PaymentRejected { hold: Hold, payment: Payment, cause: Rejection },
}

/// The part of a reservation that never changes.
#[derive(Clone, Debug, PartialEq)]
pub struct Hold {
    pub id: ReservationId,
    pub buyer: BuyerId,
    pub lines: Lines,
}

pub type Lines = SmallVec<[Line; 1]>;

#[derive(Clone, Debug, PartialEq)]
pub struct Line {
    pub item: ItemId,
    pub quantity: Units,
    /// Of one unit, fixed when the hold is made.
    pub price: Money,
}

impl Event {
    /// The reservation that this event is about, if any.
    pub fn hold(&self) -> Option<&Hold> {
        match self {
            Self::Created { .. } => None,
            Self::Reserved { hold, .. }
            | Self::Confirmed { hold, .. }
            | Self::Expired { hold }
            | Self::Released { hold, .. }
            | Self::PaymentRejected { hold, .. } => Some(hold),
        }
    }
}

impl Hold {
    pub fn total(&self) -> Money {
        self.lines.iter().map(|line| line.quantity * line.price).sum()
    }
}
