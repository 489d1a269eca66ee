//! Adds, changes, lists and removes endpoints. One snapshot gives a new endpoint its cursors, so each event is either before
//! it or owed to it, whichever node commits the event.

use std::fmt;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::{DateTime, Utc};
use reqwest::Url;
use serde::{Deserialize, Serialize};
use sqlx::{FromRow, PgConnection};
use uuid::Uuid;

use super::Webhooks;
use super::address::{Unusable, check_literal, resolve};
use crate::domain::Invalid;
use crate::events::{Database, LogError};

/// With their requests in flight, they fit in the open files that the door leaves free.
pub const MOST_ENDPOINTS: i64 = 10;
const MOST_URL_BYTES: usize = 2_048;
const RESOLVE_PATIENCE: Duration = Duration::from_secs(3);

const ADD: &str = "
    WITH added AS (
        INSERT INTO doorbuster.webhooks (webhook, url, types, secret, created_by)
        SELECT $1, $2, $3, $4, $5 WHERE (SELECT count(*) FROM doorbuster.webhooks) < $6
        RETURNING *
    ), cursors AS (
        INSERT INTO doorbuster.webhook_cursors
        SELECT stream, webhook, seq FROM doorbuster.streams, added WHERE purged_at IS NULL
    )
    TABLE added";

const AMEND: &str = "
    UPDATE doorbuster.webhooks SET url = coalesce($2, url), secret = coalesce($3, secret) WHERE webhook = $1
    RETURNING *";

#[derive(FromRow, Serialize, Deserialize)]
pub struct Endpoint {
    #[sqlx(rename = "webhook")]
    pub id: Uuid,
    pub url: String,
    pub types: Option<Vec<String>>,
    #[serde(skip)]
    pub(super) secret: Vec<u8>,
    pub created_by: String,
    pub created_at: DateTime<Utc>,
    pub failing_since: Option<DateTime<Utc>>,
    pub last_error: Option<String>,
}

/// The key that signs an endpoint's deliveries. It is displayed as Standard Webhooks libraries take it.
#[derive(sqlx::Type)]
#[sqlx(transparent)]
pub struct Secret([u8; 32]);

impl Secret {
    pub(super) fn random() -> Self {
        Self(rand::random())
    }
}

impl fmt::Display for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "whsec_{}", BASE64_STANDARD.encode(self.0))
    }
}

impl Webhooks {
    /// Tells an admin now what every delivery would find. A name that does not resolve yet is let through.
    pub async fn check_url(&self, given: &str) -> Result<Url, Invalid> {
        let invalid = |problem: String| Invalid::new("url", problem);
        if given.len() > MOST_URL_BYTES {
            return Err(invalid(format!("must be at most {MOST_URL_BYTES} bytes")));
        }
        let url = Url::parse(given).map_err(|error| invalid(format!("is not a URL: {error}")))?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(invalid("must start with https:// or http://".into()));
        }
        if !url.username().is_empty() || url.password().is_some() {
            return Err(invalid("must have no user or password; verify the signature instead".into()));
        }
        if !self.allow_private {
            check_literal(&url).map_err(|private| invalid(private.to_string()))?;
            if let Some(name) = url.domain()
                && let Ok(Err(private @ Unusable::Private(_))) =
                    tokio::time::timeout(RESOLVE_PATIENCE, resolve(name)).await
            {
                return Err(invalid(private.to_string()));
            }
        }
        Ok(url)
    }

    /// Oldest first.
    pub async fn endpoints(&self) -> Result<Vec<Endpoint>, LogError> {
        let query = sqlx::query_as("SELECT * FROM doorbuster.webhooks ORDER BY created_at, webhook");
        Database::promptly(self.on_connection(async |connection| query.fetch_all(connection).await)).await
    }
}

/// `None` if there are too many. Its lock lasts only if it is called in a transaction.
pub(super) async fn add(
    transaction: &mut PgConnection,
    url: &Url,
    types: Option<&[&str]>,
    secret: &Secret,
    by: &str,
) -> sqlx::Result<Option<Endpoint>> {
    sqlx::query("SELECT pg_advisory_xact_lock(doorbuster.webhooks_lock())").execute(&mut *transaction).await?;
    let id = uuid::Builder::from_random_bytes(rand::random()).into_uuid();
    let add = sqlx::query_as(ADD).bind(id).bind(url.as_str()).bind(types).bind(secret).bind(by).bind(MOST_ENDPOINTS);
    add.fetch_optional(transaction).await
}

/// Keeps all that the endpoint is owed. `None` if there is no such endpoint.
pub(super) async fn amend(
    connection: &mut PgConnection,
    webhook: Uuid,
    url: Option<&Url>,
    secret: Option<&Secret>,
) -> sqlx::Result<Option<Endpoint>> {
    sqlx::query_as(AMEND).bind(webhook).bind(url.map(Url::as_str)).bind(secret).fetch_optional(connection).await
}

/// Forgets an endpoint and all that it is owed. Returns it as it was, if there was one.
pub(super) async fn remove(connection: &mut PgConnection, webhook: Uuid) -> sqlx::Result<Option<Endpoint>> {
    let remove = sqlx::query_as("DELETE FROM doorbuster.webhooks WHERE webhook = $1 RETURNING *");
    remove.bind(webhook).fetch_optional(connection).await
}
