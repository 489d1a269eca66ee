//! What can happen in an activity. An event about a reservation carries the whole [`Hold`], so it can be read alone.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::domain::queue::{Entered, Turn, draw};
use crate::domain::{
    Attribution, BuyerId, EntryId, Halt, Identity, ItemId, Keyed, Money, Payment, Phase, Refund, RejectionCause,
    Renewal, ReservationId, Terms, Text, Time, Units,
};

/// `by` is who caused the event, as in [`Attribution`].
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
        why: Attribution,
        keyed: Option<Keyed>,
    },
    /// Paused, resumed or closed. A closed activity stays closed, also when a resume ends its halt.
    Switched {
        phase: Phase,
        why: Attribution,
        keyed: Option<Keyed>,
        ends_halt: Option<Renewal>,
    },
    /// Keeps the key of an admin's request that has no event of its own: it changed nothing, or it releases holds.
    ChangeRequested {
        action: Text,
        why: Attribution,
        keyed: Keyed,
    },
    /// The request with this key has released all the holds that it was for.
    HoldsReleased {
        key: Text,
        count: u64,
        by: Text,
    },
    Halted(Halt),
    StockAdjusted {
        item: ItemId,
        change: i64,
        key: Text,
        why: Attribution,
    },
    Blocked {
        buyers: Vec<BuyerId>,
        why: Attribution,
        keyed: Option<Keyed>,
    },
    Unblocked {
        buyers: Vec<BuyerId>,
        why: Attribution,
        keyed: Option<Keyed>,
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
    /// `paid` is the sum of the part payments so far, which is less than is `due`.
    PartPaid {
        hold: Hold,
        payment: Payment,
        paid: Money,
        due: Money,
    },
    /// An instant checkout has no payment. `received` includes the part payments.
    Confirmed {
        hold: Hold,
        payment: Option<Payment>,
        received: Money,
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
        why: Attribution,
    },
    PaymentRejected {
        hold: Hold,
        payment: Payment,
        cause: RejectionCause,
    },
    /// The hold has only the lines that are refunded. With `ends_order`, they are the last.
    Refunded {
        hold: Hold,
        refund: Refund,
        ends_order: bool,
        why: Attribution,
    },
    Entered(Entered),
    /// An entry was withdrawn by its buyer, or by the queue because its buyer could not reserve when their turn came.
    Withdrawn {
        id: EntryId,
        buyer: BuyerId,
        why: Attribution,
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
    pub lines: OrderLines,
}

pub type OrderLines = SmallVec<[OrderLine; 1]>;

#[derive(Clone, Debug, PartialEq)]
pub struct OrderLine {
    pub item: ItemId,
    pub quantity: Units,
    /// The price of one unit, fixed when the hold is made.
    pub price: Money,
}

impl Event {
    /// The reservation that this event is about, if any.
    pub fn hold(&self) -> Option<&Hold> {
        match self {
            Self::Created { .. }
            | Self::Edited { .. }
            | Self::Switched { .. }
            | Self::ChangeRequested { .. }
            | Self::HoldsReleased { .. }
            | Self::Halted(_)
            | Self::Entered(_)
            | Self::Withdrawn { .. }
            | Self::Sealed { .. }
            | Self::Drawn { .. }
            | Self::StockAdjusted { .. }
            | Self::Blocked { .. }
            | Self::Unblocked { .. } => None,
            Self::Reserved { hold, .. }
            | Self::PartPaid { hold, .. }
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

    /// The payment that this event reports, if any.
    pub fn payment(&self) -> Option<&Payment> {
        match self {
            Self::PartPaid { payment, .. } | Self::PaymentRejected { payment, .. } => Some(payment),
            Self::Confirmed { payment, .. } => payment.as_ref(),
            _ => None,
        }
    }

    /// The signs with which the units of its hold are added to stock, held and sold.
    pub fn signs(&self) -> [i64; 3] {
        match self {
            Self::Reserved { .. } | Self::Reinstated { .. } => [0, 1, 0],
            Self::Confirmed { .. } => [0, -1, 1],
            Self::Expired { .. } | Self::Released { .. } => [0, -1, 0],
            Self::Refunded { refund, .. } => [if refund.restock { 0 } else { -1 }, 0, -1],
            _ => [0; 3],
        }
    }

    /// The sign with which the units of the event's hold count against limits.
    pub fn takes(&self) -> i64 {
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
