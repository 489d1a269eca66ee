//! A reservation on the wire, and the reply that each of a segment's answers becomes.

use axum::http::StatusCode;
use serde::Serialize;
use utoipa::ToSchema;

use crate::actors::{ActivityHandle, Reply, ReservationPage};
use crate::domain::{Answer, OrderLine, Refusal, Reservation, Seq, Text, Time};
use crate::http::paging::encode_cursor;
use crate::http::problem::{Code, Problem};
use crate::http::reply::{Handled, json, ok};

#[derive(Serialize, ToSchema)]
#[schema(as = Reservation)]
pub struct ReservationBody<'a> {
    id: uuid::Uuid,
    activity: &'a str,
    buyer: &'a str,
    /// `held`, `confirmed`, `expired`, `released` or `refunded`.
    status: &'static str,
    lines: Vec<LineBody<'a>>,
    /// The lines at their prices.
    total: u64,
    discount: u64,
    /// What was paid and not rejected, before any refund.
    received: u64,
    currency: Text,
    created_at: Time,
    expires_at: Time,
    /// Of the payment that confirmed it.
    payment_ref: Option<&'a str>,
    /// Those of a live hold, or those that helped to confirm it.
    part_payments: Vec<PartPayment<'a>>,
    /// Payments that bought nothing, and must go back.
    rejected_payments: Vec<RejectedPayment<'a>>,
    refunds: Vec<RefundBody<'a>>,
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
pub struct PartPayment<'a> {
    payment_ref: &'a str,
    amount: u64,
}

#[derive(Serialize, ToSchema)]
pub struct RejectedPayment<'a> {
    payment_ref: &'a str,
    amount: Option<u64>,
    /// Given only if it is not the activity's.
    #[serde(skip_serializing_if = "Option::is_none")]
    currency: Option<&'a str>,
    /// `expired`, `released`, `already_paid`, `wrong_currency`, or `refunded` for a part that was given back.
    cause: &'static str,
    /// Whether a refund has said that it went back.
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
    fn new(live: &'a ActivityHandle, reservation: &'a Reservation, seq: Seq) -> Self {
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
            activity: &live.taken.stream.activity,
            buyer: &hold.buyer,
            status: reservation.status.name(),
            lines: lines(&hold.lines),
            total: hold.total(),
            discount: reservation.discount().unwrap_or(0),
            received: reservation.received(),
            currency: live.latest().rules.terms.currency.clone(),
            created_at: reservation.created_at,
            expires_at: reservation.expires_at,
            payment_ref: reservation.payment().map(|payment| &*payment.payment_ref),
            part_payments: parts.collect(),
            rejected_payments: rejected.collect(),
            refunds: refunds.collect(),
            seq,
        }
    }

    fn all(live: &'a ActivityHandle, reservations: &'a [Reservation], seq: Seq) -> Vec<Self> {
        reservations.iter().map(|reservation| Self::new(live, reservation, seq)).collect()
    }
}

pub fn respond(live: &ActivityHandle, (outcome, seq): Reply) -> Handled {
    match outcome.map_err(|refusal| refuse(live, refusal, seq))? {
        Answer::Made(made) => Ok(json(StatusCode::CREATED, &ReservationBody::new(live, &made, seq))),
        Answer::Reservation(reservation) => ok(&ReservationBody::new(live, &reservation, seq)),
        Answer::Underpaid(reservation) => {
            let paid = reservation.received();
            let due = reservation.due();
            let detail = format!("the payment is logged, but only {paid} of {due} has been paid; the hold stays");
            let problem = Problem::new(Code::Underpaid, detail).with("paid", paid).with("due", due);
            Err(problem.with("reservation", ReservationBody::new(live, &reservation, seq)))
        }
        Answer::RefundRequired(reservation) => {
            let problem =
                Problem::new(Code::RefundRequired, "the payment bought nothing; it is logged, and must go back");
            Err(problem.with("reservation", ReservationBody::new(live, &reservation, seq)))
        }
        other => unreachable!("a call about a reservation was answered {other:?}"),
    }
}

/// For a page that was asked for after `skip` reservations.
pub fn respond_with_page(live: &ActivityHandle, (outcome, seq): Reply<ReservationPage>, skip: usize) -> Handled {
    let (page, has_more) = outcome?;
    let next_cursor = has_more.then(|| encode_cursor([(skip + page.len()) as u64]));
    ok(&ReservationList { reservations: ReservationBody::all(live, &page, seq), next_cursor })
}

/// For a buyer who has no reservations.
pub fn refuse_stranger(refusal: Refusal) -> Problem {
    match refusal {
        Refusal::LimitReached { .. } => Problem::from(refusal).with("reservations", [(); 0]),
        _ => refusal.into(),
    }
}

fn refuse(live: &ActivityHandle, mut refusal: Refusal, seq: Seq) -> Problem {
    let Refusal::LimitReached { reservations, .. } = &mut refusal else { return refusal.into() };
    let reservations = std::mem::take(reservations);
    Problem::from(refusal).with("reservations", ReservationBody::all(live, &reservations, seq))
}
