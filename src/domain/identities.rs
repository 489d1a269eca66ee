//! Limits that span buyers: the units taken under each phone number, address, card or device.
//! A value is known only by its keyed hash.

use super::{Refusal, Scope, Terms, Text, Units};

#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Identity {
    pub kind: Text,
    pub hash: [u8; 16],
}

/// A persistent map, so that each commit can hand it to the view without a copy.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Shared(imbl::HashMap<Identity, Units>);

impl Shared {
    pub(super) fn check(&self, terms: &Terms, identities: &[Identity], units: Units) -> Result<(), Refusal> {
        for identity in identities {
            if let Some(&limit) = terms.limit_per_identity.get(&identity.kind)
                && self.units(identity) + units > limit
            {
                let scope = Scope::Identity(identity.kind.clone());
                return Err(Refusal::LimitReached { limit, scope, reservations: Vec::new() });
            }
        }
        Ok(())
    }

    pub(super) fn has(&self, identity: &Identity) -> bool {
        self.0.contains_key(identity)
    }

    pub(super) fn units(&self, identity: &Identity) -> Units {
        self.0.get(identity).copied().unwrap_or(0)
    }

    /// Counts units for, or no longer for, each of these.
    pub(super) fn add(&mut self, identities: &[Identity], units: i64) {
        for identity in identities {
            let taken = self.0.entry(identity.clone()).or_default();
            *taken = taken.saturating_add_signed(units);
        }
    }
}
