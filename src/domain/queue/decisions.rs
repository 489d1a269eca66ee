//! What the queue decides: who may enter, when the draw is made, and whose turn it is.

use super::draw::{self, Hash, Record};
use super::entries::{Basket, EntryIndex};
use super::{BY_THE_QUEUE, DropReason, Entered, Entry, EntryStatus, Stage, Turn};
use crate::domain::rules::RequestKind;
use crate::domain::state::identities::UnitsByIdentity;
use crate::domain::{
    Activity, Attribution, BuyerId, EntryId, Event, Identity, Invalid, Mode, Proof, QueueLimit, Refusal, Request,
    RequestedLine, ReservationId, Text, Time, UnitsByItem,
};

/// Entries are capped because the sequencer does nothing else during a shuffle, which must be over well within a lease.
const MAX_WAITING: usize = 5_000_000;
/// Baskets are capped because units that come back are offered to each different basket in turn.
const MAX_BASKETS: usize = 20_000;
/// The second half of the baskets is kept for buyers with fewer waiting entries than this, so that it takes a
/// thousand buyers to fill it.
const FAIR_SHARE_OF_BASKETS: usize = 10;
/// A buyer's entries are capped because they are searched one by one.
const MAX_ENTRIES_OF_A_BUYER: usize = 1_000;

/// The result of a request to enter the queue.
pub enum Admission {
    New(Vec<Event>),
    /// The entry that this request, or one like it, made before.
    Repeat(EntryId),
}

impl Activity {
    /// Decides a request to enter the queue. The caller has checked that its items exist.
    pub fn enter(
        &self,
        id: EntryId,
        mut request: Request,
        taken: &UnitsByItem,
        now: Time,
    ) -> Result<Admission, Refusal> {
        let entries = &self.entries;
        let state = self.state();
        let buyer = &request.buyer;
        request.wants.sort_unstable_by(|left, right| left.item.cmp(&right.item));
        let repeat = |index: EntryIndex| {
            let units = |requested: &RequestedLine| (requested.item.clone(), requested.quantity);
            let is_same = entries.wants(entries.at(index).basket).iter().map(units).eq(request.wants.iter().map(units));
            is_same.then(|| Admission::Repeat(entries.at(index).id))
        };
        if let Some(index) = request.key.as_ref().and_then(|key| entries.find_by_key(buyer, key)) {
            return repeat(index).ok_or(Refusal::KeyReused);
        }
        let terms = &state.rules.terms;
        let is_wanted =
            |requested: &RequestedLine| request.wants.binary_search_by(|asked| asked.item.cmp(&requested.item)).is_ok();
        let competes =
            |&index: &EntryIndex| terms.draw.is_some() || entries.wants(entries.at(index).basket).iter().any(is_wanted);
        if let Some(index) = self.waiting_entries_of(buyer).find(competes) {
            // A new key would not be remembered, so its retry could enter again once this entry is served.
            return repeat(index).filter(|_| request.key.is_none()).ok_or(Refusal::AlreadyEntered);
        }

        self.access_codes.redeem(&mut request)?;
        state.judge(&request, &[], taken, RequestKind::Entry, now)?;
        // Waiting entries count too, so accounts that share an identity cannot enter for more units than they could
        // win.
        let asked_for = |identity: &Identity| state.by_identity.units(identity) + entries.asked_for.units(identity);
        UnitsByIdentity::check(asked_for, &state.rules, &request.identities, request.units())?;
        self.check_room(&request).map_err(Refusal::QueueFull)?;
        let rank = (terms.draw.is_none() || state.queue.stage != Stage::Entering).then_some(state.queue.ranked + 1);
        let Request { buyer, wants, key, by, tier, identities, proof, details, .. } = request;
        let (identities, traits) = state.rules.split_limited(identities);
        let wants = wants.into_boxed_slice();
        let entered =
            Entered { id, buyer, wants, rank, decided_at: now, key, tier, identities, traits, proof, by, details };
        Ok(Admission::New(vec![Event::Entered(entered)]))
    }

    fn waiting_entries_of(&self, buyer: &BuyerId) -> impl Iterator<Item = EntryIndex> {
        self.entries.of(buyer).filter(|&index| self.entries.at(index).status == EntryStatus::Waiting)
    }

    /// The limits that buyers share count only the entries that are waiting.
    fn check_room(&self, Request { buyer, wants, .. }: &Request) -> Result<(), QueueLimit> {
        if self.entries.of(buyer).nth(MAX_ENTRIES_OF_A_BUYER - 1).is_some() {
            return Err(QueueLimit::EntriesOfBuyer(MAX_ENTRIES_OF_A_BUYER));
        }
        if self.state().queue.waiting as usize >= MAX_WAITING {
            return Err(QueueLimit::WaitingEntries(MAX_WAITING));
        }
        // There are only as many baskets of one unit as there are items and prices, so there is always room for them.
        if matches!(wants[..], [RequestedLine { quantity: 1, .. }]) || self.entries.is_queued(wants) {
            return Ok(());
        }
        let has_their_share = self.waiting_entries_of(buyer).count() >= FAIR_SHARE_OF_BASKETS;
        let limit = if has_their_share { MAX_BASKETS / 2 } else { MAX_BASKETS };
        if self.entries.baskets().len() >= limit {
            return Err(QueueLimit::DifferentBaskets(limit));
        }
        Ok(())
    }

    /// Corrects a request with what the sequencer knows of its buyer, since their segment may not have heard of a
    /// served entry yet.
    pub fn update(&self, request: &mut Request, taken: &mut UnitsByItem) {
        if let Some(known) = self.entries.taken(&request.buyer) {
            *taken = known;
        }
        if request.proof.nonce().is_some_and(|nonce| self.entries.spent.contains(&nonce)) {
            request.proof = Proof::Missing;
        }
    }

    pub fn entry(&self, id: EntryId, buyer: Option<&BuyerId>, now: Time) -> Result<Entry, Refusal> {
        let index = self.entries.find(id).filter(|&index| buyer.is_none_or(|buyer| buyer == self.entries.buyer(index)));
        Ok(self.entries.entry(index.ok_or(Refusal::NoSuchEntry)?, self.is_closed(now)))
    }

    /// Returns a page of a buyer's entries, oldest first.
    pub fn entries_of(&self, buyer: &BuyerId, skip: usize, limit: usize, now: Time) -> Vec<Entry> {
        let newest_first: Vec<_> = self.entries.of(buyer).collect();
        let page = newest_first.into_iter().rev().skip(skip).take(limit);
        page.map(|index| self.entries.entry(index, self.is_closed(now))).collect()
    }

    pub fn record(&self, skip: usize, limit: usize, now: Time) -> Record {
        let page = self.entries.sealed.iter().skip(skip).take(limit);
        let entries: Vec<_> = page.map(|&index| self.entries.listed(index, self.is_closed(now))).collect();
        let outcomes = entries.iter().map(|entry| self.entries.outcomes.of(entry.reservation?)).collect();
        let removed = entries.iter().map(|entry| self.entries.removals.has(entry.id)).collect();
        Record { entries, outcomes, removed, ..self.entries.record.clone() }
    }

    fn is_closed(&self, now: Time) -> bool {
        self.state().rules.is_closed(now)
    }

    /// The draw's next event, if its time has come and it needs nothing from anyone.
    pub fn draw_step(&self, secret: Option<&Hash>, now: Time) -> Option<Event> {
        let rules = &self.state().rules;
        let promise = rules.terms.draw.as_ref().filter(|_| rules.halt.is_none())?;
        let needs_nothing = promise.source.is_none() && promise.beacon.is_none();
        match self.state().queue.stage {
            Stage::Entering if now >= rules.terms.opens_at && rules.mode != Mode::Closed => {
                let digest = draw::digest(self.entries.waiting().map(|index| self.entries.at(index).id));
                Some(Event::Sealed { entries: self.state().queue.waiting, digest })
            }
            Stage::Sealed if needs_nothing => Some(self.drawn(secret, None, Text::stored(BY_THE_QUEUE))),
            _ => None,
        }
    }

    /// A halt can delay the seal until the beacon's round is public. Withdrawing entries would then choose the order.
    pub fn check_withdrawal(&self, now: Time) -> Result<(), Refusal> {
        let terms = &self.state().rules.terms;
        let is_overdue = self.state().queue.stage == Stage::Entering && now >= terms.opens_at;
        if is_overdue && terms.beacon().is_some() { Err(Refusal::Halted) } else { Ok(()) }
    }

    pub fn supply(&self, secret: Option<&Hash>, randomness: Text, by: Text) -> Result<Option<Event>, Refusal> {
        let terms = &self.state().rules.terms;
        let wrong = |problem| Err(Invalid::new("randomness", problem).into());
        match self.state().queue.stage {
            _ if terms.draw.as_ref().is_none_or(|draw| draw.source.is_none() && draw.beacon.is_none()) => {
                wrong("the activity names no randomness_source")
            }
            Stage::Entering | Stage::Sealed if self.state().rules.halt.is_some() => Err(Refusal::Halted),
            Stage::Entering => Err(Refusal::NotOpen { opens_at: Some(terms.opens_at) }),
            Stage::Drawn if self.entries.record.randomness.as_ref() == Some(&randomness) => Ok(None),
            _ if let Some(beacon) = terms.beacon().filter(|beacon| !beacon.verifies(&randomness)) => {
                let problem = format!("is not the signature of round {} of the draw's beacon", beacon.round);
                Err(Invalid::new("signature", problem).into())
            }
            Stage::Sealed => Ok(Some(self.drawn(secret, Some(randomness), by))),
            Stage::Drawn => wrong("the draw has been made with another value"),
        }
    }

    fn drawn(&self, secret: Option<&Hash>, randomness: Option<Text>, by: Text) -> Event {
        let secret = secret.expect("a draw that is still to be made is loaded with its secret");
        let digest = self.entries.record.digest.expect("the entries are sealed");
        Event::Drawn { secret: *secret, seed: draw::seed(secret, &digest, randomness.as_deref()), randomness, by }
    }

    pub fn has_room_for_a_hold(&self) -> bool {
        self.state().rules.terms.max_open_holds.is_none_or(|most| self.open_holds < most.into())
    }

    /// The rank of the first entry that waits for this basket, if its units are there and on sale.
    pub fn first_that_fits(&self, basket: Basket) -> Option<u32> {
        let rank = self.entries.at(self.entries.first(basket)?).rank();
        let wants = self.entries.wants(basket);
        let is_on_sale = wants.iter().all(|requested| self.state().rules.item(requested).on_sale);
        rank.filter(|_| is_on_sale && self.state().check_stock(wants, &[]).is_ok())
    }

    /// Gives the basket's first entry its hold. If its buyer could not reserve the basket now, the entry is withdrawn.
    pub fn serve(&self, basket: Basket, now: Time) -> Vec<Event> {
        let index = self.entries.first(basket).expect("somebody waits for the basket");
        let kept = self.entries.at(index);
        let buyer = self.entries.buyer(index).clone();
        let by = Text::stored(BY_THE_QUEUE);
        let (tier, identities) = self.entries.standing(index);
        let taken = self.entries.taken(&buyer).unwrap_or_default();
        let request = Request {
            id: ReservationId::new(now, self.state().rules.key.shard(&buyer), kept.id.0.as_u64_pair().1 << 2),
            buyer,
            wants: self.entries.wants(basket).into(),
            key: None,
            by,
            tier,
            identities,
            proof: if kept.has_proof { Proof::Waived } else { Proof::Missing },
            details: self.entries.details_of(kept.id),
        };
        let reason = match self.state().judge(&request, &[], &taken, RequestKind::Turn, now) {
            Ok(()) => {
                let turn = Turn { entry: kept.id, rank: kept.rank().expect("a queued entry has a rank") };
                return self.state().rules.grant(request, Some(turn), now);
            }
            Err(Refusal::Blocked) => DropReason::Blocked,
            Err(Refusal::ChallengeRequired) => DropReason::ChallengeRequired,
            Err(Refusal::PriceChanged { .. }) => DropReason::PriceChanged,
            Err(Refusal::LimitReached { .. } | Refusal::Invalid(_)) => DropReason::LimitReached,
            Err(_) => DropReason::NotEligible,
        };
        let why = Attribution { by: request.by, reason: Some(Text::stored(reason.name())) };
        vec![Event::Withdrawn { id: kept.id, buyer: request.buyer, why }]
    }
}
