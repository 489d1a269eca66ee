//! A drand beacon: a chain that signs a numbered round at fixed times. A round has exactly one valid signature, which
//! nobody can know before its time, so a draw that is seeded with it cannot be steered.

use drand_verify::{G2PubkeyRfc, Pubkey};
use hex::FromHex;

use super::draw::{Draw, Hash};
use crate::domain::{Invalid, Terms, Time};

/// The values that drand publishes for quicknet.
const QUICKNET_HASH: &str = "52db9ba70e0cc0f6eaf7803dd07447a1f5477735fd3f661792ba94600c84e971";
const QUICKNET_KEY: &str = "83cf0f2896adee7eb8b5f01fcad3912212c437e0073e911fb90022d3e760183c8c4b450b6a0a6c3ac6a5776a2d106451\
    0d1fec758c921cc22b0e17e63aaf4bcb5ed66304de9cf809bd274ca73bab4af5a6e9c76a4bc09e76eae8991ef5ece45a";
const QUICKNET_GENESIS: u32 = 1_692_803_367;
const QUICKNET_PERIOD: u32 = 3;

const SECOND: i64 = 1_000_000;

#[derive(Clone, Debug, PartialEq)]
pub struct Chain {
    /// It only says where to fetch the rounds. The other fields decide which signatures are valid, and when.
    pub hash: Hash,
    pub public_key: [u8; 96],
    /// When round 1 came, in seconds since the Unix epoch.
    pub genesis_time: u32,
    /// The seconds between rounds, which is never 0.
    pub period: u32,
}

/// The round that decides a draw.
#[derive(Clone, Debug, PartialEq)]
pub struct Beacon {
    pub chain: Chain,
    pub round: u64,
}

/// How a node gives draws their beacon.
#[derive(Clone, Debug)]
pub struct BeaconPolicy {
    pub chain: Chain,
    /// The least time from the opening to the round.
    pub delay_seconds: u32,
    /// Whether a new draw has the beacon unless its settings say otherwise.
    pub is_default: bool,
}

impl Chain {
    pub fn quicknet() -> Self {
        Self::parse(QUICKNET_HASH, QUICKNET_KEY, QUICKNET_GENESIS, QUICKNET_PERIOD).expect("the constants are hex")
    }

    pub fn parse(hash: &str, public_key: &str, genesis_time: u32, period: u32) -> Result<Self, &'static str> {
        if period == 0 {
            return Err("the beacon's period must not be 0");
        }
        let hash = FromHex::from_hex(hash).map_err(|_| "the beacon's hash must be 64 hex digits")?;
        let public_key = FromHex::from_hex(public_key).map_err(|_| "the beacon's public key must be 192 hex digits")?;
        Ok(Self { hash, public_key, genesis_time, period })
    }

    /// The times are compared too. With quicknet's key and a later genesis, rounds that are long public would seem
    /// to be in the future.
    pub fn is_quicknet(&self) -> bool {
        static QUICKNET: std::sync::LazyLock<Chain> = std::sync::LazyLock::new(Chain::quicknet);
        *self == *QUICKNET
    }

    pub fn name(&self) -> &'static str {
        if self.is_quicknet() { "quicknet" } else { "other" }
    }

    pub fn has_valid_key(&self) -> bool {
        G2PubkeyRfc::from_fixed(self.public_key).is_ok()
    }

    /// The first round that comes at `time` or later.
    fn first_round_from(self, time: Time) -> Beacon {
        let since_genesis = time.since(Time(i64::from(self.genesis_time) * SECOND)).as_micros() as u64;
        Beacon { round: since_genesis.div_ceil(u64::from(self.period) * SECOND as u64) + 1, chain: self }
    }
}

impl Beacon {
    /// When the round becomes public.
    pub fn due_at(&self) -> Time {
        let rounds = i64::try_from(self.round.saturating_sub(1)).unwrap_or(i64::MAX);
        let seconds = rounds.saturating_mul(self.chain.period.into()).saturating_add(self.chain.genesis_time.into());
        Time(seconds.saturating_mul(SECOND))
    }

    /// Whether this is the round's signature. It must be in lower-case hex, since the seed is made from the text, and
    /// each other way to write it would give the shop another order to choose from.
    pub fn verifies(&self, signature: &str) -> bool {
        let bytes = <[u8; 48]>::from_hex(signature).ok().filter(|bytes| hex::encode(bytes) == signature);
        let (Some(bytes), Ok(key)) = (bytes, G2PubkeyRfc::from_fixed(self.chain.public_key)) else { return false };
        key.verify(self.round, &[], &bytes).unwrap_or(false)
    }
}

impl Draw {
    /// What users are told of the draw's beacon: `quicknet`, `other` or `none`.
    pub fn beacon_name(&self) -> &'static str {
        self.beacon.as_ref().map_or("none", |beacon| beacon.chain.name())
    }
}

impl Terms {
    pub fn beacon(&self) -> Option<&Beacon> {
        self.draw.as_ref()?.beacon.as_ref()
    }
}

impl BeaconPolicy {
    /// Gives the terms their beacon, if they are a draw that should have one. `wanted` is the setting `beacon`. Without
    /// it, a draw that was there `before` stays as it is. A draw keeps its chain, and its round until the opening moves.
    pub fn fix_round(
        &self,
        terms: &mut Terms,
        wanted: Option<bool>,
        before: Option<&Terms>,
        now: Time,
    ) -> Result<(), Invalid> {
        let Some(draw) = &mut terms.draw else { return Ok(()) };
        let earlier = before.and_then(|before| before.draw.as_ref());
        let by_default = earlier.map_or(self.is_default && draw.source.is_none(), |earlier| earlier.beacon.is_some());
        if !wanted.unwrap_or(by_default) {
            return Ok(());
        }
        if draw.source.is_some() {
            return Err(Invalid::new("randomness_source", "cannot be used with a beacon; set `beacon` to false"));
        }
        let has_moved = before.is_some_and(|before| before.opens_at != terms.opens_at);
        let earliest = terms.opens_at.max(now).plus_seconds(self.delay_seconds);
        draw.beacon = Some(match before.and_then(Terms::beacon) {
            Some(kept) if has_moved => kept.chain.clone().first_round_from(earliest),
            Some(kept) => kept.clone(),
            None => self.chain.clone().first_round_from(earliest),
        });
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Rounds that drand's League of Entropy has published on quicknet.
    const ROUND_123: &str =
        "b75c69d0b72a5d906e854e808ba7e2accb1542ac355ae486d591aa9d43765482e26cd02df835d3546d23c4b13e0dfc92";
    const ROUND_1000: &str =
        "b44679b9a59af2ec876b1a6b1ad52ea9b1615fc3982b19576350f93447cb1125e342b73a8dd2bacbe47e4b6b63ed5e39";

    fn round(round: u64) -> Beacon {
        Beacon { chain: Chain::quicknet(), round }
    }

    #[test]
    fn a_published_round_of_quicknet_verifies_only_as_that_round_and_as_drand_writes_it() {
        assert!(round(123).verifies(ROUND_123) && round(1000).verifies(ROUND_1000));

        assert!(!round(124).verifies(ROUND_123) && !round(123).verifies(ROUND_1000));
        let infinity = format!("c0{}", "00".repeat(47));
        let negated = ROUND_123.replacen('b', "9", 1);
        for wrong in [&ROUND_123.to_uppercase(), &infinity, &negated, &ROUND_123[2..], "I typed this myself"] {
            assert!(!round(123).verifies(wrong), "{wrong}");
        }
    }

    #[test]
    fn the_round_is_the_first_that_is_not_public_before_the_time() {
        let due_at: Time = "2023-08-23T15:59:24Z".parse().unwrap();
        assert_eq!(round(1000).due_at(), due_at);

        for (micros, first) in [(-3 * SECOND, 999), (1 - 3 * SECOND, 1000), (0, 1000), (1, 1001), (-due_at.0, 1)] {
            assert_eq!(Chain::quicknet().first_round_from(Time(due_at.0 + micros)), round(first));
        }
    }

    #[test]
    fn quicknets_key_with_other_times_is_not_quicknet() {
        assert!(Chain::quicknet().is_quicknet());
        assert!(!Chain { genesis_time: QUICKNET_GENESIS + 3_600, ..Chain::quicknet() }.is_quicknet());
        assert!(!Chain { period: 4, ..Chain::quicknet() }.is_quicknet());
    }
}
