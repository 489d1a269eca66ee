//! The `doorbuster activity` commands that change a running sale. A call is sent again only if that cannot do it twice.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use reqwest::{Method, RequestBuilder};
use serde_json::{Map, Value, json};

use super::activity::describe;
use super::client::Client;
use super::output::Output;
use super::{Refused, activity_file};
use crate::domain::{ActivityId, ItemId, Text};

/// Together they outlast the reload of an activity after a failed commit.
const RETRY_PAUSES_MILLIS: [u64; 5] = [100, 400, 1000, 1500, 2000];

#[derive(clap::Subcommand)]
pub enum Change {
    /// Change an activity's settings; those that the file leaves out stay
    Edit {
        #[command(flatten)]
        subject: Subject,
        /// A JSON or TOML file of the settings to change, or `-` for standard input
        file: PathBuf,
    },
    /// Stop making holds; those that exist can still be paid for, and still expire
    Pause(Subject),
    /// Carry on after a pause
    Resume(Subject),
    /// End the sale for good; holds can still be paid for
    Close(Subject),
    /// Add units to an item's stock, or withdraw available ones
    Adjust {
        #[command(flatten)]
        subject: Subject,
        /// The item's id
        item: ItemId,
        /// How many units, such as +50 or -10
        #[arg(allow_negative_numbers = true)]
        change: i64,
        /// Running the command again with this key changes nothing [default: a new one]
        #[arg(long, env = "DOORBUSTER_IDEMPOTENCY_KEY", value_name = "KEY")]
        idempotency_key: Option<Text>,
    },
    /// Release every unpaid hold
    ReleaseHolds {
        #[command(flatten)]
        subject: Subject,
        /// Only the holds that include this item
        #[arg(long, env = "DOORBUSTER_ITEM")]
        item: Option<ItemId>,
    },
}

#[derive(clap::Args)]
pub struct Subject {
    /// The activity's id
    activity: ActivityId,

    /// Why, for the log
    #[arg(long, env = "DOORBUSTER_REASON", value_name = "TEXT")]
    reason: Option<Text>,
}

pub async fn run(change: Change, client: &Client, output: Output) -> Result<()> {
    let status = match change {
        Change::Edit { subject, file } => {
            let patch = subject.with_reason(activity_file::read_as_json(&file)?)?;
            client.json(client.request(Method::PATCH, &["v1", "activities", &subject.activity]).body(patch)).await?
        }
        Change::Pause(subject) => retried(client, || subject.post(client, "pause", json!({}))).await?,
        Change::Resume(subject) => retried(client, || subject.post(client, "resume", json!({}))).await?,
        Change::Close(subject) => retried(client, || subject.post(client, "close", json!({}))).await?,
        Change::Adjust { subject, item, change, idempotency_key } => {
            let key = idempotency_key.map_or_else(|| hex::encode(rand::random::<[u8; 16]>()), |key| key.to_string());
            // Said first, so that whoever interrupts the command can still settle it.
            tracing::info!("adjusting with --idempotency-key {key}");
            let body = json!({"item": item, "change": change});
            let request =
                || subject.post(client, "stock-adjustments", body.clone()).header("idempotency-key", key.as_bytes());
            retried(client, request).await.map_err(|error| {
                if error.is::<Refused>() {
                    return error;
                }
                error.context(format!("the stock may have changed; to be sure, repeat with --idempotency-key {key}"))
            })?
        }
        Change::ReleaseHolds { subject, item } => {
            let answer: Value = client.json(subject.post(client, "release-holds", json!({"item": item}))).await?;
            return output.print(&answer, format_args!("holds released: {}", answer["released"]));
        }
    };
    output.print(&status, describe(&status))
}

impl Subject {
    fn post(&self, client: &Client, route: &str, mut body: Value) -> RequestBuilder {
        body["reason"] = json!(self.reason);
        client.request(Method::POST, &["v1", "activities", &self.activity, route]).json(&body)
    }

    /// The flag outranks a `reason` in the file.
    fn with_reason(&self, patch: String) -> Result<String> {
        let Some(reason) = &self.reason else { return Ok(patch) };
        let mut fields: Map<String, Value> = serde_json::from_str(&patch).context("the file is not a JSON object")?;
        fields.insert("reason".into(), json!(reason));
        Ok(Value::Object(fields).to_string())
    }
}

/// Sends a request until the node has said yes or no, or the tries run out.
async fn retried(client: &Client, request: impl Fn() -> RequestBuilder) -> Result<Value> {
    for pause in RETRY_PAUSES_MILLIS {
        match client.json(request()).await {
            Err(error) if !error.is::<Refused>() => tracing::warn!("{error:#}; trying again"),
            answer => return answer,
        }
        tokio::time::sleep(Duration::from_millis(pause)).await;
    }
    client.json(request()).await
}
