//! Reading, replaying and auditing a sale.

mod auditing;
mod finance;
pub mod log;
mod mirror;
mod orders;
mod reads;
pub mod replay;
pub mod reporting;
mod runs;
mod sales;
mod transfers;
mod watching;
mod why_not;
