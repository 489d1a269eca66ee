//! The idempotency keys of an admin's changes. Each is logged with what it did, even if that was nothing, so a retry
//! repeats the answer and never the effect, after a restart and on any node.

use hashbrown::HashMap;

use crate::domain::{ActivityKey, Applied, Event, ItemId, Refusal, Text, Time};

/// A key, and a hash of the route and the body that it came with.
#[derive(Clone, Debug, PartialEq)]
pub struct ChangeKey {
    pub key: Text,
    pub digest: [u8; 16],
}

/// A key as it is logged.
#[derive(Clone, Debug, PartialEq)]
pub struct Keyed {
    pub key: ChangeKey,
    pub decided_at: Time,
}

#[derive(Debug)]
enum Use {
    Adjustment { item: ItemId, change: i64 },
    Change { digest: [u8; 16], applied: Applied },
}

/// Some keys are logged only as their hashes, so all are kept by their hashes.
#[derive(Debug)]
pub struct ChangeKeys {
    hasher: ActivityKey,
    uses: HashMap<Text, Use>,
}

impl ChangeKeys {
    pub fn new(hasher: ActivityKey) -> Self {
        Self { hasher, uses: HashMap::new() }
    }

    /// What the request with this key did, if it has been made before.
    pub fn find(&self, key: &ChangeKey) -> Result<Option<Applied>, Refusal> {
        match self.uses.get(&self.hasher.hash_ref(&key.key)) {
            None => Ok(None),
            Some(Use::Change { digest, applied }) if *digest == key.digest => Ok(Some(*applied)),
            Some(_) => Err(Refusal::KeyReused),
        }
    }

    /// Whether this stock adjustment has been made before.
    pub fn has_adjusted(&self, key: &Text, item: &ItemId, change: i64) -> Result<bool, Refusal> {
        match self.uses.get(&self.hasher.hash_ref(key)) {
            None => Ok(false),
            Some(Use::Adjustment { item: before, change: by }) if (before, *by) == (item, change) => Ok(true),
            Some(_) => Err(Refusal::KeyReused),
        }
    }

    pub fn apply(&mut self, event: &Event) {
        match event {
            Event::StockAdjusted { item, change, key, .. } => {
                self.uses.insert(self.hasher.hash_ref(key), Use::Adjustment { item: item.clone(), change: *change });
            }
            Event::Edited { keyed: Some(keyed), .. }
            | Event::Switched { keyed: Some(keyed), .. }
            | Event::Blocked { keyed: Some(keyed), .. }
            | Event::Unblocked { keyed: Some(keyed), .. }
            | Event::ChangeRequested { keyed, .. } => {
                let applied = Applied::new(Some(event), keyed.decided_at);
                self.uses
                    .insert(self.hasher.hash_ref(&keyed.key.key), Use::Change { digest: keyed.key.digest, applied });
            }
            Event::HoldsReleased { key, count, .. } => {
                if let Some(Use::Change { applied, .. }) = self.uses.get_mut(&self.hasher.hash_ref(key)) {
                    applied.released = Some(*count);
                }
            }
            _ => {}
        }
    }
}
