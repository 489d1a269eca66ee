//! Checking an activity against its log, rebuilding from it, and purging it.

use crate::admission::permits::Lane;
use crate::api::log::{Purged, Rebuilt};
use crate::http::State;
use crate::http::auth::{Caller, Role};
use crate::http::extract::Ids;
use crate::http::reply::{Handled, ok};

/// Checks the log, and the actors, the mirror and the projections against it. For any key.
#[utoipa::path(
    get, path = "/v1/activities/{activity}/audit", tag = "auditing", security(("bearer" = [])),
    responses((status = 200, description = "`ok`, `seq`, `hash`, `compared` and `findings`", body = Object)),
)]
pub async fn audit_activity(app: State, caller: Caller, ids: Ids) -> Handled {
    caller.require(Role::KEYS)?;
    let _permit = app.server.permits.take(Lane::Chore)?;
    ok(&app.node.maintenance.audit(ids.activity()?).await?)
}

/// Makes the projections and the mirror anew from the log, while the sale runs. For an admin.
#[utoipa::path(
    post, path = "/v1/activities/{activity}/rebuild", tag = "auditing", security(("bearer" = [])),
    responses((status = 200, description = "Rebuilt", body = Rebuilt)),
)]
pub async fn rebuild_activity(app: State, caller: Caller, ids: Ids) -> Handled {
    caller.require(Role::ADMIN)?;
    let _permit = app.server.permits.take(Lane::Chore)?;
    ok(&Rebuilt { id: ids.activity()?.to_string(), seq: app.node.maintenance.rebuild(ids.activity()?).await? })
}

/// Deletes the events and orders of a closed activity with no holds, for good. For an admin.
#[utoipa::path(
    delete, path = "/v1/activities/{activity}", tag = "activities", security(("bearer" = [])),
    responses((status = 200, description = "Purged, now or before: all that is kept", body = Purged)),
)]
pub async fn purge_activity(app: State, caller: Caller, ids: Ids) -> Handled {
    caller.require(Role::ADMIN)?;
    let _permit = app.server.permits.take(Lane::Chore)?;
    let head = app.node.maintenance.purge(ids.activity()?).await?;
    tracing::info!(activity = %head.stream.activity, by = %caller.name, seq = head.seq, "purged");
    ok(&Purged { id: head.stream.activity.to_string(), seq: head.seq, hash: hex::encode(head.hash) })
}
