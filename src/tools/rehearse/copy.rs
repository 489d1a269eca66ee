//! Creates, opens, draws and removes the throwaway copy of an activity. The copy is created with the file's own hold
//! times, so that the node validates them, and they are shortened afterwards.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use chrono::{TimeDelta, Utc};
use reqwest::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::to_raw_value;
use serde_json::{Value, json};

use super::fields::Fields;
use super::sale::{PAUSE, Sale, Settings, WithId};
use crate::api::activities::Clock;
use crate::api::{Refused, printable};
use crate::db::now;
use crate::domain::{ActivityId, Time};
use crate::tools::activity_file;

/// How much of the original id fits between the copy's prefix and its random suffix.
const ID_LENGTH: usize = 45;
/// How many times to poll for the draw before giving up.
const ATTEMPTS: usize = 120;

/// The fields that the copy replaces, and those that they depend on. No node sees the originals, so they are validated
/// here.
#[derive(Deserialize)]
struct Replaced {
    id: ActivityId,
    opens_at: Option<Time>,
    closes_at: Option<Time>,
    listed: Option<bool>,
    title: Option<IgnoredAny>,
    admission: Option<String>,
}

#[derive(Deserialize)]
struct Draw {
    /// Present once the entries are sealed.
    digest: Option<String>,
}

pub struct Draft {
    pub id: String,
    pub original_id: String,
    pub settings: Fields,
    /// How the copy differs from the file.
    pub changes: Vec<String>,
}

impl Draft {
    pub fn read(path: &Path) -> Result<Self> {
        let text = activity_file::read_as_json(path)?;
        let invalid = |cause: &str| Refused(printable(&format!("{} is not a valid activity: {cause}", path.display())));
        let mut settings: Fields = serde_json::from_str(&text).map_err(|error| invalid(&error.to_string()))?;
        let values: Value = serde_json::from_str(&text).map_err(|error| invalid(&error.to_string()))?;
        let Replaced { id, opens_at, closes_at, listed, title, admission } =
            serde_path_to_error::deserialize(values).map_err(|error| invalid(&error.to_string()))?;
        if closes_at.is_some_and(|closes_at| closes_at <= opens_at.unwrap_or_else(now)) {
            bail!(invalid("closes_at: must be after opens_at, which is now by default"));
        }
        if admission.as_deref() == Some("draw") && opens_at.is_none() {
            bail!(invalid("opens_at: must be given for a draw, which takes entries until then"));
        }

        let copy = format!("rehearsal.{id:.ID_LENGTH$}.{:08x}", rand::random::<u32>());
        let replaced = [
            ("id", json!(copy)),
            ("rehearsal", json!(true)),
            // The copy stays closed until `open` moves this time.
            ("opens_at", json!(Utc::now() + TimeDelta::days(2))),
            ("closes_at", Value::Null),
            ("listed", json!(false)),
        ];
        for (field, value) in replaced.into_iter().chain(title.is_none().then(|| ("title", json!(id)))) {
            settings.0.insert(field.into(), to_raw_value(&value)?);
        }
        let changes = [
            opens_at.map(|at| format!("It did not wait for its opens_at, {at}.")),
            closes_at.map(|at| format!("It had no closes_at, where the file has {at}.")),
            (listed == Some(true)).then(|| "It was not listed.".into()),
        ];
        Ok(Self { id: copy, original_id: id.to_string(), settings, changes: changes.into_iter().flatten().collect() })
    }
}

impl Sale {
    /// Makes holds last at most `seconds`, with no grace period. Returns a note for the report if that is a change.
    pub async fn shorten_holds(&self, settings: &Settings, seconds: u32) -> Result<Option<String>> {
        let Settings { hold_seconds, grace_seconds, .. } = *settings;
        if settings.checkout == "instant" || hold_seconds + grace_seconds <= seconds {
            return Ok(None);
        }
        self.change(Method::PATCH, &[], json!({"hold_seconds": hold_seconds.min(seconds), "grace_seconds": 0})).await?;
        let real = hold_seconds + grace_seconds;
        let played = hold_seconds.min(seconds);
        Ok(Some(format!("Unpaid units came back after {played} s, not {real} s (--hold-seconds).")))
    }

    /// Opens the sale now. It uses the node's clock, which may differ from this machine's.
    pub async fn open(&self) -> Result<()> {
        let Clock { now } = self.retry(Method::GET, &["v1", "time"], |call| call).await?;
        self.change(Method::PATCH, &[], json!({"opens_at": now})).await
    }

    /// Opens a draw, and returns once it has been made.
    pub async fn draw(&self, settings: &Settings) -> Result<()> {
        self.open().await?;
        for _ in 0..ATTEMPTS {
            if self.status().await?.queue.is_some_and(|queue| queue.drawn == Some(true)) {
                return Ok(());
            }
            tokio::time::sleep(PAUSE).await;
            if settings.randomness_source.is_some()
                && self.get::<Draw>(&["draw"], json!({"limit": 1})).await?.digest.is_some()
            {
                self.change(Method::POST, &["draw"], json!({"randomness": "a rehearsal's pretend value"})).await?;
            }
        }
        bail!("timed out waiting for the node to make the draw")
    }

    pub async fn remove(&self) -> Result<()> {
        self.close().await?;
        // Payments that were on their way when the crowd stopped may still land, so a refusal gets another round.
        let mut rounds = 0;
        loop {
            self.change(Method::POST, &["release-holds"], json!({})).await?;
            for WithId { id } in self.orders(json!({"refund_due": true})).await? {
                self.repay(&id).await?;
            }
            rounds += 1;
            match self.retry(Method::DELETE, &self.path(&[]), |call| call).await {
                Err(error) if error.is::<Refused>() && rounds < 5 => tokio::time::sleep(PAUSE).await,
                purged => return purged.map(|IgnoredAny| ()),
            }
        }
    }

    /// Checks that all URLs belong to one cluster. A node of another cluster would refuse its share of the crowd.
    pub async fn check_every_node_has_it(&self) -> Result<()> {
        for node in &self.nodes {
            let asked = node.send(node.request(Method::GET, &self.path(&[]))).await;
            ensure!(
                !asked.is_err_and(|error| error.is::<Refused>()),
                "{} does not know the copy: every --url must be a node of one service",
                node.url()
            );
        }
        Ok(())
    }
}
