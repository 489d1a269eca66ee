//! Who may do what, and what bad input gets.

mod bad_input;
mod block_lists;
mod callers;
mod challenges;
mod cors;
mod rate_limits;
mod scalpers;
mod suspects;
mod tokens;
