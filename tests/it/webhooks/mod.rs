//! Telling the shop of events.

mod delivery;
mod suspension;
