//! Enters payments, and checks the money: a hold is confirmed exactly when what is due has been paid, one payment buys
//! once, and no more goes back than came in. Format 1 had none of these rules, so its events are only added up.

use hashbrown::{HashMap, HashSet};

use super::{Ledger, Line, Name, Payment};
use crate::domain::Seq;
use crate::events::schema::stored::*;

#[derive(Default)]
pub struct Money {
    refs: HashSet<Name>,
    /// By order: what it has received, less what has been refunded.
    balances: HashMap<usize, i128>,
    /// By order: the part payments of its open hold, as positions among the ledger's payments.
    parts: HashMap<usize, Vec<usize>>,
    /// The part payments of a hold that has just ended, last first. The next events must reject them.
    to_reject: Vec<usize>,
    /// The orders that have had another total. A payment with no amount could be for that one.
    repriced: HashSet<usize>,
}

impl Ledger {
    pub(super) fn pay_part(&mut self, seq: Seq, at: i64, part: &PartPaidV2) -> Result<(), String> {
        let order = self.find(seq, &part.hold)?;
        let status = self.orders[order].status;
        require!(self, status == "held", "a reservation that is {status} takes a part payment");
        let amount = part.payment.amount.ok_or("a part payment has no amount")?;
        let paid = self.receive(order, amount);
        let due = self.due(order, part.discount);
        require!(self, paid < due, "{paid} of {due} is paid, and the hold is not confirmed");
        require!(
            self,
            (paid, due) == (part.paid.into(), part.due.into()),
            "it should say that {paid} of {due} is paid"
        );
        let entry = Payment { received: amount, is_part: true, ..Payment::new(seq, at, Some(amount), part.discount) };
        let position = self.enter_payment(&part.hold, part.payment.payment_ref, part.shared, entry);
        self.money.parts.entry(order).or_default().push(position);
        Ok(())
    }

    pub(super) fn pay_in_full(&mut self, seq: Seq, at: i64, order: usize, event: &ConfirmedV2) {
        let ConfirmedV1 { ref hold, payment_ref, amount, .. } = event.confirmed;
        let Some(payment_ref) = payment_ref else {
            require!(self, self.settings().instant && event.received == 0, "a hold is confirmed with no payment");
            return;
        };
        let is_clear = amount.is_some() || !self.money.repriced.contains(&order);
        require!(self, is_clear, "a hold whose total has changed is confirmed with no amount");
        self.money.parts.remove(&order);
        let due = self.due(order, event.discount);
        let rest = u64::try_from(due - self.receive(order, 0)).unwrap_or(0);
        let brought = amount.unwrap_or(rest);
        let paid = self.receive(order, brought);
        require!(self, paid >= due || self.is_old_event, "the hold is confirmed with {paid} of {due} paid");
        require!(self, paid == event.received.into(), "it should say that {paid} was received");
        let entry = Payment { received: brought, ..Payment::new(seq, at, amount, event.discount) };
        self.enter_payment(hold, payment_ref, event.shared, entry);
    }

    pub(super) fn reject(&mut self, seq: Seq, at: i64, event: &PaymentRejectedV2) -> Result<(), String> {
        let PaymentRejectedV1 { ref hold, ref payment, cause } = event.rejected;
        let order = self.find(seq, hold)?;
        let known = self.payments.get_index_of(&(hold.reservation, payment.payment_ref.into()));
        let parts = self.money.parts.get_mut(&order).filter(|_| cause == "refunded");
        let given_back = parts.and_then(|parts| parts.extract_if(.., |part| Some(*part) == known).next());
        if let Some(position) = self.money.to_reject.pop().or(given_back) {
            let part = &mut self.payments[position];
            require!(self, part.amount == payment.amount, "a part payment is rejected with another amount");
            part.rejection = Some(cause.into());
            *self.money.balances.entry(order).or_default() -= i128::from(std::mem::take(&mut part.received));
            return Ok(());
        }
        let is_foreign = event.currency.is_some_and(|currency| currency != self.settings().currency);
        require!(self, is_foreign == (cause == "wrong_currency"), "the cause {cause} does not fit the currency");
        require!(self, is_foreign || self.orders[order].status != "held", "a payment for an open hold was rejected");
        let entry = Payment {
            currency: event.currency.map(Name::from),
            rejection: Some(cause.into()),
            ..Payment::new(seq, at, payment.amount, event.discount)
        };
        self.enter_payment(hold, payment.payment_ref, event.shared, entry);
        Ok(())
    }

    pub(super) fn check_money_of_change(&mut self, order: usize, before: &[Line]) {
        let is_unpaid = self.money.parts.get(&order).is_none_or(Vec::is_empty);
        require!(self, is_unpaid, "a hold with a part payment is changed");
        if total(before) != total(&self.orders[order].lines) {
            self.money.repriced.insert(order);
        }
    }

    /// Notes that a hold has ended unpaid, so the next events must reject its part payments.
    pub(super) fn owe_parts_back(&mut self, order: usize) {
        self.money.to_reject = self.money.parts.remove(&order).unwrap_or_default();
        self.money.to_reject.reverse();
    }

    /// Checks that `next` rejects the part payment whose turn it is, if there is one.
    pub(super) fn check_parts_follow(&mut self, next: &Data) {
        let Some(&position) = self.money.to_reject.last() else { return };
        let ((id, payment_ref), _) = self.payments.get_index(position).expect("a part payment is in the ledger");
        let follows = matches!(next, Data::PaymentRejected(Detailed { event: PaymentRejectedV2 { rejected, .. }, .. })
            if rejected.hold.reservation == *id && rejected.payment.payment_ref == payment_ref);
        if !follows {
            self.faults.push(format!("the part payment {payment_ref:?} should have been rejected here"));
            self.money.to_reject.clear();
        }
    }

    pub(super) fn give_back(&mut self, order: usize, amount: u64) {
        let balance = self.money.balances.entry(order).or_default();
        let left = (*balance).max(0);
        *balance -= i128::from(amount);
        require!(self, left >= amount.into() || self.is_old_event, "{amount} is refunded, and only {left} was left");
    }

    /// Returns the order's new balance.
    fn receive(&mut self, order: usize, amount: u64) -> i128 {
        let balance = self.money.balances.entry(order).or_default();
        *balance += i128::from(amount);
        *balance
    }

    fn due(&mut self, order: usize, discount: Option<u64>) -> i128 {
        let due = i128::from(total(&self.orders[order].lines)) - i128::from(discount.unwrap_or(0));
        require!(self, due >= 0, "the discount is more than the total");
        due
    }

    /// Returns the payment's position.
    fn enter_payment(&mut self, hold: &HoldV1, payment_ref: &str, shared: bool, entry: Payment) -> usize {
        let may_be_known = self.is_old_event || (shared && entry.amount.is_some());
        let is_new = self.money.refs.insert(payment_ref.into());
        let (position, before) = self.payments.insert_full((hold.reservation, payment_ref.into()), entry);
        require!(self, before.is_none(), "the payment {payment_ref:?} is answered twice");
        require!(
            self,
            is_new || may_be_known || before.is_some(),
            "the payment {payment_ref:?} is used for two reservations, and is not shared"
        );
        position
    }
}

fn total(lines: &[Line]) -> u64 {
    lines.iter().map(|line| line.quantity.saturating_mul(line.price)).fold(0, u64::saturating_add)
}

impl Payment {
    fn new(seq: Seq, at: i64, amount: Option<u64>, discount: Option<u64>) -> Self {
        Self { seq, at, amount, discount, ..Self::default() }
    }
}
