//! The JSON of a batch's results, for a client and for another node. Bodies are already JSON, so they are copied in as
//! they are.

use axum::http::StatusCode;
use axum::http::header::RETRY_AFTER;
use axum::response::Response;
use bytes::Bytes;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::http::reply::{Rendered, to_json, typed};

pub fn for_client(results: &[Rendered]) -> Response {
    write_all(results, |result, json| {
        if let Some((_, seconds)) = result.headers.iter().find(|(name, _)| name == RETRY_AFTER) {
            json.extend_from_slice(br#","retry_after":"#);
            json.extend_from_slice(seconds.as_bytes());
        }
    })
}

/// A node gets all of the headers, since a result may become a response there.
pub fn for_node(results: &[Rendered]) -> Response {
    write_all(results, |result, json| {
        if !result.headers.is_empty() {
            let headers =
                result.headers.iter().map(|(name, value)| (name.as_str(), value.to_str().unwrap_or_default()));
            json.extend_from_slice(br#","headers":"#);
            json.extend(to_json(&Vec::from_iter(headers)));
        }
    })
}

/// Reads one result of [`for_node`].
pub fn from_node(result: &RawValue) -> Option<Rendered> {
    #[derive(Deserialize)]
    struct Forwarded<'a> {
        status: u16,
        #[serde(default)]
        headers: Vec<(String, String)>,
        #[serde(borrow)]
        body: &'a RawValue,
    }

    let Forwarded { status, headers, body } = serde_json::from_str(result.get()).ok()?;
    let headers = headers.into_iter().map(|(name, value)| Some((name.try_into().ok()?, value.try_into().ok()?)));
    Some(Rendered {
        status: StatusCode::from_u16(status).ok()?,
        headers: headers.collect::<Option<_>>()?,
        body: Bytes::copy_from_slice(body.get().as_bytes()),
    })
}

fn write_all(results: &[Rendered], add_fields: impl Fn(&Rendered, &mut Vec<u8>)) -> Response {
    const ROOM_FOR_FIELDS: usize = 32;
    let mut json = Vec::with_capacity(results.iter().map(|result| result.body.len() + ROOM_FOR_FIELDS).sum());
    json.extend_from_slice(br#"{"results":["#);
    for (number, result) in results.iter().enumerate() {
        if number > 0 {
            json.push(b',');
        }
        json.extend_from_slice(br#"{"status":"#);
        json.extend_from_slice(result.status.as_str().as_bytes());
        add_fields(result, &mut json);
        json.extend_from_slice(br#","body":"#);
        json.extend_from_slice(&result.body);
        json.push(b'}');
    }
    json.extend_from_slice(b"]}");
    typed(StatusCode::OK, "application/json", json)
}
