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

use super::auth::Role;
use super::extract::{BUYER_BODY, Ids, idempotency_key};
use super::limits::Attempt;
use super::permits::Lane;
use super::problem::Problem;
use super::reply::Handled;
use super::reservation_body::{ReservationBody, refuse_stranger, respond};
use super::visitor::Visitor;
use super::{App, State};
use crate::domain::{BuyerId, Command, EntryId, ItemId, Refusal, Request, ReservationId, Text, Want};
use crate::events::now;
use crate::node::{Failure, Place};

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
    let caller = app.door.credentials.identify(headers, now()).await?;
    caller.require(Role::SHOPPERS)?;
    // A shop's own address says nothing about its buyer.
    let own_ip = (caller.role == Role::Buyer).then(|| app.door.limits.client_address(peer, headers));
    let key = idempotency_key(headers);
    let NewReservation { lines, buyer, client_ip, device, tier, identities, proof } =
        app.door.json(body, BUYER_BODY).await?;
    let buyer = caller.subject(buyer)?;
    let given = Visitor { client_ip, device, tier, identities: identities.unwrap_or_default() };
    let visitor = Visitor::choose(caller.claimed, given)?;
    let want = |NewLine { item, quantity, price }| Want { item, quantity: quantity.unwrap_or(1), price };
    let (now, home) = (now(), buyer.home());
    let id = ReservationId::new(now, home, rand::random());
    let (wants, key): (smallvec::SmallVec<_>, _) = (lines.into_iter().map(want).collect(), key?);
    Want::check_all(&wants)?;

    let (activity, is_charged) = (ids.activity()?, app.node.peers.is_from_a_node(headers));
    let elsewhere = || Problem::from(Failure::Elsewhere(activity.clone()));
    let uncharged = |problem: Problem| if is_charged { problem } else { problem.uncharged() };
    let place = app.node.place(activity).await.map_err(|failure| uncharged(failure.into()))?;
    let snapshot = match &place {
        Place::Here(live) => {
            let snapshot = live.latest();
            snapshot.rules.check_items(&wants)?;
            Some(snapshot)
        }
        Place::There(_) if is_charged => None,
        Place::There(remote) => Box::pin(remote.copy()).await,
    };
    let snapshot = snapshot.ok_or_else(|| uncharged(elsewhere()))?;
    let (terms, ip) = (&snapshot.rules.terms, own_ip.or(visitor.client_ip));
    let attempt = Attempt { activity, terms, buyer: &buyer, device: visitor.device.as_ref(), ip };
    if !is_charged {
        app.door.limits.charge_narrow(&attempt)?;
    }
    let identities = visitor.hashed_identities(activity, terms, &app.node.secrets);
    let proof = super::challenges::judge(app, &attempt, caller.role, proof);
    let (buyer, by, tier) = (buyer.clone(), caller.name, visitor.tier.clone());
    let request = Request { id, buyer, wants, key, by, tier, identities, proof };
    match &place {
        Place::Here(_) if goal == Goal::Entry && !snapshot.has_line() && snapshot.line.ranked == 0 => {
            Err(Refusal::NoLine)
        }
        _ if goal == Goal::Entry => Ok(()),
        Place::Here(live) => live.screen(&request, now),
        Place::There(remote) => Box::pin(remote.screen(&snapshot, &request, now)).await,
    }
    .map_err(refuse_stranger)?;
    if !is_charged {
        app.door.limits.charge_wide(&attempt, now, &app.node)?;
    }
    let Place::Here(live) = place else { return Err(elsewhere()) };
    let permit = app.door.permits.take(Lane::Reserving)?;
    let command = match goal {
        Goal::Hold => Command::Reserve(request),
        Goal::Entry => Command::Enter(EntryId::new(now, rand::random()), request),
    };
    let reply = live.call(home, command, permit).await?;
    if goal == Goal::Hold { respond(&live, reply) } else { super::entries::respond(&live, reply) }
}
