//! What analysts and admins ask about a sale.

pub mod orders;
pub mod report;
