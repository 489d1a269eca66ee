//! The rules of a sale, with no clock, I/O, async or randomness: time and ids are passed in.
//! There are two states, [`Activity`] and [`Buyers`], and events are the only thing that changes them.

mod carry_over;
mod change;
mod edit;
mod erasure;
mod halt;
mod inquiry;
pub mod model;
mod payment;
pub mod precheck;
pub mod pseudonym;
pub mod queue;
mod refund;
mod rules;
pub mod segment;
pub mod sequencer;
pub mod state;
mod stock;
mod swap;

pub use carry_over::{CarriedOver, Purchases};
pub use change::{Applied, Attribution, Change, ChangeRequest};
pub use erasure::{KeepReason, People};
pub use halt::{Deadlines, Halt, Renewal};
pub use inquiry::{Inquiry, admitted_tiers};
pub use model::command::{Answer, Command, CommandResult, Holds, Proof, Request, RequestedLine, SwapRequest, Target};
pub use model::details::{CodeHash, CodeRange, Details, Metadata, SharedDetails, check_metadata};
pub use model::event::{Event, Hold, OrderLine};
pub use model::ids::{ActivityId, BuyerId, BuyerShard, EntryId, ItemId, PhaseId, QuotaId, ReservationId, Text};
pub use model::refusal::{Invalid, QueueLimit, Refusal, Scope, Shortage};
pub use model::schedule::Phase;
pub use model::terms::{
    CodeSource, Item, MAX_HOLD_SECONDS, MAX_IDENTITIES, MAX_SEGMENTS, Quota, Rate, RateLimits, Terms,
};
pub use model::time::Time;
pub use payment::{Payment, RejectionCause};
pub use pseudonym::ActivityKey;
pub use refund::{Refund, RefundRequest};
pub use rules::{Mode, Rules, State};
pub use state::activity::{Activity, Counts, HighWaterMark, InvalidEvent, PublicStatus, SaleState};
pub use state::buyers::{Buyers, UnitsByItem};
pub use state::change_keys::{ChangeKey, Keyed};
pub use state::identities::Identity;
pub use state::replay::Replay;
pub use state::reservation::{Reservation, Status};

/// A number of units of an item.
pub type Units = u64;

/// An amount in the currency's minor unit.
pub type Money = u64;

/// An event's place in its stream, counted from 1.
pub type Seq = u64;
