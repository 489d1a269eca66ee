//! Builds JSON responses. Nothing is cacheable unless a handler says so.

use axum::body::Body;
use axum::http::header::{AUTHORIZATION, CACHE_CONTROL, CONTENT_TYPE, ETAG, IF_NONE_MATCH, VARY};
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::problem::Problem;

pub type Handled = Result<Response, Problem>;

/// A JSON reply that can become a response, or one result of a batch. An error status makes it a problem.
#[derive(Clone)]
pub struct Rendered {
    pub status: StatusCode,
    /// Those beyond the ones that every JSON reply has.
    pub headers: Vec<(HeaderName, HeaderValue)>,
    pub body: Bytes,
}

impl Rendered {
    pub fn new(status: StatusCode, body: &impl Serialize) -> Self {
        Self { status, headers: Vec::new(), body: to_json(body).into() }
    }

    /// Builds the response in the memory of its request's headers, which spares it two allocations.
    pub fn into_response_reusing(self, mut headers: HeaderMap) -> Response {
        headers.clear();
        let content_type = match self.status.is_success() {
            true => const { HeaderValue::from_static("application/json") },
            false => const { HeaderValue::from_static("application/problem+json") },
        };
        headers.insert(CONTENT_TYPE, content_type);
        headers.insert(CACHE_CONTROL, const { HeaderValue::from_static("no-store") });
        for (name, value) in self.headers {
            headers.insert(name, value);
        }
        let mut response = Response::new(self.body.into());
        *response.status_mut() = self.status;
        *response.headers_mut() = headers;
        response
    }
}

impl IntoResponse for Rendered {
    fn into_response(self) -> Response {
        self.into_response_reusing(HeaderMap::new())
    }
}

pub fn ok(body: &impl Serialize) -> Handled {
    Ok(json(StatusCode::OK, body))
}

/// Builds a reply that a CDN may cache for a second, unless the request had a credential. The ETag depends only on the
/// body, so every node gives the same one.
pub fn public(request: &HeaderMap, body: &impl Serialize) -> Handled {
    if request.contains_key(AUTHORIZATION) {
        return ok(body);
    }
    let body = to_json(body);
    let mut response = cacheable(request, &Sha256::digest(&body).into(), "public, max-age=1", body.into());
    response.headers_mut().insert(VARY, HeaderValue::from_static("authorization"));
    Ok(response)
}

/// Replies with the body and its hash as an ETag, or with a 304 if the request already has that ETag.
pub fn cacheable(request: &HeaderMap, hash: &[u8; 32], cache_control: &'static str, body: Body) -> Response {
    let etag = format!("\"{}\"", hex::encode(&hash[..12]));
    let known = request.get_all(IF_NONE_MATCH).iter().flat_map(|tags| tags.to_str().unwrap_or_default().split(','));
    let mut response = match known.map(|tag| tag.trim().trim_start_matches("W/")).any(|tag| tag == etag || tag == "*") {
        true => typed(StatusCode::NOT_MODIFIED, "application/json", Body::empty()),
        false => typed(StatusCode::OK, "application/json", body),
    };
    let headers = response.headers_mut();
    headers.insert(ETAG, HeaderValue::try_from(etag).expect("hex is a valid header"));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static(cache_control));
    response
}

pub fn json(status: StatusCode, body: &impl Serialize) -> Response {
    typed(status, "application/json", to_json(body))
}

pub fn typed(status: StatusCode, content_type: &'static str, body: impl Into<Body>) -> Response {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response.headers_mut().insert(CACHE_CONTROL, const { HeaderValue::from_static("no-store") });
    response
}

pub fn to_json(body: &impl Serialize) -> Vec<u8> {
    // This is enough for a reservation, so the most common replies never reallocate.
    let mut bytes = Vec::with_capacity(512);
    serde_json::to_writer(&mut bytes, body).expect("wire types are plain data");
    bytes
}
