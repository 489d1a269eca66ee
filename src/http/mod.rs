//! The door: it authenticates, limits, and refuses what the view can refuse, before anything reaches an actor.
//! Handlers stand beside their wire types, and hold no SQL and no rules.

mod activities;
mod audits;
mod auth;
mod buckets;
mod challenges;
mod changes;
mod claims;
mod client_address;
mod cors;
mod draft;
mod draw;
mod entries;
mod events;
mod export;
mod extract;
mod follow;
mod front;
mod health;
mod history;
mod jwks;
mod limits;
mod marks;
mod openapi;
mod order_csv;
mod orders;
mod pages;
mod paging;
mod permits;
mod problem;
mod relay;
mod reply;
mod report;
mod reservation_body;
mod reservations;
mod reserve;
mod room;
mod router;
mod server;
mod settings;
mod shared_buckets;
mod socket;
mod storefront;
mod tokens;
mod trace;
mod traffic;
mod transfer;
mod unsent;
mod visitor;
mod webhooks;

use std::sync::Arc;

pub use server::listen;
pub use settings::Settings;
pub use storefront::Storefront;
pub use trace::request_id;

use crate::node::Node;

/// What the door needs besides a node. It is made first, so that a bad setting is reported before anything starts.
pub struct Door {
    settings: Settings,
    credentials: auth::Credentials,
    limits: limits::Limits,
    permits: permits::Permits,
}

impl Door {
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
    door: Door,
    node: Arc<Node>,
    shutdown: tokio_util::sync::CancellationToken,
}

type State = axum::extract::State<Arc<App>>;
