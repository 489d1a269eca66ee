//! `doorbuster reconcile`: checks a payment provider's file, prints the findings, and suggests a flag that may explain
//! them. It changes nothing on the node.

use std::path::PathBuf;

use anyhow::Result;
use indexmap::IndexSet;

use super::target::Target;
use crate::api::{Refused, printable};
use crate::domain::ActivityId;
use crate::reconcile::{Flags, PaymentFile, Verdict, count};
use crate::tools::input;
use crate::tools::output::{self, Output};
use crate::tools::reconcile::fetch;

#[derive(clap::Args)]
pub struct Args {
    /// The id of each activity whose payments are in the file
    #[arg(required = true, value_name = "ACTIVITY")]
    activities: Vec<ActivityId>,

    /// The provider's file as it was downloaded, a CSV or .xlsx file of your own, or `-` for standard input
    file: PathBuf,

    #[command(flatten)]
    flags: Flags,

    #[command(flatten)]
    target: Target,
}

pub async fn run(args: Args, output: Output) -> Result<()> {
    let sheet = input::sheet(&args.file)?;
    let file = PaymentFile::new(&sheet, &args.flags)?;
    let client = args.target.client()?;
    let mut activities = Vec::new();
    for id in IndexSet::<&ActivityId>::from_iter(&args.activities) {
        activities.push(fetch(&client, id, args.flags.options.decimals, &file).await?);
    }
    file.compare(&activities, |verdict| {
        output.print(verdict, describe(verdict))?;
        if verdict.ok {
            return Ok(());
        }
        let hint = verdict.hint.map_or_else(String::new, |hint| format!("; {hint}"));
        let findings = verdict.findings.len();
        Err(Refused(format!("the payments and the orders disagree; findings: {findings}{hint}")).into())
    })?
}

fn describe(verdict: &Verdict) -> String {
    let seqs = verdict.activities.iter().map(|it| format!("{} at seq {}", it.activity, it.seq));
    let scope = [
        format!("file: {} of {}", count(verdict.rows, "row"), verdict.layout),
        format!("orders: {} in {}", verdict.orders, Vec::from_iter(seqs).join(", ")),
        format!("checked: {}", verdict.checked.join(", ")),
        "not checked:".to_owned(),
    ];
    let gaps = verdict.not_checked.iter().map(|gap| format!("  {}", printable(gap)));
    let scope = Vec::from_iter(scope.into_iter().chain(gaps)).join("\n");
    if verdict.ok {
        return format!("the {} and the orders agree\n{scope}", verdict.checked[0]);
    }
    let header = ["FINDING", "PAYMENT", "ROWS", "ORDERS", "DETAIL"];
    let rows = verdict.findings.iter().map(|finding| {
        let kind = finding.kind.to_string().replace('_', " ");
        let payment_ref = finding.payment_ref.unwrap_or("-").into();
        [kind, payment_ref, listed(&finding.rows), listed(&finding.orders), finding.detail.clone()]
    });
    format!("{}\n\n{scope}", output::columns(header, rows))
}

/// Shortens a list, because one long cell would widen every row of the table. The JSON has the whole list.
fn listed(values: &[impl ToString]) -> String {
    match values {
        [] => "-".into(),
        [first, _, _, ..] => format!("{} and {} more", first.to_string(), values.len() - 1),
        few => Vec::from_iter(few.iter().map(ToString::to_string)).join(","),
    }
}
