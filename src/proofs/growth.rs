//! Extends a stream's tree and signs it. It goes on from a stored checkpoint only if that has this key's signature, and
//! never signs a log that contradicts the stored checkpoint under that checkpoint's origin.

use super::{Checkpoint, Frontier, Origin, SigningKey, Stored, Subtree, Trees};
use crate::domain::Seq;
use crate::events::{Corruption, Hash, Head, LogError, Stream};

/// The most events that one step adds.
const PAGE: Seq = 16_384;

/// A tree that one load is building.
pub struct Growth<'a> {
    trees: &'a Trees,
    key: &'a SigningKey,
    taken: &'a Head,
    /// Where the log ended when it was loaded. Only a tree that has reached it is sure to include the latest halt.
    found: Seq,
    frontier: Frontier,
    origin_starts: Vec<Seq>,
    origin: Option<Origin>,
}

impl<'a> Growth<'a> {
    /// `taken` and `found` are those of a load that has judged the log sound, or has halted the activity.
    pub async fn resume(trees: &'a Trees, key: &'a SigningKey, taken: &'a Head, found: Seq) -> Result<Self, LogError> {
        let origin_starts = trees.log.origin_starts(&taken.stream).await?;
        let mut growth = Self { trees, key, taken, found, frontier: Frontier::default(), origin_starts, origin: None };
        if let Some(stored) = trees.checkpoint(&taken.stream).await? {
            growth.take_over(&stored).await?;
        }
        Ok(growth)
    }

    /// Starts from a stored checkpoint if it can be trusted. Otherwise the tree is built again from the first event.
    async fn take_over(&mut self, stored: &Stored) -> Result<(), LogError> {
        let stream = &self.taken.stream;
        if !self.trees.still_has(stream, stored).await? {
            let origin = self.origin_at(self.found).await?;
            if Checkpoint::unverified(&stored.note).is_ok_and(|signed| signed.origin == origin) {
                let cause =
                    "it is not the event that was signed, and no halt explains that; a rebuild begins a new origin";
                return Err(Corruption::at(stored.size, cause).into());
            }
            return self.trees.drop_checkpoint(stream, stored).await;
        }
        let Ok(signed) = Checkpoint::open(&stored.note, &self.key.verifier) else { return Ok(()) };
        match self.trees.frontier(stream, stored.size).await {
            Ok(frontier) if frontier.root() == signed.root => self.frontier = frontier,
            Ok(_) | Err(LogError::Damaged(_)) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    pub fn size(&self) -> Seq {
        self.frontier.size
    }

    /// Adds a page of the events up to `head`, which must be past the tree's size.
    pub async fn step(&mut self, head: Seq) -> Result<(), LogError> {
        let (frontier, subtrees, last_hash) = self.trees.next_page(&self.taken.stream, &self.frontier, head).await?;
        let size = frontier.size;
        let mut stored = None;
        if size >= self.found {
            let note = Checkpoint { origin: self.origin_at(size).await?, size, root: frontier.root() }.sign(self.key);
            stored =
                Some(Stored { size, last_hash: last_hash.into(), verifier_key: self.key.verifier.to_string(), note });
        }
        self.trees.save(&self.taken.stream, Some(self.taken.epoch), &subtrees, stored.as_ref()).await?;
        self.frontier = frontier;
        Ok(())
    }

    async fn origin_at(&mut self, size: Seq) -> Result<Origin, LogError> {
        let stream = &self.taken.stream;
        let start = self.origin_starts.iter().copied().rfind(|&start| start <= size).expect("seq 1 begins an origin");
        if let Some(origin) = self.origin.as_ref().filter(|origin| origin.seq == start) {
            return Ok(origin.clone());
        }
        let hash = self.trees.log.hashes(stream, start - 1, start).await?[0];
        Ok(self.origin.insert(Origin::new(&stream.activity, start, &hash)).clone())
    }
}

impl Trees {
    /// Returns the tree with a page of events added, the subtrees that they complete, and the last one's hash.
    async fn next_page(
        &self,
        stream: &Stream,
        frontier: &Frontier,
        head: Seq,
    ) -> Result<(Frontier, Vec<Subtree>, Hash), LogError> {
        let hashes = self.log.hashes(stream, frontier.size, head.min(frontier.size + PAGE)).await?;
        let mut frontier = frontier.clone();
        let mut subtrees = Vec::new();
        hashes.iter().for_each(|hash| frontier.push(hash, |subtree| subtrees.push(subtree)));
        Ok((frontier, subtrees, *hashes.last().expect("the head is past the tree")))
    }

    /// Computes the stored subtrees again. If the log contradicts the checkpoint, that is dropped and a new origin
    /// begins, so that signing can go on. The hash chain must have been verified.
    pub async fn rebuild(&self, stream: &Stream) -> Result<(), LogError> {
        let Some(stored) = self.checkpoint(stream).await? else { return Ok(()) };
        if !self.still_has(stream, &stored).await? {
            let head = self.log.head(&stream.activity).await?.ok_or(LogError::Purged)?;
            tracing::warn!(activity = %stream.activity, "the log contradicts this checkpoint: {:?}", stored.note);
            self.log.begin_origin(stream, head.seq).await?;
            return self.drop_checkpoint(stream, &stored).await;
        }
        let mut frontier = Frontier::default();
        while frontier.size < stored.size {
            let (grown, subtrees, _) = self.next_page(stream, &frontier, stored.size).await?;
            self.save(stream, None, &subtrees, None).await?;
            frontier = grown;
        }
        if !Checkpoint::unverified(&stored.note).is_ok_and(|signed| signed.root == frontier.root()) {
            self.drop_checkpoint(stream, &stored).await?;
        }
        Ok(())
    }
}
