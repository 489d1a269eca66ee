//! What can happen in an activity. An event about a reservation carries the whole [`Hold`], so it can be read alone.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::domain::queue::{Entered, Turn, draw};
use crate::domain::{
    Attribution, BuyerId, CarriedOver, CodeHash, EntryId, Halt, Identity, ItemId, Keyed, Mode, Money, Payment, PhaseId,
    Refund, RejectionCause, Renewal, ReservationId, SharedDetails, Terms, Text, Time, Units,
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
        mode: Mode,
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
    /// The next phase of the terms begins. `add_stock` includes the units of codes that were imported for it.
    PhaseBegan {
        phase: PhaseId,
        add_stock: Vec<(ItemId, Units)>,
        prices: Vec<(ItemId, Money)>,
    },
    /// An item has `count` more imported codes, and as many units: now, or when `phase` begins if it has not yet.
    CodesAdded {
        item: ItemId,
        count: Units,
        phase: Option<PhaseId>,
        why: Attribution,
    },
    AccessCodesAdded {
        hashes: Vec<CodeHash>,
        uses: u32,
        tier: Text,
        why: Attribution,
    },
    CarriedOver(CarriedOver),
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
        /// The buyer's address, and the identities that no limit needs. No rule reads them, and no state keeps them.
        traits: Vec<Identity>,
        proof: Option<[u8; 16]>,
        turn: Option<Turn>,
    },
    /// The hold has its new lines, and had those of `from` before.
    Changed {
        hold: Hold,
        from: Vec<OrderLine>,
        key: Option<Text>,
        decided_at: Time,
        by: Text,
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
    /// The personal parts of this many people were erased. An erasure on request names its one person's pseudonym.
    Erased {
        pseudonym: Option<BuyerId>,
        people: u64,
        by: Text,
    },
}

/// What a reservation is for. Only `Changed` alters its lines, and only `Confirmed` its details.
#[derive(Clone, Debug, PartialEq)]
pub struct Hold {
    pub id: ReservationId,
    pub buyer: BuyerId,
    pub lines: OrderLines,
    pub details: SharedDetails,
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
            | Self::Erased { .. }
            | Self::StockAdjusted { .. }
            | Self::PhaseBegan { .. }
            | Self::CodesAdded { .. }
            | Self::AccessCodesAdded { .. }
            | Self::CarriedOver(_)
            | Self::Blocked { .. }
            | Self::Unblocked { .. } => None,
            Self::Reserved { hold, .. }
            | Self::Changed { hold, .. }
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

    /// Everyone whom the event names, some of them more than once.
    pub fn people(&self) -> impl Iterator<Item = &BuyerId> {
        let (listed, carried) = match self {
            Self::Blocked { buyers, .. } | Self::Unblocked { buyers, .. } => (&buyers[..], None),
            Self::CarriedOver(carried) => (&[][..], Some(carried.people())),
            _ => (&[][..], None),
        };
        self.buyer().into_iter().chain(listed).chain(carried.into_iter().flatten())
    }

    /// The payment that this event reports, if any.
    pub fn payment(&self) -> Option<&Payment> {
        match self {
            Self::PartPaid { payment, .. } | Self::PaymentRejected { payment, .. } => Some(payment),
            Self::Confirmed { payment, .. } => payment.as_ref(),
            _ => None,
        }
    }

    /// The signs with which the units of its hold are added to stock, held and sold. They are all zero for a
    /// change, which only [`Self::moves`] can describe.
    pub fn signs(&self) -> [i64; 3] {
        match self {
            Self::Reserved { .. } | Self::Reinstated { .. } => [0, 1, 0],
            Self::Confirmed { .. } => [0, -1, 1],
            Self::Expired { .. } | Self::Released { .. } => [0, -1, 0],
            Self::Refunded { refund, .. } => [if refund.restock { 0 } else { -1 }, 0, -1],
            _ => [0; 3],
        }
    }

    /// Each order line that the event moves, with its [signs](Self::signs). A change gives back before it takes.
    pub fn moves(&self) -> impl Iterator<Item = (&OrderLine, [i64; 3])> {
        let (returned, signs) = match self {
            Self::Changed { from, .. } => (&from[..], [0, 1, 0]),
            _ => (&[][..], self.signs()),
        };
        let lines = self.hold().map_or(&[][..], |hold| &hold.lines);
        returned.iter().map(|line| (line, [0, -1, 0])).chain(lines.iter().map(move |line| (line, signs)))
    }

    /// How many more units of each item count against limits after the event.
    pub fn takings(&self) -> impl Iterator<Item = (&ItemId, i64)> {
        self.moves().map(|(line, [_, held, sold])| (&line.item, (held + sold) * line.quantity as i64))
    }

    pub fn units_taken(&self) -> i64 {
        self.takings().map(|(_, units)| units).sum()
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
