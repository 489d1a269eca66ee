//! What a spreadsheet's row says of an order's lists: its lines, its refunds and its rejected payments.

use std::borrow::Cow;

use serde::Deserialize;

use crate::projections::Order;

pub struct Summary {
    pub items: String,
    pub titles: String,
    pub units: u64,
    pub units_refunded: u64,
    /// It leaves out what was repaid of rejected payments, which the order never received.
    pub refunded: u64,
    pub rejected_payments: usize,
    pub refunds_due: usize,
}

#[derive(Deserialize)]
struct Line<'a> {
    item: &'a str,
    #[serde(borrow)]
    title: Cow<'a, str>,
    quantity: u64,
}

#[derive(Deserialize)]
struct Rejected {
    repaid: bool,
}

#[derive(Deserialize)]
struct Refund {
    lines: Vec<Refunded>,
    amount: u64,
    payment_ref: Option<String>,
}

#[derive(Deserialize)]
struct Refunded {
    quantity: u64,
}

impl Summary {
    pub fn of(order: &Order) -> sqlx::Result<Self> {
        Self::parse(order).map_err(|error| sqlx::Error::Decode(error.into()))
    }

    fn parse(order: &Order) -> serde_json::Result<Self> {
        let lines: Vec<Line> = serde_json::from_str(order.lines.get())?;
        let rejected: Vec<Rejected> = serde_json::from_str(order.rejected_payments.get())?;
        let mut refunds: Vec<Refund> = serde_json::from_str(order.refunds.get())?;
        refunds.retain(|refund| refund.payment_ref.is_none());
        Ok(Self {
            items: Vec::from_iter(lines.iter().map(|line| format!("{} x {}", line.item, line.quantity))).join(" | "),
            titles: Vec::from_iter(lines.iter().map(|line| &*line.title)).join(" | "),
            units: lines.iter().map(|line| line.quantity).sum(),
            units_refunded: refunds.iter().flat_map(|refund| &refund.lines).map(|line| line.quantity).sum(),
            refunded: refunds.iter().map(|refund| refund.amount).sum(),
            rejected_payments: rejected.len(),
            refunds_due: rejected.iter().filter(|payment| !payment.repaid).count(),
        })
    }
}
