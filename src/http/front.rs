//! The first stop of every request. The two routes that a crowd calls are matched here by hand, which spares them the
//! router's allocations; the router knows them too, for other spellings of their paths.

use std::net::IpAddr;
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::http::{Method, Request};
use axum::response::{IntoResponse, Response};
use hyper::body::Incoming;
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;

use super::extract::Ids;
use super::router::router;
use super::{App, health, reserve};

pub struct Front {
    app: Arc<App>,
    router: TowerToHyperService<Router>,
}

impl Front {
    pub fn new(app: Arc<App>) -> Self {
        Self { router: TowerToHyperService::new(router(app.clone())), app }
    }

    pub async fn answer(&self, mut request: Request<Incoming>, peer: IpAddr) -> Response {
        let path = request.uri().path();
        if request.method() == Method::POST
            && let Some(activity) = path.strip_prefix("/v1/activities/").and_then(|it| it.strip_suffix("/reservations"))
            && let Ok(activity) = activity.parse()
        {
            return reserve::reserve(&self.app, Ids::of(activity), peer, request.map(Body::new)).await.into_response();
        }
        if request.method() == Method::GET && path == "/healthz" {
            return health::check_health().await;
        }
        request.extensions_mut().insert(peer);
        // Boxed, so that the crowd's futures stay small.
        Box::pin(self.router.call(request)).await.into_response()
    }
}
