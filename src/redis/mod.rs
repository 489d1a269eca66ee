//! Redis: a copy of each activity's counts and state, for other nodes and edge proxies to read, and the token
//! buckets that nodes share.
//! Redis never grants or refuses a unit, so with it slow, empty or gone the sale goes on.

mod address;
mod connection;
mod marks;
mod pace;
mod spending;
mod status;
mod version;

pub use connection::Redis;
pub use marks::{NoAnswer, SharedMark};
pub use spending::Spending;
pub use status::{Copy, Mirror, Mirrors, fields};
