//! The sale's vocabulary: ids, terms, commands, events and refusals. They are plain values that check themselves.

pub mod command;
pub mod details;
pub mod event;
#[cfg(test)]
pub mod examples;
pub mod ids;
pub mod refusal;
pub mod schedule;
pub mod terms;
pub mod time;
