//! A checkpoint: the origin, size and root of a tree, as the text of a signed note.

use std::fmt;

use anyhow::{Context, Result, ensure};
use signed_note::Note;

use super::{SigningKey, TreeHash, VerifierKey};
use crate::domain::{ActivityId, Seq};
use crate::events::Hash;

/// Names one history of one activity. The key's name comes before it in a checkpoint, and is no part of it here, so
/// that a new key does not begin a new history.
#[derive(Clone, Debug, PartialEq)]
pub struct Origin {
    pub activity: ActivityId,
    /// The event with which it began, and the start of that event's hash.
    pub seq: Seq,
    tag: [u8; 8],
}

impl Origin {
    pub fn new(activity: &ActivityId, seq: Seq, hash: &Hash) -> Self {
        Self { activity: activity.clone(), seq, tag: *hash.first_chunk().expect("a hash has 32 bytes") }
    }

    fn parse(line: &str) -> Option<Self> {
        let mut parts = line.rsplit('/');
        let (seq, tag) = parts.next()?.split_once('-')?;
        let seq = seq.parse().ok().filter(|&seq| seq > 0)?;
        Some(Self { activity: parts.next()?.parse().ok()?, seq, tag: hex::FromHex::from_hex(tag).ok()? })
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}-{}", self.activity, self.seq, hex::encode(self.tag))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Checkpoint {
    pub origin: Origin,
    pub size: Seq,
    pub root: TreeHash,
}

impl Checkpoint {
    pub fn sign(&self, key: &SigningKey) -> String {
        let origin = format!("{}/{}", key.name(), self.origin);
        let text = tlog_tiles::Checkpoint::new(&origin, self.size, self.root, "").expect("the origin is one line");
        key.sign(&text.to_bytes())
    }

    /// Reads a signed note, and verifies its signature.
    pub fn open(note: &str, key: &VerifierKey) -> Result<Self> {
        key.verify(&parse_note(note)?)?;
        Self::unverified(note)
    }

    pub fn unverified(note: &str) -> Result<Self> {
        let text = tlog_tiles::Checkpoint::from_bytes(parse_note(note)?.text()).ok();
        let text = text.context("the signed note is not a checkpoint")?;
        let origin = Origin::parse(text.origin()).context("the checkpoint's origin is not that of an activity")?;
        ensure!(text.size() >= origin.seq, "the checkpoint ends before its origin begins");
        ensure!(i64::try_from(text.size()).is_ok(), "the checkpoint is larger than any log");
        Ok(Self { origin, size: text.size(), root: *text.hash() })
    }
}

fn parse_note(note: &str) -> Result<Note> {
    Note::from_bytes(note.as_bytes()).ok().context("the checkpoint is not a signed note")
}
