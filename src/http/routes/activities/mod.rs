//! The routes that create, read and list activities. A caller with no key sees counts only if `show_stock` allows it.

pub mod changes;
pub mod settings;

use std::collections::BTreeMap;
use std::iter::repeat;

use axum::http::{HeaderMap, StatusCode, header};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use self::settings::{ActivitySettings, Admission, Checkout, is_rehearsal};
use crate::admission::permits::Lane;
use crate::api::activities::{HaltStatus, Readiness};
use crate::cluster::Owner;
use crate::db::now;
use crate::domain::{self, ActivityId, PublicStatus, Shortage, Time};
use crate::failure::Failure;
use crate::http::extract::one_of;
use crate::http::paging::fit;
use crate::http::problem::HALTED;
use crate::http::reply::public;
use crate::http::{Body, Caller, Handled, Ids, Problem, Query, Role, State, json, ok, page_size};

#[derive(Serialize, ToSchema)]
pub struct ActivityStatus<'a> {
    id: &'a str,
    title: &'a str,
    /// `scheduled`, `open`, `paused`, `halted` or `closed`.
    state: &'static str,
    /// Why the activity is `halted`.
    #[serde(skip_serializing_if = "Option::is_none")]
    detail: Option<&'static str>,
    /// Present only while the activity is `halted`.
    #[serde(skip_serializing_if = "Option::is_none")]
    halt: Option<HaltStatus>,
    opens_at: Time,
    closes_at: Option<Time>,
    currency: &'a str,
    /// The currency's decimal places. Left out if the activity uses those of ISO 4217.
    #[serde(skip_serializing_if = "Option::is_none")]
    currency_decimals: Option<u8>,
    limit_per_buyer: Option<u64>,
    checkout: Checkout,
    hold_seconds: u32,
    max_hold_seconds: u32,
    challenge: bool,
    admission: Admission,
    waiting_list: bool,
    /// True for a rehearsal's copy of an activity, and otherwise left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    rehearsal: Option<bool>,
    /// The queue of a draw or a waiting list. Left out if the activity has none, and in lists of activities.
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<LineStatus<'a>>,
    /// The seq of the last event in this status. Like the counts, it is left out if `show_stock` hides it.
    #[serde(skip_serializing_if = "Option::is_none")]
    seq: Option<u64>,
    items: Vec<ItemStatus<'a>>,
}

#[derive(Serialize, ToSchema)]
struct LineStatus<'a> {
    /// For each item, the highest rank that has been served with it.
    reached: BTreeMap<&'a str, u32>,
    /// How many entries are waiting. Left out if `show_stock` hides it.
    #[serde(skip_serializing_if = "Option::is_none")]
    waiting: Option<u64>,
    /// The items that somebody is waiting for, which cannot be reserved directly. Left out of a replay.
    #[serde(skip_serializing_if = "Option::is_none")]
    queued: Option<Vec<&'a str>>,
    /// For a draw: the hash of its secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    commitment: Option<String>,
    /// For a draw: whether it has been made, so that entries have their ranks.
    #[serde(skip_serializing_if = "Option::is_none")]
    drawn: Option<bool>,
}

#[derive(Serialize, ToSchema)]
struct ItemStatus<'a> {
    id: &'a str,
    title: &'a str,
    price: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    limit_per_buyer: Option<u64>,
    /// `available`, `all_held` or `sold_out`.
    availability: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    stock: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    available: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    held: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sold: Option<u64>,
}

impl<'a> ActivityStatus<'a> {
    pub fn new(id: &'a str, snapshot: &'a PublicStatus, at: Time) -> Self {
        Self::for_caller(id, snapshot, at, true)
    }

    fn for_caller(id: &'a str, snapshot: &'a PublicStatus, at: Time, has_key: bool) -> Self {
        let terms = &snapshot.rules.terms;
        let state = snapshot.rules.state(at);
        let shown = |number: u64| (has_key || terms.show_stock).then_some(number);
        let items = terms.items.iter().zip(&snapshot.counts).map(|((id, item), counts)| ItemStatus {
            id,
            title: &item.title,
            price: item.price,
            limit_per_buyer: item.limit_per_buyer,
            availability: availability(counts.shortage(1)),
            stock: shown(counts.stock),
            available: shown(counts.available()),
            held: shown(counts.held),
            sold: shown(counts.sold),
        });
        let ranks_reached = snapshot.queue.reached.iter().copied().chain(repeat(0));
        Self {
            id,
            title: &terms.title,
            state: state.name(),
            detail: (state == domain::State::Halted).then_some(HALTED),
            halt: snapshot.rules.halt.map(|seq| HaltStatus { seq }),
            opens_at: terms.opens_at,
            closes_at: terms.closes_at,
            currency: &terms.currency,
            currency_decimals: terms.currency_decimals,
            limit_per_buyer: terms.limit_per_buyer,
            checkout: Checkout::from(&**terms),
            hold_seconds: terms.hold_seconds,
            max_hold_seconds: terms.longest_hold_seconds(),
            challenge: terms.challenge,
            admission: Admission::from(&**terms),
            waiting_list: terms.waiting_list,
            rehearsal: is_rehearsal(id).then_some(true),
            line: snapshot.has_queue().then(|| LineStatus {
                reached: terms.items.keys().map(|id| &**id).zip(ranks_reached).collect(),
                waiting: shown(if snapshot.rules.is_closed(at) { 0 } else { snapshot.queue.waiting.into() }),
                queued: queued_items(snapshot, at),
                commitment: terms.draw.as_ref().map(|draw| hex::encode(draw.commitment)),
                drawn: terms.draw.as_ref().map(|_| snapshot.queue.stage == domain::queue::Stage::Drawn),
            }),
            seq: shown(snapshot.seq),
            items: items.collect(),
        }
    }
}

/// The name for what a buyer of one unit of an item would find.
pub fn availability(shortage: Option<Shortage>) -> &'static str {
    match shortage {
        None => "available",
        Some(Shortage::SoldOut) => "sold_out",
        Some(_) => "all_held",
    }
}

/// Lists the items that entries are waiting for. Returns `None` if the snapshot does not record them.
fn queued_items(snapshot: &PublicStatus, at: Time) -> Option<Vec<&str>> {
    let queue = &snapshot.queue;
    if queue.waiting == 0 || snapshot.rules.is_closed(at) {
        return Some(Vec::new());
    }
    let queued = snapshot.rules.terms.items.keys().zip(&queue.waiting_for).filter(|(_, entries)| **entries > 0);
    (!queue.waiting_for.is_empty()).then(|| queued.map(|(item, _)| &**item).collect())
}

/// Creates an activity. For an admin.
#[utoipa::path(
    post, path = "/v1/activities", tag = "activities", security(("bearer" = [])), request_body = ActivitySettings,
    responses(
        (status = 201, description = "Created", body = ActivityStatus),
        (status = 200, description = "It was created before, with the same settings", body = ActivityStatus),
    ),
)]
pub async fn create_activity(app: State, caller: Caller, body: Body) -> Handled {
    caller.require(Role::ADMIN)?;
    let _permit = app.server.permits.take(Lane::Admin)?;
    let settings: ActivitySettings = app.server.admin_json(body).await?;
    let is_new =
        app.node.activities.create(&settings.id, caller.name, |now, before| settings.terms(now, before)).await?;
    let snapshot = match app.node.ownership.activity(&settings.id).await {
        // Another node loaded the new activity first. Forwarding would give a 200 instead of a 201, so replay it here.
        Err(Failure::Elsewhere(_)) if is_new => app.node.history.replay(&settings.id, None).await?.snapshot.into(),
        handle => handle?.snapshot().await?,
    };
    let status = if is_new { StatusCode::CREATED } else { StatusCode::OK };
    Ok(json(status, &ActivityStatus::new(&settings.id, &snapshot, now())))
}

/// An activity's state and stock. Public, and from memory. With a key it is always current.
#[utoipa::path(
    get, path = "/v1/activities/{activity}", tag = "activities",
    responses(
        (status = 200, description = "The status", body = ActivityStatus),
        (status = 304, description = "It still has the ETag in `If-None-Match`"),
    ),
)]
pub async fn get_status(app: State, caller: Result<Caller, Problem>, ids: Ids, headers: HeaderMap) -> Handled {
    let has_key = has_key(&headers, caller)?;
    let snapshot = match app.node.ownership.owner(ids.activity()?).await? {
        Owner::Here(handle) => Some(handle.snapshot().await?),
        Owner::There(_) if has_key => None,
        Owner::There(remote) => remote.copy().await,
    };
    let snapshot = snapshot.ok_or(Failure::Elsewhere(ids.activity()?.clone()))?;
    public(&headers, &ActivityStatus::for_caller(ids.activity()?, &snapshot, now(), has_key))
}

/// Returns whether the caller has a key. A credential that is sent must be valid, even on a public route.
fn has_key(headers: &HeaderMap, caller: Result<Caller, Problem>) -> Result<bool, Problem> {
    Ok(headers.contains_key(header::AUTHORIZATION) && caller?.role != Role::Buyer)
}

/// Whether the activity's actors, Redis mirror and projections are ready for the sale. For any key.
#[utoipa::path(
    get, path = "/v1/activities/{activity}/readiness", tag = "activities", security(("bearer" = [])),
    responses((status = 200, description = "Which parts are ready", body = Readiness)),
)]
pub async fn get_readiness(app: State, caller: Caller, ids: Ids) -> Handled {
    caller.require(Role::KEYS)?;
    let _permit = app.server.permits.take(Lane::Admin)?;
    let ready = app.node.activities.readiness(ids.activity()?).await?;
    ok(&Readiness { actors: ready.actors, mirror: ready.mirror, projections: ready.projections })
}

/// The activity's current settings. For any key.
#[utoipa::path(
    get, path = "/v1/activities/{activity}/settings", tag = "activities", security(("bearer" = [])),
    responses((status = 200, description = "The settings", body = ActivitySettings)),
)]
pub async fn get_settings(app: State, caller: Caller, ids: Ids) -> Handled {
    caller.require(Role::KEYS)?;
    let snapshot = app.node.ownership.activity(ids.activity()?).await?.snapshot().await?;
    ok(&ActivitySettings::of(ids.activity()?, &snapshot))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct ListQuery {
    state: Option<String>,
    /// The `next_cursor` of the previous page.
    cursor: Option<ActivityId>,
    /// The most elements in a page. Default: 100.
    limit: Option<u32>,
}

#[derive(Serialize, ToSchema)]
struct ActivityPage<'a> {
    activities: Vec<ActivityStatus<'a>>,
    next_cursor: Option<ActivityId>,
}

/// Activities in the order of their ids. A caller with a key sees all of them, and others see the `listed` ones.
#[utoipa::path(
    get, path = "/v1/activities", tag = "activities", security((), ("bearer" = [])), params(ListQuery),
    responses((status = 200, description = "A page", body = ActivityPage)),
)]
pub async fn list_activities(app: State, caller: Result<Caller, Problem>, headers: HeaderMap, query: Query) -> Handled {
    let has_key = has_key(&headers, caller)?;
    let ListQuery { state, cursor, limit } = query.parse()?;
    let state =
        state.map(|state| one_of("state", &state, strum::VariantArray::VARIANTS, domain::State::name)).transpose()?;
    let limit = page_size(limit)? as usize;
    let (page, next_cursor) = if has_key {
        let _permit = app.server.permits.take(Lane::Admin)?;
        app.node.catalogue.all(cursor.as_deref().unwrap_or_default(), limit, state).await?
    } else {
        app.node.catalogue.listed(cursor.as_ref(), limit, state)
    };
    let activities = fit(page
        .iter()
        .map(|(id, it)| ActivityStatus { line: None, ..ActivityStatus::for_caller(id, it, now(), has_key) }));
    let next_cursor =
        if activities.len() < page.len() { Some(page[activities.len() - 1].0.clone()) } else { next_cursor };
    public(&headers, &ActivityPage { activities, next_cursor })
}
