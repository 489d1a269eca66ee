//! What a sale remembers. Only applying an event changes it, so a replay of the log rebuilds it exactly.

pub mod access_codes;
pub mod activity;
pub mod buyers;
pub mod change_keys;
mod chunks;
pub mod identities;
mod positions;
pub mod replay;
pub mod reservation;
pub mod unit_codes;
