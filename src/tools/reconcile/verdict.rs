//! The result that `reconcile` prints. Beside the findings, it always says what was checked and what was not.

use serde::Serialize;

use super::columns::Columns;
use super::compare::{Comparison, Finding};
use super::layouts::Lists;
use super::records::Activity;
use super::statement::Statement;
use crate::api::printable;
use crate::tools::output;

#[derive(Serialize)]
pub struct Verdict<'a> {
    ok: bool,
    /// The first of `activities`.
    #[serde(flatten)]
    first: &'a Activity,
    activities: &'a [Activity],
    layout: &'static str,
    /// The number of payments and refunds in the file.
    rows: usize,
    /// Orders that were confirmed, paid in part, or had a payment rejected.
    orders: usize,
    checked: Vec<&'static str>,
    not_checked: Vec<String>,
    findings: &'a [Finding<'a>],
}

impl<'a> Verdict<'a> {
    pub fn new(
        activities: &'a [Activity],
        columns: &Columns,
        statement: &Statement,
        comparison: &'a Comparison,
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
        }
    }

    pub fn text(&self) -> String {
        let seqs = self.activities.iter().map(|it| format!("{} at seq {}", it.activity, it.seq));
        let scope = [
            format!("file: {} of {}", count(self.rows, "row"), self.layout),
            format!("orders: {} in {}", self.orders, Vec::from_iter(seqs).join(", ")),
            format!("checked: {}", self.checked.join(", ")),
            "not checked:".to_owned(),
        ];
        let gaps = self.not_checked.iter().map(|gap| format!("  {}", printable(gap)));
        let scope = Vec::from_iter(scope.into_iter().chain(gaps)).join("\n");
        if self.ok {
            return format!("the {} and the orders agree\n{scope}", self.checked[0]);
        }
        let header = ["FINDING", "PAYMENT", "ROWS", "ORDERS", "DETAIL"];
        let rows = self.findings.iter().map(|finding| {
            let kind = finding.kind.to_string().replace('_', " ");
            let payment_ref = finding.payment_ref.unwrap_or("-").into();
            [kind, payment_ref, listed(&finding.rows), listed(&finding.orders), finding.detail.clone()]
        });
        format!("{}\n\n{scope}", output::columns(header, rows))
    }
}

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Shortens a list, because one long cell would widen every row of the table. The JSON has the whole list.
fn listed(values: &[impl ToString]) -> String {
    match values {
        [] => "-".into(),
        [first, _, _, ..] => format!("{} and {} more", first.to_string(), values.len() - 1),
        few => Vec::from_iter(few.iter().map(ToString::to_string)).join(","),
    }
}
