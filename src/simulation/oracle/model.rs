//! What the stored log says, worked out with none of the engine's rules. There is one [`Sale`] for each seq.
//! It refuses an event that oversells (P1), repeats an effect (P4) or passes a limit (P5), whoever asked for it.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::codes::Codes;
use super::limits;
use super::order::Order;
use super::queue_model::{Entrant, Queue};
use super::stock::Basket;
use crate::domain::queue::{Entered, Entry, Stage};
use crate::domain::{
    Applied, BuyerId, CarriedOver, Event, Hold, Identity, ItemId, Mode, Payment, Refund, Renewal, ReservationId, Seq,
    Status, Terms, Text, Time, Units,
};

/// Where one item's units are. Signed, so that a fault shows as a count below zero.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Stock {
    pub available: i64,
    pub held: i64,
    pub sold: i64,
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
    pub codes: Rc<Codes>,
    pub carried: Vec<Rc<CarriedOver>>,
}

impl Sale {
    pub fn new(created: &Event) -> Self {
        let Event::Created { terms, stock, .. } = created else { panic!("a log starts with its creation") };
        let (blocked, adjustments, change_keys, orders, queue, codes, carried) = Default::default();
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
            codes,
            carried,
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

    pub fn taken_under(&self, identity: &Identity) -> Units {
        let orders = self.orders.iter().filter(|order| order.identities.contains(identity));
        orders.flat_map(|order| order.live_lines()).map(|line| line.quantity).sum()
    }

    pub fn awaits_carry_over(&self) -> bool {
        self.terms.carry_over.iter().any(|from| self.carried.iter().all(|carried| carried.from != *from))
    }

    pub fn is_closed(&self, now: Time) -> bool {
        self.mode == Mode::Closed || self.terms.closes_at.is_some_and(|closes_at| closes_at <= now)
    }

    pub fn after(&self, event: &Event) -> Result<Self> {
        let mut next = self.clone();
        Queue::follow(&mut next.queue, event, &self.terms)?;
        Queue::note_promise(&mut next.queue, self.seq + 1, event, &self.terms);
        Codes::follow(&mut next.codes, event, &self.terms)?;
        next.seq += 1;
        next.remember_key(event)?;
        match event {
            Event::ChangeRequested { .. } | Event::HoldsReleased { .. } => {}
            Event::Entered(_) | Event::Withdrawn { .. } | Event::Sealed { .. } | Event::Drawn { .. } => {}
            Event::AccessCodesAdded { .. } => {}
            Event::CarriedOver(carried) => next.carried.push(Rc::new(carried.clone())),
            Event::CodesAdded { item, count, phase, .. } => {
                if phase.as_ref().is_none_or(|id| self.begun().iter().any(|phase| phase.id == *id)) {
                    next.stock_mut(item)?.available += *count as i64;
                }
            }
            Event::PhaseBegan { phase, add_stock, prices } => {
                ensure!(self.to_come().next().is_some_and(|it| it.id == *phase), "P4: it is not the next phase");
                let terms = Arc::make_mut(&mut next.terms);
                terms.phases_begun += 1;
                prices.iter().for_each(|(item, price)| terms.items[item].price = *price);
                for (item, units) in add_stock {
                    next.stock_mut(item)?.available += *units as i64;
                }
            }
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
        self.check_taking(event, &next)?;
        next.check_quotas()?;
        ensure!(next.stock.iter().all(|item| item.available >= 0), "P1: oversold, to {:?}", next.stock);
        Ok(next)
    }

    /// What must hold of any event that takes units or a place in the queue, and leads to `next`.
    fn check_taking(&self, event: &Event, next: &Self) -> Result<()> {
        let (decided_at, details) = match event {
            Event::Entered(Entered { decided_at, details, .. })
            | Event::Reserved { decided_at, hold: Hold { details, .. }, .. }
            | Event::Reinstated { decided_at, hold: Hold { details, .. }, .. }
            | Event::Changed { decided_at, hold: Hold { details, .. }, .. } => (*decided_at, details),
            _ => return Ok(()),
        };
        ensure!(self.halt.is_none(), "units are sold during a halt");
        ensure!(self.phase_due(decided_at).is_none(), "a decision comes before a phase that had started");
        ensure!(!self.awaits_carry_over(), "units are sold before the earlier purchases are known");
        let uses_left = details.access_code.map_or(Some(0), |hash| next.uses_left(&hash));
        ensure!(uses_left >= Some(0), "an access code has {uses_left:?} uses left");

        let Some(order) = event.hold().and_then(|hold| next.order(hold.id)) else { return Ok(()) };
        let from = if let Event::Changed { from, .. } = event { &from[..] } else { &[] };
        let basket = Basket::between(from, &order.kept);
        let is_its_turn = matches!(event, Event::Reserved { turn: Some(_), .. });
        ensure!(is_its_turn || !self.is_waited_for(&basket), "a buyer jumps the queue");
        let passed = limits::passed(self, &order.hold.buyer, &order.identities, &details.phase, &basket, false);
        ensure!(passed.is_empty(), "P5: a limit is passed: {passed:?}");
        Ok(())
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
            let answer = Applied { count: count_of(event), decided_at: keyed.decided_at, released: None };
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

    fn stock_mut(&mut self, item: &ItemId) -> Result<&mut Stock> {
        Ok(&mut self.stock[self.terms.items.get_index_of(item).context("there is no such item")?])
    }
}

/// How many buyers or codes an admin's change is about.
pub fn count_of(event: &Event) -> usize {
    match event {
        Event::Blocked { buyers, .. } | Event::Unblocked { buyers, .. } => buyers.len(),
        Event::CodesAdded { count, .. } => *count as usize,
        Event::AccessCodesAdded { hashes, .. } => hashes.len(),
        _ => 0,
    }
}

impl Stock {
    fn new(&units: &Units) -> Self {
        Self { available: units as i64, held: 0, sold: 0 }
    }
}
