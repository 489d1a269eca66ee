//! The state of one segment's buyers: their reservations, keys, deadlines and units taken.
//! A buyer is here only once they have had a reservation, so a refusal leaves nothing behind.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use hashbrown::{HashMap, HashSet};
use smallvec::SmallVec;

use super::chunks::Chunks;
use super::positions::Positions;
use crate::domain::{BuyerId, Event, InvalidEvent, ItemId, PhaseId, Reservation, ReservationId, Text, Time, Units};

/// Where a reservation is kept.
pub type ReservationIndex = u32;

#[derive(Debug, Default)]
pub struct Buyers {
    reservations: Chunks<Reservation>,
    /// Each buyer's first reservation. Most buyers have only one, and need no other record.
    firsts: Positions,
    /// Each buyer's later reservations, by the index of their first.
    regulars: HashMap<ReservationIndex, Regular>,
    by_id: Positions,
    /// Covers every reservation but each buyer's first.
    by_key: Positions,
    /// The nonces of the challenges that have bought something.
    spent: HashSet<[u8; 16]>,
    /// The deadline of a hold that ends early or is extended stays here until it is due, and is then ignored.
    deadlines: BinaryHeap<Reverse<(Time, ReservationIndex)>>,
}

#[derive(Debug)]
struct Regular {
    later: Vec<ReservationIndex>,
    taken: UnitsByItem,
}

/// The units of each item that a buyer holds or has bought, and how many of them are from each phase.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct UnitsByItem {
    items: SmallVec<[(ItemId, Units); 1]>,
    phases: Vec<(PhaseId, Units)>,
}

impl UnitsByItem {
    fn by(reservation: &Reservation) -> Self {
        let mut taken = Self::default();
        for line in reservation.left_after(reservation.refunds()).iter().filter(|_| reservation.is_live()) {
            taken.add(&line.item, line.quantity as i64);
            taken.add_to_phase(reservation.hold.details.phase.as_ref(), line.quantity as i64);
        }
        taken
    }

    pub fn total(&self) -> Units {
        self.items.iter().map(|(_, units)| units).sum()
    }

    pub fn of(&self, item: &ItemId) -> Units {
        self.items.iter().find(|(taken, _)| taken == item).map_or(0, |(_, units)| *units)
    }

    pub fn in_phase(&self, phase: &PhaseId) -> Units {
        self.phases.iter().find(|(taken, _)| taken == phase).map_or(0, |(_, units)| *units)
    }

    /// Counts what an event of this buyer takes or gives back.
    pub fn apply(&mut self, event: &Event) {
        event.takings().for_each(|(item, units)| self.add(item, units));
        self.add_to_phase(event.hold().and_then(|hold| hold.details.phase.as_ref()), event.units_taken());
    }

    pub fn add(&mut self, item: &ItemId, units: i64) {
        match self.items.iter_mut().find(|(taken, _)| taken == item) {
            Some((_, taken)) => *taken = taken.saturating_add_signed(units),
            None => self.items.push((item.clone(), units.max(0) as Units)),
        }
    }

    pub fn add_to_phase(&mut self, phase: Option<&PhaseId>, units: i64) {
        let Some(phase) = phase else { return };
        match self.phases.iter_mut().find(|(taken, _)| taken == phase) {
            Some((_, taken)) => *taken = taken.saturating_add_signed(units),
            None => self.phases.push((phase.clone(), units.max(0) as Units)),
        }
    }
}

impl Buyers {
    pub fn ids(&self) -> impl Iterator<Item = &BuyerId> {
        self.firsts.iter().map(|position| &self.at(position).hold.buyer)
    }

    pub fn at(&self, position: ReservationIndex) -> &Reservation {
        &self.reservations[position as usize]
    }

    pub fn get(&self, position: ReservationIndex) -> Option<&Reservation> {
        self.reservations.get(position as usize)
    }

    pub fn is_spent(&self, nonce: &[u8; 16]) -> bool {
        self.spent.contains(nonce)
    }

    pub fn find(&self, id: ReservationId) -> Option<ReservationIndex> {
        self.by_id.find(id, |position| self.at(position).hold.id == id)
    }

    pub fn find_by_key(&self, buyer: &BuyerId, key: &Text) -> Option<ReservationIndex> {
        let first = self.first(buyer)?;
        let wanted = (buyer, Some(key));
        let is_wanted = |position| key_of(self.at(position)) == wanted;
        if is_wanted(first) { Some(first) } else { self.by_key.find(wanted, is_wanted) }
    }

    fn first(&self, buyer: &BuyerId) -> Option<ReservationIndex> {
        self.firsts.find(buyer, |position| self.at(position).hold.buyer == *buyer)
    }

    /// A buyer's reservations, oldest first.
    pub fn of(&self, buyer: &BuyerId) -> impl DoubleEndedIterator<Item = &Reservation> {
        let first = self.first(buyer);
        let later = first.and_then(|first| self.regulars.get(&first)).into_iter().flat_map(|regular| &regular.later);
        first.into_iter().chain(later.copied()).map(|position| self.at(position))
    }

    pub fn taken(&self, buyer: &BuyerId) -> UnitsByItem {
        let Some(first) = self.first(buyer) else { return UnitsByItem::default() };
        self.regulars.get(&first).map_or_else(|| UnitsByItem::by(self.at(first)), |regular| regular.taken.clone())
    }

    pub fn next_deadline(&self) -> Option<Time> {
        self.deadlines.peek().map(|Reverse((time, _))| *time)
    }

    /// Takes a deadline that has passed off the heap.
    pub fn pop_due(&mut self, now: Time) -> Option<ReservationIndex> {
        self.next_deadline().filter(|&time| time <= now)?;
        self.deadlines.pop().map(|Reverse((_, position))| position)
    }

    pub fn look_again_at(&mut self, time: Time, position: ReservationIndex) {
        self.deadlines.push(Reverse((time, position)));
    }

    pub fn apply(&mut self, event: &Event) -> Result<(), InvalidEvent> {
        if let Event::Entered(entered) = event {
            self.spent.extend(entered.proof.nonce());
        }
        let Some(hold) = event.hold() else { return Ok(()) };
        match (event, self.find(hold.id)) {
            (Event::Reserved { key, decided_at, expires_at, grace_seconds, proof, .. }, None) => {
                self.spent.extend(proof);
                self.insert(
                    Reservation::new(hold.clone(), key.clone(), *decided_at, *expires_at, *grace_seconds),
                    event,
                );
            }
            (_, None) => return Err(InvalidEvent(format!("reservation {} was never made", hold.id))),
            (_, Some(position)) => {
                let reservation = &mut self.reservations[position as usize];
                reservation.apply(event)?;
                if let Event::Extended { .. } = event {
                    self.deadlines.push(Reverse((reservation.due_at(), position)));
                }
                if let Some(regular) = self.first(&hold.buyer).and_then(|first| self.regulars.get_mut(&first)) {
                    regular.taken.apply(event);
                }
            }
        }
        Ok(())
    }

    fn insert(&mut self, reservation: Reservation, reserved: &Event) {
        let first = self.first(&reservation.hold.buyer);
        let due_at = reservation.due_at();
        let position = self.reservations.push(reservation).try_into().expect("a segment holds under 2^32 reservations");
        self.look_again_at(due_at, position);

        let Self { reservations, firsts, regulars, by_id, by_key, .. } = self;
        let at = |position: ReservationIndex| &reservations[position as usize];
        by_id.insert(at(position).hold.id, position);
        let Some(first) = first else { return firsts.insert(&at(position).hold.buyer, position) };
        let regular =
            regulars.entry(first).or_insert_with(|| Regular { later: Vec::new(), taken: UnitsByItem::by(at(first)) });
        regular.later.push(position);
        regular.taken.apply(reserved);
        if at(position).key.is_some() {
            by_key.insert(key_of(at(position)), position);
        }
    }
}

fn key_of(reservation: &Reservation) -> (&BuyerId, Option<&Text>) {
    (&reservation.hold.buyer, reservation.key.as_ref())
}
