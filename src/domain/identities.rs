//! Limits that span buyers: the units taken under each phone number, address, card or device.
//! A value is known only by its keyed hash.

use hashbrown::HashMap;

use super::{Hold, Refusal, ReservationId, Terms, Text, Units};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Identity {
    pub kind: Text,
    pub hash: [u8; 16],
}

#[derive(Clone, Debug, Default)]
pub struct Identities {
    taken: HashMap<Identity, Units>,
    /// Of the reservations that have any.
    of: HashMap<ReservationId, Box<[Identity]>>,
}

impl Identities {
    pub fn all(&self) -> impl Iterator<Item = &Identity> {
        self.taken.keys()
    }

    pub(super) fn check(&self, terms: &Terms, identities: &[Identity], units: Units) -> Result<(), Refusal> {
        for identity in identities {
            if let Some(&limit) = terms.limit_per_identity.get(&identity.kind)
                && self.taken.get(identity).unwrap_or(&0) + units > limit
            {
                let scope = super::Scope::Identity(identity.kind.clone());
                return Err(Refusal::LimitReached { limit, scope, reservations: Vec::new() });
            }
        }
        Ok(())
    }

    pub(super) fn register(&mut self, hold: &Hold, identities: &[Identity]) {
        if !identities.is_empty() {
            self.of.insert(hold.id, identities.into());
        }
    }

    /// Counts units for, or no longer for, the identities of a reservation.
    pub(super) fn add(&mut self, id: ReservationId, units: i64) {
        for identity in self.of.get(&id).into_iter().flatten() {
            let taken = self.taken.entry(identity.clone()).or_default();
            *taken = taken.saturating_add_signed(units);
        }
    }
}
