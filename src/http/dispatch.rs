//! The first stop of every request. The routes that a crowd calls are matched here by hand, which spares them the
//! router's allocations; the router knows them too, for other spellings of their paths.

use std::net::IpAddr;
use std::sync::{Arc, LazyLock};

use axum::Router;
use axum::body::Body;
use axum::http::header::CONNECTION;
use axum::http::request::Parts;
use axum::http::{HeaderValue, Method, Request, StatusCode};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use prometheus_client::metrics::counter::Counter;

use super::App;
use super::auth::Role;
use super::extract::{BUYER_BODY, Ids};
use super::forward::Forward;
use super::problem::{Code, Problem, REFUSALS};
use super::routes::reservations::reserve;
use super::routes::reservations::reserve::Goal;
use super::routes::router;
use super::routes::{health, pages};
use super::server::connection_limit::OVERFLOW_TIMEOUT;
use super::server::cors::Cors;
use super::server::trace::{self, Trace};
use crate::cluster::peers::{PEER_ROUTES, SIGNATURE};
use crate::cluster::traffic::Stopwatch;
use crate::domain::ActivityId;
use crate::events::now;
use crate::metrics::METRICS;

pub struct Dispatcher {
    app: Arc<App>,
    router: TowerToHyperService<Router>,
    reserved: Counter,
    ok: Counter,
}

impl Dispatcher {
    pub fn new(app: Arc<App>) -> Self {
        // A series that starts at zero lets an alert see its first rise.
        LazyLock::force(&REFUSALS);
        let router = TowerToHyperService::new(router(app.clone()));
        Self { router, app, reserved: METRICS.outcome("reserved"), ok: METRICS.outcome("ok") }
    }

    pub async fn answer(&self, request: Request<Incoming>, peer: IpAddr, is_overflow: bool) -> Response {
        let cors = Cors::judge(&self.app.server.settings.cors_origins, &request);
        let trace = Trace::new(request.headers());
        let answer = async {
            if let Some(preflight) = cors.as_ref().and_then(Cors::preflight) {
                return preflight.into_response();
            }
            let mut request = request.map(Body::new);
            // Nothing may read the caller before this, since a signed request is believed about its caller.
            if request.headers().contains_key(SIGNATURE) {
                request = match Box::pin(self.app.verify_signature(request)).await {
                    Ok(request) => request,
                    Err(problem) => return problem.into_response(),
                };
            }
            if is_overflow {
                request = match Box::pin(self.admit_from_overflow(request)).await {
                    Ok(request) => request,
                    Err(full) => return full.into_response(),
                };
            }
            self.route(request, peer).await
        };
        let mut response = trace.follow(answer).await;
        if let Some(cors) = cors {
            cors.mark(response.headers_mut());
        }
        if self.app.node.membership.is_leaving() {
            // A client that goes of its own accord cannot send a request just as the connection is closed.
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
        response
    }

    async fn route(&self, request: Request<Body>, peer: IpAddr) -> Response {
        let (head, body) = request.into_parts();
        if head.method == Method::GET && head.uri.path() == "/healthz" {
            return health::check_health().await;
        }
        let mut response = self.handle(&head, body, peer).await;
        let Some(forward) = response.extensions_mut().remove::<Forward>() else { return response };
        let try_here = |head: Parts, body: Bytes| async move { self.handle(&head, body.into(), peer).await };
        Box::pin(async {
            let watch = self.watch(&head);
            let relayed = self.app.forward_to_owner(head, trace::take_body(), forward, try_here).await;
            relayed.inspect_err(|problem| count_problem(watch, problem)).into_response()
        })
        .await
    }

    async fn handle(&self, head: &Parts, body: Body, peer: IpAddr) -> Response {
        let path = head.uri.path();
        if let Some((activity, goal)) = purchase(head) {
            let watch = self.app.node.traffic.watch_of(&activity);
            let response = reserve::reserve(&self.app, Ids::of(activity), peer, &head.headers, body, goal).await;
            if let Some(watch) = watch
                && let Some(outcome) = goal.outcome(&response)
            {
                watch.count(outcome);
            }
            let response = response.into_response();
            self.count(response.status(), goal == Goal::Hold);
            return response;
        }
        // Boxed, so that the crowd's futures stay small.
        Box::pin(async {
            let mut request = Request::from_parts(head.clone(), body);
            request.extensions_mut().insert(peer);
            let response = self.router.call(request).await.into_response();
            self.count(response.status(), false);
            tracing::debug!(method = %head.method, path, status = response.status().as_u16(), "answered");
            response
        })
        .await
    }

    /// Problems count themselves.
    fn count(&self, status: StatusCode, is_reservation: bool) {
        if status.as_u16() < 400 {
            if is_reservation && status == StatusCode::CREATED { &self.reserved } else { &self.ok }.inc();
        }
    }

    fn watch(&self, head: &Parts) -> Option<Stopwatch> {
        self.app.node.traffic.watch_of(&purchase(head)?.0)
    }

    async fn admit_from_overflow(&self, request: Request<Body>) -> Result<Request<Body>, Problem> {
        let (head, body) = request.into_parts();
        let (watch, full) = (self.watch(&head), Problem::new(Code::Overloaded, "the node is full; nothing was done"));
        self.triage(head, body).await.ok_or(full).inspect_err(|full| count_problem(watch, full))
    }

    /// Gives back a request from the overflow if it must get through: a health check, the console, a release, or a
    /// key's call other than a purchase. A path alone earns no more than a constant reply, since anyone can type one.
    async fn triage(&self, head: Parts, body: Body) -> Option<Request<Body>> {
        let path = head.uri.path();
        let posts_to = |end| head.method == Method::POST && path.ends_with(end);
        let role = match posts_to("/reservations") || posts_to("/entries") {
            true => None,
            false => {
                let caller = self.app.server.credentials.identify(&head.headers, now());
                tokio::time::timeout(OVERFLOW_TIMEOUT, caller).await.ok()?.ok().map(|caller| caller.role)
            }
        };
        let is_between_nodes = path.starts_with(PEER_ROUTES) && self.app.node.peers.is_from_a_node(&head.headers);
        if is_between_nodes || role.is_some_and(|role| Role::KEYS.contains(&role)) {
            return Some(Request::from_parts(head, body));
        }
        let is_urgent = matches!(path, "/healthz" | "/readyz")
            || pages::is_of_the_console(path)
            || (role.is_some() && posts_to("/release"));
        // Read even for a refusal: closing a socket with unread bytes resets it, and the reply may be lost.
        let body = tokio::time::timeout(OVERFLOW_TIMEOUT, Limited::new(body, BUYER_BODY).collect()).await.ok()?.ok()?;
        is_urgent.then(|| Request::from_parts(head, body.to_bytes().into()))
    }
}

/// What a call to reserve or to enter is for.
fn purchase(head: &Parts) -> Option<(ActivityId, Goal)> {
    let (activity, route) = head.uri.path().strip_prefix("/v1/activities/")?.split_once('/')?;
    let goal = match route {
        "reservations" if head.method == Method::POST => Goal::Hold,
        "entries" if head.method == Method::POST => Goal::Entry,
        _ => return None,
    };
    Some((activity.parse().ok()?, goal))
}

/// For a purchase that is turned away before any handler decides it.
fn count_problem(watch: Option<Stopwatch>, problem: &Problem) {
    if let Some((watch, outcome)) = watch.zip(problem.outcome()) {
        watch.count(outcome);
    }
}
