//! Doorbuster, an event-sourced flash-sale engine. Its interfaces are HTTP and the command line;
//! the library exports only the command line's entry point.

mod actors;
mod admission;
mod api;
mod audit;
mod cli;
mod cluster;
mod codes;
mod db;
mod domain;
mod embedded;
mod events;
mod failure;
mod followers;
mod http;
mod metrics;
mod node;
mod offload;
mod projections;
mod proofs;
mod reconcile;
mod redis;
mod service;
mod sheet;
#[cfg(test)]
mod simulation;
mod timing;
mod tools;
mod webhooks;

pub use cli::run;
