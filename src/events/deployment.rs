//! What tells the nodes of one database from those of another, and from those of a restored copy of it.

use parking_lot::RwLock;
use sha2::{Digest, Sha256};

use super::secrets::Secret;
use super::{Database, LogError};

pub struct Deployment {
    secret: Secret,
    /// It changes if the database is restored under a running node.
    lineage: RwLock<String>,
}

impl Deployment {
    pub async fn read(database: &Database) -> Result<Self, LogError> {
        let secret = database.secret("deployment").await?;
        let mut session = database.session().await?;
        let lineage = sqlx::query_scalar("SELECT doorbuster.lineage()").fetch_one(&mut *session).await?;
        Ok(session.done(Self { secret, lineage: RwLock::new(lineage) }))
    }

    pub fn lineage(&self) -> String {
        self.lineage.read().clone()
    }

    /// A short name that is no secret, for keys in Redis.
    pub fn name(&self) -> String {
        self.name_in(&self.lineage.read())
    }

    /// The name that it had in a lineage.
    pub fn name_in(&self, lineage: &str) -> String {
        hex::encode(&Sha256::new_with_prefix(self.secret).chain_update(lineage).finalize()[..8])
    }
}
