//! What an edit may not change, because buyers or earlier events have relied on it.

use super::queue::Stage;
use super::{Activity, CodeSource, Invalid, PhaseId, Terms, Time};

/// Each move of a draw's opening is in every page of its public record.
const MAX_MOVES: usize = 100;

impl Activity {
    /// Checks the terms that entrants have relied on, which an edit may not change.
    fn check_draw_edit(&self, terms: &Terms, now: Time) -> Result<(), Invalid> {
        let old = &self.state().rules.terms;
        let is_sealed = self.state().queue.stage != Stage::Entering;
        let changed = match (&old.draw, &terms.draw) {
            (None, None) => None,
            (Some(old), Some(new)) if old.is_like(new) => None,
            (Some(old), Some(new)) if old.source != new.source => Some("randomness_source"),
            (Some(_), Some(_)) => Some("beacon"),
            _ => Some("admission"),
        };
        if let Some(field) = changed {
            if now >= old.opens_at || self.has_sold || self.entries.len() > 0 || is_sealed {
                return Err(Invalid::new(field, "is fixed once the activity has opened, or has an entry"));
            }
            terms.check_draw_is_ahead(now)?;
        }
        if terms.opens_at == old.opens_at {
            return Ok(());
        }
        // A halt delays the seal, but not the round. A move could then swap a known round for another.
        if is_sealed || (old.beacon().is_some() && now >= old.opens_at) {
            return Err(Invalid::new("opens_at", "is fixed once the draw's entries are sealed"));
        }
        if self.entries.moves() >= MAX_MOVES {
            return Err(Invalid::new("opens_at", format!("has moved {MAX_MOVES} times since the draw's first entry")));
        }
        match terms.beacon() {
            Some(beacon) if beacon.due_at() <= now.max(terms.opens_at) => {
                Err(Invalid::new("opens_at", "has a round of the beacon that is public by now; send the edit again"))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn check_edit(&self, terms: &Terms, now: Time) -> Result<(), Invalid> {
        let old = &self.state().rules.terms;
        let fixed = [
            ("currency", terms.currency == old.currency),
            ("currency_decimals", old.currency_decimals.is_none_or(|old| terms.currency_decimals == Some(old))),
            ("checkout", terms.instant == old.instant),
        ];
        if let Some((field, _)) = fixed.into_iter().find(|(_, is_kept)| !is_kept)
            && (now >= old.opens_at || self.has_sold)
        {
            return Err(Invalid::new(field, "is fixed once the activity has opened"));
        }
        for (index, quota) in terms.quotas.iter().enumerate() {
            let counts = self.state().count_quota(quota);
            let taken = counts.held + counts.sold;
            if taken > quota.size {
                let problem = format!("must be at least {taken}, the units of its items that are held or sold");
                return Err(Invalid::new(format_args!("quotas[{index}].size"), problem));
            }
        }
        self.check_codes_edit(terms)?;
        self.check_phases_edit(terms)?;
        self.check_draw_edit(terms, now)
    }

    /// Every unit of an item has a code, or none has.
    fn check_codes_edit(&self, terms: &Terms) -> Result<(), Invalid> {
        let old = &self.state().rules.terms;
        for (index, (old, new)) in old.items.values().zip(terms.items.values()).enumerate() {
            let is_imported = [old.codes, new.codes].contains(&Some(CodeSource::Imported));
            if old.codes != new.codes && (is_imported || self.has_sold) {
                let problem =
                    "cannot change to or from `imported`, or at all after the first reservation; add a new item";
                return Err(Invalid::new(format_args!("items[{index}].codes"), problem));
            }
        }
        Ok(())
    }

    fn check_phases_edit(&self, terms: &Terms) -> Result<(), Invalid> {
        let old = &self.state().rules.terms;
        let (begun, future) = old.phases.split_at(old.phases_begun);
        if let Some((_, phase)) = begun.iter().enumerate().find(|&(index, it)| terms.phases.get(index) != Some(it)) {
            let problem = format!("{} has begun, so it cannot be changed, and no phase can come before it", phase.id);
            return Err(Invalid::new("phases", problem));
        }
        let has_codes = |id: &PhaseId| old.items.keys().any(|item| self.unit_codes.imported(item, Some(id)) > 0);
        match future.iter().find(|phase| terms.phase(&phase.id).is_none() && has_codes(&phase.id)) {
            Some(phase) => Err(Invalid::new("phases", format!("{} has imported codes, so it must stay", phase.id))),
            None => Ok(()),
        }
    }
}
