//! Read models in Postgres, folded from the log. They share one cursor for each stream, which moves in the same
//! transaction as their rows: no event is skipped or applied twice, and the tables always agree with each other.

mod entries;
mod order_query;
mod orders;
mod page;
mod payments;
mod rebuild;
mod refunds;
mod report;
mod runner;
mod stock;

pub use order_query::{Order, OrderFilter, Position};
pub use report::Report;
pub use runner::Projections;
