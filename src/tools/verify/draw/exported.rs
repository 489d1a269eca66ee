//! What the verdict on an export says of its draw. The audit has made the draw again and verified the round's signature,
//! so it remains to say what that round is worth.

use std::sync::Arc;

use super::{describe_move, randomness};
use crate::api::draw::DrawMove;
use crate::domain::{Event, Terms, Text, Time};
use crate::events::Record;
use crate::tools::verify::Verdict;

#[derive(Default)]
pub struct ExportedDraw {
    terms: Option<Arc<Terms>>,
    entries: usize,
    moves: Vec<DrawMove>,
    sealed_at: Time,
    drawn: Option<(Time, Option<Text>)>,
}

impl ExportedDraw {
    pub fn follow(&mut self, record: &Record) {
        self.entries += usize::from(record.kind == "entered");
        if !matches!(record.kind.as_str(), "created" | "edited" | "sealed" | "drawn") {
            return;
        }
        match record.event() {
            Ok(Event::Created { terms, .. } | Event::Edited { terms, .. }) => {
                let to = terms.opens_at;
                let from = self.terms.replace(terms).map_or(to, |before| before.opens_at);
                self.moves.extend((from != to && self.entries > 0).then_some(DrawMove {
                    from,
                    to,
                    entries: self.entries,
                }));
            }
            Ok(Event::Sealed { .. }) => self.sealed_at = record.at,
            Ok(Event::Drawn { randomness, .. }) => self.drawn = Some((record.at, randomness)),
            // The audit reports an event that cannot be read.
            _ => {}
        }
    }

    pub fn describe(&self, is_audited: bool, verdict: &mut Verdict) {
        let Some(promise) = self.terms.as_ref().and_then(|terms| terms.draw.as_ref()) else { return };
        verdict.section("Moves of the opening", self.moves.iter().map(describe_move));
        let Some((drawn_at, value)) = &self.drawn else { return };
        verdict.section("Randomness", randomness::describe(promise, value.as_deref()));
        let of_times = || randomness::doubt_of_times(promise.beacon.as_ref()?, self.sealed_at, *drawn_at);
        match randomness::doubt(promise).map(String::from).or_else(of_times) {
            Some(doubt) => verdict.does_not_prove(format_args!("That the draw was out of the shop's hands. {doubt}")),
            None if is_audited => verdict.proves(
                "The draw used the promised round of drand's quicknet, which by the shop's clock came after the seal.",
            ),
            None => {}
        }
    }
}
