//! Says what stood in the way of a buyer who left no event, during the moment or the second in which they tried.

use super::answer;
use crate::api::log::Explanation;
use crate::domain::{Event, Inquiry, PublicStatus, Refusal, Scope, Shortage, Text, Time, UnitsByItem, admitted_tiers};

pub struct Obstacles<'a> {
    inquiry: &'a Inquiry,
    /// The first and the last microsecond that the question is about.
    period: [Time; 2],
    taken: UnitsByItem,
    /// The refusal in force from each time on, or `None` while a request would have succeeded. Only changes are kept.
    first: Option<Option<Refusal>>,
    last: Option<(Time, Option<Refusal>)>,
    had_a_chance: bool,
    tiers: Option<Vec<Text>>,
    /// A refused request leaves no hash of its identities, so these limits cannot be judged.
    limited_identities: Vec<Text>,
    has_queue: bool,
    is_draw: bool,
}

impl<'a> Obstacles<'a> {
    pub fn new(inquiry: &'a Inquiry, period: [Time; 2]) -> Self {
        let taken = UnitsByItem::default();
        Self {
            inquiry,
            period,
            taken,
            first: None,
            last: None,
            had_a_chance: false,
            tiers: None,
            limited_identities: Vec::new(),
            has_queue: false,
            is_draw: false,
        }
    }

    /// Call it once the status that an event follows has been [judged](Self::judge).
    pub fn count(&mut self, event: &Event) {
        if event.buyer() == Some(&self.inquiry.buyer) {
            self.taken.apply(event);
        }
    }

    /// Judges a status that held from `since` until just before `until`, as far as that was within the period.
    pub fn judge(&mut self, status: &PublicStatus, since: Time, until: Time) {
        let [start, end] = self.period;
        // Events that were committed together share a time, and nobody saw the states between them.
        if since > end || until <= start || until == since {
            return;
        }
        for at in [since.max(start), Time(until.0 - 1).min(end)] {
            let refusal = self.inquiry.refusal(status, &self.taken, at);
            self.had_a_chance |= refusal.is_none();
            self.tiers = admitted_tiers(status, at).filter(|_| self.inquiry.tier.is_none());
            self.limited_identities = status.rules.terms.limit_per_identity.keys().cloned().collect();
            self.has_queue = status.has_queue();
            self.is_draw = status.rules.terms.draw.is_some();
            self.first.get_or_insert_with(|| refusal.clone());
            if self.last.as_ref().is_none_or(|(_, last)| *last != refusal) {
                self.last = Some((at, refusal));
            }
        }
    }

    /// For a question with no time, whose period is the present.
    pub fn explain_present(self) -> Explanation {
        let item = self.inquiry.item.as_ref().map_or_else(String::new, |item| format!(" for {item}"));
        let refusal = self.last.as_ref().and_then(|(_, refusal)| refusal.as_ref()).map(describe);
        let (code, cause) = refusal
            .map_or((if self.is_draw { "not_entered" } else { "no_attempt" }, String::new()), |(code, it)| {
                (code, format!(", and when this was asked {it}"))
            });
        let advice = "Give the time at which they tried, to learn why they got nothing then";
        answer(code, format!("They have no reservation or entry{item}{cause}. {advice}."), None)
    }

    /// `other` is the fate of a reservation that they made at another time, if they did.
    pub fn explain(self, other: Option<&Explanation>) -> Explanation {
        let then = self.obstacle();
        let Some(other) = other else { return then.unwrap_or_else(|| self.nothing_in_the_way()) };
        let Some(then) = then else { return other.clone() };
        Explanation { sentence: format!("{} At another time: {}", then.sentence, other.sentence), ..then }
    }

    fn obstacle(&self) -> Option<Explanation> {
        let (since, Some(refusal)) = self.last.as_ref()? else {
            let (code, cause) = describe(self.first.as_ref()?.as_ref()?);
            let sentence =
                format!("When that second began {cause}, so their request most likely came too early in it.");
            return Some(answer(code, sentence, self.last.as_ref().map(|(since, _)| *since)));
        };
        let (code, cause) = describe(refusal);
        let sentence = match refusal {
            Refusal::Short { .. } if self.had_a_chance => {
                let millis = since.since(self.period[0]).as_millis();
                format!(
                    "The last unit was taken {millis} ms into that second, so their request most likely came after that"
                )
            }
            _ if self.had_a_chance => {
                format!("For part of that second {cause}, so their request most likely came then")
            }
            _ => format!("They were refused because {cause}"),
        };
        let no_entry = if self.has_queue && code != "closed" { ", and they did not join the line" } else { "" };
        let no_entry = if matches!(refusal, Refusal::Short { .. }) { no_entry } else { "" };
        Some(answer(code, format!("{sentence}{no_entry}."), self.had_a_chance.then_some(*since)))
    }

    fn nothing_in_the_way(&self) -> Explanation {
        if let Some(tiers) = &self.tiers {
            let names = Vec::from_iter(tiers.iter().map(|tier| &**tier)).join(" or ");
            let sentence = format!("Only the tier {names} could buy then, and they most likely did not have it.");
            return answer("not_eligible", sentence, None);
        }
        let (code, fact) = match self.is_draw {
            true => ("not_entered", "They have no entry in the draw, although they could have made one"),
            false => ("no_attempt", "They could have had one"),
        };
        let shared =
            String::from_iter(self.limited_identities.iter().map(|kind| format!("by the limit for each {kind}, ")));
        let rest =
            format!("so their request never arrived, or was refused {shared}for something in it or by a rate limit");
        answer(code, format!("{fact} then, {rest}."), None)
    }
}

/// The error code that the buyer got, and its cause as a clause.
fn describe(refusal: &Refusal) -> (&'static str, String) {
    let (code, cause) = match refusal {
        Refusal::NotOpen { .. } => ("not_open", "the sale was not open"),
        Refusal::Paused => ("paused", "the sale was paused"),
        Refusal::Halted => ("halted", "the sale was halted"),
        Refusal::Closed => ("closed", "the sale had closed"),
        Refusal::Blocked => ("blocked", "an admin had blocked them"),
        Refusal::WrongTier | Refusal::WrongTierForPhase { .. } => {
            ("not_eligible", "the sale was not open to their tier")
        }
        Refusal::OffSale { .. } => ("off_sale", "the item was off sale"),
        Refusal::Short { shortage: Shortage::SoldOut, .. } => ("sold_out", "it was sold out"),
        Refusal::Short { .. } => ("all_held", "other buyers held every unit that was left"),
        Refusal::LimitReached { limit, scope, .. } => {
            let scope = match scope {
                Scope::Item(item) => format!(" of {item}"),
                Scope::Phase(phase) => format!(" in the phase {phase}"),
                _ => String::new(),
            };
            return ("limit_reached", format!("they had already reached the limit of {limit}{scope} for each buyer"));
        }
        _ => ("refused", "the sale's rules did not allow it"),
    };
    (code, cause.to_owned())
}
