//! Limits that span buyers: the units taken under each phone number, address, card or device.
//! A value is known only by its keyed hash.

use icu_properties::CodePointSetData;
use icu_properties::props::{Dash, DefaultIgnorableCodePoint};
use unicode_normalization::UnicodeNormalization;

use crate::domain::{Refusal, Rules, Scope, Text, Units};

#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Identity {
    pub kind: Text,
    pub hash: [u8; 16],
}

impl Identity {
    /// The one spelling of a value that people type in many ways: NFKC, case folded, with no invisible characters
    /// and single spaces. A `phone` also loses its spaces, dashes, dots and brackets.
    /// Stored events carry hashes of the result, so this function can never change.
    pub fn normalize(kind: &str, value: &str) -> String {
        let invisible = CodePointSetData::new::<DefaultIgnorableCodePoint>();
        let visible: String = value.chars().filter(|&letter| !invisible.contains(letter)).nfkc().collect();
        // Folding the case can undo the normal form, so that is applied once more.
        let folded: String = caseless::default_case_fold_str(&visible).nfkc().collect();
        if kind.eq_ignore_ascii_case("phone") {
            let dashes = CodePointSetData::new::<Dash>();
            return folded
                .replace(|sign: char| sign.is_whitespace() || dashes.contains(sign) || ".()[]".contains(sign), "");
        }
        Vec::from_iter(folded.split_whitespace()).join(" ")
    }
}

/// A persistent map, so that each commit can hand it to the view without a copy.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct UnitsByIdentity(imbl::HashMap<Identity, Units>);

impl UnitsByIdentity {
    /// Checks the limits, given how many units each identity has already `taken`.
    pub fn check(
        taken: impl Fn(&Identity) -> Units,
        rules: &Rules,
        identities: &[Identity],
        units: Units,
    ) -> Result<(), Refusal> {
        for identity in identities {
            if let Some(&limit) = rules.terms.limit_per_identity.get(&identity.kind)
                && taken(identity) + rules.carried_by_identity(&identity.kind, identities) + units > limit
            {
                let scope = Scope::Identity(identity.kind.clone());
                return Err(Refusal::LimitReached { limit, scope, reservations: Vec::new() });
            }
        }
        Ok(())
    }

    pub fn has(&self, identity: &Identity) -> bool {
        self.0.contains_key(identity)
    }

    pub fn units(&self, identity: &Identity) -> Units {
        self.0.get(identity).copied().unwrap_or(0)
    }

    /// Counts units for, or no longer for, each of these.
    pub fn add(&mut self, identities: &[Identity], units: i64) {
        for identity in identities {
            let taken = self.0.entry(identity.clone()).or_default();
            *taken = taken.saturating_add_signed(units);
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::domain::state::identities::*;

    #[test]
    fn spellings_of_one_value_are_normalised_alike() {
        for phone in [
            "+86 138 0000 0000",
            "+86 (138) 0000-0000",
            "＋８６．１３８‑００００–００００",
            "\u{202a}+8613800000000\u{202c}",
        ] {
            assert_eq!(Identity::normalize("phone", phone), "+8613800000000");
        }
        for address in
            ["1 Hauptstraße, Köln", " 1  HAUPTSTRASSE,\u{a0}KO\u{308}LN ", "１ Haupt\u{ad}strasse,\u{3000}köln"]
        {
            assert_eq!(Identity::normalize("address", address), "1 hauptstrasse, köln");
        }
        assert_eq!(Identity::normalize("email", "Ann.Lee-1@Example.com"), "ann.lee-1@example.com");
    }
}
