//! Stores every entry that the queue has had, and what became of it. No entry is removed, so an index stays valid.

use std::hash::BuildHasher;
use std::num::{NonZeroU32, NonZeroU64};
use std::sync::Arc;

use hashbrown::{DefaultHashBuilder, HashMap, HashSet, HashTable};
use indexmap::IndexSet;

use super::baskets::Queues;
use super::draw::{self, Record};
use super::history::{Outcomes, Removals};
use super::{DropReason, Entered, Entry, EntryStatus};
use crate::domain::state::identities::UnitsByIdentity;
use crate::domain::{
    BuyerId, EntryId, Event, Identity, InvalidEvent, PublicStatus, RequestedLine, ReservationId, SharedDetails, Text,
    UnitsByItem,
};

/// Where an entry is kept: its position in the order of arrival.
pub(super) type EntryIndex = u32;
/// The position of one of the distinct baskets.
pub type Basket = u32;

/// A stored entry. It is kept small, since a queue may have millions, so shared or rare data is in separate tables.
#[derive(Debug)]
pub(super) struct Kept {
    pub id: EntryId,
    /// A hash of its idempotency key, which only the same buyer's keys are compared with.
    key: Option<NonZeroU64>,
    entrant: u32,
    /// The same buyer's entry before this one or, for their first, this one.
    previous: EntryIndex,
    pub basket: Basket,
    tier: u32,
    rank: Option<NonZeroU32>,
    pub status: EntryStatus,
    reason: Option<DropReason>,
    pub has_proof: bool,
}

impl Kept {
    pub fn rank(&self) -> Option<u32> {
        self.rank.map(NonZeroU32::get)
    }
}

#[derive(Debug, Default)]
pub struct Entries {
    kept: Vec<Kept>,
    by_id: HashTable<EntryIndex>,
    hasher: DefaultHashBuilder,
    /// Everyone who has entered, with their latest entry.
    entrants: Vec<(BuyerId, EntryIndex)>,
    by_buyer: HashTable<u32>,
    /// The units that entrants hold or have bought. Their segments learn of a served entry too late to supply this.
    taken: HashMap<u32, UnitsByItem>,
    baskets: IndexSet<Arc<[RequestedLine]>, DefaultHashBuilder>,
    tiers: IndexSet<Option<Text>, DefaultHashBuilder>,
    identities: HashMap<EntryIndex, Box<[Identity]>>,
    details: HashMap<EntryId, SharedDetails>,
    reservations: HashMap<EntryIndex, ReservationId>,
    queues: Queues,
    /// The entries of the draw, in the order of arrival.
    pub(super) sealed: Vec<EntryIndex>,
    pub(super) record: Record,
    pub(super) outcomes: Outcomes,
    pub(super) removals: Removals,
    /// The units that waiting entries ask for, under each identity.
    pub(super) asked_for: UnitsByIdentity,
    pub(super) spent: HashSet<[u8; 16]>,
}

impl Entries {
    pub fn len(&self) -> usize {
        self.kept.len()
    }

    pub(super) fn at(&self, index: EntryIndex) -> &Kept {
        &self.kept[index as usize]
    }

    pub(super) fn find(&self, id: EntryId) -> Option<EntryIndex> {
        self.by_id.find(self.hasher.hash_one(id), |&index| self.at(index).id == id).copied()
    }

    /// A buyer's entries, newest first.
    pub(super) fn of(&self, buyer: &BuyerId) -> impl Iterator<Item = EntryIndex> {
        let latest = self.entrant(buyer).map(|entrant| self.entrants[entrant as usize].1);
        std::iter::successors(latest, |&index| Some(self.at(index).previous).filter(|&previous| previous != index))
    }

    fn entrant(&self, buyer: &BuyerId) -> Option<u32> {
        self.by_buyer.find(self.hasher.hash_one(buyer), |&entrant| self.entrants[entrant as usize].0 == *buyer).copied()
    }

    fn hash_key(&self, key: &Text) -> NonZeroU64 {
        NonZeroU64::MIN | self.hasher.hash_one(key)
    }

    pub(super) fn find_by_key(&self, buyer: &BuyerId, key: &Text) -> Option<EntryIndex> {
        self.of(buyer).find(|&index| self.at(index).key == Some(self.hash_key(key)))
    }

    pub(super) fn waiting(&self) -> impl Iterator<Item = EntryIndex> {
        (0..).zip(&self.kept).filter(|(_, kept)| kept.status == EntryStatus::Waiting).map(|(index, _)| index)
    }

    pub(super) fn buyer(&self, index: EntryIndex) -> &BuyerId {
        &self.entrants[self.at(index).entrant as usize].0
    }

    /// Whether anybody is waiting for exactly this basket.
    pub(super) fn is_queued(&self, wants: &[RequestedLine]) -> bool {
        self.baskets.get_index_of(wants).is_some_and(|basket| self.queues.has(basket as Basket))
    }

    pub fn latest_basket(&self) -> Option<Basket> {
        self.kept.last().map(|kept| kept.basket)
    }

    pub fn wants(&self, basket: Basket) -> &[RequestedLine] {
        &self.baskets[basket as usize]
    }

    /// Empty for an entry that does not exist.
    pub fn wants_of(&self, id: EntryId) -> &[RequestedLine] {
        self.find(id).map_or(&[], |index| self.wants(self.at(index).basket))
    }

    pub fn details_of(&self, id: EntryId) -> SharedDetails {
        self.details.get(&id).cloned().unwrap_or_default()
    }

    pub(super) fn standing(&self, index: EntryIndex) -> (Option<Text>, Vec<Identity>) {
        let identities = self.identities.get(&index).map(|known| known.to_vec());
        (self.tiers[self.at(index).tier as usize].clone(), identities.unwrap_or_default())
    }

    /// Describes an entry, with `ahead`, which takes a search.
    pub(super) fn entry(&self, index: EntryIndex, is_closed: bool) -> Entry {
        let entry = self.listed(index, is_closed);
        let rank = entry.rank.filter(|_| entry.status == EntryStatus::Waiting);
        Entry { ahead: rank.and_then(|rank| self.queues.ahead(self.at(index).basket, &entry.wants, rank)), ..entry }
    }

    /// Describes an entry without `ahead`, for a draw's record.
    pub(super) fn listed(&self, index: EntryIndex, is_closed: bool) -> Entry {
        let Kept { id, basket, status, reason, .. } = *self.at(index);
        Entry {
            id,
            buyer: self.buyer(index).clone(),
            wants: self.baskets[basket as usize].clone(),
            status: if is_closed && status == EntryStatus::Waiting { EntryStatus::Lost } else { status },
            rank: self.at(index).rank(),
            ahead: None,
            reason,
            reservation: self.reservations.get(&index).copied(),
        }
    }

    /// The baskets that someone is waiting for.
    pub fn baskets(&self) -> impl ExactSizeIterator<Item = Basket> {
        self.queues.baskets()
    }

    pub(super) fn first(&self, basket: Basket) -> Option<EntryIndex> {
        self.queues.first(basket)
    }

    /// `None` for a buyer who has never entered.
    pub fn taken(&self, buyer: &BuyerId) -> Option<UnitsByItem> {
        Some(self.taken.get(&self.entrant(buyer)?).cloned().unwrap_or_default())
    }

    /// Records the units that a buyer had taken before their first entry. It is called right after that entry is
    /// applied.
    pub fn learn_taken(&mut self, buyer: &BuyerId, taken: UnitsByItem) {
        if let Some(entrant) = self.entrant(buyer)
            && self.of(buyer).nth(1).is_none()
            && taken.total() > 0
        {
            self.taken.insert(entrant, taken);
        }
    }

    /// Follows what a draw's record tells of an event, given the state before it.
    pub fn follow_draw(&mut self, event: &Event, before: &PublicStatus) {
        self.record.history.apply(before.seq + 1, event, &before.rules.terms, self.kept.len());
        if before.rules.terms.draw.is_some() {
            self.outcomes.apply(event);
            self.removals.apply(event);
        }
    }

    /// How often the draw's opening has moved since its first entry.
    pub fn moves(&self) -> usize {
        self.record.history.moves.len()
    }

    /// `is_queueing` is false while a draw is still to be made.
    pub fn apply(&mut self, event: &Event, is_queueing: bool) -> Result<(), InvalidEvent> {
        match event {
            Event::Entered(entered) => self.insert(entered, is_queueing),
            Event::Withdrawn { id, why, .. } => {
                let index = self.end(*id, EntryStatus::Withdrawn)?;
                self.kept[index as usize].reason = DropReason::of(why);
            }
            Event::Reserved { hold, turn: Some(turn), .. } => {
                let index = self.end(turn.entry, EntryStatus::Served)?;
                self.reservations.insert(index, hold.id);
            }
            Event::Sealed { digest, .. } => {
                self.sealed = self.waiting().collect();
                (self.record.digest, self.record.count) = (Some(*digest), self.sealed.len());
            }
            Event::Drawn { secret, randomness, seed, .. } => {
                (self.record.secret, self.record.randomness) = (Some(*secret), randomness.clone());
                self.shuffle(seed);
            }
            _ => {}
        }
        if !self.entrants.is_empty()
            && let Some(hold) = event.hold()
            && let Some(entrant) = self.entrant(&hold.buyer)
        {
            self.taken.entry(entrant).or_default().apply(event);
        }
        Ok(())
    }

    fn insert(&mut self, entered: &Entered, is_queueing: bool) {
        let index = self.kept.len() as EntryIndex;
        let entrant = self.entrant(&entered.buyer).unwrap_or_else(|| {
            let entrant = self.entrants.len() as u32;
            self.entrants.push((entered.buyer.clone(), index));
            let hash_buyer = |&entrant: &u32| self.hasher.hash_one(&self.entrants[entrant as usize].0);
            *self.by_buyer.insert_unique(hash_buyer(&entrant), entrant, hash_buyer).get()
        });
        let previous = std::mem::replace(&mut self.entrants[entrant as usize].1, index);
        let known = self.baskets.get_index_of(&*entered.wants);
        let basket = known.unwrap_or_else(|| self.baskets.insert_full(entered.wants.clone().into()).0) as Basket;
        self.kept.push(Kept {
            id: entered.id,
            key: entered.key.as_ref().map(|key| self.hash_key(key)),
            entrant,
            previous,
            basket,
            tier: self.tiers.insert_full(entered.tier.clone()).0 as u32,
            rank: entered.rank.and_then(NonZeroU32::new),
            status: EntryStatus::Waiting,
            reason: None,
            has_proof: entered.proof != crate::domain::Proof::Missing,
        });
        let hash_id = |&index: &EntryIndex| self.hasher.hash_one(self.kept[index as usize].id);
        self.by_id.insert_unique(hash_id(&index), index, hash_id);
        self.spent.extend(entered.proof.nonce());
        self.identities.extend((!entered.identities.is_empty()).then(|| (index, entered.identities[..].into())));
        self.details.extend((!entered.details.is_empty()).then(|| (entered.id, entered.details.clone())));
        self.count_asked_for(index, 1);
        self.queues.join(basket, &entered.wants);
        if is_queueing && let Some(rank) = entered.rank {
            self.queues.enqueue(basket, rank, index);
        }
    }

    fn end(&mut self, id: EntryId, status: EntryStatus) -> Result<EntryIndex, InvalidEvent> {
        let index = self.find(id).filter(|&index| self.at(index).status == EntryStatus::Waiting);
        let index = index.ok_or_else(|| InvalidEvent(format!("entry {} is not waiting", id.0)))?;
        self.kept[index as usize].status = status;
        self.count_asked_for(index, -1);
        let basket = self.at(index).basket;
        self.queues.leave(basket, &self.baskets[basket as usize], self.kept[index as usize].rank());
        Ok(index)
    }

    fn count_asked_for(&mut self, index: EntryIndex, sign: i64) {
        if let Some(identities) = self.identities.get(&index) {
            let units: u64 = self.wants(self.at(index).basket).iter().map(|requested| requested.quantity).sum();
            self.asked_for.add(identities, sign * units as i64);
        }
    }

    /// Ranks the sealed entries, and queues them ahead of those that have come since.
    fn shuffle(&mut self, seed: &draw::Hash) {
        let mut order: Vec<EntryIndex> = draw::shuffle(seed, &self.sealed, |index| self.at(index).id).collect();
        let later: Vec<EntryIndex> = self.waiting().filter(|&index| self.at(index).rank.is_some()).collect();
        (1..).zip(&order).for_each(|(rank, &index)| self.kept[index as usize].rank = NonZeroU32::new(rank));
        order.extend(later);
        for index in order {
            if let Kept { status: EntryStatus::Waiting, basket, rank: Some(rank), .. } = *self.at(index) {
                self.queues.enqueue(basket, rank.get(), index);
            }
        }
    }
}
