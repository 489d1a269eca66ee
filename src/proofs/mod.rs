//! Each stream's Merkle tree, its signed checkpoints and its receipts, in the formats of transparency logs. The signing
//! key is never stored in Postgres, and no two different trees are signed under one origin.

mod checkpoint;
mod growth;
mod keys;
mod receipt;
mod store;
mod tree;

pub use tlog_tiles::Hash as TreeHash;

pub use self::checkpoint::{Checkpoint, Origin};
pub use self::growth::Growth;
pub use self::keys::{SigningKey, VerifierKey};
pub use self::receipt::{Receipt, VerifiedReceipt};
pub use self::store::{Stored, Trees};
pub use self::tree::{Frontier, Subtree, is_consistent};
