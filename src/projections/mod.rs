//! Read models in Postgres, folded from the log. They share one cursor for each stream, which moves in the same
//! transaction as their rows: no event is skipped or applied twice, and the tables always agree with each other.

mod queries;
mod rebuild;
mod runner;
mod tables;

pub use self::tables::erasure::{erase_rows, lock_rows};
pub use queries::orders::{Order, OrderFilter, Position};
pub use queries::report::Report;
pub use queries::subjects::Subject;
pub use runner::Projections;
