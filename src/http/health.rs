//! What load balancers and orchestrators ask.

use axum::http::StatusCode;
use axum::response::Response;

use super::State;
use super::reply::{Handled, typed};

/// Whether the process is serving. The reply is a constant.
#[utoipa::path(get, path = "/healthz", tag = "node", responses((status = 200, description = "It is", body = Object)))]
pub async fn check_health() -> Response {
    typed(StatusCode::OK, "application/json", r#"{"status":"ok"}"#)
}

/// Whether the node can commit: 503 while Postgres is away. Redis does not count.
#[utoipa::path(get, path = "/readyz", tag = "node", responses((status = 200, description = "It can", body = Object)))]
pub async fn check_readiness(app: State) -> Handled {
    app.node.check_ready()?;
    Ok(check_health().await)
}
