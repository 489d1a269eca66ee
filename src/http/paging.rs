//! What the routes that list have in common: a page is at most 4 MiB of JSON, or one element, and a cursor is opaque.

use std::io;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::Serialize;

use crate::domain::Invalid;

/// A page's few fields beside its list take less than the difference from 4 MiB.
const LIST_BYTES: usize = (4 << 20) - (8 << 10);

/// The first elements, as many as a page has room for. The others are never made.
pub fn fit<T: Serialize>(elements: impl IntoIterator<Item = T>) -> Vec<T> {
    fit_beside(&(), elements)
}

/// The same, for a page that also has something large.
pub fn fit_beside<T: Serialize>(other: &impl Serialize, elements: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut bytes = json_bytes(other);
    let mut page = Vec::new();
    for element in elements {
        bytes += json_bytes(&element) + ",".len();
        if bytes > LIST_BYTES && !page.is_empty() {
            break;
        }
        page.push(element);
    }
    page
}

fn json_bytes(value: &impl Serialize) -> usize {
    let mut counter = ByteCounter(0);
    serde_json::to_writer(&mut counter, value).expect("wire types are plain data");
    counter.0
}

struct ByteCounter(usize);

impl io::Write for ByteCounter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 += bytes.len();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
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
