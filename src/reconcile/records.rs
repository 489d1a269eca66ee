//! Collects what the activities' orders say was paid and refunded, by payment ref and currency. Amounts in different
//! currencies are never added together.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::amount::{Amount, Money};
use crate::domain::pseudonym::is_hashed_ref;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Expect {
    /// What the order `received`, and at least what was due
    Received,
    /// The order's `total`, less its `discount`
    Total,
    /// The `amount` that it was confirmed with, even if that is less than was due
    PaidAmount,
}

#[derive(Deserialize)]
pub struct Order {
    pub id: Uuid,
    status: String,
    total: u64,
    discount: u64,
    received: u64,
    payment_ref: Option<String>,
    paid_amount: Option<u64>,
    part_payments: Vec<Part>,
    rejected_payments: Vec<Rejected>,
    refunds: Vec<Refund>,
}

#[derive(Deserialize)]
struct Part {
    payment_ref: String,
    amount: u64,
}

#[derive(Deserialize)]
pub struct Rejected {
    payment_ref: String,
    amount: Option<u64>,
    /// Present only if it differs from the activity's currency.
    currency: Option<String>,
    pub cause: String,
    pub repaid: bool,
}

#[derive(Deserialize)]
struct Refund {
    refund_ref: String,
    amount: u64,
    /// The rejected payment that it repays.
    payment_ref: Option<String>,
}

impl Order {
    fn was_confirmed(&self) -> bool {
        matches!(self.status.as_str(), "confirmed" | "refunded")
    }

    fn refs_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let parts = self.part_payments.iter_mut().map(|part| &mut part.payment_ref);
        let rejected = self.rejected_payments.iter_mut().map(|payment| &mut payment.payment_ref);
        let refunds = self.refunds.iter_mut().flat_map(|it| it.payment_ref.iter_mut().chain([&mut it.refund_ref]));
        self.payment_ref.iter_mut().chain(parts).chain(rejected).chain(refunds)
    }

    pub fn involves_money(&self) -> bool {
        self.was_confirmed() || !self.rejected_payments.is_empty() || !self.part_payments.is_empty()
    }
}

#[derive(Serialize, utoipa::ToSchema)]
#[schema(as = ReconciledActivity)]
pub struct Activity {
    pub activity: String,
    /// The orders reflect the log at least up to this seq.
    pub seq: u64,
    pub currency: String,
    #[serde(skip)]
    money: Money,
    /// The orders that involve money. The others are dropped as they are read.
    #[serde(skip)]
    pub orders: Vec<Order>,
}

impl Activity {
    pub fn new(activity: String, seq: u64, money: Money, orders: Vec<Order>) -> Self {
        Self { activity, seq, currency: money.code.clone(), money, orders }
    }

    /// Whether some orders have only keyed hashes of their refs, because their buyers were erased.
    pub fn has_erased_refs(&mut self) -> bool {
        self.orders.iter_mut().flat_map(Order::refs_mut).any(|reference| is_hashed_ref(reference))
    }

    /// Gives those orders their refs back for the length of a comparison, given the file's refs by their hashes.
    pub fn recover_refs(&mut self, by_hash: &HashMap<String, String>) {
        for reference in self.orders.iter_mut().flat_map(Order::refs_mut) {
            if let Some(plain) = by_hash.get(reference) {
                reference.clone_from(plain);
            }
        }
    }
}

/// Identifies a payment. The same ref in another currency is a different payment.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct PaymentKey {
    pub reference: String,
    pub currency: String,
}

/// What one order says about one payment.
pub struct Claim<'a> {
    pub order: &'a Order,
    /// What should have been paid.
    pub charge: Amount,
    /// What the shop said was paid.
    pub reported: Option<Amount>,
    pub rejected: Option<&'a Rejected>,
}

#[derive(Default)]
pub struct Payment<'a> {
    /// There are several if the payment was reported for several reservations.
    pub claims: Vec<Claim<'a>>,
    /// The refunds of its orders, plus the whole amount of each claim that was rejected.
    pub refunded: Amount,
    /// Set for the payments of a refunded order that was paid in parts. The order does not say which of them the
    /// money went back through, so their refunds are all counted under the payment with this index.
    pub pool: Option<usize>,
}

#[derive(Default)]
pub struct Ledger<'a> {
    pub payments: IndexMap<PaymentKey, Payment<'a>>,
    /// Orders that were confirmed with no payment, by an instant checkout, each with its currency.
    pub without_payment: Vec<(&'a str, Payment<'a>)>,
    /// The currencies by code, with the activities' own currencies first.
    pub currencies: IndexMap<String, Money>,
    /// The index of a payment with each ref.
    payment_refs: HashMap<&'a str, usize>,
    /// The index of the payment that each refund ref gave back; `None` if the ref was used for several.
    refund_refs: HashMap<&'a str, Option<usize>>,
}

impl<'a> Ledger<'a> {
    pub fn new(activities: &'a [Activity], expect: Expect) -> Result<Self> {
        let mut ledger = Self::default();
        for Activity { currency, money, .. } in activities {
            let known = ledger.currencies.entry(currency.clone()).or_insert_with(|| money.clone());
            ensure!(
                known.scale() == money.scale(),
                "the activities give {currency} different decimals; check each alone"
            );
        }
        for activity in activities {
            for order in &activity.orders {
                ledger.add(activity, order, expect);
            }
        }
        for index in 0..ledger.payments.len() {
            if ledger.payments[index].pool.is_some() {
                let head = ledger.pool_head(index);
                ledger.payments[index].pool = Some(head);
                let refunded = std::mem::take(&mut ledger.payments[index].refunded);
                ledger.payments[head].refunded += refunded;
            }
        }
        Ok(ledger)
    }

    fn add(&mut self, activity: &'a Activity, order: &'a Order, expect: Expect) {
        let currency = &activity.currency;
        let refunded = order.refunds.iter().filter(|refund| refund.payment_ref.is_none());
        let refunded: Amount = refunded.map(|refund| Amount::from(refund.amount)).sum();

        let mut parts = Vec::new();
        let mut rest = order.total.saturating_sub(order.discount);
        let mut received = order.received;
        for Part { payment_ref, amount } in &order.part_payments {
            let charge = Amount::from(*amount);
            let claim = Claim { order, charge, reported: Some(charge), rejected: None };
            parts.push(self.claim(payment_ref, currency, claim));
            rest = rest.saturating_sub(*amount);
            received = received.saturating_sub(*amount);
        }

        let reported = order.paid_amount.map(Amount::from);
        let charge = match expect {
            // Format 1 confirmed an order for any amount, so one may have received less than was due.
            Expect::Received => received.max(rest),
            Expect::Total => rest,
            Expect::PaidAmount => order.paid_amount.unwrap_or(rest),
        };
        let claim = Claim { order, charge: charge.into(), reported, rejected: None };
        let mut confirming = None;
        match &order.payment_ref {
            _ if !order.was_confirmed() => {}
            None => self.without_payment.push((currency, Payment { claims: vec![claim], refunded, pool: None })),
            Some(payment_ref) => {
                let index = self.claim(payment_ref, currency, claim);
                self.payments[index].refunded += refunded;
                for part in parts.into_iter().filter(|_| refunded > 0) {
                    let head = self.pool_head(part);
                    self.payments[head].pool = Some(self.pool_head(index));
                }
                confirming = Some(index);
            }
        }

        let rejections = self.add_rejected(activity, order);
        for refund in &order.refunds {
            let payment = refund.payment_ref.as_deref().and_then(|it| rejections.get(it).copied()).or(confirming);
            let known = self.refund_refs.entry(&refund.refund_ref).or_insert(payment);
            *known = known.filter(|_| *known == payment);
        }
    }

    /// Returns the index of each rejected payment, by its ref.
    fn add_rejected(&mut self, activity: &Activity, order: &'a Order) -> HashMap<&'a str, usize> {
        let mut indexes = HashMap::new();
        for rejected in &order.rejected_payments {
            let code = rejected.currency.as_ref().unwrap_or(&activity.currency).to_uppercase();
            // A code outside ISO 4217 is most likely another name for the activity's currency, such as RMB.
            let money = || Money::new(code.clone(), None).unwrap_or_else(|_| activity.money.renamed(&code));
            self.currencies.entry(code.clone()).or_insert_with(money);
            let charge = rejected.amount.unwrap_or(order.total).into();
            let claim = Claim { order, charge, reported: rejected.amount.map(Into::into), rejected: Some(rejected) };
            let index = self.claim(&rejected.payment_ref, &code, claim);
            self.payments[index].refunded += charge;
            indexes.insert(rejected.payment_ref.as_str(), index);
        }
        indexes
    }

    /// Returns the payment's index.
    fn claim(&mut self, reference: &'a str, currency: &str, claim: Claim<'a>) -> usize {
        let entry = self.payments.entry(PaymentKey { reference: reference.to_owned(), currency: currency.to_owned() });
        let index = entry.index();
        entry.or_default().claims.push(claim);
        self.payment_refs.entry(reference).or_insert(index);
        index
    }

    /// Finds the head of a payment's pool (union-find with path halving). A payment in no pool starts its own.
    fn pool_head(&mut self, mut index: usize) -> usize {
        loop {
            let parent = *self.payments[index].pool.get_or_insert(index);
            if parent == index {
                return index;
            }
            self.payments[index].pool = self.payments[parent].pool;
            index = parent;
        }
    }

    pub fn payment_named(&self, reference: &str) -> Option<&PaymentKey> {
        self.key(*self.payment_refs.get(reference)?)
    }

    pub fn payment_refunded_by(&self, refund_ref: &str) -> Option<&PaymentKey> {
        self.key((*self.refund_refs.get(refund_ref)?)?)
    }

    /// The payment that the refunds of this one are counted under, if it is in a pool.
    pub fn pool_of(&self, key: &PaymentKey) -> Option<&PaymentKey> {
        self.key(self.payments.get(key)?.pool?)
    }

    fn key(&self, index: usize) -> Option<&PaymentKey> {
        self.payments.get_index(index).map(|(key, _)| key)
    }

    pub fn knows(&self, reference: &str) -> bool {
        self.payment_refs.contains_key(reference) || self.refund_refs.contains_key(reference)
    }

    pub fn references(&self) -> impl Iterator<Item = &'a str> {
        self.payment_refs.keys().chain(self.refund_refs.keys()).copied()
    }
}
