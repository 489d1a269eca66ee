//! Managing webhook endpoints and their failed deliveries. A secret is in the reply that makes it, and in no other.

use axum::body::Body;
use axum::extract::Path;
use axum::extract::rejection::PathRejection;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use super::auth::{Caller, Role};
use super::extract::{BUYER_BODY, Query, one_of, page_size};
use super::permits::Lane;
use super::problem::{Code, Problem};
use super::reply::{Handled, json, ok};
use super::{App, State};
use crate::domain::{ActivityId, Invalid, Time};
use crate::events::stored::Data;
use crate::webhooks::{Endpoint, FailedDelivery, MOST_ENDPOINTS, Selection};

const READERS: &[Role] = &[Role::Auditor, Role::Admin];

type Id = Result<Path<Uuid>, PathRejection>;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewWebhook {
    url: String,
    /// The event types to send. Default: all, later ones too.
    types: Option<Vec<String>>,
}

#[derive(Serialize, ToSchema)]
struct Webhook {
    id: Uuid,
    /// Only when it is made.
    #[serde(skip_serializing_if = "Option::is_none")]
    secret: Option<String>,
    url: String,
    types: Option<Vec<String>>,
    created_by: String,
    created_at: Time,
    /// The first failure since it last accepted an event.
    failing_since: Option<Time>,
    last_error: Option<String>,
}

impl From<Endpoint> for Webhook {
    fn from(Endpoint { id, url, types, created_by, created_at, failing_since, last_error, .. }: Endpoint) -> Self {
        let (created_at, failing_since) = (created_at.into(), failing_since.map(Time::from));
        Self { id, secret: None, url, types, created_by, created_at, failing_since, last_error }
    }
}

/// Posts each later event of every activity to a URL. For an admin.
#[utoipa::path(
    post, path = "/v1/webhooks", tag = "webhooks", security(("bearer" = [])), request_body = NewWebhook,
    responses((status = 201, description = "Created, with its secret", body = Webhook)),
)]
pub async fn create_webhook(app: State, caller: Caller, body: Body) -> Handled {
    caller.require(Role::ADMIN)?;
    let NewWebhook { url, types } = app.door.json(body, BUYER_BODY).await?;
    let types = types.as_deref().map(known_types).transpose()?;
    let _permit = app.door.permits.take(Lane::Changing)?;
    let url = app.node.webhooks.check_url(&url).await?;
    let Some((endpoint, secret)) = app.node.webhooks.add(&url, types, &caller.name).await? else {
        return Err(Problem::new(Code::TooManyWebhooks, format!("there are {MOST_ENDPOINTS} already; delete one")));
    };
    tracing::info!(webhook = %endpoint.id, by = %caller.name, "added a webhook");
    Ok(json(StatusCode::CREATED, &Webhook { secret: Some(secret), ..endpoint.into() }))
}

fn known_types(given: &[String]) -> Result<Vec<&'static str>, Invalid> {
    if given.is_empty() {
        return Err(Invalid::new("types", "must name a type; leave it out for all"));
    }
    for (index, kind) in given.iter().enumerate() {
        one_of(&format!("types[{index}]"), kind, Data::TYPES, |name| name)?;
    }
    Ok(Data::TYPES.iter().copied().filter(|known| given.iter().any(|kind| kind == known)).collect())
}

#[derive(Serialize, ToSchema)]
struct WebhookList {
    webhooks: Vec<Webhook>,
}

/// Every webhook, oldest first. For an auditor or an admin.
#[utoipa::path(
    get, path = "/v1/webhooks", tag = "webhooks", security(("bearer" = [])),
    responses((status = 200, description = "Without their secrets", body = WebhookList)),
)]
pub async fn list_webhooks(app: State, caller: Caller) -> Handled {
    caller.require(READERS)?;
    let _permit = app.door.permits.take(Lane::Admin)?;
    ok(&WebhookList { webhooks: app.node.webhooks.endpoints().await?.into_iter().map(Webhook::from).collect() })
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct WebhookChange {
    url: Option<String>,
    /// Whether to replace the secret. Default: false.
    new_secret: Option<bool>,
}

/// Changes a webhook's URL or secret, and keeps all that it is owed. For an admin.
#[utoipa::path(
    patch, path = "/v1/webhooks/{webhook}", tag = "webhooks", security(("bearer" = [])), request_body = WebhookChange,
    responses((status = 200, description = "Changed, with its secret if that is new", body = Webhook)),
)]
pub async fn change_webhook(app: State, caller: Caller, id: Id, body: Body) -> Handled {
    caller.require(Role::ADMIN)?;
    let WebhookChange { url, new_secret } = app.door.json(body, BUYER_BODY).await?;
    let _permit = app.door.permits.take(Lane::Changing)?;
    let known = Webhook::from(find(&app, id).await?);
    let url = match url {
        Some(url) => Some(app.node.webhooks.check_url(&url).await?),
        None => None,
    };
    let secret = app.node.webhooks.amend(known.id, url.as_ref(), new_secret == Some(true)).await?;
    tracing::info!(webhook = %known.id, by = %caller.name, "changed a webhook");
    ok(&Webhook { secret, url: url.map_or(known.url.clone(), String::from), ..known })
}

/// Ends a webhook, and forgets all that it was owed. For an admin.
#[utoipa::path(
    delete, path = "/v1/webhooks/{webhook}", tag = "webhooks", security(("bearer" = [])),
    responses((status = 200, description = "As it was", body = Webhook)),
)]
pub async fn delete_webhook(app: State, caller: Caller, id: Id) -> Handled {
    caller.require(Role::ADMIN)?;
    let _permit = app.door.permits.take(Lane::Chore)?;
    let endpoint = find(&app, id).await?;
    app.node.webhooks.remove(endpoint.id).await?;
    tracing::info!(webhook = %endpoint.id, by = %caller.name, "deleted a webhook");
    ok(&Webhook::from(endpoint))
}

async fn find(app: &App, id: Id) -> Result<Endpoint, Problem> {
    let id = id.ok().map(|Path(id)| id);
    let found = app.node.webhooks.endpoints().await?.into_iter().find(|endpoint| Some(endpoint.id) == id);
    found.ok_or_else(|| Problem::new(Code::NotFound, "there is no such webhook"))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct FailureQuery {
    /// Only dead letters, or only what will be tried again.
    dead: Option<bool>,
    /// The `next_cursor` of the page before.
    cursor: Option<String>,
    /// Default: 100.
    limit: Option<u32>,
}

#[derive(Serialize, ToSchema)]
struct WebhookFailure<'a> {
    /// The `webhook-id` that it is sent with.
    id: String,
    activity: &'a str,
    seq: i64,
    #[serde(rename = "type")]
    kind: &'a str,
    attempts: i32,
    last_error: &'a str,
    dead: bool,
    next_attempt_at: Option<Time>,
}

impl<'a> From<&'a FailedDelivery> for WebhookFailure<'a> {
    fn from(failed: &'a FailedDelivery) -> Self {
        Self {
            id: failed.message_id(),
            activity: &failed.activity,
            seq: failed.seq,
            kind: &failed.kind,
            attempts: failed.attempts,
            last_error: &failed.last_error,
            dead: failed.due_at.is_none(),
            next_attempt_at: failed.due_at.map(Time::from),
        }
    }
}

#[derive(Serialize, ToSchema)]
struct WebhookFailurePage<'a> {
    failures: Vec<WebhookFailure<'a>>,
    next_cursor: Option<String>,
}

/// The events that a webhook has failed, and not accepted since. For an auditor or an admin.
#[utoipa::path(
    get, path = "/v1/webhooks/{webhook}/failures", tag = "webhooks", security(("bearer" = [])), params(FailureQuery),
    responses((status = 200, description = "By activity, then by seq", body = WebhookFailurePage)),
)]
pub async fn list_failures(app: State, caller: Caller, id: Id, query: Query) -> Handled {
    caller.require(READERS)?;
    let FailureQuery { dead, cursor, limit } = query.parse()?;
    let limit = page_size(limit)?;
    let after = cursor.as_deref().map(super::orders::parse_cursor).transpose()?.unwrap_or_default();
    let _permit = app.door.permits.take(Lane::Admin)?;

    let failures = app.node.webhooks.failures(find(&app, id).await?.id, dead, after, limit + 1).await?;
    let (page, more) = failures.split_at(failures.len().min(limit as usize));
    let next_cursor = page.last().filter(|_| !more.is_empty()).map(|last| format!("{}-{}", last.stream, last.seq));
    ok(&WebhookFailurePage { failures: page.iter().map(WebhookFailure::from).collect(), next_cursor })
}

/// With no field, all of the webhook's.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct WhichFailures {
    activity: Option<ActivityId>,
    /// With `activity`: one event.
    seq: Option<u64>,
}

#[derive(Serialize, ToSchema)]
struct FailureCount {
    count: u64,
}

async fn select(app: &App, id: Id, body: Body) -> Result<Selection, Problem> {
    let WhichFailures { activity, seq } = app.door.json(body, BUYER_BODY).await?;
    let stream = match (&activity, seq) {
        (Some(activity), _) => Some(app.node.head(activity).await?.stream.id),
        (None, Some(_)) => return Err(Invalid::new("seq", "needs an `activity`").into()),
        (None, None) => None,
    };
    Ok(Selection { webhook: find(app, id).await?.id, stream, seq: seq.map(|seq| seq.try_into().unwrap_or(i64::MAX)) })
}

/// Tries failed deliveries again now, dead letters too. For an admin.
#[utoipa::path(
    post, path = "/v1/webhooks/{webhook}/redeliver", tag = "webhooks", security(("bearer" = [])),
    request_body = WhichFailures, responses((status = 200, description = "How many are due", body = FailureCount)),
)]
pub async fn redeliver_failures(app: State, caller: Caller, id: Id, body: Body) -> Handled {
    caller.require(Role::ADMIN)?;
    let _permit = app.door.permits.take(Lane::Chore)?;
    ok(&FailureCount { count: app.node.webhooks.redeliver(&select(&app, id, body).await?).await? })
}

/// Forgets dead letters. For an admin.
#[utoipa::path(
    post, path = "/v1/webhooks/{webhook}/discard", tag = "webhooks", security(("bearer" = [])),
    request_body = WhichFailures, responses((status = 200, description = "How many are gone", body = FailureCount)),
)]
pub async fn discard_dead_letters(app: State, caller: Caller, id: Id, body: Body) -> Handled {
    caller.require(Role::ADMIN)?;
    let _permit = app.door.permits.take(Lane::Chore)?;
    let selection = select(&app, id, body).await?;
    let count = app.node.webhooks.discard(&selection).await?;
    tracing::info!(webhook = %selection.webhook, by = %caller.name, count, "discarded dead letters");
    ok(&FailureCount { count })
}
