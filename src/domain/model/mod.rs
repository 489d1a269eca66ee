//! The sale's vocabulary: ids, terms, commands, events and refusals. These are plain values with no behaviour but checks.

pub mod command;
pub mod event;
#[cfg(test)]
pub mod examples;
pub mod ids;
pub mod refusal;
pub mod terms;
pub mod time;
