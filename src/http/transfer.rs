//! Streams bodies that are too large to hold in memory. The final chunk is sent only after every page. A failure aborts
//! the connection, so that a truncated body never looks complete.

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

/// A transfer is aborted if its reader takes no page for this long, so that it cannot hold a permit forever.
const STALL_TIMEOUT: Duration = Duration::from_secs(300);

/// Streams `pages`. If the first page fails, the reply is an ordinary problem, since nothing has been sent yet.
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
