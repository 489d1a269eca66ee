//! What the verdict on an export says of its draw. The audit has made the draw again and verified the round's signature,
//! so it remains to say what that round is worth, and whom the shop removed. It doubts what the verdict by URL doubts.

use std::sync::Arc;

use hashbrown::HashSet;

use super::{describe_move, describe_wait, order, randomness};
use crate::api::draw::DrawMove;
use crate::domain::queue::draw::{self, Hash};
use crate::domain::queue::history::Removals;
use crate::domain::{EntryId, Event, Seq, Terms, Text, Time};
use crate::events::Record;
use crate::tools::verify::{Outcome, Verdict};

struct Sealed {
    seq: Seq,
    at: Time,
    digest: Hash,
}

struct Drawn {
    seq: Seq,
    at: Time,
    seed: Hash,
    randomness: Option<Text>,
}

#[derive(Default)]
pub struct ExportedDraw {
    terms: Option<Arc<Terms>>,
    /// Every entry so far until the seal, and from then on those that were sealed.
    entries: Vec<EntryId>,
    withdrawn_early: HashSet<EntryId>,
    moves: Vec<DrawMove>,
    is_closed: bool,
    sealed: Option<Sealed>,
    drawn: Option<Drawn>,
    removals: Removals,
    last_served: u32,
}

impl ExportedDraw {
    pub fn follow(&mut self, record: &Record) {
        self.is_closed |= record.kind == "closed";
        let is_draw = self.terms.as_ref().is_some_and(|terms| terms.draw.is_some());
        if !is_draw && !matches!(record.kind.as_str(), "created" | "edited") {
            return;
        }
        // The audit reports an event that cannot be read.
        let Ok(event) = record.event() else { return };
        self.removals.apply(&event);
        let Record { seq, at, .. } = *record;
        match event {
            Event::Created { terms, .. } | Event::Edited { terms, .. } => {
                let to = terms.opens_at;
                let from = self.terms.replace(terms).map_or(to, |before| before.opens_at);
                let entries = self.entries.len();
                self.moves.extend((from != to && entries > 0).then_some(DrawMove { from, to, entries }));
            }
            Event::Entered(entered) if self.sealed.is_none() => self.entries.push(entered.id),
            Event::Withdrawn { id, .. } if self.sealed.is_none() => self.withdrawn_early.extend([id]),
            Event::Sealed { digest, .. } => {
                self.entries.retain(|id| !self.withdrawn_early.contains(id));
                self.sealed = Some(Sealed { seq, at, digest });
            }
            Event::Drawn { seed, randomness, .. } => self.drawn = Some(Drawn { seq, at, seed, randomness }),
            Event::Reserved { turn: Some(turn), .. } => self.last_served = self.last_served.max(turn.rank),
            _ => {}
        }
    }

    /// Whether the first `size` events have the seal, and not yet the draw.
    pub fn is_sealed_and_undrawn_at(&self, size: Seq) -> bool {
        self.sealed.as_ref().is_some_and(|sealed| sealed.seq <= size)
            && self.drawn.as_ref().is_none_or(|drawn| drawn.seq > size)
    }

    pub fn describe(&self, is_audited: bool, verdict: &mut Verdict) {
        let Some(terms) = &self.terms else { return };
        let Some(promise) = &terms.draw else { return };
        let value = self.drawn.as_ref().and_then(|drawn| drawn.randomness.as_deref());
        verdict.section("Randomness", randomness::describe(promise, value));
        verdict.section("Moves of the opening", self.moves.iter().map(describe_move));
        let doubt = randomness::doubt(promise);
        if let Some(doubt) = doubt {
            verdict.problem(Outcome::Incomplete, doubt);
        }
        let Some((sealed, drawn)) = self.sealed.as_ref().zip(self.drawn.as_ref()) else {
            let digest = self.sealed.as_ref().map(|sealed| hex::encode(sealed.digest));
            let wait = describe_wait(digest.as_deref(), self.entries.len(), self.is_closed, terms.opens_at);
            return verdict.problem(Outcome::Incomplete, wait);
        };
        match promise.beacon.as_ref().and_then(|beacon| randomness::doubt_of_times(beacon, sealed.at, drawn.at)) {
            Some(doubt) => verdict.problem(Outcome::Incomplete, doubt),
            None if is_audited && doubt.is_none() => verdict.proves(
                "The draw used the promised round of drand's quicknet, which by the shop's clock came after its only seal.",
            ),
            None => {}
        }
        let ranked = (1..).zip(draw::shuffle(&drawn.seed, &self.entries, |id| id));
        let removed = Vec::from_iter(ranked.filter(|&(_, id)| self.removals.has(id)).map(|(rank, _)| rank));
        order::judge_removals(&removed, self.last_served, verdict);
    }
}
