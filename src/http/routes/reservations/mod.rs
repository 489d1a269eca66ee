//! The routes that read, extend and end a reservation. They ask its segment, so they are always current.

pub mod batch;
pub mod body;
pub mod change;
pub mod reserve;

use std::sync::Arc;

use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};

use self::body::{ReservationBody, ReservationList, hide_codes_from, respond, respond_with_page};
use crate::actors::ActivityHandle;
use crate::admission::permits::Lane;
use crate::domain::{Answer, BuyerId, Command, ItemId, Payment, RefundRequest, Target, Terms, Text, Time};
use crate::domain::{Attribution, RequestedLine};
use crate::http::paging::decode_cursor;
use crate::http::{App, BUYER_BODY, Body, Caller, Handled, Ids, Problem, Query, Role, State, page_size};
use crate::service::pay;

/// The most reservations or entries in a page, whatever its `limit`, because other requests wait while an actor copies
/// them.
const LARGEST_PAGE: u32 = 1_000;

/// Finds the activity for a read of reservations or entries, and charges the read if a buyer makes it.
pub async fn activity_to_read(app: &App, caller: &Caller, ids: &Ids) -> Result<Arc<ActivityHandle>, Problem> {
    let activity = ids.activity()?;
    let Some(buyer) = &caller.buyer else { return Ok(app.node.ownership.activity(activity).await?) };
    let handle = app.node.ownership.activity_for_crowd(activity).await?;
    app.server.limits.charge_read(activity, buyer)?;
    Ok(handle)
}

/// Sends a command about the reservation in the path.
async fn command(
    app: &App,
    caller: Caller,
    ids: Ids,
    lane: Lane,
    make: impl FnOnce(Target, Text, &Terms) -> Command,
) -> Handled {
    let permit = app.server.permits.take(lane)?;
    let handle = match caller.role {
        Role::Buyer => app.node.ownership.activity_for_crowd(ids.activity()?).await?,
        _ => app.node.ownership.activity(ids.activity()?).await?,
    };
    let id = ids.reservation()?;
    let command = make(Target { id, buyer: caller.buyer }, caller.name, &handle.latest().rules.terms);
    respond(&handle, handle.call(id.shard(), command, permit).await?)
}

/// A reservation's current state. A buyer gets a 404 for another buyer's reservation.
#[utoipa::path(
    get, path = "/v1/activities/{activity}/reservations/{reservation}", tag = "reservations", security(("bearer" = [])),
    responses((status = 200, description = "The reservation", body = ReservationBody)),
)]
pub async fn get_reservation(app: State, caller: Caller, ids: Ids) -> Handled {
    let permit = app.server.permits.take(Lane::Reading)?;
    let handle = activity_to_read(&app, &caller, &ids).await?;
    let id = ids.reservation()?;
    let mut reply =
        handle.call(id.shard(), Command::Read { target: Target { id, buyer: caller.buyer } }, permit).await?;
    if let (Ok(Answer::Reservation(reservation)), _) = &mut reply {
        hide_codes_from(caller.role, reservation);
    }
    respond(&handle, reply)
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct BuyerQuery {
    /// The buyer's id. Required when calling with a key.
    buyer: Option<BuyerId>,
    /// The `next_cursor` of the previous page.
    cursor: Option<String>,
    /// The most elements in a page. Default: 100. A page never has more than 1,000.
    limit: Option<u32>,
}

/// A range of a buyer's reservations or entries. New ones are only appended, so a count is a stable cursor.
pub struct BuyerPage {
    pub buyer: BuyerId,
    pub skip: usize,
    pub limit: usize,
}

impl BuyerPage {
    pub fn parse(query: &Query, caller: &Caller) -> Result<Self, Problem> {
        let BuyerQuery { buyer, cursor, limit } = query.parse()?;
        let buyer = caller.subject(buyer)?;
        let [skip] = cursor.as_deref().map_or(Ok([0]), decode_cursor)?;
        Ok(Self { buyer, skip: skip as usize, limit: page_size(limit)?.min(LARGEST_PAGE) as usize })
    }
}

/// A buyer's reservations as they are now, oldest first.
#[utoipa::path(
    get, path = "/v1/activities/{activity}/reservations", tag = "reservations", security(("bearer" = [])),
    params(BuyerQuery), responses((status = 200, description = "A page", body = ReservationList)),
)]
pub async fn list_reservations(app: State, caller: Caller, ids: Ids, query: Query) -> Handled {
    let BuyerPage { buyer, skip, limit } = BuyerPage::parse(&query, &caller)?;
    let permit = app.server.permits.take(Lane::Reading)?;
    let handle = activity_to_read(&app, &caller, &ids).await?;
    let mut reply = handle.reservations(buyer, skip, limit, permit).await?;
    if let (Ok((page, _)), _) = &mut reply {
        page.iter_mut().for_each(|reservation| hide_codes_from(caller.role, reservation));
    }
    respond_with_page(&handle, reply, skip)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Confirmation {
    payment_ref: Text,
    /// What was paid, in the currency's minor unit. Default: all that is still due. Required once a change has given the
    /// hold another total.
    amount: Option<u64>,
    /// Subtracted from the total to give the amount due. Default: the discount of the previous part payment, or 0.
    discount: Option<u64>,
    /// The payment's currency, in upper or lower case. Default: the activity's currency.
    currency: Option<Text>,
    /// True if the payment also covers other reservations, and `amount` is this one's share. Default: false.
    shared: Option<bool>,
}

/// Reports a payment. For a shop or an admin.
///
/// The hold is confirmed once its payments add up to what is due; until then the answer is 409 `underpaid`.
/// A payment that bought nothing is 409 `refund_required`. An expired hold is reinstated by one payment of all that
/// is due, if its buyer could reserve the same now. A repeated `payment_ref` changes nothing.
#[utoipa::path(
    post, path = "/v1/activities/{activity}/reservations/{reservation}/confirm", tag = "reservations",
    security(("bearer" = [])), request_body = Confirmation,
    responses((status = 200, description = "Paid for", body = ReservationBody)),
)]
pub async fn confirm_reservation(app: State, caller: Caller, ids: Ids, body: Body) -> Handled {
    confirm(&app, caller, ids, body).await
}

pub async fn confirm(app: &App, caller: Caller, ids: Ids, body: Body) -> Handled {
    caller.require(Role::SELLERS)?;
    let Confirmation { payment_ref, amount, discount, currency, shared } = app.server.json(body, BUYER_BODY).await?;
    let currency = currency.map(|code| Text::stored(&code.to_ascii_uppercase()));
    let shared = shared.unwrap_or(false);
    let payment = Payment { payment_ref, amount, discount, currency, shared, by: caller.name.clone() };
    payment.check()?;
    command(app, caller, ids, Lane::Paying, |target, _, terms| pay::confirm(target, payment, terms)).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Release {
    reason: Option<Text>,
}

/// Gives a hold's units back. For its buyer, a shop or an admin.
#[utoipa::path(
    post, path = "/v1/activities/{activity}/reservations/{reservation}/release", tag = "reservations",
    security(("bearer" = [])), request_body = Option<Release>,
    responses((status = 200, description = "Released, now or before, or expired", body = ReservationBody)),
)]
pub async fn release_reservation(app: State, caller: Caller, ids: Ids, body: Body) -> Handled {
    caller.require(Role::SHOPPERS)?;
    let Release { reason } = app.server.json(body, BUYER_BODY).await?;
    let release = |target, by, _: &Terms| Command::Release { target, why: Attribution { by, reason } };
    command(&app, caller, ids, Lane::Releasing, release).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Extension {
    expires_at: Time,
}

/// Extends a hold, and never shortens it. Its buyer may extend it up to `max_hold_seconds`, and a shop or an admin up
/// to a day.
#[utoipa::path(
    post, path = "/v1/activities/{activity}/reservations/{reservation}/extend", tag = "reservations",
    security(("bearer" = [])), request_body = Extension,
    responses((status = 200, description = "It lasts at least that long", body = ReservationBody)),
)]
pub async fn extend_reservation(app: State, caller: Caller, ids: Ids, body: Body) -> Handled {
    caller.require(Role::SHOPPERS)?;
    let Extension { expires_at: until } = app.server.json(body, BUYER_BODY).await?;
    let is_buyer = caller.role == Role::Buyer;
    let extend = |target, by, terms: &Terms| pay::extend(target, until, by, is_buyer, terms);
    command(&app, caller, ids, if is_buyer { Lane::Releasing } else { Lane::Paying }, extend).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewRefund {
    /// Identifies the refund within its reservation, which makes a retry safe.
    refund_ref: Text,
    /// The units to refund. Default: all that are not yet refunded. `[]` refunds only money.
    lines: Option<Vec<RefundLine>>,
    /// Whether the units go back on sale. Required when units are refunded. If false, the item's `stock` drops.
    restock: Option<bool>,
    /// At most what is left of the money received. Default: all that is left or, with `lines`, their value if that
    /// is less. For a rejected payment, its amount.
    amount: Option<u64>,
    /// The reference of a rejected payment, or of a part payment on a current hold, to mark it as repaid.
    payment_ref: Option<Text>,
    reason: Option<Text>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct RefundLine {
    item: ItemId,
    /// Default: 1.
    quantity: Option<u64>,
}

/// Reports a refund, of an order or of a rejected payment. For a shop or an admin.
#[utoipa::path(
    post, path = "/v1/activities/{activity}/reservations/{reservation}/refund", tag = "reservations",
    security(("bearer" = [])), request_body = NewRefund,
    responses((status = 200, description = "Logged, now or before", body = ReservationBody)),
)]
pub async fn refund_reservation(app: State, caller: Caller, ids: Ids, body: Body) -> Handled {
    caller.require(Role::SELLERS)?;
    let NewRefund { refund_ref, lines, restock, amount, payment_ref, reason } =
        app.server.json(body, BUYER_BODY).await?;
    let want = |RefundLine { item, quantity }| RequestedLine { item, quantity: quantity.unwrap_or(1), price: None };
    let lines = lines.map(|lines| lines.into_iter().map(want).collect());
    let why = Attribution { by: caller.name.clone(), reason };
    let request = Box::new(RefundRequest { refund_ref, lines, restock, amount, payment_ref, why });
    request.check()?;
    command(&app, caller, ids, Lane::Paying, |target, _, _| Command::Refund { target, request }).await
}
