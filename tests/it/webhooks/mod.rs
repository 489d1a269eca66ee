//! Telling the shop of events.

mod checking;
mod delivery;
mod suspension;
