//! `doorbuster reconcile`: checks a payment provider's file, prints the findings, and suggests a flag that may explain
//! them. It changes nothing on the node.

use std::path::PathBuf;

use anyhow::Result;
use indexmap::IndexSet;

use super::target::Target;
use crate::api::Refused;
use crate::domain::ActivityId;
use crate::tools::output::Output;
use crate::tools::reconcile::amount::Unit;
use crate::tools::reconcile::columns::{self, ColumnFlags};
use crate::tools::reconcile::compare::{Finding, Kind, compare};
use crate::tools::reconcile::erased::recover_refs;
use crate::tools::reconcile::records::{self, Ledger};
use crate::tools::reconcile::statement::{self, Options, Statement};
use crate::tools::reconcile::verdict::Verdict;
use crate::tools::sheet::Sheet;

#[derive(clap::Args)]
pub struct Args {
    /// The id of each activity whose payments are in the file
    #[arg(required = true, value_name = "ACTIVITY")]
    activities: Vec<ActivityId>,

    /// The provider's file as it was downloaded, a CSV or .xlsx file of your own, or `-` for standard input
    file: PathBuf,

    #[command(flatten)]
    columns: ColumnFlags,

    #[command(flatten)]
    options: Options,

    #[command(flatten)]
    target: Target,
}

pub async fn run(args: Args, output: Output) -> Result<()> {
    let sheet = Sheet::open(&args.file)?;
    let (columns, statuses) = columns::find(&sheet, &args.columns)?;
    let client = args.target.client()?;
    let mut activities = Vec::new();
    for id in IndexSet::<&ActivityId>::from_iter(&args.activities) {
        let mut activity = records::fetch(&client, id, args.options.decimals).await?;
        recover_refs(&client, &mut activity, &columns).await?;
        activities.push(activity);
    }

    let ledger = Ledger::new(&activities, args.options.expect)?;
    let statement = statement::read(&columns, statuses, &ledger, args.options)?;
    let comparison = compare(&ledger, &statement);
    let verdict = Verdict::new(&activities, &columns, &statement, &comparison);
    output.print(&verdict, verdict.text())?;
    let findings = &comparison.findings;
    if findings.is_empty() {
        return Ok(());
    }
    let hint = hint(findings, &statement, args.options.amounts);
    Err(Refused(format!("the payments and the orders disagree; findings: {}{hint}", findings.len())).into())
}

/// Suggests a flag that would explain some of the findings, or returns an empty string.
fn hint(findings: &[Finding], statement: &Statement, unit: Unit) -> &'static str {
    // A file in the other unit makes every amount differ by the same factor.
    let mut differing = findings.iter().filter(|it| it.kind == Kind::AmountDiffers && it.paid != it.expected);
    let scale = |finding: &Finding| statement.currencies[finding.currency].scale();
    match unit {
        Unit::Major if differing.any(|it| it.paid == it.expected * scale(it)) => {
            "; if the file is in minor units, give --amounts minor"
        }
        Unit::Minor if differing.any(|it| it.paid * scale(it) == it.expected) => {
            "; if the file is in major units, give --amounts major"
        }
        _ if findings.iter().all(|finding| finding.orders.is_empty()) => {
            "; if the file has other sales too, name their activities, or give --other-sales"
        }
        _ => "",
    }
}
