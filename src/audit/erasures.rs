//! Checks that each personal part which is missing was removed by an erasure that the log records.

use compact_str::CompactString;
use hashbrown::HashMap;

use crate::domain::Seq;
use crate::events::schema::stored::{Data, ErasedV2};

/// The first seq at which a part is missing that no erasure has accounted for yet.
#[derive(Default)]
pub struct MissingParts {
    by_pseudonym: HashMap<CompactString, Seq>,
    /// Of the parts that are about no one buyer. Any erasure can remove those.
    shared: Option<Seq>,
}

impl MissingParts {
    pub fn note(&mut self, seq: Seq, pseudonym: Option<&str>) {
        match pseudonym {
            Some(pseudonym) => self.by_pseudonym.entry(pseudonym.into()).or_insert(seq),
            None => self.shared.get_or_insert(seq),
        };
    }

    pub fn apply(&mut self, data: &Data) {
        let Data::Erased(ErasedV2 { pseudonym, people, .. }) = data else { return };
        self.shared = None;
        match pseudonym {
            Some(pseudonym) => drop(self.by_pseudonym.remove(*pseudonym)),
            None if *people > 0 => self.by_pseudonym.clear(),
            None => {}
        }
    }

    pub fn first(&self) -> Option<Seq> {
        self.by_pseudonym.values().copied().chain(self.shared).min()
    }
}
