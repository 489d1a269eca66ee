//! Several nodes, and what stands around them.

mod links;
mod nginx;
mod nodes;
mod operations;
mod topologies;
