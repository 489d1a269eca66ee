//! Bounds the memory of replies that clients have not read. A large reply waits here, and its connection takes a chunk
//! at a time. When too much is waiting, the replies that have been stalled for longest are dropped, which aborts their
//! connections. Clients that do not read can thus neither exhaust memory nor cause others to be refused.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::sync::Arc;

use axum::body::{Body, HttpBody};
use axum::http::header::CONTENT_LENGTH;
use axum::response::Response;
use bytes::Bytes;
use futures_util::stream;
use http_body_util::BodyExt;
use parking_lot::Mutex;

const MOST_BYTES: usize = 64 << 20;
/// hyper copies all that it is handed into a buffer, which stays that large for as long as its connection lasts.
const CHUNK_BYTES: usize = 16 << 10;

type Chunks = VecDeque<Bytes>;

#[derive(Clone, Default)]
pub struct Unsent(Arc<Mutex<Replies>>);

#[derive(Default)]
struct Replies {
    /// The replies, keyed by the tick at which each was added or last sent a chunk.
    waiting: BTreeMap<u64, Chunks>,
    tick: u64,
    bytes: usize,
}

/// A connection's handle on the unsent part of its reply. Dropping it frees that part.
struct Claim {
    unsent: Unsent,
    tick: u64,
}

impl Unsent {
    /// A streamed body never counts as large: its length is unknown, and its lane's permits bound its memory.
    pub fn is_large(response: &Response) -> bool {
        response.body().size_hint().exact().is_some_and(|length| length > CHUNK_BYTES as u64)
    }

    pub async fn hold(&self, response: Response) -> Response {
        let (mut head, body) = response.into_parts();
        let body = body.collect().await.expect("a body of known length is in memory").to_bytes();
        head.headers.insert(CONTENT_LENGTH, body.len().into());
        // The chunks are copies, so that each can be freed as soon as it is sent.
        let chunks: Chunks = body.chunks(CHUNK_BYTES).map(Bytes::copy_from_slice).collect();
        let count = chunks.len();
        let mut claim = Claim { unsent: self.clone(), tick: self.0.lock().admit(chunks) };
        Response::from_parts(head, Body::from_stream(stream::iter((0..count).map(move |_| claim.next_chunk()))))
    }
}

impl Replies {
    fn admit(&mut self, chunks: Chunks) -> u64 {
        self.bytes += length(&chunks);
        while self.bytes > MOST_BYTES
            && let Some((_, stalest)) = self.waiting.pop_first()
        {
            self.bytes -= length(&stalest);
        }
        self.put_last(chunks)
    }

    fn put_last(&mut self, chunks: Chunks) -> u64 {
        self.tick += 1;
        self.waiting.insert(self.tick, chunks);
        self.tick
    }
}

impl Claim {
    fn next_chunk(&mut self) -> io::Result<Bytes> {
        let mut replies = self.unsent.0.lock();
        let mut chunks = replies.waiting.remove(&self.tick).unwrap_or_default();
        let chunk = chunks.pop_front().ok_or_else(|| io::Error::other("the reply was not read in time"))?;
        replies.bytes -= chunk.len();
        self.tick = replies.put_last(chunks);
        Ok(chunk)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let mut replies = self.unsent.0.lock();
        let rest = replies.waiting.remove(&self.tick).unwrap_or_default();
        replies.bytes -= length(&rest);
    }
}

fn length(chunks: &Chunks) -> usize {
    chunks.iter().map(Bytes::len).sum()
}

#[cfg(test)]
mod tests {
    use crate::http::server::unsent::*;

    #[tokio::test]
    async fn the_reply_that_has_not_moved_for_longest_makes_room() {
        let unsent = Unsent::default();
        let half = async || unsent.hold(Response::new(vec![7; MOST_BYTES / 2].into())).await.into_body();
        let mut reading = half().await;
        let stalled = half().await;
        reading.frame().await.unwrap().unwrap();

        let abandoned = half().await;

        assert!(stalled.collect().await.is_err());
        assert_eq!(reading.collect().await.unwrap().to_bytes().len(), MOST_BYTES / 2 - CHUNK_BYTES);
        drop(abandoned);
        let replies = unsent.0.lock();
        assert_eq!((replies.bytes, replies.waiting.len()), (0, 0));
    }
}
