//! What happens when a node, Postgres or a clock fails, or load passes a limit.

mod bounds;
mod clocks;
mod durability;
mod failovers;
pub mod halting;
mod overload;
pub mod restores;
mod unwell_postgres;
