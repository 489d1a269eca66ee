//! Compares a stream's stored tree and checkpoint with the tree that its events make.

use std::collections::HashMap;

use sqlx::PgConnection;

use super::{Findings, Source};
use crate::domain::Seq;
use crate::events::{LogError, Record, Stream};
use crate::proofs::{Checkpoint, Frontier, Stored, TreeHash, Trees};

pub(super) struct TreeCheck {
    stored: Stored,
    subtrees: HashMap<u64, TreeHash>,
    frontier: Frontier,
}

impl TreeCheck {
    /// `None` if nothing has been signed.
    pub async fn read(db: &mut PgConnection, stream: &Stream) -> Result<Option<Self>, LogError> {
        let Some(stored) = Trees::checkpoint_on(db, stream).await? else { return Ok(None) };
        Ok(Some(Self { stored, subtrees: Trees::subtrees_on(db, stream, None).await?, frontier: Frontier::default() }))
    }

    pub fn follow(&mut self, record: &Record, findings: &mut Findings) {
        if record.seq > self.stored.size {
            return;
        }
        let mut differs = |what| findings.add(Source::Projections, record.seq, what);
        self.frontier.push(&record.hash, |subtree| {
            if self.subtrees.get(&subtree.position) != Some(&subtree.hash) {
                differs("the stored Merkle tree lacks a subtree that ends here, or has another hash for it");
            }
        });
        if record.seq == self.stored.size {
            let signed = Checkpoint::unverified(&self.stored.note).ok().map(|signed| (signed.size, signed.root));
            if signed != Some((record.seq, self.frontier.root())) || self.stored.last_hash != record.hash {
                differs("the signed checkpoint is of other events than the log has");
            }
        }
    }

    pub fn end(&self, head: Seq, findings: &mut Findings) {
        if self.stored.size > head {
            let difference = format!("the signed checkpoint is ahead of the log, which is at seq {head}");
            findings.add(Source::Projections, self.stored.size, difference);
        }
    }
}
