//! `doorbuster report`: a sale in figures. The text is a summary; `--json` gives the node's pages as one.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use reqwest::Method;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::client::{Client, Target};
use super::output::{Output, table};

const ITEM_COLUMNS: [&str; 11] =
    ["id", "stock", "available", "held", "sold", "revenue", "received", "conversion", "all_taken", "sold_out", "title"];

#[derive(clap::Args)]
pub struct Args {
    /// The activity's id
    activity: String,

    #[command(flatten)]
    target: Target,
}

pub async fn run(Args { activity, target }: Args, output: Output) -> Result<()> {
    let client = target.patient_client()?;
    let raw = fetch(&client, &activity).await?;
    let report: Value = serde_json::from_str(raw.get())?;
    let items = report["items"].as_array().context("the answer is not a report")?;

    let of = |field| shown(&report, field);
    let seconds = report["per_second"].as_array().into_iter().flatten();
    let busiest = seconds.rev().max_by_key(|second| second["holds"].as_u64());
    let summary = [
        ("activity", format!("{}, at seq {}", of("activity"), of("seq"))),
        ("revenue", format!("{} {} minor units", of("revenue"), of("currency"))),
        ("received", format!("{} {} minor units", of("received"), of("currency"))),
        ("sold", format!("{} of {}, and {} held", of("sold"), of("stock"), of("held"))),
        (
            "holds",
            format!("{}: {} paid, {} expired, {} released", of("holds"), of("paid"), of("expired"), of("released")),
        ),
        ("conversion", of("conversion")),
        ("rejected payments", of("rejected_payments")),
        ("all taken", of("all_taken")),
        ("sold out", of("sold_out")),
        ("most holds in a second", busiest.map_or("-".into(), |it| format!("{} at {}", it["holds"], shown(it, "at")))),
    ];
    let header = ITEM_COLUMNS.map(|column| column.replace('_', " ").to_uppercase());
    let rows = items.iter().map(|item| ITEM_COLUMNS.map(|column| shown(item, column)));
    let summary = table(summary.map(|(name, value)| [name.to_owned(), value]));
    output.print(&raw, format_args!("{summary}\n\n{}", table([header].into_iter().chain(rows))))
}

/// The report with all of its seconds. Figures stay as they were written, since some need more than 64 bits.
async fn fetch(client: &Client, activity: &str) -> Result<Box<RawValue>> {
    #[derive(Deserialize)]
    struct Page {
        per_second: Vec<Box<RawValue>>,
        next_cursor: Option<String>,
    }
    let request = || client.request(Method::GET, &["v1", "activities", activity, "report"]);
    let first: Box<RawValue> = client.json(request()).await?;
    let mut all: Page = serde_json::from_str(first.get()).context("the answer is not a report")?;
    if all.next_cursor.is_none() {
        return Ok(first);
    }
    while let Some(cursor) = all.next_cursor {
        let page: Page = client.json(request().query(&[("cursor", cursor)])).await?;
        all.per_second.extend(page.per_second);
        all.next_cursor = page.next_cursor;
    }
    let mut fields: BTreeMap<String, Box<RawValue>> = serde_json::from_str(first.get())?;
    fields.insert("per_second".into(), to_raw_value(&all.per_second)?);
    fields.insert("next_cursor".into(), RawValue::NULL.to_owned());
    Ok(to_raw_value(&fields)?)
}

fn shown(figures: &Value, field: &str) -> String {
    match &figures[field] {
        Value::Null => "-".into(),
        Value::String(text) => text.clone(),
        Value::Object(moment) => format!("after {:.3} s", moment["after_seconds"].as_f64().unwrap_or_default()),
        share if field == "conversion" => format!("{:.1}%", share.as_f64().unwrap_or_default() * 100.0),
        number => number.to_string(),
    }
}
