//! `doorbuster replay` and `doorbuster timeline`: an activity as it was, and as one buyer met it.

use std::iter::once;

use anyhow::Result;
use clap::builder::NonEmptyStringValueParser;
use reqwest::Method;
use serde_json::Value;

use super::activity::{cell, describe};
use super::client::Target;
use super::events::particulars;
use super::output::{Output, printable, table};
use crate::domain::{Seq, Time};

#[derive(clap::Args)]
pub struct ReplayArgs {
    /// The activity's id
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    activity: String,

    /// As of this time, such as 2027-01-15T10:00:05+08:00 [default: now]
    #[arg(long, value_name = "TIME")]
    at: Option<Time>,

    /// Just after the event with this seq
    #[arg(long, value_name = "SEQ", conflicts_with = "at")]
    at_seq: Option<Seq>,

    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
pub struct TimelineArgs {
    /// The activity's id
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    activity: String,

    /// The buyer's id
    buyer: String,

    /// When the buyer tried, such as 2027-01-15T10:00:05+08:00 [default: now]
    #[arg(long, value_name = "TIME")]
    at: Option<Time>,

    #[command(flatten)]
    target: Target,
}

pub async fn replay(args: ReplayArgs, output: Output) -> Result<()> {
    let client = args.target.client()?;
    let request = client.request(Method::GET, &["v1", "activities", &args.activity, "replay"]);
    let status: Value = client.json(request.query(&[("at", args.at)]).query(&[("at_seq", args.at_seq)])).await?;
    output.print(&status, as_of(&status["at"], &status))
}

pub async fn timeline(args: TimelineArgs, output: Output) -> Result<()> {
    let client = args.target.client()?;
    let request = client.request(Method::GET, &["v1", "activities", &args.activity, "timeline"]);
    let timeline: Value = client.json(request.query(&[("buyer", args.buyer)]).query(&[("at", args.at)])).await?;
    let parts = [as_of(&timeline["at"], &timeline["status"]), story(&timeline), remarks(&timeline)];
    output.print(&timeline, parts.join("\n\n"))
}

fn as_of(at: &Value, status: &Value) -> String {
    format!("as of {}, after seq {}\n\n{}", cell(at), status["seq"], describe(status))
}

/// The buyer's events, the changes and the time asked about, in one table in the order of time.
fn story(timeline: &Value) -> String {
    let list = |name: &str| timeline[name].as_array().into_iter().flatten();
    let events = list("events").map(|event| (event, format!("{} {}", cell(&event["type"]), particulars(event))));
    let changes = list("changes").map(|change| {
        let subject = change["item"].as_str().map_or("the activity".to_owned(), |item| format!("item {item}"));
        (change, format!("{subject} became {}", cell(&change["became"])))
    });
    let mut rows: Vec<_> = events.chain(changes).collect();
    // The clock's changes have no seq, and come before the events of the same instant.
    let time = |row: &Value| cell(&row["at"]).parse::<Time>().ok();
    rows.sort_by_cached_key(|(row, _)| (time(row), row["seq"].as_u64()));
    let asked = rows.partition_point(|(row, _)| time(row) <= time(timeline));
    rows.insert(asked, (timeline, "<- the time asked about".to_owned()));
    let rows = rows.into_iter().map(|(row, what)| [cell(&row["at"]), cell(&row["seq"]), what]);
    table(once(["AT", "SEQ", "WHAT"].map(str::to_owned)).chain(rows))
}

fn remarks(timeline: &Value) -> String {
    let remarks = [
        timeline["events"][0].is_null().then(|| format!("The buyer {} has no events.", timeline["buyer"])),
        timeline["next_after"].as_u64().map(|seq| format!("The buyer has more events: see `events --after {seq}`.")),
        (timeline["more_changes_before"] == true).then(|| "Earlier changes are left out.".to_owned()),
        (timeline["more_changes_after"] == true).then(|| "Later changes are left out.".to_owned()),
        Some(cell(&timeline["note"])),
    ];
    remarks.iter().flatten().map(|remark| printable(remark)).collect::<Vec<_>>().join("\n")
}
