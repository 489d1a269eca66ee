//! Summarizes the calls, both as a whole and in equal steps of time. A call belongs to the step in which it was due.

use std::collections::BTreeMap;

use hdrhistogram::Histogram;
use serde::Serialize;

use super::tally::{Call, Tally};

const MOST_STEPS: u32 = 60;

/// Latency percentiles, in milliseconds.
#[derive(Clone, Copy, Serialize)]
pub struct Latency {
    pub p50: f64,
    pub p90: f64,
    pub p99: f64,
    pub max: f64,
}

impl Latency {
    pub fn of<'a>(calls: impl IntoIterator<Item = &'a Call>) -> Self {
        let mut micros = Histogram::<u64>::new_with_max(u32::MAX.into(), 3).expect("the bounds are valid");
        calls.into_iter().for_each(|call| micros.saturating_record(call.latency_micros.into()));
        let [p50, p90, p99, max] = [0.5, 0.9, 0.99, 1.0].map(|part| micros.value_at_quantile(part) as f64 / 1000.0);
        Self { p50, p90, p99, max }
    }
}

#[derive(Serialize)]
pub struct Timeline {
    pub step_seconds: f64,
    pub steps: Vec<Step>,
}

#[derive(Serialize)]
pub struct Step {
    pub outcomes: BTreeMap<String, u64>,
    /// `None` if no call was due.
    pub latency_ms: Option<Latency>,
}

impl Timeline {
    pub fn of(tally: &Tally) -> Self {
        let end = tally.calls.iter().map(|call| call.due_millis).max().unwrap_or(0);
        let step_millis = round_up(f64::from(end / MOST_STEPS + 1).max(10.0)) as u32;
        let mut steps = vec![Vec::new(); (end / step_millis + 1) as usize];
        tally.calls.iter().for_each(|call| steps[(call.due_millis / step_millis) as usize].push(call));
        let step = |calls: Vec<&Call>| {
            let mut counts = vec![0; tally.outcomes.len()];
            calls.iter().for_each(|call| counts[usize::from(call.outcome)] += 1);
            let outcomes = tally.outcomes.keys().cloned().zip(counts).filter(|&(_, count)| count > 0).collect();
            Step { outcomes, latency_ms: (!calls.is_empty()).then(|| Latency::of(calls)) }
        };
        Self { step_seconds: f64::from(step_millis) / 1000.0, steps: steps.into_iter().map(step).collect() }
    }

    /// The most calls that were due in one step, as a rate.
    pub fn peak_per_second(&self) -> f64 {
        let most = self.steps.iter().map(|step| step.outcomes.values().sum::<u64>()).max();
        most.unwrap_or(0) as f64 / self.step_seconds
    }
}

/// Rounds up to 1, 2 or 5 times a power of ten.
pub fn round_up(number: f64) -> f64 {
    let power = 10_f64.powf(number.log10().floor());
    [1.0, 2.0, 5.0].into_iter().map(|digit| digit * power).find(|&round| round >= number).unwrap_or(10.0 * power)
}
