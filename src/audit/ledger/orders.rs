//! Enters the events of a reservation, and checks each against its past, the terms and the stock.

use std::hash::BuildHasher;

use smallvec::SmallVec;

use super::sales::{Sale, units_of};
use super::{Ledger, Line, Name, Order, Refund, Settings};
use crate::domain::{Seq, Time};
use crate::events::schema::stored::*;

const DAY_SECONDS: u32 = 86_400;

impl Ledger {
    pub(super) fn reserve(
        &mut self,
        seq: Seq,
        at: i64,
        reserved: &ReservedV1,
        details: &OptionalDetails,
    ) -> Result<(), String> {
        let ReservedV1 { ref hold, decided_at: Micros(created_at), expires_at: Micros(expires_at), key, .. } =
            *reserved;
        let details_of_entry = self.check_turn(seq, reserved)?;
        let lines = self.titled(&hold.lines)?;
        let indexmap::map::Entry::Vacant(place) = self.orders.entry(hold.reservation) else {
            return Err(format!("reservation {} is made twice", hold.reservation));
        };
        let order = place.index();
        let buyer = self.buyers.entry(hold.buyer.into());
        place.insert(Order {
            buyer: buyer.index() as u32,
            lines,
            status: "held",
            created_seq: seq,
            seq,
            created_at,
            expires_at,
            paid_at: None,
            grace_seconds: reserved.grace_seconds,
        });
        buyer.or_default();

        let is_new = key.is_none_or(|key| self.keys.insert(self.hasher.hash_one((hold.buyer, key))));
        require!(self, is_new, "{:?} got a second reservation for one idempotency key", hold.buyer);
        require!(self, created_at <= at, "the hold was decided after it was logged");
        let Settings { hold_seconds: lasts, grace_seconds, instant, .. } = *self.settings();
        require!(self, reserved.grace_seconds == grace_seconds, "the hold's grace is not {grace_seconds} s");
        self.unconfirmed = instant.then_some(hold.reservation);
        require!(self, expires_at == Time(created_at).plus_seconds(lasts).0, "the hold does not last {lasts} s");
        require!(self, reserved.proof.is_none_or(|proof| self.proofs.insert(proof)), "a proof of work is used twice");
        if !reserved.identities.is_empty() {
            self.identities.insert(order, reserved.identities.iter().map(|it| (it.kind.into(), it.hash)).collect());
        }
        self.set_details(order, details, details_of_entry);
        self.shift(order, [0, 1, 0]);
        self.check_sale(order, created_at, if reserved.entry.is_some() { Sale::Turn } else { Sale::Race });
        Ok(())
    }

    pub(super) fn change(&mut self, seq: Seq, at: i64, changed: &ChangedV2) -> Result<(), String> {
        let ChangedV2 { ref hold, ref from, key, decided_at: Micros(decided_at), .. } = *changed;
        let id = hold.reservation;
        let order = self.find_by_id(seq, hold)?;
        if self.orders[order].status != "held" {
            return Err(format!("a reservation that is {} is changed", self.orders[order].status));
        }
        let lines = self.titled(&hold.lines)?;
        require!(self, self.has_lines(order, from), "reservation {id} is changed from lines that it did not have");
        require!(self, !lines.is_empty(), "reservation {id} is changed to no lines");
        require!(self, decided_at <= at, "the change was decided after it was logged");
        let is_new = key.is_none_or(|key| self.keys.insert(self.hasher.hash_one((id, key))));
        require!(self, is_new, "reservation {id} is changed twice for one idempotency key");

        self.shift(order, [0, -1, 0]);
        let before = std::mem::replace(&mut self.orders[order].lines, lines.clone());
        self.shift(order, [0, 1, 0]);
        for (line, told) in lines.iter().zip(&hold.lines) {
            let has_gained = units_of(&lines, line.item) > units_of(&before, line.item);
            let is_kept = before.iter().any(|old| (old.item, old.price) == (line.item, line.price));
            require!(self, has_gained || is_kept, "the line of {} gains no unit, and has another price", told.item);
        }
        self.check_money_of_change(order, &before);
        self.check_sale(order, decided_at, Sale::Changed(&before));
        Ok(())
    }

    pub(super) fn confirm(
        &mut self,
        seq: Seq,
        at: i64,
        event: &ConfirmedV2,
        details: &OptionalDetails,
    ) -> Result<(), String> {
        let order = self.end_hold(seq, &event.confirmed.hold, "confirmed")?;
        self.orders[order].paid_at = Some(at);
        self.shift(order, [0, -1, 1]);
        self.pay_in_full(seq, at, order, event);
        self.give_codes(order, &details.code_numbers);
        Ok(())
    }

    pub(super) fn expire(&mut self, seq: Seq, at: i64, hold: &HoldV1) -> Result<(), String> {
        let order = self.end_hold(seq, hold, "expired")?;
        let Order { created_at, expires_at, grace_seconds, .. } = self.orders[order];
        let (resumed_at, renewed_until) = self.renewal;
        let expires_at = if created_at <= resumed_at { expires_at.max(renewed_until) } else { expires_at };
        let due = Time(expires_at).plus_seconds(grace_seconds);
        require!(self, !matches!(self.halt, Some((_, true))), "a hold expired while the activity was halted");
        require!(self, at >= due.0, "the hold expired before its time, {due}");
        self.shift(order, [0, -1, 0]);
        Ok(())
    }

    pub(super) fn release(&mut self, seq: Seq, hold: &HoldV1) -> Result<(), String> {
        self.end_hold(seq, hold, "released").map(|order| self.shift(order, [0, -1, 0]))
    }

    pub(super) fn extend(&mut self, seq: Seq, extended: &ExtendedV1) -> Result<(), String> {
        let index = self.find(seq, &extended.hold)?;
        let until = extended.expires_at.0;
        let order = &mut self.orders[index];
        require!(self, order.status == "held", "a reservation that is {} is extended", order.status);
        let latest = Time(order.created_at).plus_seconds(DAY_SECONDS).0;
        let is_within = order.expires_at < until && (until <= latest || until == self.renewal.1);
        require!(self, is_within, "the hold is extended to {}: no later than before, or past a day", Time(until));
        order.expires_at = until;
        Ok(())
    }

    pub(super) fn reinstate(
        &mut self,
        seq: Seq,
        ReinstatedV1 { hold, decided_at, .. }: &ReinstatedV1,
    ) -> Result<(), String> {
        let order = self.find(seq, hold)?;
        if self.orders[order].status != "expired" {
            return Err(format!("a reservation that is {} is reinstated", self.orders[order].status));
        }
        self.orders[order].status = "held";
        self.unconfirmed = Some(hold.reservation);
        self.shift(order, [0, 1, 0]);
        self.use_access_code(self.details_of(order).access_code);
        self.check_sale(order, decided_at.0, Sale::Reinstated);
        Ok(())
    }

    pub(super) fn refund(&mut self, seq: Seq, at: i64, refunded: &RefundedV1) -> Result<(), String> {
        let RefundedV1 { ref hold, refund_ref, amount, restock, payment_ref, ends_order, .. } = *refunded;
        let order = self.find_by_id(seq, hold)?;
        if let Some(payment_ref) = payment_ref {
            let payment = self.payments.get_mut(&(hold.reservation, payment_ref.into()));
            let was_owed =
                payment.is_some_and(|it| it.rejection.is_some() && !std::mem::replace(&mut it.is_repaid, true));
            require!(self, was_owed && hold.lines.is_empty(), "the payment {payment_ref:?} was not owed back");
        } else if self.orders[order].paid_at.is_none() {
            return Err(format!("reservation {} is refunded, and was never paid for", hold.reservation));
        } else {
            self.give_back(order, amount);
        }
        for told in &hold.lines {
            let item = self.items.get_index_of(told.item).map(|item| item as u32);
            let bought =
                self.orders[order].lines.iter().find(|line| (Some(line.item), line.price) == (item, told.price));
            let bought =
                *bought.ok_or_else(|| format!("{} is refunded, and was not bought at that price", told.item))?;
            let gone = self.refunded.entry((order, bought.item)).or_default();
            *gone = gone.saturating_add(told.quantity);
            require!(self, *gone <= bought.quantity, "more of {} is refunded than was bought", told.item);
            let needs_codes = restock && self.items[bought.item as usize].codes.are_imported();
            require!(self, !needs_codes, "{} is restocked, and its codes are void", told.item);
            self.shift_line(order, Line { quantity: told.quantity, ..bought }, [if restock { 0 } else { -1 }, 0, -1]);
        }
        let is_gone = |line: &Line| self.refunded.get(&(order, line.item)) >= Some(&line.quantity);
        let is_last = !hold.lines.is_empty() && self.orders[order].lines.iter().all(is_gone);
        require!(self, ends_order == is_last, "ends_order should be {is_last}");
        if is_last {
            self.orders[order].status = "refunded";
        }
        let payment_ref = payment_ref.map(Name::from);
        let lines = serde_json::json!(hold.lines);
        let refund = Refund { seq, at, amount, restock, payment_ref, lines };
        let before = self.refunds.insert((hold.reservation, refund_ref.into()), refund);
        require!(self, before.is_none(), "the refund {refund_ref:?} is made twice");
        Ok(())
    }

    /// Gives lines the titles that their items have now.
    fn titled(&self, lines: &[LineV1]) -> Result<SmallVec<[Line; 1]>, String> {
        let line = |&LineV1 { item, quantity, price }: &LineV1| {
            let item = self.item_position(item)?;
            Ok(Line { item: item as u32, title: self.items[item].title, quantity, price })
        };
        lines.iter().map(line).collect()
    }

    /// The order that an event is about, which must be as the event describes it.
    pub(super) fn find(&mut self, seq: Seq, hold: &HoldV1) -> Result<usize, String> {
        let index = self.find_by_id(seq, hold)?;
        require!(self, self.has_lines(index, &hold.lines), "reservation {} has other lines", hold.reservation);
        Ok(index)
    }

    fn has_lines(&self, order: usize, told: &[LineV1]) -> bool {
        let is_same = |(made, told): (&Line, &LineV1)| {
            let item = self.items.get_index_of(told.item);
            (Some(made.item as usize), made.quantity, made.price) == (item, told.quantity, told.price)
        };
        let lines = &self.orders[order].lines;
        lines.len() == told.len() && lines.iter().zip(told).all(is_same)
    }

    fn find_by_id(&mut self, seq: Seq, hold: &HoldV1) -> Result<usize, String> {
        let id = hold.reservation;
        let (index, _, order) =
            self.orders.get_full_mut(&id).ok_or_else(|| format!("reservation {id} was never made"))?;
        let same_buyer = self.buyers.get_index(order.buyer as usize).is_some_and(|(buyer, _)| buyer == hold.buyer);
        require!(self, same_buyer, "reservation {id} was made with another buyer");
        order.seq = seq;
        Ok(index)
    }

    fn end_hold(&mut self, seq: Seq, hold: &HoldV1, ending: &'static str) -> Result<usize, String> {
        let index = self.find(seq, hold)?;
        match std::mem::replace(&mut self.orders[index].status, ending) {
            "held" => {
                if ending != "confirmed" {
                    self.owe_parts_back(index);
                    self.free_access_code(self.details_of(index).access_code);
                }
                Ok(index)
            }
            before => Err(format!("reservation {} ends twice: {before}, then {ending}", hold.reservation)),
        }
    }

    /// Moves an order's units, with these signs for stock, held and sold.
    fn shift(&mut self, order: usize, signs: [i128; 3]) {
        self.open_holds += signs[1];
        self.orders[order].lines.clone().into_iter().for_each(|line| self.shift_line(order, line, signs));
    }

    fn shift_line(&mut self, order: usize, line: Line, [stock, held, sold]: [i128; 3]) {
        let (id, item) = self.items.get_index_mut(line.item as usize).expect("a line has an item");
        let quantity = i128::from(line.quantity);
        let before = item.available();
        item.stock += stock * quantity;
        item.held += held * quantity;
        item.sold += sold * quantity;
        let is_sound = item.available() >= before.min(0);
        require!(self, is_sound, "{id} is oversold: stock {}, held {}, sold {}", item.stock, item.held, item.sold);

        let gain = (held + sold) * quantity;
        self.count_in_quotas(line.item as usize, gain);
        for identity in self.identities.get(&order).into_iter().flatten() {
            *self.shared.entry(identity.clone()).or_default() += gain;
        }
        let buyer = self.orders[order].buyer;
        if let Some(phase) = self.details_of(order).phase {
            *self.schedule.taken.entry((buyer, phase)).or_default() += gain;
        }
        let taken = &mut self.buyers[buyer as usize];
        if !taken.iter().any(|(item, _)| *item == line.item) {
            taken.push((line.item, 0));
        }
        for (_, units) in taken.iter_mut().filter(|(item, _)| *item == line.item) {
            *units = (i128::from(*units) + gain).try_into().unwrap_or(u64::MAX);
        }
    }
}
