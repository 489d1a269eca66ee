//! An admin's changes to a running activity. Each is one event, with who and why.

use axum::body::Body;
use axum::http::HeaderMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use super::activities::ActivityStatus;
use super::auth::{Caller, Role};
use super::draft::ActivitySettings;
use super::extract::{ADMIN_BODY, Ids, from_value, idempotency_key};
use super::permits::Lane;
use super::problem::Problem;
use super::reply::{Handled, ok};
use super::{App, State};
use crate::domain::{BuyerId, Change, Holds, Invalid, ItemId, Phase, Refusal, Text, Why};
use crate::events::now;
use crate::node::Failure;

/// Admits an admin, and reads the body.
async fn admit<T: serde::de::DeserializeOwned>(
    app: &App,
    caller: &Caller,
    body: Body,
) -> Result<(T, tokio::sync::OwnedSemaphorePermit), Problem> {
    caller.require(Role::ADMIN)?;
    let permit = app.door.permits.take(Lane::Changing)?;
    Ok((app.door.json(body, ADMIN_BODY).await?, permit))
}

/// Changes settings. For an admin.
///
/// The body has any fields of `ActivitySettings`, and a `reason`. Absent fields stay. Items merge by `id`.
#[utoipa::path(
    patch, path = "/v1/activities/{activity}", tag = "changes", security(("bearer" = [])), request_body = Object,
    responses((status = 200, description = "In force", body = ActivityStatus)),
)]
pub async fn edit_activity(app: State, caller: Caller, ids: Ids, body: Body) -> Handled {
    let (mut patch, _permit): (Map<String, Value>, _) = admit(&app, &caller, body).await?;
    let Reason { reason } = from_value(Value::from_iter(patch.remove_entry("reason")))?;
    let (activity, why) = (ids.activity()?, Why { by: caller.name, reason });
    loop {
        let snapshot = app.node.activity(activity).await?.snapshot().await?;
        let edit = ActivitySettings::edit(activity, &snapshot, &patch, &app.node.secrets, now())?;
        match app.node.change(activity, edit, why.clone()).await {
            Err(Failure::Refused(Refusal::EditedMeanwhile)) => {}
            changed => return ok(&ActivityStatus::new(activity, &changed?.1, now())),
        }
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Reason {
    reason: Option<Text>,
}

async fn switch(app: &App, caller: Caller, ids: Ids, body: Body, phase: Phase) -> Handled {
    let (Reason { reason }, _permit) = admit(app, &caller, body).await?;
    let (_, snapshot) =
        app.node.change(ids.activity()?, Change::Switch(phase), Why { by: caller.name, reason }).await?;
    ok(&ActivityStatus::new(ids.activity()?, &snapshot, now()))
}

/// Stops new reservations. Holds can still be paid for, and still expire. For an admin.
#[utoipa::path(
    post, path = "/v1/activities/{activity}/pause", tag = "changes", security(("bearer" = [])),
    request_body = Option<Reason>, responses((status = 200, description = "Paused", body = ActivityStatus)),
)]
pub async fn pause_activity(app: State, caller: Caller, ids: Ids, body: Body) -> Handled {
    switch(&app, caller, ids, body, Phase::Paused).await
}

/// Ends a pause. For an admin.
#[utoipa::path(
    post, path = "/v1/activities/{activity}/resume", tag = "changes", security(("bearer" = [])),
    request_body = Option<Reason>, responses((status = 200, description = "Running", body = ActivityStatus)),
)]
pub async fn resume_activity(app: State, caller: Caller, ids: Ids, body: Body) -> Handled {
    switch(&app, caller, ids, body, Phase::Running).await
}

/// Stops new reservations for good. For an admin.
#[utoipa::path(
    post, path = "/v1/activities/{activity}/close", tag = "changes", security(("bearer" = [])),
    request_body = Option<Reason>, responses((status = 200, description = "Closed", body = ActivityStatus)),
)]
pub async fn close_activity(app: State, caller: Caller, ids: Ids, body: Body) -> Handled {
    switch(&app, caller, ids, body, Phase::Closed).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Adjustment {
    item: ItemId,
    /// Units to add or, if negative, available units to withdraw.
    change: i64,
    reason: Option<Text>,
}

/// Adds or withdraws stock. For an admin.
#[utoipa::path(
    post, path = "/v1/activities/{activity}/stock-adjustments", tag = "changes", security(("bearer" = [])),
    params(("Idempotency-Key" = String, Header, description = "Makes a retry safe. Per activity.")),
    request_body = Adjustment, responses((status = 200, description = "Made, now or before", body = ActivityStatus)),
)]
pub async fn adjust_stock(app: State, caller: Caller, ids: Ids, headers: HeaderMap, body: Body) -> Handled {
    let (Adjustment { item, change, reason }, _permit) = admit(&app, &caller, body).await?;
    let key = idempotency_key(&headers)?.ok_or_else(|| Invalid::new("Idempotency-Key", "is required"))?;
    let why = Why { by: caller.name, reason };
    let (_, snapshot) = app.node.change(ids.activity()?, Change::Adjust { item, change, key }, why).await?;
    ok(&ActivityStatus::new(ids.activity()?, &snapshot, now()))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ReleaseHolds {
    /// Only the holds with a line of this item. Default: all.
    item: Option<ItemId>,
    reason: Option<Text>,
}

#[derive(Serialize, ToSchema)]
struct HoldsReleased {
    released: usize,
}

/// Releases the holds that there are now. Pause first, or new ones are made meanwhile. For an admin.
#[utoipa::path(
    post, path = "/v1/activities/{activity}/release-holds", tag = "changes", security(("bearer" = [])),
    request_body = Option<ReleaseHolds>, responses((status = 200, description = "How many", body = HoldsReleased)),
)]
pub async fn release_holds(app: State, caller: Caller, ids: Ids, body: Body) -> Handled {
    let (ReleaseHolds { item, reason }, _permit) = admit(&app, &caller, body).await?;
    let snapshot = app.node.activity(ids.activity()?).await?.latest();
    if let Some(item) = item.as_ref().filter(|&item| !snapshot.rules.terms.items.contains_key(item)) {
        return Err(Invalid::new("item", format_args!("this activity has no item {item}")).into());
    }
    let (holds, why) = (item.map_or(Holds::All, Holds::WithItem), Why { by: caller.name, reason });
    ok(&HoldsReleased { released: app.node.release_holds(ids.activity()?, holds, why).await? })
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Blocks {
    buyers: Vec<BuyerId>,
    reason: Option<Text>,
    /// When blocking: whether to release these buyers' holds too. Default: false.
    release_holds: Option<bool>,
}

#[derive(Serialize, ToSchema)]
struct BlocksChanged {
    /// How many of the buyers were not as asked before.
    changed: usize,
    /// How many holds were released.
    released: usize,
    /// How many buyers are blocked now.
    blocked: usize,
}

/// Keeps buyers from reserving. For an admin.
#[utoipa::path(
    post, path = "/v1/activities/{activity}/blocks", tag = "changes", security(("bearer" = [])), request_body = Blocks,
    responses((status = 200, description = "Blocked", body = BlocksChanged)),
)]
pub async fn block_buyers(app: State, caller: Caller, ids: Ids, body: Body) -> Handled {
    let (Blocks { buyers, reason, release_holds }, _permit) = admit(&app, &caller, body).await?;
    let (activity, why) = (ids.activity()?, Why { by: caller.name, reason });
    let holds = (release_holds == Some(true)).then(|| Holds::OfBuyers(buyers.iter().cloned().collect()));
    let (changed, snapshot) = app.node.change(activity, Change::Block(buyers), why.clone()).await?;
    let released = match holds {
        Some(holds) => app.node.release_holds(activity, holds, why).await?,
        None => 0,
    };
    ok(&BlocksChanged { changed, released, blocked: snapshot.rules.blocked.len() })
}

/// Lets blocked buyers reserve again. For an admin.
#[utoipa::path(
    post, path = "/v1/activities/{activity}/unblocks", tag = "changes", security(("bearer" = [])),
    request_body = Blocks, responses((status = 200, description = "Unblocked", body = BlocksChanged)),
)]
pub async fn unblock_buyers(app: State, caller: Caller, ids: Ids, body: Body) -> Handled {
    let (Blocks { buyers, reason, release_holds }, _permit) = admit(&app, &caller, body).await?;
    if release_holds == Some(true) {
        return Err(Invalid::new("release_holds", "is for blocking only").into());
    }
    let why = Why { by: caller.name, reason };
    let (changed, snapshot) = app.node.change(ids.activity()?, Change::Unblock(buyers), why).await?;
    ok(&BlocksChanged { changed, released: 0, blocked: snapshot.rules.blocked.len() })
}
