//! The route that swaps a hold's lines for others.

use std::net::IpAddr;
use std::time::Instant;

use axum::Extension;
use axum::http::HeaderMap;
use serde::Deserialize;
use smallvec::SmallVec;
use utoipa::ToSchema;

use super::body::{ReservationBody, respond};
use super::reserve::{NewLine, requested_lines};
use crate::admission::limits::Attempt;
use crate::admission::permits::Lane;
use crate::domain::{Answer, Command, SwapRequest, Target, Text};
use crate::http::auth::choose_attributes;
use crate::http::extract::idempotency_key;
use crate::http::purchases::Tally;
use crate::http::server::client_address::client_address;
use crate::http::{BUYER_BODY, Body, Caller, Handled, Ids, Role, State};
use crate::service::attributes::BuyerAttributes;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct HoldChange {
    /// All that the hold is to have.
    #[schema(value_type = Vec<NewLine>)]
    lines: SmallVec<[NewLine; 1]>,
    /// With a key only: the buyer's tier. It is needed if a phase for some tiers has begun since the hold was made.
    tier: Option<Text>,
}

/// Swaps a hold's lines in one step. For its buyer, a shop or an admin.
///
/// The id and the deadline stay. After a refusal, the hold is as it was. A line that gains units is at today's price.
#[utoipa::path(
    post, path = "/v1/activities/{activity}/reservations/{reservation}/change", tag = "reservations",
    security(("bearer" = [])), request_body = HoldChange,
    params(("Idempotency-Key" = Option<String>, Header, description = "Makes a retry safe. Per reservation.")),
    responses((status = 200, description = "Changed, now or before", body = ReservationBody)),
)]
pub async fn change_reservation(
    app: State,
    caller: Caller,
    ids: Ids,
    Extension(peer): Extension<IpAddr>,
    headers: HeaderMap,
    body: Body,
) -> Handled {
    caller.require(Role::SHOPPERS)?;
    let HoldChange { lines, tier } = app.server.json(body, BUYER_BODY).await?;
    let attributes = choose_attributes(caller.claimed, BuyerAttributes { tier, ..BuyerAttributes::default() })?;
    let wants = requested_lines(lines)?;
    let request =
        SwapRequest { wants: wants.clone(), key: idempotency_key(&headers)?, by: caller.name, tier: attributes.tier };
    let activity = ids.activity()?;
    let tally = Tally::start(&app, Some(activity));
    let handle = app.node.ownership.activity_for_crowd(activity).await?;
    if let Some(buyer) = &caller.buyer {
        // The address of a forwarded request is a node's.
        let is_direct = !app.node.peers.is_from_a_node(&headers);
        let ip = is_direct.then(|| client_address(&app.server.settings.trusted_proxies, peer, &headers));
        let terms = &handle.latest().rules.terms;
        let attempt = Attempt { activity, terms, buyer, device: attributes.device.as_ref(), ip, at: Instant::now() };
        app.server.limits.charge_narrow(&attempt)?;
    }
    let id = ids.reservation()?;
    let permit = app.server.permits.take_for_purchases(Lane::Reserving, 1).await?;
    let change = Command::Change { target: Target { id, buyer: caller.buyer.clone() }, request: Box::new(request) };
    let reply = handle.call(id.shard(), change, permit).await?;
    let buyer =
        if let Ok(Answer::Reservation(order)) = &reply.0 { Some(order.hold.buyer.clone()) } else { caller.buyer };
    let response = respond(&handle, reply);
    tally.count_change(response.as_ref().err(), buyer.as_ref().map(|buyer| (buyer, &wants[..])));
    response
}
