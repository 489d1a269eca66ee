//! What an activity's orders say was paid and given back, by payment ref.

use std::collections::HashMap;

use anyhow::Result;
use indexmap::IndexMap;
use reqwest::Method;
use serde::Deserialize;
use uuid::Uuid;

use super::amount::Amount;
use crate::cli::client::Client;
use crate::cli::orders::caught_up;

const PAGE_SIZE: &str = "10000";

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Expect {
    /// The order's `total`
    Total,
    /// The `amount` that it was confirmed with, for a shop that adds shipping or gives discounts
    PaidAmount,
}

#[derive(Deserialize)]
pub struct Order {
    pub id: Uuid,
    status: String,
    pub total: u64,
    payment_ref: Option<String>,
    paid_amount: Option<u64>,
    rejected_payments: Vec<Rejected>,
    refunds: Vec<Refund>,
}

#[derive(Deserialize)]
pub struct Rejected {
    payment_ref: String,
    pub amount: Option<u64>,
    pub cause: String,
    pub repaid: bool,
}

#[derive(Deserialize)]
struct Refund {
    refund_ref: String,
    amount: u64,
    payment_ref: Option<String>,
}

impl Order {
    fn was_confirmed(&self) -> bool {
        matches!(self.status.as_str(), "confirmed" | "refunded")
    }
}

/// The orders that have to do with money, and a seq that they have all reached.
pub async fn fetch(client: &Client, activity: &str) -> Result<(Vec<Order>, u64)> {
    #[derive(Deserialize)]
    struct Page {
        orders: Vec<Order>,
        next_cursor: Option<String>,
    }
    let seq = caught_up(client, activity).await?;
    let (mut orders, mut cursor) = (Vec::new(), None::<String>);
    loop {
        let query = [("activity", Some(activity)), ("limit", Some(PAGE_SIZE)), ("cursor", cursor.as_deref())];
        let request = client.request(Method::GET, &["v1", "orders"]).query(&query).query(&[("min_seq", seq)]);
        let page: Page = client.json(request).await?;
        orders.extend(page.orders.into_iter().filter(|it| it.was_confirmed() || !it.rejected_payments.is_empty()));
        cursor = page.next_cursor;
        if cursor.is_none() {
            return Ok((orders, seq));
        }
    }
}

/// One order's word on one payment.
pub struct Claim<'a> {
    pub order: &'a Order,
    /// What should have been paid.
    pub charge: Amount,
    /// What the shop said was paid.
    pub reported: Option<Amount>,
    /// Refunded from the order. A rejected payment goes back whole, or not at all.
    pub refunded: Amount,
    pub rejected: Option<&'a Rejected>,
}

#[derive(Default)]
pub struct Books<'a> {
    /// A payment has several claims if it was reported for several reservations.
    pub payments: IndexMap<&'a str, Vec<Claim<'a>>>,
    /// Orders that were confirmed with no payment, by an instant checkout.
    pub without_payment: Vec<Claim<'a>>,
    /// The payment that each refund ref gave back; `None` if the ref was used for several.
    refunds: HashMap<&'a str, Option<&'a str>>,
}

impl<'a> Books<'a> {
    pub fn new(orders: &'a [Order], expect: Expect) -> Self {
        let mut books = Self::default();
        for order in orders {
            let mut refunded = 0;
            for refund in &order.refunds {
                let payment = refund.payment_ref.as_deref().or(order.payment_ref.as_deref());
                if payment == order.payment_ref.as_deref() {
                    refunded += Amount::from(refund.amount);
                }
                let known = books.refunds.entry(&refund.refund_ref).or_insert(payment);
                *known = known.filter(|_| *known == payment);
            }
            if order.was_confirmed() {
                let reported = order.paid_amount.map(Amount::from);
                let charge = reported.filter(|_| matches!(expect, Expect::PaidAmount)).unwrap_or(order.total.into());
                let claim = Claim { order, charge, reported, refunded, rejected: None };
                match &order.payment_ref {
                    Some(payment_ref) => books.payments.entry(payment_ref).or_default().push(claim),
                    None => books.without_payment.push(claim),
                }
            }
            for rejected in &order.rejected_payments {
                let (charge, reported) =
                    (rejected.amount.unwrap_or(order.total).into(), rejected.amount.map(Into::into));
                let claim = Claim { order, charge, reported, refunded: 0, rejected: Some(rejected) };
                books.payments.entry(&rejected.payment_ref).or_default().push(claim);
            }
        }
        books
    }

    /// The payment that `reference` gave back, if it is the ref of a refund and of no payment.
    pub fn payment_refunded_by(&self, reference: &str) -> Option<&'a str> {
        self.refunds.get(reference).copied().flatten().filter(|_| !self.payments.contains_key(reference))
    }

    pub fn knows(&self, reference: &str) -> bool {
        self.payments.contains_key(reference) || self.refunds.contains_key(reference)
    }

    pub fn references(&self) -> impl Iterator<Item = &'a str> {
        self.payments.keys().chain(self.refunds.keys()).copied()
    }
}
