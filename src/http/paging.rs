//! Paging for the routes that return lists. A page is at most 4 MiB of JSON, unless a single element is larger, and a
//! cursor is opaque to clients.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::Serialize;

use super::reply::to_json;
use crate::domain::Invalid;

/// The room for a page's list. The remaining 8 KiB are for its other fields.
const LIST_BYTES: usize = (4 << 20) - (8 << 10);

/// Takes as many elements as fit in a page, and stops the iterator there.
pub fn fit<T: Serialize>(elements: impl IntoIterator<Item = T>) -> Vec<T> {
    fit_beside(&(), elements)
}

/// Like [`fit`], for a page that must also hold `other`.
pub fn fit_beside<T: Serialize>(other: &impl Serialize, elements: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut bytes = to_json(other).len();
    let mut page = Vec::new();
    for element in elements {
        bytes += to_json(&element).len() + ",".len();
        if bytes > LIST_BYTES && !page.is_empty() {
            break;
        }
        page.push(element);
    }
    page
}

pub fn encode_cursor<const N: usize>(position: [u64; N]) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(position.map(u64::to_be_bytes).as_flattened())
}

pub fn decode_cursor<const N: usize>(cursor: &str) -> Result<[u64; N], Invalid> {
    let bytes = BASE64_URL_SAFE_NO_PAD.decode(cursor).unwrap_or_default();
    match bytes.as_chunks() {
        (numbers, []) if numbers.len() == N => Ok(std::array::from_fn(|index| u64::from_be_bytes(numbers[index]))),
        _ => Err(foreign_cursor()),
    }
}

pub fn foreign_cursor() -> Invalid {
    Invalid::new("cursor", "must be a `next_cursor` from this route")
}
