//! Doorbuster, an event-sourced flash-sale engine. Its interfaces are HTTP and the command line;
//! the library exports only the command line's entry point.

mod actors;
mod admission;
mod audit;
mod cli;
mod domain;
mod embedded;
mod events;
mod http;
mod metrics;
mod node;
mod projections;
mod redis;
mod service;
#[cfg(test)]
mod simulation;
mod webhooks;

pub use cli::run;
