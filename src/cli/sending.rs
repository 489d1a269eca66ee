//! Sends a change until the node has answered it. A change that is not safe to repeat gets an idempotency key.

use std::time::Duration;

use anyhow::Result;
use reqwest::RequestBuilder;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use crate::api::{Client, Refused};
use crate::domain::Text;

/// The pauses between attempts. Their sum is longer than an activity takes to reload after a failed commit.
const RETRY_PAUSES_MILLIS: [u64; 5] = [100, 400, 1000, 1500, 2000];

/// Logs and returns the idempotency key: the one that the user gave, or else a random one.
pub fn announce_key(key: Option<&Text>) -> String {
    let key = key.map_or_else(|| hex::encode(rand::random::<[u8; 16]>()), |key| key.to_string());
    // The key is logged before anything is sent, so that an interrupted command can be repeated safely.
    tracing::info!("sending the change with --idempotency-key {key}");
    key
}

/// Sends one of the requests that make up a change. The first uses `key` as its idempotency key, and each later one
/// uses a key derived from it.
pub async fn send_part_once<T: DeserializeOwned>(
    client: &Client,
    key: &str,
    part: usize,
    request: impl Fn() -> RequestBuilder,
) -> Result<T> {
    // Hashing keeps the derived key within the length limit even if the user's key is already at that limit.
    let part_key = if part == 0 { key.to_owned() } else { format!("{}/{part}", hex::encode(Sha256::digest(key))) };
    retried(client, || request().header("idempotency-key", part_key.as_bytes())).await.map_err(|error| {
        if error.is::<Refused>() {
            return error;
        }
        error.context(format!("the change may have been made; to be sure, repeat with --idempotency-key {key}"))
    })
}

/// Sends a request until the node accepts or refuses it, or the attempts run out.
pub async fn retried<T: DeserializeOwned>(client: &Client, request: impl Fn() -> RequestBuilder) -> Result<T> {
    for pause in RETRY_PAUSES_MILLIS {
        match client.json(request()).await {
            Err(error) if !error.is::<Refused>() => tracing::warn!("{error:#}; trying again"),
            answer => return answer,
        }
        tokio::time::sleep(Duration::from_millis(pause)).await;
    }
    client.json(request()).await
}
