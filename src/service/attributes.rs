//! What is known of a buyer besides their id. It comes from a token's claims or from a shop, never from the buyer.

use std::collections::BTreeMap;
use std::net::IpAddr;

use super::Secrets;
use crate::domain::{ActivityId, Identity, Terms, Text};

#[derive(Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct BuyerAttributes {
    pub client_ip: Option<IpAddr>,
    pub device: Option<Text>,
    pub tier: Option<Text>,
    pub identities: BTreeMap<Text, Text>,
}

impl BuyerAttributes {
    /// `device` is an identity too, unless `identities` names another.
    pub fn hashed_identities(&self, activity: &ActivityId, terms: &Terms, secrets: &Secrets) -> Vec<Identity> {
        let kind = Text::stored("device");
        let device =
            self.device.as_ref().filter(|_| !self.identities.contains_key(&kind)).map(|device| (&kind, device));
        let hash = |(kind, value): (&Text, &Text)| match terms.normalize_identities {
            true => secrets.identity(activity, kind.clone(), &Identity::normalize(kind, value)),
            false => secrets.identity(activity, kind.clone(), value),
        };
        self.identities.iter().chain(device).map(hash).collect()
    }
}
