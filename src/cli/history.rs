//! `doorbuster replay` shows an activity at a past moment, and `doorbuster timeline` shows what happened to one buyer.
//! Both only read.

use anyhow::Result;
use clap::builder::NonEmptyStringValueParser;
use reqwest::Method;
use serde_json::json;

use super::activity::show::describe;
use super::events::particulars;
use super::target::Target;
use crate::api::activities::Status;
use crate::api::log::{PastStatus, Timeline};
use crate::api::{Raw, printable};
use crate::domain::{Seq, Time};
use crate::tools::output::{Output, columns, or_dash};

#[derive(clap::Args)]
pub struct ReplayArgs {
    /// The activity's id
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    activity: String,

    /// Show the state at this time, such as 2027-01-15T10:00:05+08:00 [default: now]
    #[arg(long, value_name = "TIME")]
    at: Option<Time>,

    /// Show the state just after the event with this seq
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

    /// The item that they wanted [default: any]
    #[arg(long, env = "DOORBUSTER_ITEM")]
    item: Option<String>,

    /// The tier that they had
    #[arg(long, env = "DOORBUSTER_TIER")]
    tier: Option<String>,

    /// When the buyer tried to reserve, such as 2027-01-15T10:00:05+08:00 [default: now]
    #[arg(long, value_name = "TIME")]
    at: Option<Time>,

    #[command(flatten)]
    target: Target,
}

pub async fn replay(args: ReplayArgs, output: Output) -> Result<()> {
    let client = args.target.client()?;
    let request = client.activity(Method::GET, &args.activity, "replay");
    let past: Raw<PastStatus> =
        client.json(request.query(&[("at", args.at)]).query(&[("at_seq", args.at_seq)])).await?;
    output.print(&past, as_of(past.value.at, &past.value.status))
}

pub async fn timeline(args: TimelineArgs, output: Output) -> Result<()> {
    let client = args.target.client()?;
    let request = client.activity(Method::GET, &args.activity, "timeline");
    let timeline: Raw<Timeline> = client
        .json(
            request
                .query(&[("buyer", Some(args.buyer)), ("item", args.item), ("tier", args.tier)])
                .query(&[("at", args.at)]),
        )
        .await?;
    let parts = [
        as_of(timeline.value.at, &timeline.value.status),
        story(&timeline.value),
        remarks(&timeline.value),
        printable(&timeline.value.answer.sentence),
    ];
    output.print(&timeline, parts.join("\n\n"))
}

fn as_of(at: Time, status: &Status) -> String {
    format!("as of {at}, after seq {}\n\n{}", or_dash(status.seq), describe(status))
}

/// Formats the buyer's events, the changes of state and the time asked about as one table, sorted by time.
fn story(timeline: &Timeline) -> String {
    let events = timeline.events.iter().map(|it| (it.at, Some(it.seq), format!("{} {}", it.kind, particulars(it))));
    let changes = timeline.changes.iter().map(|change| {
        let subject = change.item.as_ref().map_or("the activity".to_owned(), |item| format!("item {item}"));
        let phase = change.phase.as_ref().map_or_else(String::new, |phase| format!(", in the phase {phase}"));
        (change.at, change.seq, format!("{subject} became {}{phase}", change.became))
    });
    let mut rows: Vec<_> = events.chain(changes).collect();
    // A scheduled opening or closing has no seq, and sorts before the events of the same instant.
    rows.sort_by_key(|&(at, seq, _)| (at, seq));
    let asked = rows.partition_point(|&(at, ..)| at <= timeline.at);
    rows.insert(asked, (timeline.at, None, "<- the time asked about".to_owned()));
    columns(["AT", "SEQ", "WHAT"], rows.into_iter().map(|(at, seq, what)| [at.to_string(), or_dash(seq), what]))
}

fn remarks(timeline: &Timeline) -> String {
    let remarks = [
        timeline.events.is_empty().then(|| format!("The buyer {} has no events.", json!(timeline.buyer))),
        timeline.next_after.map(|seq| format!("The buyer has more events: see `events --after {seq}`.")),
        timeline.more_changes_before.then(|| "Earlier changes are left out.".to_owned()),
        timeline.more_changes_after.then(|| "Later changes are left out.".to_owned()),
        Some(timeline.note.clone()),
    ];
    remarks.iter().flatten().map(|remark| printable(remark)).collect::<Vec<_>>().join("\n")
}
