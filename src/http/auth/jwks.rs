//! Keeps an identity provider's public keys up to date. One task makes every fetch and pauses after each, so no number
//! of tokens can flood the issuer. A failed fetch leaves the known keys unchanged.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use http_body_util::{BodyExt, Limited};
use jsonwebtoken::{Algorithm, DecodingKey};
use reqwest::{Client, Url};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

const PAUSE: Duration = Duration::from_secs(5);
const LONGEST_FETCH: Duration = Duration::from_secs(3);
const LARGEST_REPLY: usize = 256 << 10;

pub struct Jwks {
    known: watch::Sender<Known>,
    _fetcher: AbortOnDropHandle<()>,
}

struct Known {
    keys: Vec<Arc<PublicKey>>,
    phase: Phase,
    last_fetch_failed: bool,
}

#[derive(PartialEq)]
enum Phase {
    Fetching,
    Pausing,
    Idle,
}

pub struct PublicKey {
    id: Option<String>,
    algorithm: Algorithm,
    key: DecodingKey,
}

pub enum NoKey {
    Unknown,
    /// The issuer may have such a key, but cannot be asked.
    IssuerDown,
}

impl Jwks {
    /// Starts the first fetch, and does not wait for it: a node must be able to start while its issuer is down.
    pub fn follow(url: &Url, refresh: Duration) -> anyhow::Result<Self> {
        ensure!(is_safe(url), "--buyer-jwks-url: must be https, or http to a loopback address");
        // A redirect or a proxy could take plain HTTP off this machine.
        let client = Client::builder().timeout(LONGEST_FETCH).redirect(reqwest::redirect::Policy::none());
        // Some providers' firewalls refuse a request that has no User-Agent.
        let client = client.user_agent(concat!("doorbuster/", env!("CARGO_PKG_VERSION")));
        let client = if is_loopback(url) { client.no_proxy() } else { client }.build().context("--buyer-jwks-url")?;
        let known = watch::Sender::new(Known { keys: Vec::new(), phase: Phase::Fetching, last_fetch_failed: false });
        let fetcher = tokio::spawn(keep_fresh(client, url.clone(), refresh, known.clone()));
        Ok(Self { known, _fetcher: AbortOnDropHandle::new(fetcher) })
    }

    /// Finds the key that a token names. If the key is unknown, this waits for a fetch, unless one has just ended.
    pub async fn key(&self, id: Option<&str>, algorithm: Algorithm) -> Result<Arc<PublicKey>, NoKey> {
        if let Ok(key) = self.known.borrow().find(id, algorithm) {
            return Ok(key);
        }
        self.known.send_if_modified(|known| {
            let is_idle = known.phase == Phase::Idle;
            if is_idle {
                known.phase = Phase::Fetching;
            }
            is_idle
        });
        let mut changes = self.known.subscribe();
        let known = changes.wait_for(|known| known.phase != Phase::Fetching).await;
        known.expect("self holds a sender").find(id, algorithm)
    }
}

impl Known {
    fn find(&self, id: Option<&str>, algorithm: Algorithm) -> Result<Arc<PublicKey>, NoKey> {
        let mut fitting =
            self.keys.iter().filter(|key| key.algorithm == algorithm && (id.is_none() || key.id.as_deref() == id));
        match fitting.next() {
            // Trying each key in turn would let one forged token cost many verifications.
            Some(key) if id.is_some() || fitting.next().is_none() => Ok(key.clone()),
            None if self.last_fetch_failed => Err(NoKey::IssuerDown),
            _ => Err(NoKey::Unknown),
        }
    }
}

fn is_safe(url: &Url) -> bool {
    url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url))
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
}

async fn keep_fresh(client: Client, url: Url, refresh: Duration, known: watch::Sender<Known>) {
    let mut changes = known.subscribe();
    let pause = PAUSE.min(refresh);
    loop {
        let fetched = fetch(&client, &url).await;
        if let Err(error) = &fetched {
            tracing::warn!("cannot read --buyer-jwks-url, so its known keys stay: {error:#}");
        }
        let idle = if fetched.is_ok() { refresh - pause } else { Duration::ZERO };
        known.send_modify(|known| {
            known.phase = Phase::Pausing;
            known.last_fetch_failed = fetched.is_err();
            if let Ok(keys) = fetched {
                known.keys = keys;
            }
        });
        tokio::time::sleep(pause).await;
        known.send_modify(|known| known.phase = Phase::Idle);
        drop(tokio::time::timeout(idle, changes.wait_for(|known| known.phase == Phase::Fetching)).await);
        known.send_modify(|known| known.phase = Phase::Fetching);
    }
}

async fn fetch(client: &Client, url: &Url) -> anyhow::Result<Vec<Arc<PublicKey>>> {
    #[derive(Deserialize)]
    struct KeySet {
        keys: Vec<Value>,
    }

    // The URL may hold a credential, and errors go to the log.
    let response = client.get(url.clone()).send().await.map_err(reqwest::Error::without_url)?;
    ensure!(response.status().is_success(), "it answered {}", response.status());
    let body = Limited::new(reqwest::Body::from(response).map_err(reqwest::Error::without_url), LARGEST_REPLY);
    let body = body.collect().await.map_err(anyhow::Error::from_boxed);
    let body = body.with_context(|| format!("reading a reply of at most {LARGEST_REPLY} bytes"))?.to_bytes();
    let set: KeySet = serde_json::from_slice(&body).context("the reply is not a JWK set")?;
    // RFC 7517, section 5: keys that are not understood are skipped.
    let keys: Vec<_> = set.keys.iter().filter_map(PublicKey::parse).map(Arc::new).collect();
    // An issuer that signs tokens has a key, so an empty set is treated as its error, and revokes no known key.
    ensure!(!keys.is_empty(), "it has no RS256, ES256 or EdDSA signing key");
    Ok(keys)
}

impl PublicKey {
    fn parse(jwk: &Value) -> Option<Self> {
        let field = |name: &str| jwk[name].as_str();
        let (algorithm, key) = match (field("kty")?, field("crv")) {
            ("RSA", _) => (Algorithm::RS256, DecodingKey::from_rsa_components(field("n")?, field("e")?)),
            ("EC", Some("P-256")) => (Algorithm::ES256, DecodingKey::from_ec_components(field("x")?, field("y")?)),
            ("OKP", Some("Ed25519")) => (Algorithm::EdDSA, DecodingKey::from_ed_components(field("x")?)),
            _ => return None,
        };
        let is_for_us = field("use").is_none_or(|purpose| purpose == "sig")
            && jwk["key_ops"].as_array().is_none_or(|operations| operations.iter().any(|name| name == "verify"))
            && field("alg").is_none_or(|name| name.parse().ok() == Some(algorithm));
        is_for_us.then_some(Self { id: field("kid").map(Into::into), algorithm, key: key.ok()? })
    }

    pub fn verify(&self, signature: &str, signed: &str) -> bool {
        jsonwebtoken::crypto::verify(signature, signed.as_bytes(), &self.key, self.algorithm).unwrap_or(false)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn plain_http_is_for_loopback_alone() {
        let is_safe = |url: &str| super::is_safe(&url.parse().unwrap());

        assert!(
            ["https://login.example", "http://localhost:1", "http://127.0.0.1", "http://[::1]"]
                .into_iter()
                .all(is_safe)
        );
        assert!(
            !["http://login.example", "http://127.0.0.1.example", "http://localhost@192.0.2.1"]
                .into_iter()
                .any(is_safe)
        );
    }
}
