//! What can happen in an activity. An event about a reservation carries the whole [`Hold`], so it can be read alone.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{BuyerId, Identity, ItemId, Money, Payment, Rejection, ReservationId, Terms, Text, Time, Units, Why};

/// `by` is who caused the event, as in [`Why`].
#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    Created {
        terms: Arc<Terms>,
        stock: Vec<Units>,
        by: Text,
    },
    /// Holds all of the terms, and each item's stock at that moment.
    Edited {
        terms: Arc<Terms>,
        stock: Vec<Units>,
        why: Why,
    },
    Blocked {
        buyers: Vec<BuyerId>,
        why: Why,
    },
    Unblocked {
        buyers: Vec<BuyerId>,
        why: Why,
    },
    /// `proof` is the nonce of the challenge that was spent on it.
    Reserved {
        hold: Hold,
        key: Option<Text>,
        decided_at: Time,
        expires_at: Time,
        by: Text,
        identities: Vec<Identity>,
        proof: Option<[u8; 16]>,
    },
    Confirmed {
        hold: Hold,
        payment: Payment,
    },
    Expired {
        hold: Hold,
    },
    Released {
        hold: Hold,
        why: Why,
    },
    PaymentRejected {
        hold: Hold,
        payment: Payment,
        cause: Rejection,
    },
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
            Self::Created { .. } | Self::Edited { .. } | Self::Blocked { .. } | Self::Unblocked { .. } => None,
            Self::Reserved { hold, .. }
            | Self::Confirmed { hold, .. }
            | Self::Expired { hold }
            | Self::Released { hold, .. }
            | Self::PaymentRejected { hold, .. } => Some(hold),
        }
    }
}

impl Hold {
    pub fn units(&self) -> Units {
        self.lines.iter().map(|line| line.quantity).sum()
    }

    pub fn total(&self) -> Money {
        self.lines.iter().map(|line| line.quantity * line.price).sum()
    }
}
