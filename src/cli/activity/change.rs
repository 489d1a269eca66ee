//! The `doorbuster activity` commands that change a running sale. Each request has an idempotency key, so it is safe to
//! send again.

use std::path::PathBuf;

use anyhow::{Context, Result};
use reqwest::Method;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::show::describe;
use crate::api::activities::Status;
use crate::api::changes::{Adjustment, HoldsReleased, Reason, ReleaseHolds, Resumption};
use crate::api::{Client, Raw, Refused};
use crate::audit::UniqueKeys;
use crate::cli::sending::{announce_key, send_part_once};
use crate::domain::{ActivityId, ItemId, Text};
use crate::tools::activity_file;
use crate::tools::output::Output;

#[derive(clap::Subcommand)]
pub enum Change {
    /// Change an activity's settings; settings that the file leaves out keep their values
    Edit {
        #[command(flatten)]
        subject: Subject,
        /// A JSON or TOML file of the settings to change, or `-` for standard input
        file: PathBuf,
    },
    /// Stop new reservations; existing holds can still be paid for, and still expire
    Pause(Subject),
    /// Resume selling after a pause or a halt
    Resume {
        #[command(flatten)]
        subject: Subject,
        /// End the halt with this seq, which `activity show` prints; first account for the sales that were lost
        #[arg(long, value_name = "SEQ")]
        halt: Option<u64>,
    },
    /// End the sale permanently; existing holds can still be paid for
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

    /// The reason for the change, which is recorded in the activity's log
    #[arg(long, env = "DOORBUSTER_REASON", value_name = "TEXT")]
    reason: Option<Text>,

    /// A key that makes the command safe to repeat: the change is made only once [default: a new key]
    #[arg(long, env = "DOORBUSTER_IDEMPOTENCY_KEY", value_name = "KEY")]
    idempotency_key: Option<Text>,
}

pub async fn run(change: Change, client: &Client, output: Output) -> Result<()> {
    let status: Raw<Status> = match change {
        Change::Edit { subject, file } => {
            let patch = subject.with_reason(activity_file::read_as_json(&file)?)?;
            let request =
                || client.request(Method::PATCH, &["v1", "activities", &subject.activity]).body(patch.clone());
            send_part_once(client, &announce_key(subject.idempotency_key.as_ref()), 0, request).await?
        }
        Change::Pause(subject) => subject.post(client, "pause", |reason| Reason { reason }).await?,
        Change::Resume { subject, halt } => {
            subject.post(client, "resume", |reason| Resumption { halt, reason }).await?
        }
        Change::Close(subject) => subject.post(client, "close", |reason| Reason { reason }).await?,
        Change::Adjust { subject, item, change } => {
            subject.post(client, "stock-adjustments", |reason| Adjustment { item, change, reason }).await?
        }
        Change::ReleaseHolds { subject, item } => {
            let answer: Raw<HoldsReleased> =
                subject.post(client, "release-holds", |reason| ReleaseHolds { item, reason }).await?;
            return output.print(&answer, format_args!("holds released: {}", answer.value.released));
        }
    };
    output.print(&status, describe(&status.value))
}

impl Subject {
    async fn post<B: Serialize, T: DeserializeOwned>(
        &self,
        client: &Client,
        route: &str,
        body: impl FnOnce(Option<Text>) -> B,
    ) -> Result<T> {
        let body = body(self.reason.clone());
        let request = || client.activity(Method::POST, &self.activity, route).json(&body);
        send_part_once(client, &announce_key(self.idempotency_key.as_ref()), 0, request).await
    }

    /// Adds `--reason` to the patch, replacing any `reason` from the file.
    fn with_reason(&self, patch: String) -> Result<String> {
        let Some(reason) = &self.reason else { return Ok(patch) };
        let mut fields: Map<String, Value> = serde_json::from_str(&patch).context("the file is not a JSON object")?;
        let UniqueKeys = serde_json::from_str(&patch).map_err(|error| Refused(error.to_string()))?;
        fields.insert("reason".into(), json!(reason));
        Ok(Value::Object(fields).to_string())
    }
}
