//! The keys that all nodes share, in the one table that the log cannot rebuild.

use super::{Database, LogError};

pub type Secret = [u8; 32];

impl Database {
    /// The secret of this name, which the first node to ask makes.
    pub async fn secret(&self, name: &str) -> Result<Secret, LogError> {
        let query = sqlx::query_scalar(
            "INSERT INTO doorbuster.secrets VALUES ($1, $2)
            ON CONFLICT (name) DO UPDATE SET value = secrets.value RETURNING value",
        );
        let mut session = self.session().await?;
        let secret = query.bind(name).bind(rand::random::<Secret>()).fetch_one(&mut *session).await?;
        Ok(session.done(secret))
    }
}
