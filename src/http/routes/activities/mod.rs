//! Creating and reading activities.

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
use crate::http::State;
use crate::http::auth::{Caller, Role};
use crate::http::extract::{Body, Ids, Query, one_of, page_size};
use crate::http::paging::fit;
use crate::http::problem::{HALTED, Problem};
use crate::http::reply::{Handled, json, ok, public};

#[derive(Serialize, ToSchema)]
pub struct ActivityStatus<'a> {
    id: &'a str,
    title: &'a str,
    /// `scheduled`, `open`, `paused`, `halted` or `closed`.
    state: &'static str,
    /// Why it is `halted`.
    #[serde(skip_serializing_if = "Option::is_none")]
    detail: Option<&'static str>,
    /// Only while it is `halted`.
    #[serde(skip_serializing_if = "Option::is_none")]
    halt: Option<HaltStatus>,
    opens_at: Time,
    closes_at: Option<Time>,
    currency: &'a str,
    /// The digits after the point. Left out where the settings leave them to ISO 4217.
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
    /// Left out where there is none, and in lists.
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<LineStatus<'a>>,
    /// Left out, like the counts, where `show_stock` hides it.
    #[serde(skip_serializing_if = "Option::is_none")]
    seq: Option<u64>,
    items: Vec<ItemStatus<'a>>,
}

#[derive(Serialize, ToSchema)]
struct LineStatus<'a> {
    /// For each item, the highest rank that has been served with it.
    reached: BTreeMap<&'a str, u32>,
    /// Left out where `show_stock` hides it.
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
        let (terms, state) = (&snapshot.rules.terms, snapshot.rules.state(at));
        let shown = |number: u64| (has_key || terms.show_stock).then_some(number);
        let items = terms.items.iter().zip(&snapshot.counts).map(|((id, item), counts)| ItemStatus {
            id,
            title: &item.title,
            price: item.price,
            limit_per_buyer: item.limit_per_buyer,
            availability: match counts.shortage(1) {
                None => "available",
                Some(Shortage::SoldOut) => "sold_out",
                Some(_) => "all_held",
            },
            stock: shown(counts.stock),
            available: shown(counts.available()),
            held: shown(counts.held),
            sold: shown(counts.sold),
        });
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
                reached: terms
                    .items
                    .keys()
                    .map(|id| &**id)
                    .zip(snapshot.queue.reached.iter().copied().chain(repeat(0)))
                    .collect(),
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

/// `None` if the snapshot does not know which items its entries are for.
fn queued_items(snapshot: &PublicStatus, at: Time) -> Option<Vec<&str>> {
    let line = &snapshot.queue;
    if line.waiting == 0 || snapshot.rules.is_closed(at) {
        return Some(Vec::new());
    }
    let queued = snapshot.rules.terms.items.keys().zip(&line.waiting_for).filter(|(_, entries)| **entries > 0);
    (!line.waiting_for.is_empty()).then(|| queued.map(|(item, _)| &**item).collect())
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
        // Another node was quicker to load it, and would answer that it was created before.
        Err(Failure::Elsewhere(_)) if is_new => app.node.history.replay(&settings.id, None).await?.snapshot.into(),
        live => live?.snapshot().await?,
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
    let snapshot = match app.node.ownership.place(ids.activity()?).await? {
        Owner::Here(live) => Some(live.snapshot().await?),
        Owner::There(_) if has_key => None,
        Owner::There(remote) => remote.copy().await,
    };
    let snapshot = snapshot.ok_or(Failure::Elsewhere(ids.activity()?.clone()))?;
    public(&headers, &ActivityStatus::for_caller(ids.activity()?, &snapshot, now(), has_key))
}

/// A credential that is sent must be good, even where none is needed.
fn has_key(headers: &HeaderMap, caller: Result<Caller, Problem>) -> Result<bool, Problem> {
    Ok(headers.contains_key(header::AUTHORIZATION) && caller?.role != Role::Buyer)
}

/// Whether the activity is ready for its crowd. For any key.
#[utoipa::path(
    get, path = "/v1/activities/{activity}/readiness", tag = "activities", security(("bearer" = [])),
    responses((status = 200, description = "Each part", body = Readiness)),
)]
pub async fn get_readiness(app: State, caller: Caller, ids: Ids) -> Handled {
    caller.require(Role::KEYS)?;
    let _permit = app.server.permits.take(Lane::Admin)?;
    let ready = app.node.activities.readiness(ids.activity()?).await?;
    ok(&Readiness { actors: ready.actors, mirror: ready.mirror, projections: ready.projections })
}

/// Everything as it is set now. For any key.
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
    /// The `next_cursor` of the page before.
    cursor: Option<ActivityId>,
    /// Default: 100.
    limit: Option<u32>,
}

#[derive(Serialize, ToSchema)]
struct ActivityPage<'a> {
    activities: Vec<ActivityStatus<'a>>,
    next_cursor: Option<ActivityId>,
}

/// Activities in the order of their ids. A key sees all; others, the `listed` ones, from memory.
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
