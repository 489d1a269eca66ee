//! The commands, and the private Postgres and Redis.

mod activity_commands;
mod applying;
mod backup;
mod codes;
mod commands;
mod demo;
pub mod examples;
mod private_stack;
mod reconciling;
mod rehearsing;
mod sales;
mod verifying_draws;
mod verifying_receipts;

use crate::support::{Home, Stack};

/// A shell whose variables name the stack's node, as it runs now, and its admin key.
fn admin_shell(stack: &Stack) -> Home {
    let mut home = Home::new();
    home.set("DOORBUSTER_URL", &format!("http://{}", stack.node.address()));
    home.set("DOORBUSTER_KEY", &stack.node.keys.admin);
    home
}
