//! What can happen in an activity. An event about a reservation carries the whole [`Hold`], so it can be read alone.

use std::sync::Arc;

use smallvec::SmallVec;

use super::line::{Entered, Turn, draw};
use super::{BuyerId, Identity, ItemId, Money, Payment, Phase, Refund, Rejection, ReservationId, Terms, Text, Time};
use super::{EntryId, Seq, Units, Why};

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
    /// Paused, resumed or closed.
    Switched {
        phase: Phase,
        why: Why,
    },
    /// The database was found behind `acknowledged`, a seq that had been committed. It begins a new era.
    Halted {
        acknowledged: Seq,
        era: u32,
    },
    StockAdjusted {
        item: ItemId,
        change: i64,
        key: Text,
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
        grace_seconds: u32,
        by: Text,
        identities: Vec<Identity>,
        proof: Option<[u8; 16]>,
        turn: Option<Turn>,
    },
    /// An instant checkout has no payment.
    Confirmed {
        hold: Hold,
        payment: Option<Payment>,
    },
    Extended {
        hold: Hold,
        expires_at: Time,
        by: Text,
    },
    /// An expired hold has its units again. `Confirmed` follows at once.
    Reinstated {
        hold: Hold,
        decided_at: Time,
        by: Text,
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
    /// The hold has only the lines that are refunded. With `ends_order`, they are the last.
    Refunded {
        hold: Hold,
        refund: Refund,
        ends_order: bool,
        why: Why,
    },
    Entered(Entered),
    /// By its buyer, or by the line when its turn came and its buyer could not have reserved.
    Withdrawn {
        id: EntryId,
        buyer: BuyerId,
        why: Why,
    },
    /// The entries that are waiting now are those of the draw.
    Sealed {
        entries: u32,
        digest: draw::Hash,
    },
    Drawn {
        secret: draw::Hash,
        randomness: Option<Text>,
        seed: draw::Hash,
        by: Text,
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
            Self::Created { .. }
            | Self::Edited { .. }
            | Self::Switched { .. }
            | Self::Halted { .. }
            | Self::Entered(_)
            | Self::Withdrawn { .. }
            | Self::Sealed { .. }
            | Self::Drawn { .. }
            | Self::StockAdjusted { .. }
            | Self::Blocked { .. }
            | Self::Unblocked { .. } => None,
            Self::Reserved { hold, .. }
            | Self::Confirmed { hold, .. }
            | Self::Expired { hold }
            | Self::Released { hold, .. }
            | Self::Extended { hold, .. }
            | Self::Reinstated { hold, .. }
            | Self::PaymentRejected { hold, .. }
            | Self::Refunded { hold, .. } => Some(hold),
        }
    }

    /// The one buyer that this event is about, if any.
    pub fn buyer(&self) -> Option<&BuyerId> {
        match self {
            Self::Entered(Entered { buyer, .. }) | Self::Withdrawn { buyer, .. } => Some(buyer),
            _ => self.hold().map(|hold| &hold.buyer),
        }
    }

    /// The signs with which the units of its hold are added to stock, held and sold.
    pub(super) fn signs(&self) -> [i64; 3] {
        match self {
            Self::Reserved { .. } | Self::Reinstated { .. } => [0, 1, 0],
            Self::Confirmed { .. } => [0, -1, 1],
            Self::Expired { .. } | Self::Released { .. } => [0, -1, 0],
            Self::Refunded { refund, .. } => [if refund.restock { 0 } else { -1 }, 0, -1],
            _ => [0; 3],
        }
    }

    /// The sign with which those units count against limits.
    pub(super) fn takes(&self) -> i64 {
        let [_, held, sold] = self.signs();
        held + sold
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
