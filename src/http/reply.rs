//! Builds JSON responses. Nothing is cacheable unless a handler says so.

use axum::body::Body;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::Response;
use serde::Serialize;

use super::problem::Problem;

pub type Handled = Result<Response, Problem>;

pub fn ok(body: &impl Serialize) -> Handled {
    Ok(json(StatusCode::OK, body))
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
    // Room for a reservation, so that the common replies never grow.
    let mut bytes = Vec::with_capacity(512);
    serde_json::to_writer(&mut bytes, body).expect("wire types are plain data");
    bytes
}
