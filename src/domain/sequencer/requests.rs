//! The sequencer's decisions on what a segment cannot decide alone: units from the pool, and new payments. The segment
//! is told each decision after it has been recorded, and answers the caller itself.

use super::Sequencer;
use crate::domain::rules::RequestKind;
use crate::domain::segment::Message;
use crate::domain::swap::Swap;
use crate::domain::{CodeSource, Event, Hold, ItemId, Payment, Refusal, RejectionCause, Request, Time, UnitsByItem};

#[derive(Debug)]
pub struct StockRequest<T> {
    pub segment: usize,
    pub responder: T,
    pub request: Request,
    pub taken: UnitsByItem,
    pub purpose: Purpose,
}

/// What the units of a [`StockRequest`] are for.
#[derive(Debug)]
pub enum Purpose {
    Reserve,
    /// An expired hold, and the payment that came for it.
    LatePayment(Box<(Hold, Payment)>),
    Change(Box<Swap>),
}

/// A segment's decision on a new payment. It stands unless another segment's reservation has the `payment_ref`.
#[derive(Debug)]
pub struct PaymentRequest<T> {
    pub segment: usize,
    pub responder: T,
    pub event: Event,
}

impl<T> Sequencer<T> {
    pub(super) fn decide_waiting(&mut self, now: Time) {
        std::mem::take(&mut self.waiting).into_iter().for_each(|pending| self.decide(pending, now));
    }

    pub(super) fn decide_payment(
        &mut self,
        PaymentRequest { segment, responder, event }: PaymentRequest<T>,
        now: Time,
    ) {
        let (hold, payment) = event.hold().zip(event.payment()).expect("the event reports a payment");
        let buyer = hold.buyer.clone();
        let id = hold.id;
        let checked = self.activity.check_payment_ref(payment).and_then(|()| self.check_next_codes(&event));
        let events = checked.map(|()| vec![event]);
        self.conclude(segment, Message::StockDecision { responder, buyer, id, events }, now);
    }

    /// During a halt, the next imported codes may be those of orders that the log has lost, so none is given out.
    fn check_next_codes(&self, event: &Event) -> Result<(), Refusal> {
        let rules = &self.state().rules;
        let is_imported = |item: &ItemId| rules.terms.items[item].codes == Some(CodeSource::Imported);
        match event {
            Event::Confirmed { hold, .. }
                if rules.halt.is_some() && hold.lines.iter().any(|line| is_imported(&line.item)) =>
            {
                Err(Refusal::Halted)
            }
            _ => Ok(()),
        }
    }

    pub(super) fn decide(&mut self, mut pending: StockRequest<T>, now: Time) {
        if self.state().rules.is_phase_due(now) {
            return self.waiting.push(pending);
        }
        let judged = self.judge(&mut pending, now);
        if judged.is_ok() && self.recall_for(&pending.request) {
            return self.waiting.push(pending);
        }
        let StockRequest { segment, responder, request, purpose, .. } = pending;
        let buyer = request.buyer.clone();
        let id = request.id;
        let returned = if let Purpose::Change(swap) = &purpose { swap.returned() } else { Vec::new() };
        let judged = judged.and_then(|()| self.state().check_stock(&request.wants, &returned));
        let events = match purpose {
            Purpose::Reserve => judged.map(|()| {
                self.note_sale_from_pool(&request);
                self.state().rules.grant(request, None, now)
            }),
            Purpose::Change(swap) => judged.map(|()| vec![self.activity.swap(*swap, now)]),
            Purpose::LatePayment(late) => self.settle_late(*late, judged, now),
        };
        self.conclude(segment, Message::StockDecision { responder, buyer, id, events }, now);
    }

    /// Completes a request with what only the sequencer knows, and judges it on everything but stock.
    fn judge(
        &self,
        StockRequest { request, taken, purpose, .. }: &mut StockRequest<T>,
        now: Time,
    ) -> Result<(), Refusal> {
        self.activity.update(request, taken);
        if !matches!(purpose, Purpose::Reserve) {
            self.activity.vouch_for(request);
        }
        let kind = match purpose {
            Purpose::Change(swap) => return self.activity.judge_swap(swap, request, taken, now),
            Purpose::LatePayment(_) => RequestKind::LatePayment,
            Purpose::Reserve => RequestKind::Race,
        };
        self.activity.access_codes.redeem(request)?;
        self.state().judge(request, &[], taken, kind, now)
    }

    /// `judged` says whether the buyer could have the expired hold's units again.
    fn settle_late(
        &self,
        (hold, payment): (Hold, Payment),
        judged: Result<(), Refusal>,
        now: Time,
    ) -> Result<Vec<Event>, Refusal> {
        self.activity.check_payment_ref(&payment)?;
        match judged {
            Ok(()) => Ok(vec![
                Event::Reinstated { hold: hold.clone(), decided_at: now, by: payment.by.clone() },
                Event::Confirmed { received: payment.amount_for(hold.total()), hold, payment: Some(payment) },
            ]),
            // A late payment is not rejected for a cause that passes. Its retry is decided afresh.
            Err(passing @ (Refusal::Halted | Refusal::EditedMeanwhile)) => Err(passing),
            Err(_) => Ok(vec![Event::PaymentRejected { hold, payment, cause: RejectionCause::Expired }]),
        }
    }

    fn conclude(&mut self, segment: usize, mut decision: Message<T>, now: Time) {
        if let Message::StockDecision { events: Ok(events), .. } = &mut decision {
            self.activity.unit_codes.issue(events, &self.state().rules.terms);
            self.record(events.clone(), now);
        }
        self.messages.push((segment, decision));
    }
}
