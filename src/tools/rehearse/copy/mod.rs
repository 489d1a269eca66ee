//! Creates, opens, draws and removes the throwaway copy of an activity. The copy is created with the file's own hold
//! times, so that the node validates them, and they are shortened afterwards.

mod codes;
mod draft;
mod fields;

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use reqwest::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

pub use self::draft::Draft;
use self::draft::LostPrices;
use super::sale::{PAUSE, Sale, WithId};
use super::settings::Settings;
use crate::api::Refused;
use crate::api::activities::Clock;
use crate::domain::Time;

/// How many times to poll for the draw before giving up.
const ATTEMPTS: usize = 120;
const PHASE_TIMEOUT: Duration = Duration::from_secs(30);
const PHASE_POLL: Duration = Duration::from_millis(10);

#[derive(Deserialize)]
struct Draw {
    /// Present once the entries are sealed.
    digest: Option<String>,
}

/// The part of a status that says where the schedule is, and what each item costs.
#[derive(Deserialize)]
struct Offer {
    phase: Option<CurrentPhase>,
    items: Vec<Priced>,
}

#[derive(Deserialize)]
struct CurrentPhase {
    id: String,
    starts_at: Time,
}

#[derive(Deserialize)]
struct Priced {
    id: String,
    price: u64,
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

    /// Puts back the prices that a running sale began with, if these nodes have its log. Returns a note for the report
    /// if they do not.
    pub async fn restore_prices(&self, draft: &Draft) -> Result<Option<String>> {
        let Some(LostPrices { items, at }) = &draft.lost_prices else { return Ok(None) };
        let path = ["v1", "activities", &draft.original_id, "replay"];
        let mut known = match self.retry(Method::GET, &path, |call| call.query(&[("at", at)])).await {
            Ok(Offer { items, .. }) => items,
            Err(error) if error.is::<Refused>() => Vec::new(),
            Err(error) => return Err(error),
        };
        known.retain(|item| items.contains(&item.id));
        let prices = Vec::from_iter(known.iter().map(|Priced { id, price }| json!({"id": id, "price": price})));
        self.change(Method::PATCH, &[], json!({"items": prices})).await?;
        let unknown = items.iter().filter(|&id| known.iter().all(|item| item.id != *id));
        let unknown = Vec::from_iter(unknown.map(String::as_str)).join(", ");
        Ok((!unknown.is_empty()).then(|| format!("The first price of {unknown} is not known, so today's was used.")))
    }

    /// Opens the sale now, or begins this round's phase, which ends the one before it. It uses the node's clock, which
    /// may differ from this machine's.
    pub async fn begin(&self, settings: &Settings, round: usize) -> Result<()> {
        let Clock { now } = self.retry(Method::GET, &["v1", "time"], |call| call).await?;
        let Some(phase) = settings.phases.get(round) else {
            return self.change(Method::PATCH, &[], json!({"opens_at": now})).await;
        };
        // The last phase may have been timed by a node whose clock is ahead.
        let Offer { phase: last, .. } = self.get(&[], json!({})).await?;
        let starts_at = last.map_or(now, |last| now.max(Time(last.starts_at.0 + 1)));
        let mut patch = json!({"phases": [{"id": phase.id, "starts_at": starts_at, "ends_at": null}]});
        if round == 0 {
            patch["opens_at"] = json!(starts_at);
        }
        self.change(Method::PATCH, &[], patch).await?;
        let begun = tokio::time::timeout(PHASE_TIMEOUT, self.wait_for_phase(&phase.id)).await;
        begun.with_context(|| format!("timed out waiting for the phase {} to begin", phase.id))?
    }

    /// Asks as many times as there are nodes, so that none of them judges the crowd by the phase before.
    async fn wait_for_phase(&self, id: &str) -> Result<()> {
        for _ in &self.nodes {
            while self.get::<Offer>(&[], json!({})).await?.phase.is_none_or(|phase| phase.id != id) {
                tokio::time::sleep(PHASE_POLL).await;
            }
        }
        Ok(())
    }

    /// Opens a draw, and returns once it has been made.
    pub async fn draw(&self, settings: &Settings) -> Result<()> {
        self.begin(settings, 0).await?;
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
