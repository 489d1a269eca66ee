//! The route that lists orders. It reads a projection, which lags behind the log; `min_seq` waits for it to catch up.

pub mod csv;

use std::time::Duration;

use axum::http::{HeaderMap, Version};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};

use super::reservations::body::{PartPayment, RefundBody, RejectedPayment};
use crate::admission::permits::Lane;
use crate::domain::{ActivityId, BuyerId, Invalid, Status, Text, Time};
use crate::http::extract::one_of;
use crate::http::paging::{fit, foreign_cursor};
use crate::http::transfer::transfer;
use crate::http::{App, Caller, Code, Handled, Problem, Query, Role, State, ok, page_size};
use crate::projections::{Order, OrderFilter, Position};

const MIN_SEQ_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct OrderQuery {
    activity: Option<ActivityId>,
    buyer: Option<BuyerId>,
    /// The order's id.
    reservation: Option<uuid::Uuid>,
    status: Option<String>,
    /// The reference of any of the order's payments, whether accepted, partial or rejected.
    payment_ref: Option<Text>,
    /// Whether the order has a payment that must be repaid.
    refund_due: Option<bool>,
    /// With `activity`: waits up to 10 s until the orders include this seq.
    min_seq: Option<u64>,
    /// The `next_cursor` of the previous page.
    cursor: Option<String>,
    /// The most elements in a page. Default: 100.
    limit: Option<u32>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Order)]
pub struct OrderBody<'a> {
    id: uuid::Uuid,
    activity: &'a str,
    buyer: &'a str,
    status: &'a str,
    /// Each has `item`, `title`, `quantity` and `price`, as they were when the hold was made or last changed.
    #[schema(value_type = Vec<Object>)]
    lines: &'a RawValue,
    /// The sum of each line's price times its quantity.
    total: i64,
    discount: i64,
    /// What was paid and not rejected, before any refund.
    received: i64,
    currency: &'a str,
    /// The currency's decimal places. Left out if the activity uses those of ISO 4217.
    #[serde(skip_serializing_if = "Option::is_none")]
    currency_decimals: Option<i16>,
    created_at: Time,
    expires_at: Time,
    payment_ref: Option<&'a str>,
    /// The amount of the payment that confirmed it, if the shop gave one.
    paid_amount: Option<i64>,
    #[schema(value_type = Vec<PartPayment>)]
    part_payments: &'a RawValue,
    #[schema(value_type = Vec<RejectedPayment>)]
    rejected_payments: &'a RawValue,
    #[schema(value_type = Vec<RefundBody>)]
    refunds: &'a RawValue,
    /// The phase in which the hold was made. Left out if the activity has no phases.
    #[serde(skip_serializing_if = "Option::is_none")]
    phase: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<std::collections::BTreeMap<String, String>>)]
    metadata: Option<&'a RawValue>,
    /// The seq of the last event that changed the order.
    seq: i64,
}

impl<'a> From<&'a Order> for OrderBody<'a> {
    fn from(order: &'a Order) -> Self {
        Self {
            id: order.id,
            activity: &order.activity,
            buyer: &order.buyer,
            status: &order.status,
            lines: &order.lines,
            total: order.total,
            discount: order.discount,
            received: order.received,
            currency: &order.currency,
            currency_decimals: order.currency_decimals,
            created_at: order.created_at.into(),
            expires_at: order.expires_at.into(),
            payment_ref: order.payment_ref.as_deref(),
            paid_amount: order.paid_amount,
            part_payments: &order.part_payments,
            rejected_payments: &order.rejected_payments,
            refunds: &order.refunds,
            phase: order.phase.as_deref(),
            metadata: order.metadata.as_ref().map(|metadata| &*metadata.0),
            seq: order.seq,
        }
    }
}

#[derive(Serialize, ToSchema)]
struct OrderPage<'a> {
    orders: Vec<OrderBody<'a>>,
    next_cursor: Option<String>,
}

/// Orders, by activity and then oldest first. For any key.
#[utoipa::path(
    get, path = "/v1/orders", tag = "reading", security(("bearer" = [])), params(OrderQuery),
    responses((
        status = 200, description = "A page; or, with `Accept: text/csv`, all that match. A failure aborts the body.",
        content((OrderPage = "application/json"), (String = "text/csv")),
    )),
)]
pub async fn list_orders(app: State, caller: Caller, query: Query, headers: HeaderMap, version: Version) -> Handled {
    caller.require(Role::KEYS)?;
    let query: OrderQuery = query.parse()?;
    if self::csv::is_wanted(&headers) {
        return all_as_csv(&app, query, version).await;
    }
    let limit = page_size(query.limit)?;
    let after = query.cursor.as_deref().map(parse_cursor).transpose()?.unwrap_or_default();
    let _permit = app.server.permits.take(Lane::Admin)?;
    let filter = query.into_filter(&app).await?;

    let orders = app.node.projections.orders(&filter, after, limit + 1).await?;
    let page = fit(orders.iter().take(limit as usize).map(OrderBody::from));
    let last = orders[..page.len()].last().filter(|last| last.has_next).map(Order::position);
    let next_cursor = last.map(|(stream, seq)| format!("{stream}-{seq}"));
    ok(&OrderPage { orders: page, next_cursor })
}

async fn all_as_csv(app: &App, query: OrderQuery, version: Version) -> Handled {
    if query.cursor.is_some() || query.limit.is_some() {
        let field = if query.cursor.is_some() { "cursor" } else { "limit" };
        return Err(Invalid::new(field, "does not apply to CSV, which has all the orders that match").into());
    }
    let permit = app.server.permits.take_for_csv(query.activity.as_ref())?;
    let orders = app.node.projections.all_orders(&query.into_filter(app).await?, self::csv::record).await?;
    transfer(permit, version, self::csv::CONTENT_TYPE, self::csv::pages(orders)).await
}

impl OrderQuery {
    /// Finds the activity, and waits for `min_seq`.
    async fn into_filter(self, app: &App) -> Result<OrderFilter, Problem> {
        let Self { activity, buyer, reservation, status, payment_ref, refund_due, min_seq, .. } = self;
        let status =
            status.map(|status| one_of("status", &status, strum::VariantArray::VARIANTS, Status::name)).transpose()?;
        let stream = match &activity {
            Some(activity) => Some(app.node.ownership.head(activity).await?.stream),
            None => None,
        };
        if let Some(seq) = min_seq {
            let stream = stream.as_ref().ok_or_else(|| Invalid::new("min_seq", "needs an `activity`"))?;
            if !app.node.projections.wait_for(stream, seq, MIN_SEQ_TIMEOUT).await? {
                return Err(Problem::new(Code::Unavailable, format!("the orders have not reached min_seq {seq} yet")));
            }
        }
        Ok(OrderFilter { stream, buyer, reservation, status: status.map(Status::name), payment_ref, refund_due })
    }
}

pub fn parse_cursor(cursor: &str) -> Result<Position, Invalid> {
    let parsed = cursor.split_once('-').and_then(|(stream, seq)| Some((stream.parse().ok()?, seq.parse().ok()?)));
    parsed.ok_or_else(foreign_cursor)
}
