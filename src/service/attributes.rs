//! What is known of a buyer besides their id. It comes from a token's claims or from a shop, never from the buyer.

use std::collections::BTreeMap;
use std::net::IpAddr;

use super::Secrets;
use crate::domain::{ActivityId, Identity, Rules, Text};

#[derive(Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct BuyerAttributes {
    pub client_ip: Option<IpAddr>,
    pub device: Option<Text>,
    pub tier: Option<Text>,
    pub identities: BTreeMap<Text, Text>,
}

impl BuyerAttributes {
    /// The buyer's identities in this activity, and those under which something was carried over from another.
    pub fn hashed_identities(&self, activity: &ActivityId, rules: &Rules, secrets: &Secrets) -> Vec<Identity> {
        let mut identities = self.hashed_for(activity, rules.terms.normalize_identities, secrets);
        identities.extend(rules.carried_identities(|other, normalizes| self.hashed_for(other, normalizes, secrets)));
        identities
    }

    /// `device` is an identity too, unless `identities` names another.
    fn hashed_for(&self, activity: &ActivityId, normalizes: bool, secrets: &Secrets) -> Vec<Identity> {
        let kind = Text::stored("device");
        let device =
            self.device.as_ref().filter(|_| !self.identities.contains_key(&kind)).map(|device| (&kind, device));
        let hash = |(kind, value): (&Text, &Text)| match normalizes {
            true => secrets.identity(activity, kind.clone(), &Identity::normalize(kind, value)),
            false => secrets.identity(activity, kind.clone(), value),
        };
        self.identities.iter().chain(device).map(hash).collect()
    }
}
