//! The use cases, with no HTTP types. A caller has been authenticated, and its input parsed, before it gets here.

mod activities;
pub mod attributes;
mod catalogue;
mod changes;
pub mod history;
mod maintenance;
pub mod pay;
mod proof;
pub mod reserve;
mod secrets;
pub mod timeline;

pub use self::activities::Activities;
pub use self::catalogue::Catalogue;
pub use self::changes::Changes;
pub use self::maintenance::Maintenance;
pub use self::secrets::Secrets;
use crate::domain::ActivityId;

/// Whether this node handled a request, or must forward it.
pub enum Outcome<T> {
    Handled(T),
    Forward(Forward),
}

/// Another node owns the activity, or is about to. This node has changed nothing.
#[derive(Clone, Debug)]
pub struct Forward {
    pub activity: ActivityId,
    /// Whether the request has been charged to its rate limits, if it has any. It must not be sent on before that.
    pub rate_limits_applied: bool,
}
