//! What the public part of the log has in place of personal data: a random pseudonym for a buyer, and a keyed hash for
//! a ref. Once a person is erased, these are all that is left, and the engine works with them instead.

use std::fmt;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use siphasher::sip::SipHasher24;

use super::{ActivityId, BuyerId, BuyerShard, ChangeKey, Text};

const PREFIX: &str = "anon~";
/// The random bytes of a pseudonym, and their length in base 64.
pub type PseudonymBits = [u8; 12];
const PSEUDONYM_SYMBOLS: usize = 16;
/// The length in base 64 of the first 16 bytes of a ref's hash.
const REF_SYMBOLS: usize = 22;

/// Spells `bits` after the prefix, which takes `symbols` characters.
fn spell<T>(bits: &[u8], symbols: usize, make: impl FnOnce(&str) -> T) -> T {
    let mut text = [0; PREFIX.len() + REF_SYMBOLS];
    text[..PREFIX.len()].copy_from_slice(PREFIX.as_bytes());
    BASE64_URL_SAFE_NO_PAD.encode_slice(bits, &mut text[PREFIX.len()..]).expect("the buffer has room");
    make(str::from_utf8(&text[..PREFIX.len() + symbols]).expect("base 64 is ASCII"))
}

fn symbols_of(text: &str, count: usize) -> Option<&str> {
    let symbols = text.strip_prefix(PREFIX).filter(|symbols| symbols.len() == count)?;
    symbols.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)).then_some(symbols)
}

pub fn is_pseudonym(buyer: &str) -> bool {
    symbols_of(buyer, PSEUDONYM_SYMBOLS).is_some()
}

pub fn is_hashed_ref(text: &str) -> bool {
    symbols_of(text, REF_SYMBOLS).is_some()
}

pub fn pseudonym(bits: &PseudonymBits) -> BuyerId {
    spell(bits, PSEUDONYM_SYMBOLS, BuyerId::stored)
}

pub fn bits_of(pseudonym: &str) -> Option<PseudonymBits> {
    let mut bits = PseudonymBits::default();
    BASE64_URL_SAFE_NO_PAD.decode_slice(symbols_of(pseudonym, PSEUDONYM_SYMBOLS)?, &mut bits).ok().map(|_| bits)
}

/// The secret that keys one activity's hashes. Stored events carry their results, so they can never change.
/// Only the owner's load has the real key. Other copies of the rules have the default, and make no events.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct ActivityKey {
    for_refs: [u8; 32],
    /// `None` in an activity whose reservation ids began with an unkeyed hash.
    for_shards: Option<[u8; 16]>,
}

impl ActivityKey {
    /// `secret` is the one that all nodes share.
    pub fn new(secret: &[u8; 32], activity: &ActivityId) -> Self {
        let derive = |purpose: &str| hmac(secret, format!("{purpose} {activity}").as_bytes());
        Self { for_refs: derive("refs"), for_shards: derive("shards").first_chunk().copied() }
    }

    pub fn with_unkeyed_shards(self) -> Self {
        Self { for_shards: None, ..self }
    }

    /// Reservation ids are public and carry the shard, so with no key a stranger could test names against them.
    pub fn shard(&self, buyer: &BuyerId) -> BuyerShard {
        match &self.for_shards {
            Some(key) => BuyerShard::of_hash(SipHasher24::new_with_key(key).hash(buyer.as_bytes())),
            None => buyer.unkeyed_shard(),
        }
    }

    /// The form in which a ref outlasts its person's erasure. A ref that is already in that form stays as it is.
    pub fn hash_ref(&self, text: &str) -> Text {
        if is_hashed_ref(text) {
            return Text::stored(text);
        }
        spell(&hmac(&self.for_refs, text.as_bytes())[..16], REF_SYMBOLS, Text::stored)
    }

    /// The form in which a request that names buyers is logged. Its key may name one, and a stranger could test names
    /// against its digest.
    pub fn hash_change(&self, ChangeKey { key, digest }: &ChangeKey) -> ChangeKey {
        let digest = *hmac(&self.for_refs, digest).first_chunk().expect("SHA-256 has 32 bytes");
        ChangeKey { key: self.hash_ref(key), digest }
    }
}

fn hmac(key: &[u8; 32], bytes: &[u8]) -> [u8; 32] {
    let mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    mac.chain_update(bytes).finalize().into_bytes().into()
}

impl fmt::Debug for ActivityKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ActivityKey").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(activity: &str) -> ActivityKey {
        ActivityKey::new(&[7; 32], &ActivityId::stored(activity))
    }

    #[test]
    fn keyed_hashes_never_change_and_differ_between_activities() {
        let ann = BuyerId::stored("ann");
        let hashed = key("drop").hash_ref("pay-1");
        assert_eq!((&*hashed, key("drop").shard(&ann).segment(4096)), ("anon~9vrcfuKlMlgggoiPrG3q-g", 1383));
        assert_eq!(key("drop").hash_ref(&hashed), hashed);
        assert_ne!(key("other").hash_ref("pay-1"), hashed);
        assert_ne!(key("other").shard(&ann), key("drop").shard(&ann));
        assert_eq!(key("drop").with_unkeyed_shards().shard(&ann), ann.unkeyed_shard());
    }

    #[test]
    fn nobody_can_take_a_pseudonym_as_their_id() {
        let name = pseudonym(&[0xfb; 12]);
        assert_eq!(bits_of(&name), Some([0xfb; 12]));
        assert!(name.parse::<BuyerId>().is_err());
        assert!("anon~12".parse::<BuyerId>().is_ok());
    }
}
