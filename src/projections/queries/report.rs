//! Computes a sale's report. Its figures are folded from the verified log and not read from the tables, so all of them
//! are true at the same seq.

use std::collections::BTreeMap;

use serde::Serialize;
use utoipa::ToSchema;

use super::funnel::{Funnel, Funnels};
use super::sell_out::{Moments, QuotaReport, SellOut, Stock};
use crate::domain::{ActivityId, Event, Hold, InvalidEvent, ItemId, OrderLine, PhaseId, PublicStatus, Seq, Text, Time};
use crate::events::{Corruption, Head, LogError};
use crate::projections::Projections;

const SECOND: i64 = 1_000_000;
/// With 1,000 items, and every figure at its longest, a report with this many seconds is under 4 MiB.
const MOST_SECONDS: usize = 5_000;

#[derive(Serialize, ToSchema)]
pub struct Report {
    #[schema(value_type = String)]
    activity: ActivityId,
    /// The last event that the figures include.
    seq: u64,
    currency: Text,
    opens_at: Time,
    #[serde(flatten)]
    totals: Tally,
    /// `paid` over `holds`; null until there is a hold.
    conversion: Option<f64>,
    #[serde(flatten)]
    stock: Stock,
    funnel: Funnel,
    entries: EntryTally,
    /// For a draw: `quicknet`, `other` for a chain that the shop chose, or `none` if it has no verified beacon.
    #[serde(skip_serializing_if = "Option::is_none")]
    beacon: Option<&'static str>,
    items: Vec<ItemReport>,
    quotas: Vec<QuotaReport>,
    /// The phases that have begun.
    phases: Vec<PhaseReport>,
    /// The figures for each second in which something was counted, up to 5,000 seconds.
    per_second: Vec<Second>,
    /// The first second that was left out.
    #[serde(skip)]
    pub next_second: Option<Time>,
}

/// Counts of what happened to reservations: for the whole activity, for one item, for the holds made in one phase, or
/// within one second.
#[derive(Clone, Copy, Default, PartialEq, Serialize, ToSchema)]
struct Tally {
    /// A hold that was changed counts for the items that it has now.
    holds: u64,
    paid: u64,
    expired: u64,
    released: u64,
    /// Expired holds that a late payment reinstated. They also count as `expired` and as `paid`.
    reinstated: u64,
    rejected_payments: u64,
    /// Rejected payments that have been returned to the buyer.
    repaid_payments: u64,
    units_paid: u64,
    /// The list value of the paid units, in the currency's minor unit. It can exceed 64 bits.
    revenue: u128,
    /// The money received for the paid units. An item gets a share of each order's money in proportion to its list
    /// value.
    received: u128,
    refunds: u64,
    units_refunded: u64,
    /// The amount refunded on paid orders. For an item, it is the value of its refunded units. It is not deducted from
    /// `revenue`.
    refunded: u128,
}

/// Counts of queue entries. Those neither served nor withdrawn are still waiting, or were waiting when the activity
/// closed.
#[derive(Clone, Copy, Default, Serialize, ToSchema)]
struct EntryTally {
    made: u64,
    served: u64,
    withdrawn: u64,
}

#[derive(Serialize, ToSchema)]
struct ItemReport {
    #[schema(value_type = String)]
    id: ItemId,
    title: Text,
    #[serde(flatten)]
    totals: Tally,
    conversion: Option<f64>,
    #[serde(flatten)]
    stock: Stock,
    funnel: Funnel,
}

#[derive(Serialize, ToSchema)]
struct PhaseReport {
    id: PhaseId,
    starts_at: Time,
    #[serde(flatten)]
    totals: Tally,
    conversion: Option<f64>,
    /// When the whole sale ran out, between this phase's start and the next one's.
    #[serde(flatten)]
    moments: Moments,
}

#[derive(Serialize, ToSchema)]
struct Second {
    at: Time,
    #[serde(flatten)]
    totals: Tally,
}

impl Tally {
    /// Counts an event about `units` that are worth `value`, and for which so much was `received`.
    fn count(&mut self, event: &Event, units: u64, value: u64, received: u64) {
        match event {
            Event::Reserved { .. } => self.holds += 1,
            Event::Confirmed { .. } => {
                self.paid += 1;
                self.units_paid += units;
                self.revenue += u128::from(value);
                self.received += u128::from(received);
            }
            Event::Expired { .. } => self.expired += 1,
            Event::Released { .. } => self.released += 1,
            Event::PaymentRejected { .. } => self.rejected_payments += 1,
            Event::Reinstated { .. } => self.reinstated += 1,
            Event::Refunded { refund, .. } if refund.repays.is_some() => self.repaid_payments += 1,
            Event::Refunded { .. } => {
                self.refunds += 1;
                self.units_refunded += units;
                self.refunded += u128::from(value);
            }
            _ => {}
        }
    }

    fn conversion(&self) -> Option<f64> {
        (self.holds > 0).then(|| self.paid as f64 / self.holds as f64)
    }
}

/// Divides an amount among a hold's lines in proportion to their value, so that the shares add up to it.
fn shares(mut amount: u64, hold: &Hold) -> impl Iterator<Item = u64> {
    let mut value_left = hold.total();
    hold.lines.iter().map(move |line| {
        let value = line.quantity * line.price;
        let share = (u128::from(amount) * u128::from(value)).checked_div(value_left.into());
        let share = share.map_or(amount, |share| share as u64);
        amount -= share;
        value_left -= value;
        share
    })
}

struct Fold {
    status: PublicStatus,
    stock: SellOut,
    whole: Tally,
    entries: EntryTally,
    /// These two are in the order of the terms.
    items: Vec<Tally>,
    phases: Vec<Tally>,
    /// The seconds from `first_second` on. One more than a report holds is kept, to find where the next page starts.
    seconds: Vec<Second>,
    first_second: Time,
}

impl Fold {
    fn start(created_at: Time, event: &Event, first_second: Time) -> Result<Self, InvalidEvent> {
        let status = PublicStatus::created(event)?;
        let mut fold = Self {
            status,
            stock: SellOut::new(created_at),
            first_second,
            whole: Tally::default(),
            entries: EntryTally::default(),
            items: Vec::new(),
            phases: Vec::new(),
            seconds: Vec::new(),
        };
        fold.observe(created_at, event);
        Ok(fold)
    }

    fn apply(&mut self, at: Time, event: &Event) -> Result<(), InvalidEvent> {
        self.status.apply(event)?;
        self.observe(at, event);
        self.entries.made += u64::from(matches!(event, Event::Entered(_)));
        self.entries.served += u64::from(matches!(event, Event::Reserved { turn: Some(_), .. }));
        self.entries.withdrawn += u64::from(matches!(event, Event::Withdrawn { .. }));
        if let Some(hold) = event.hold() {
            self.count(at, event, hold);
        }
        Ok(())
    }

    /// Follows the stock after an event, which may also have added items or begun a phase.
    fn observe(&mut self, at: Time, event: &Event) {
        self.stock.apply(at, event, &self.status);
        self.items.resize(self.stock.items.len(), Tally::default());
        self.phases.resize(self.stock.phases.len(), Tally::default());
    }

    fn tally_of(&mut self, line: &OrderLine) -> &mut Tally {
        let index = self.status.rules.terms.items.get_index_of(&line.item);
        &mut self.items[index.expect("the status has refused any event with an unknown item")]
    }

    fn count(&mut self, at: Time, event: &Event, hold: &Hold) {
        if let Event::Changed { from, .. } = event {
            for line in from {
                let tally = self.tally_of(line);
                tally.holds = tally.holds.saturating_sub(1);
            }
            hold.lines.iter().for_each(|line| self.tally_of(line).holds += 1);
            return;
        }
        let received = if let Event::Confirmed { received, .. } = event { *received } else { 0 };
        for (line, share) in hold.lines.iter().zip(shares(received, hold)) {
            self.tally_of(line).count(event, line.quantity, line.quantity * line.price, share);
        }

        let second = Time(at.0 - at.0.rem_euclid(SECOND));
        let current = self.seconds.pop_if(|last| last.at == second);
        let mut current = current.unwrap_or(Second { at: second, totals: Tally::default() });
        let value = if let Event::Refunded { refund, .. } = event { refund.amount } else { hold.total() };
        let mut phases = self.status.rules.terms.phases.iter().zip(&mut self.phases);
        let phase = hold.details.phase.as_ref().and_then(|id| phases.find(|(phase, _)| phase.id == *id));
        for tally in [&mut self.whole, &mut current.totals].into_iter().chain(phase.map(|(_, tally)| tally)) {
            tally.count(event, hold.units(), value, received);
        }
        if current.totals != Tally::default() && second >= self.first_second && self.seconds.len() <= MOST_SECONDS {
            self.seconds.push(current);
        }
    }

    fn finish(mut self, activity: ActivityId, funnels: &Funnels) -> Report {
        let next_second = self.seconds.get(MOST_SECONDS).map(|second| second.at);
        self.seconds.truncate(MOST_SECONDS);
        let terms = &self.status.rules.terms;
        let items = terms.items.iter().zip(self.items).zip(self.stock.items);
        let items = items.map(|(((id, item), totals), followed)| ItemReport {
            id: id.clone(),
            title: item.title.clone(),
            conversion: totals.conversion(),
            totals,
            stock: followed.stock,
            funnel: funnels.of(Some(id)),
        });
        let phases = terms.phases.iter().zip(self.phases).zip(self.stock.phases);
        let phases = phases.map(|((phase, totals), moments)| PhaseReport {
            id: phase.id.clone(),
            starts_at: phase.starts_at,
            conversion: totals.conversion(),
            totals,
            moments,
        });
        Report {
            activity,
            seq: self.status.seq,
            currency: terms.currency.clone(),
            opens_at: terms.opens_at,
            conversion: self.whole.conversion(),
            totals: self.whole,
            stock: self.stock.whole,
            funnel: funnels.of(None),
            entries: self.entries,
            beacon: terms.draw.as_ref().map(|draw| draw.beacon_name()),
            items: items.collect(),
            quotas: self.stock.quotas,
            phases: phases.collect(),
            per_second: self.seconds,
            next_second,
        }
    }
}

impl Projections {
    /// The figures as of the seq `last`, with the seconds from `first_second` on. `tried` has the people who asked, by item.
    pub async fn report(
        &self,
        head: Head,
        last: Seq,
        first_second: Time,
        tried: BTreeMap<String, u64>,
    ) -> Result<Report, LogError> {
        let activity = head.stream.activity.clone();
        let mut reader = self.log.reader(head);
        let mut fold = None::<Fold>;
        let mut funnels = Funnels::new(tried);
        while let Some(records) = reader.next_page().await? {
            for record in records.iter().take_while(|record| record.seq <= last) {
                let event = record.event()?;
                funnels.apply(&event);
                let applied = match &mut fold {
                    Some(fold) => fold.apply(record.at, &event),
                    None => Fold::start(record.at, &event, first_second).map(|started| fold = Some(started)),
                };
                applied.map_err(|broken| Corruption::at(record.seq, broken))?;
            }
        }
        Ok(fold.ok_or_else(|| Corruption::at(1, "it is missing"))?.finish(activity, &funnels))
    }
}

#[cfg(test)]
mod tests {
    use crate::domain::{Request, Terms};
    use crate::projections::queries::report::*;

    #[test]
    fn the_seconds_of_a_long_sale_come_in_pages_with_the_same_totals() {
        let created = Event::Created { terms: Terms::example().into(), stock: vec![1], by: Text::stored("admin") };
        let report = |first_second| {
            let mut fold = Fold::start(Time(0), &created, first_second).unwrap();
            let Request { id, buyer, .. } = Request::example(Time(0));
            let hold = Hold { id, buyer, lines: Default::default(), details: Default::default() };
            for second in 0..MOST_SECONDS as i64 + 2 {
                for at in [second * SECOND, second * SECOND + 1] {
                    fold.count(Time(at), &Event::Expired { hold: hold.clone() }, &hold);
                }
            }
            fold.finish(ActivityId::stored("drop"), &Funnels::default())
        };

        let first = report(Time(i64::MIN));
        let last = report(first.next_second.unwrap());

        assert_eq!((first.per_second.len(), last.per_second.len(), last.next_second), (MOST_SECONDS, 2, None));
        assert!(first.per_second.iter().chain(&last.per_second).all(|second| second.totals.expired == 2));
        assert!(first.totals == last.totals);
    }
}
