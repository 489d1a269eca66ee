//! The nodes that share a database. Each says that it is alive, in the database's time, and hears of the others.

use std::sync::Arc;
use std::time::Duration;

use uuid::Uuid;

use super::{Database, LogError};

const ALIVE_FOR: Duration = Duration::from_secs(2);

/// Another row with this node's URL is of an earlier run.
const HEARTBEAT: &str = "
    WITH own AS (
        INSERT INTO doorbuster.nodes VALUES ($1, $2, clock_timestamp() + $3, $4, $5)
        ON CONFLICT (node) DO UPDATE SET alive_until = excluded.alive_until, is_willing = $4, clock_lead = $5
    ), long_gone AS (
        DELETE FROM doorbuster.nodes WHERE node IN (
            SELECT node FROM doorbuster.nodes WHERE alive_until < now() - interval '1 hour' AND node <> $1
            FOR UPDATE SKIP LOCKED
        )
    )
    SELECT node, url, is_willing FROM doorbuster.nodes
    WHERE alive_until BETWEEN clock_timestamp() AND clock_timestamp() + 2 * $3::interval AND node <> $1 AND url <> $2";

/// One run of one node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    pub(super) id: Uuid,
    /// Where other nodes reach it.
    pub url: Arc<str>,
}

impl Member {
    pub fn new(url: &str) -> Self {
        Self { id: Uuid::from_u128(rand::random()), url: url.into() }
    }
}

impl Database {
    /// Says whether `member` can be handed activities, and returns the others that are alive, with the same of each.
    pub async fn heartbeat(&self, member: &Member, is_willing: bool) -> Result<Vec<(Member, bool)>, LogError> {
        let query = sqlx::query_as(HEARTBEAT).bind(member.id).bind(&*member.url).bind(ALIVE_FOR).bind(is_willing);
        let query = query.bind(super::clock::lead());
        let others: Vec<(Uuid, String, bool)> = Self::with_timeout(async {
            let mut session = self.commit_session().await?;
            let others = query.fetch_all(&mut *session).await?;
            Ok(session.done(others))
        })
        .await?;
        Ok(others.into_iter().map(|(id, url, is_willing)| (Member { id, url: url.into() }, is_willing)).collect())
    }
}
