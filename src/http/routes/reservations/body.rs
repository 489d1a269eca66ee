//! A reservation's JSON, and the HTTP reply for each answer from a segment.

use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde::Serialize;
use utoipa::ToSchema;

use crate::actors::{ActivityHandle, Reply, ReservationPage};
use crate::domain::{Answer, OrderLine, Refusal, Reservation, Seq, Text, Time};
use crate::http::paging::encode_cursor;
use crate::http::reply::Rendered;
use crate::http::{Code, Handled, Problem, ok};

#[derive(Serialize, ToSchema)]
#[schema(as = Reservation)]
pub struct ReservationBody<'a> {
    id: uuid::Uuid,
    activity: &'a str,
    buyer: &'a str,
    /// `held`, `confirmed`, `expired`, `released` or `refunded`.
    status: &'static str,
    lines: Vec<LineBody<'a>>,
    /// The sum of each line's price times its quantity.
    total: u64,
    discount: u64,
    /// What was paid and not rejected, before any refund.
    received: u64,
    currency: Text,
    created_at: Time,
    expires_at: Time,
    /// The reference of the payment that confirmed the reservation.
    payment_ref: Option<&'a str>,
    /// The part payments made on a current hold, or those that helped to confirm the reservation.
    part_payments: Vec<PartPayment<'a>>,
    /// Payments that bought nothing, and must be repaid.
    rejected_payments: Vec<RejectedPayment<'a>>,
    refunds: Vec<RefundBody<'a>>,
    /// A seq of the activity's log at which the reservation was in this state.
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
pub struct PartPayment<'a> {
    payment_ref: &'a str,
    amount: u64,
}

#[derive(Serialize, ToSchema)]
pub struct RejectedPayment<'a> {
    payment_ref: &'a str,
    amount: Option<u64>,
    /// Present only if it differs from the activity's currency.
    #[serde(skip_serializing_if = "Option::is_none")]
    currency: Option<&'a str>,
    /// `expired`, `released`, `already_paid`, `wrong_currency`, or `refunded` for a part that was given back.
    cause: &'static str,
    /// Whether a refund has marked this payment as repaid.
    repaid: bool,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Refund)]
pub struct RefundBody<'a> {
    refund_ref: &'a str,
    lines: Vec<LineBody<'a>>,
    restock: bool,
    amount: u64,
    /// The rejected payment that it repays.
    payment_ref: Option<&'a str>,
}

fn lines(lines: &[OrderLine]) -> Vec<LineBody<'_>> {
    lines.iter().map(|line| LineBody { item: &line.item, quantity: line.quantity, price: line.price }).collect()
}

#[derive(Serialize, ToSchema)]
pub struct ReservationList<'a> {
    reservations: Vec<ReservationBody<'a>>,
    next_cursor: Option<String>,
}

impl<'a> ReservationBody<'a> {
    fn new(handle: &'a ActivityHandle, reservation: &'a Reservation, seq: Seq) -> Self {
        let hold = &reservation.hold;
        let refunds = reservation.refunds().iter().map(|(refund, refunded)| RefundBody {
            refund_ref: &refund.refund_ref,
            lines: lines(refunded),
            restock: refund.restock,
            amount: refund.amount,
            payment_ref: refund.repays.as_deref(),
        });
        let rejected = reservation.rejected_payments().iter().map(|(payment, cause)| RejectedPayment {
            payment_ref: &payment.payment_ref,
            amount: payment.amount,
            currency: payment.currency.as_deref(),
            cause: cause.name(),
            repaid: reservation.is_repaid(&payment.payment_ref),
        });
        let parts = reservation.part_payments().iter();
        let parts = parts.map(|part| PartPayment { payment_ref: &part.payment_ref, amount: part.amount.unwrap_or(0) });
        Self {
            id: hold.id.0,
            activity: &handle.taken.stream.activity,
            buyer: &hold.buyer,
            status: reservation.status.name(),
            lines: lines(&hold.lines),
            total: hold.total(),
            discount: reservation.discount().unwrap_or(0),
            received: reservation.received(),
            currency: handle.view.read().status().rules.terms.currency.clone(),
            created_at: reservation.created_at,
            expires_at: reservation.expires_at,
            payment_ref: reservation.payment().map(|payment| &*payment.payment_ref),
            part_payments: parts.collect(),
            rejected_payments: rejected.collect(),
            refunds: refunds.collect(),
            seq,
        }
    }

    fn all(handle: &'a ActivityHandle, reservations: &'a [Reservation], seq: Seq) -> Vec<Self> {
        reservations.iter().map(|reservation| Self::new(handle, reservation, seq)).collect()
    }
}

pub fn respond(handle: &ActivityHandle, reply: Reply) -> Handled {
    render(handle, reply).map(Rendered::into_response)
}

pub fn render(handle: &ActivityHandle, (outcome, seq): Reply) -> Result<Rendered, Problem> {
    match outcome.map_err(|refusal| refuse(handle, refusal, seq))? {
        Answer::Made(made) => Ok(Rendered::new(StatusCode::CREATED, &ReservationBody::new(handle, &made, seq))),
        Answer::Reservation(reservation) => {
            Ok(Rendered::new(StatusCode::OK, &ReservationBody::new(handle, &reservation, seq)))
        }
        Answer::Underpaid(reservation) => {
            let paid = reservation.received();
            let due = reservation.due();
            let detail = format!("the payment is logged, but only {paid} of {due} has been paid; the hold stays");
            let problem = Problem::new(Code::Underpaid, detail).with("paid", paid).with("due", due);
            Err(problem.with("reservation", ReservationBody::new(handle, &reservation, seq)))
        }
        Answer::RefundRequired(reservation) => {
            let problem =
                Problem::new(Code::RefundRequired, "the payment bought nothing; it is logged, and must go back");
            Err(problem.with("reservation", ReservationBody::new(handle, &reservation, seq)))
        }
        other => unreachable!("a call about a reservation was answered {other:?}"),
    }
}

/// Renders a page of reservations that starts after the first `skip`.
pub fn respond_with_page(handle: &ActivityHandle, (outcome, seq): Reply<ReservationPage>, skip: usize) -> Handled {
    let (page, has_more) = outcome?;
    let next_cursor = has_more.then(|| encode_cursor([(skip + page.len()) as u64]));
    ok(&ReservationList { reservations: ReservationBody::all(handle, &page, seq), next_cursor })
}

/// Renders a refusal for a buyer who has no reservations to list with it.
pub fn refuse_stranger(refusal: Refusal) -> Problem {
    match refusal {
        Refusal::LimitReached { .. } => Problem::from(refusal).with("reservations", [(); 0]),
        _ => refusal.into(),
    }
}

fn refuse(handle: &ActivityHandle, mut refusal: Refusal, seq: Seq) -> Problem {
    let Refusal::LimitReached { reservations, .. } = &mut refusal else { return refusal.into() };
    let reservations = std::mem::take(reservations);
    Problem::from(refusal).with("reservations", ReservationBody::all(handle, &reservations, seq))
}
