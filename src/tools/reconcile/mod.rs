//! Compares a payment provider's file with the orders of some activities. It only reads, and it reports no findings
//! until it has understood the whole file.

pub mod amount;
pub mod columns;
pub mod compare;
pub mod erased;
mod footer;
mod guess;
mod layouts;
mod meaning;
pub mod records;
pub mod statement;
mod totals;
pub mod verdict;
