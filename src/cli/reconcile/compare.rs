//! Sets a file's entries against the orders' claims, one payment ref at a time. A payment has at most one finding.

use indexmap::IndexMap;
use serde::Serialize;
use uuid::Uuid;

use super::amount::{Amount, Money};
use super::books::{Books, Claim};
use super::statement::Entry;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    PaidWithNoOrder,
    OrderWithNoPayment,
    PaidTwice,
    AmountDiffers,
}

impl Kind {
    pub fn words(self) -> &'static str {
        match self {
            Self::PaidWithNoOrder => "paid with no order",
            Self::OrderWithNoPayment => "order with no payment",
            Self::PaidTwice => "paid twice",
            Self::AmountDiffers => "amount differs",
        }
    }
}

#[derive(Serialize)]
pub struct Finding<'a> {
    pub kind: Kind,
    pub payment_ref: Option<&'a str>,
    pub rows: Vec<usize>,
    pub orders: Vec<Uuid>,
    /// What the file shows, less the refunds in it.
    pub paid: Amount,
    /// What the shop should be left with.
    pub expected: Amount,
    pub detail: String,
}

/// The file's rows for one payment.
#[derive(Default)]
struct Paid {
    rows: Vec<usize>,
    charges: usize,
    charged: Amount,
    returned: Amount,
}

pub fn compare<'a>(books: &Books<'a>, entries: &[Entry<'a>], money: &Money) -> Vec<Finding<'a>> {
    let mut file = IndexMap::<&str, Paid>::new();
    for entry in entries {
        let refunded = books.payment_refunded_by(entry.reference);
        let paid = file.entry(refunded.unwrap_or(entry.reference)).or_default();
        paid.rows.push(entry.row);
        if refunded.is_some() || entry.amount < 0 {
            paid.returned += entry.amount.abs();
        } else if entry.amount > 0 {
            paid.charges += 1;
            paid.charged += entry.amount;
        }
    }

    let judge = Judge { money, file_lists_refunds: file.values().any(|paid| paid.returned > 0) };
    let nothing = Paid::default();
    let unknown = file.keys().filter(|reference| !books.payments.contains_key(**reference));
    let payments = unknown.map(|reference| (*reference, &[][..]));
    let payments = payments.chain(books.payments.iter().map(|(reference, claims)| (*reference, &claims[..])));
    let cases = payments.map(|(reference, claims)| (Some(reference), claims, file.get(reference).unwrap_or(&nothing)));
    let cases = cases.chain(books.without_payment.chunks(1).map(|claims| (None, claims, &nothing)));

    let mut findings = Vec::from_iter(cases.filter_map(|(payment_ref, claims, paid)| {
        let expected = kept(claims);
        let (kind, detail) = judge.fault(claims, paid)?;
        let (rows, orders) = (paid.rows.clone(), claims.iter().map(|claim| claim.order.id).collect());
        Some(Finding { kind, payment_ref, rows, orders, paid: paid.charged - paid.returned, expected, detail })
    }));
    findings.sort_by_key(|finding| finding.kind);
    findings
}

/// What is left of a payment once all that should go back has gone.
fn kept(claims: &[Claim]) -> Amount {
    claims.iter().filter(|claim| claim.rejected.is_none()).map(|claim| claim.charge - claim.refunded).sum()
}

struct Judge<'a> {
    money: &'a Money,
    /// A file with no refund at all says nothing about refunds. One that has any is taken to have them all.
    file_lists_refunds: bool,
}

impl Judge<'_> {
    fn fault(&self, claims: &[Claim], paid: &Paid) -> Option<(Kind, String)> {
        let show = |amount| self.money.show(amount);
        let (net, kept) = (paid.charged - paid.returned, kept(claims));
        let in_file = match (paid.charged, paid.returned) {
            (0, 0) => "the file has no payment".to_owned(),
            (charged, 0) => format!("the file has {}", show(charged)),
            (charged, returned) => format!("the file has {} paid and {} refunded", show(charged), show(returned)),
        };

        if let Some(owed) = claims.iter().filter_map(|claim| claim.rejected).find(|rejected| !rejected.repaid) {
            let kind = if owed.cause == "already_paid" { Kind::PaidTwice } else { Kind::PaidWithNoOrder };
            return Some((kind, format!("rejected ({}) and not marked repaid; {in_file}", owed.cause)));
        }
        if claims.is_empty() {
            let kind = if net > 0 { Kind::PaidWithNoOrder } else { Kind::AmountDiffers };
            return (net != 0).then(|| (kind, format!("no order has this payment; {in_file}")));
        }
        if kept < 0 {
            return Some((Kind::AmountDiffers, format!("{} more was refunded than was paid; {in_file}", show(-kept))));
        }
        if paid.charges == 0 && kept > 0 {
            return Some((Kind::OrderWithNoPayment, format!("{} is due; {in_file}", show(kept))));
        }

        let charge = match claims {
            // Nobody said what it was, and all of it has gone back.
            [Claim { rejected: Some(_), reported: None, .. }] if paid.charges == 1 => paid.charged,
            _ => claims.iter().map(|claim| claim.charge).sum(),
        };
        let reported: Option<Amount> = claims.iter().map(|claim| claim.reported).sum();
        let misreported = reported.filter(|&reported| reported != charge && !paid.rows.is_empty());
        let told = misreported.map(|reported| format!(", and the shop reported {}", show(reported)));
        // Some providers list a payment as what is left of it, and drop one of which nothing is.
        let agrees = net == kept || (!self.file_lists_refunds && paid.charged == charge);
        if (agrees && told.is_none()) || (paid.charges == 0 && paid.returned == charge - kept) {
            return None;
        }
        let refunded = if charge == kept { String::new() } else { format!(" and {} refunded", show(charge - kept)) };
        let detail = format!("{in_file}; the orders have {}{refunded}{}", show(charge), told.unwrap_or_default());
        if paid.charges > claims.len() && paid.charged > charge && net > kept {
            return Some((Kind::PaidTwice, format!("{} payments: {detail}", paid.charges)));
        }
        Some((Kind::AmountDiffers, detail))
    }
}
