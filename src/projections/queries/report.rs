//! Computes a sale's report. Its figures are folded from the verified log and not read from the tables, so all of them
//! are true at the same seq.

use serde::Serialize;
use utoipa::ToSchema;

use crate::domain::{ActivityId, Counts, Event, Hold, InvalidEvent, ItemId, PublicStatus, Seq, Text, Time};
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
    entries: EntryTally,
    items: Vec<ItemReport>,
    /// The figures for each second in which something was counted, up to 5,000 seconds.
    per_second: Vec<Second>,
    /// The first second that was left out.
    #[serde(skip)]
    pub next_second: Option<Time>,
}

/// Counts of what happened to reservations: for the whole activity, for one item, or within one second.
#[derive(Clone, Copy, Default, PartialEq, Serialize, ToSchema)]
struct Tally {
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

#[derive(Clone, Copy, Default, Serialize, ToSchema)]
struct Stock {
    stock: u64,
    available: u64,
    held: u64,
    sold: u64,
    /// The first moment at which nothing was available.
    all_taken: Option<Moment>,
    /// The first moment at which all was sold.
    sold_out: Option<Moment>,
}

#[derive(Clone, Copy, Serialize, ToSchema)]
struct Moment {
    seq: u64,
    at: Time,
    /// The seconds since the activity opened, or since it was created if that was later.
    after_seconds: f64,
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

impl Stock {
    fn counts(&self) -> Counts {
        Counts { stock: self.stock, held: self.held, sold: self.sold }
    }

    fn observe(&mut self, counts: Counts, now: Moment) {
        let Counts { stock, held, sold } = counts;
        let available = counts.available();
        // An item that never had any stock does not count as sold out.
        let gone = stock > 0 && available == 0;
        let all_taken = self.all_taken.or(gone.then_some(now));
        let sold_out = self.sold_out.or((gone && held == 0).then_some(now));
        *self = Self { stock, available, held, sold, all_taken, sold_out };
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
    created_at: Time,
    whole: (Tally, Stock),
    entries: EntryTally,
    /// In the order of the terms' items.
    items: Vec<(Tally, Stock)>,
    /// The seconds from `first_second` on. One more than a report holds is kept, to find where the next page starts.
    seconds: Vec<Second>,
    first_second: Time,
}

impl Fold {
    fn start(created_at: Time, event: &Event, first_second: Time) -> Result<Self, InvalidEvent> {
        let status = PublicStatus::created(event)?;
        let mut fold = Self {
            status,
            created_at,
            first_second,
            whole: Default::default(),
            entries: EntryTally::default(),
            items: Vec::new(),
            seconds: Vec::new(),
        };
        fold.observe_all(created_at);
        Ok(fold)
    }

    fn apply(&mut self, at: Time, event: &Event) -> Result<(), InvalidEvent> {
        self.status.apply(event)?;
        self.entries.made += u64::from(matches!(event, Event::Entered(_)));
        self.entries.served += u64::from(matches!(event, Event::Reserved { turn: Some(_), .. }));
        self.entries.withdrawn += u64::from(matches!(event, Event::Withdrawn { .. }));
        match event.hold() {
            Some(hold) => self.count(at, event, hold),
            None if event.buyer().is_some() => Ok(()),
            None => {
                self.observe_all(at);
                Ok(())
            }
        }
    }

    /// Looks only at the hold's own items, so that an event costs the same in a sale of a thousand.
    fn count(&mut self, at: Time, event: &Event, hold: &Hold) -> Result<(), InvalidEvent> {
        let now = self.moment(at);
        let mut whole = self.whole.1.counts();
        let received = if let Event::Confirmed { received, .. } = event { *received } else { 0 };
        for (line, share) in hold.lines.iter().zip(shares(received, hold)) {
            let index = self.status.rules.terms.items.get_index_of(&line.item);
            let index = index.ok_or_else(|| InvalidEvent(format!("there is no item {}", line.item)))?;
            let (tally, item) = &mut self.items[index];
            let counts = self.status.counts[index];
            whole.stock = whole.stock + counts.stock - item.stock;
            whole.held = whole.held + counts.held - item.held;
            whole.sold = whole.sold + counts.sold - item.sold;
            item.observe(counts, now);
            tally.count(event, line.quantity, line.quantity * line.price, share);
        }
        self.whole.1.observe(whole, now);

        let second = Time(at.0 - at.0.rem_euclid(SECOND));
        let current = self.seconds.pop_if(|last| last.at == second);
        let mut current = current.unwrap_or(Second { at: second, totals: Tally::default() });
        let value = if let Event::Refunded { refund, .. } = event { refund.amount } else { hold.total() };
        for tally in [&mut self.whole.0, &mut current.totals] {
            tally.count(event, hold.units(), value, received);
        }
        if current.totals != Tally::default() && second >= self.first_second && self.seconds.len() <= MOST_SECONDS {
            self.seconds.push(current);
        }
        Ok(())
    }

    /// Refreshes every item's counts, after an event that may have added items or changed stock.
    fn observe_all(&mut self, at: Time) {
        let now = self.moment(at);
        let counts = &self.status.counts;
        self.items.resize_with(counts.len(), Default::default);
        self.items.iter_mut().zip(counts).for_each(|((_, item), &counts)| item.observe(counts, now));
        let sum = |count: fn(&Counts) -> u64| counts.iter().map(count).sum();
        let whole = Counts { stock: sum(|it| it.stock), held: sum(|it| it.held), sold: sum(|it| it.sold) };
        self.whole.1.observe(whole, now);
    }

    fn moment(&self, at: Time) -> Moment {
        let start = self.status.rules.terms.opens_at.max(self.created_at);
        Moment { seq: self.status.seq, at, after_seconds: at.since(start).as_secs_f64() }
    }

    fn finish(mut self, activity: ActivityId) -> Report {
        let next_second = self.seconds.get(MOST_SECONDS).map(|second| second.at);
        self.seconds.truncate(MOST_SECONDS);
        let terms = &self.status.rules.terms;
        let (totals, stock) = self.whole;
        let items = terms.items.iter().zip(self.items).map(|((id, item), (totals, stock))| ItemReport {
            id: id.clone(),
            title: item.title.clone(),
            conversion: totals.conversion(),
            totals,
            stock,
        });
        Report {
            activity,
            seq: self.status.seq,
            currency: terms.currency.clone(),
            opens_at: terms.opens_at,
            conversion: totals.conversion(),
            totals,
            stock,
            entries: self.entries,
            items: items.collect(),
            per_second: self.seconds,
            next_second,
        }
    }
}

impl Projections {
    /// The figures as of the seq `last`, with the seconds from `first_second` on.
    pub async fn report(&self, head: Head, last: Seq, first_second: Time) -> Result<Report, LogError> {
        let activity = head.stream.activity.clone();
        let mut reader = self.log.reader(head);
        let mut fold = None::<Fold>;
        while let Some(records) = reader.next_page().await? {
            for record in records.iter().take_while(|record| record.seq <= last) {
                let event = record.event()?;
                let applied = match &mut fold {
                    Some(fold) => fold.apply(record.at, &event),
                    None => Fold::start(record.at, &event, first_second).map(|started| fold = Some(started)),
                };
                applied.map_err(|broken| Corruption::at(record.seq, broken))?;
            }
        }
        Ok(fold.ok_or_else(|| Corruption::at(1, "it is missing"))?.finish(activity))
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
            let hold = Hold { id, buyer, lines: Default::default() };
            for second in 0..MOST_SECONDS as i64 + 2 {
                for at in [second * SECOND, second * SECOND + 1] {
                    fold.count(Time(at), &Event::Expired { hold: hold.clone() }, &hold).unwrap();
                }
            }
            fold.finish(ActivityId::stored("drop"))
        };

        let first = report(Time(i64::MIN));
        let last = report(first.next_second.unwrap());

        assert_eq!((first.per_second.len(), last.per_second.len(), last.next_second), (MOST_SECONDS, 2, None));
        assert!(first.per_second.iter().chain(&last.per_second).all(|second| second.totals.expired == 2));
        assert!(first.totals == last.totals);
    }
}
