//! The log as server-sent events, read from Postgres alone. The next batch is read only once the last has been
//! written out, so a slow reader costs one batch of memory and holds no database connection.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::http::HeaderMap;
use axum::http::header::{ACCEPT, CACHE_CONTROL, CONNECTION};
use axum::response::sse::{Event, KeepAlive};
use axum::response::{IntoResponse, Sse};
use futures_util::{StreamExt, stream};
use serde_json::json;
use tokio::sync::OwnedSemaphorePermit;

use super::App;
use super::permits::Lane;
use super::reply::Handled;
use super::server::Endless;
use crate::domain::{ActivityId, Invalid, Seq};
use crate::events::{Filter, Head, LogError, Record};

const BATCH: usize = 500;
const POLL: Duration = Duration::from_millis(200);
const KEEP_ALIVE: Duration = Duration::from_secs(10);

pub fn is_wanted(headers: &HeaderMap) -> bool {
    let ranges = headers.get_all(ACCEPT).iter().flat_map(|list| list.to_str().unwrap_or_default().split(','));
    ranges.filter_map(|range| range.split(';').next()).any(|it| it.trim().eq_ignore_ascii_case("text/event-stream"))
}

pub async fn start(app: Arc<App>, activity: &ActivityId, filter: Filter, after: Seq, headers: &HeaderMap) -> Handled {
    // A browser reconnects to the URL that it began with, so the header wins over `after`.
    let (field, after) = match headers.get("last-event-id").filter(|id| !id.is_empty()) {
        Some(id) => ("Last-Event-ID", id.to_str().ok().and_then(|id| id.parse().ok())),
        None => ("after", Some(after)),
    };
    let after = after.ok_or_else(|| Invalid::new(field, "must be the seq of an event"))?;
    let permit = app.door.permits.take(Lane::Following)?;
    let head = app.node.head(activity).await?;
    if after > head.seq {
        // The caller knows another log, such as the one before a restore. Waiting would hide that from them.
        return Err(Invalid::new(field, format!("is past the head, which is at seq {}", head.seq)).into());
    }
    let shutdown = app.shutdown.clone().cancelled_owned();
    let follower = Follower { app, head, filter, after, _permit: permit };
    let batches = stream::unfold(Some(follower), |follower| async { follower?.advance().await });
    // The opening comment makes a proxy pass the headers on before there is any event.
    let events = stream::iter([Event::default().comment("following")]).chain(batches.flat_map(stream::iter));
    let events = Sse::new(events.take_until(shutdown).map(Ok::<_, Infallible>));
    let headers = [(CACHE_CONTROL, "no-store"), (CONNECTION, "close")];
    let body = events.keep_alive(KeepAlive::new().interval(KEEP_ALIVE));
    Ok((headers, [("x-accel-buffering", "no")], Extension(Endless), body).into_response())
}

struct Follower {
    app: Arc<App>,
    head: Head,
    filter: Filter,
    after: Seq,
    _permit: OwnedSemaphorePermit,
}

impl Follower {
    /// The next events, and the follower if it goes on. A stream that just ends makes its client reconnect, and the
    /// answer to that request says what is wrong.
    async fn advance(mut self) -> Option<(Vec<Event>, Option<Self>)> {
        while self.after == self.head.seq {
            tokio::time::sleep(POLL).await;
            let head = self.app.node.head(&self.head.stream.activity).await.ok()?;
            if head.stream != self.head.stream || head.seq < self.after {
                return None;
            }
            self.head = head;
        }
        match self.read().await {
            Ok(events) => Some((events, Some(self))),
            Err(LogError::Damaged(damage)) => {
                let data = json!({"seq": damage.seq, "detail": damage.to_string()});
                Some((vec![Event::default().event("damaged").data(data.to_string())], None))
            }
            Err(error) => {
                tracing::warn!("a live stream of {} ended: {error}", self.head.stream.activity);
                None
            }
        }
    }

    async fn read(&mut self) -> Result<Vec<Event>, LogError> {
        let found = self.app.node.log.search(&self.head, &self.filter, self.after, BATCH).await?;
        self.after = found.reached;
        let event = |record: &Record| {
            let event = Event::default().id(record.seq.to_string());
            Ok(event.json_data(record.json(&self.head.stream.activity)?).expect("events are plain data"))
        };
        found.records.iter().map(event).collect()
    }
}
