//! `doorbuster report`: shows a sale in figures. The text is a summary, and `--json` joins all pages of the node's
//! report into one object.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use reqwest::Method;
use serde_json::value::{RawValue, to_raw_value};

use super::target::Target;
use crate::api::draw::describe_beacon;
use crate::api::report::{Figures, Item, Moment, Report};
use crate::api::{Client, Page};
use crate::tools::output::{Output, columns, or_dash, table};

const ITEM_COLUMNS: [&str; 12] = [
    "ID",
    "TRIED",
    "STOCK",
    "AVAILABLE",
    "HELD",
    "SOLD",
    "REVENUE",
    "RECEIVED",
    "CONVERSION",
    "ALL TAKEN",
    "SOLD OUT",
    "TITLE",
];

#[derive(clap::Args)]
pub struct Args {
    /// The activity's id
    activity: String,

    #[command(flatten)]
    target: Target,
}

pub async fn run(Args { activity, target }: Args, output: Output) -> Result<()> {
    let client = target.long_timeout_client()?;
    let raw = fetch(&client, &activity).await?;
    let report: Report = serde_json::from_str(raw.get()).context("the answer is not a report")?;
    let Report { activity, seq, currency, holds, paid, expired, released, figures, .. } = &report;
    let busiest = report.per_second.iter().rev().max_by_key(|second| second.holds);
    let [conversion, all_taken, sold_out] = outcome(figures);
    let funnel = &figures.funnel;
    let summary = [
        ("activity", format!("{activity}, at seq {seq}")),
        ("revenue", format!("{} {currency} minor units", figures.revenue)),
        ("received", format!("{} {currency} minor units", figures.received)),
        ("sold", format!("{} of {}, and {} held", figures.sold, figures.stock, figures.held)),
        ("people", format!("{} tried, {} held, {} paid", funnel.tried, funnel.held, funnel.paid)),
        ("holds", format!("{holds}: {paid} paid, {expired} expired, {released} released")),
        ("conversion", conversion),
        ("rejected payments", report.rejected_payments.to_string()),
        ("all taken", all_taken),
        ("sold out", sold_out),
        ("most holds in a second", or_dash(busiest.map(|second| format!("{} at {}", second.holds, second.at)))),
    ];
    let rows = report.items.into_iter().map(|Item { id, title, figures: it }| {
        let [stock, available, held, sold] = [it.stock, it.available, it.held, it.sold].map(|units| units.to_string());
        let [revenue, received] = [&it.revenue, &it.received].map(ToString::to_string);
        let [conversion, all_taken, sold_out] = outcome(&it);
        [
            id,
            it.funnel.tried.to_string(),
            stock,
            available,
            held,
            sold,
            revenue,
            received,
            conversion,
            all_taken,
            sold_out,
            title,
        ]
    });
    let beacon = report.beacon.map(|name| ("the draw's beacon", describe_beacon(&name).to_owned()));
    let summary = table(summary.into_iter().chain(beacon).map(|(name, value)| [name.to_owned(), value]));
    output.print(&raw, format_args!("{summary}\n\n{}", columns(ITEM_COLUMNS, rows)))
}

/// Fetches the report with every page of `per_second`. Numbers stay raw JSON, since some need more than 64 bits.
async fn fetch(client: &Client, activity: &str) -> Result<Box<RawValue>> {
    let request = || client.activity(Method::GET, activity, "report");
    let first: Box<RawValue> = client.json(request()).await?;
    let mut all: Page<Box<RawValue>> = serde_json::from_str(first.get()).context("the answer is not a report")?;
    if all.next_cursor.is_none() {
        return Ok(first);
    }
    while let Some(cursor) = all.next_cursor {
        let page: Page<Box<RawValue>> = client.json(request().query(&[("cursor", cursor)])).await?;
        all.elements.extend(page.elements);
        all.next_cursor = page.next_cursor;
    }
    let mut fields: BTreeMap<String, Box<RawValue>> = serde_json::from_str(first.get())?;
    fields.insert("per_second".into(), to_raw_value(&all.elements)?);
    fields.insert("next_cursor".into(), RawValue::NULL.to_owned());
    Ok(to_raw_value(&fields)?)
}

/// Formats the conversion rate, the time until every unit was taken, and the time until every unit was sold.
fn outcome(figures: &Figures) -> [String; 3] {
    let after = |moment: Option<Moment>| moment.map(|moment| format!("after {:.3} s", moment.after_seconds));
    let conversion = figures.conversion.map(|share| format!("{:.1}%", share * 100.0));
    [conversion, after(figures.all_taken), after(figures.sold_out)].map(or_dash)
}
