//! The routes of a draw. Its public record has everything needed to verify the order, and never a buyer's id.

use axum::http::HeaderMap;
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use crate::actors::ActivityHandle;
use crate::admission::permits::Lane;
use crate::api::draw::{DrawBeacon, DrawEntry, DrawEvent, DrawEvents, DrawMove, DrawRecord};
use crate::db::now;
use crate::domain::queue::draw::Record;
use crate::domain::queue::history::{Move, Outcome};
use crate::domain::queue::{Entry, EntryStatus, QueueCommand};
use crate::domain::{Invalid, Refusal, Text};
use crate::http::paging::fit;
use crate::http::reply::public;
use crate::http::{BUYER_BODY, Body, Caller, Code, Handled, Ids, Problem, Query, Role, State, ok, page_size};

fn not_a_draw() -> Problem {
    Problem::new(Code::NotFound, "the activity is not a draw")
}

fn render(handle: &ActivityHandle, record: Record, skip: usize) -> Result<DrawRecord, Problem> {
    // The terms are read after the record, so that a record which is sealed has the round that it was sealed for.
    let rules = handle.latest().rules.clone();
    let draw = rules.terms.draw.as_ref().ok_or_else(not_a_draw)?;
    let entry = |((Entry { id, rank, status, wants, .. }, outcome), is_removed): ((_, Option<Outcome>), bool)| {
        let lines = wants.iter().map(|want| (want.item.clone(), want.quantity)).collect();
        let has_ended = status == EntryStatus::Withdrawn || outcome == Some(Outcome::Forfeited);
        let ended_by = has_ended.then(|| if is_removed { "shop" } else { "buyer" }.into());
        let outcome = outcome.map(|outcome| <&str>::from(outcome).into());
        DrawEntry { id: id.0, rank, status: status.name().into(), outcome, ended_by, lines }
    };
    let entries = fit(record.entries.into_iter().zip(record.outcomes).zip(record.removed).map(entry));
    let next = skip.saturating_add(entries.len());
    let beacon = draw.beacon.as_ref().map(|beacon| DrawBeacon {
        name: draw.beacon_name().into(),
        chain_hash: hex::encode(beacon.chain.hash),
        public_key: hex::encode(beacon.chain.public_key),
        genesis_time: beacon.chain.genesis_time,
        period: beacon.chain.period,
        round: beacon.round,
        round_at: beacon.due_at(),
        signature: record.randomness.clone(),
    });
    Ok(DrawRecord {
        commitment: hex::encode(draw.commitment),
        opens_at: rules.terms.opens_at,
        closed: rules.is_closed(now()),
        beacon,
        moves: record.history.moves.iter().map(|&Move { from, to, entries }| DrawMove { from, to, entries }).collect(),
        randomness_source: draw.source.clone(),
        digest: record.digest.map(hex::encode),
        secret: record.secret.map(hex::encode),
        randomness: record.randomness,
        count: record.count,
        served_late: handle.latest().queue.reached.iter().any(|&rank| rank as usize > record.count),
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
    let permit = app.server.permits.take(Lane::DrawRecord)?;
    let handle = app.node.ownership.activity_for_crowd(ids.activity()?).await?;
    let record = handle.draw(QueueCommand::Record { skip, limit }, permit).await?.0?;
    public(&headers, &render(&handle, *record, skip)?)
}

/// The events that promised, sealed and made the draw, with their receipts. Public.
#[utoipa::path(
    get, path = "/v1/activities/{activity}/draw/events", tag = "line",
    responses(
        (status = 200, description = "Those that have happened, oldest first", body = DrawEvents),
        (status = 304, description = "It still has the ETag in `If-None-Match`"),
    ),
)]
pub async fn get_draw_events(app: State, ids: Ids, headers: HeaderMap) -> Handled {
    let permit = app.server.permits.take(Lane::DrawRecord)?;
    let handle = app.node.ownership.activity_for_crowd(ids.activity()?).await?;
    handle.latest().rules.terms.draw.as_ref().ok_or_else(not_a_draw)?;
    let record = handle.draw(QueueCommand::Record { skip: 0, limit: 0 }, permit).await?.0?;
    let _permit = app.server.permits.take(Lane::DrawRecord)?;
    let events = app.node.receipts.of_draw(&handle, &record.history).await?.into_iter().map(|(event, receipt)| {
        DrawEvent { seq: event.seq, kind: event.kind.into(), at: event.at, receipt: receipt.map(|it| it.to_string()) }
    });
    public(&headers, &DrawEvents { events: events.collect() })
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Randomness {
    /// For a draw with a beacon: the signature of its round, in hex.
    signature: Option<Text>,
    /// For any other draw: the value of its `randomness_source`.
    randomness: Option<Text>,
}

impl Randomness {
    fn value(self, has_beacon: bool) -> Result<Text, Invalid> {
        match (self.signature, self.randomness) {
            (_, Some(_)) if has_beacon => {
                Err(Invalid::new("randomness", "cannot replace the draw's beacon; send `signature`"))
            }
            (Some(signature), None) if has_beacon => Ok(Text::stored(&signature.to_ascii_lowercase())),
            (Some(_), _) => Err(Invalid::new("signature", "is only for a draw with a beacon")),
            (None, Some(randomness)) => Ok(randomness),
            (None, None) => Err(Invalid::new(if has_beacon { "signature" } else { "randomness" }, "is required")),
        }
    }
}

/// Supplies the public randomness that a draw is waiting for, and makes the draw. For an admin.
#[utoipa::path(
    post, path = "/v1/activities/{activity}/draw", tag = "line", security(("bearer" = [])), request_body = Randomness,
    responses((status = 200, description = "Drawn, now or before. The page has no entries.", body = DrawRecord)),
)]
pub async fn make_draw(app: State, caller: Caller, ids: Ids, body: Body) -> Handled {
    caller.require(Role::ADMIN)?;
    let given: Randomness = app.server.json(body, BUYER_BODY).await?;
    let permit = app.server.permits.take(Lane::Changing)?;
    let handle = app.node.ownership.activity_for_crowd(ids.activity()?).await?;
    let has_beacon = handle.latest().rules.terms.draw.as_ref().ok_or_else(not_a_draw)?.beacon.is_some();
    let randomness = given.value(has_beacon).map_err(Refusal::from)?;
    let record = handle.draw(QueueCommand::Supply { randomness, by: caller.name }, permit).await?.0?;
    ok(&render(&handle, *record, 0)?)
}
