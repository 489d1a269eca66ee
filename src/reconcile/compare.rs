//! Compares a file's rows with what the orders claim, one payment at a time. A payment has at most one finding.

use serde::Serialize;
use uuid::Uuid;

use super::amount::{Amount, Money};
use super::layouts::Lists;
use super::records::{Claim, Ledger, Payment};
use super::statement::{Paid, Statement};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display, utoipa::ToSchema)]
#[schema(as = ReconciliationFindingKind)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    PaidWithNoOrder,
    OrderWithNoPayment,
    PaidTwice,
    AmountDiffers,
}

#[derive(Serialize, utoipa::ToSchema)]
#[schema(as = ReconciliationFinding)]
pub struct Finding<'a> {
    pub kind: Kind,
    pub payment_ref: Option<&'a str>,
    pub currency: &'a str,
    pub rows: Vec<usize>,
    pub orders: Vec<Uuid>,
    /// What the file shows, less the refunds in it.
    #[schema(value_type = i64)]
    pub paid: Amount,
    /// What the shop should be left with.
    #[schema(value_type = i64)]
    pub expected: Amount,
    pub detail: String,
}

#[derive(Default)]
pub struct Comparison<'a> {
    pub findings: Vec<Finding<'a>>,
    /// The number of payments that are missing from the file and, according to the orders, were fully refunded.
    pub unseen: usize,
}

pub fn compare<'a>(ledger: &'a Ledger, statement: &'a Statement) -> Comparison<'a> {
    let no_rows = Paid::default();
    let no_claims = Payment::default();
    let unknown = statement.payments.keys().filter(|key| !ledger.payments.contains_key(*key));
    let payments = unknown.map(|key| (key, None)).chain(ledger.payments.iter().map(|(key, it)| (key, Some(it))));
    let payments = payments.map(|(key, payment)| {
        (Some(key.reference.as_str()), key.currency.as_str(), payment, statement.payments.get(key))
    });
    let unpaid = ledger.without_payment.iter().map(|(currency, payment)| (None, *currency, Some(payment), None));

    let mut comparison = Comparison::default();
    for (payment_ref, currency, payment, paid) in payments.chain(unpaid) {
        let payment = payment.unwrap_or(&no_claims);
        let paid = paid.unwrap_or(&no_rows);
        let case = Case::new(payment, paid, &statement.currencies[currency], statement.lists);
        let Some((kind, detail)) = case.fault() else {
            comparison.unseen += usize::from(paid.rows.is_empty() && case.charge > 0 && case.lists != Lists::Refunds);
            continue;
        };
        comparison.findings.push(Finding {
            kind,
            payment_ref,
            currency,
            rows: paid.rows.clone(),
            orders: payment.claims.iter().map(|claim| claim.order.id).collect(),
            paid: paid.charged - paid.returned,
            expected: case.charge - case.refunded,
            detail,
        });
    }
    comparison.findings.sort_by_key(|finding| finding.kind);
    comparison
}

/// One payment, as the orders and as the file record it.
struct Case<'a> {
    payment: &'a Payment<'a>,
    paid: &'a Paid,
    money: &'a Money,
    lists: Lists,
    /// The amount that the orders say was paid.
    charge: Amount,
    /// The amount that the orders say was refunded, or must be.
    refunded: Amount,
}

impl<'a> Case<'a> {
    fn new(payment: &'a Payment, paid: &'a Paid, money: &'a Money, lists: Lists) -> Self {
        let (charge, refunded) = match payment.claims[..] {
            // The shop did not report the rejected payment's amount, so the file's amount is due to be refunded.
            [Claim { rejected: Some(_), reported: None, .. }] if paid.charges == 1 => (paid.charged, paid.charged),
            _ => (payment.claims.iter().map(|claim| claim.charge).sum(), payment.refunded),
        };
        Self { payment, paid, money, lists, charge, refunded }
    }

    fn fault(&self) -> Option<(Kind, String)> {
        let Self { payment: Payment { claims, pool, .. }, paid, charge, refunded, .. } = *self;
        let show = |amount| self.money.show(amount);
        let net = paid.charged - paid.returned;
        let kept = charge - refunded;
        let lacks_refund = paid.is_marked_partly_returned && paid.returned <= paid.marked_returned;
        let in_file = match (paid.charged, paid.returned) {
            (charged, _) if lacks_refund => {
                format!("the file has {}, marked as partly refunded, and no row for that refund", show(charged))
            }
            (0, 0) if self.lists == Lists::Refunds => "the file has no refund".to_owned(),
            (0, 0) => "the file has no payment".to_owned(),
            (charged, 0) => format!("the file has {}", show(charged)),
            (0, returned) => format!("the file has only {} refunded", show(returned)),
            (charged, returned) => format!("the file has {} paid and {} refunded", show(charged), show(returned)),
        };

        if let Some(owed) = claims.iter().filter_map(|claim| claim.rejected).find(|rejected| !rejected.repaid) {
            let kind = if owed.cause == "already_paid" { Kind::PaidTwice } else { Kind::PaidWithNoOrder };
            return Some((kind, format!("rejected ({}) and not marked repaid; {in_file}", owed.cause)));
        }
        if claims.is_empty() {
            let kind = if net > 0 { Kind::PaidWithNoOrder } else { Kind::AmountDiffers };
            return (net != 0).then(|| (kind, format!("no order has this payment in {}; {in_file}", self.money.code)));
        }
        if kept < 0 && pool.is_none() {
            return Some((Kind::AmountDiffers, format!("{} more was refunded than was paid; {in_file}", show(-kept))));
        }
        if self.lists == Lists::Refunds {
            let detail = || format!("{in_file}; the orders have {} refunded", show(refunded));
            return (-net != refunded).then(|| (Kind::AmountDiffers, detail()));
        }
        if paid.charges == 0 && charge > 0 {
            let needs_no_row = kept == 0 && paid.returned == 0 && pool.is_none();
            let due = if kept > 0 { kept } else { charge };
            return (!needs_no_row).then(|| (Kind::OrderWithNoPayment, format!("{} is due; {in_file}", show(due))));
        }

        let reported: Option<Amount> = claims.iter().map(|claim| claim.reported).sum();
        let misreported = reported.filter(|&reported| reported != charge && !paid.rows.is_empty());
        let agrees = match self.lists {
            // Some files list a payment net of its refunds.
            Lists::Payments => paid.charged == charge || net == kept,
            // Money that went out and came back, such as a refund that failed, is on both sides of the file.
            _ => paid.charged >= charge && net == kept,
        };
        if agrees && misreported.is_none() && !lacks_refund {
            return None;
        }
        let told = misreported.map(|reported| format!(", and the shop reported {}", show(reported)));
        let refunds = if refunded == 0 { String::new() } else { format!(" and {} refunded", show(refunded)) };
        let detail = format!("{in_file}; the orders have {}{refunds}{}", show(charge), told.unwrap_or_default());
        // A failed refund also adds a row of incoming money, but then the net amount does not exceed the charge.
        if paid.charges > claims.len() && net > charge {
            return Some((Kind::PaidTwice, format!("{} payments: {detail}", paid.charges)));
        }
        Some((Kind::AmountDiffers, detail))
    }
}
