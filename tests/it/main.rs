//! Black-box tests: the real binary on real Postgres and Redis, seen through HTTP, SQL and Redis alone.
//! One file for each topic; `support` starts the services.

mod support;

mod activities;
mod activity_commands;
mod auditing;
mod backup;
mod bad_input;
mod block_lists;
mod callers;
mod challenges;
mod commands;
mod cors;
mod demo;
mod durability;
mod editing;
mod examples;
mod halting;
mod holds;
mod late_payments;
mod layering;
mod limits;
mod live_changes;
mod log;
mod mirror;
mod nginx;
mod nodes;
mod operations;
mod orders;
mod overload;
mod private_stack;
mod rate_limits;
mod reads;
mod reconciling;
mod refunds;
mod refusals;
mod replay;
mod reporting;
mod retries;
mod scalpers;
mod shop;
mod stock;
mod tokens;
mod transfers;
mod webhooks;
mod window;
