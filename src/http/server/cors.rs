//! Lets pages from `--cors-origins` call the node. Every reply varies by `Origin`, also one to a request that had
//! none, or a cache would hand it to a page that then may not read it.

use anyhow::ensure;
use axum::http::header::{
    ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS, ACCESS_CONTROL_ALLOW_ORIGIN,
    ACCESS_CONTROL_EXPOSE_HEADERS, ACCESS_CONTROL_MAX_AGE, ACCESS_CONTROL_REQUEST_METHOD, ORIGIN, VARY,
};
use axum::http::{HeaderMap, HeaderValue, Method, Request, StatusCode};
use axum::response::IntoResponse;
use reqwest::Url;

use crate::http::problem::{Code, Problem};
use crate::http::reply::Handled;

const ALLOWED: &str = "authorization, content-type, idempotency-key, if-none-match, last-event-id, x-request-id";
const EXPOSED: &str = "etag, ratelimit, ratelimit-policy, retry-after, x-request-id";

/// An origin as a browser spells it: in lower case, with no default port and no slash.
pub fn parse_origin(text: &str) -> anyhow::Result<HeaderValue> {
    const HINT: &str = "an origin is a scheme, a host and perhaps a port, such as https://shop.example";
    let url = Url::parse(text.trim()).map_err(|_| anyhow::anyhow!(HINT))?;
    let origin = url.origin().ascii_serialization();
    ensure!(url.as_str() == format!("{origin}/") && !origin.contains('*'), HINT);
    Ok(origin.try_into()?)
}

/// What the node makes of one request's origin.
pub struct Cors<'a> {
    allowed: Option<&'a HeaderValue>,
    is_preflight: bool,
}

impl<'a> Cors<'a> {
    /// `None` if no origins are set.
    pub fn judge<B>(origins: &'a [HeaderValue], request: &Request<B>) -> Option<Self> {
        if origins.is_empty() {
            return None;
        }
        let headers = request.headers();
        Some(Self {
            allowed: headers.get(ORIGIN).and_then(|given| origins.iter().find(|origin| *origin == given)),
            is_preflight: request.method() == Method::OPTIONS && headers.contains_key(ACCESS_CONTROL_REQUEST_METHOD),
        })
    }

    /// The answer, if the request is a preflight.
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
        // In one line, since some caches heed only the last.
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
