//! `doorbuster activity apply`: prints the plan that brings an activity in line with its file, and carries it out.
//! Each run plans from what the node has, so one that was interrupted is finished by the next.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use reqwest::Method;
use reqwest::header::CONTENT_TYPE;
use serde::de::IgnoredAny;
use serde_json::json;

use crate::api::changes::Adjustment;
use crate::api::{Client, Refused, printable};
use crate::cli::sending::retried;
use crate::domain::Text;
use crate::tools::activity_file::{self, without_position};
use crate::tools::apply::{Plan, StockChange};
use crate::tools::output::Output;

#[derive(clap::Args)]
pub struct Args {
    /// A JSON or TOML file of all the activity's settings, or `-` for standard input
    file: PathBuf,

    /// Print the differences, and change nothing
    #[arg(long)]
    dry_run: bool,

    /// Go ahead even though the sale would open at once, because its time to open has passed
    #[arg(long)]
    open_now: bool,

    /// The reason for a change, which is recorded in the activity's log
    #[arg(long, env = "DOORBUSTER_REASON", value_name = "TEXT")]
    reason: Option<Text>,
}

pub async fn run(args: Args, client: &Client, output: Output) -> Result<()> {
    let file = activity_file::read_as_json(&args.file)?;
    let mut plan = Plan::make(client, &file).await.map_err(without_position)?;
    if let Some(cause) = plan.opens_at_once.take() {
        let opening = format!("{cause}, so the sale opens at once");
        match (args.open_now, args.dry_run) {
            (true, _) => plan.notes.push(opening),
            (false, true) => plan.notes.push(format!("{opening}; that needs --open-now")),
            (false, false) => plan.obstacles.push(format!("{opening}; correct the time, or give --open-now")),
        }
    }
    let can_apply = plan.obstacles.is_empty();
    let refusal = || {
        let obstacles = String::from_iter(plan.obstacles.iter().map(|it| format!("\n  {}", printable(it))));
        Refused(format!("the file cannot be applied, and nothing was changed:{obstacles}"))
    };
    if !args.dry_run {
        ensure!(can_apply, refusal());
        carry_out(&plan, &file, args.reason, client).await?;
    }

    let outcome = match (plan.is_new, args.dry_run) {
        _ if !can_apply => "cannot apply",
        _ if plan.differences.is_empty() => "unchanged",
        (true, true) => "would create",
        (true, false) => "created",
        (false, true) => "would update",
        (false, false) => "updated",
    };
    let Plan { id, differences, notes, obstacles, .. } = &plan;
    // A new activity differs from nothing in every setting, which is worth reading only beforehand.
    let listed = differences.iter().filter(|_| args.dry_run || !plan.is_new).map(|it| it.text.clone());
    let lines = listed.chain(notes.iter().map(|note| format!("note: {note}"))).chain([format!("{outcome} {id}")]);
    let result =
        json!({"id": id, "outcome": outcome, "differences": differences, "notes": notes, "obstacles": obstacles});
    let printed = output.print(&result, Vec::from_iter(lines.map(|line| printable(&line))).join("\n"));
    ensure!(can_apply, refusal());
    printed
}

async fn carry_out(plan: &Plan, file: &str, reason: Option<Text>, client: &Client) -> Result<()> {
    if plan.is_new {
        let request = || client.request(Method::POST, &["v1", "activities"]).header(CONTENT_TYPE, "application/json");
        return retried(client, || request().body(file.to_owned())).await.map(|IgnoredAny| ());
    }
    let adjust = |StockChange { item, change, key }: &StockChange| {
        let body = Adjustment { item: item.clone(), change: *change, reason: reason.clone() };
        client.activity(Method::POST, &plan.id, "stock-adjustments").header("idempotency-key", key).json(&body)
    };
    let edit = (!plan.patch.is_empty()).then(|| {
        let mut patch = plan.patch.clone();
        patch.insert("reason".into(), json!(reason));
        let key = hex::encode(rand::random::<[u8; 16]>());
        client.request(Method::PATCH, &["v1", "activities", &plan.id]).header("idempotency-key", key).json(&patch)
    });
    // Units are withdrawn before the new settings apply, and added after, so that none sells on the wrong terms.
    let withdrawals = plan.stock.iter().filter(|it| it.change < 0).map(adjust);
    let additions = plan.stock.iter().filter(|it| it.change > 0).map(adjust);
    for (done, request) in withdrawals.chain(edit).chain(additions).enumerate() {
        match retried(client, || request.try_clone().expect("the body is in memory")).await {
            Ok(IgnoredAny) => {}
            Err(error) if done == 0 && error.is::<Refused>() => return Err(error).context("nothing was changed"),
            Err(error) => return Err(error).context("a part of the file may be applied; it is safe to apply it again"),
        }
    }
    Ok(())
}
