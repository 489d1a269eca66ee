//! The secrets that all nodes share. Their table cannot be rebuilt from the log.

use super::{Database, DbError};
use crate::domain::ActivityId;

pub type Secret = [u8; 32];

pub fn draw_secret_name(activity: &ActivityId) -> String {
    format!("draw:{activity}")
}

impl Database {
    /// The secret of the activity's draw. It is made at random when the activity first becomes a draw, so no earlier
    /// backup says anything about it.
    pub async fn make_draw_secret(&self, activity: &ActivityId) -> Result<Secret, DbError> {
        self.secret(&draw_secret_name(activity)).await
    }

    pub async fn draw_secret(&self, activity: &ActivityId) -> Result<Option<Secret>, DbError> {
        let query = sqlx::query_scalar("SELECT value FROM doorbuster.secrets WHERE name = $1");
        self.run(async |db| Ok(query.bind(draw_secret_name(activity)).fetch_optional(db).await?)).await
    }

    /// Returns the secret with this name. The first node that asks for it creates it.
    pub async fn secret(&self, name: &str) -> Result<Secret, DbError> {
        let query = sqlx::query_scalar(
            "INSERT INTO doorbuster.secrets VALUES ($1, $2)
            ON CONFLICT (name) DO UPDATE SET value = secrets.value RETURNING value",
        );
        self.run(async |db| Ok(query.bind(name).bind(rand::random::<Secret>()).fetch_one(db).await?)).await
    }
}
