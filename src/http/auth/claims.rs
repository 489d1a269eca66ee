//! Reads the claims of a token whose signature has been checked.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::unauthenticated;
use crate::domain::{BuyerId, Text, Time};
use crate::http::problem::Problem;

/// The allowance for a difference between the signer's clock and ours.
const LEEWAY_SECONDS: f64 = 5.0;
/// As seconds this is the year 33658, and as milliseconds the year 2001, so no signer means a larger time as seconds.
const PLAINLY_MILLISECONDS: f64 = 1e12;

pub struct Claims {
    pub sub: BuyerId,
    pub device: Option<Text>,
    pub tier: Option<Text>,
    pub identities: BTreeMap<Text, Text>,
}

/// The issuer and audience that a token must name, because its signer may also sign tokens for other services.
pub struct Parties {
    /// Set for an identity provider, whose tokens must then have both `iss` and `aud`.
    pub issuer: Option<String>,
    pub audience: Option<String>,
}

/// The optional claims stay unparsed until the token is known to be meant for this node.
#[derive(Deserialize)]
struct Payload<'a> {
    sub: BuyerId,
    exp: f64,
    nbf: Option<f64>,
    #[serde(borrow)]
    iss: Option<&'a RawValue>,
    aud: Option<&'a RawValue>,
    device: Option<&'a RawValue>,
    tier: Option<&'a RawValue>,
    identities: Option<&'a RawValue>,
}

impl Claims {
    pub fn read(json: &[u8], prefix: &str, parties: &Parties, now: Time) -> Result<Self, Problem> {
        let invalid = |error: serde_json::Error| unauthenticated(format!("the token is not valid: {error}"));
        let payload: Payload = serde_json::from_slice(json).map_err(invalid)?;
        for (claim, time) in [("exp", Some(payload.exp)), ("nbf", payload.nbf)] {
            if time.is_some_and(|time| time >= PLAINLY_MILLISECONDS) {
                let detail = format!("the token's `{claim}` is in milliseconds, and must be in seconds since 1970");
                return Err(unauthenticated(detail));
            }
        }
        let now = now.0 as f64 / 1e6;
        if payload.exp + LEEWAY_SECONDS < now {
            return Err(unauthenticated("the token has expired"));
        }
        if payload.nbf.is_some_and(|nbf| nbf - LEEWAY_SECONDS > now) {
            return Err(unauthenticated("the token is not valid yet"));
        }
        parties.check(&payload)?;

        let [device, tier, identities] = if prefix.is_empty() {
            [payload.device, payload.tier, payload.identities]
        } else {
            let all: BTreeMap<String, Option<&RawValue>> = serde_json::from_slice(json).map_err(invalid)?;
            ["device", "tier", "identities"].map(|name| *all.get(&format!("{prefix}{name}"))?)
        };
        let text = |name: &str, claim: Option<&RawValue>| {
            let text = claim.map(|claim| serde_json::from_str(claim.get())).transpose();
            text.map_err(|error| unauthenticated(format!("the token's `{prefix}{name}` is not valid: {error}")))
        };
        Ok(Self {
            sub: payload.sub,
            device: text("device", device)?,
            tier: text("tier", tier)?,
            identities: identities.map(identities_in).unwrap_or_default(),
        })
    }
}

impl Parties {
    fn check(&self, payload: &Payload) -> Result<(), Problem> {
        if self.issuer.is_some() && payload.iss.and_then(parsed::<String>) != self.issuer {
            return Err(unauthenticated("the token's `iss` is not this node's issuer"));
        }
        if self.issuer.is_none() && payload.aud.is_none() {
            return Ok(());
        }
        // By RFC 7519, section 4.1.3, a token that has an `aud` is valid only for the audiences that it names.
        let Some(audience) = &self.audience else {
            return Err(unauthenticated("the token has an `aud`, and this node has no --buyer-audience to match it"));
        };
        let audiences = payload.aud.and_then(|aud| parsed(aud).map(|one: String| vec![one]).or_else(|| parsed(aud)));
        if !audiences.is_some_and(|audiences| audiences.contains(audience)) {
            return Err(unauthenticated("the token's `aud` does not name this node's audience"));
        }
        Ok(())
    }
}

/// Some providers use the `identities` claim for their own data, so values of other shapes are skipped. Skipping cannot
/// bypass a limit, because an activity refuses a buyer who lacks a kind of identity that it limits.
fn identities_in(claim: &RawValue) -> BTreeMap<Text, Text> {
    let fields: BTreeMap<String, &RawValue> = parsed(claim).unwrap_or_default();
    fields.into_iter().filter_map(|(kind, value)| Some((kind.parse().ok()?, parsed(value)?))).collect()
}

fn parsed<'a, T: Deserialize<'a>>(claim: &'a RawValue) -> Option<T> {
    serde_json::from_str(claim.get()).ok()
}
