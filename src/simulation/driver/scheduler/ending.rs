//! The quiet period after a rush, in which no unit may turn out to be lost or stranded.

use std::sync::Arc;

use super::World;
use crate::domain::queue::{QueueCommand, Stage};
use crate::domain::{ActivityId, Change, Command, Mode, RequestedLine, SwapRequest, Target, Terms, Text, Units};
use crate::simulation::driver::call::{Input, unsigned};
use crate::simulation::driver::workload::Turn;
use crate::simulation::driver::{offer, scenario};
use crate::simulation::oracle::queue_rules;
use crate::simulation::oracle::stock::Basket;

impl World<'_> {
    pub(super) fn wind_up(&mut self) {
        while self.history.latest().awaits_carry_over() {
            self.reload();
            self.settle();
        }
        if let Some(seq) = self.history.latest().halt {
            self.send(Input::change(Change::EndHalt(seq)));
            self.settle();
        }
        self.history.hands_on(&self.log).unwrap_or_else(|fault| panic!("after the rush: {fault}"));
        self.let_holds_lapse();
        self.lift_restraints();
        self.let_holds_lapse();
        if !self.history.latest().is_closed(self.clock.now()) {
            self.buy_the_rest();
            self.change_items();
            self.carry_over_more();
        }
    }

    /// The units go to the queue, whose holds lapse in their turn, until nobody who waits can be served.
    fn let_holds_lapse(&mut self) {
        loop {
            let sale = self.history.latest();
            let deadlines = sale.holds().map(|order| order.deadline()).chain([sale.terms.opens_at]);
            let deadlines = deadlines.chain(sale.to_come().map(|phase| phase.starts_at));
            let now = deadlines.fold(self.clock.peak().plus_seconds(1), Ord::max);
            self.clock.set(now);
            self.sweep_all();
            self.settle();
            let sale = self.history.latest();
            assert!(
                !sale.holds().any(|hold| sale.is_overdue(hold, now)),
                "P4: a hold outlived a sweep after its deadline"
            );
            assert_eq!(sale.phase_due(now), None, "a phase is overdue");
            assert_eq!(queue_rules::draw_step(sale, now), None, "the draw is overdue");
            self.history.owes_no_turn(now).unwrap_or_else(|fault| panic!("at rest: {fault}"));
            if sale.holds().next().is_none() {
                return;
            }
        }
    }

    /// Ends a pause, supplies the randomness that a draw waits for, and lets the queue make any number of holds. It
    /// also puts every item on sale, and adds a phase for everyone.
    fn lift_restraints(&mut self) {
        let sale = self.history.latest().clone();
        if sale.mode == Mode::Paused {
            self.send(Input::change(Change::Switch(Mode::Running)));
        }
        if sale.queue.stage == Stage::Sealed {
            self.send(Input::Queue(QueueCommand::Supply { randomness: Text::stored("last"), by: unsigned().by }));
        }
        let mut to = Terms { max_open_holds: None, ..Terms::clone(&sale.terms) };
        to.items.values_mut().for_each(|item| item.on_sale = true);
        if !to.phases.is_empty() {
            to.closes_at = None;
            to.phases.push(offer::plain_phase(&to, offer::earliest_start(&to, self.clock.now())));
        }
        let stock = vec![0; sale.stock.len()];
        self.send(Input::change(Change::Edit { from: sale.terms, to: Arc::new(to), stock, draw_secret: None }));
        self.settle();
    }

    /// New buyers ask for exactly the units that are left, so none may be refused. If there is a queue they enter
    /// it, and pass those who still wait for more than there is.
    fn buy_the_rest(&mut self) {
        let terms = &self.history.latest().terms.clone();
        for (id, item) in &terms.items {
            let limits = [item.limit_per_buyer, terms.limit_per_buyer, terms.max_per_order].into_iter().flatten();
            let limit = limits.chain(terms.limit_per_identity.values().copied()).fold(Units::MAX, Ord::min);
            let mut left = self.history.latest().obtainable(id) as Units;
            while left > 0 {
                let quantity = self.dice.roll(1..=limit.min(left));
                let mut turn = Turn { dice: &mut self.dice, terms, now: self.clock.now() };
                let request = turn.latecomer(RequestedLine { item: id.clone(), quantity, price: None });
                let enters = terms.takes_entries() || self.history.latest().is_waited_for(&Basket::of(&request.wants));
                let input = turn.reserve_or_enter(request, enters);
                self.send(input);
                left -= quantity;
                if !terms.quotas.is_empty() {
                    // What is left of a quota, and whether others wait for it, depends on this purchase.
                    self.settle();
                }
            }
        }
        self.settle();
        assert!(terms.items.keys().all(|item| self.history.latest().obtainable(item) == 0), "P2: units are stranded");
        self.tally.count("path", "sale of every unit left");
    }

    /// With nothing left to buy, a hold can still move to an item that only its quota keeps from being sold.
    fn change_items(&mut self) {
        let sale = self.history.latest().clone();
        for order in sale.holds().take(3) {
            for item in sale.terms.items.keys() {
                let wants = [RequestedLine { item: item.clone(), quantity: order.hold.units(), price: None }].into();
                let request = Box::new(SwapRequest { wants, key: None, by: unsigned().by, tier: None });
                let target = Target { id: order.hold.id, buyer: None };
                self.send(Input::Command(Command::Change { target, request }));
            }
        }
        self.settle();
    }

    /// A buyer comes between an edit that names an earlier activity and the load that reads it.
    fn carry_over_more(&mut self) {
        let terms = &self.history.latest().terms.clone();
        let edit = scenario::amend(terms, &mut self.dice, |to, _| to.carry_over.push(ActivityId::stored("last-year")));
        self.send(Input::change(edit));
        self.settle();
        let mut turn = Turn { dice: &mut self.dice, terms, now: self.clock.now() };
        let item = turn.item(100);
        let request = turn.latecomer(RequestedLine { item, quantity: 1, price: None });
        self.send(Input::Command(Command::Reserve(request)));
        self.settle();
    }
}
