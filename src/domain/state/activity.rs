//! The state that spans buyers: the rules and the counts.
//! `available` is what `held` and `sold` leave of `stock`, and an event that would make it negative is refused.

use std::sync::Arc;

use hashbrown::{HashMap, HashSet};

use super::access_codes::AccessCodes;
use super::change_keys::ChangeKeys;
use super::identities::UnitsByIdentity;
use super::unit_codes::UnitCodes;
use crate::domain::queue::{Entries, Progress, Stage};
use crate::domain::rules::RequestKind;
use crate::domain::stock::Returned;
use crate::domain::{
    ActivityKey, Event, Identity, ItemId, Mode, Payment, PhaseId, Refusal, Request, ReservationId, Rules, Seq,
    Shortage, State, Terms, Text, Time, Units, UnitsByItem,
};

/// An event that cannot follow the ones before it. A new one is a bug, and a stored one is corruption.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidEvent(pub String);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub stock: Units,
    pub held: Units,
    pub sold: Units,
}

impl Counts {
    /// `None` if they do not add up.
    pub fn checked(stock: Units, held: Units, sold: Units) -> Option<Self> {
        (held.checked_add(sold)? <= stock).then_some(Self { stock, held, sold })
    }

    pub fn available(self) -> Units {
        self.stock - self.held - self.sold
    }

    /// Why `quantity` units can't be had, if they can't.
    pub fn shortage(self, quantity: Units) -> Option<Shortage> {
        match self.available() {
            available if available >= quantity => None,
            0 if self.held == 0 => Some(Shortage::SoldOut),
            0 => Some(Shortage::AllHeld),
            _ => Some(Shortage::NotEnough),
        }
    }

    /// Adds a multiple of `quantity` to each count, unless the result would not add up.
    fn moved(self, quantity: Units, [stock, held, sold]: [i64; 3]) -> Option<Self> {
        let quantity = i64::try_from(quantity).ok()?;
        let moved = |count: Units, sign: i64| count.checked_add_signed(sign * quantity);
        Self::checked(moved(self.stock, stock)?, moved(self.held, held)?, moved(self.sold, sold)?)
    }
}

/// The rules and counts at one seq, for showing. It cannot judge a buyer, because a copy that was rebuilt from Redis,
/// a table or another node lacks the blocked buyers and the units taken by each identity. See [`SaleState`].
#[derive(Clone, Debug, PartialEq)]
pub struct PublicStatus {
    pub seq: Seq,
    /// The seq of the event that holds the terms in force, but for the phases that have begun since.
    pub terms_seq: Seq,
    /// Raised by each halt. Within an era, the seq never goes back.
    pub era: u32,
    pub rules: Arc<Rules>,
    /// In the order of the terms' items.
    pub counts: Vec<Counts>,
    /// In the order of the terms' quotas. The sums are kept, since every item of a quota asks for them.
    pub(in crate::domain) quota_counts: Vec<Counts>,
    pub queue: Progress,
}

impl PublicStatus {
    pub fn new(seq: Seq, terms_seq: Seq, rules: Rules, counts: Vec<Counts>) -> Self {
        let (rules, queue) = (Arc::new(rules), Progress::default());
        let mut status = Self { seq, terms_seq, era: 0, rules, counts, quota_counts: Vec::new(), queue };
        status.count_quotas();
        status
    }

    fn count_quotas(&mut self) {
        self.quota_counts = self.rules.terms.quotas.iter().map(|quota| self.count_quota(quota)).collect();
    }

    /// A waiting list that is turned off goes on until it is empty.
    pub fn has_queue(&self) -> bool {
        self.rules.terms.takes_entries() || self.queue.waiting > 0
    }

    pub fn held(&self) -> Units {
        self.counts.iter().map(|counts| counts.held).sum()
    }

    /// Whether the activity is closed and has no holds left to expire.
    pub fn is_over(&self, now: Time) -> bool {
        self.rules.state(now) == State::Closed && self.held() == 0
    }

    /// Whether the activity takes no entries and has never ranked one, so that no request can be a retry of an entry.
    pub fn never_had_queue(&self) -> bool {
        !self.has_queue() && self.queue.ranked == 0
    }

    /// The state after a stream's first event.
    pub fn created(event: &Event) -> Result<Self, InvalidEvent> {
        let Event::Created { terms, stock, .. } = event else {
            return Err(InvalidEvent("the first event is not `created`".into()));
        };
        let counts = stock.iter().map(|&stock| Counts { stock, ..Counts::default() }).collect();
        Ok(Self::new(1, 1, Rules::new(terms.clone()), counts))
    }

    /// After an error the state is spoilt, and must be thrown away.
    pub fn apply(&mut self, event: &Event) -> Result<(), InvalidEvent> {
        match event {
            Event::Created { .. } => return Err(InvalidEvent("the activity is created twice".into())),
            Event::Edited { terms, stock, .. } => self.edit(terms, stock)?,
            Event::Blocked { buyers, .. } => Arc::make_mut(&mut self.rules).blocked.extend(buyers.iter().cloned()),
            Event::Unblocked { buyers, .. } => {
                let rules = Arc::make_mut(&mut self.rules);
                buyers.iter().for_each(|buyer| drop(rules.blocked.remove(buyer)));
            }
            Event::Switched { mode, ends_halt, .. } => {
                let rules = Arc::make_mut(&mut self.rules);
                if rules.mode != Mode::Closed {
                    rules.mode = *mode;
                }
                if let Some(renewal) = ends_halt {
                    rules.halt = None;
                    rules.renewal = *renewal;
                }
            }
            Event::Halted(halt) => {
                self.era = halt.era;
                let rules = Arc::make_mut(&mut self.rules);
                if rules.mode != Mode::Closed || halt.intact.is_some() {
                    rules.halt = Some(self.seq + 1);
                }
                // The resume that ends the halt would end a pause too.
                if rules.mode == Mode::Paused {
                    rules.mode = Mode::Running;
                }
            }
            Event::StockAdjusted { item, change, .. } => {
                self.shift(item, change.unsigned_abs(), [change.signum(), 0, 0])?
            }
            Event::PhaseBegan { phase, add_stock, .. } => {
                self.begin(phase)?;
                add_stock.iter().try_for_each(|(item, units)| self.shift(item, *units, [1, 0, 0]))?;
            }
            Event::CodesAdded { item, count, phase, .. } => {
                let is_for_now = phase.as_ref().is_none_or(|phase| self.rules.terms.has_begun(phase));
                self.shift(item, if is_for_now { *count } else { 0 }, [1, 0, 0])?;
            }
            Event::CarriedOver(carried) => Arc::make_mut(&mut self.rules).carry(carried),
            _ => event.moves().try_for_each(|(line, signs)| self.shift(&line.item, line.quantity, signs))?,
        }
        if let Some((quota, counts)) = self.quotas().find(|(_, counts)| counts.held + counts.sold > counts.stock) {
            let taken = counts.held + counts.sold;
            return Err(InvalidEvent(format!("{taken} units are taken of the quota {}, of {}", quota.id, quota.size)));
        }
        self.queue.apply(event, &self.rules.terms);
        self.seq += 1;
        Ok(())
    }

    fn begin(&mut self, phase: &PhaseId) -> Result<(), InvalidEvent> {
        let terms = Arc::make_mut(&mut Arc::make_mut(&mut self.rules).terms);
        if terms.phases.get(terms.phases_begun).is_none_or(|next| next.id != *phase) {
            return Err(InvalidEvent(format!("{phase} is not the next phase")));
        }
        terms.begin_phases(terms.phases_begun + 1);
        Ok(())
    }

    fn edit(&mut self, terms: &Arc<Terms>, stock: &[Units]) -> Result<(), InvalidEvent> {
        if !self.rules.terms.items.keys().eq(terms.items.keys().take(self.counts.len())) {
            return Err(InvalidEvent("an edit removes or moves an item".into()));
        }
        let added = &stock[self.counts.len()..];
        self.counts.extend(added.iter().map(|&stock| Counts { stock, ..Counts::default() }));
        Arc::make_mut(&mut self.rules).terms = terms.clone();
        self.terms_seq = self.seq + 1;
        self.count_quotas();
        Ok(())
    }

    /// Moves units of an item, with these signs for stock, held and sold.
    fn shift(&mut self, item: &ItemId, quantity: Units, signs: [i64; 3]) -> Result<(), InvalidEvent> {
        let index = self.rules.terms.items.get_index_of(item);
        let index = index.ok_or_else(|| InvalidEvent(format!("there is no item {item}")))?;
        let before = self.counts[index];
        let after = before
            .moved(quantity, signs)
            .ok_or_else(|| InvalidEvent(format!("moving {quantity} of {item} does not add up with {before:?}")))?;
        self.counts[index] = after;
        for (_, sums) in self.rules.terms.quotas.iter().zip(&mut self.quota_counts).filter(|(it, _)| it.covers(index)) {
            sums.held = sums.held + after.held - before.held;
            sums.sold = sums.sold + after.sold - before.sold;
        }
        Ok(())
    }
}

/// The complete state at one seq, which can judge a buyer. Only an [`Activity`] makes one, by applying every event.
#[derive(Clone, Debug)]
pub struct SaleState {
    status: Arc<PublicStatus>,
    pub(in crate::domain) by_identity: UnitsByIdentity,
}

impl std::ops::Deref for SaleState {
    type Target = Arc<PublicStatus>;

    fn deref(&self) -> &Self::Target {
        &self.status
    }
}

impl SaleState {
    /// Applies [`Rules::judge`], and then the limits that span buyers. Only a change of a hold has `returned` units.
    pub(in crate::domain) fn judge(
        &self,
        request: &Request,
        returned: &Returned,
        taken: &UnitsByItem,
        kind: RequestKind,
        now: Time,
    ) -> Result<(), Refusal> {
        self.rules.judge(request, taken, kind, self.is_waited_for(&request.wants, returned), now)?;
        if self.rules.still_to_carry().next().is_some() {
            return Err(Refusal::EditedMeanwhile);
        }
        if request.wants.is_empty() {
            return Ok(());
        }
        let given_up: Units = returned.iter().map(|(_, units)| units).sum();
        let kept = |identity: &Identity| self.by_identity.units(identity).saturating_sub(given_up);
        UnitsByIdentity::check(kept, &self.rules, &request.identities, request.units())
    }
}

/// How far a log has got. A log whose mark is less than an earlier one has lost events.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub struct HighWaterMark {
    pub era: u32,
    pub seq: Seq,
}

impl From<&PublicStatus> for HighWaterMark {
    fn from(status: &PublicStatus) -> Self {
        Self { era: status.era, seq: status.seq }
    }
}

/// The sequencer's whole state, as the events have built it.
#[derive(Debug)]
pub struct Activity {
    state: SaleState,
    /// The identities of each reservation that has any.
    identities: HashMap<ReservationId, Box<[Identity]>>,
    /// The refs of all payments, accepted or not.
    payment_refs: HashSet<Text>,
    /// Whether some of those refs may have been erased, and so be known only by their hashes.
    has_erasures: bool,
    pub change_keys: ChangeKeys,
    pub entries: Entries,
    pub access_codes: AccessCodes,
    pub unit_codes: UnitCodes,
    pub open_holds: u64,
    /// Whether there has ever been a reservation.
    pub(in crate::domain) has_sold: bool,
}

impl Activity {
    pub fn created(event: &Event, key: ActivityKey) -> Result<Self, InvalidEvent> {
        let mut status = PublicStatus::created(event)?;
        Arc::make_mut(&mut status.rules).key = key;
        Ok(Self {
            state: SaleState { status: Arc::new(status), by_identity: UnitsByIdentity::default() },
            identities: HashMap::new(),
            payment_refs: HashSet::new(),
            has_erasures: false,
            change_keys: ChangeKeys::new(key),
            entries: Entries::default(),
            access_codes: AccessCodes::default(),
            unit_codes: UnitCodes::default(),
            open_holds: 0,
            has_sold: false,
        })
    }

    pub fn state(&self) -> &SaleState {
        &self.state
    }

    pub fn apply(&mut self, event: &Event) -> Result<(), InvalidEvent> {
        self.entries.follow_draw(event, &self.state.status);
        Arc::make_mut(&mut self.state.status).apply(event)?;
        self.entries.apply(event, self.state.rules.terms.draw.is_none() || self.state.queue.stage == Stage::Drawn)?;
        self.open_holds = self.open_holds.saturating_add_signed(event.signs()[1]);
        self.count_waiting(event);
        self.change_keys.apply(event);
        self.access_codes.apply(event, &self.entries);
        self.unit_codes.apply(event, &self.state.rules.terms)?;
        self.payment_refs.extend(event.payment().map(|payment| payment.payment_ref.clone()));
        self.has_erasures |= matches!(event, Event::Erased { .. });
        if let Event::Reserved { hold, identities, .. } = event {
            self.has_sold = true;
            self.identities.extend((!identities.is_empty()).then(|| (hold.id, identities[..].into())));
        }
        if let Some(hold) = event.hold()
            && let Some(identities) = self.identities.get(&hold.id)
        {
            self.state.by_identity.add(identities, event.units_taken());
        }
        Ok(())
    }

    /// Keeps the counts of what is waited for. The status alone cannot, since `withdrawn` does not name the items.
    fn count_waiting(&mut self, event: &Event) {
        let (id, change) = match event {
            Event::Entered(entered) => (entered.id, 1),
            Event::Withdrawn { id, .. } => (*id, -1),
            Event::Reserved { turn: Some(turn), .. } => (turn.entry, -1),
            _ => return,
        };
        let PublicStatus { rules, queue, .. } = Arc::make_mut(&mut self.state.status);
        queue.waiting_for.resize(rules.terms.items.len(), 0);
        queue.waiting_units.resize(rules.terms.items.len(), 0);
        for requested in self.entries.wants_of(id) {
            let Some(item) = rules.terms.items.get_index_of(&requested.item) else { continue };
            queue.waiting_for[item] = queue.waiting_for[item].saturating_add_signed(change);
            let units = i64::from(change) * requested.quantity as i64;
            queue.waiting_units[item] = queue.waiting_units[item].saturating_add_signed(units);
        }
    }

    /// Refuses a payment that is new to its own reservation, if another reservation has its ref.
    pub fn check_payment_ref(&self, payment: &Payment) -> Result<(), Refusal> {
        let is_known = self.payment_refs.contains(&payment.payment_ref)
            || (self.has_erasures && self.payment_refs.contains(&self.state.rules.key.hash_ref(&payment.payment_ref)));
        if is_known && !payment.is_a_share() {
            return Err(Refusal::PaymentReused);
        }
        Ok(())
    }

    /// Gives a request on behalf of a hold the identities that its buyer had when the hold was made.
    pub fn vouch_for(&self, request: &mut Request) {
        request.identities = self.identities.get(&request.id).map(|known| known.to_vec()).unwrap_or_default();
    }

    /// The event that begins the next phase, if that is due.
    pub(in crate::domain) fn begin_phase(&self, now: Time) -> Option<Event> {
        let rules = &self.state.rules;
        let phase = rules.terms.phase_to_begin().filter(|_| rules.is_phase_due(now))?;
        let added = |item: &ItemId| {
            let units = phase.add_stock.get(item).unwrap_or(&0) + self.unit_codes.imported(item, Some(&phase.id));
            (units > 0).then(|| (item.clone(), units))
        };
        Some(Event::PhaseBegan {
            phase: phase.id.clone(),
            add_stock: rules.terms.items.keys().filter_map(added).collect(),
            prices: phase.prices.clone().into_iter().collect(),
        })
    }
}
