//! The HTTP server. It authenticates callers, parses requests, calls the use cases and renders their results.
//! Handlers hold no SQL and no rules of the sale.

mod auth;
mod dispatch;
mod extract;
mod forward;
mod openapi;
mod paging;
mod problem;
mod reply;
mod routes;
mod server;
mod transfer;

use std::sync::Arc;

pub use routes::storefront::Storefront;
pub use server::listen;
pub use server::settings::Settings;
pub use server::trace::request_id;

use crate::admission::{limits, permits};
use crate::node::Node;

/// What serving needs besides a node. It is made first, so that a bad setting is reported before anything starts.
pub struct HttpServer {
    settings: Settings,
    credentials: auth::Credentials,
    limits: limits::Limits,
    permits: permits::Permits,
}

impl HttpServer {
    pub fn new(settings: &Settings) -> anyhow::Result<Self> {
        Ok(Self {
            credentials: auth::Credentials::new(settings)?,
            limits: limits::Limits::new(&settings.limits),
            permits: permits::Permits::new(settings.max_in_flight),
            settings: settings.clone(),
        })
    }
}

/// What every handler is given.
struct App {
    server: HttpServer,
    node: Arc<Node>,
    shutdown: tokio_util::sync::CancellationToken,
}

type State = axum::extract::State<Arc<App>>;
