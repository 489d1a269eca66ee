//! The door: it authenticates, limits, and refuses what the view can refuse, before anything reaches an actor.
//! Handlers stand beside their wire types, and hold no SQL and no rules.

mod auth;
mod buckets;
mod dispatch;
mod extract;
mod forward;
mod limits;
mod openapi;
mod paging;
mod permits;
mod problem;
mod reply;
mod routes;
mod server;
mod shared_buckets;
mod transfer;

use std::sync::Arc;

pub use routes::storefront::Storefront;
pub use server::listen;
pub use server::settings::Settings;
pub use server::trace::request_id;

use crate::node::Node;

/// What the door needs besides a node. It is made first, so that a bad setting is reported before anything starts.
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
