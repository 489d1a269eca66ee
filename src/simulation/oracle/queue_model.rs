//! What the stored log says of the queue. Ranks are worked out here, from `docs/reference/api.md`, and never read from
//! an event. The model refuses an event that passes the draw or ends an entry twice, whoever asked for it.

use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use sha2::{Digest, Sha256};

use super::order::Order;
use crate::domain::queue::draw::{Hash, Record};
use crate::domain::queue::history::{History, Move, Outcome};
use crate::domain::queue::{DropReason, Entered, Entry, EntryStatus, Progress, Stage};
use crate::domain::{
    BuyerId, EntryId, Event, Identity, ItemId, RequestedLine, ReservationId, Seq, Status, Terms, Text, Units,
};

/// An entry as the log tells it. The log has no `Lost`.
#[derive(Clone, Debug)]
pub struct Entrant {
    pub entered: Rc<Entered>,
    /// Whether anyone but its buyer withdrew it, or released its hold.
    is_removed: bool,
    pub rank: Option<u32>,
    pub status: EntryStatus,
    pub reservation: Option<ReservationId>,
    pub reason: Option<DropReason>,
    pub is_in_the_draw: bool,
}

#[derive(Clone, Default)]
pub struct Queue {
    /// In the order of arrival.
    pub entrants: Vec<Entrant>,
    pub stage: Stage,
    history: History,
    /// Known once the draw is made.
    secret: Option<Hash>,
    pub randomness: Option<Text>,
}

impl Queue {
    pub fn find(&self, id: EntryId, buyer: &Option<BuyerId>) -> Option<&Entrant> {
        let is_theirs = |entrant: &&Entrant| buyer.as_ref().is_none_or(|buyer| *buyer == entrant.entered.buyer);
        self.entrants.iter().rfind(|entrant| entrant.entered.id == id).filter(is_theirs)
    }

    pub fn of<'a>(&'a self, buyer: &BuyerId) -> impl Iterator<Item = &'a Entrant> {
        self.entrants.iter().filter(move |entrant| entrant.entered.buyer == *buyer)
    }

    pub fn waiting(&self) -> impl Iterator<Item = &Entrant> {
        self.entrants.iter().filter(|entrant| entrant.is_waiting())
    }

    pub fn is_empty(&self) -> bool {
        self.waiting().next().is_none()
    }

    pub fn waits_for<'a>(&self, mut items: impl Iterator<Item = &'a ItemId>) -> bool {
        items.any(|item| self.waiting().any(|entrant| entrant.wants(item)))
    }

    /// The units that waiting entries ask for.
    pub fn asked_for_under(&self, identity: &Identity) -> Units {
        let sharing = self.waiting().filter(|entrant| entrant.entered.identities.contains(identity));
        sharing.flat_map(|entrant| &entrant.entered.wants).map(|requested| requested.quantity).sum()
    }

    /// What an entry made now would have. None is given until a draw's entries are sealed.
    pub fn next_rank(&self, terms: &Terms) -> Option<u32> {
        (terms.draw.is_none() || self.stage != Stage::Entering).then(|| self.ranks_given() + 1)
    }

    fn ranks_given(&self) -> u32 {
        self.entrants.iter().filter(|entrant| entrant.is_in_the_draw || entrant.rank.is_some()).count() as u32
    }

    fn sealed(&self) -> impl Iterator<Item = &Entrant> {
        self.entrants.iter().filter(|entrant| entrant.is_in_the_draw)
    }

    pub fn seed(&self, secret: &Hash, randomness: Option<&str>) -> Hash {
        let randomness = randomness.unwrap_or("").as_bytes();
        hash(&[b"doorbuster.draw.v1", secret, &digest(self.sealed()), randomness])
    }

    /// A page of the public record.
    pub fn record(&self, skip: usize, limit: usize, is_closed: bool, orders: &[Rc<Order>]) -> Record {
        let outcome = |entrant: &Entrant| {
            Some(match orders.iter().find(|order| Some(order.hold.id) == entrant.reservation)?.status {
                Status::Held => Outcome::Holding,
                Status::Confirmed => Outcome::Paid,
                Status::Expired | Status::Released => Outcome::Forfeited,
                Status::Refunded => Outcome::Refunded,
            })
        };
        Record {
            outcomes: self.sealed().skip(skip).take(limit).map(outcome).collect(),
            removed: self.sealed().skip(skip).take(limit).map(|entrant| entrant.is_removed).collect(),
            history: self.history.clone(),
            digest: (self.stage != Stage::Entering).then(|| digest(self.sealed())),
            secret: self.secret,
            randomness: self.randomness.clone(),
            count: self.sealed().count(),
            entries: self.sealed().skip(skip).take(limit).map(|entrant| entrant.shown(is_closed)).collect(),
        }
    }

    /// Checks what the public status says of the queue.
    pub fn agrees_with(&self, told: &Progress, terms: &Terms) -> Result<()> {
        let reached = |item: &ItemId| {
            let has_it = |entrant: &&Entrant| entrant.wants(item);
            let served = self.entrants.iter().filter(|entrant| entrant.status == EntryStatus::Served);
            served.filter(has_it).filter_map(|entrant| entrant.rank).max().unwrap_or(0)
        };
        let waiting = self.waiting().count() as u32;
        let ranked = self.ranks_given();
        let waiting_for = |item| self.waiting().filter(|entrant| entrant.wants(item)).count() as u32;
        let waiting_for = terms.items.keys().map(waiting_for).collect();
        let waiting_units = |item: &ItemId| {
            let lines = self.waiting().flat_map(|entrant| &entrant.entered.wants);
            lines.filter(|line| line.item == *item).map(|line| line.quantity).sum()
        };
        let waiting_units = terms.items.keys().map(waiting_units).collect();
        let reached = terms.items.keys().map(reached).collect();
        let due = Progress { waiting, waiting_for, waiting_units, ranked, reached, stage: self.stage };
        let mut told = told.clone();
        told.waiting_for.resize(terms.items.len(), 0);
        told.waiting_units.resize(terms.items.len(), 0);
        told.reached.resize(terms.items.len(), 0);
        ensure!(told == due, "the engine has the queue at {told:?}, the log at {due:?}");
        Ok(())
    }

    /// The sales of a history share one queue for as long as it does not change.
    pub fn follow(queue: &mut Rc<Self>, event: &Event, terms: &Terms) -> Result<()> {
        match event {
            Event::Entered(entered) => Rc::make_mut(queue).join(entered, terms)?,
            Event::Withdrawn { id, buyer, why } => {
                let entrant = Rc::make_mut(queue).end(*id, buyer, EntryStatus::Withdrawn)?;
                entrant.reason = DropReason::of(why);
                entrant.is_removed = &*why.by != "buyer";
            }
            Event::Released { hold, why } if terms.draw.is_some() => {
                let mut entrants = Rc::make_mut(queue).entrants.iter_mut();
                if let Some(entrant) = entrants.find(|entrant| entrant.reservation == Some(hold.id)) {
                    entrant.is_removed = &*why.by != "buyer";
                }
            }
            Event::Reserved { hold, turn: Some(turn), .. } => {
                let entrant = Rc::make_mut(queue).end(turn.entry, &hold.buyer, EntryStatus::Served)?;
                ensure!(entrant.rank == Some(turn.rank), "the entry's rank is {:?}", entrant.rank);
                entrant.reservation = Some(hold.id);
            }
            Event::Reserved { .. } if terms.draw.is_some() => bail!("a racer passes the draw"),
            Event::Sealed { .. } => {
                let queue = Rc::make_mut(queue);
                queue.entrants.iter_mut().for_each(|entrant| entrant.is_in_the_draw = entrant.is_waiting());
                queue.stage = Stage::Sealed;
            }
            Event::Drawn { secret, randomness, .. } => Rc::make_mut(queue).draw(secret, randomness, terms)?,
            _ => {}
        }
        Ok(())
    }

    /// Notes the events that the draw's record lists. `terms` are those before the event.
    pub fn note_promise(queue: &mut Rc<Self>, seq: Seq, event: &Event, terms: &Terms) {
        let entries = queue.entrants.len();
        match event {
            Event::Sealed { .. } | Event::Drawn { .. } => {}
            Event::Edited { terms: to, .. } if to.draw.is_some() && entries > 0 && to.opens_at != terms.opens_at => {
                Rc::make_mut(queue).history.moves.push(Move { from: terms.opens_at, to: to.opens_at, entries });
            }
            Event::Edited { terms: to, .. }
                if to.draw.is_some() && (to.draw != terms.draw || to.opens_at != terms.opens_at) =>
            {
                Rc::make_mut(queue).history.seqs.clear();
            }
            _ => return,
        }
        Rc::make_mut(queue).history.seqs.push(seq);
    }

    fn join(&mut self, entered: &Entered, terms: &Terms) -> Result<()> {
        let rank = self.next_rank(terms);
        ensure!(!self.of(&entered.buyer).any(|it| it.competes_with(&entered.wants, terms)), "a buyer waits twice");
        ensure!(rank.is_some() || entered.decided_at < terms.opens_at, "an entry joins the draw after the opening");
        let entered = Rc::new(entered.clone());
        let status = EntryStatus::Waiting;
        self.entrants.push(Entrant {
            entered,
            rank,
            status,
            reservation: None,
            reason: None,
            is_in_the_draw: false,
            is_removed: false,
        });
        Ok(())
    }

    fn end(&mut self, id: EntryId, buyer: &BuyerId, status: EntryStatus) -> Result<&mut Entrant> {
        let is_meant = |entrant: &&mut Entrant| entrant.entered.id == id && entrant.entered.buyer == *buyer;
        let entrant = self.entrants.iter_mut().find(is_meant).context("the buyer has no such entry")?;
        ensure!(entrant.is_waiting(), "P4: the entry is already {:?}", entrant.status);
        entrant.status = status;
        Ok(entrant)
    }

    fn draw(&mut self, secret: &Hash, randomness: &Option<Text>, terms: &Terms) -> Result<()> {
        let is_promised = terms.draw.as_ref().is_some_and(|draw| draw.commitment == hash(&[secret]));
        ensure!(is_promised, "the secret is not the one that was committed to");
        let seed = self.seed(secret, randomness.as_deref());
        let mut sealed = Vec::from_iter(self.entrants.iter_mut().filter(|entrant| entrant.is_in_the_draw));
        sealed.sort_by_cached_key(|entrant| hash(&[&seed, entrant.entered.id.0.as_bytes()]));
        sealed.into_iter().zip(1..).for_each(|(entrant, rank)| entrant.rank = Some(rank));
        (self.stage, self.secret, self.randomness) = (Stage::Drawn, Some(*secret), randomness.clone());
        Ok(())
    }
}

impl Entrant {
    pub fn is_waiting(&self) -> bool {
        self.status == EntryStatus::Waiting
    }

    pub fn wants(&self, item: &ItemId) -> bool {
        self.entered.wants.iter().any(|requested| requested.item == *item)
    }

    /// Whether it keeps its buyer from entering for these too.
    pub fn competes_with(&self, wants: &[RequestedLine], terms: &Terms) -> bool {
        self.is_waiting() && (terms.draw.is_some() || wants.iter().any(|requested| self.wants(&requested.item)))
    }

    /// As a draw's record shows it.
    pub fn shown(&self, is_closed: bool) -> Entry {
        let Entered { id, buyer, wants, .. } = &*self.entered;
        let status = if is_closed && self.is_waiting() { EntryStatus::Lost } else { self.status };
        let rank = self.rank;
        let reservation = self.reservation;
        Entry {
            id: *id,
            buyer: buyer.clone(),
            wants: wants[..].into(),
            status,
            rank,
            ahead: None,
            reason: self.reason,
            reservation,
        }
    }
}

pub fn hash(parts: &[&[u8]]) -> Hash {
    Sha256::digest(parts.concat()).into()
}

pub fn digest<'a>(entrants: impl Iterator<Item = &'a Entrant>) -> Hash {
    hash(&Vec::from_iter(entrants.map(|entrant| entrant.entered.id.0.as_bytes().as_slice())))
}
