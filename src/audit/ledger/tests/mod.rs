//! Events that the engine would never write, to show that the ledger finds each.

mod beacon;
mod forged;
mod money;
mod sales;
