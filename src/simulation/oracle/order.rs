//! What the stored log says of one reservation. The model refuses an event that repeats an effect (P4).

use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};

use crate::domain::model::event::OrderLines;
use crate::domain::{
    Event, Hold, Identity, ItemId, Money, OrderLine, Payment, Refund, RejectionCause, Status, Text, Time, Units,
};

/// A reservation as the log tells it.
#[derive(Clone, Debug)]
pub struct Order {
    pub hold: Hold,
    pub key: Option<Text>,
    pub identities: Vec<Identity>,
    pub proof: Option<[u8; 16]>,
    pub status: Status,
    pub created_at: Time,
    pub expires_at: Time,
    pub grace_seconds: u32,
    pub extensions: u32,
    /// Whether the queue made it.
    pub is_a_turn: bool,
    /// The lines that it was made with and those after each change, with the key of the request for them.
    pub versions: Vec<(Option<Text>, OrderLines)>,
    /// The lines, less what was refunded.
    pub kept: OrderLines,
    pub parts: Vec<Payment>,
    pub payment: Option<Payment>,
    pub rejected: Vec<(Payment, RejectionCause)>,
    pub refunds: Vec<(Refund, OrderLines)>,
    /// The order as each refund ref first found it.
    pub before_refund: BTreeMap<Text, Rc<Order>>,
}

impl Order {
    pub fn new(reserved: &Event) -> Self {
        let Event::Reserved { hold, key, decided_at, expires_at, grace_seconds, identities, proof, turn, .. } =
            reserved.clone()
        else {
            panic!("an order starts with `reserved`")
        };
        let kept = hold.lines.clone();
        let versions = vec![(None, kept.clone())];
        let status = Status::Held;
        let created_at = decided_at;
        let (parts, payment, rejected, refunds, before_refund) = Default::default();
        Self {
            hold,
            key,
            identities,
            proof,
            status,
            created_at,
            expires_at,
            grace_seconds,
            extensions: 0,
            is_a_turn: turn.is_some(),
            versions,
            kept,
            parts,
            payment,
            rejected,
            refunds,
            before_refund,
        }
    }

    pub fn is_live(&self) -> bool {
        matches!(self.status, Status::Held | Status::Confirmed)
    }

    /// The lines that the change with this key gave it.
    pub fn changed_with(&self, key: &Option<Text>) -> Option<&OrderLines> {
        self.versions.iter().find(|(used, _)| key.is_some() && used == key).map(|(_, lines)| lines)
    }

    /// When an unpaid hold's units go back.
    pub fn deadline(&self) -> Time {
        self.expires_at.plus_seconds(self.grace_seconds)
    }

    pub fn was_bought_by(&self, payment_ref: &Text) -> bool {
        self.payment.is_some() && self.parts.iter().chain(&self.payment).any(|it| it.payment_ref == *payment_ref)
    }

    pub fn has_part(&self, payment_ref: &Text) -> bool {
        self.parts.iter().any(|part| part.payment_ref == *payment_ref)
    }

    pub fn total(&self) -> Money {
        value(&self.hold.lines)
    }

    /// The last that was given with a payment that counts.
    pub fn discount(&self) -> Option<Money> {
        self.parts.iter().chain(&self.payment).filter_map(|payment| payment.discount).next_back()
    }

    pub fn due(&self) -> Money {
        self.total() - self.discount().unwrap_or(0)
    }

    pub fn received(&self) -> Money {
        let stated = self.parts.iter().chain(&self.payment).filter_map(|payment| payment.amount).sum::<Money>();
        let is_paid_in_full = self.payment.as_ref().is_some_and(|payment| payment.amount.is_none());
        if is_paid_in_full { stated.max(self.due()) } else { stated }
    }

    pub fn refunded(&self) -> Money {
        self.refunds.iter().filter(|(refund, _)| refund.repays.is_none()).map(|(refund, _)| refund.amount).sum()
    }

    pub fn rejected_payment(&self, payment_ref: &Text) -> Option<&Payment> {
        self.rejected.iter().map(|(payment, _)| payment).find(|payment| payment.payment_ref == *payment_ref)
    }

    pub fn has_seen(&self, payment_ref: &Text) -> bool {
        self.was_bought_by(payment_ref) || self.has_part(payment_ref) || self.rejected_payment(payment_ref).is_some()
    }

    pub fn live_lines(&self) -> &[OrderLine] {
        if self.is_live() { &self.kept } else { &[] }
    }

    pub fn after(before: &Rc<Self>, event: &Event) -> Result<Self> {
        let mut next = Self::clone(before);
        if let Some(payment) = event.payment() {
            if let Event::PaymentRejected { .. } = event {
                next.parts.retain(|part| part != payment);
            }
            ensure!(!next.has_seen(&payment.payment_ref), "P4: a payment is logged twice");
        }
        match (before.status, event) {
            (Status::Held, Event::Changed { hold, from, key, .. }) => {
                ensure!(before.hold.lines[..] == from[..], "the hold had other lines");
                ensure!(before.changed_with(key).is_none(), "P4: one key makes two changes of a hold");
                next.hold.lines = hold.lines.clone();
                next.kept = hold.lines.clone();
                next.versions.push((key.clone(), hold.lines.clone()));
            }
            (Status::Held, Event::Confirmed { hold, payment, .. }) => {
                next.hold.details = hold.details.clone();
                (next.status, next.payment) = (Status::Confirmed, payment.clone());
            }
            (Status::Held, Event::PartPaid { payment, .. }) => next.parts.push(payment.clone()),
            (Status::Held, Event::Expired { .. }) => next.status = Status::Expired,
            (Status::Held, Event::Released { .. }) => next.status = Status::Released,
            (Status::Held, Event::Extended { expires_at, .. }) => {
                (next.expires_at, next.extensions) = (*expires_at, before.extensions + 1);
            }
            (Status::Expired, Event::Reinstated { .. }) => next.status = Status::Held,
            (_, Event::PaymentRejected { payment, cause, .. }) => next.rejected.push((payment.clone(), *cause)),
            (_, Event::Refunded { hold, refund, .. }) => {
                let earlier = next.before_refund.insert(refund.refund_ref.clone(), before.clone());
                ensure!(earlier.is_none(), "P4: one ref makes two refunds");
                next.refunds.push((refund.clone(), hold.lines.clone()));
                hold.lines.iter().try_for_each(|line| next.give_back(line))?;
            }
            (status, _) => bail!("P4: the reservation is already {status:?}"),
        }
        Ok(next)
    }

    fn give_back(&mut self, back: &OrderLine) -> Result<()> {
        ensure!(self.status == Status::Confirmed, "P4: units that are not sold are refunded");
        let line = self.kept.iter_mut().find(|line| line.item == back.item && line.quantity >= back.quantity);
        line.context("P4: a unit is refunded twice")?.quantity -= back.quantity;
        self.kept.retain(|line| line.quantity > 0);
        if self.kept.is_empty() {
            self.status = Status::Refunded;
        }
        Ok(())
    }
}

pub fn value(lines: &[OrderLine]) -> Money {
    lines.iter().map(|line| line.quantity * line.price).sum()
}

pub fn units_of(lines: &[OrderLine], item: &ItemId) -> Units {
    lines.iter().filter(|line| line.item == *item).map(|line| line.quantity).sum()
}
