//! What a node does with the secrets that all nodes share.

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use crate::domain::{ActivityId, Identity, Text};
use crate::events::Database;

pub struct Secrets {
    identities: Hmac<Sha256>,
}

impl Secrets {
    pub(super) async fn read(database: &Database) -> anyhow::Result<Self> {
        Ok(Self { identities: Hmac::new_from_slice(&database.secret("identities").await?)? })
    }

    /// The activity is hashed too, so that two exports do not show who took part in both sales.
    /// Stored events carry the result, so this function can never change.
    pub fn identity(&self, activity: &ActivityId, kind: Text, value: &Text) -> Identity {
        let mut mac = self.identities.clone();
        // No part can hold a NUL.
        for part in [&**activity, &kind, value] {
            mac.update(part.as_bytes());
            mac.update(&[0]);
        }
        let hash = *mac.finalize().into_bytes().first_chunk().expect("SHA-256 has 32 bytes");
        Identity { kind, hash }
    }
}
