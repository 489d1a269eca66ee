//! The log in Postgres: one gapless, hash-chained stream of events for each activity.
//! Only a [`Writer`] appends, and only while its epoch is the stream's.

mod chain;
mod clock;
mod codec;
mod commits;
mod convert;
mod convert_entry;
mod convert_terms;
mod database;
mod deployment;
#[cfg(test)]
mod golden;
mod loads;
mod log;
mod members;
mod record;
mod search;
mod secrets;
pub mod stored;
mod upgrade;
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
pub use writer::{Parting, Writer};

use crate::domain::Seq;

#[derive(Debug, thiserror::Error)]
pub enum LogError {
    #[error("Postgres failed: {0}")]
    Database(#[from] sqlx::Error),
    #[error("Postgres did not answer in time")]
    Timeout,
    /// Of a statement that may have carried other streams' commits too.
    #[error(transparent)]
    Commit(std::sync::Arc<Self>),
    #[error("another load has taken the stream")]
    Fenced,
    #[error("the stream has been purged")]
    Purged,
    #[error(transparent)]
    Damaged(#[from] Damage),
}

/// A stored event that cannot be trusted or understood. It is never skipped.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("the log cannot be read at seq {seq}: {cause}")]
pub struct Damage {
    pub seq: Seq,
    pub cause: String,
}

impl Damage {
    pub fn at(seq: Seq, cause: impl ToString) -> Self {
        Self { seq, cause: cause.to_string() }
    }
}
