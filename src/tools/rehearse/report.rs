//! The result of a rehearsal or the demo. JSON, text and the page all show these figures.

use std::collections::{BTreeMap, HashSet};

use indicatif::HumanCount;
use serde::Serialize;

use super::call::is_sale_outcome;
use super::checks::Audit;
use super::crowd::Crowd;
use super::population::{Buyer, Shape};
use super::settings::{Rate, Settings};
use super::tally::{Hindered, LATE, Reservation, Status};
use super::timeline::{Latency, Timeline};

#[derive(Serialize)]
pub struct Report {
    /// Whether the audit found no fault.
    pub ok: bool,
    pub title: String,
    /// The most units that could be sold, given the phases, the quotas and the items that are off sale.
    pub stock: u64,
    pub buyers: u64,
    /// `None` for the demo.
    pub rehearsal: Option<Rehearsal>,
    /// The number of calls for a unit or a queue entry, by outcome.
    pub outcomes: BTreeMap<String, u64>,
    pub holds: Holds,
    pub phases: Vec<PhaseReport>,
    pub quotas: Vec<QuotaReport>,
    pub latency_ms: Latency,
    pub honest: Honest,
    /// The rate limits that refused at least one call.
    pub limits: Vec<LimitReport>,
    pub bots: Bots,
    pub generator: Generator,
    pub timeline: Timeline,
    pub audit: Audit,
}

#[derive(Serialize)]
pub struct Rehearsal {
    pub activity: String,
    pub copy: String,
    /// Empty for a private stack.
    pub nodes: Vec<String>,
    pub crowd: Shape,
    /// How the rehearsal differs from the real sale.
    pub differences: Vec<String>,
}

#[derive(Serialize)]
pub struct Holds {
    pub confirmed: u64,
    pub released: u64,
    pub expired: u64,
    /// Payments that came after their hold's end, and were refunded.
    pub paid_too_late: u64,
}

#[derive(Serialize)]
pub struct PhaseReport {
    pub id: String,
    /// The accounts that came. A bot's count in every phase.
    pub buyers: u64,
    pub stock_added: u64,
    /// The paid units of the holds that were made in the phase.
    pub sold: u64,
    /// What those units cost, in the currency's minor unit.
    pub revenue: u128,
}

#[derive(Serialize)]
pub struct QuotaReport {
    pub id: String,
    pub size: u64,
    pub sold: u64,
}

#[derive(Serialize)]
pub struct Honest {
    pub buyers: u64,
    pub units: u64,
    /// Buyers whose last call ended in overload, an error or no reply.
    pub unanswered: u64,
    #[serde(flatten)]
    pub hindered: Hindered,
}

#[derive(Serialize)]
pub struct LimitReport {
    pub limit: String,
    /// Where the limit is set, and its value.
    pub setting: String,
    #[serde(flatten)]
    pub honest: Hindered,
    /// The number of bot accounts that the limit refused at least once.
    pub bots_refused: u64,
}

#[derive(Serialize)]
pub struct Bots {
    pub accounts: u64,
    pub units: u64,
    pub percent_of_crowd: f64,
    pub percent_of_units: f64,
}

#[derive(Serialize)]
pub struct Generator {
    /// Whether at least 99% of the calls left on time.
    pub kept_up: bool,
    pub late_calls: u64,
    pub worst_lag_ms: u128,
}

impl Report {
    pub fn new(crowd: &Crowd, population: &[Buyer], audit: Audit, rehearsal: Option<Rehearsal>) -> Self {
        let tally = crowd.tally.lock();
        let count = |status| tally.with_status(status).count() as u64;
        let bots: HashSet<String> = population.iter().filter(|buyer| buyer.is_bot).map(Buyer::name).collect();
        let paid = Vec::from_iter(tally.with_status(Status::Confirmed));
        let bot_units = paid.iter().filter(|order| bots.contains(&order.buyer)).map(|order| order.units()).sum();
        let buyers = population.len() as u64;
        let accounts = bots.len() as u64;
        let sold: u64 = paid.iter().map(|order| order.units()).sum();
        let percent = |part: u64, whole: u64| (1000.0 * part as f64 / whole.max(1) as f64).round() / 10.0;
        let limits = tally.limits.iter().map(|(name, limit)| LimitReport {
            limit: name.clone(),
            setting: match crowd.settings.rate_limits.get(name).copied().flatten() {
                Some(Rate { per_second, burst }) => format!("rate_limits.{name}: {per_second} a second, burst {burst}"),
                None => format!("serve --rate-limit, burst {}", limit.burst.unwrap_or(0)),
            },
            honest: limit.honest,
            bots_refused: limit.bots_refused.len() as u64,
        });
        Self {
            ok: audit.checks.iter().all(|check| check.ok),
            title: crowd.settings.title.clone(),
            stock: crowd.settings.obtainable(|_| 0).max(sold),
            buyers,
            rehearsal,
            outcomes: tally.outcomes.clone().into_iter().collect(),
            holds: Holds {
                confirmed: paid.len() as u64,
                released: count(Status::Released),
                expired: count(Status::Expired),
                paid_too_late: tally.late_payments,
            },
            phases: PhaseReport::all(&crowd.settings, population, &paid),
            quotas: QuotaReport::all(&crowd.settings, &paid),
            latency_ms: Latency::of(&tally.calls),
            honest: Honest {
                buyers: buyers - accounts,
                units: sold - bot_units,
                unanswered: tally.honest_unanswered,
                hindered: tally.honest,
            },
            limits: limits.collect(),
            bots: Bots {
                accounts,
                units: bot_units,
                percent_of_crowd: percent(accounts, buyers),
                percent_of_units: percent(bot_units, sold),
            },
            generator: Generator {
                kept_up: tally.late_calls * 100 <= tally.calls.len() as u64,
                late_calls: tally.late_calls,
                worst_lag_ms: tally.worst_lag.as_millis(),
            },
            timeline: Timeline::of(&tally),
            audit,
        }
    }

    /// Explains the available units that nobody could have bought, if there are any.
    pub fn kept_back(&self) -> Option<String> {
        let available = u64::try_from(self.audit.units["log"].available).ok()?;
        let obtainable = self.audit.obtainable;
        let [all, left] = [available, obtainable].map(HumanCount);
        let text = format!(
            "Of the {all} available units, {left} could still be bought. The rest are beyond a quota or off sale."
        );
        (available > obtainable).then_some(text)
    }

    /// Lists the reasons, if any, to distrust the figures.
    pub fn warnings(&self) -> Vec<String> {
        let Generator { kept_up, late_calls, worst_lag_ms } = &self.generator;
        let too_late = self.holds.paid_too_late;
        let late_calls = HumanCount(*late_calls);
        let too_late_count = HumanCount(too_late);
        let behind = format!(
            "The crowd could not keep to its schedule: {late_calls} calls left over {} ms late, the worst by \
             {worst_lag_ms} ms. The latency includes that wait, and the nodes saw a flatter peak. Raise \
             --connections, or run the crowd on a machine of its own.",
            LATE.as_millis()
        );
        let refunded = format!("{too_late_count} payments missed their hold and were refunded. Raise --hold-seconds.");
        let failures = self.outcomes.iter().filter(|(code, _)| !is_sale_outcome(code));
        let failures = Vec::from_iter(failures.map(|(code, &calls)| format!("{} {code}", HumanCount(calls))));
        let failed = format!(
            "Not every call got the sale's answer ({}), and {} honest buyers left without one.",
            failures.join(", "),
            HumanCount(self.honest.unanswered)
        );
        let warnings = [(!failures.is_empty(), failed), (!kept_up, behind), (too_late > 0, refunded)];
        warnings.into_iter().filter_map(|(applies, text)| applies.then_some(text)).collect()
    }
}

impl PhaseReport {
    fn all(settings: &Settings, population: &[Buyer], paid: &[&Reservation]) -> Vec<Self> {
        let reports = settings.phases.iter().enumerate().map(|(round, phase)| {
            let orders = paid.iter().filter(|order| order.phase.as_ref() == Some(&phase.id));
            let lines = orders.flat_map(|order| &order.lines);
            Self {
                id: phase.id.clone(),
                buyers: population.iter().filter(|buyer| buyer.is_bot || buyer.round == round).count() as u64,
                stock_added: phase.add_stock.values().sum(),
                sold: lines.clone().map(|line| line.quantity).sum(),
                revenue: lines.map(|line| u128::from(line.quantity) * u128::from(line.price.unwrap_or(0))).sum(),
            }
        });
        reports.collect()
    }
}

impl QuotaReport {
    fn all(settings: &Settings, paid: &[&Reservation]) -> Vec<Self> {
        let reports = settings.quotas.iter().map(|quota| {
            let lines = paid.iter().flat_map(|order| &order.lines).filter(|line| quota.items.contains(&line.item));
            Self { id: quota.id.clone(), size: quota.size, sold: lines.map(|line| line.quantity).sum() }
        });
        reports.collect()
    }
}

impl Rehearsal {
    pub fn place(&self) -> String {
        if self.nodes.is_empty() { "a private stack".into() } else { self.nodes.join(", ") }
    }
}
