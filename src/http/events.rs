//! Reading an activity's log.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::State;
use super::auth::{Caller, Role};
use super::extract::{Ids, Query, page_size};
use super::permits::Lane;
use super::reply::{Handled, ok};
use crate::events::{LogError, RecordJson};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct EventQuery {
    /// Only events with a higher seq. Default: 0.
    after: Option<u64>,
    /// Default: 100.
    limit: Option<u32>,
}

#[derive(Serialize, ToSchema)]
struct EventPage<'a> {
    /// Each has `activity`, `seq`, `at`, `type`, `hash` and `data`.
    #[schema(value_type = Vec<Object>)]
    events: Vec<RecordJson<'a>>,
    /// The seq of the stream's last event.
    head: u64,
}

/// An activity's events, in order. For any key.
#[utoipa::path(
    get, path = "/v1/activities/{activity}/events", tag = "reading", security(("bearer" = [])), params(EventQuery),
    responses((status = 200, description = "A page", body = EventPage)),
)]
pub async fn list_events(app: State, caller: Caller, ids: Ids, query: Query) -> Handled {
    caller.require(Role::KEYS)?;
    let EventQuery { after, limit } = query.parse()?;
    let limit = page_size(limit)?;
    let _permit = app.door.permits.take(Lane::Admin)?;
    let head = app.node.head(ids.activity()?).await?;
    let after = after.unwrap_or(0).min(head.seq);
    let records = app.node.log.read(&head.stream, after, head.seq.min(after + u64::from(limit))).await?;
    let events = records.iter().map(|record| record.json(&head.stream.activity)).collect::<Result<_, _>>();
    ok(&EventPage { events: events.map_err(LogError::from)?, head: head.seq })
}
