//! Bodies too large to hold in memory. A body ends in its final chunk only if every page was sent: anything else
//! aborts the connection, so that a part never looks like the whole.

use std::io;
use std::pin::pin;
use std::time::Duration;

use axum::body::Body;
use axum::http::{StatusCode, Version};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use tokio::sync::mpsc;

use super::problem::{Code, Problem};
use super::reply::{Handled, typed};
use crate::admission::permits::SharePermit;
use crate::events::LogError;
use crate::offload;

/// A reader that takes no page for this long loses its transfer, so that it cannot keep a permit for good.
const STALL_TIMEOUT: Duration = Duration::from_secs(300);

/// Streams `pages`. A failure of the first is an ordinary problem, since nothing has been sent by then.
pub async fn transfer(
    permit: SharePermit,
    version: Version,
    content_type: &'static str,
    pages: impl Stream<Item = Result<Vec<u8>, LogError>> + Send + 'static,
) -> Handled {
    if version < Version::HTTP_11 {
        let detail = "this route needs HTTP/1.1, where a cut-off body shows; in nginx, set `proxy_http_version 1.1`";
        return Err(Problem::new(Code::Malformed, detail));
    }
    let mut pages = Box::pin(pages.fuse());
    let (first, pages) = offload::run(async move { (pages.try_next().await, pages) }).await;
    let first = first?;
    // `None` marks the end. A channel that closes without it has failed.
    let (sender, receiver) = mpsc::channel::<Option<Vec<u8>>>(1);
    offload::spawn(async move {
        let _permit = permit;
        let mut pages = pin!(stream::iter(first.map(Ok)).chain(pages).map_ok(Some).chain(stream::iter([Ok(None)])));
        while let Some(page) = pages.next().await {
            let Ok(page) = page.inspect_err(|error| tracing::error!("a transfer was aborted: {error}")) else { return };
            if sender.send_timeout(page, STALL_TIMEOUT).await.is_err() {
                return;
            }
        }
    });
    let body = stream::try_unfold(receiver, |mut receiver| async move {
        let page = receiver.recv().await.ok_or_else(|| io::Error::other("the transfer was aborted"))?;
        io::Result::Ok(page.map(|page| (page, receiver)))
    });
    Ok(typed(StatusCode::OK, content_type, Body::from_stream(body)))
}
