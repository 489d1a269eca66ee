//! Dispatches every request. The dispatcher classifies the route once, and keeps the body in case the request must be
//! forwarded. Purchases and the health check are matched by hand, which avoids the router's allocations.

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

use super::extract::{self, BodyCopy};
use super::forward::Local;
use super::problem::REFUSALS;
use super::routes::reservations::reserve;
use super::routes::{health, pages, router};
use super::server::connection_limit::OVERFLOW_TIMEOUT;
use super::server::cors::Cors;
use super::server::trace::Trace;
use super::{App, BUYER_BODY, Code, Problem, Role};
use crate::cluster::peers::{PEER_ROUTES, SIGNATURE};
use crate::cluster::traffic::Stopwatch;
use crate::db::now;
use crate::domain::ActivityId;
use crate::metrics::METRICS;
use crate::service::Outcome;
use crate::service::reserve::Goal;

enum Route {
    Health,
    /// A call to reserve or to enter the queue.
    Purchase(ActivityId, Goal),
    /// It looks like a purchase, but its path is escaped or malformed, so the router must decode it.
    RoutedPurchase,
    Other,
}

impl Route {
    fn classify(method: &Method, path: &str) -> Self {
        let (prefix, goal) = match (method, path.rsplit_once('/')) {
            (&Method::GET, Some(("", "healthz"))) => return Self::Health,
            (&Method::POST, Some((prefix, "reservations"))) => (prefix, Goal::Hold),
            (&Method::POST, Some((prefix, "entries"))) => (prefix, Goal::Entry),
            _ => return Self::Other,
        };
        let activity = prefix.strip_prefix("/v1/activities/").and_then(|id| id.parse().ok());
        activity.map_or(Self::RoutedPurchase, |activity| Self::Purchase(activity, goal))
    }

    fn is_purchase(&self) -> bool {
        matches!(self, Self::Purchase(..) | Self::RoutedPurchase)
    }
}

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
            let route = Route::classify(request.method(), request.uri().path());
            let mut request = request.map(Body::new);
            // Nothing may read the caller before this, since a signed request is believed about its caller.
            if request.headers().contains_key(SIGNATURE) {
                request = match Box::pin(self.app.verify_signature(request)).await {
                    Ok(request) => request,
                    Err(problem) => return problem.into_response(),
                };
            }
            if is_overflow {
                request = match Box::pin(self.admit_from_overflow(&route, request)).await {
                    Ok(request) => request,
                    Err(full) => return full.into_response(),
                };
            }
            self.route(&route, request, peer).await
        };
        let mut response = trace.follow(answer).await;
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

    async fn route(&self, route: &Route, request: Request<Body>, peer: IpAddr) -> Response {
        let (head, body) = request.into_parts();
        let (forward, body) = match self.handle(route, &head, body, peer).await {
            Local::Answered(response) => return response,
            Local::Forward(forward, body) => (forward, body),
        };
        let try_here = |head: Parts, body: Bytes| async move { self.handle(route, &head, body.into(), peer).await };
        Box::pin(async {
            let watch = self.watch(route);
            let answer = self.app.forward_to_owner(head, body, forward, route.is_purchase(), try_here).await;
            answer.inspect_err(|problem| count_traffic(watch, problem.outcome())).into_response()
        })
        .await
    }

    async fn handle(&self, route: &Route, head: &Parts, stream: Body, peer: IpAddr) -> Local {
        let (activity, goal) = match *route {
            Route::Purchase(ref activity, goal) => (activity, goal),
            Route::Health => return Local::Answered(health::check_health().await),
            // Boxed, so that the router's future does not enlarge that of every purchase.
            _ => return Box::pin(self.call_router(head, stream, peer)).await,
        };
        let watch = self.watch(route);
        let copy = BodyCopy::new();
        let body = extract::Body { stream, copy: &copy };
        let answer = match reserve::reserve(&self.app, Some(activity), peer, &head.headers, body, goal).await {
            Ok(Outcome::Forward(forward)) => return Local::Forward(forward, copy.into_inner().unwrap_or_default()),
            Ok(Outcome::Handled(response)) => Ok(response),
            Err(problem) => Err(problem),
        };
        let outcome = match &answer {
            Ok(response) if response.status() != StatusCode::CREATED => "repeated",
            Ok(_) if goal == Goal::Hold => "reserved",
            Ok(_) => "entered",
            Err(problem) => problem.outcome(),
        };
        count_traffic(watch, outcome);
        let response = answer.into_response();
        self.count(response.status(), goal == Goal::Hold);
        Local::Answered(response)
    }

    async fn call_router(&self, head: &Parts, body: Body, peer: IpAddr) -> Local {
        let copy = Arc::new(BodyCopy::new());
        let mut request = Request::from_parts(head.clone(), body);
        request.extensions_mut().insert(peer);
        request.extensions_mut().insert(copy.clone());
        let mut response = self.router.call(request).await.into_response();
        if let Some(forward) = response.extensions_mut().remove() {
            return Local::Forward(forward, copy.get().cloned().unwrap_or_default());
        }
        self.count(response.status(), false);
        tracing::debug!(method = %head.method, path = head.uri.path(), status = response.status().as_u16(), "answered");
        Local::Answered(response)
    }

    /// Counts a successful reply. A `Problem` is counted when it becomes a response.
    fn count(&self, status: StatusCode, is_reservation: bool) {
        if status.as_u16() < 400 {
            if is_reservation && status == StatusCode::CREATED { &self.reserved } else { &self.ok }.inc();
        }
    }

    fn watch(&self, route: &Route) -> Option<Stopwatch> {
        let Route::Purchase(activity, _) = route else { return None };
        self.app.node.traffic.watch_of(activity)
    }

    async fn admit_from_overflow(&self, route: &Route, request: Request<Body>) -> Result<Request<Body>, Problem> {
        let (head, body) = request.into_parts();
        let watch = self.watch(route);
        let full = Problem::new(Code::Overloaded, "the node has too many connections; nothing was done");
        self.triage(route, head, body).await.ok_or(full).inspect_err(|full| count_traffic(watch, full.outcome()))
    }

    /// Returns a request from the overflow pool only if it must get through: a health check, the console, a release, or
    /// a key's call other than a purchase. Anyone can send any path, so a request with no credential is admitted only
    /// where the reply costs almost nothing.
    async fn triage(&self, route: &Route, head: Parts, body: Body) -> Option<Request<Body>> {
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
            return Some(Request::from_parts(head, body));
        }
        let is_urgent = matches!(path, "/healthz" | "/readyz")
            || pages::is_of_the_console(path)
            || (role.is_some() && head.method == Method::POST && path.ends_with("/release"));
        // The body is read even for a refusal, because closing a socket with unread bytes resets it and may lose the
        // reply.
        let body = tokio::time::timeout(OVERFLOW_TIMEOUT, Limited::new(body, BUYER_BODY).collect()).await.ok()?.ok()?;
        is_urgent.then(|| Request::from_parts(head, body.to_bytes().into()))
    }
}

/// Counts a purchase in its activity's traffic, if someone is watching that.
fn count_traffic(watch: Option<Stopwatch>, outcome: &str) {
    if let Some(watch) = watch {
        watch.count(outcome);
    }
}
