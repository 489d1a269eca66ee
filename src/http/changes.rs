//! An admin's changes to a running activity. Each is one event, with who and why.

use axum::body::Body;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use super::activities::ActivityStatus;
use super::auth::{Caller, Role};
use super::draft::ActivitySettings;
use super::extract::{ADMIN_BODY, Ids, from_value};
use super::permits::Lane;
use super::problem::Problem;
use super::reply::{Handled, ok};
use super::{App, State};
use crate::domain::{BuyerId, Change, Holds, Refusal, Text, Why};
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
        let edit = ActivitySettings::edit(activity, &snapshot, &patch, now())?;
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
        return Err(crate::domain::Invalid::new("release_holds", "is for blocking only").into());
    }
    let why = Why { by: caller.name, reason };
    let (changed, snapshot) = app.node.change(ids.activity()?, Change::Unblock(buyers), why).await?;
    ok(&BlocksChanged { changed, released: 0, blocked: snapshot.rules.blocked.len() })
}
