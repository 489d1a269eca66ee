//! A receipt: one event and the proof that a checkpoint includes it, as a C2SP `tlog-proof`.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Error, Result, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use tlog_tiles::{check_record, node_hash, record_hash};

use super::{Checkpoint, TreeHash, VerifierKey};
use crate::domain::ActivityId;
use crate::events::{Chain, Hash, Record};

pub struct Receipt {
    extra: Vec<u8>,
    index: u64,
    path: Vec<TreeHash>,
    note: String,
}

/// An event that the holder of a key has signed a checkpoint over.
pub struct VerifiedReceipt {
    pub record: Record,
    pub checkpoint: Checkpoint,
    /// The root of the tree that ends with the event.
    pub own_root: TreeHash,
}

impl Receipt {
    pub const HEADER: &str = "c2sp.org/tlog-proof@v1";

    pub(super) fn new(
        activity: &ActivityId,
        previous: &Hash,
        record: &Record,
        path: Vec<TreeHash>,
        note: &str,
    ) -> Self {
        let event = Chain::input_of(activity, previous, record);
        let extra = [&(event.len() as u32).to_be_bytes(), &event[..], &record.personal].concat();
        Self { extra, index: record.seq - 1, path, note: note.to_owned() }
    }

    /// The receipt as a stranger may see it.
    pub fn public(mut self) -> Self {
        let personal = self.split_extra().map_or(0, |(_, personal)| personal.len());
        self.extra.truncate(self.extra.len() - personal);
        self
    }

    pub fn verify(&self, key: &VerifierKey) -> Result<VerifiedReceipt> {
        self.verify_under(Checkpoint::open(&self.note, key)?)
    }

    /// Checks everything but the signature.
    pub(super) fn verify_under(&self, checkpoint: Checkpoint) -> Result<VerifiedReceipt> {
        let (activity, record) = self.event().context("the receipt's `extra` line does not hold an event")?;
        let leaf = record_hash(&record.hash);
        let included = check_record(&self.path, checkpoint.size, checkpoint.root, self.index, leaf);
        ensure!(included.is_ok(), "the receipt's event is not in the signed log: the event or its proof was changed");
        ensure!(
            record.seq == self.index + 1 && activity == checkpoint.origin.activity,
            "the signed log has the event at another place than the event itself names"
        );
        record.data().map_err(|damage| anyhow!("the receipt's event cannot be read: {}", damage.cause))?;
        Ok(VerifiedReceipt { own_root: self.own_root(leaf, checkpoint.size), record, checkpoint })
    }

    /// Whether its event is about the reservation or the entry with this id.
    pub fn is_about(&self, id: uuid::Uuid) -> bool {
        self.event().is_some_and(|(_, record)| record.payload.starts_with(id.as_bytes()))
    }

    fn event(&self) -> Option<(ActivityId, Record)> {
        let (event, personal) = self.split_extra()?;
        let (activity, record) = Chain::record_of(event)?;
        Some((activity, Record { personal: personal.to_vec().into(), ..record }))
    }

    /// The bytes that the event's hash covers, and its personal parts.
    fn split_extra(&self) -> Option<(&[u8], &[u8])> {
        let (length, rest) = self.extra.split_first_chunk()?;
        rest.split_at_checked(u32::from_be_bytes(*length) as usize)
    }

    /// The siblings to the left of a leaf are the subtrees that make up the tree before it. The path must be verified.
    fn own_root(&self, leaf: TreeHash, size: u64) -> TreeHash {
        // Above the level at which the leaf's path meets that of the last leaf, every sibling is on the left.
        let meeting = (u64::BITS - (self.index ^ (size - 1)).leading_zeros()) as usize;
        let on_the_left =
            self.path.iter().enumerate().filter(|&(level, _)| level >= meeting || self.index >> level & 1 == 1);
        on_the_left.fold(leaf, |right, (_, &left)| node_hash(left, right))
    }
}

impl fmt::Display for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{}\nextra {}\nindex {}", Self::HEADER, BASE64_STANDARD.encode(&self.extra), self.index)?;
        self.path.iter().try_for_each(|hash| writeln!(f, "{hash}"))?;
        write!(f, "\n{}", self.note)
    }
}

impl FromStr for Receipt {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (proof, note) = text.split_once("\n\n").context("the receipt has no checkpoint")?;
        let mut lines = proof.lines();
        ensure!(lines.next() == Some(Self::HEADER), "the receipt does not begin with {}", Self::HEADER);
        let mut field = |name| lines.next().and_then(|line| line.strip_prefix(name));
        let extra = field("extra ").and_then(|extra| BASE64_STANDARD.decode(extra).ok());
        let extra = extra.context("the receipt's second line is not `extra` and base64")?;
        let index = field("index ").and_then(|index| index.parse().ok());
        let index = index.context("the receipt's third line is not `index` and a number")?;
        let path = lines.map(|line| TreeHash::parse_hash(line).ok()).collect::<Option<_>>();
        let path = path.context("a line of the receipt's proof is not a hash")?;
        Ok(Self { extra, index, path, note: note.to_owned() })
    }
}

#[cfg(test)]
mod tests {
    use tlog_tiles::{HashReader, prove_record, stored_hashes};

    use super::*;
    use crate::proofs::Frontier;

    struct WholeTree(Vec<TreeHash>);

    impl HashReader for WholeTree {
        fn read_hashes(&self, positions: &[u64]) -> Result<Vec<TreeHash>, tlog_tiles::Error> {
            Ok(positions.iter().map(|&position| self.0[position as usize]).collect())
        }
    }

    #[test]
    fn a_path_in_a_tree_of_any_size_gives_the_root_of_the_tree_that_ends_with_its_leaf() {
        let events: Vec<Hash> = (0..40).map(|number| [number; 32]).collect();
        let mut tree = WholeTree(Vec::new());
        for (index, event) in (0..).zip(&events) {
            let hashes = stored_hashes(index, event, &tree).unwrap();
            tree.0.extend(hashes);
            let own_root = Frontier::root_of(&events[..=index as usize]);
            assert_eq!(own_root, tlog_tiles::tree_hash(index + 1, &tree).unwrap());
        }
        for (index, event) in (0..).zip(&events) {
            let own_root = tlog_tiles::tree_hash(index + 1, &tree).unwrap();
            for size in index + 1..=events.len() as u64 {
                let path = prove_record(size, index, &tree).unwrap();
                let receipt = Receipt { extra: Vec::new(), index, path, note: String::new() };
                assert_eq!(receipt.own_root(record_hash(event), size), own_root, "leaf {index} of {size}");
            }
        }
    }
}
