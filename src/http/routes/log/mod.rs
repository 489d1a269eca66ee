//! The routes that read or check an activity's log.

pub mod audits;
pub mod events;
pub mod export;
pub mod follow;
pub mod history;
