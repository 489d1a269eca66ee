//! Dispatches every request. The dispatcher classifies the route once, and keeps the body in case the request must be
//! forwarded. Purchases, payments and the health check are matched by hand, which avoids the router's allocations.

use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::http::header::CONNECTION;
use axum::http::request::Parts;
use axum::http::{HeaderValue, Method, Request};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use uuid::Uuid;

use super::extract::{self, BodyCopy};
use super::forward::Local;
use super::problem::OK;
use super::purchases::Tally;
use super::routes::reservations::{confirm, reserve};
use super::routes::{health, pages, router};
use super::server::connection_limit::OVERFLOW_TIMEOUT;
use super::server::cors::Cors;
use super::server::trace;
use super::{App, BUYER_BODY, Code, Handled, Ids, Problem, Role};
use crate::cluster::peers::{PEER_ROUTES, SIGNATURE};
use crate::db::now;
use crate::domain::ActivityId;
use crate::service::reserve::Goal;

enum Route {
    Health,
    /// A call to reserve or to enter the queue.
    Purchase(ActivityId, Goal),
    /// A batch, or a purchase whose path is escaped or malformed, so that the router must decode it.
    RoutedPurchase,
    Confirm(ActivityId, Uuid),
    Other,
}

impl Route {
    fn classify(method: &Method, path: &str) -> Self {
        let activity = |prefix: &str| prefix.strip_prefix("/v1/activities/")?.parse().ok();
        let purchase = |prefix, goal| activity(prefix).map_or(Self::RoutedPurchase, |id| Self::Purchase(id, goal));
        let payment = |prefix: &str| {
            let (prefix, reservation) = prefix.rsplit_once('/')?;
            Some(Self::Confirm(activity(prefix.strip_suffix("/reservations")?)?, reservation.parse().ok()?))
        };
        match (method, path.rsplit_once('/')) {
            (&Method::GET, Some(("", "healthz"))) => Self::Health,
            (&Method::POST, Some((prefix, "reservations"))) => purchase(prefix, Goal::Hold),
            (&Method::POST, Some((prefix, "entries"))) => purchase(prefix, Goal::Entry),
            (&Method::POST, Some((_, "batch"))) => Self::RoutedPurchase,
            (&Method::POST, Some((prefix, "confirm"))) => payment(prefix).unwrap_or(Self::Other),
            _ => Self::Other,
        }
    }

    fn is_purchase(&self) -> bool {
        matches!(self, Self::Purchase(..) | Self::RoutedPurchase)
    }
}

pub struct Dispatcher {
    app: Arc<App>,
    router: TowerToHyperService<Router>,
}

impl Dispatcher {
    pub fn new(app: Arc<App>) -> Self {
        Tally::start_series();
        Self { router: TowerToHyperService::new(router(app.clone())), app }
    }

    /// hyper copies this future for every request, so it is kept small: all but the busiest routes are boxed.
    pub async fn answer(&self, request: Request<Incoming>, peer: IpAddr, is_overflow: bool) -> Response {
        let cors = Cors::judge(&self.app.server.settings.cors_origins, &request);
        let id = trace::id_for(request.headers());
        let route = Route::classify(request.method(), request.uri().path());
        let is_ordinary = !is_overflow && !request.headers().contains_key(SIGNATURE);
        let mut response = match &route {
            Route::Purchase(activity, goal) if is_ordinary => {
                let (Parts { headers, .. }, body) = request.into_parts();
                let answer = reserve::reserve(&self.app, Some(activity), peer, &headers, body, *goal);
                let (rendered, id) = trace::follow(id, pin!(answer)).await;
                trace::mark(rendered.into_response_reusing(headers), id)
            }
            Route::Health if is_ordinary => trace::mark(health::check_health().await, id),
            _ => {
                let preflight = cors.as_ref().and_then(Cors::preflight);
                let mut answer = Box::pin(self.answer_slowly(&route, request, peer, is_overflow, preflight));
                let (response, id) = trace::follow(id, answer.as_mut()).await;
                trace::mark(response.into_response(), id)
            }
        };
        if let Some(cors) = cors {
            cors.mark(response.headers_mut());
        }
        if self.app.node.membership.is_leaving() {
            // Ask the client to close the connection. If the node closed it instead, that could race with a new
            // request.
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        response
    }

    async fn answer_slowly(
        &self,
        route: &Route,
        request: Request<Incoming>,
        peer: IpAddr,
        is_overflow: bool,
        preflight: Option<Handled>,
    ) -> Handled {
        if let Some(preflight) = preflight {
            return preflight;
        }
        let mut request = request.map(Body::new);
        // Nothing may read the caller before this, since a signed request is believed about its caller.
        if request.headers().contains_key(SIGNATURE) {
            request = Box::pin(self.app.verify_signature(request)).await?;
        }
        let (head, mut body) = request.into_parts();
        if is_overflow {
            let tally = Tally::start(&self.app, if let Route::Purchase(id, _) = route { Some(id) } else { None });
            let Some(admitted) = Box::pin(self.triage(route, &head, body)).await else {
                let full = Problem::new(Code::Overloaded, "the node has too many connections; nothing was done");
                return Ok(tally.problem(full).into_response());
            };
            body = admitted;
        }
        match self.handle(route, &head, body, peer).await {
            Local::Answered(response) => Ok(response),
            Local::Forward(forward, body) => {
                let try_here =
                    |head: Parts, body: Bytes| async move { self.handle(route, &head, body.into(), peer).await };
                Box::pin(self.app.forward_to_owner(head, body, forward, try_here)).await
            }
        }
    }

    async fn handle(&self, route: &Route, head: &Parts, stream: Body, peer: IpAddr) -> Local {
        let copy = Arc::new(BodyCopy::new());
        let mut response = if let Route::Confirm(activity, reservation) = route {
            let ids = Ids::new(activity.clone(), *reservation);
            let body = extract::Body { stream, copy: copy.clone() };
            match self.app.server.credentials.identify(&head.headers, now()).await {
                Ok(caller) => confirm(&self.app, caller, ids, body).await.into_response(),
                Err(problem) => problem.into_response(),
            }
        } else {
            let mut request = Request::from_parts(head.clone(), stream);
            request.extensions_mut().insert(peer);
            request.extensions_mut().insert(copy.clone());
            Box::pin(self.router.call(request)).await.into_response()
        };
        if let Some(forward) = response.extensions_mut().remove() {
            return Local::Forward(forward, copy.get().cloned().unwrap_or_default());
        }
        // A problem is counted when it becomes a response, and a purchase when it is decided.
        if response.status().as_u16() < 400 && !route.is_purchase() {
            OK.inc();
        }
        // What follows `/codes/` in a path is a secret.
        let path = || head.uri.path().split_inclusive("/codes/").next();
        tracing::debug!(method = %head.method, path = path(), status = response.status().as_u16(), "answered");
        Local::Answered(response)
    }

    /// Returns the body of a request from the overflow pool only if it must get through: a health check, the console, a release, or
    /// a key's call other than a purchase. Anyone can send any path, so a request with no credential is admitted only
    /// where the reply costs almost nothing.
    async fn triage(&self, route: &Route, head: &Parts, body: Body) -> Option<Body> {
        let path = head.uri.path();
        let role = match route.is_purchase() {
            true => None,
            false => {
                let caller = self.app.server.credentials.identify(&head.headers, now());
                tokio::time::timeout(OVERFLOW_TIMEOUT, caller).await.ok()?.ok().map(|caller| caller.role)
            }
        };
        let is_between_nodes = path.starts_with(PEER_ROUTES) && self.app.node.peers.is_from_a_node(&head.headers);
        if is_between_nodes || role.is_some_and(|role| Role::KEYS.contains(&role)) {
            return Some(body);
        }
        let is_urgent = matches!(path, "/healthz" | "/readyz")
            || pages::is_of_the_console(path)
            || (role.is_some() && head.method == Method::POST && path.ends_with("/release"));
        // The body is read even for a refusal, because closing a socket with unread bytes resets it and may lose the
        // reply.
        let body = tokio::time::timeout(OVERFLOW_TIMEOUT, Limited::new(body, BUYER_BODY).collect()).await.ok()?.ok()?;
        is_urgent.then(|| body.to_bytes().into())
    }
}
