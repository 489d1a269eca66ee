//! Changing a hold: its lines are swapped for others in one event, or not at all. Only the units that it gains are
//! judged, and what it gives up counts as returned already, so a full quota or a limit does not stop an even swap.

use super::model::event::OrderLines;
use super::rules::RequestKind;
use super::{
    Activity, Event, Hold, Invalid, ItemId, OrderLine, Phase, Refusal, Request, RequestedLine, Reservation, Scope,
    Status, SwapRequest, Time, Units, UnitsByItem,
};

/// Changes are capped because each is kept, for its idempotency key.
const MAX_CHANGES: usize = 100;

impl Reservation {
    /// Whether the sequencer must decide this swap. It need not if the swap has been made, or would change nothing.
    pub(super) fn needs_swap(&self, swap: &SwapRequest) -> Result<bool, Refusal> {
        let changes = self.changes();
        if let Some(index) = changes.iter().position(|(key, _)| key.is_some() && *key == swap.key) {
            let made = changes.get(index + 1).map_or(&self.hold.lines[..], |(_, from)| from);
            return if is_same_basket(made, &swap.wants) { Ok(false) } else { Err(Refusal::KeyReused) };
        }
        match self.status {
            Status::Confirmed | Status::Refunded => Err(Refusal::AlreadyConfirmed),
            Status::Expired | Status::Released => Err(Refusal::HoldEnded),
            // With a key it is logged even so, or its retry could undo a later change.
            Status::Held if swap.key.is_none() && is_same_basket(&self.hold.lines, &swap.wants) => Ok(false),
            Status::Held if !self.part_payments().is_empty() => Err(Refusal::PartPaid),
            Status::Held if changes.len() >= MAX_CHANGES => {
                Err(Invalid::new("lines", format!("a hold can be changed {MAX_CHANGES} times at most")).into())
            }
            Status::Held => Ok(true),
        }
    }

    /// Whether the hold has had another total, for which a checkout may still be open.
    pub(super) fn has_had_another_total(&self) -> bool {
        let total = |lines: &[OrderLine]| lines.iter().map(|line| line.quantity * line.price).sum::<u64>();
        self.changes().iter().any(|(_, from)| total(from) != self.hold.total())
    }
}

/// Whether `wants` asks for the units of `lines`, in any order.
pub(super) fn is_same_basket(lines: &[OrderLine], wants: &[RequestedLine]) -> bool {
    wants.len() == lines.len()
        && wants.iter().all(|requested| quantity_of(lines, &requested.item) == requested.quantity)
}

fn quantity_of(lines: &[OrderLine], item: &ItemId) -> Units {
    lines.iter().find(|line| line.item == *item).map_or(0, |line| line.quantity)
}

/// A swap on its way to the sequencer.
#[derive(Debug)]
pub struct Swap {
    hold: Hold,
    request: SwapRequest,
}

impl Swap {
    pub(super) fn new(hold: Hold, request: SwapRequest) -> Self {
        Self { hold, request }
    }

    /// The request for the units that the hold gains.
    pub(super) fn gains(&self) -> Request {
        let gain = |requested: &RequestedLine| {
            let quantity = requested.quantity.saturating_sub(quantity_of(&self.hold.lines, &requested.item));
            (quantity > 0).then(|| RequestedLine { quantity, ..requested.clone() })
        };
        let wants = self.request.wants.iter().filter_map(gain).collect();
        Request { tier: self.request.tier.clone(), ..Request::for_hold(&self.hold, wants, self.request.by.clone()) }
    }

    /// The units that the hold gives up.
    pub(super) fn returned(&self) -> Vec<(ItemId, Units)> {
        let loss = |line: &OrderLine| {
            let kept = self.request.wants.iter().find(|it| it.item == line.item).map_or(0, |it| it.quantity);
            (line.quantity > kept).then(|| (line.item.clone(), line.quantity - kept))
        };
        self.hold.lines.iter().filter_map(loss).collect()
    }
}

impl Activity {
    /// Judges a swap on everything but stock. `gains` has the identities of the hold.
    pub(super) fn judge_swap(
        &self,
        swap: &Swap,
        gains: &mut Request,
        taken: &UnitsByItem,
        now: Time,
    ) -> Result<(), Refusal> {
        let rules = &self.state().rules;
        rules.check_items(&swap.request.wants)?;
        rules.check_size(&swap.request.wants)?;
        let tier_of_code = swap.hold.details.access_code.and_then(|hash| self.access_codes.tier(&hash));
        if tier_of_code.is_some() && rules.terms.phase_at(now).is_some_and(|phase| phase.admits(tier_of_code)) {
            gains.tier = tier_of_code.cloned();
        }
        let returned = swap.returned();
        let mut taken = taken.clone();
        for (item, units) in &returned {
            taken.add(item, -(*units as i64));
            taken.add_to_phase(swap.hold.details.phase.as_ref(), -(*units as i64));
        }
        self.state().judge(gains, &returned, &taken, RequestKind::Change, now)?;
        // The hold counts against its own phase, so growing it would get round the limit of a later one.
        if let Some(Phase { id, limit_per_buyer: Some(limit), .. }) = rules.terms.phase_at(now)
            && swap.hold.details.phase.as_ref() != Some(id)
            && gains.units() > returned.iter().map(|(_, units)| units).sum()
        {
            let scope = Scope::Phase(id.clone());
            return Err(Refusal::LimitReached { limit: *limit, scope, reservations: Vec::new() });
        }
        let lines = self.swapped_lines(swap);
        match swap.request.wants.iter().zip(lines).find(|(it, line)| it.price.is_some_and(|seen| seen != line.price)) {
            Some((_, OrderLine { item, price, .. })) => Err(Refusal::PriceChanged { item, price }),
            None => Ok(()),
        }
    }

    /// The event of a swap that was judged and has its units.
    pub(super) fn swap(&self, swap: Swap, now: Time) -> Event {
        let lines = self.swapped_lines(&swap);
        let Swap { hold, request: SwapRequest { key, by, .. } } = swap;
        Event::Changed { from: hold.lines.to_vec(), hold: Hold { lines, ..hold }, key, decided_at: now, by }
    }

    /// A line that gains units is at today's price, and any other keeps its own.
    fn swapped_lines(&self, Swap { hold, request }: &Swap) -> OrderLines {
        let line = |requested: &RequestedLine| {
            let kept = hold.lines.iter().find(|it| it.item == requested.item && it.quantity >= requested.quantity);
            let price = kept.map_or_else(|| self.state().rules.item(requested).price, |kept| kept.price);
            OrderLine { item: requested.item.clone(), quantity: requested.quantity, price }
        };
        request.wants.iter().map(line).collect()
    }
}
