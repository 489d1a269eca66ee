//! What the stored log says, worked out with none of the engine's rules. There is one [`Sale`] for each seq.
//! It refuses an event that oversells (P1), repeats an effect (P4) or passes a limit (P5), whoever asked for it.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use super::queue_model::{Entrant, Queue};
use crate::domain::model::event::OrderLines;
use crate::domain::queue::{Entry, Stage};
use crate::domain::{
    Applied, BuyerId, Event, Hold, Identity, ItemId, Mode, Money, OrderLine, Payment, Refund, RejectionCause, Renewal,
    RequestedLine, ReservationId, Seq, Status, Terms, Text, Time, Units,
};

/// Where one item's units are. Signed, so that a fault shows as a count below zero.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Stock {
    pub available: i64,
    pub held: i64,
    pub sold: i64,
}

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
    /// The lines, less what was refunded.
    pub kept: OrderLines,
    pub parts: Vec<Payment>,
    pub payment: Option<Payment>,
    pub rejected: Vec<(Payment, RejectionCause)>,
    pub refunds: Vec<(Refund, OrderLines)>,
    /// The order as each refund ref first found it.
    pub before_refund: BTreeMap<Text, Rc<Order>>,
}

#[derive(Clone)]
pub struct Sale {
    pub terms: Arc<Terms>,
    pub mode: Mode,
    pub seq: Seq,
    pub halt: Option<Seq>,
    /// From the end of the last halt.
    pub renewal: Option<Renewal>,
    pub blocked: BTreeSet<BuyerId>,
    pub adjustments: BTreeMap<Text, (ItemId, i64)>,
    /// Each with its request's digest, and its first answer.
    pub change_keys: BTreeMap<Text, ([u8; 16], Applied)>,
    /// In the order of the terms' items.
    pub stock: Vec<Stock>,
    /// Oldest first.
    pub orders: Vec<Rc<Order>>,
    pub queue: Rc<Queue>,
}

impl Sale {
    pub fn new(created: &Event) -> Self {
        let Event::Created { terms, stock, .. } = created else { panic!("a log starts with its creation") };
        let (blocked, adjustments, change_keys, orders, queue) = Default::default();
        let stock = stock.iter().map(Stock::new).collect();
        Self {
            terms: terms.clone(),
            mode: Mode::Running,
            seq: 1,
            halt: None,
            renewal: None,
            blocked,
            adjustments,
            change_keys,
            stock,
            orders,
            queue,
        }
    }

    pub fn order(&self, id: ReservationId) -> Option<&Order> {
        self.orders.iter().rfind(|order| order.hold.id == id).map(Rc::as_ref)
    }

    pub fn orders_of<'a>(&'a self, buyer: &BuyerId) -> impl Iterator<Item = &'a Order> {
        self.orders.iter().filter(move |order| order.hold.buyer == *buyer).map(Rc::as_ref)
    }

    pub fn order_with_key(&self, buyer: &BuyerId, key: &Option<Text>) -> Option<&Order> {
        self.orders_of(buyer).find(|order| key.is_some() && order.key == *key)
    }

    pub fn stock_of(&self, item: &ItemId) -> Option<Stock> {
        self.terms.items.get_index_of(item).map(|index| self.stock[index])
    }

    pub fn holds(&self) -> impl Iterator<Item = &Order> {
        self.orders.iter().filter(|order| order.status == Status::Held).map(Rc::as_ref)
    }

    /// The expiry that the end of a halt owes a hold, if it does not have it yet.
    pub fn renewal_for(&self, order: &Order) -> Option<Time> {
        let renewal =
            self.renewal.filter(|renewal| order.status == Status::Held && order.created_at <= renewal.decided_at)?;
        (order.expires_at < renewal.holds_until).then_some(renewal.holds_until)
    }

    pub fn is_overdue(&self, order: &Order, now: Time) -> bool {
        let deadline =
            self.renewal_for(order).map_or(order.deadline(), |until| until.plus_seconds(order.grace_seconds));
        self.halt.is_none() && order.status == Status::Held && deadline <= now
    }

    pub fn covers(&self, wants: &[RequestedLine]) -> bool {
        wants
            .iter()
            .all(|requested| self.stock_of(&requested.item).is_some_and(|it| it.available >= requested.quantity as i64))
    }

    pub fn has_queue(&self) -> bool {
        self.terms.draw.is_some() || self.terms.waiting_list || !self.queue.is_empty()
    }

    /// As its buyer must be told of it.
    pub fn shown(&self, entrant: &Entrant, is_closed: bool) -> Entry {
        let is_in_order = self.terms.draw.is_none() || self.queue.stage == Stage::Drawn;
        let is_ahead = |other: &&Entrant| {
            other.rank < entrant.rank && entrant.entered.wants.iter().any(|requested| other.wants(&requested.item))
        };
        let ahead =
            (is_in_order && entrant.is_waiting() && !is_closed).then(|| self.queue.waiting().filter(is_ahead).count());
        Entry { ahead: ahead.map(|count| count as u32), ..entrant.shown(is_closed) }
    }

    /// Whether a payment that is new to its own order would buy twice.
    pub fn is_reused(&self, payment: &Payment) -> bool {
        let is_a_share = payment.shared && payment.amount.is_some();
        !is_a_share && self.orders.iter().any(|order| order.has_seen(&payment.payment_ref))
    }

    pub fn has_public_source(&self) -> bool {
        self.terms.draw.as_ref().is_some_and(|draw| draw.source.is_some())
    }

    /// The units that count against a buyer's limit for one item, or for all.
    pub fn taken(&self, buyer: &BuyerId, item: Option<&ItemId>) -> Units {
        let lines = self.orders_of(buyer).flat_map(Order::live_lines);
        lines.filter(|line| item.is_none_or(|item| *item == line.item)).map(|line| line.quantity).sum()
    }

    pub fn taken_under(&self, identity: &Identity) -> Units {
        let orders = self.orders.iter().filter(|order| order.identities.contains(identity));
        orders.flat_map(|order| order.live_lines()).map(|line| line.quantity).sum()
    }

    pub fn is_closed(&self, now: Time) -> bool {
        self.mode == Mode::Closed || self.terms.closes_at.is_some_and(|closes_at| closes_at <= now)
    }

    pub fn after(&self, event: &Event) -> Result<Self> {
        let mut next = self.clone();
        Queue::follow(&mut next.queue, event, &self.terms)?;
        next.seq += 1;
        next.remember_key(event)?;
        match event {
            Event::ChangeRequested { .. } | Event::HoldsReleased { .. } => {}
            Event::Entered(_) | Event::Withdrawn { .. } | Event::Sealed { .. } | Event::Drawn { .. } => {}
            Event::Edited { terms, stock, .. } => {
                next.terms = terms.clone();
                next.stock.extend(stock.iter().skip(self.stock.len()).map(Stock::new));
            }
            Event::Switched { mode, ends_halt, .. } => {
                next.mode = if self.mode == Mode::Closed { Mode::Closed } else { *mode };
                next.halt = self.halt.filter(|_| ends_halt.is_none());
                next.renewal = ends_halt.or(self.renewal);
            }
            Event::Halted(_) => {
                next.halt = Some(next.seq);
                next.mode = if self.mode == Mode::Closed { Mode::Closed } else { Mode::Running };
            }
            Event::StockAdjusted { item, change, key, .. } => {
                let earlier = next.adjustments.insert(key.clone(), (item.clone(), *change));
                ensure!(earlier.is_none(), "P4: one key makes two adjustments");
                next.stock_mut(item)?.available += change;
            }
            Event::Blocked { buyers, .. } => next.blocked.extend(buyers.iter().cloned()),
            Event::Unblocked { buyers, .. } => next.blocked.retain(|buyer| !buyers.contains(buyer)),
            Event::Reserved { hold, key, .. } => {
                ensure!(self.order(hold.id).is_none(), "P4: a reservation is made twice");
                ensure!(self.order_with_key(&hold.buyer, key).is_none(), "P4: one key makes two reservations");
                let order = Order::new(event);
                next.count(&order, 1)?;
                next.orders.push(Rc::new(order));
            }
            _ => next.follow(event.hold().context("the model does not know this event")?, event)?,
        }
        if let Event::Reserved { hold, .. } | Event::Reinstated { hold, .. } = event {
            ensure!(self.halt.is_none(), "units are sold during a halt");
            next.check_limits(hold)?;
        }
        ensure!(next.stock.iter().all(|item| item.available >= 0), "P1: oversold, to {:?}", next.stock);
        Ok(next)
    }

    fn remember_key(&mut self, event: &Event) -> Result<()> {
        let keyed = match event {
            Event::Edited { keyed, .. }
            | Event::Switched { keyed, .. }
            | Event::Blocked { keyed, .. }
            | Event::Unblocked { keyed, .. } => keyed.as_ref(),
            Event::ChangeRequested { keyed, .. } => Some(keyed),
            Event::HoldsReleased { key, count, .. } => {
                let (_, answer) = self.change_keys.get_mut(key).context("no request had the key")?;
                ensure!(answer.released.replace(*count).is_none(), "P4: one release ends twice");
                None
            }
            _ => None,
        };
        if let Some(keyed) = keyed {
            let answer = Applied { buyers: buyers_changed(event), decided_at: keyed.decided_at, released: None };
            let earlier = self.change_keys.insert(keyed.key.key.clone(), (keyed.key.digest, answer));
            ensure!(earlier.is_none(), "P4: one key makes two changes");
        }
        Ok(())
    }

    /// Takes an order out of the counts, moves it on, and puts it in again.
    fn follow(&mut self, hold: &Hold, event: &Event) -> Result<()> {
        let position =
            self.orders.iter().rposition(|order| order.hold.id == hold.id).context("no such hold was made")?;
        let before = self.orders[position].clone();
        let after = Order::after(&before, event)?;
        let new_payment = event.payment().filter(|payment| !before.has_seen(&payment.payment_ref));
        ensure!(!new_payment.is_some_and(|payment| self.is_reused(payment)), "one payment buys twice");
        ensure!(after.payment.is_none() || after.received() >= after.due(), "a hold is confirmed for too little");
        ensure!(after.refunded() <= after.received(), "more is refunded than was received");
        self.count(&before, -1)?;
        self.count(&after, 1)?;
        self.orders[position] = Rc::new(after);
        if let Event::Refunded { refund: Refund { restock: false, .. }, .. } = event {
            for line in &hold.lines {
                self.stock_mut(&line.item)?.available -= line.quantity as i64;
            }
        }
        Ok(())
    }

    fn count(&mut self, order: &Order, sign: i64) -> Result<()> {
        for line in order.live_lines() {
            let stock = self.stock_mut(&line.item)?;
            let units = sign * line.quantity as i64;
            stock.available -= units;
            *if order.status == Status::Held { &mut stock.held } else { &mut stock.sold } += units;
        }
        Ok(())
    }

    /// A lowered limit binds only those who take more, so this looks at one order's buyer, items and identities.
    fn check_limits(&self, hold: &Hold) -> Result<()> {
        let mut limits = vec![(self.terms.limit_per_buyer, self.taken(&hold.buyer, None))];
        for OrderLine { item, .. } in &hold.lines {
            limits.push((self.terms.items[item].limit_per_buyer, self.taken(&hold.buyer, Some(item))));
        }
        for identity in self.order(hold.id).iter().flat_map(|order| &order.identities) {
            limits.push((self.terms.limit_per_identity.get(&identity.kind).copied(), self.taken_under(identity)));
        }
        let are_kept = limits.iter().all(|&(limit, taken)| limit.is_none_or(|limit| taken <= limit));
        ensure!(are_kept, "P5: a limit is passed, among (limit, taken) {limits:?}");
        Ok(())
    }

    fn stock_mut(&mut self, item: &ItemId) -> Result<&mut Stock> {
        Ok(&mut self.stock[self.terms.items.get_index_of(item).context("there is no such item")?])
    }
}

pub fn buyers_changed(event: &Event) -> usize {
    if let Event::Blocked { buyers, .. } | Event::Unblocked { buyers, .. } = event { buyers.len() } else { 0 }
}

impl Stock {
    fn new(&units: &Units) -> Self {
        Self { available: units as i64, held: 0, sold: 0 }
    }
}

impl Order {
    fn new(reserved: &Event) -> Self {
        let Event::Reserved { hold, key, decided_at, expires_at, grace_seconds, identities, proof, turn, .. } =
            reserved.clone()
        else {
            panic!("an order starts with `reserved`")
        };
        let kept = hold.lines.clone();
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
        self.hold.lines.iter().map(|line| line.quantity * line.price).sum()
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

    fn live_lines(&self) -> &[OrderLine] {
        if self.is_live() { &self.kept } else { &[] }
    }

    fn after(before: &Rc<Self>, event: &Event) -> Result<Self> {
        let mut next = Self::clone(before);
        if let Some(payment) = event.payment() {
            if let Event::PaymentRejected { .. } = event {
                next.parts.retain(|part| part != payment);
            }
            ensure!(!next.has_seen(&payment.payment_ref), "P4: a payment is logged twice");
        }
        match (before.status, event) {
            (Status::Held, Event::Confirmed { payment, .. }) => {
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
