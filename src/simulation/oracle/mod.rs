//! Judges a run against a model that shares no rules with the engine.

mod admin_rules;
mod admission;
pub mod check;
mod codes;
mod limits;
pub mod model;
mod money_rules;
pub mod order;
pub mod queue_model;
pub mod queue_rules;
pub mod rules;
mod schedule;
pub mod stock;
