//! Counts the decisions that involve quotas, phases, codes, earlier purchases and changes of a hold.

use super::Tally;
use crate::domain::{CodeSource, Command, CommandResult, Event, Hold, Quota, Refusal, RejectionCause, Terms, Time};
use crate::simulation::driver::call::Input;
use crate::simulation::oracle::model::Sale;
use crate::simulation::oracle::stock::Basket;

impl Tally {
    pub(super) fn offer_decision(&mut self, events: &[Event], before: &Sale, now: Time) {
        let is_changed = |hold: &Hold| before.order(hold.id).is_some_and(|order| order.versions.len() > 1);
        match &events[0] {
            Event::PhaseBegan { add_stock, prices, .. } => {
                let phase = before.to_come().next();
                let gap_from = before.begun().last().and_then(|last| last.ends_at);
                let planned = phase.map_or(0, |phase| phase.add_stock.values().sum());
                self.count_if(planned > 0, "phase", "adds stock");
                self.count_if(add_stock.iter().map(|(_, units)| units).sum::<u64>() > planned, "phase", "adds codes");
                self.count_if(!prices.is_empty(), "phase", "sets prices");
                self.count_if(gap_from.is_some() && gap_from < phase.map(|it| it.starts_at), "phase", "after a gap");
                let what = if before.terms.draw.is_some() { "before a draw" } else { "with entries waiting" };
                self.count_if(!before.queue.is_empty(), "phase", what);
            }
            Event::Switched { ends_halt: Some(_), .. } => {
                self.count_if(before.to_come().any(|phase| phase.starts_at < now), "phase", "started in a halt");
            }
            Event::Edited { terms, .. } => self.edit(&before.terms, terms),
            Event::Entered(entered) => self.count_if(entered.details.access_code.is_some(), "access code", "entry"),
            Event::Reserved { hold, identities, turn, .. } => {
                let is_known = identities.iter().any(|identity| identity.kind.contains('@'));
                self.count_if(is_known && !before.terms.limit_per_identity.is_empty(), "carry over", "identity");
                self.hold(hold, turn.is_some(), before);
            }
            Event::Changed { hold, from, .. } => {
                let basket = Basket::between(from, &hold.lines);
                let is_too_full = |quota: &Quota| {
                    let room = before.places(quota).available;
                    basket.gains().any(|(item, units)| before.is_in(quota, item) && units > room)
                };
                self.count_if(before.terms.quotas.iter().any(is_too_full), "changed", "within a full quota");
                self.count_if(!before.queue.is_empty(), "changed", "while others wait");
                self.count_if(is_of_an_earlier_phase(hold, before), "changed", "in a later phase");
            }
            Event::Confirmed { hold, .. } => self.count_if(is_changed(hold), "changed", "and then paid"),
            Event::Reinstated { hold, .. } => {
                self.count_if(is_changed(hold), "changed", "and reinstated");
                self.count_if(is_of_an_earlier_phase(hold, before), "phase", "late payment");
                self.count_if(hold.details.access_code.is_some(), "access code", "late payment");
            }
            Event::PaymentRejected { hold, cause: RejectionCause::Expired, .. } => {
                let is_used = hold.details.access_code.is_some_and(|hash| before.uses_left(&hash) == Some(0));
                self.count_if(is_used, "access code", "no use for a late payment");
            }
            Event::Refunded { hold, .. } => {
                self.count_if(!hold.lines.is_empty() && !hold.details.codes.is_empty(), "codes", "voided");
            }
            Event::StockAdjusted { item, .. } => {
                self.count_if(before.terms.items[item].codes == Some(CodeSource::Imported), "codes", "withdrawn");
            }
            _ => {}
        }
        if let [.., Event::Confirmed { hold, .. }] = events {
            for codes in &hold.details.codes {
                self.count("codes", if codes.is_imported { "imported" } else { "generated" });
                self.count_if(before.order(hold.id).is_some_and(|order| order.is_a_turn), "codes", "for a turn");
                self.count_if(matches!(events[0], Event::Reinstated { .. }), "codes", "for a late payment");
            }
        }
    }

    pub fn offer_answer(&mut self, input: &Input, outcome: &CommandResult, sale: &Sale) {
        if let (Input::Command(Command::Reserve(request)), Err(Refusal::EntryRequired)) = (input, outcome) {
            let is_for_a_quota = sale.is_waited_for(&Basket::of(&request.wants))
                && !sale.queue.waits_for(request.wants.iter().map(|requested| &requested.item));
            self.count_if(is_for_a_quota && sale.terms.draw.is_none(), "quota", "racer yields to another item's queue");
        }
    }

    fn edit(&mut self, from: &Terms, to: &Terms) {
        for (old, new) in from.quotas.iter().zip(&to.quotas).filter(|(old, new)| old.size != new.size) {
            self.count("quota", if new.size > old.size { "grown" } else { "shrunk" });
        }
        self.count_if(from.phases_begun > 0 && from.phases != to.phases, "phase", "edited");
        self.count_if(to.carry_over.len() > from.carry_over.len(), "carry over", "added by an edit");
    }

    fn hold(&mut self, hold: &Hold, is_a_turn: bool, before: &Sale) {
        let quotas = before.terms.quotas.iter().filter(|quota| before.is_in(quota, &hold.lines[0].item)).count();
        self.count_if(quotas > 1, "quota", "sale from two");
        self.count_if(quotas > 0 && is_a_turn, "quota", "turn");
        self.count_if(hold.details.phase.is_some() && is_a_turn, "phase", "turn");
        if before.carried.iter().flat_map(|carried| &carried.buyers).any(|(buyer, ..)| *buyer == hold.buyer) {
            self.count("carry over", if is_a_turn { "turn" } else { "buyer" });
        }
        if let Some(hash) = &hold.details.access_code {
            self.count("access code", if is_a_turn { "turn" } else { "hold" });
            let holds = before.orders.iter().filter(|order| order.hold.details.access_code == Some(*hash)).count();
            let is_reused = before.codes.access.get(hash).is_some_and(|&(uses, _)| holds >= uses as usize);
            self.count_if(is_reused, "access code", "use came back");
        }
    }
}

fn is_of_an_earlier_phase(hold: &Hold, sale: &Sale) -> bool {
    hold.details.phase.as_ref() != sale.begun().last().map(|phase| &phase.id)
}
