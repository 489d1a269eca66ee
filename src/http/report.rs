//! A sale in figures, as of the head of its log.

use super::State;
use super::auth::{Caller, Role};
use super::extract::Ids;
use super::permits::Lane;
use super::reply::{Handled, ok};
use crate::projections::Report;

/// Revenue, conversion, time to sell out, and figures per item and per second. For any key.
#[utoipa::path(
    get, path = "/v1/activities/{activity}/report", tag = "reading", security(("bearer" = [])),
    responses((status = 200, description = "The figures, all true at `seq`", body = Report)),
)]
pub async fn get_report(app: State, caller: Caller, ids: Ids) -> Handled {
    caller.require(Role::KEYS)?;
    let _permit = app.door.permits.take(Lane::Transfer)?;
    let head = app.node.head(ids.activity()?).await?;
    ok(&app.node.projections.report(head).await?)
}
