//! Checks an order that has just taken units against the terms: the hours, the prices and the limits.

use super::{Ledger, Line, Settings};
use crate::domain::{Text, Time};
use crate::events::schema::stored::Hex16;

/// How an order came to take units.
#[derive(Clone, Copy)]
pub enum Sale<'a> {
    Race,
    /// Its entry's turn came.
    Turn,
    /// It keeps its prices after a cut.
    Reinstated,
    /// It had these lines before. Only the lines that have gained units are judged.
    Changed(&'a [Line]),
}

pub fn units_of(lines: &[Line], item: u32) -> i128 {
    lines.iter().filter(|line| line.item == item).map(|line| i128::from(line.quantity)).sum()
}

impl Ledger {
    pub(super) fn check_sale(&mut self, order: usize, decided_at: i64, sale: Sale) {
        let before = if let Sale::Changed(before) = sale { before } else { &[] };
        let lines = self.orders[order].lines.clone();
        let mut gained = lines.clone();
        gained.retain(|line| before.is_empty() || units_of(&lines, line.item) > units_of(before, line.item));
        if gained.is_empty() && !before.is_empty() {
            return;
        }
        self.check_hours(decided_at);
        self.check_all_is_carried();
        self.check_identity_limits(order);
        self.check_buyer_limits(order, &gained);
        self.check_order_size(lines.iter().map(|line| line.quantity));
        for line in &gained {
            self.check_on_sale(line.item as usize);
            let (id, item) = self.items.get_index(line.item as usize).expect("a line has an item");
            let is_its_price =
                line.price == item.price || (matches!(sale, Sale::Reinstated) && line.price > item.price);
            require!(self, is_its_price, "{id} was sold at {}, not {}", line.price, item.price);
        }
        if matches!(sale, Sale::Race | Sale::Turn) {
            self.check_tier_of_code(self.details_of(order).access_code);
        }
        if matches!(sale, Sale::Changed(_)) {
            self.check_growth(order, &lines, before);
        }
        if !matches!(sale, Sale::Turn) {
            self.check_nobody_waits(&gained);
            self.check_quotas_spare(&lines, before);
        }
    }

    fn check_growth(&mut self, order: usize, lines: &[Line], before: &[Line]) {
        let Some(phase) = self.schedule.current().filter(|phase| phase.limit_per_buyer.is_some()) else { return };
        let units = |lines: &[Line]| lines.iter().map(|line| u128::from(line.quantity)).sum::<u128>();
        let is_allowed = self.details_of(order).phase == Some(self.schedule.begun - 1) || units(lines) <= units(before);
        require!(self, is_allowed, "a hold of an earlier phase grows in {}, which has a limit", phase.id);
    }

    pub(super) fn check_order_size(&mut self, quantities: impl Iterator<Item = u64>) {
        let Some(most) = self.settings().max_per_order else { return };
        let units: u128 = quantities.map(u128::from).sum();
        require!(self, units <= most.into(), "it is for {units} units, and max_per_order is {most}");
    }

    pub(super) fn check_on_sale(&mut self, item: usize) {
        let (id, item) = self.items.get_index(item).expect("a line has an item");
        require!(self, !item.is_off_sale, "{id} is off sale");
    }

    fn check_hours(&mut self, decided_at: i64) {
        let Settings { opens_at, closes_at, .. } = *self.settings();
        let is_open = decided_at >= opens_at && closes_at.is_none_or(|closes_at| decided_at < closes_at);
        require!(self, is_open, "units were sold at {}, outside the window", Time(decided_at));
        require!(self, self.mode == "running", "units were sold while the activity was {}", self.mode);
        require!(self, self.halt.is_none(), "units were sold while the activity was halted");
        self.check_schedule(decided_at);
    }

    /// A buyer's own tier is not logged with a hold, but an access code's is known.
    fn check_tier_of_code(&mut self, code: Option<Hex16>) {
        let Some(tier) = self.access_codes.tier(code) else { return };
        let admits = |tiers: &Option<Vec<Text>>| tiers.as_ref().is_none_or(|all| all.iter().any(|it| **it == **tier));
        let is_admitted = admits(&self.settings().tiers) && self.schedule.current().is_none_or(|it| admits(&it.tiers));
        require!(self, is_admitted, "the access code's tier, {tier:?}, is not admitted");
    }

    fn check_identity_limits(&mut self, order: usize) {
        let identities = self.identities.get(&order).map_or(&[][..], Vec::as_slice);
        for (kind, limit) in self.terms.iter().flat_map(|terms| &terms.limit_per_identity) {
            let units = identities.iter().find(|(given, _)| given == kind).and_then(|it| self.shared.get(it));
            let held = units.is_some_and(|units| units + self.carried_by_identity(kind, identities) <= (*limit).into());
            require!(self, held, "the {kind} is missing, or has more units than its limit of {limit}");
        }
    }

    fn check_buyer_limits(&mut self, order: usize, gained: &[Line]) {
        let position = self.orders[order].buyer;
        let (buyer, taken) = self.buyers.get_index(position as usize).expect("an order has a buyer");
        require!(self, !self.blocked.contains(buyer), "{buyer:?} is blocked");
        if let Some(limit) = self.settings().limit_per_buyer {
            let total =
                taken.iter().map(|&(_, units)| i128::from(units)).sum::<i128>() + self.carried_by_buyer(buyer, None);
            require!(self, total <= limit.into(), "{buyer:?} has {total} units, and limit_per_buyer is {limit}");
        }
        for line in gained {
            let (id, item) = self.items.get_index(line.item as usize).expect("a line has an item");
            let Some(limit) = item.limit_per_buyer else { continue };
            let units = taken.iter().find(|(item, _)| *item == line.item).map_or(0, |&(_, units)| i128::from(units));
            let units = units + self.carried_by_buyer(buyer, Some(id.as_str()));
            require!(self, units <= limit.into(), "{buyer:?} has {units} of {id}, whose limit_per_buyer is {limit}");
        }
        if let Some(index) = self.details_of(order).phase
            && let Some(phase) = self.schedule.phases.get(index)
            && let Some(limit) = phase.limit_per_buyer
        {
            let id = &phase.id;
            let units = self.schedule.taken.get(&(position, index)).copied().unwrap_or(0);
            require!(
                self,
                units <= limit.into(),
                "{buyer:?} has {units} units of the phase {id}, whose limit is {limit}"
            );
        }
    }
}
