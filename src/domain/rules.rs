//! Judges a request on everything but stock. The view, the segments and the sequencer all call this one function,
//! so they refuse alike and in the same order.

use std::sync::Arc;

use super::queue::Turn;
use super::{
    BuyerId, Deadlines, Event, Hold, Invalid, Item, OrderLine, Proof, Refusal, Renewal, Request, RequestedLine, Scope,
    Seq, Terms, Time, UnitsByItem,
};

/// The rules that apply to a new reservation now.
#[derive(Clone, Debug, PartialEq)]
pub struct Rules {
    pub terms: Arc<Terms>,
    pub phase: Phase,
    /// The seq of the `halted` event, while the activity is halted.
    pub halt: Option<Seq>,
    /// The extension that the end of the last halt gave to holds.
    pub renewal: Renewal,
    /// A persistent set, so that blocking one more buyer does not copy a long list.
    pub blocked: imbl::HashSet<BuyerId>,
}

/// The kind of request that is being judged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestKind {
    Race,
    LatePayment,
    /// A request to enter the queue.
    Entry,
    /// An entry that has reached the front of the queue.
    Turn,
}

/// Whether an admin has stopped the sale. With the window and any halt, it makes the [`State`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Phase {
    Running,
    Paused,
    Closed,
}

impl Phase {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum State {
    Scheduled,
    Open,
    Paused,
    Halted,
    Closed,
}

impl State {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl Rules {
    pub fn new(terms: Arc<Terms>) -> Self {
        Self { terms, phase: Phase::Running, halt: None, renewal: Renewal::default(), blocked: imbl::HashSet::new() }
    }

    /// Whether the activity is closed, regardless of any halt.
    pub fn is_closed(&self, now: Time) -> bool {
        self.phase == Phase::Closed || self.terms.closes_at.is_some_and(|closes_at| now >= closes_at)
    }

    pub fn deadlines(&self) -> Deadlines {
        if self.halt.is_some() { Deadlines::Suspended } else { Deadlines::Running(self.renewal) }
    }

    pub fn state(&self, now: Time) -> State {
        if self.halt.is_some() {
            State::Halted
        } else if self.is_closed(now) {
            State::Closed
        } else if self.phase == Phase::Paused {
            State::Paused
        } else if now < self.terms.opens_at {
            State::Scheduled
        } else {
            State::Open
        }
    }

    pub fn check_items(&self, wants: &[RequestedLine]) -> Result<(), Invalid> {
        match wants.iter().position(|requested| !self.terms.items.contains_key(&requested.item)) {
            Some(index) => Err(Invalid::new(
                format_args!("lines[{index}].item"),
                format_args!("this activity has no item {}", wants[index].item),
            )),
            None => Ok(()),
        }
    }

    /// Decides whether a buyer who already has `taken` may have this basket, if there is stock. `others_wait` says
    /// whether an entry is waiting for any of its items.
    pub(super) fn judge(
        &self,
        request: &Request,
        taken: &UnitsByItem,
        kind: RequestKind,
        others_wait: bool,
        now: Time,
    ) -> Result<(), Refusal> {
        self.check_items(&request.wants)?;
        if kind == RequestKind::Entry && !self.terms.takes_entries() && !others_wait {
            return Err(Refusal::NoQueue);
        }
        let is_draw = self.terms.draw.is_some();
        let is_early = now < self.terms.opens_at && !(is_draw && kind == RequestKind::Entry);
        match self.state(now) {
            State::Closed => return Err(Refusal::Closed),
            State::Halted => return Err(Refusal::Halted),
            _ if is_early => return Err(Refusal::NotOpen { opens_at: self.terms.opens_at }),
            State::Paused => return Err(Refusal::Paused),
            State::Open | State::Scheduled => {}
        }
        if !self.blocked.is_empty() && self.blocked.contains(&request.buyer) {
            return Err(Refusal::Blocked);
        }
        self.check_standing(request)?;
        if (kind == RequestKind::Race && is_draw)
            || (matches!(kind, RequestKind::Race | RequestKind::LatePayment) && others_wait)
        {
            return Err(Refusal::EntryRequired);
        }
        for requested in &request.wants {
            let price = self.item(requested).price;
            // A buyer who is asking now can be shown the new price. One who has waited or paid is refused only if it
            // has risen.
            let is_asking = matches!(kind, RequestKind::Race | RequestKind::Entry);
            if requested.price.is_some_and(|seen| seen < price || (seen > price && is_asking)) {
                return Err(Refusal::PriceChanged { item: requested.item.clone(), price });
            }
        }
        self.check_limits(&request.wants, taken)
    }

    fn check_standing(&self, request: &Request) -> Result<(), Refusal> {
        let Terms { tiers, limit_per_identity, challenge, .. } = &*self.terms;
        if tiers.as_ref().is_some_and(|tiers| request.tier.as_ref().is_none_or(|tier| !tiers.contains(tier))) {
            return Err(Refusal::WrongTier);
        }
        match limit_per_identity.keys().find(|&kind| request.identities.iter().all(|given| given.kind != *kind)) {
            Some(kind) => Err(Refusal::NoIdentity(kind.clone())),
            None if *challenge && request.proof == Proof::Missing => Err(Refusal::ChallengeRequired),
            None => Ok(()),
        }
    }

    fn check_limits(&self, wants: &[RequestedLine], taken: &UnitsByItem) -> Result<(), Refusal> {
        let reached = |limit, scope| Err(Refusal::LimitReached { limit, scope, reservations: Vec::new() });
        if let Some(limit) = self.terms.limit_per_buyer
            && taken.total() + wants.iter().map(|requested| requested.quantity).sum::<u64>() > limit
        {
            return reached(limit, Scope::Buyer);
        }
        for requested in wants {
            if let Some(limit) = self.item(requested).limit_per_buyer
                && taken.of(&requested.item) + requested.quantity > limit
            {
                return reached(limit, Scope::Item(requested.item.clone()));
            }
        }
        Ok(())
    }

    /// The events of a request that was judged and has its units.
    pub(super) fn grant(&self, request: Request, turn: Option<Turn>, now: Time) -> Vec<Event> {
        let line = |requested: &RequestedLine| OrderLine {
            item: requested.item.clone(),
            quantity: requested.quantity,
            price: self.item(requested).price,
        };
        let hold = Hold { id: request.id, buyer: request.buyer, lines: request.wants.iter().map(line).collect() };
        let expires_at = now.plus_seconds(self.terms.hold_seconds);
        let Request { key, by, mut identities, proof, .. } = request;
        identities.retain(|identity| self.terms.limit_per_identity.contains_key(&identity.kind));
        let proof = proof.nonce();
        let confirmed = self.terms.instant.then(|| Event::Confirmed { hold: hold.clone(), payment: None, received: 0 });
        let grace_seconds = self.terms.grace_seconds;
        let reserved =
            Event::Reserved { hold, key, decided_at: now, expires_at, grace_seconds, by, identities, proof, turn };
        std::iter::once(reserved).chain(confirmed).collect()
    }

    /// The position of a known item.
    pub(super) fn index(&self, requested: &RequestedLine) -> usize {
        self.terms.items.get_index_of(&requested.item).expect("items are checked first")
    }

    fn item(&self, requested: &RequestedLine) -> &Item {
        &self.terms.items[&requested.item]
    }
}
