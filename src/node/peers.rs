//! Calls to other nodes. They prove themselves with a secret that is kept in Postgres.

use std::time::Duration;

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use subtle::ConstantTimeEq;

use crate::events::{Database, Member};

const PEER: HeaderName = HeaderName::from_static("doorbuster-peer");
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
/// Less than any node lets a connection idle, so that no request is sent on one that is being closed.
const IDLE: Duration = Duration::from_millis(800);

#[derive(Clone)]
pub struct Peers {
    http: reqwest::Client,
    secret: HeaderValue,
}

impl Peers {
    pub(super) async fn new(database: &Database, own_url: &str) -> anyhow::Result<Self> {
        let mut secret = HeaderValue::try_from(hex::encode(database.secret("peers").await?))?;
        secret.set_sensitive(true);
        let http = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
        // Nodes are all reached alike, and a machine that needs no certificates may have none.
        let http = if own_url.starts_with("https:") { http } else { http.tls_certs_only([]) };
        Ok(Self { http: http.connect_timeout(CONNECT_TIMEOUT).pool_idle_timeout(IDLE).build()?, secret })
    }

    /// Whether a node has sent the request, having charged its rate limits.
    pub fn is_from_a_node(&self, headers: &HeaderMap) -> bool {
        headers.get(PEER).is_some_and(|given| given.as_bytes().ct_eq(self.secret.as_bytes()).into())
    }

    /// Whether a node of another database has sent it, to an address that one of its own once had.
    pub fn is_from_a_stranger(&self, headers: &HeaderMap) -> bool {
        headers.contains_key(PEER) && !self.is_from_a_node(headers)
    }

    pub fn sign(&self, headers: &mut HeaderMap) {
        headers.insert(PEER, self.secret.clone());
    }

    pub fn request(&self, method: reqwest::Method, to: &Member, path: &str) -> reqwest::RequestBuilder {
        self.http.request(method, format!("{}{path}", to.url)).header(PEER, &self.secret)
    }
}
