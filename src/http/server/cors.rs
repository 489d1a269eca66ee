//! Lets pages from `--cors-origins` call the node. Every reply has `Vary: Origin`, even if its request had no origin.
//! Otherwise a cache could give that reply to a page which the browser then forbids to read it.
//!
//! Any page may read the public proofs, so that a saved copy of `/verify` or a stranger's checker can fetch them.

use anyhow::ensure;
use axum::http::header::{
    ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS, ACCESS_CONTROL_ALLOW_ORIGIN,
    ACCESS_CONTROL_EXPOSE_HEADERS, ACCESS_CONTROL_MAX_AGE, ACCESS_CONTROL_REQUEST_METHOD, ORIGIN, VARY,
};
use axum::http::{HeaderMap, HeaderValue, Method, Request, StatusCode};
use axum::response::IntoResponse;
use reqwest::Url;

use crate::http::{Code, Handled, Problem};

const ALLOWED: &str = "authorization, content-type, idempotency-key, if-none-match, last-event-id, x-request-id";
const EXPOSED: &str = "etag, ratelimit, ratelimit-policy, retry-after, x-request-id";
static ANY_ORIGIN: HeaderValue = HeaderValue::from_static("*");

/// Parses an origin into the form that a browser sends: in lower case, with no default port and no trailing slash.
pub fn parse_origin(text: &str) -> anyhow::Result<HeaderValue> {
    const HINT: &str = "an origin is a scheme, a host and perhaps a port, such as https://shop.example";
    let url = Url::parse(text.trim()).map_err(|_| anyhow::anyhow!(HINT))?;
    let origin = url.origin().ascii_serialization();
    ensure!(url.as_str() == format!("{origin}/") && !origin.contains('*'), HINT);
    Ok(origin.try_into()?)
}

/// Whether a path is one of the public proofs, which need no credential and name no buyer.
fn is_public_proof(path: &str) -> bool {
    let under_activity = path.strip_prefix("/v1/activities/").and_then(|rest| rest.split_once('/'));
    path == "/v1/verifier-key"
        || matches!(under_activity, Some((_, "checkpoint" | "consistency" | "draw" | "draw/events")))
}

/// The CORS decision for one request.
pub struct Cors<'a> {
    allowed: Option<&'a HeaderValue>,
    is_preflight: bool,
}

impl<'a> Cors<'a> {
    /// Returns `None` if the reply needs no CORS header.
    pub fn judge<B>(origins: &'a [HeaderValue], request: &Request<B>) -> Option<Self> {
        if request.method() == Method::GET && is_public_proof(request.uri().path()) {
            return Some(Self { allowed: Some(&ANY_ORIGIN), is_preflight: false });
        }
        if origins.is_empty() {
            return None;
        }
        let headers = request.headers();
        Some(Self {
            allowed: headers.get(ORIGIN).and_then(|given| origins.iter().find(|origin| *origin == given)),
            is_preflight: request.method() == Method::OPTIONS && headers.contains_key(ACCESS_CONTROL_REQUEST_METHOD),
        })
    }

    /// Returns the reply if the request is a preflight.
    pub fn preflight(&self) -> Option<Handled> {
        self.is_preflight.then(|| {
            self.allowed.ok_or_else(|| Problem::new(Code::Forbidden, "Origin: it is not one of --cors-origins"))?;
            let headers = [
                (ACCESS_CONTROL_ALLOW_METHODS, "GET, POST, PATCH, DELETE"),
                (ACCESS_CONTROL_ALLOW_HEADERS, ALLOWED),
                (ACCESS_CONTROL_MAX_AGE, "7200"),
            ];
            Ok((StatusCode::NO_CONTENT, headers).into_response())
        })
    }

    pub fn mark(&self, headers: &mut HeaderMap) {
        // All values go in one `Vary` header, because some caches read only the last.
        let vary = headers.get(VARY).map_or(HeaderValue::from_static("origin"), |others| {
            HeaderValue::try_from([others.as_bytes(), b", origin"].concat()).expect("both parts are valid")
        });
        headers.insert(VARY, vary);
        if let Some(origin) = self.allowed {
            headers.insert(ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone());
            headers.insert(ACCESS_CONTROL_EXPOSE_HEADERS, const { HeaderValue::from_static(EXPOSED) });
        }
    }
}
