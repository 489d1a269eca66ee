//! The route that takes the load of a sale. It authenticates, parses, calls `service::reserve` and renders the reply.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::ops::Deref;

use axum::Extension;
use axum::http::HeaderMap;
use axum::response::Response;
use serde::Deserialize;
use utoipa::ToSchema;

use super::body::{ReservationBody, refuse_stranger, respond};
use crate::db::now;
use crate::domain::{ActivityId, BuyerId, ItemId, RequestedLine, Text};
use crate::failure::Failure;
use crate::http::auth::choose_attributes;
use crate::http::extract::{BodyCopy, idempotency_key};
use crate::http::routes::entries;
use crate::http::server::client_address::client_address;
use crate::http::server::trace;
use crate::http::{App, BUYER_BODY, Body, Ids, Problem, Role, State};
use crate::service::Outcome;
use crate::service::attributes::BuyerAttributes;
use crate::service::reserve::{Denial, Goal, Purchase, Sales};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewReservation {
    #[schema(value_type = Vec<NewLine>)]
    lines: smallvec::SmallVec<[NewLine; 1]>,
    /// The buyer's id. Required with a key; a token's buyer is its `sub`.
    buyer: Option<BuyerId>,
    /// With a key only: the buyer's address, for the `ip` rate limit.
    #[schema(value_type = Option<String>)]
    client_ip: Option<IpAddr>,
    /// The buyer's device. Like `tier` and `identities`, it is given here only with a key; a token has them as claims.
    device: Option<Text>,
    tier: Option<Text>,
    /// Such as `{"phone": "+8613800000000"}`. Case, spacing and a phone's punctuation make no difference.
    identities: Option<BTreeMap<Text, Text>>,
    /// The ALTCHA widget's base64 payload. A buyer must send it if the activity has `challenge`.
    proof: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewLine {
    item: ItemId,
    /// Default: 1.
    quantity: Option<u64>,
    /// The unit price that the buyer saw. If the item's price differs, the answer is `price_changed`.
    price: Option<u64>,
}

/// Holds all of the lines for a buyer, or none. For a buyer, a shop or an admin.
#[utoipa::path(
    post, path = "/v1/activities/{activity}/reservations", tag = "reservations", security(("bearer" = [])),
    params(("Idempotency-Key" = Option<String>, Header, description = "Makes a retry safe. Per activity and buyer.")),
    request_body = NewReservation,
    responses(
        (status = 201, description = "Held, and stored", body = ReservationBody),
        (status = 200, description = "The reservation that this key made before, as it is now", body = ReservationBody),
    ),
)]
pub async fn create_reservation(
    app: State,
    ids: Ids,
    peer: Extension<IpAddr>,
    headers: HeaderMap,
    body: Body,
) -> Routed {
    reserve(&app, ids.activity().ok(), *peer, &headers, body, Goal::Hold).await
}

pub type Routed = Result<Outcome<Response>, Problem>;

/// `activity` is `None` for a malformed id, which is reported only after the caller and the body are checked.
pub async fn reserve(
    app: &App,
    activity: Option<&ActivityId>,
    peer: IpAddr,
    headers: &HeaderMap,
    body: Body<impl Deref<Target = BodyCopy>>,
    goal: Goal,
) -> Routed {
    let App { server, node, .. } = app;
    let caller = server.credentials.identify(headers, now()).await?;
    caller.require(Role::SHOPPERS)?;
    let NewReservation { lines, buyer, client_ip, device, tier, identities, proof } =
        server.json(body, BUYER_BODY).await?;
    let given = BuyerAttributes { client_ip, device, tier, identities: identities.unwrap_or_default() };
    let line = |NewLine { item, quantity, price }| RequestedLine { item, quantity: quantity.unwrap_or(1), price };
    let purchase = Purchase {
        goal,
        buyer: caller.subject(buyer)?,
        attributes: choose_attributes(caller.claimed, given)?,
        idempotency_key: idempotency_key(headers)?,
        lines: lines.into_iter().map(line).collect(),
        proof,
        by: caller.name,
        own_ip: (caller.role == Role::Buyer).then(|| client_address(&server.settings.trusted_proxies, peer, headers)),
        rate_limits_applied: node.peers.is_from_a_node(headers),
    };
    RequestedLine::check_all(&purchase.lines)?;
    let activity = activity.ok_or(Failure::NoSuchActivity)?;

    let sales = Sales {
        ownership: &node.ownership,
        secrets: &node.secrets,
        redis: node.redis.as_ref(),
        deployment: &node.deployment,
        limits: &server.limits,
        permits: &server.permits,
    };
    match sales.reserve(activity, purchase, trace::time_reservation).await {
        Ok(Outcome::Handled((handle, reply))) if goal == Goal::Hold => respond(&handle, reply).map(Outcome::Handled),
        Ok(Outcome::Handled((handle, reply))) => entries::respond(&handle, reply).map(Outcome::Handled),
        Ok(Outcome::Forward(forward)) => Ok(Outcome::Forward(forward)),
        Err(Denial::Refused(refusal)) => Err(refuse_stranger(refusal)),
        Err(Denial::Rejected(rejection)) => Err(rejection.into()),
        Err(Denial::Failed(failure)) => Err(failure.into()),
    }
}
