//! The routes of a draw. Its public record has everything needed to verify the order, and never a buyer's id.

use std::collections::BTreeMap;

use axum::http::HeaderMap;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::admission::permits::Lane;
use crate::domain::queue::{Entry, QueueCommand};
use crate::domain::{ItemId, Text};
use crate::http::paging::fit;
use crate::http::reply::public;
use crate::http::{App, BUYER_BODY, Body, Caller, Code, Handled, Ids, Problem, Query, Role, State, ok, page_size};

#[derive(Serialize, ToSchema)]
struct DrawRecord {
    /// The SHA-256 of the secret, public from the start.
    commitment: String,
    randomness_source: Option<Text>,
    /// The hash of the entries. Null until the activity opens.
    digest: Option<String>,
    /// The secret behind `commitment`. Null until the draw is made.
    secret: Option<String>,
    randomness: Option<Text>,
    /// How many entries are in the draw.
    count: usize,
    /// The entries, in the order of their arrival.
    entries: Vec<DrawEntry>,
    next_cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct DrawEntry {
    id: uuid::Uuid,
    rank: Option<u32>,
    status: &'static str,
    /// Each item's quantity.
    lines: BTreeMap<ItemId, u64>,
}

async fn record(app: &App, ids: &Ids, lane: Lane, skip: usize, command: QueueCommand) -> Result<DrawRecord, Problem> {
    let permit = app.server.permits.take(lane)?;
    let handle = app.node.ownership.activity_for_crowd(ids.activity()?).await?;
    let draw = handle.latest().rules.terms.draw.clone();
    let draw = draw.ok_or_else(|| Problem::new(Code::NotFound, "the activity is not a draw"))?;
    let record = handle.draw(command, permit).await?.0?;
    let entry = |Entry { id, rank, status, wants, .. }| {
        let lines = wants.iter().map(|want| (want.item.clone(), want.quantity)).collect();
        DrawEntry { id: id.0, rank, status: status.name(), lines }
    };
    let entries = fit(record.entries.into_iter().map(entry));
    let next = skip.saturating_add(entries.len());
    Ok(DrawRecord {
        commitment: hex::encode(draw.commitment),
        randomness_source: draw.source,
        digest: record.digest.map(hex::encode),
        secret: record.secret.map(hex::encode),
        randomness: record.randomness,
        count: record.count,
        entries,
        next_cursor: (next < record.count).then(|| next.to_string()),
    })
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct DrawQuery {
    /// The `next_cursor` of the previous page.
    cursor: Option<usize>,
    /// The most elements in a page. Default: 100.
    limit: Option<u32>,
}

/// The draw's record, a page at a time. Public.
#[utoipa::path(
    get, path = "/v1/activities/{activity}/draw", tag = "line", params(DrawQuery),
    responses(
        (status = 200, description = "A page", body = DrawRecord),
        (status = 304, description = "It still has the ETag in `If-None-Match`"),
    ),
)]
pub async fn get_draw(app: State, ids: Ids, query: Query, headers: HeaderMap) -> Handled {
    let DrawQuery { cursor, limit } = query.parse()?;
    let skip = cursor.unwrap_or(0);
    let limit = page_size(limit)? as usize;
    public(&headers, &record(&app, &ids, Lane::DrawRecord, skip, QueueCommand::Record { skip, limit }).await?)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Randomness {
    /// The value of the activity's `randomness_source`.
    randomness: Text,
}

/// Supplies the public randomness that a draw is waiting for, and makes the draw. For an admin.
#[utoipa::path(
    post, path = "/v1/activities/{activity}/draw", tag = "line", security(("bearer" = [])), request_body = Randomness,
    responses((status = 200, description = "Drawn, now or before. The page has no entries.", body = DrawRecord)),
)]
pub async fn make_draw(app: State, caller: Caller, ids: Ids, body: Body) -> Handled {
    caller.require(Role::ADMIN)?;
    let Randomness { randomness } = app.server.json(body, BUYER_BODY).await?;
    ok(&record(&app, &ids, Lane::Changing, 0, QueueCommand::Supply { randomness, by: caller.name }).await?)
}
