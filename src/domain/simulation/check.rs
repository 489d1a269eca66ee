//! Holds the engine to the manual: each call must seem to have had the sale to itself, at one moment while it was open.
//! For a call that logs events, that is where the log has them. For any other, some seq and some reading of the clock
//! must bear the answer out, which for a shortage is P2. No answer may rest on more than is stored (P3).

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};

use super::call::{self, Call, Input, Ticket};
use super::clock::Clock;
use super::manual::{self, Ruling};
use super::model::{Order, Sale, Stock};
use crate::domain::{Answer, Command, Event, Holds, Outcome, Refusal, Reservation, Seq, Snapshot, Status, Time};

/// How long a sweep puts off a hold whose buyer has an ask at the journal.
const SWEEP_DELAY_MICROS: i64 = 1_000;

/// The sale after each stored event.
pub struct History(Vec<Sale>);

impl History {
    pub fn new(created: &Event) -> Self {
        Self(vec![Sale::new(created)])
    }

    pub fn latest(&self) -> &Sale {
        self.at(self.seq())
    }

    fn seq(&self) -> Seq {
        self.0.len() as Seq
    }

    fn at(&self, seq: Seq) -> &Sale {
        &self.0[seq as usize - 1]
    }

    /// Takes in one decision's events, which are committed at the time `at`, and credits them to their call.
    pub fn record(
        &mut self,
        events: &[Event],
        at: Time,
        calls: &mut BTreeMap<Ticket, Call>,
        clock: &Clock,
    ) -> Result<()> {
        let seq = self.seq();
        for event in events {
            self.0.push(self.latest().after(event)?);
        }
        let before = self.at(seq);
        let order = events[0].hold().and_then(|hold| before.order(hold.id).filter(|order| order.hold == *hold));
        if let [Event::Expired { .. }] = events {
            ensure!(order.is_some_and(|order| order.is_overdue(at)), "a hold expires early");
            return Ok(());
        }
        let call = call::cause(&events[0]).and_then(|ticket| calls.get_mut(&ticket));
        let call = call.context("P3: no open call asked for it")?;
        if let Input::Command(Command::ReleaseMany { holds, until, .. }) = &call.input {
            let is_meant = order.is_some_and(|order| is_among(order, holds, *until));
            ensure!(is_meant && matches!(events, [Event::Released { .. }]), "it is not what was asked for: {call:?}");
        } else {
            ensure!(call.effects.is_empty(), "P4: one call takes effect twice: {call:?}");
            let rulings = || clock.since(call.sent_mark).iter().map(|&now| manual::rule(before, &call.input, now));
            let is_right = rulings().any(|ruling| ruling.is_ok_and(|due| due == events));
            ensure!(is_right, "the manual says {:?}\nto {call:?}", Vec::from_iter(rulings()));
        }
        call.effects.extend_from_slice(events);
        Ok(())
    }

    pub fn agrees_with(&self, snapshot: &Snapshot) -> Result<()> {
        let (sale, rules) = (self.latest(), &snapshot.rules);
        let stock = Vec::from_iter(snapshot.counts.iter().map(|item| {
            let (held, sold) = (item.held as i64, item.sold as i64);
            Stock { available: item.stock as i64 - held - sold, held, sold }
        }));
        ensure!(snapshot.seq == self.seq(), "P3: the engine is at seq {}, the log at {}", snapshot.seq, self.seq());
        ensure!(stock == sale.stock, "P1: the engine counts {stock:?}, the log {:?}", sale.stock);
        let blocks_agree =
            rules.blocked.len() == sale.blocked.len() && sale.blocked.iter().all(|it| rules.blocked.contains(it));
        ensure!(
            blocks_agree && (&rules.terms, rules.phase) == (&sale.terms, sale.phase),
            "the rules are not the log's"
        );
        Ok(())
    }

    /// `seq` is the one that came with the answer.
    pub fn bears_out(&self, call: &Call, outcome: &Outcome, seq: Seq, clock: &Clock) -> Result<()> {
        ensure!(seq <= self.seq(), "P3: the answer rests on events that are not stored");
        ensure!(seq >= call.sent_seq, "the answer is older than the request");
        let sale = self.at(seq);
        match (&call.input, outcome) {
            (Input::Command(Command::List { buyer }), Ok(Answer::Reservations(told))) => {
                lists(told, sale.orders_of(buyer))
            }
            (Input::Command(Command::Sweep), Ok(Answer::Swept { next })) => {
                let soon = Time(clock.peak().0 + SWEEP_DELAY_MICROS);
                let is_watched = |order: &Order| next.is_some_and(|next| next <= order.deadline().max(soon));
                ensure!(self.still_held(call, seq).all(is_watched), "P4: the next sweep is too late for a hold");
                Ok(())
            }
            (Input::Command(Command::ReleaseMany { holds, until, .. }), Ok(answer)) => {
                ensure!(!self.still_held(call, seq).any(|order| is_among(order, holds, *until)), "a hold was missed");
                counts(answer, call)
            }
            (input, Ok(answer)) => {
                if call.effects.is_empty() {
                    let is_idle = |ruling: Ruling| ruling.is_ok_and(|events| events.is_empty());
                    ensure!(self.rulings(call, seq, clock).any(is_idle), "P3: a yes, and the log has nothing for it");
                }
                if let Input::Change(..) = input {
                    counts(answer, call)
                } else {
                    tells_of_its_order(answer, call, sale)
                }
            }
            (input, Err(refusal)) => {
                ensure!(call.effects.is_empty(), "P4: a refused call took effect");
                let mut bare = refusal.clone();
                match (&mut bare, input) {
                    (Refusal::Invalid(_), _) => bare = manual::invalid(),
                    (Refusal::LimitReached { reservations, .. }, Input::Command(Command::Reserve(request))) => {
                        let live = sale.orders_of(&request.buyer).filter(|order| order.is_live());
                        lists(&std::mem::take(reservations), live)?;
                    }
                    _ => {}
                }
                let promise = if let Refusal::Short { .. } = refusal { "P2: " } else { "" };
                let was_true =
                    self.rulings(call, seq, clock).any(|ruling| ruling.is_err_and(|due| due.contains(&bare)));
                ensure!(was_true, "{promise}the refusal was not due at any moment of the call");
                Ok(())
            }
        }
    }

    /// What the manual says at each moment at which the call may have been decided, the latest first.
    fn rulings(&self, call: &Call, seq: Seq, clock: &Clock) -> impl Iterator<Item = Ruling> {
        (call.sent_seq..=seq).rev().flat_map(move |seq| {
            clock.since(call.sent_mark).iter().map(move |&now| manual::rule(self.at(seq), &call.input, now))
        })
    }

    /// The holds of the call's segment that were there before it, and still are at `seq`.
    fn still_held(&self, call: &Call, seq: Seq) -> impl Iterator<Item = &Order> {
        let (segment, segments) = call.segment;
        let older = self.at(seq).orders.iter().take(self.at(call.sent_seq).orders.len()).map(|order| &**order);
        older.filter(move |order| order.status == Status::Held && order.hold.id.home().segment(segments) == segment)
    }
}

/// Splits a commit into decisions. Most are one event; an instant checkout and a reinstatement are two.
pub fn decisions(events: &[Event]) -> impl Iterator<Item = &[Event]> {
    events.chunk_by(|first, second| {
        matches!((first, second), (Event::Reinstated { .. }, _) | (_, Event::Confirmed { payment: None, .. }))
    })
}

fn is_among(order: &Order, holds: &Holds, until: Time) -> bool {
    order.created_at <= until
        && match holds {
            Holds::All => true,
            Holds::WithItem(item) => order.kept.iter().any(|line| line.item == *item),
            Holds::OfBuyers(buyers) => buyers.contains(&order.hold.buyer),
        }
}

fn counts(answer: &Answer, call: &Call) -> Result<()> {
    let count = match &call.effects[..] {
        [Event::Blocked { buyers, .. } | Event::Unblocked { buyers, .. }] => buyers.len(),
        events => events.len(),
    };
    ensure!(*answer == Answer::Changed { count, more_from: None }, "P3: the log has {count} changes");
    Ok(())
}

fn tells_of_its_order(answer: &Answer, call: &Call, sale: &Sale) -> Result<()> {
    let made = match call.effects.first() {
        Some(Event::Reserved { hold, .. }) => sale.order(hold.id),
        _ => None,
    };
    let order = made.or_else(|| manual::subject(sale, &call.input)).context("P3: the log has no such reservation")?;
    let bought_nothing = match &call.input {
        Input::Command(Command::Confirm { payment, .. }) => !order.was_bought_by(&payment.payment_ref),
        _ => false,
    };
    match (answer, made.is_some(), bought_nothing) {
        (Answer::Made(told), true, _)
        | (Answer::RefundRequired(told), _, true)
        | (Answer::Reservation(told), false, false) => shows(told, order),
        _ => bail!("P4: it is the wrong kind of answer for {order:?}"),
    }
}

fn lists<'a>(told: &[Reservation], orders: impl Iterator<Item = &'a Order>) -> Result<()> {
    let orders = Vec::from_iter(orders);
    ensure!(told.len() == orders.len(), "the log has {} reservations to list", orders.len());
    told.iter().zip(orders).try_for_each(|(told, order)| shows(told, order))
}

fn shows(told: &Reservation, order: &Order) -> Result<()> {
    let is_same = (&told.hold, &told.key, told.status) == (&order.hold, &order.key, order.status)
        && (told.created_at, told.expires_at) == (order.created_at, order.expires_at)
        && told.payment() == order.payment.as_ref()
        && told.rejected_payments() == order.rejected
        && told.refunds() == order.refunds;
    ensure!(is_same, "P3: the log has {order:?}");
    Ok(())
}
