//! A reservation on the wire, and the routes that read and end one. They ask its segment, so they are always current.

use axum::body::Body;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::auth::{Caller, Role};
use super::extract::{BUYER_BODY, Ids, Query};
use super::permits::Lane;
use super::problem::{Code, Problem};
use super::reply::{Handled, json, ok};
use super::{App, State};
use crate::actors::{Live, Reply};
use crate::domain::{Answer, BuyerId, Command, Payment, Refusal, Reservation, Seq, Target, Text, Time, Why};

#[derive(Serialize, ToSchema)]
#[schema(as = Reservation)]
pub struct ReservationBody<'a> {
    id: uuid::Uuid,
    activity: &'a str,
    buyer: &'a str,
    /// `held`, `confirmed`, `expired` or `released`.
    status: &'static str,
    lines: Vec<LineBody<'a>>,
    total: u64,
    currency: Text,
    created_at: Time,
    expires_at: Time,
    payment_ref: Option<&'a str>,
    /// Payments that bought nothing, and must go back.
    rejected_payments: Vec<RejectedPayment<'a>>,
    /// A place in the stream at which this is true.
    seq: u64,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Line)]
struct LineBody<'a> {
    item: &'a str,
    quantity: u64,
    price: u64,
}

#[derive(Serialize, ToSchema)]
pub struct RejectedPayment<'a> {
    payment_ref: &'a str,
    amount: Option<u64>,
    cause: &'static str,
}

#[derive(Serialize, ToSchema)]
struct ReservationList<'a> {
    reservations: Vec<ReservationBody<'a>>,
}

impl<'a> ReservationBody<'a> {
    fn new(live: &'a Live, reservation: &'a Reservation, seq: Seq) -> Self {
        let hold = &reservation.hold;
        let lines =
            hold.lines.iter().map(|line| LineBody { item: &line.item, quantity: line.quantity, price: line.price });
        let rejected = reservation.rejected_payments().iter().map(|(payment, cause)| RejectedPayment {
            payment_ref: &payment.payment_ref,
            amount: payment.amount,
            cause: cause.name(),
        });
        Self {
            id: hold.id.0,
            activity: &live.taken.stream.activity,
            buyer: &hold.buyer,
            status: reservation.status.name(),
            lines: lines.collect(),
            total: hold.total(),
            currency: live.latest().rules.terms.currency.clone(),
            created_at: reservation.created_at,
            expires_at: reservation.expires_at,
            payment_ref: reservation.payment().map(|payment| &*payment.payment_ref),
            rejected_payments: rejected.collect(),
            seq,
        }
    }

    fn all(live: &'a Live, reservations: &'a [Reservation], seq: Seq) -> Vec<Self> {
        reservations.iter().map(|reservation| Self::new(live, reservation, seq)).collect()
    }
}

pub fn respond(live: &Live, (outcome, seq): Reply) -> Handled {
    match outcome.map_err(|refusal| refuse(live, refusal, seq))? {
        Answer::Made(made) => Ok(json(StatusCode::CREATED, &ReservationBody::new(live, &made, seq))),
        Answer::Reservation(reservation) => ok(&ReservationBody::new(live, &reservation, seq)),
        Answer::RefundRequired(reservation) => {
            let problem =
                Problem::new(Code::RefundRequired, "the payment bought nothing; it is logged, and must go back");
            Err(problem.with("reservation", ReservationBody::new(live, &reservation, seq)))
        }
        Answer::Reservations(all) => ok(&ReservationList { reservations: ReservationBody::all(live, &all, seq) }),
        Answer::Swept { .. } | Answer::Changed { .. } => unreachable!("these answer no call about a reservation"),
    }
}

pub fn refuse(live: &Live, mut refusal: Refusal, seq: Seq) -> Problem {
    let Refusal::LimitReached { reservations, .. } = &mut refusal else { return refusal.into() };
    let reservations = std::mem::take(reservations);
    Problem::from(refusal).with("reservations", ReservationBody::all(live, &reservations, seq))
}

/// Sends a command about the reservation in the path.
async fn command(
    app: &App,
    caller: Caller,
    ids: Ids,
    lane: Lane,
    make: impl FnOnce(Target, Text) -> Command,
) -> Handled {
    let permit = app.door.permits.take(lane)?;
    let live = match caller.role {
        Role::Buyer => app.node.activity_for_crowd(ids.activity()?).await?,
        _ => app.node.activity(ids.activity()?).await?,
    };
    let id = ids.reservation()?;
    respond(&live, live.call(id.home(), make(Target { id, buyer: caller.buyer }, caller.name), permit).await?)
}

/// A reservation as it is now. Another buyer's is not found.
#[utoipa::path(
    get, path = "/v1/activities/{activity}/reservations/{reservation}", tag = "reservations", security(("bearer" = [])),
    responses((status = 200, description = "The reservation", body = ReservationBody)),
)]
pub async fn get_reservation(app: State, caller: Caller, ids: Ids) -> Handled {
    command(&app, caller, ids, Lane::Reading, |target, _| Command::Read { target }).await
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct BuyerQuery {
    /// Required with a key.
    buyer: Option<BuyerId>,
}

/// A buyer's reservations as they are now, oldest first.
#[utoipa::path(
    get, path = "/v1/activities/{activity}/reservations", tag = "reservations", security(("bearer" = [])),
    params(BuyerQuery), responses((status = 200, description = "All of them", body = ReservationList)),
)]
pub async fn list_reservations(app: State, caller: Caller, ids: Ids, query: Query) -> Handled {
    let buyer = caller.subject(query.parse::<BuyerQuery>()?.buyer)?;
    let live = app.node.activity_for_crowd(ids.activity()?).await?;
    let permit = app.door.permits.take(Lane::Reading)?;
    respond(&live, live.call(buyer.home(), Command::List { buyer }, permit).await?)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Confirmation {
    payment_ref: Text,
    /// What was paid, in the currency's minor unit. It is logged, not judged.
    amount: Option<u64>,
}

/// Reports a payment. For a shop or an admin.
///
/// A `payment_ref` gets one answer for good: 200, or 409 `refund_required` if it bought nothing.
#[utoipa::path(
    post, path = "/v1/activities/{activity}/reservations/{reservation}/confirm", tag = "reservations",
    security(("bearer" = [])), request_body = Confirmation,
    responses((status = 200, description = "Paid for", body = ReservationBody)),
)]
pub async fn confirm_reservation(app: State, caller: Caller, ids: Ids, body: Body) -> Handled {
    caller.require(Role::SELLERS)?;
    let Confirmation { payment_ref, amount } = app.door.json(body, BUYER_BODY).await?;
    let payment = Payment { payment_ref, amount, by: caller.name.clone() };
    payment.check()?;
    command(&app, caller, ids, Lane::Paying, |target, _| Command::Confirm { target, payment }).await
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
    let Release { reason } = app.door.json(body, BUYER_BODY).await?;
    command(&app, caller, ids, Lane::Releasing, |target, by| Command::Release { target, why: Why { by, reason } }).await
}
