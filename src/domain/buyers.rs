//! The state of one segment's buyers: their reservations, keys, deadlines and units taken.
//! A buyer is here only once they have had a reservation, so a refusal leaves nothing behind.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::hash::BuildHasher;

use hashbrown::{DefaultHashBuilder, HashSet, HashTable};
use indexmap::IndexMap;
use smallvec::SmallVec;

use super::{Broken, BuyerId, Event, ItemId, Line, Reservation, ReservationId, Text, Time, Units};

/// Where a reservation is kept. The indexes hold these four bytes, and no copy of a key.
pub(super) type Place = u32;

#[derive(Debug, Default)]
pub struct Buyers {
    reservations: Vec<Reservation>,
    buyers: IndexMap<BuyerId, Buyer, DefaultHashBuilder>,
    by_id: HashTable<Place>,
    by_key: HashTable<Place>,
    /// The nonces of the challenges that have bought something.
    spent: HashSet<[u8; 16]>,
    hasher: DefaultHashBuilder,
    /// A hold that ends early, or is extended, stays here until its time, and is then passed over.
    deadlines: BinaryHeap<Reverse<(Time, Place)>>,
}

#[derive(Debug, Default)]
struct Buyer {
    places: SmallVec<[Place; 4]>,
    taken: Taken,
}

/// The units of each item that a buyer holds or has bought.
#[derive(Clone, Debug, Default)]
pub struct Taken(SmallVec<[(ItemId, Units); 1]>);

impl Taken {
    pub fn total(&self) -> Units {
        self.0.iter().map(|(_, units)| units).sum()
    }

    pub fn of(&self, item: &ItemId) -> Units {
        self.0.iter().find(|(taken, _)| taken == item).map_or(0, |(_, units)| *units)
    }

    pub(super) fn add(&mut self, lines: &[Line], sign: i64) {
        for line in lines {
            let index = self.0.iter().position(|(item, _)| *item == line.item).unwrap_or_else(|| {
                self.0.push((line.item.clone(), 0));
                self.0.len() - 1
            });
            self.0[index].1 = self.0[index].1.saturating_add_signed(sign * line.quantity as i64);
        }
    }
}

impl Buyers {
    pub fn ids(&self) -> impl Iterator<Item = &BuyerId> {
        self.buyers.keys()
    }

    pub(super) fn at(&self, place: Place) -> &Reservation {
        &self.reservations[place as usize]
    }

    pub(super) fn get(&self, place: Place) -> Option<&Reservation> {
        self.reservations.get(place as usize)
    }

    pub(super) fn is_spent(&self, nonce: &[u8; 16]) -> bool {
        self.spent.contains(nonce)
    }

    pub(super) fn find(&self, id: ReservationId) -> Option<Place> {
        self.by_id.find(self.hasher.hash_one(id), |&place| self.at(place).hold.id == id).copied()
    }

    pub(super) fn find_by_key(&self, buyer: &BuyerId, key: &Text) -> Option<Place> {
        let wanted = (buyer, Some(key));
        self.by_key.find(self.hasher.hash_one(wanted), |&place| key_of(self.at(place)) == wanted).copied()
    }

    /// A buyer's reservations, oldest first.
    pub(super) fn of(&self, buyer: &BuyerId) -> impl DoubleEndedIterator<Item = &Reservation> {
        self.buyers.get(buyer).into_iter().flat_map(|buyer| &buyer.places).map(|&place| self.at(place))
    }

    pub(super) fn taken(&self, buyer: &BuyerId) -> Taken {
        self.buyers.get(buyer).map(|buyer| buyer.taken.clone()).unwrap_or_default()
    }

    pub(super) fn next_deadline(&self) -> Option<Time> {
        self.deadlines.peek().map(|Reverse((time, _))| *time)
    }

    /// Takes a deadline that has passed off the heap.
    pub(super) fn pop_due(&mut self, now: Time) -> Option<Place> {
        self.next_deadline().filter(|&time| time <= now)?;
        self.deadlines.pop().map(|Reverse((_, place))| place)
    }

    pub(super) fn look_again_at(&mut self, time: Time, place: Place) {
        self.deadlines.push(Reverse((time, place)));
    }

    pub fn apply(&mut self, event: &Event) -> Result<(), Broken> {
        if let Event::Entered(entered) = event {
            self.spent.extend(entered.proof.nonce());
        }
        let Some(hold) = event.hold() else { return Ok(()) };
        match (event, self.find(hold.id)) {
            (Event::Reserved { key, decided_at, expires_at, grace_seconds, proof, .. }, None) => {
                self.spent.extend(proof);
                self.insert(Reservation::new(hold.clone(), key.clone(), *decided_at, *expires_at, *grace_seconds));
            }
            (_, None) => return Err(Broken(format!("reservation {} was never made", hold.id))),
            (_, Some(place)) => {
                let reservation = &mut self.reservations[place as usize];
                reservation.apply(event)?;
                if event.takes() != 0 {
                    self.buyers[&reservation.hold.buyer].taken.add(&hold.lines, event.takes());
                }
                if let Event::Extended { .. } = event {
                    self.deadlines.push(Reverse((reservation.due_at(), place)));
                }
            }
        }
        Ok(())
    }

    fn insert(&mut self, reservation: Reservation) {
        let place = Place::try_from(self.reservations.len()).expect("a segment holds under 2^32 reservations");
        let buyer = self.buyers.entry(reservation.hold.buyer.clone()).or_default();
        buyer.places.push(place);
        buyer.taken.add(&reservation.hold.lines, 1);
        self.look_again_at(reservation.due_at(), place);
        self.reservations.push(reservation);

        let Self { reservations, by_id, by_key, hasher, .. } = self;
        let hash_id = |&place: &Place| hasher.hash_one(reservations[place as usize].hold.id);
        by_id.insert_unique(hash_id(&place), place, hash_id);
        if reservations[place as usize].key.is_some() {
            let hash_key = |&place: &Place| hasher.hash_one(key_of(&reservations[place as usize]));
            by_key.insert_unique(hash_key(&place), place, hash_key);
        }
    }
}

fn key_of(reservation: &Reservation) -> (&BuyerId, Option<&Text>) {
    (&reservation.hold.buyer, reservation.key.as_ref())
}
