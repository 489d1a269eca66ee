//! Names and ids. Each is checked where it enters, so that no value can make a commit fail.

use std::fmt;
use std::ops::Deref;
use std::str::FromStr;

use compact_str::{CompactString, ToCompactString};
use serde::{Deserialize, Deserializer, Serialize, de};
use uuid::Uuid;

use crate::domain::Time;
use crate::domain::pseudonym::is_pseudonym;

macro_rules! text_type {
    ($(#[$doc:meta])* $name:ident, $check:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
        pub struct $name(CompactString);

        impl $name {
            /// For text that was checked before it was stored.
            pub fn stored(text: &str) -> Self {
                Self(text.into())
            }
        }

        impl FromStr for $name {
            type Err = &'static str;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                $check(text).map(|()| Self::stored(text))
            }
        }

        impl Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let text = deserializer.deserialize_any(TextOrDigits)?;
                $check(&text).map(|()| Self(text)).map_err(de::Error::custom)
            }
        }
    };
}

text_type!(ActivityId, check_slug);
text_type!(ItemId, check_slug);
text_type!(PhaseId, check_slug);
text_type!(QuotaId, check_slug);
text_type!(BuyerId, check_buyer);
text_type!(
    /// A key, ref, title, reason or name: one short line.
    Text,
    check_text
);

fn check_slug(text: &str) -> Result<(), &'static str> {
    let valid = text.len() <= 64
        && text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    valid.then_some(()).ok_or("must be 1 to 64 of A-Z a-z 0-9 . _ - and start with a letter or digit")
}

fn check_text(text: &str) -> Result<(), &'static str> {
    match text.len() {
        0 => Err("must not be empty"),
        256.. => Err("must be at most 255 bytes"),
        _ if text.chars().any(char::is_control) => Err("must not contain control characters"),
        _ => Ok(()),
    }
}

/// An erased person's orders go by their pseudonym, which is public, so no caller may have it as an id.
fn check_buyer(text: &str) -> Result<(), &'static str> {
    if is_pseudonym(text) { Err("is a pseudonym from the log, and not a buyer's id") } else { check_text(text) }
}

/// Shops often keep their ids as integers.
struct TextOrDigits;

impl de::Visitor<'_> for TextOrDigits {
    type Value = CompactString;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string, or an integer of at most 64 bits")
    }

    fn visit_str<E>(self, text: &str) -> Result<CompactString, E> {
        Ok(text.into())
    }

    fn visit_u64<E>(self, number: u64) -> Result<CompactString, E> {
        Ok(number.to_compact_string())
    }

    fn visit_i64<E>(self, number: i64) -> Result<CompactString, E> {
        Ok(number.to_compact_string())
    }
}

/// Twelve bits that name the segment which owns a buyer, whatever the number of segments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BuyerShard(u16);

impl BuyerShard {
    pub(in crate::domain) fn of_hash(hash: u64) -> Self {
        Self((hash >> 52) as u16)
    }

    pub fn segment(self, segments: usize) -> usize {
        usize::from(self.0) % segments
    }
}

impl BuyerId {
    /// FNV-1a, then a multiplication that spreads the last bytes over the top bits.
    /// Stored reservation ids carry the result, so this function can never change.
    pub fn unkeyed_shard(&self) -> BuyerShard {
        let step = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x0000_0100_0000_01b3);
        let hash = self.bytes().fold(0xcbf2_9ce4_8422_2325, step);
        BuyerShard::of_hash(hash.wrapping_mul(0x9e37_79b9_7f4a_7c15))
    }
}

/// A UUIDv7 whose `rand_a` is its buyer's shard, so that it finds its segment with no table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ReservationId(pub Uuid);

impl ReservationId {
    pub fn new(now: Time, shard: BuyerShard, random: u64) -> Self {
        let millis = now.0.unsigned_abs() / 1000;
        Self(Uuid::from_u64_pair(millis << 16 | 0x7000 | u64::from(shard.0), 1 << 63 | random >> 2))
    }

    pub fn shard(self) -> BuyerShard {
        BuyerShard((self.0.as_u64_pair().0 & 0xfff) as u16)
    }
}

impl fmt::Display for ReservationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A UUIDv7 that says nothing of its buyer, since a draw makes it public.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EntryId(pub Uuid);

impl EntryId {
    pub fn new(now: Time, random: u128) -> Self {
        Self(ReservationId::new(now, BuyerShard((random >> 116) as u16), random as u64).0)
    }
}

#[cfg(test)]
mod tests {
    use crate::domain::model::ids::*;

    #[test]
    fn shards_never_change() {
        let shards = ["ann", "u-1001", "买家"].map(|buyer| BuyerId::stored(buyer).unkeyed_shard().0);
        assert_eq!(shards, [1588, 3004, 2136]);
    }

    #[test]
    fn numbered_buyers_spread_evenly() {
        let mut shares = [0; 8];
        for number in 0..80_000 {
            shares[BuyerId::stored(&format!("u-{number}")).unkeyed_shard().segment(8)] += 1;
        }
        assert!(shares.iter().all(|share| (9_500..10_500).contains(share)), "{shares:?}");
    }

    #[test]
    fn a_reservation_id_is_a_uuid_v7_that_knows_its_shard() {
        let shard = BuyerId::stored("ann").unkeyed_shard();
        let id = ReservationId::new(Time(1_800_000_000_000_000), shard, u64::MAX);
        assert_eq!((id.0.get_version_num(), id.0.get_variant(), id.shard()), (7, uuid::Variant::RFC4122, shard));
    }
}
