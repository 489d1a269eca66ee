//! The rules of a sale, with no clock, I/O, async or randomness: time and ids are passed in.
//! There are two states, [`Activity`] and [`Buyers`], and events are the only thing that changes them.

mod activity;
mod buyers;
mod change;
mod change_keys;
mod command;
mod event;
#[cfg(test)]
mod examples;
mod halt;
mod identities;
mod ids;
pub mod journal;
pub mod line;
mod payment;
mod refund;
mod refusal;
mod replay;
mod reservation;
mod rules;
pub mod segment;
#[cfg(test)]
mod simulation;
mod terms;
mod time;

pub use activity::{Activity, Broken, Counts, Mark, Snapshot};
pub use buyers::{Buyers, Taken};
pub use change::{Applied, Change, ChangeRequest, Why};
pub use change_keys::{ChangeKey, Keyed};
pub use command::{Answer, Command, Holds, Outcome, Proof, Request, Target, Want};
pub use event::{Event, Hold, Line};
pub use halt::{Deadlines, Halt, Renewal};
pub use identities::Identity;
pub use ids::{ActivityId, BuyerId, EntryId, Home, ItemId, ReservationId, Text};
pub use payment::{Payment, Rejection};
pub use refund::{Refund, RefundRequest};
pub use refusal::{Invalid, LineLimit, Refusal, Scope, Shortage};
pub use replay::Replay;
pub use reservation::{Reservation, Status};
pub use rules::{Phase, Rules, State};
pub use terms::{Item, MAX_HOLD_SECONDS, MAX_IDENTITIES, MAX_SEGMENTS, Rate, RateLimits, Terms};
pub use time::Time;

/// A number of units of an item.
pub type Units = u64;

/// An amount in the currency's minor unit.
pub type Money = u64;

/// An event's place in its stream, counted from 1.
pub type Seq = u64;
