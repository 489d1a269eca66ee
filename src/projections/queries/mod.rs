//! The read-only queries that analysts and admins run on a sale.

mod entries;
mod funnel;
pub mod orders;
pub mod report;
mod sell_out;
pub mod subjects;
