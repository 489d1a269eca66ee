//! Black-box tests: the real binary on real Postgres and Redis, seen through HTTP, SQL and Redis alone.
//! One file for each topic; `support` starts the services.

mod support;

mod cli;
mod cluster;
mod faults;
mod format_1;
mod layering;
mod manual;
mod privacy;
mod proofs;
mod reading;
mod rules;
mod security;
mod selling;
mod webhooks;
