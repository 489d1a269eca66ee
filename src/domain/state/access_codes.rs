//! Access codes, which give a request a tier. Only the sequencer knows them. A hold or a waiting entry has one use of
//! its code, which comes back if the hold ends unpaid or the entry is withdrawn.

use hashbrown::HashMap;
use indexmap::IndexSet;

use crate::domain::queue::Entries;
use crate::domain::{CodeHash, Event, Refusal, Request, Text};

#[derive(Debug, Default)]
pub struct AccessCodes {
    codes: HashMap<CodeHash, Code>,
    tiers: IndexSet<Text>,
}

#[derive(Debug)]
struct Code {
    uses_left: u32,
    tier: u32,
}

impl AccessCodes {
    pub fn has(&self, hash: &CodeHash) -> bool {
        self.codes.contains_key(hash)
    }

    pub fn tier(&self, hash: &CodeHash) -> Option<&Text> {
        self.codes.get(hash).map(|code| &self.tiers[code.tier as usize])
    }

    /// Gives a request the tier of its code, if it has a code.
    pub fn redeem(&self, request: &mut Request) -> Result<(), Refusal> {
        let Some(hash) = &request.details.access_code else { return Ok(()) };
        let code = self.codes.get(hash).ok_or(Refusal::CodeInvalid)?;
        if code.uses_left == 0 {
            return Err(Refusal::CodeUsed);
        }
        request.tier = Some(self.tiers[code.tier as usize].clone());
        Ok(())
    }

    pub fn apply(&mut self, event: &Event, entries: &Entries) {
        let (hash, change) = match event {
            Event::AccessCodesAdded { hashes, uses, tier, .. } => {
                let tier = self.tiers.insert_full(tier.clone()).0 as u32;
                return self.codes.extend(hashes.iter().map(|hash| (*hash, Code { uses_left: *uses, tier })));
            }
            _ if self.codes.is_empty() => return,
            Event::Entered(entered) => (entered.details.access_code, -1),
            Event::Withdrawn { id, .. } => (entries.details_of(*id).access_code, 1),
            // A hold from the queue takes over its entry's use.
            Event::Reserved { hold, turn: None, .. } | Event::Reinstated { hold, .. } => (hold.details.access_code, -1),
            Event::Expired { hold } | Event::Released { hold, .. } => (hold.details.access_code, 1),
            _ => return,
        };
        if let Some(code) = hash.and_then(|hash| self.codes.get_mut(&hash)) {
            code.uses_left = code.uses_left.saturating_add_signed(change);
        }
    }
}
