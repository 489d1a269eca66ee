//! Doorbuster, an event-sourced flash-sale engine. Its interfaces are HTTP and the command line;
//! the library exports only the command line's entry point.

mod actors;
mod audit;
mod cli;
mod domain;
mod events;
mod http;
mod local;
mod metrics;
mod mirror;
mod node;
mod projections;
mod webhooks;

pub use cli::run;
