//! The reasons for which a request is refused. A refusal is a value: it changes nothing and is not logged.

use std::fmt::Display;
use std::ops::RangeInclusive;

use crate::domain::{ItemId, Money, PhaseId, QuotaId, Reservation, Text, Time, Units};

/// If several refusals apply to a reservation, the one that is listed first here is given.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(test, derive(strum::IntoStaticStr), strum(serialize_all = "snake_case"))]
pub enum Refusal {
    Invalid(Invalid),
    NoSuchReservation,
    NoSuchEntry,
    KeyReused,
    CodeInvalid,
    /// Every use of the access code is taken.
    CodeUsed,
    NotOpen {
        /// `None` after the last phase.
        opens_at: Option<Time>,
    },
    Paused,
    Halted,
    Closed,
    Blocked,
    WrongTier,
    /// The phase is for other tiers. A later one that admits the buyer starts at `next_at`.
    WrongTierForPhase {
        next_at: Option<Time>,
    },
    /// The activity limits this kind of identity, and the request has none.
    NoIdentity(Text),
    ChallengeRequired,
    OffSale {
        item: ItemId,
    },
    /// The activity is a draw, or somebody is waiting in the queue for one of the items.
    EntryRequired,
    PriceChanged {
        item: ItemId,
        price: Money,
    },
    /// The buyer's segment fills in `reservations`.
    LimitReached {
        limit: Units,
        scope: Scope,
        reservations: Vec<Reservation>,
    },
    Short {
        item: ItemId,
        shortage: Shortage,
        /// Set if it is this quota that is short, and not the item's own stock.
        quota: Option<QuotaId>,
    },
    NoQueue,
    QueueFull(QueueLimit),
    /// The buyer has another waiting entry: in a draw, or for one of the same items.
    AlreadyEntered,
    AlreadyServed,
    AlreadyConfirmed,
    /// Another reservation has the `payment_ref`.
    PaymentReused,
    /// The hold is not confirmed. `may_be_later` is true unless it was released.
    NotConfirmed {
        may_be_later: bool,
    },
    /// A refund names a payment that has not been reported for the reservation, or not yet.
    NoSuchPayment,
    OverRefund {
        left: Money,
    },
    HoldEnded,
    /// A hold with a part payment cannot change.
    PartPaid,
    HoldLimit {
        latest: Time,
    },
    /// An edit was made from terms that are no longer in force, or has not taken its full effect yet.
    EditedMeanwhile,
}

/// Which of the queue's limits an entry would pass, and how high it is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum QueueLimit {
    EntriesOfBuyer(usize),
    WaitingEntries(usize),
    DifferentBaskets(usize),
}

/// What a limit is on.
#[derive(Clone, Debug, PartialEq)]
pub enum Scope {
    Buyer,
    Item(ItemId),
    Identity(Text),
    Phase(PhaseId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shortage {
    /// Some units are available, but too few.
    NotEnough,
    /// None is available, but holds may come back.
    AllHeld,
    SoldOut,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{field}: {problem}")]
pub struct Invalid {
    pub field: String,
    pub problem: String,
}

impl Invalid {
    pub fn new(field: impl Display, problem: impl Display) -> Self {
        Self { field: field.to_string(), problem: problem.to_string() }
    }
}

impl From<Invalid> for Refusal {
    fn from(invalid: Invalid) -> Self {
        Self::Invalid(invalid)
    }
}

pub fn within<T>(field: impl Display, value: T, range: RangeInclusive<T>) -> Result<(), Invalid>
where
    T: Display + PartialOrd,
{
    if range.contains(&value) {
        return Ok(());
    }
    Err(Invalid::new(field, format!("must be from {} to {}, not {value}", range.start(), range.end())))
}
