//! The routes that only other nodes may call. Each needs a node's signature, and none is in the OpenAPI document.

use axum::http::HeaderMap;

use crate::http::auth::unauthenticated;
use crate::http::extract::ADMIN_BODY;
use crate::http::{App, Body, Handled, Ids, Problem, State, ok};

fn require_a_node(app: &App, headers: &HeaderMap) -> Result<(), Problem> {
    if app.node.peers.is_from_a_node(headers) { Ok(()) } else { Err(unauthenticated("this route is for other nodes")) }
}

/// Prechecks a batch of purchases for a node that does not own their activity.
pub async fn screen_batch(app: State, headers: HeaderMap, body: Body) -> Handled {
    require_a_node(&app, &headers)?;
    ok(&app.node.ownership.screen_batch(&app.server.json(body, ADMIN_BODY).await?).await?)
}

/// Reports the traffic that this node alone has counted for an activity.
pub async fn get_traffic(app: State, ids: Ids, headers: HeaderMap) -> Handled {
    require_a_node(&app, &headers)?;
    ok(&app.node.traffic.look(ids.activity()?))
}

/// Reports this node's high-water marks for an activity's log.
pub async fn get_marks(app: State, ids: Ids, headers: HeaderMap) -> Handled {
    require_a_node(&app, &headers)?;
    ok(&app.node.high_water_marks.report_to_peer(ids.activity()?).await)
}
