//! Decides how much work a node takes on.

pub mod load;
