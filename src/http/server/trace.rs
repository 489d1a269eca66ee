//! Tracks the id of the request that a task is answering. It is a task-local and not a span, so that a request which
//! logs nothing spends no time on logging.

use std::pin::{Pin, pin};

use axum::http::{HeaderMap, HeaderName, HeaderValue};
use axum::response::Response;

pub const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
const LONGEST_ID: usize = 128;

tokio::task_local!(static ID: HeaderValue);

/// The request's own id if that is sane, and otherwise a new one.
pub fn id_for(headers: &HeaderMap) -> HeaderValue {
    headers.get(REQUEST_ID).filter(|id| is_sane(id.as_bytes())).cloned().unwrap_or_else(new_id)
}

/// Runs `answer` under this id, and gives the id back. The future is borrowed because moving it would copy it.
pub async fn follow<F: Future>(id: HeaderValue, answer: Pin<&mut F>) -> (F::Output, HeaderValue) {
    let mut scope = pin!(ID.scope(id, answer));
    let output = scope.as_mut().await;
    (output, scope.take_value().expect("it is taken once"))
}

pub fn mark(mut response: Response, id: HeaderValue) -> Response {
    response.headers_mut().insert(REQUEST_ID, id);
    response
}

/// The id of the request that this task is answering. It needs no escaping, in a log line or in JSON.
pub fn request_id() -> Option<String> {
    ID.try_with(|id| id.to_str().ok().map(str::to_owned)).ok().flatten()
}

fn is_sane(id: &[u8]) -> bool {
    (1..=LONGEST_ID).contains(&id.len()) && id.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:".contains(byte))
}

fn new_id() -> HeaderValue {
    let mut digits = [0; 16];
    hex::encode_to_slice(rand::random::<[u8; 8]>(), &mut digits).expect("two digits a byte");
    HeaderValue::from_bytes(&digits).expect("hex is a valid header")
}
