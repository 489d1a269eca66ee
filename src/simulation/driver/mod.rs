//! Makes up a workload from a seed, and runs the production steps under it, with faults.

pub mod admin;
pub mod call;
pub mod clock;
pub mod dice;
pub mod node;
pub mod offer;
pub mod scenario;
pub mod scheduler;
pub mod workload;
