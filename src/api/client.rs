//! The client with which commands and tools call a node. A 4xx answer becomes [`Refused`]. A 5xx answer, or none,
//! is an ordinary error, and the call may be worth repeating.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use reqwest::redirect::Policy;
use reqwest::{Method, RequestBuilder, Response, StatusCode, Url};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Map, Value};

use super::activities::{Readiness, Status};
use super::log::{Event, Purged, Rebuilt};
use super::{EventPage, Raw};
use crate::domain::Seq;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
pub const READ_TIMEOUT: Duration = Duration::from_secs(60);
/// How many times to wait for the orders. The node waits ten seconds for each request, and after a rush the orders can
/// lag by more.
const ORDER_WAITS: u32 = 30;

/// The node understood the request and refused it. Any other error means that a command could not run.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refused(pub String);

pub fn http_url(text: &str) -> Result<Url> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.context("expected a URL such as http://127.0.0.1:8080")
}

pub struct Client {
    http: reqwest::Client,
    url: Url,
    pub has_key: bool,
}

impl Client {
    pub fn new(url: Url, key: Option<&str>) -> Result<Self> {
        Self::with_timeout(url, key, READ_TIMEOUT)
    }

    pub fn with_timeout(url: Url, key: Option<&str>, timeout: Duration) -> Result<Self> {
        ensure!(url.password().is_none(), "--url must not hold a password: give the key with --key");
        let mut headers = HeaderMap::new();
        if let Some(key) = key {
            let mut bearer = HeaderValue::try_from(format!("Bearer {}", key.trim())).context("--key is not a key")?;
            bearer.set_sensitive(true);
            headers.insert(AUTHORIZATION, bearer);
        }
        let mut builder = reqwest::Client::builder()
            .default_headers(headers)
            .redirect(Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(timeout);
        if url.scheme() == "http" {
            // A proxy named in the environment would see the key in clear text. Plain HTTP needs no root certificates
            // either.
            builder = builder.no_proxy().tls_certs_only([]);
        }
        Ok(Self { http: builder.build()?, url, has_key: key.is_some() })
    }

    pub fn url(&self) -> &Url {
        &self.url
    }

    /// Begins a request. Each part of `path` is escaped, so that a user's text stays one part.
    pub fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        let mut url = self.url.clone();
        url.path_segments_mut().expect("an HTTP URL has a path").pop_if_empty().extend(path);
        self.http.request(method, url)
    }

    /// Begins a request to one of an activity's routes.
    pub fn activity(&self, method: Method, activity: &str, route: &str) -> RequestBuilder {
        self.request(method, &["v1", "activities", activity, route])
    }

    /// Sends a request, and returns the answer only if it is a success.
    pub async fn send(&self, request: RequestBuilder) -> Result<Response> {
        self.successful(self.answer(request).await?).await
    }

    async fn answer(&self, request: RequestBuilder) -> Result<Response> {
        let sent = request.send().await;
        sent.map_err(|error| anyhow!("no answer from {}: {}", self.url, anyhow::Error::from(error).root_cause()))
    }

    async fn successful(&self, response: Response) -> Result<Response> {
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        #[derive(Deserialize)]
        struct Problem {
            code: String,
            detail: String,
        }
        let Ok(Problem { code, detail }) = response.json().await else {
            bail!("{} answered {status}, and not as a Doorbuster node would", self.url);
        };
        let hint = if status == StatusCode::UNAUTHORIZED { "; check --key or DOORBUSTER_KEY" } else { "" };
        let message = printable(&format!("{detail} ({} {code}){hint}", status.as_u16()));
        Err(if status.is_client_error() { Refused(message).into() } else { anyhow!(message) })
    }

    /// Sends a request, and reads the JSON of a successful answer.
    pub async fn json<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        self.read(self.send(request).await?).await
    }

    /// The error leaves out the request's path, which may hold a code.
    async fn read<T: DeserializeOwned>(&self, response: Response) -> Result<T> {
        let answer = response.json().await.map_err(reqwest::Error::without_url);
        answer.with_context(|| format!("cannot read the answer from {}", self.url))
    }

    /// `None` if there is no such activity.
    pub async fn status_if_any(&self, activity: &str) -> Result<Option<Status>> {
        let response = self.answer(self.request(Method::GET, &["v1", "activities", activity])).await?;
        if response.status() == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        self.read(self.successful(response).await?).await.map(Some)
    }

    pub async fn settings(&self, activity: &str) -> Result<Map<String, Value>> {
        self.json(self.activity(Method::GET, activity, "settings")).await
    }

    /// Every event of one type that has been logged so far.
    pub async fn events_of_type(&self, activity: &str, kind: &str) -> Result<Vec<Event>> {
        let mut events = Vec::new();
        let mut after = 0;
        // Stop at the head that the first page gave, because a rush goes on moving it.
        let mut first_head = None;
        loop {
            let request = self.activity(Method::GET, activity, "events").query(&[("type", kind)]);
            let page: EventPage<Event> = self.json(request.query(&[("after", after), ("limit", 1000)])).await?;
            events.extend(page.events);
            let end = *first_head.get_or_insert(page.head);
            let Some(next) = page.next_after.filter(|&next| next < end) else { return Ok(events) };
            after = next;
        }
    }

    pub async fn status(&self, activity: &str) -> Result<Raw<Status>> {
        self.json(self.request(Method::GET, &["v1", "activities", activity])).await
    }

    pub async fn readiness(&self, activity: &str) -> Result<Raw<Readiness>> {
        self.json(self.activity(Method::GET, activity, "readiness")).await
    }

    pub async fn rebuild(&self, activity: &str) -> Result<Raw<Rebuilt>> {
        self.json(self.activity(Method::POST, activity, "rebuild")).await
    }

    pub async fn purge(&self, activity: &str) -> Result<Raw<Purged>> {
        self.json(self.request(Method::DELETE, &["v1", "activities", activity])).await
    }

    /// Waits until the orders include every event logged so far, and gives the last one's seq.
    pub async fn wait_for_orders(&self, activity: &str) -> Result<Seq> {
        let events = self.activity(Method::GET, activity, "events").query(&[("limit", 1)]);
        let EventPage::<IgnoredAny> { head, .. } = self.json(events).await?;

        let query = [("activity", activity), ("min_seq", &head.to_string()), ("limit", "1")];
        let mut waits = 1;
        loop {
            let response = self.answer(self.request(Method::GET, &["v1", "orders"]).query(&query)).await?;
            if response.status() != StatusCode::SERVICE_UNAVAILABLE || waits == ORDER_WAITS {
                return self.successful(response).await.map(|_| head);
            }
            waits += 1;
            tracing::info!("waiting for the orders to reach seq {head}");
        }
    }
}

/// Replaces control characters, so that other people's text cannot send commands to the terminal.
pub fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}
