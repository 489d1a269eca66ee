//! Judges a run against a model that shares no rules with the engine.

pub mod check;
pub mod model;
pub mod queue_model;
pub mod queue_rules;
pub mod rules;
