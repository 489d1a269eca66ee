//! One activity's counts in memory. Counting a call allocates only for a second, an item or an outcome that is new, or
//! when a small sketch doubles.

use std::collections::BTreeMap;
use std::time::Duration;

use datasketches::hll::{HllType, HllUnion};
use hashbrown::HashMap;
use hdrhistogram::Histogram;

use crate::domain::ItemId;

/// A sketch has up to 2^14 registers of one byte, which gives a standard error of 0.8%.
const SKETCH_BITS: u8 = 14;
/// Counts that have this many seconds, or this many rows, gain no more seconds.
const MOST_SECONDS: usize = 600;
const MOST_ROWS: usize = 50_000;

/// How and when a call was answered.
#[derive(Clone, Copy)]
pub struct Answered {
    /// A Unix time.
    pub second: i64,
    pub outcome: &'static str,
    pub took: Duration,
    pub is_hold: bool,
}

/// The number of calls, by second and outcome.
pub(super) type Calls = BTreeMap<(i64, &'static str), u64>;

#[derive(Default)]
pub struct Counts {
    pub(super) calls: Calls,
    pub(super) latencies: BTreeMap<i64, Latencies>,
    pub(super) items: HashMap<ItemId, ItemCounts>,
}

#[derive(Default)]
pub(super) struct ItemCounts {
    pub calls: Calls,
    pub asked: People,
    pub held: People,
}

/// A sketch of distinct people.
pub(super) struct People(pub HllUnion);

impl Default for People {
    fn default() -> Self {
        Self(HllUnion::new(SKETCH_BITS).expect("a sketch may have this size"))
    }
}

impl People {
    pub fn add(&mut self, other: &Self) {
        self.0.update(&other.0.to_sketch(HllType::Hll8));
    }
}

/// Latencies in microseconds, to within 7%.
pub(super) struct Latencies(pub Histogram<u64>);

impl Default for Latencies {
    fn default() -> Self {
        Self(Histogram::new(1).expect("one significant digit is a valid precision"))
    }
}

impl Latencies {
    pub fn record(&mut self, micros: u64, calls: u64) {
        // The histogram grows as needed, so recording fails only for a latency of many centuries.
        let _ = self.0.record_n(micros.max(1), calls);
    }

    /// Each latency that occurred, with its number of calls.
    pub fn steps(&self) -> impl Iterator<Item = (u64, u64)> {
        self.0.iter_recorded().map(|step| (step.value_iterated_to(), step.count_at_value()))
    }
}

impl ItemCounts {
    fn count(&mut self, answered: Answered, person: u64) {
        *self.calls.entry((answered.second, answered.outcome)).or_default() += 1;
        self.asked.0.update_value(person);
        if answered.is_hold {
            self.held.0.update_value(person);
        }
    }
}

impl Counts {
    pub fn count_call(&mut self, answered: Answered) {
        *self.calls.entry((answered.second, answered.outcome)).or_default() += 1;
        self.latencies.entry(answered.second).or_default().record(answered.took.as_micros() as u64, 1);
    }

    /// Counts a call for one of its items, unless the caller has made the item up. `person` is a hash of the buyer.
    pub fn count_item(&mut self, answered: Answered, person: u64, item: &ItemId, exists: impl FnOnce() -> bool) {
        if let Some(counts) = self.items.get_mut(item) {
            counts.count(answered, person);
        } else if exists() {
            self.items.entry(item.clone()).or_default().count(answered, person);
        }
    }

    pub(super) fn rows(&self) -> usize {
        self.calls.len() + self.items.values().map(|item| item.calls.len()).sum::<usize>()
    }

    /// Adds later counts. Once these are full, the calls go to their last second, so that the totals stay true.
    pub(super) fn add(&mut self, later: Self) {
        let is_full = self.latencies.len() >= MOST_SECONDS || self.rows() >= MOST_ROWS;
        let last_second = self.latencies.keys().next_back().copied().filter(|_| is_full);
        let add_calls = |calls: &mut Calls, more: Calls| {
            for ((second, outcome), count) in more {
                *calls.entry((last_second.unwrap_or(second), outcome)).or_default() += count;
            }
        };
        add_calls(&mut self.calls, later.calls);
        for (second, more) in later.latencies {
            let latencies = self.latencies.entry(last_second.unwrap_or(second)).or_default();
            more.steps().for_each(|(micros, calls)| latencies.record(micros, calls));
        }
        for (id, more) in later.items {
            let item = self.items.entry(id).or_default();
            add_calls(&mut item.calls, more.calls);
            item.asked.add(&more.asked);
            item.held.add(&more.held);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refused(second: i64, people: std::ops::Range<u64>) -> Counts {
        let answered = Answered { second, outcome: "sold_out", took: Duration::from_millis(1), is_hold: false };
        let mut counts = Counts::default();
        for person in people {
            counts.count_call(answered);
            counts.count_item(answered, person, &ItemId::stored("shoe"), || true);
            counts.count_item(answered, person, &ItemId::stored(&format!("made-up-{person}")), || false);
        }
        counts
    }

    #[test]
    fn a_long_outage_keeps_the_totals_and_the_people_in_bounded_memory() {
        let mut all = Counts::default();
        for second in 0..1_000 {
            // Half of each second's people come back in the next.
            all.add(refused(second as i64, second * 30..second * 30 + 60));
        }

        assert_eq!((all.latencies.len(), all.rows(), all.items.len()), (MOST_SECONDS, 2 * MOST_SECONDS, 1));
        let shoe = &all.items[&ItemId::stored("shoe")];
        assert_eq!([&all.calls, &shoe.calls].map(|calls| calls.values().sum::<u64>()), [60_000; 2]);
        let people = shoe.asked.0.estimate();
        assert!((people / 30_030.0 - 1.0).abs() < 0.02, "{people}");
        assert!(shoe.held.0.is_empty());
    }
}
