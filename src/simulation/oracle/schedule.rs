//! What the model says of phases. The log tells which have begun, and the clock only which one must begin next.

use super::model::Sale;
use crate::domain::{Event, ItemId, Mode, Phase, Time};

impl Sale {
    pub fn begun(&self) -> &[Phase] {
        &self.terms.phases[..self.terms.phases_begun]
    }

    pub fn to_come(&self) -> impl Iterator<Item = &Phase> {
        let later = self.terms.phases.iter().skip(self.begun().len());
        later.filter(|phase| self.terms.closes_at.is_none_or(|closes_at| phase.starts_at < closes_at))
    }

    /// The phase that has started and is not logged. Nothing may be decided until it is.
    pub fn phase_due(&self, now: Time) -> Option<&Phase> {
        self.to_come().next().filter(|phase| phase.starts_at <= now && self.halt.is_none() && self.mode != Mode::Closed)
    }

    pub fn phase(&self, now: Time) -> Option<&Phase> {
        self.begun().last().filter(|phase| phase.ends_at.is_none_or(|ends_at| now < ends_at))
    }

    pub fn has_opened(&self, now: Time) -> bool {
        self.terms.opens_at <= now && (self.terms.phases.is_empty() || self.phase(now).is_some())
    }

    pub fn next_opening(&self) -> Option<Time> {
        match self.terms.phases.is_empty() {
            true => Some(self.terms.opens_at),
            false => self.to_come().next().map(|phase| phase.starts_at),
        }
    }

    /// The event of the phase that is due.
    pub fn beginning(&self, now: Time) -> Option<Event> {
        let phase = self.phase_due(now)?;
        let added = |item: &ItemId| {
            let imported = self.codes.imported(item, &Some(phase.id.clone()));
            (item.clone(), phase.add_stock.get(item).copied().unwrap_or(0) + imported)
        };
        let add_stock = self.terms.items.keys().map(added).filter(|(_, units)| *units > 0).collect();
        Some(Event::PhaseBegan { phase: phase.id.clone(), add_stock, prices: Vec::from_iter(phase.prices.clone()) })
    }
}
