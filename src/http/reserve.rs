//! The hot route. In order: authenticate, read the body, charge the buyer's bucket, refuse from the view, take a
//! permit, ask the segment. A loser stops at the view.

use axum::extract::Request as HttpRequest;
use serde::Deserialize;
use utoipa::ToSchema;

use super::auth::Role;
use super::extract::{BUYER_BODY, Ids, idempotency_key};
use super::permits::Lane;
use super::reply::Handled;
use super::reservations::{ReservationBody, refuse, respond};
use super::{App, State};
use crate::domain::{BuyerId, Command, ItemId, Request, ReservationId, Want};
use crate::events::now;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewReservation {
    lines: Vec<NewLine>,
    /// With a key only: a token's buyer is its `sub`.
    buyer: Option<BuyerId>,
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
pub async fn create_reservation(app: State, ids: Ids, http: HttpRequest) -> Handled {
    reserve(&app, ids, http).await
}

pub async fn reserve(app: &App, ids: Ids, http: HttpRequest) -> Handled {
    let caller = app.door.credentials.identify(http.headers(), now())?;
    caller.require(Role::SHOPPERS)?;
    let key = idempotency_key(http.headers());
    let NewReservation { lines, buyer } = app.door.json(http.into_body(), BUYER_BODY).await?;
    let buyer = caller.subject(buyer)?;
    let want = |NewLine { item, quantity, price }| Want { item, quantity: quantity.unwrap_or(1), price };
    let (now, home) = (now(), buyer.home());
    let id = ReservationId::new(now, home, rand::random());
    let request = Request { id, buyer, wants: lines.into_iter().map(want).collect(), key: key?, by: caller.name };
    Want::check_all(&request.wants)?;

    let live = app.node.activity(ids.activity()?).await?;
    let snapshot = live.latest();
    snapshot.rules.check_items(&request.wants)?;
    app.door.limits.charge(live.taken.stream.id, &snapshot.rules.terms.rate_limits, &request.buyer)?;
    live.screen(&request, now).map_err(|refusal| refuse(&live, refusal, snapshot.seq))?;
    let permit = app.door.permits.take(Lane::Reserving)?;
    respond(&live, live.call(home, Command::Reserve(request), permit).await?)
}
