//! `doorbuster activity`: manages activities through a node's HTTP interface.
//! The node alone judges an activity, and `--json` passes on its answer with every field.

use std::iter::once;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::builder::NonEmptyStringValueParser;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};

use super::change::{self, Change};
use super::client::{Client, Target};
use super::output::{Output, table};
use super::{Refused, activity_file};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,

    #[command(flatten)]
    target: Target,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Create an activity; doing so again with the same file changes nothing
    Create {
        /// A JSON or TOML file, or `-` for standard input
        file: PathBuf,
    },
    /// List the activities
    List,
    /// Show an activity's state and stock, and whether it is ready
    Show {
        /// The activity's id
        #[arg(value_parser = NonEmptyStringValueParser::new())]
        activity: String,
    },
    #[command(flatten)]
    Change(Change),
    /// Delete a closed activity's events and orders for good, keeping only its id and last hash
    Purge {
        /// The activity's id
        #[arg(value_parser = NonEmptyStringValueParser::new())]
        activity: String,
    },
}

pub async fn run(args: Args, output: Output) -> Result<()> {
    let is_long = matches!(args.action, Action::Purge { .. });
    let client = if is_long { args.target.patient_client()? } else { args.target.client()? };
    match args.action {
        Action::Create { file } => create(&client, &file, output).await,
        Action::List => list(&client, output).await,
        Action::Show { activity } => show(&client, &activity, output).await,
        Action::Change(change) => change::run(change, &client, output).await,
        Action::Purge { activity } => {
            let kept: Value = client.json(client.request(Method::DELETE, &["v1", "activities", &activity])).await?;
            output.print(&kept, format_args!("purged; it ended at seq {}, hash {}", kept["seq"], cell(&kept["hash"])))
        }
    }
}

async fn create(client: &Client, file: &Path, output: Output) -> Result<()> {
    let request = client.request(Method::POST, &["v1", "activities"]).header(CONTENT_TYPE, "application/json");
    let response = client.send(request.body(activity_file::read_as_json(file)?)).await.map_err(without_place)?;
    let outcome = if response.status() == StatusCode::CREATED { "created" } else { "already there:" };
    let activity: Value = response.json().await.context("cannot read the node's answer")?;
    output.print(&activity, format_args!("{outcome} {}", cell(&activity["id"])))
}

/// A TOML file is sent as one line of JSON, so a place in that line would point to nothing. The field is still named.
fn without_place(mut error: anyhow::Error) -> anyhow::Error {
    if let Some(Refused(message)) = error.downcast_mut()
        && let Some((cause, rest)) = message.rsplit_once(" at line 1 column ")
    {
        *message = format!("{cause}{}", rest.trim_start_matches(|c: char| c.is_ascii_digit()));
    }
    error
}

async fn show(client: &Client, activity: &str, output: Output) -> Result<()> {
    let mut status: Value = client.json(client.request(Method::GET, &["v1", "activities", activity])).await?;
    let mut text = describe(&status);
    if client.has_key {
        let ready: Value =
            client.json(client.request(Method::GET, &["v1", "activities", activity, "readiness"])).await?;
        let word = |part: &str| ready[part].as_bool().map_or("off", |is| if is { "ready" } else { "NOT READY" }).into();
        text =
            format!("{text}\n\n{}", table(["actors", "mirror", "projections"].map(|part| [part.into(), word(part)])));
        status["ready"] = ready;
    }
    output.print(&status, text)
}

async fn list(client: &Client, output: Output) -> Result<()> {
    #[derive(Deserialize)]
    struct Page {
        activities: Vec<Value>,
        next_cursor: Option<String>,
    }
    let (mut activities, mut cursor) = (Vec::new(), None);
    loop {
        let request = client.request(Method::GET, &["v1", "activities"]).query(&[("cursor", &cursor)]);
        let page: Page = client.json(request).await?;
        activities.extend(page.activities);
        cursor = page.next_cursor;
        if cursor.is_none() {
            let text = columns(["id", "state", "opens_at", "closes_at", "title"], &activities);
            return output.print(&json!({"activities": activities}), text);
        }
    }
}

pub fn describe(status: &Value) -> String {
    let fields = ["id", "title", "state", "opens_at", "closes_at", "currency", "limit_per_buyer", "hold_seconds"];
    let halt = status["halt"]["seq"].as_u64();
    let halt = halt.map(|seq| ["halt".into(), format!("{seq}: make up for lost sales, then resume with --halt {seq}")]);
    let terms = table(fields.map(|field| [field.to_owned(), cell(&status[field])]).into_iter().chain(halt));
    let items = status["items"].as_array().map(Vec::as_slice).unwrap_or_default();
    format!("{terms}\n\n{}", columns(["id", "price", "stock", "available", "held", "sold", "title"], items))
}

/// A table of the named fields. Titles belong last, where wide characters can't push other columns about.
fn columns<const N: usize>(fields: [&str; N], records: &[Value]) -> String {
    let rows = records.iter().map(|record| fields.map(|field| cell(&record[field])));
    table(once(fields.map(str::to_uppercase)).chain(rows))
}

pub fn cell(value: &Value) -> String {
    match value {
        Value::Null => "-".to_owned(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}
