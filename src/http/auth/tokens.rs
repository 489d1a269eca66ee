//! Verifies buyers' tokens. The signature is checked before any claim is read, and the algorithm comes from the key:
//! a token's header can only pick among the keys.
//!
//! HS256 is verified by hand because even refused requests carry a token, and `jsonwebtoken` would set up the key again
//! and parse the claims twice for each one.

use std::time::Duration;

use anyhow::ensure;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use clap::builder::NonEmptyStringValueParser;
use hmac::{Hmac, KeyInit, Mac};
use jsonwebtoken::Algorithm;
use serde::Deserialize;
use serde::de::IgnoredAny;
use sha2::Sha256;
use smallvec::SmallVec;

use super::claims::{Claims, Parties};
use super::jwks::{Jwks, NoKey};
use super::{SHORTEST_KEY, unauthenticated};
use crate::domain::Time;
use crate::http::{Code, Problem, Settings};

#[derive(Clone, clap::Args)]
pub struct BuyerSettings {
    /// Where an identity provider publishes the keys that verify buyers' RS256, ES256 and EdDSA tokens
    #[arg(long, env = "DOORBUSTER_BUYER_JWKS_URL", value_name = "URL", hide_env_values = true)]
    #[arg(requires_all = ["buyer_issuer", "buyer_audience"])]
    pub buyer_jwks_url: Option<reqwest::Url>,

    /// The `iss` that the identity provider's tokens must have
    #[arg(long, env = "DOORBUSTER_BUYER_ISSUER", value_name = "ISSUER", requires = "buyer_jwks_url")]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    pub buyer_issuer: Option<String>,

    /// What a buyer's token must name in its `aud`; an HS256 token may have no `aud` instead
    #[arg(long, env = "DOORBUSTER_BUYER_AUDIENCE", value_name = "AUDIENCE")]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    pub buyer_audience: Option<String>,

    /// How often the identity provider's keys are fetched again
    #[arg(long, env = "DOORBUSTER_BUYER_JWKS_REFRESH_SECONDS", value_name = "SECONDS", default_value_t = 300)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=86_400))]
    pub buyer_jwks_refresh_seconds: u64,

    /// The prefix of the claims `device`, `tier` and `identities`, such as `https://shop.example/`
    #[arg(long, env = "DOORBUSTER_BUYER_CLAIM_PREFIX", value_name = "PREFIX")]
    pub buyer_claim_prefix: Option<String>,

    /// The most tries that solving a challenge takes; on average it takes half as many
    #[arg(long, env = "DOORBUSTER_CHALLENGE_DIFFICULTY", value_name = "TRIES", default_value_t = 50_000)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=10_000_000))]
    pub challenge_difficulty: u32,
}

pub struct Tokens {
    secrets: Vec<Hmac<Sha256>>,
    /// The parties that an HS256 token must name.
    own_parties: Parties,
    provider: Option<(Jwks, Parties)>,
    claim_prefix: String,
}

#[derive(Deserialize)]
struct Header<'a> {
    alg: &'a str,
    /// Lists extensions that a verifier must understand. This verifier supports none.
    crit: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct ProviderHeader {
    alg: Algorithm,
    kid: Option<String>,
    crit: Option<IgnoredAny>,
}

impl Tokens {
    pub fn new(settings: &Settings) -> anyhow::Result<Self> {
        let mut secrets = Vec::new();
        for secret in settings.buyer_secret.iter().map(|secret| secret.trim()) {
            ensure!(secret.len() >= SHORTEST_KEY, "--buyer-secret: each needs at least {SHORTEST_KEY} characters");
            secrets.push(Hmac::new_from_slice(secret.as_bytes())?);
        }
        let buyers = settings.buyers.clone();
        let refresh = Duration::from_secs(buyers.buyer_jwks_refresh_seconds);
        let own_parties = Parties { issuer: None, audience: buyers.buyer_audience.clone() };
        let provider = match (buyers.buyer_jwks_url, buyers.buyer_issuer, buyers.buyer_audience) {
            (Some(url), issuer @ Some(_), audience @ Some(_)) => {
                Some((Jwks::follow(&url, refresh)?, Parties { issuer, audience }))
            }
            _ => None,
        };
        Ok(Self { secrets, own_parties, provider, claim_prefix: buyers.buyer_claim_prefix.unwrap_or_default() })
    }

    /// Returns `None` if the token was not signed with any `--buyer-secret`.
    pub fn verify_with_secret(&self, token: &str, now: Time) -> Option<Result<Claims, Problem>> {
        Some(Claims::read(&self.claims_under_secret(token)?, &self.claim_prefix, &self.own_parties, now))
    }

    pub async fn verify_with_provider(&self, token: &str, now: Time) -> Result<Claims, Problem> {
        let unknown = || unauthenticated("this is not a known key, or a token with a valid signature");
        let (jwks, parties) = self.provider.as_ref().ok_or_else(unknown)?;
        let (signed, signature) = token.rsplit_once('.').ok_or_else(unknown)?;
        let (header, claims) = signed.split_once('.').ok_or_else(unknown)?;
        let header = decode(header).and_then(|header| serde_json::from_slice(&header).ok());
        let ProviderHeader { alg, kid, crit } = header.ok_or_else(unknown)?;
        if crit.is_some() || !matches!(alg, Algorithm::RS256 | Algorithm::ES256 | Algorithm::EdDSA) {
            return Err(unknown());
        }
        let key = jwks.key(kid.as_deref(), alg).await.map_err(|why| match why {
            NoKey::Unknown => unauthenticated("the token's `kid` and `alg` name none of the issuer's keys"),
            NoKey::IssuerDown => Problem::new(Code::Unavailable, "the keys of the token's issuer cannot be fetched")
                .retry_after(Duration::from_secs(5)),
        })?;
        if !key.verify(signature, signed) {
            return Err(unknown());
        }
        Claims::read(&decode(claims).ok_or_else(unknown)?, &self.claim_prefix, parties, now)
    }

    fn claims_under_secret(&self, token: &str) -> Option<Decoded> {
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
