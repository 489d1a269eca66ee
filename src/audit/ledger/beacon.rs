//! Checks a draw's beacon: that its round was still to come whenever the entries or the promise changed, and that the
//! draw used that round's signature.

use drand_verify::{G2PubkeyRfc, Pubkey};

use super::Ledger;
use crate::events::schema::stored::*;

/// When the round became public, in microseconds.
fn due_at(beacon: &StoredBeacon) -> i128 {
    let seconds = i128::from(beacon.genesis_time) + (i128::from(beacon.round) - 1) * i128::from(beacon.period);
    seconds * 1_000_000
}

fn is_signed(beacon: &StoredBeacon, signature: &str) -> Option<bool> {
    let key = G2PubkeyRfc::from_variable(&hex::decode(&beacon.public_key).ok()?).ok()?;
    let bytes = hex::decode(signature).ok().filter(|bytes| hex::encode(bytes) == signature)?;
    key.verify(beacon.round, &[], &bytes).ok()
}

impl Ledger {
    /// Checks new terms against those in force, which they have not replaced yet.
    pub(super) fn set_beacon(&mut self, at: i64, terms: &TermsV1, beacon: Option<&StoredBeacon>) {
        let has_moved = self.terms.as_ref().is_some_and(|old| old.opens_at != terms.opens_at.0);
        if self.beacon.as_ref() == beacon && !has_moved {
            return;
        }
        self.check_round_is_unknown(at, "the draw's opening or round changes");
        let any_round = |beacon: &StoredBeacon| StoredBeacon { round: 0, ..beacon.clone() };
        let keeps_its_chain = self.beacon.as_ref().map(any_round) == beacon.map(any_round);
        let is_allowed = self.queue.entries.is_empty() || (keeps_its_chain && has_moved);
        require!(self, is_allowed, "the draw's beacon changes after it has entries");
        if let Some(beacon) = beacon {
            require!(self, self.queue.sealed.is_none(), "the draw's round changes after its entries are sealed");
            let is_its_own = terms.draw.as_ref().is_some_and(|draw| draw.randomness_source.is_none());
            require!(self, is_its_own, "a beacon is named for no draw, or beside another source");
            let is_ahead = due_at(beacon) > at.max(terms.opens_at.0).into();
            require!(self, is_ahead, "round {} of the beacon is public before the entries are sealed", beacon.round);
        }
        self.beacon = beacon.cloned();
    }

    /// Whoever knows the round can work out the order that each set of entries would get.
    pub(super) fn check_round_is_unknown(&mut self, at: i64, what: &str) {
        if let Some(beacon) = self.beacon.as_ref().filter(|_| self.queue.sealed.is_none()) {
            require!(self, i128::from(at) < due_at(beacon), "{what} after round {} was public", beacon.round);
        }
    }

    pub(super) fn check_round_is_signed(&mut self, randomness: Option<&str>) {
        if let Some(beacon) = &self.beacon {
            let is_its_own = randomness.and_then(|signature| is_signed(beacon, signature)) == Some(true);
            require!(self, is_its_own, "the randomness is not the signature of round {} of the beacon", beacon.round);
        }
    }
}
