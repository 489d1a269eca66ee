//! What is known of a buyer besides their id. It comes from a token's claims or from a shop, never from the buyer.

use std::collections::BTreeMap;
use std::net::IpAddr;

use crate::domain::{ActivityId, Identity, Invalid, MAX_IDENTITIES, Terms, Text};
use crate::http::problem::{Code, Problem};
use crate::service::Secrets;

#[derive(Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct BuyerAttributes {
    pub client_ip: Option<IpAddr>,
    pub device: Option<Text>,
    pub tier: Option<Text>,
    pub identities: BTreeMap<Text, Text>,
}

impl BuyerAttributes {
    /// What a token claims or, if the caller has a key, what the body says.
    pub fn choose(claimed: Option<Self>, given: Self) -> Result<Self, Problem> {
        let attributes = match claimed {
            Some(_) if given != Self::default() => {
                return Err(Problem::new(
                    Code::Forbidden,
                    "client_ip, device, tier and identities are for a shop to give",
                ));
            }
            Some(claimed) => claimed,
            None => given,
        };
        if attributes.identities.len() > MAX_IDENTITIES {
            return Err(Invalid::new("identities", format!("must have at most {MAX_IDENTITIES} kinds")).into());
        }
        Ok(attributes)
    }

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
