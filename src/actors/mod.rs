//! The actors that carry out the domain's steps: a registry, and for each activity a supervisor, its segments and
//! its journal. Any failure has one remedy: throw that activity's actors away, raise the epoch, and replay.

mod halting;
mod journal;
mod live;
mod registry;
mod segment;
mod supervisor;
#[cfg(test)]
mod tests;
mod view;

pub use halting::{Evidence, Recollect};
pub use live::{Live, Reply, Unanswered, Unavailable, Watcher};
pub use registry::Registry;
