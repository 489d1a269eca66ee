//! Tells another node how far this one knows an activity's log to have got.

use axum::http::HeaderMap;

use super::State;
use super::extract::Ids;
use super::reply::{Handled, ok};

/// For other nodes alone, so it is not in the OpenAPI document.
pub async fn get_marks(app: State, ids: Ids, headers: HeaderMap) -> Handled {
    app.require_a_node(&headers)?;
    ok(&app.node.recollection.testify(ids.activity()?).await)
}
