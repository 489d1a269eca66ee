//! The hot route. In order: authenticate, read the body, charge the narrow buckets, refuse from the view, charge
//! the wide ones, take a permit, ask the segment. A loser stops at the view. For an activity that another node owns, the
//! limits are charged here and the segment is there.

use std::collections::BTreeMap;
use std::net::IpAddr;

use axum::Extension;
use axum::body::Body;
use axum::http::{HeaderMap, StatusCode};
use serde::Deserialize;
use utoipa::ToSchema;

use super::body::{ReservationBody, refuse_stranger, respond};
use crate::cluster::Owner;
use crate::domain::{BuyerId, Command, EntryId, ItemId, Refusal, Request, RequestedLine, ReservationId, Text};
use crate::events::now;
use crate::failure::Failure;
use crate::http::auth::Role;
use crate::http::auth::attributes::BuyerAttributes;
use crate::http::extract::{BUYER_BODY, Ids, idempotency_key};
use crate::http::limits::Attempt;
use crate::http::permits::Lane;
use crate::http::problem::Problem;
use crate::http::reply::Handled;
use crate::http::{App, State};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewReservation {
    #[schema(value_type = Vec<NewLine>)]
    lines: smallvec::SmallVec<[NewLine; 1]>,
    /// With a key only: a token's buyer is its `sub`.
    buyer: Option<BuyerId>,
    /// With a key only: the buyer's address, for the `ip` rate limit.
    #[schema(value_type = Option<String>)]
    client_ip: Option<IpAddr>,
    /// With a key only, like `tier` and `identities`: a token has these as claims.
    device: Option<Text>,
    tier: Option<Text>,
    /// Such as `{"phone": "+8613800000000"}`. Case, spacing and a phone's punctuation make no difference.
    identities: Option<BTreeMap<Text, Text>>,
    /// Where the activity has `challenge`: the ALTCHA widget's base64 payload.
    proof: Option<String>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewLine {
    item: ItemId,
    /// Default: 1.
    quantity: Option<u64>,
    /// As the buyer saw it. If the item's price is another, the answer is `price_changed`.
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
) -> Handled {
    reserve(&app, ids, *peer, &headers, body, Goal::Hold).await
}

/// What a request is for. An entry takes the same way, but the view refuses none: it does not know who has entered.
#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    Hold,
    Entry,
}

impl Goal {
    /// What an answer is called in an activity's traffic. `None` if another node will give the real one.
    pub fn outcome(self, answer: &Handled) -> Option<&'static str> {
        match answer {
            Ok(response) if response.status() != StatusCode::CREATED => Some("repeated"),
            Ok(_) => Some(if self == Self::Hold { "reserved" } else { "entered" }),
            Err(problem) => problem.outcome(),
        }
    }
}

pub async fn reserve(app: &App, ids: Ids, peer: IpAddr, headers: &HeaderMap, body: Body, goal: Goal) -> Handled {
    let caller = app.server.credentials.identify(headers, now()).await?;
    caller.require(Role::SHOPPERS)?;
    // A shop's own address says nothing about its buyer.
    let own_ip = (caller.role == Role::Buyer).then(|| app.server.limits.client_address(peer, headers));
    let key = idempotency_key(headers);
    let NewReservation { lines, buyer, client_ip, device, tier, identities, proof } =
        app.server.json(body, BUYER_BODY).await?;
    let buyer = caller.subject(buyer)?;
    let given = BuyerAttributes { client_ip, device, tier, identities: identities.unwrap_or_default() };
    let attributes = BuyerAttributes::choose(caller.claimed, given)?;
    let want = |NewLine { item, quantity, price }| RequestedLine { item, quantity: quantity.unwrap_or(1), price };
    let (now, home) = (now(), buyer.shard());
    let id = ReservationId::new(now, home, rand::random());
    let (wants, key): (smallvec::SmallVec<_>, _) = (lines.into_iter().map(want).collect(), key?);
    RequestedLine::check_all(&wants)?;

    let (activity, rate_limits_applied) = (ids.activity()?, app.node.peers.is_from_a_node(headers));
    let elsewhere = || Problem::from(Failure::Elsewhere(activity.clone()));
    let uncharged = |problem: Problem| if rate_limits_applied { problem } else { problem.uncharged() };
    let place = app.node.ownership.place(activity).await.map_err(|failure| uncharged(failure.into()))?;
    let snapshot = match &place {
        Owner::Here(live) => {
            let snapshot = live.latest();
            snapshot.rules.check_items(&wants)?;
            Some(snapshot)
        }
        Owner::There(_) if rate_limits_applied => None,
        Owner::There(remote) => Box::pin(remote.copy()).await,
    };
    let snapshot = snapshot.ok_or_else(|| uncharged(elsewhere()))?;
    let (terms, ip) = (&snapshot.rules.terms, own_ip.or(attributes.client_ip));
    let attempt = Attempt { activity, terms, buyer: &buyer, device: attributes.device.as_ref(), ip };
    if !rate_limits_applied {
        app.server.limits.charge_narrow(&attempt)?;
    }
    let identities = attributes.hashed_identities(activity, terms, &app.node.secrets);
    let proof = crate::http::auth::challenges::judge(app, &attempt, caller.role, proof);
    let (buyer, by, tier) = (buyer.clone(), caller.name, attributes.tier.clone());
    let request = Request { id, buyer, wants, key, by, tier, identities, proof };
    match &place {
        Owner::Here(_) if goal == Goal::Entry && !snapshot.has_line() && snapshot.line.ranked == 0 => {
            Err(Refusal::NoLine)
        }
        _ if goal == Goal::Entry => Ok(()),
        Owner::Here(live) => live.precheck(&request, now),
        Owner::There(remote) => Box::pin(remote.precheck(&snapshot, &request, now)).await,
    }
    .map_err(refuse_stranger)?;
    if !rate_limits_applied {
        app.server.limits.charge_wide(&attempt, now, &app.node)?;
    }
    let Owner::Here(live) = place else { return Err(elsewhere()) };
    let permit = app.server.permits.take(Lane::Reserving)?;
    let command = match goal {
        Goal::Hold => Command::Reserve(request),
        Goal::Entry => Command::Enter(EntryId::new(now, rand::random()), request),
    };
    let reply = live.call(home, command, permit).await?;
    if goal == Goal::Hold { respond(&live, reply) } else { crate::http::routes::entries::respond(&live, reply) }
}
