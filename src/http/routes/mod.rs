//! Every route.

pub mod activities;
pub mod draw;
pub mod entries;
pub mod health;
pub mod log;
pub mod marks;
pub mod orders;
pub mod pages;
pub mod report;
pub mod reservations;
pub mod storefront;
pub mod traffic;
pub mod webhooks;

use std::sync::Arc;

use axum::Router;
use axum::response::Redirect;
use axum::routing::{get, post};

use self::activities::changes;
use self::log::{audits, events, export, history};
use self::reservations::reserve;
use super::problem::{Code, Problem};
use super::{App, auth, openapi};
use crate::cluster::traffic::TRAFFIC_PATH;

pub fn router(app: Arc<App>) -> Router {
    let activity = |rest: &str| format!("/v1/activities/{{activity}}{rest}");
    let reservation = |rest: &str| activity(&format!("/reservations/{{reservation}}{rest}"));
    Router::new()
        .route("/v1/activities", get(activities::list_activities).post(activities::create_activity))
        .route(&activity(""), get(activities::get_status).patch(changes::edit_activity).delete(audits::purge_activity))
        .route(&activity("/readiness"), get(activities::get_readiness))
        .route(&activity("/pause"), post(changes::pause_activity))
        .route(&activity("/resume"), post(changes::resume_activity))
        .route(&activity("/close"), post(changes::close_activity))
        .route(&activity("/stock-adjustments"), post(changes::adjust_stock))
        .route(&activity("/release-holds"), post(changes::release_holds))
        .route(&activity("/blocks"), post(changes::block_buyers))
        .route(&activity("/unblocks"), post(changes::unblock_buyers))
        .route(&activity("/challenge"), get(super::auth::challenges::get_challenge))
        .route(&activity("/audit"), get(audits::audit_activity))
        .route(&activity("/rebuild"), post(audits::rebuild_activity))
        .route(&activity("/settings"), get(activities::get_settings))
        .route(&activity("/events"), get(events::list_events))
        .route(&activity("/replay"), get(history::replay_activity))
        .route(&activity("/timeline"), get(history::get_timeline))
        .route(&activity("/reservations"), get(reservations::list_reservations).post(reserve::create_reservation))
        .route(&reservation(""), get(reservations::get_reservation))
        .route(&reservation("/confirm"), post(reservations::confirm_reservation))
        .route(&reservation("/release"), post(reservations::release_reservation))
        .route(&reservation("/extend"), post(reservations::extend_reservation))
        .route(&reservation("/refund"), post(reservations::refund_reservation))
        .route(&activity("/entries"), get(entries::list_entries).post(entries::create_entry))
        .route(&activity("/entries/{entry}"), get(entries::get_entry).delete(entries::withdraw_entry))
        .route(&activity("/draw"), get(draw::get_draw).post(draw::make_draw))
        .route(&activity("/export"), get(export::export_events))
        .route(&activity("/report"), get(report::get_report))
        .route(&activity("/traffic"), get(traffic::get_traffic))
        .route("/v1/orders", get(orders::list_orders))
        .route("/v1/webhooks", get(self::webhooks::list_webhooks).post(self::webhooks::create_webhook))
        .route(
            "/v1/webhooks/{webhook}",
            axum::routing::delete(self::webhooks::delete_webhook).patch(self::webhooks::change_webhook),
        )
        .route("/v1/webhooks/{webhook}/failures", get(self::webhooks::list_failures))
        .route("/v1/webhooks/{webhook}/redeliver", post(self::webhooks::redeliver_failures))
        .route("/v1/webhooks/{webhook}/discard", post(self::webhooks::discard_dead_letters))
        .route("/v1/caller", get(auth::get_caller))
        .route("/v1/time", get(health::get_time))
        .route(crate::cluster::screening::SCREENING_PATH, post(super::forward::screen_batch))
        .route(&format!("{TRAFFIC_PATH}{{activity}}"), get(traffic::get_own_traffic))
        .route(&format!("{}{{activity}}", crate::cluster::MARKS_PATH), get(self::marks::get_marks))
        .route("/healthz", get(health::check_health))
        .route("/readyz", get(health::check_readiness))
        .route("/metrics", get(health::get_metrics))
        .route("/openapi.json", get(openapi::get_document))
        .route("/console", get(pages::get_console))
        .route("/console/", get(Redirect::permanent("../console")))
        .route("/docs", get(pages::get_docs))
        .route("/docs/", get(Redirect::permanent("../docs")))
        .route("/assets/{folder}/{*file}", get(pages::get_asset))
        .fallback(async || Problem::new(Code::NotFound, "there is no such route"))
        .method_not_allowed_fallback(async || Problem::new(Code::MethodNotAllowed, "this route has no such method"))
        .with_state(app)
}
