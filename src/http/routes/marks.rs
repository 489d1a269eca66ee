//! Tells another node how far this one knows an activity's log to have got.

use axum::http::HeaderMap;

use crate::http::State;
use crate::http::extract::Ids;
use crate::http::reply::{Handled, ok};

/// For other nodes alone, so it is not in the OpenAPI document.
pub async fn get_marks(app: State, ids: Ids, headers: HeaderMap) -> Handled {
    app.require_a_node(&headers)?;
    ok(&app.node.high_water_marks.report_to_peer(ids.activity()?).await)
}
