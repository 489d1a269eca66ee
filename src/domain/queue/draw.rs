//! The draw's arithmetic, which anyone must be able to repeat: `docs/reference/api.md` is its specification.

use sha2::{Digest, Sha256};

use super::Entry;
use super::beacon::Beacon;
use super::history::{History, Outcome};
use crate::domain::{EntryId, Text};

pub type Hash = [u8; 32];

/// What an activity promises of its draw beforehand.
#[derive(Clone, Debug, PartialEq)]
pub struct Draw {
    /// The hash of the secret.
    pub commitment: Hash,
    /// A public source of randomness, whose value is supplied after the entries are sealed.
    pub source: Option<Text>,
    /// A draw with a beacon has no other source.
    pub beacon: Option<Beacon>,
}

impl Draw {
    /// Whether the two promise the same but for the round, which follows the opening.
    pub fn is_like(&self, other: &Self) -> bool {
        let [chain, other_chain] = [self, other].map(|draw| draw.beacon.as_ref().map(|beacon| &beacon.chain));
        (self.commitment, &self.source, chain) == (other.commitment, &other.source, other_chain)
    }
}

/// What is public of a draw so far.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record {
    pub digest: Option<Hash>,
    pub secret: Option<Hash>,
    pub randomness: Option<Text>,
    /// How many entries were sealed.
    pub count: usize,
    /// Some of them, in the order in which they came.
    pub entries: Vec<Entry>,
    /// The outcome of each of those entries.
    pub outcomes: Vec<Option<Outcome>>,
    /// Whether each of them was removed by anyone but its buyer.
    pub removed: Vec<bool>,
    pub history: History,
}

pub fn commitment(secret: &Hash) -> Hash {
    Sha256::digest(secret).into()
}

pub fn digest(ids: impl Iterator<Item = EntryId>) -> Hash {
    ids.fold(Sha256::new(), |digest, id| digest.chain_update(id.0)).finalize().into()
}

pub fn seed(secret: &Hash, digest: &Hash, randomness: Option<&str>) -> Hash {
    let both = Sha256::new_with_prefix("doorbuster.draw.v1").chain_update(secret).chain_update(digest);
    both.chain_update(randomness.unwrap_or_default()).finalize().into()
}

/// Sorts things by their entries' lots, where a lot is the hash of the seed and the entry's id. Only eight bytes of
/// each lot are kept, and the whole lot is computed again to break a tie.
pub fn shuffle<T: Copy>(seed: &Hash, things: &[T], id: impl Fn(T) -> EntryId) -> impl Iterator<Item = T> {
    let lot = |thing: T| -> Hash { Sha256::new_with_prefix(seed).chain_update(id(thing).0).finalize().into() };
    let start = |thing| u64::from_be_bytes(*lot(thing).first_chunk().expect("a hash has 32 bytes"));
    let mut lots: Vec<_> = things.iter().map(|&thing| (start(thing), thing)).collect();
    lots.sort_unstable_by(|left, right| left.0.cmp(&right.0).then_with(|| lot(left.1).cmp(&lot(right.1))));
    lots.into_iter().map(|(_, thing)| thing)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::Time;

    /// Ids that differ only in their time, the worst case for a shuffle that leaks the order of arrival.
    #[test]
    fn every_tenth_of_the_entrants_wins_as_often_as_any_other() {
        const DRAWS: usize = 400;
        const WINNERS: usize = 20;
        let ids: Vec<_> = (0..200).map(|index| (index / 20, EntryId::new(Time(index as i64 * 1_000), 0))).collect();
        let mut wins = [0.0_f64; 10];
        for draw in 0..DRAWS {
            let secret = Sha256::new_with_prefix(format!("drop-{draw}")).chain_update([7; 32]).finalize().into();
            let seed = seed(&secret, &digest(ids.iter().map(|(_, id)| *id)), None);
            shuffle(&seed, &ids, |(_, id)| id).take(WINNERS).for_each(|(tenth, _)| wins[tenth] += 1.0);
        }

        let chi_squared = |seen: &[f64]| {
            let expected = seen.iter().sum::<f64>() / seen.len() as f64;
            seen.iter().map(|seen| (seen - expected).powi(2) / expected).sum::<f64>()
        };
        // The 1% points of the distribution, for one degree of freedom and for nine.
        assert!(chi_squared(&[wins[0], wins[9]]) < 6.635, "{wins:?}");
        assert!(chi_squared(&wins) < 21.666, "{wins:?}");
    }
}
