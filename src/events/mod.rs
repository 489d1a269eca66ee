//! The log in Postgres: one gapless, hash-chained stream of events for each activity.
//! Only a [`Writer`] appends, and only while its epoch is the stream's.

mod address;
mod backoff;
mod cause;
mod chain;
mod clock;
mod commits;
mod connector;
mod database;
mod deployment;
mod health;
mod loads;
mod log;
mod members;
mod pool;
mod reaper;
mod record;
pub mod schema;
mod search;
mod secrets;
mod startup;
mod warnings;
mod writer;

pub use chain::{Chain, Hash};
pub use clock::now;
pub use database::Database;
pub use deployment::{Deployment, Origin};
pub use loads::{HaltPoint, LastLoad};
pub use log::{Head, Log, Stream};
pub use members::Member;
pub use record::{Record, RecordJson};
pub use search::{Filter, Found};
pub use writer::{ReleaseMode, Writer};

use crate::domain::Seq;

#[derive(Debug, thiserror::Error)]
pub enum LogError {
    #[error("Postgres failed: {}", cause::of_sqlx(.0))]
    Database(#[from] sqlx::Error),
    #[error("Postgres did not answer in time")]
    Timeout,
    #[error("Postgres warned, so the outcome is unknown: {0}")]
    Warned(String),
    #[error("Postgres is waiting for a synchronous standby, and none confirms its commits")]
    NoStandby,
    /// Of a statement that may have carried other streams' commits too.
    #[error(transparent)]
    Commit(std::sync::Arc<Self>),
    #[error("another load has taken the stream")]
    Fenced,
    #[error("the stream has been purged")]
    Purged,
    #[error(transparent)]
    Damaged(#[from] Corruption),
}

/// A stored event that cannot be trusted or understood. It is never skipped.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("the log cannot be read at seq {seq}: {cause}")]
pub struct Corruption {
    pub seq: Seq,
    pub cause: String,
}

impl Corruption {
    pub fn at(seq: Seq, cause: impl ToString) -> Self {
        Self { seq, cause: cause.to_string() }
    }
}
