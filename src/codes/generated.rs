//! Generated codes are computed, not stored. A code has 100 bits: a tag that only the key can make for its order, and
//! its item and number under a mask made from that tag. It thus leads back to its order, shows nothing of how many have
//! been sold, and differs from every other code even if a restore makes the log use its number again.
//! Buyers keep their codes, so this construction can never change.

use hmac::{Hmac, Mac};
use sha2::Sha256;

use crate::domain::{ActivityId, ReservationId, Text};

/// Crockford's base 32, which leaves out the letters that are easily taken for digits.
const ALPHABET: &[u8; 32] = b"0123456789ABCDEFGHJKMNPQRSTVWXYZ";
const SYMBOLS: u32 = 20;
const GROUP: u32 = 5;
const TAG_BITS: u32 = 52;
/// The item's position is in the bits above the number's.
const PLACE_BITS: u32 = 48;
const NUMBER_BITS: u32 = 38;

pub struct Generator(Hmac<Sha256>);

impl Generator {
    pub fn new(key: &Hmac<Sha256>, activity: &ActivityId) -> Self {
        Self(key.clone().chain_update(activity.as_bytes()).chain_update([0]))
    }

    pub fn code(&self, item: usize, number: u64, order: ReservationId) -> Text {
        let place = (item as u64) << NUMBER_BITS | number;
        let tag = self.bits(TAG_BITS, &[b"tag", &place.to_be_bytes(), order.0.as_bytes()]);
        spell(u128::from(tag) << PLACE_BITS | u128::from(place ^ self.mask(tag)))
    }

    /// The item's position and the number that a code claims, and its usual spelling. Case, dashes and spaces make no
    /// difference, and O, I and L are read as digits.
    pub fn read(&self, code: &str) -> Option<(usize, u64, Text)> {
        let symbols = code.bytes().filter(|byte| !b"- ".contains(byte)).map(|byte| match byte.to_ascii_uppercase() {
            b'O' => Some(0),
            b'I' | b'L' => Some(1),
            symbol => ALPHABET.iter().position(|&known| known == symbol),
        });
        let symbols = symbols.collect::<Option<Vec<_>>>().filter(|symbols| symbols.len() == SYMBOLS as usize)?;
        let bits = symbols.into_iter().fold(0, |bits, symbol| bits << 5 | symbol as u128);
        let place = (bits as u64 & ((1 << PLACE_BITS) - 1)) ^ self.mask((bits >> PLACE_BITS) as u64);
        Some(((place >> NUMBER_BITS) as usize, place & ((1 << NUMBER_BITS) - 1), spell(bits)))
    }

    fn mask(&self, tag: u64) -> u64 {
        self.bits(PLACE_BITS, &[b"mask", &tag.to_be_bytes()])
    }

    fn bits(&self, count: u32, parts: &[&[u8]]) -> u64 {
        let hash = parts.iter().fold(self.0.clone(), Mac::chain_update).finalize().into_bytes();
        u64::from_be_bytes(*hash.first_chunk().expect("SHA-256 has 32 bytes")) >> (64 - count)
    }
}

fn spell(bits: u128) -> Text {
    let mut code = compact_str::CompactString::default();
    for left in (0..SYMBOLS).rev() {
        code.push(ALPHABET[(bits >> (5 * left)) as usize % 32].into());
        if left > 0 && left % GROUP == 0 {
            code.push('-');
        }
    }
    Text::stored(&code)
}

#[cfg(test)]
mod tests {
    use hmac::KeyInit;

    use super::*;

    fn generator(activity: &str) -> Generator {
        Generator::new(&Hmac::new_from_slice(b"key").unwrap(), &ActivityId::stored(activity))
    }

    #[test]
    fn a_code_leads_back_to_its_number_however_it_is_typed() {
        let order = ReservationId(uuid::Uuid::from_u128(7));
        for (item, number) in [(0, 0), (999, 1), (3, (1 << NUMBER_BITS) - 1)] {
            let code = generator("drop").code(item, number, order);
            let typed = code.to_lowercase().replace('-', " ").replace('0', "o").replace('1', "l");
            assert_eq!(generator("drop").read(&typed), Some((item, number, code)));
        }
        assert_eq!(generator("drop").read("TOO-SHORT"), None);
    }

    #[test]
    fn a_code_never_changes_and_is_of_one_order_and_one_activity() {
        let [order, other] = [7, 8].map(|id| ReservationId(uuid::Uuid::from_u128(id)));
        let code = generator("drop").code(1, 2, order);
        assert_eq!(&*code, "RFPC5-EB90N-XPZBW-WHZ00");
        assert_ne!(code, generator("drop").code(1, 2, other));
        assert_ne!(code, generator("other").code(1, 2, order));
    }
}
