//! Doorbuster, an event-sourced flash-sale engine. Its interfaces are HTTP and the command line;
//! the library exports only the command line's entry point.

mod actors;
mod api;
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
#[cfg(test)]
mod simulation;
mod tools;
mod webhooks;

pub use cli::run;
