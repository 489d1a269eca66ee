//! Doorbuster, an event-sourced flash-sale engine. Its interfaces are HTTP and the command line;
//! the library exports only the command line's entry point.

mod cli;
mod local;

pub use cli::run;
mod domain;
