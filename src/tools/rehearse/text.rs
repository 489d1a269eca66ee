//! Formats a report for the terminal. Text that came from a node or a file has its control characters replaced.

use std::fmt::{self, Display, Formatter};

use indicatif::HumanCount;

use super::checks::Units;
use super::report::{Bots, Holds, LimitReport, PhaseReport, QuotaReport, Rehearsal, Report};
use super::timeline::Latency;
use crate::api::printable;

impl Display for Report {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        if let Some(rehearsal) = &self.rehearsal {
            write!(f, "\nA rehearsal of {}, on {}.", printable(&self.title), rehearsal.place())?;
        }
        writeln!(f, "\n{} buyers came for {} units.\n", HumanCount(self.buyers), HumanCount(self.stock))?;
        for (code, count) in &self.outcomes {
            writeln!(f, "  {:<16}{:>10}", printable(code), HumanCount(*count).to_string())?;
        }
        let Holds { confirmed, released, expired, .. } = self.holds;
        let [confirmed, released, expired] = [confirmed, released, expired].map(HumanCount);
        let Latency { p50, p90, p99, max } = self.latency_ms;
        writeln!(f, "\n  holds     {confirmed} paid, {released} cancelled, {expired} lapsed")?;
        writeln!(f, "  peak      {} calls a second", HumanCount(self.timeline.peak_per_second() as u64))?;
        writeln!(f, "  latency   p50 {p50:.1} ms, p90 {p90:.1} ms, p99 {p99:.1} ms, max {max:.1} ms")?;
        if let Some(rehearsal) = &self.rehearsal {
            self.write_fairness(f)?;
            self.write_phases_and_quotas(f)?;
            self.write_caveats(f, rehearsal)?;
        }
        self.write_audit(f)
    }
}

impl Report {
    fn write_fairness(&self, f: &mut Formatter) -> fmt::Result {
        let Bots { percent_of_crowd, percent_of_units, units, .. } = self.bots;
        writeln!(
            f,
            "  bots      {percent_of_crowd}% of the crowd won {percent_of_units}% of the units sold ({units})"
        )?;
        let honest = HumanCount(self.honest.buyers);
        let hindered = self.honest.hindered;
        let turned_away = HumanCount(hindered.turned_away);
        let slowed = HumanCount(hindered.slowed);
        writeln!(f, "\nRate limits turned away {turned_away} of {honest} honest buyers, and slowed {slowed}.")?;
        if !self.limits.is_empty() {
            writeln!(f, "\n  {:<10}{:>12}{:>9}{:>14}  setting", "limit", "turned away", "slowed", "bots refused")?;
        }
        for LimitReport { limit, setting, honest, bots_refused } in &self.limits {
            let [turned_away, slowed, bots] =
                [honest.turned_away, honest.slowed, *bots_refused].map(|count| HumanCount(count).to_string());
            writeln!(f, "  {:<10}{turned_away:>12}{slowed:>9}{bots:>14}  {}", printable(limit), printable(setting))?;
        }
        Ok(())
    }

    fn write_phases_and_quotas(&self, f: &mut Formatter) -> fmt::Result {
        if !self.phases.is_empty() {
            writeln!(f, "\n  {:<20}{:>10}{:>13}{:>10}", "phase", "buyers", "stock added", "sold")?;
        }
        for PhaseReport { id, buyers, stock_added, sold, .. } in &self.phases {
            let [buyers, added, sold] = [buyers, stock_added, sold].map(|&count| HumanCount(count).to_string());
            writeln!(f, "  {:<20}{buyers:>10}{added:>13}{sold:>10}", printable(id))?;
        }
        if !self.quotas.is_empty() {
            writeln!(f, "\n  {:<20}{:>10}{:>10}", "quota", "size", "sold")?;
        }
        for QuotaReport { id, size, sold } in &self.quotas {
            let [size, sold] = [size, sold].map(|&count| HumanCount(count).to_string());
            writeln!(f, "  {:<20}{size:>10}{sold:>10}", printable(id))?;
        }
        Ok(())
    }

    fn write_caveats(&self, f: &mut Formatter, rehearsal: &Rehearsal) -> fmt::Result {
        self.warnings().iter().try_for_each(|warning| writeln!(f, "\nWarning: {}", printable(warning)))?;
        if !rehearsal.differences.is_empty() {
            writeln!(f, "\nUnlike the real sale:\n")?;
        }
        rehearsal.differences.iter().try_for_each(|difference| writeln!(f, "  {}", printable(difference)))
    }

    fn write_audit(&self, f: &mut Formatter) -> fmt::Result {
        writeln!(f, "\nThe log's {} events, replayed and compared:\n", HumanCount(self.audit.events))?;
        writeln!(f, "  {:<10}{:>10}{:>8}{:>8}", "", "available", "held", "sold")?;
        for (account, Units { available, held, sold }) in &self.audit.units {
            writeln!(f, "  {account:<10}{available:>10}{held:>8}{sold:>8}")?;
        }
        self.kept_back().iter().try_for_each(|text| writeln!(f, "\n  {text}"))?;
        writeln!(f)?;
        for check in &self.audit.checks {
            writeln!(f, "  {} {}", if check.ok { "✓" } else { "✗ NOT TRUE:" }, check.claim)?;
        }
        self.audit.findings.iter().try_for_each(|finding| writeln!(f, "      {}", printable(finding)))?;
        write!(f, "\n{}", if self.ok { "The numbers agree." } else { "The numbers DO NOT agree." })
    }
}
