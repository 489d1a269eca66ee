//! The right edge of an RFC 6962 tree, which is all that is needed to add to the tree and to compute its root.

use tlog_tiles::{EMPTY_HASH, node_hash, record_hash, stored_hash_index};

use super::TreeHash;
use crate::domain::Seq;
use crate::events::Hash;

/// Subtrees of this height and above are stored, which takes one row for every 128 events.
pub(super) const STORED_LEVEL: u8 = 8;

/// The root of a complete subtree that is large enough to be stored.
pub struct Subtree {
    pub position: u64,
    pub hash: TreeHash,
}

#[derive(Clone, Default)]
pub struct Frontier {
    pub(super) size: Seq,
    /// The roots of the complete subtrees that make up the tree, largest first. There is one for each bit of `size`.
    pub(super) roots: Vec<TreeHash>,
}

impl Frontier {
    /// The root of the tree over some events' hashes.
    pub fn root_of(hashes: &[Hash]) -> TreeHash {
        let mut frontier = Self::default();
        hashes.iter().for_each(|hash| frontier.push(hash, drop));
        frontier.root()
    }

    /// Adds an event's hash, and reports each subtree to be stored that it completes.
    pub fn push(&mut self, hash: &Hash, mut completed: impl FnMut(Subtree)) {
        let mut hash = record_hash(hash);
        for level in 1..=self.size.trailing_ones() as u8 {
            hash = node_hash(self.roots.pop().expect("there is a root for each bit of the size"), hash);
            if level >= STORED_LEVEL {
                completed(Subtree { position: stored_hash_index(level, self.size >> level), hash });
            }
        }
        self.roots.push(hash);
        self.size += 1;
    }

    pub fn root(&self) -> TreeHash {
        self.roots.iter().copied().rev().reduce(|right, left| node_hash(left, right)).unwrap_or(EMPTY_HASH)
    }
}

/// Whether `proof` shows that the older tree is the beginning of the newer one. Each is given as its size and root.
pub fn is_consistent(older: (Seq, TreeHash), newer: (Seq, TreeHash), proof: Vec<TreeHash>) -> bool {
    tlog_tiles::check_tree(&proof, newer.0, newer.1, older.0, older.1).is_ok()
}
