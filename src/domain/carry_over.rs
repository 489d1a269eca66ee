//! Purchases in closed activities that count against the limits of this one. They are copied into its log before it
//! sells, so its limits can be audited from its own events, and outlast a purge of the others.

use std::collections::BTreeMap;

use hashbrown::HashMap;

use super::pseudonym::is_pseudonym;
use super::{ActivityId, BuyerId, Event, Identity, ItemId, ReservationId, Rules, Text, Units, UnitsByItem};

/// The most buyers' lines, and the most identities, in one event.
const CHUNK: usize = 5_000;

/// Some of what was bought in the activity `from`. All such events of one activity are in one commit.
#[derive(Clone, Debug, PartialEq)]
pub struct CarriedOver {
    pub from: ActivityId,
    /// Whether that activity normalised identities before it hashed them.
    pub is_normalized: bool,
    pub buyers: Vec<(BuyerId, ItemId, Units)>,
    /// With that activity's hashes. Each buyer's share is apart, so that it is erased with them.
    pub identities: Vec<(BuyerId, Identity, Units)>,
}

impl CarriedOver {
    pub fn people(&self) -> impl Iterator<Item = &BuyerId> {
        self.buyers.iter().map(|(buyer, ..)| buyer).chain(self.identities.iter().map(|(buyer, ..)| buyer))
    }
}

/// All that was carried over from one activity.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Carried {
    is_normalized: bool,
    buyers: imbl::HashMap<BuyerId, UnitsByItem>,
    /// By [`alias`], with the identity's own kind.
    identities: imbl::HashMap<Identity, (Text, Units)>,
}

/// A hash from another activity goes by the kind `KIND@ACTIVITY` here, so that no limit takes it for one of this one's.
fn alias(from: &ActivityId, Identity { kind, hash }: &Identity) -> Identity {
    Identity { kind: Text::stored(&format!("{kind}@{from}")), hash: *hash }
}

impl Rules {
    pub(super) fn carry(&mut self, CarriedOver { from, is_normalized, buyers, identities }: &CarriedOver) {
        let carried = self.carried.entry(from.clone()).or_default();
        carried.is_normalized = *is_normalized;
        for (buyer, item, units) in buyers {
            carried.buyers.entry(buyer.clone()).or_default().add(item, *units as i64);
        }
        for (_, identity, units) in identities {
            carried.identities.entry(alias(from, identity)).or_insert_with(|| (identity.kind.clone(), 0)).1 += units;
        }
    }

    /// The activities that the terms carry over, and whose purchases are not logged yet. Nothing is sold until they are.
    pub fn still_to_carry(&self) -> impl Iterator<Item = &ActivityId> {
        self.terms.carry_over.iter().filter(|&from| !self.carried.contains_key(from))
    }

    /// Finds a buyer's identities among those that were carried over. `hash` gives their hashes in an activity that
    /// does or does not normalise them.
    pub fn carried_identities(&self, hash: impl Fn(&ActivityId, bool) -> Vec<Identity>) -> Vec<Identity> {
        let known = self.in_force().filter(|(_, carried)| !carried.identities.is_empty());
        let aliases = known.flat_map(|(from, it)| hash(from, it.is_normalized).into_iter().map(|it| alias(from, &it)));
        aliases.filter(|alias| self.is_carried(alias)).collect()
    }

    pub fn is_carried(&self, alias: &Identity) -> bool {
        self.in_force().any(|(_, carried)| carried.identities.contains_key(alias))
    }

    pub(super) fn carried_by_buyer(&self, buyer: &BuyerId) -> impl Iterator<Item = &UnitsByItem> {
        self.in_force().filter_map(move |(_, carried)| carried.buyers.get(buyer))
    }

    /// The units that were bought elsewhere under a buyer's identity of this kind.
    pub(super) fn carried_by_identity(&self, kind: &Text, identities: &[Identity]) -> Units {
        let found = self.in_force().flat_map(|(_, it)| identities.iter().filter_map(|alias| it.identities.get(alias)));
        found.filter(|(own_kind, _)| own_kind == kind).map(|(_, units)| units).sum()
    }

    fn in_force(&self) -> impl Iterator<Item = (&ActivityId, &Carried)> {
        self.terms.carry_over.iter().filter_map(|from| self.carried.get_key_value(from))
    }
}

/// Folds a closed activity's events into what each buyer and identity has. A hold that is still open counts, since it
/// can still be paid for.
#[derive(Default)]
pub struct Purchases {
    is_normalized: bool,
    buyers: BTreeMap<(BuyerId, ItemId), i64>,
    identities: BTreeMap<(BuyerId, Text, [u8; 16]), i64>,
    identities_of: HashMap<ReservationId, Vec<Identity>>,
}

impl Purchases {
    pub fn apply(&mut self, event: &Event) {
        match event {
            Event::Created { terms, .. } => self.is_normalized = terms.normalize_identities,
            Event::Reserved { hold, identities, .. } if !identities.is_empty() => {
                self.identities_of.insert(hold.id, identities.clone());
            }
            _ => {}
        }
        // An erased person cannot be recognised, and their pseudonym must not link the two activities.
        let Some(hold) = event.hold().filter(|hold| !is_pseudonym(&hold.buyer)) else { return };
        for (item, units) in event.takings() {
            *self.buyers.entry((hold.buyer.clone(), item.clone())).or_default() += units;
        }
        for Identity { kind, hash } in self.identities_of.get(&hold.id).into_iter().flatten() {
            *self.identities.entry((hold.buyer.clone(), kind.clone(), *hash)).or_default() += event.units_taken();
        }
    }

    /// There is at least one, so that an activity that sold nothing is logged as carried over too.
    pub fn into_events(self, from: &ActivityId) -> Vec<Event> {
        let positive = |units: i64| Units::try_from(units).ok().filter(|&units| units > 0);
        let buyers = self.buyers.into_iter().filter_map(|((buyer, item), units)| Some((buyer, item, positive(units)?)));
        let identities = self.identities.into_iter();
        let identities = identities
            .filter_map(|((buyer, kind, hash), units)| Some((buyer, Identity { kind, hash }, positive(units)?)));
        let mut buyers = buyers.peekable();
        let mut identities = identities.peekable();
        let mut events = Vec::new();
        while events.is_empty() || buyers.peek().is_some() || identities.peek().is_some() {
            events.push(Event::CarriedOver(CarriedOver {
                from: from.clone(),
                is_normalized: self.is_normalized,
                buyers: buyers.by_ref().take(CHUNK).collect(),
                identities: identities.by_ref().take(CHUNK).collect(),
            }));
        }
        events
    }
}
