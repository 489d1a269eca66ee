//! The result of the demo, as JSON and as text. Both show the same figures.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use indicatif::HumanCount;
use serde::Serialize;

use super::books::{Audit, Units};
use super::crowd::{Status, Tally};

#[derive(Serialize)]
pub struct Report {
    pub ok: bool,
    stock: usize,
    buyers: usize,
    outcomes: BTreeMap<String, u64>,
    holds: Holds,
    answers_per_second: u64,
    latency_ms: Latency,
    audit: Audit,
}

#[derive(Serialize)]
struct Holds {
    confirmed: usize,
    released: usize,
    expired: usize,
}

#[derive(Serialize)]
struct Latency {
    p50: f64,
    p90: f64,
    p99: f64,
    max: f64,
}

impl Report {
    pub fn new(stock: usize, buyers: usize, tally: Tally, audit: Audit) -> Self {
        let millis = |quantile| tally.latency_micros.value_at_quantile(quantile) as f64 / 1000.0;
        Self {
            ok: audit.checks.iter().all(|check| check.ok),
            stock,
            buyers,
            holds: Holds {
                confirmed: tally.count(Status::Confirmed),
                released: tally.count(Status::Released),
                expired: tally.count(Status::Expired),
            },
            answers_per_second: (tally.latency_micros.len() as f64 / tally.busy.as_secs_f64()) as u64,
            latency_ms: Latency { p50: millis(0.5), p90: millis(0.9), p99: millis(0.99), max: millis(1.0) },
            outcomes: tally.outcomes,
            audit,
        }
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        writeln!(f, "\n{} buyers came for {} units.\n", HumanCount(self.buyers as u64), self.stock)?;
        for (code, count) in &self.outcomes {
            writeln!(f, "  {code:<10}{:>8}", HumanCount(*count).to_string())?;
        }
        let Holds { confirmed, released, expired } = self.holds;
        let Latency { p50, p90, p99, max } = self.latency_ms;
        writeln!(f, "\n  holds     {confirmed} paid, {released} cancelled, {expired} lapsed")?;
        writeln!(
            f,
            "  rate      {} answers a second, with the crowd on this machine",
            HumanCount(self.answers_per_second)
        )?;
        writeln!(f, "  latency   p50 {p50:.1} ms, p90 {p90:.1} ms, p99 {p99:.1} ms, max {max:.1} ms")?;

        writeln!(f, "\nThe log's {} events, replayed and compared:\n", self.audit.events)?;
        writeln!(f, "  {:<10}{:>10}{:>8}{:>8}", "", "available", "held", "sold")?;
        for (account, Units { available, held, sold }) in &self.audit.units {
            writeln!(f, "  {account:<10}{available:>10}{held:>8}{sold:>8}")?;
        }
        writeln!(f)?;
        for check in &self.audit.checks {
            writeln!(f, "  {} {}", if check.ok { "✓" } else { "✗ NOT TRUE:" }, check.claim)?;
        }
        write!(f, "\n{}", if self.ok { "The numbers agree." } else { "The numbers DO NOT agree." })
    }
}
