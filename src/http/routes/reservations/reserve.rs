//! The route that takes the load of a sale. It authenticates, parses, calls `service::reserve` and renders the reply.

use std::collections::BTreeMap;
use std::net::IpAddr;

use axum::Extension;
use axum::http::HeaderMap;
use axum::response::Response;
use serde::Deserialize;
use smallvec::SmallVec;
use utoipa::ToSchema;

use super::body::ReservationBody;
use crate::admission::Rejection;
use crate::db::now;
use crate::domain::{ActivityId, BuyerId, Invalid, ItemId, RequestedLine, Text, check_metadata};
use crate::failure::Failure;
use crate::http::auth::choose_attributes;
use crate::http::extract::{RequestBody, idempotency_key, parse};
use crate::http::purchases::Tally;
use crate::http::reply::Rendered;
use crate::http::server::client_address::client_address;
use crate::http::{App, BUYER_BODY, Body, Caller, Ids, Problem, Role, State};
use crate::service::attributes::BuyerAttributes;
use crate::service::reserve::{Goal, Purchase};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewReservation {
    #[schema(value_type = Vec<NewLine>)]
    lines: SmallVec<[NewLine; 1]>,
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
    /// Gives the buyer the tier that the code was imported with.
    access_code: Option<Text>,
    /// Up to 16 strings of your own, which come back in the reservation and its events.
    metadata: Option<BTreeMap<Text, Text>>,
    /// The same as the `Idempotency-Key` header, and the only way to give a key in a batch.
    pub(super) idempotency_key: Option<Text>,
}

impl NewReservation {
    /// `own_ip` is the caller's address, if the caller is a buyer.
    pub(super) fn into_purchase(
        self,
        goal: Goal,
        caller: &mut Caller,
        own_ip: Option<IpAddr>,
    ) -> Result<Purchase, Problem> {
        let Self { lines, buyer, client_ip, device, tier, identities, proof, access_code, metadata, idempotency_key } =
            self;
        let buyer = caller.subject(buyer)?;
        let given = BuyerAttributes { client_ip, device, tier, identities: identities.unwrap_or_default() };
        let attributes = choose_attributes(caller.claimed.take(), given)?;
        let attributes = (attributes != BuyerAttributes::default()).then(|| Box::new(attributes));
        let lines = requested_lines(lines)?;
        let metadata = metadata.unwrap_or_default();
        check_metadata("metadata", &metadata)?;
        Ok(Purchase {
            goal,
            buyer,
            lines,
            idempotency_key,
            attributes,
            proof,
            access_code,
            metadata,
            by: caller.name.clone(),
            own_ip,
        })
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct NewLine {
    item: ItemId,
    /// Default: 1.
    quantity: Option<u64>,
    /// The unit price that the buyer saw. If the item's price differs, the answer is `price_changed`.
    price: Option<u64>,
}

pub(super) fn requested_lines(lines: SmallVec<[NewLine; 1]>) -> Result<SmallVec<[RequestedLine; 1]>, Invalid> {
    let line = |NewLine { item, quantity, price }| RequestedLine { item, quantity: quantity.unwrap_or(1), price };
    let lines: SmallVec<_> = lines.into_iter().map(line).collect();
    RequestedLine::check_all(&lines).map(|()| lines)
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
) -> Response {
    reserve_routed(&app, &ids, *peer, headers, body, Goal::Hold).await
}

/// A purchase comes through the router only if its path is escaped or malformed.
pub async fn reserve_routed(
    app: &App,
    ids: &Ids,
    peer: IpAddr,
    headers: HeaderMap,
    body: Body,
    goal: Goal,
) -> Response {
    reserve(app, ids.activity().ok(), peer, &headers, body.stream, goal).await.into_response_reusing(headers)
}

/// `activity` is `None` for a malformed id, which is reported only after the caller and the body are checked.
pub async fn reserve(
    app: &App,
    activity: Option<&ActivityId>,
    peer: IpAddr,
    headers: &HeaderMap,
    body: impl RequestBody,
    goal: Goal,
) -> Rendered {
    let tally = Tally::start(app, activity);
    let purchases = match read_purchase(app, activity, peer, headers, body, goal).await {
        Ok(purchase) => vec![purchase],
        Err(problem) => return tally.problem(problem),
    };
    let Some(activity) = activity else { return tally.problem(Failure::NoSuchActivity.into()) };
    match app.purchase(activity, purchases, &tally).await {
        Ok(mut replies) => replies.pop().expect("each purchase has a reply"),
        Err(problem) => Tally::start(app, None).problem(problem),
    }
}

async fn read_purchase(
    app: &App,
    activity: Option<&ActivityId>,
    peer: IpAddr,
    headers: &HeaderMap,
    body: impl RequestBody,
    goal: Goal,
) -> Result<Purchase, Problem> {
    let server = &app.server;
    if activity.is_some_and(|activity| app.sales().is_shedding(activity)) {
        // The body is read even so, because the connection could not be kept otherwise.
        Box::pin(server.bytes(body, BUYER_BODY)).await?;
        return Err(Rejection::LaneFull.into());
    }
    let mut caller = server.credentials.identify(headers, now()).await?;
    caller.require(Role::SHOPPERS)?;
    let bytes = server.bytes(body, BUYER_BODY).await?;
    let own_ip = (caller.role == Role::Buyer).then(|| client_address(&server.settings.trusted_proxies, peer, headers));
    let mut purchase = parse::<NewReservation>(&bytes)?.into_purchase(goal, &mut caller, own_ip)?;
    if let Some(key) = idempotency_key(headers)?
        && *purchase.idempotency_key.get_or_insert_with(|| key.clone()) != key
    {
        return Err(Invalid::new("idempotency_key", "differs from the Idempotency-Key header").into());
    }
    Ok(purchase)
}
