//! `doorbuster activity`: manages activities through a node's HTTP interface. Only the node validates an activity, and
//! `--json` prints the node's answer with every field.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::builder::NonEmptyStringValueParser;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, StatusCode};
use serde_json::{Map, Value, json};

use super::change::{self, Change};
use super::target::Target;
use crate::api::activities::{Readiness, Status};
use crate::api::{Client, Raw};
use crate::tools::activity_file::{self, without_position};
use crate::tools::output::{Output, columns, or_dash, table};
use crate::tools::paging::all_pages;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,

    #[command(flatten)]
    target: Target,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Create an activity from a file; repeating this with the same file changes nothing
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
    /// Permanently delete a closed activity's events and orders, keeping only its id and last hash
    Purge {
        /// The activity's id
        #[arg(value_parser = NonEmptyStringValueParser::new())]
        activity: String,
    },
}

pub async fn run(args: Args, output: Output) -> Result<()> {
    let is_long = matches!(args.action, Action::Purge { .. });
    let client = if is_long { args.target.long_timeout_client()? } else { args.target.client()? };
    match args.action {
        Action::Create { file } => create(&client, &file, output).await,
        Action::List => list(&client, output).await,
        Action::Show { activity } => show(&client, &activity, output).await,
        Action::Change(change) => change::run(change, &client, output).await,
        Action::Purge { activity } => {
            let kept = client.purge(&activity).await?;
            output.print(&kept, format_args!("purged; it ended at seq {}, hash {}", kept.value.seq, kept.value.hash))
        }
    }
}

async fn create(client: &Client, file: &Path, output: Output) -> Result<()> {
    let request = client.request(Method::POST, &["v1", "activities"]).header(CONTENT_TYPE, "application/json");
    let sent = client.send(request.body(activity_file::read_as_json(file)?)).await;
    let response = sent.map_err(without_position)?;
    let outcome = if response.status() == StatusCode::CREATED { "created" } else { "already there:" };
    let activity: Raw<Status> = response.json().await.context("cannot read the node's answer")?;
    output.print(&activity, format_args!("{outcome} {}", activity.value.id))
}

async fn show(client: &Client, activity: &str, output: Output) -> Result<()> {
    let status = client.status(activity).await?;
    let mut text = describe(&status.value);
    let mut fields: Map<String, Value> = serde_json::from_str(status.json.get())?;
    if client.has_key {
        let ready = client.readiness(activity).await?;
        let Readiness { actors, mirror, projections } = ready.value;
        let word = |part: Option<bool>| part.map_or("off", |is| if is { "ready" } else { "NOT READY" });
        let parts = [("actors", Some(actors)), ("mirror", mirror), ("projections", Some(projections))];
        text = format!("{text}\n\n{}", table(parts.map(|(name, part)| [name.into(), word(part).into()])));
        fields.insert("ready".into(), json!(ready));
    }
    output.print(&fields, text)
}

async fn list(client: &Client, output: Output) -> Result<()> {
    let request = || client.request(Method::GET, &["v1", "activities"]);
    let activities: Vec<Raw<Status>> =
        all_pages(async |cursor| client.json(request().query(&[("cursor", cursor)])).await).await?;
    let rows = activities.iter().map(|Raw { value: it, .. }| {
        [it.id.to_string(), it.state.to_string(), it.opens_at.to_string(), or_dash(it.closes_at), it.title.to_string()]
    });
    let text = columns(["ID", "STATE", "OPENS_AT", "CLOSES_AT", "TITLE"], rows);
    output.print(&BTreeMap::from([("activities", activities)]), text)
}

pub fn describe(status: &Status) -> String {
    let terms = [
        ("id", status.id.to_string()),
        ("title", status.title.to_string()),
        ("state", status.state.to_string()),
        ("opens_at", status.opens_at.to_string()),
        ("closes_at", or_dash(status.closes_at)),
        ("currency", status.currency.to_string()),
        ("limit_per_buyer", or_dash(status.limit_per_buyer)),
        ("hold_seconds", status.hold_seconds.to_string()),
    ];
    let halt = status.halt.as_ref().map(|halt| halt.seq);
    let halt = halt.map(|seq| ("halt", format!("{seq}: make up for lost sales, then resume with --halt {seq}")));
    let terms = table(terms.into_iter().chain(halt).map(|(name, value)| [name.to_owned(), value]));
    let items = status.items.iter().map(|item| {
        let [stock, available, held, sold] = [item.stock, item.available, item.held, item.sold].map(or_dash);
        [item.id.to_string(), item.price.to_string(), stock, available, held, sold, item.title.to_string()]
    });
    format!("{terms}\n\n{}", columns(["ID", "PRICE", "STOCK", "AVAILABLE", "HELD", "SOLD", "TITLE"], items))
}
