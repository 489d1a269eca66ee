//! Judges a request on everything but stock. The view, the segments and the sequencer all call this one function,
//! so they refuse alike and in the same order.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::carry_over::Carried;
use super::queue::Turn;
use super::{
    ActivityId, ActivityKey, BuyerId, CodeSource, Deadlines, Event, Hold, Identity, Invalid, Item, OrderLine, Phase,
    Proof, Refusal, Renewal, Request, RequestedLine, Scope, Seq, Terms, Time, Units, UnitsByItem,
};

/// Every reply about an order lists its codes, so one order has at most this many.
const MAX_CODES_OF_AN_ORDER: Units = 1_000;

/// The rules that apply to a new reservation now.
#[derive(Clone, Debug, PartialEq)]
pub struct Rules {
    pub terms: Arc<Terms>,
    pub mode: Mode,
    /// The seq of the `halted` event, while the activity is halted.
    pub halt: Option<Seq>,
    /// The extension that the end of the last halt gave to holds.
    pub renewal: Renewal,
    /// A persistent set, so that blocking one more buyer does not copy a long list.
    pub blocked: imbl::HashSet<BuyerId>,
    /// What was bought in each activity that the terms carry over, or once did.
    pub(super) carried: BTreeMap<ActivityId, Carried>,
    pub key: ActivityKey,
}

/// The kind of request that is being judged.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RequestKind {
    Race,
    LatePayment,
    /// The units that a change adds to a hold.
    Change,
    /// A request to enter the queue.
    Entry,
    /// An entry that has reached the front of the queue.
    Turn,
}

/// Whether an admin has stopped the sale. With the window and any halt, it makes the [`State`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Mode {
    Running,
    Paused,
    Closed,
}

impl Mode {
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
        let renewal = Renewal::default();
        Self {
            terms,
            mode: Mode::Running,
            halt: None,
            renewal,
            blocked: imbl::HashSet::new(),
            carried: BTreeMap::new(),
            key: ActivityKey::default(),
        }
    }

    /// Rules that are rebuilt for showing, with no blocked buyers and nothing carried over.
    pub fn public(terms: Arc<Terms>, mode: Mode, halt: Option<Seq>) -> Self {
        Self { mode, halt, ..Self::new(terms) }
    }

    /// Whether the activity is closed, regardless of any halt.
    pub fn is_closed(&self, now: Time) -> bool {
        self.mode == Mode::Closed || self.terms.closes_at.is_some_and(|closes_at| now >= closes_at)
    }

    pub fn deadlines(&self) -> Deadlines {
        if self.halt.is_some() { Deadlines::Suspended } else { Deadlines::Running(self.renewal) }
    }

    /// When the next phase must be logged as begun. None begins during a halt, or after an admin has closed the sale.
    pub fn next_phase_at(&self) -> Option<Time> {
        let phase = self.terms.phase_to_begin().filter(|_| self.halt.is_none() && self.mode != Mode::Closed)?;
        Some(phase.starts_at)
    }

    /// Whether a phase has started and is not logged yet. Nothing may be decided under these rules then.
    pub fn is_phase_due(&self, now: Time) -> bool {
        self.next_phase_at().is_some_and(|starts_at| starts_at <= now)
    }

    /// The start of the first phase that may lift a refusal.
    pub fn next_chance(&self, refusal: &Refusal, now: Time) -> Option<Time> {
        let mut later = self.terms.phases_after(now);
        let phase = match refusal {
            Refusal::WrongTierForPhase { next_at } => return *next_at,
            Refusal::NotOpen { .. } | Refusal::LimitReached { scope: Scope::Phase(_), .. } => later.next(),
            Refusal::Short { item, quota: None, .. } => {
                // Only the sequencer knows for which phases codes have been imported.
                let is_imported = self.terms.items.get(item)?.codes == Some(CodeSource::Imported);
                later.find(|phase| is_imported || phase.add_stock.get(item).is_some_and(|&units| units > 0))
            }
            _ => None,
        };
        phase.map(|phase| phase.starts_at)
    }

    pub fn state(&self, now: Time) -> State {
        if self.halt.is_some() {
            State::Halted
        } else if self.is_closed(now) {
            State::Closed
        } else if self.mode == Mode::Paused {
            State::Paused
        } else if !self.terms.is_on_schedule(now) {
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

    /// Checks the size of a whole basket of known items.
    pub(super) fn check_size(&self, wants: &[RequestedLine]) -> Result<(), Invalid> {
        let units: Units = wants.iter().map(|requested| requested.quantity).sum();
        if let Some(most) = self.terms.max_per_order.filter(|&most| units > most) {
            return Err(Invalid::new("lines", format!("must have at most {most} units (max_per_order), not {units}")));
        }
        let with_codes = wants.iter().filter(|requested| self.item(requested).codes.is_some());
        if units > MAX_CODES_OF_AN_ORDER && with_codes.map(|it| it.quantity).sum::<Units>() > MAX_CODES_OF_AN_ORDER {
            return Err(Invalid::new("lines", format!("must have at most {MAX_CODES_OF_AN_ORDER} units with codes")));
        }
        Ok(())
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
        self.check_size(&request.wants)?;
        if kind == RequestKind::Entry && !self.terms.takes_entries() && !others_wait {
            return Err(Refusal::NoQueue);
        }
        let is_draw = self.terms.draw.is_some();
        let is_early = !(self.terms.is_on_schedule(now) || (is_draw && kind == RequestKind::Entry));
        match self.state(now) {
            State::Closed => return Err(Refusal::Closed),
            State::Halted => return Err(Refusal::Halted),
            _ if is_early => return Err(Refusal::NotOpen { opens_at: self.terms.next_opening(now) }),
            State::Paused => return Err(Refusal::Paused),
            State::Open | State::Scheduled => {}
        }
        if !self.blocked.is_empty() && self.blocked.contains(&request.buyer) {
            return Err(Refusal::Blocked);
        }
        self.check_tier(request, kind, now)?;
        self.check_standing(request)?;
        // An entry keeps its place while its item is off sale, so this is not reached at its turn.
        if let Some(requested) = request.wants.iter().find(|requested| !self.item(requested).on_sale) {
            return Err(Refusal::OffSale { item: requested.item.clone() });
        }
        if (kind == RequestKind::Race && is_draw)
            || (!matches!(kind, RequestKind::Entry | RequestKind::Turn) && others_wait)
        {
            return Err(Refusal::EntryRequired);
        }
        for requested in &request.wants {
            let price = self.item(requested).price;
            // A buyer who is asking now can be shown the new price. One who has waited or paid is refused only if it
            // has risen.
            let is_asking = matches!(kind, RequestKind::Race | RequestKind::Entry | RequestKind::Change);
            if requested.price.is_some_and(|seen| seen < price || (seen > price && is_asking)) {
                return Err(Refusal::PriceChanged { item: requested.item.clone(), price });
            }
        }
        let phase = match kind {
            // A hold may shrink even if it stays above a limit that was lowered.
            RequestKind::Change if request.wants.is_empty() => return Ok(()),
            RequestKind::LatePayment | RequestKind::Change => {
                request.details.phase.as_ref().and_then(|id| self.terms.phase(id))
            }
            _ => self.terms.phase_at(now),
        };
        self.check_limits(request, taken, phase)
    }

    /// A buyer's tier is not logged with their hold, so it is not judged again for what they were once allowed.
    fn check_tier(&self, request: &Request, kind: RequestKind, now: Time) -> Result<(), Refusal> {
        let tier = request.tier.as_ref();
        let is_new_hold = !matches!(kind, RequestKind::LatePayment | RequestKind::Change);
        if is_new_hold && self.terms.tiers.as_ref().is_some_and(|tiers| tier.is_none_or(|tier| !tiers.contains(tier))) {
            return Err(Refusal::WrongTier);
        }
        let is_new_to = |phase: &&Phase| {
            is_new_hold || (kind == RequestKind::Change && request.details.phase.as_ref() != Some(&phase.id))
        };
        if self.terms.phase_at(now).filter(is_new_to).is_some_and(|phase| !phase.admits(tier)) {
            let next = self.terms.phases_after(now).find(|phase| phase.admits(tier));
            return Err(Refusal::WrongTierForPhase { next_at: next.map(|phase| phase.starts_at) });
        }
        Ok(())
    }

    fn check_standing(&self, request: &Request) -> Result<(), Refusal> {
        let Terms { limit_per_identity, challenge, .. } = &*self.terms;
        match limit_per_identity.keys().find(|&kind| request.identities.iter().all(|given| given.kind != *kind)) {
            Some(kind) => Err(Refusal::NoIdentity(kind.clone())),
            None if *challenge && request.proof == Proof::Missing => Err(Refusal::ChallengeRequired),
            None => Ok(()),
        }
    }

    fn check_limits(&self, request: &Request, taken: &UnitsByItem, phase: Option<&Phase>) -> Result<(), Refusal> {
        let reached = |limit, scope| Err(Refusal::LimitReached { limit, scope, reservations: Vec::new() });
        let carried = || self.carried_by_buyer(&request.buyer);
        if let Some(limit) = self.terms.limit_per_buyer
            && taken.total() + carried().map(UnitsByItem::total).sum::<Units>() + request.units() > limit
        {
            return reached(limit, Scope::Buyer);
        }
        for requested @ RequestedLine { item, quantity, .. } in &request.wants {
            if let Some(limit) = self.item(requested).limit_per_buyer
                && taken.of(item) + carried().map(|units| units.of(item)).sum::<Units>() + quantity > limit
            {
                return reached(limit, Scope::Item(item.clone()));
            }
        }
        if let Some(Phase { id, limit_per_buyer: Some(limit), .. }) = phase
            && taken.in_phase(id) + request.units() > *limit
        {
            return reached(*limit, Scope::Phase(id.clone()));
        }
        Ok(())
    }

    /// Separates the identities that a limit needs from the others, which are logged as traits.
    pub(super) fn split_limited(&self, mut identities: Vec<Identity>) -> (Vec<Identity>, Vec<Identity>) {
        let is_limited =
            |it: &mut Identity| self.terms.limit_per_identity.contains_key(&it.kind) || self.is_carried(it);
        (identities.extract_if(.., is_limited).collect(), identities)
    }

    /// The events of a request that was judged and has its units.
    pub(super) fn grant(&self, request: Request, turn: Option<Turn>, now: Time) -> Vec<Event> {
        let line = |requested: &RequestedLine| OrderLine {
            item: requested.item.clone(),
            quantity: requested.quantity,
            price: self.item(requested).price,
        };
        let lines = request.wants.iter().map(line).collect();
        let Request { id, buyer, key, by, identities, proof, mut details, .. } = request;
        if let Some(phase) = self.terms.phase_at(now) {
            details.edit().phase = Some(phase.id.clone());
        }
        let hold = Hold { id, buyer, lines, details };
        let expires_at = now.plus_seconds(self.terms.hold_seconds);
        let (identities, traits) = self.split_limited(identities);
        let proof = proof.nonce();
        let confirmed = self.terms.instant.then(|| Event::Confirmed { hold: hold.clone(), payment: None, received: 0 });
        let grace_seconds = self.terms.grace_seconds;
        let reserved = Event::Reserved {
            hold,
            key,
            decided_at: now,
            expires_at,
            grace_seconds,
            by,
            identities,
            traits,
            proof,
            turn,
        };
        std::iter::once(reserved).chain(confirmed).collect()
    }

    /// The position of a known item.
    pub(super) fn index(&self, requested: &RequestedLine) -> usize {
        self.terms.items.get_index_of(&requested.item).expect("items are checked first")
    }

    pub(super) fn item(&self, requested: &RequestedLine) -> &Item {
        &self.terms.items[&requested.item]
    }
}
