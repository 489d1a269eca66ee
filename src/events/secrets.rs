//! The keys that all nodes share, in the one table that the log cannot rebuild.

use super::{Database, LogError};
use crate::domain::ActivityId;

pub type Secret = [u8; 32];

pub(super) fn draw_secret_name(activity: &ActivityId) -> String {
    format!("draw:{activity}")
}

impl Database {
    /// The secret of the activity's draw. It is made at random when the activity first becomes a draw, so no earlier
    /// backup says anything about it.
    pub async fn make_draw_secret(&self, activity: &ActivityId) -> Result<Secret, LogError> {
        self.secret(&draw_secret_name(activity)).await
    }

    pub async fn draw_secret(&self, activity: &ActivityId) -> Result<Option<Secret>, LogError> {
        let query = sqlx::query_scalar("SELECT value FROM doorbuster.secrets WHERE name = $1");
        Self::with_timeout(async {
            let mut session = self.session().await?;
            let secret = query.bind(draw_secret_name(activity)).fetch_optional(&mut *session).await?;
            Ok(session.done(secret))
        })
        .await
    }

    /// The secret of this name, which the first node to ask makes.
    pub async fn secret(&self, name: &str) -> Result<Secret, LogError> {
        let query = sqlx::query_scalar(
            "INSERT INTO doorbuster.secrets VALUES ($1, $2)
            ON CONFLICT (name) DO UPDATE SET value = secrets.value RETURNING value",
        );
        Self::with_timeout(async {
            let mut session = self.session().await?;
            let secret = query.bind(name).bind(rand::random::<Secret>()).fetch_one(&mut *session).await?;
            Ok(session.done(secret))
        })
        .await
    }
}
