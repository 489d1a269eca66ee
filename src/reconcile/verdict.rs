//! The result of a reconciliation. Beside the findings, it always says what was checked and what was not.

use serde::Serialize;
use utoipa::ToSchema;

use super::amount::Unit;
use super::columns::Columns;
use super::compare::{Comparison, Finding, Kind};
use super::layouts::Lists;
use super::records::Activity;
use super::statement::Statement;

#[derive(Serialize, ToSchema)]
#[schema(as = Reconciliation)]
pub struct Verdict<'a> {
    pub ok: bool,
    /// The first of `activities`.
    #[serde(flatten)]
    first: &'a Activity,
    pub activities: &'a [Activity],
    pub layout: &'static str,
    /// The number of payments and refunds in the file.
    pub rows: usize,
    /// Orders that were confirmed, paid in part, or had a payment rejected.
    pub orders: usize,
    pub checked: Vec<&'static str>,
    pub not_checked: Vec<String>,
    pub findings: &'a [Finding<'a>],
    /// A flag that may explain some of the findings.
    pub hint: Option<&'static str>,
}

impl<'a> Verdict<'a> {
    pub fn new(
        activities: &'a [Activity],
        columns: &Columns,
        statement: &Statement,
        comparison: &'a Comparison,
        unit: Unit,
    ) -> Self {
        let mut checked = Vec::new();
        let mut not_checked = Vec::new();
        let mut note = |subject, is_checked, reason: &str| {
            if is_checked { checked.push(subject) } else { not_checked.push(format!("{subject}: {reason}")) }
        };
        let Statement { lists, rows, rows_without_currency, .. } = *statement;
        note("payments", lists != Lists::Refunds, "the file lists only refunds");
        note("refunds", lists != Lists::Payments, "the file lists none");
        note(
            "currencies",
            rows_without_currency == 0,
            &format!("none is named in {}", count(rows_without_currency, "row")),
        );
        note("statuses", statement.has_statuses, "the file has none, so every row counts as money that moved");

        let columns_ignored = columns.ignored.iter().map(|&index| columns.table.column_name(index));
        not_checked.extend(columns_ignored.map(|name| format!("column {name:?} (--ignore-column)")));
        if !columns.unread.is_empty() {
            let names = Vec::from_iter(columns.unread.iter().map(|&index| columns.table.column_name(index)));
            not_checked.push(format!("columns that look like no status, direction or currency: {names:?}"));
        }
        not_checked.extend(statement.left_out.iter().map(|(reason, rows)| format!("{} {reason}", count(*rows, "row"))));
        if comparison.unseen > 0 {
            let payments = count(comparison.unseen, "payment");
            not_checked.push(format!("{payments} that the file does not have, and the orders say went back whole"));
        }
        not_checked.push("fees, payouts and exchange rates".to_owned());
        Self {
            ok: comparison.findings.is_empty(),
            first: &activities[0],
            activities,
            layout: columns.layout.name,
            rows,
            orders: activities.iter().map(|activity| activity.orders.len()).sum(),
            checked,
            not_checked,
            findings: &comparison.findings,
            hint: hint(&comparison.findings, statement, unit),
        }
    }
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

fn hint(findings: &[Finding], statement: &Statement, unit: Unit) -> Option<&'static str> {
    // A file in the other unit makes every amount differ by the same factor.
    let mut differing = findings.iter().filter(|it| it.kind == Kind::AmountDiffers && it.paid != it.expected);
    let scale = |finding: &Finding| statement.currencies[finding.currency].scale();
    match unit {
        Unit::Major if differing.any(|it| it.paid == it.expected * scale(it)) => {
            Some("if the file is in minor units, give --amounts minor")
        }
        Unit::Minor if differing.any(|it| it.paid * scale(it) == it.expected) => {
            Some("if the file is in major units, give --amounts major")
        }
        _ if !findings.is_empty() && findings.iter().all(|finding| finding.orders.is_empty()) => {
            Some("if the file has other sales too, name their activities, or give --other-sales")
        }
        _ => None,
    }
}
