//! An activity's whole log as JSON Lines. No line is sent before its place in the chain has been verified.

use axum::http::Version;
use futures_util::stream;

use super::State;
use super::auth::{Caller, Role};
use super::extract::Ids;
use super::permits::Lane;
use super::reply::Handled;
use super::transfer::transfer;
use crate::domain::ActivityId;
use crate::events::{Damage, Record};

/// Every event up to the present head, one on each line. For any key.
#[utoipa::path(
    get, path = "/v1/activities/{activity}/export", tag = "reading", security(("bearer" = [])),
    responses((
        status = 200, body = String, content_type = "application/x-ndjson",
        description = "Each line is an event with its `version` and base64 `payload`. A failure aborts the body.",
    )),
)]
pub async fn export_events(app: State, caller: Caller, ids: Ids, version: Version) -> Handled {
    caller.require(Role::KEYS)?;
    let permit = app.door.permits.take(Lane::Transfer)?;
    let head = app.node.head(ids.activity()?).await?;
    let start = (head.stream.activity.clone(), app.node.log.reader(head));
    let pages = stream::try_unfold(start, |(activity, mut reader)| async move {
        let Some(records) = reader.next_page().await? else { return Ok(None) };
        Ok(Some((lines(&activity, &records)?, (activity, reader))))
    });
    transfer(permit, version, "application/x-ndjson", pages).await
}

fn lines(activity: &ActivityId, records: &[Record]) -> Result<Vec<u8>, Damage> {
    let mut lines = Vec::new();
    for record in records {
        serde_json::to_writer(&mut lines, &record.export_line(activity)?).expect("events are plain data");
        lines.push(b'\n');
    }
    Ok(lines)
}
