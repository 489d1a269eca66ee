//! The commands, and the private Postgres and Redis.

mod activity_commands;
mod backup;
mod commands;
mod demo;
mod examples;
mod private_stack;
mod reconciling;
mod rehearsing;
