//! Derives challenge keys and identity hashes from the secrets that all nodes share, so every node gets the same
//! results.

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use crate::db::Database;
use crate::domain::{ActivityId, ActivityKey, BuyerId, CodeHash, Identity, Text};

pub struct Secrets {
    identities: Hmac<Sha256>,
    challenges: Hmac<Sha256>,
    activities: [u8; 32],
}

impl Secrets {
    pub async fn read(database: &Database) -> anyhow::Result<Self> {
        Ok(Self {
            identities: Hmac::new_from_slice(&database.secret("identities").await?)?,
            challenges: Hmac::new_from_slice(&database.secret("challenges").await?)?,
            activities: database.secret("activities").await?,
        })
    }

    /// The two keys that sign a challenge and its answer. They differ for each activity and buyer, which is what
    /// binds a proof to both.
    pub fn challenge_keys(&self, activity: &ActivityId, buyer: &BuyerId) -> [String; 2] {
        ["challenge", "answer"].map(|purpose| hex::encode(keyed_hash(&self.challenges, [purpose, activity, buyer])))
    }

    /// The activity is hashed too, so that two exports do not show who took part in both sales.
    /// Stored events carry the result, so this function can never change.
    pub fn identity(&self, activity: &ActivityId, kind: Text, value: &str) -> Identity {
        let hash = keyed_hash(&self.identities, [activity, &kind, value]);
        Identity { kind, hash: *hash.first_chunk().expect("SHA-256 has 32 bytes") }
    }

    /// What an erasure leaves of each of these refs.
    pub fn ref_hashes(&self, activity: &ActivityId, refs: &[Text]) -> Vec<Text> {
        let key = ActivityKey::new(&self.activities, activity);
        refs.iter().map(|text| key.hash_ref(text)).collect()
    }

    /// People type access codes, so case and the spaces around one make no difference.
    /// Stored events carry the result, so this function can never change.
    pub fn access_code(&self, activity: &ActivityId, code: &str) -> CodeHash {
        // No identity has an empty kind, so the two never share a hash.
        self.identity(activity, Text::stored(""), &Identity::normalize("", code)).hash
    }
}

fn keyed_hash(key: &Hmac<Sha256>, parts: [&str; 3]) -> [u8; 32] {
    let mut mac = key.clone();
    // No part can contain a NUL, so it is an unambiguous separator.
    for part in parts {
        mac.update(part.as_bytes());
        mac.update(&[0]);
    }
    mac.finalize().into_bytes().into()
}
