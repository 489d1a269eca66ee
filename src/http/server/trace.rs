//! Tracks the request that a task is answering: its id, and when it was handed to a segment. The trace is a task-local
//! and not a span, so that a request which logs nothing spends no time on logging.

use std::cell::Cell;
use std::pin::pin;
use std::time::Instant;

use axum::http::{HeaderMap, HeaderName, HeaderValue};
use axum::response::Response;

use crate::metrics::METRICS;

pub const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
const LONGEST_ID: usize = 128;

tokio::task_local!(static TRACE: Trace);

pub struct Trace {
    id: HeaderValue,
    reserving_since: Cell<Option<Instant>>,
}

impl Trace {
    pub fn new(headers: &HeaderMap) -> Self {
        let id = headers.get(REQUEST_ID).filter(|id| is_sane(id.as_bytes())).cloned().unwrap_or_else(new_id);
        Self { id, reserving_since: Cell::new(None) }
    }

    /// Runs `answer` under this trace, and puts the id on its response.
    pub async fn follow(self, answer: impl Future<Output = Response>) -> Response {
        let mut scope = pin!(TRACE.scope(self, answer));
        let mut response = scope.as_mut().await;
        let trace = scope.take_value().expect("it is taken once");
        if let Some(since) = trace.reserving_since.get() {
            METRICS.reservation_seconds.observe(since.elapsed().as_secs_f64());
        }
        response.headers_mut().insert(REQUEST_ID, trace.id);
        response
    }
}

/// Starts the clock on a reservation that is about to reach its segment.
pub fn time_reservation() {
    let _ = TRACE.try_with(|trace| trace.reserving_since.set(Some(Instant::now())));
}

/// The id of the request that this task is answering. It needs no escaping, in a log line or in JSON.
pub fn request_id() -> Option<String> {
    TRACE.try_with(|trace| trace.id.to_str().ok().map(str::to_owned)).ok().flatten()
}

fn is_sane(id: &[u8]) -> bool {
    (1..=LONGEST_ID).contains(&id.len()) && id.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:".contains(byte))
}

fn new_id() -> HeaderValue {
    let mut digits = [0; 16];
    hex::encode_to_slice(rand::random::<[u8; 8]>(), &mut digits).expect("two digits a byte");
    HeaderValue::from_bytes(&digits).expect("hex is a valid header")
}
