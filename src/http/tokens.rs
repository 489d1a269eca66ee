//! Verifies buyers' tokens. The signature is checked before anything in the token is read, and the algorithm comes
//! from the key, never from the token.
//!
//! HS256 is checked here because every loser brings a token: `jsonwebtoken` sets the key up anew and parses the claims
//! twice for each one.

use std::collections::BTreeMap;

use anyhow::ensure;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use hmac::{Hmac, KeyInit, Mac};
use serde::Deserialize;
use serde::de::IgnoredAny;
use sha2::Sha256;
use smallvec::SmallVec;

use super::Settings;
use super::auth::{SHORTEST_KEY, unauthenticated};
use super::problem::Problem;
use crate::domain::{BuyerId, Text, Time};

/// For the difference between the signer's clock and ours.
const LEEWAY_SECONDS: f64 = 5.0;

pub struct Tokens {
    secrets: Vec<Hmac<Sha256>>,
}

#[derive(Deserialize)]
struct Header<'a> {
    alg: &'a str,
    /// Extensions that a verifier must understand, and this one knows none.
    crit: Option<IgnoredAny>,
}

#[derive(Deserialize)]
pub struct Claims {
    pub sub: BuyerId,
    pub device: Option<Text>,
    pub tier: Option<Text>,
    #[serde(default)]
    pub identities: BTreeMap<Text, Text>,
    exp: f64,
    nbf: Option<f64>,
}

impl Tokens {
    pub fn new(settings: &Settings) -> anyhow::Result<Self> {
        let mut secrets = Vec::new();
        for secret in settings.buyer_secret.iter().map(|secret| secret.trim()) {
            ensure!(secret.len() >= SHORTEST_KEY, "--buyer-secret: each needs at least {SHORTEST_KEY} characters");
            secrets.push(Hmac::new_from_slice(secret.as_bytes())?);
        }
        Ok(Self { secrets })
    }

    pub fn verify(&self, token: &str, now: Time) -> Result<Claims, Problem> {
        let claims = self
            .signed_claims(token)
            .ok_or_else(|| unauthenticated("this is neither a key nor a token with a signature that the node knows"))?;
        let claims: Claims = serde_json::from_slice(&claims)
            .map_err(|error| unauthenticated(format!("the token is not valid: {error}")))?;
        let now = now.0 as f64 / 1e6;
        if claims.exp + LEEWAY_SECONDS < now {
            return Err(unauthenticated("the token has expired"));
        }
        if claims.nbf.is_some_and(|nbf| nbf - LEEWAY_SECONDS > now) {
            return Err(unauthenticated("the token is not valid yet"));
        }
        Ok(claims)
    }

    fn signed_claims(&self, token: &str) -> Option<Decoded> {
        let (signed, signature) = token.rsplit_once('.')?;
        let signature = decode(signature)?;
        self.secrets.iter().find(|&secret| secret.clone().chain_update(signed).verify_slice(&signature).is_ok())?;
        let (header, claims) = signed.split_once('.')?;
        match serde_json::from_slice(&decode(header)?).ok()? {
            Header { alg: "HS256", crit: None } => decode(claims),
            _ => None,
        }
    }
}

type Decoded = SmallVec<[u8; 128]>;

fn decode(part: &str) -> Option<Decoded> {
    let mut bytes = Decoded::from_elem(0, base64::decoded_len_estimate(part.len()));
    let length = BASE64_URL_SAFE_NO_PAD.decode_slice(part, &mut bytes).ok()?;
    bytes.truncate(length);
    Some(bytes)
}
