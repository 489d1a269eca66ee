//! Finds the accounts that share a device, an address or an identity. It reads the keyed hashes in the log's personal
//! parts and stores nothing, so a person who is erased is in no group.

use std::cmp::Reverse;

use hashbrown::HashMap;
use indexmap::IndexMap;
use serde::Serialize;
use sha2::{Digest, Sha256};
use smallvec::SmallVec;
use utoipa::ToSchema;

use super::history::History;
use crate::domain::pseudonym::is_pseudonym;
use crate::domain::{BuyerId, Event, Identity, Rules, Seq, Text};
use crate::events::{Head, LogError};

#[derive(Clone, Serialize, ToSchema)]
#[schema(as = SuspectAccount)]
pub struct Account {
    #[schema(value_type = String)]
    pub buyer: BuyerId,
    /// All the holds that the account has had, whatever became of them.
    pub holds: u32,
    pub entries: u32,
    pub paid: u32,
    pub blocked: bool,
}

/// The accounts that share one value.
pub struct Group {
    pub id: String,
    pub kind: Text,
    /// Positions in [`Suspects::accounts`], in order.
    pub members: SmallVec<[u32; 2]>,
}

pub struct Suspects {
    /// The largest first.
    pub groups: Vec<Group>,
    /// In the order in which they first had a hold or an entry.
    pub accounts: Vec<Account>,
}

#[derive(Default)]
struct Sightings {
    accounts: IndexMap<BuyerId, Account>,
    sharers: HashMap<Identity, SmallVec<[u32; 2]>>,
}

impl Sightings {
    fn apply(&mut self, event: &Event, rules: &Rules) {
        let (buyer, identities, traits) = match event {
            Event::Reserved { hold, identities, traits, .. } => (&hold.buyer, &identities[..], &traits[..]),
            Event::Entered(entered) => (&entered.buyer, &entered.identities[..], &entered.traits[..]),
            Event::Confirmed { hold, .. } => (&hold.buyer, &[][..], &[][..]),
            _ => return,
        };
        if is_pseudonym(buyer) {
            return;
        }
        let entry = self.accounts.entry(buyer.clone());
        let position = entry.index() as u32;
        let account =
            entry.or_insert_with(|| Account { buyer: buyer.clone(), holds: 0, entries: 0, paid: 0, blocked: false });
        match event {
            Event::Reserved { .. } => account.holds += 1,
            Event::Entered(_) => account.entries += 1,
            _ => account.paid += 1,
        }
        // An identity that was carried over is in its event twice.
        for identity in identities.iter().chain(traits).filter(|identity| !rules.is_carried(identity)) {
            self.sharers.entry(identity.clone()).or_default().push(position);
        }
    }

    fn finish(self, rules: &Rules) -> Suspects {
        let groups = self.sharers.into_iter().filter_map(|(Identity { kind, hash }, mut members)| {
            members.sort_unstable();
            members.dedup();
            // An id may be kept in a file or a link, and must not give away the hash that an erasure removes.
            (members.len() > 1).then(|| Group { id: hex::encode(&Sha256::digest(hash)[..8]), kind, members })
        });
        let mut groups = Vec::from_iter(groups);
        groups.sort_by_cached_key(|group| (Reverse(group.members.len()), group.members[0], group.id.clone()));
        let accounts =
            self.accounts.into_values().map(|it| Account { blocked: rules.blocked.contains(&it.buyer), ..it });
        Suspects { groups, accounts: accounts.collect() }
    }
}

impl History {
    /// The groups as of the seq `last`.
    pub async fn suspects(&self, head: Head, last: Seq) -> Result<Suspects, LogError> {
        let mut sightings = Sightings::default();
        let folded = self.fold(head, |seq, _| seq > last, |_, _, event, status| sightings.apply(event, &status.rules));
        let rules = folded.await?.snapshot.rules;
        Ok(sightings.finish(&rules))
    }
}
