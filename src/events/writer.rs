//! The right to append to one stream: a lease that names the owner, and an epoch that fences every earlier writer.
//! After any error the outcome of a commit is unknown, so the writer is spent, and the stream must be taken anew.

use std::time::{Duration, Instant};

use super::stored::Data;
use super::{Chain, Database, Head, Log, LogError, Member, Record, Stream};
use crate::domain::{Event, Seq, Time};

const LEASE: Duration = Duration::from_secs(4);
/// The end of a lease is not trusted, in case this machine's clock runs slower than the database's.
const MARGIN: Duration = Duration::from_millis(250);
const RENEW_AFTER: Duration = Duration::from_millis(900);

/// Raising the epoch waits for the head's row lock, so it settles any commit still in flight.
const TAKE: &str = "
    UPDATE doorbuster.streams
    SET epoch = epoch + 1, owner = $2, owner_url = $4, lease_until = clock_timestamp() + $3, resting = false
    WHERE stream = $1 AND activity = $5 AND purged_at IS NULL AND (owner = $2 OR lease_until < clock_timestamp())
    RETURNING *, true AS is_leased";

/// The INSERT selects from the UPDATE, so a lost fence writes nothing. With no events, it only renews the lease.
/// The hash is in the fence because a restored database gives out old epochs and seqs again.
const COMMIT: &str = "
    WITH head AS (
        UPDATE doorbuster.streams SET seq = $4, hash = $5, lease_until = clock_timestamp() + $6
        WHERE stream = $1 AND epoch = $2 AND seq = $3 AND hash = $12
        RETURNING stream
    ), appended AS (
        INSERT INTO doorbuster.events (stream, seq, at, type, version, payload, hash)
        SELECT head.stream, $3 + batch.number, $7, batch.type, batch.version, batch.payload, batch.hash
        FROM head, unnest($8::text[], $9::smallint[], $10::bytea[], $11::bytea[])
            WITH ORDINALITY AS batch (type, version, payload, hash, number)
    )
    SELECT FROM head";

const RENEW: &str =
    "UPDATE doorbuster.streams SET lease_until = clock_timestamp() + $3 WHERE stream = $1 AND epoch = $2";

/// Raising the epoch fences this writer's own last commit, if that is still in flight.
const RELEASE: &str = "
    UPDATE doorbuster.streams
    SET epoch = epoch + 1, owner = $4, owner_url = $5, resting = coalesce(seq = $3, false),
        lease_until = CASE WHEN $4 IS NULL THEN '-infinity' ELSE clock_timestamp() + $6 END
    WHERE stream = $1 AND epoch = $2";

/// What becomes of a stream that its owner lets go.
#[derive(Clone, Debug)]
pub enum Parting {
    /// Any node may take it at once.
    Free,
    /// If it still ends at this seq, no node loads it until it is asked for.
    RestAt(Seq),
    /// This node has its lease.
    HandTo(Member),
}

type Query<'q> = sqlx::query::Query<'q, sqlx::Postgres, sqlx::postgres::PgArguments>;

pub struct Writer {
    log: Log,
    /// As it was when the stream was taken.
    head: Head,
    chain: Chain,
    /// From before the last renewal was sent.
    renewed: Instant,
}

impl Writer {
    /// Takes the stream, unless another node holds its lease. [`Writer::replay`] must come before any commit.
    pub async fn take(log: &Log, stream: &Stream, node: &Member) -> Result<Option<Self>, LogError> {
        let renewed = Instant::now();
        let head: Option<Head> = Database::promptly(async {
            let mut session = log.database.commit_session().await?;
            let take = sqlx::query_as(TAKE).bind(stream.id).bind(node.id).bind(LEASE).bind(&*node.url);
            let head = take.bind(&*stream.activity).fetch_optional(&mut *session).await?;
            Ok(session.done(head))
        })
        .await?;
        Ok(head.map(|head| Self { log: log.clone(), chain: Chain::start(head.stream.activity.clone()), head, renewed }))
    }

    /// Hands every stored event to `fold`, keeping the lease meanwhile.
    pub async fn replay(&mut self, mut fold: impl FnMut(&Record) -> Result<(), LogError>) -> Result<(), LogError> {
        self.log.check_bounds(&self.head.stream).await?;
        let mut reader = self.log.reader(self.head.clone());
        while let Some(page) = reader.next_page().await? {
            page.iter().try_for_each(&mut fold)?;
            if self.needs_renewal() {
                self.fenced(sqlx::query(RENEW).bind(self.head.stream.id).bind(self.head.epoch).bind(LEASE)).await?;
            }
        }
        self.chain = reader.into_chain();
        Ok(())
    }

    pub fn head(&self) -> &Head {
        &self.head
    }

    pub fn needs_renewal(&self) -> bool {
        self.renewed.elapsed() > RENEW_AFTER
    }

    /// Until when no other node can have taken the stream.
    pub fn trusted_until(&self) -> Instant {
        self.renewed + LEASE - MARGIN
    }

    /// Appends all the events or none, in one statement, and renews the lease.
    pub async fn commit(mut self, events: &[Event], at: Time) -> Result<Self, LogError> {
        let (before, last_hash, at) = (self.chain.seq, self.chain.hash, at.max(self.chain.at));
        let (kinds, versions, payloads, hashes): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) = events
            .iter()
            .map(|event| {
                let (kind, version, payload) = Data::from(event).encode();
                let hash = self.chain.extend(at, kind, version, &payload);
                (kind, version, payload, hash)
            })
            .collect();
        let head = sqlx::query(COMMIT).bind(self.head.stream.id).bind(self.head.epoch).bind(before as i64);
        let head = head.bind(self.chain.seq as i64).bind(self.chain.hash).bind(LEASE);
        self.fenced(head.bind(at.utc()).bind(kinds).bind(versions).bind(payloads).bind(hashes).bind(last_hash)).await?;
        Ok(self)
    }

    async fn fenced(&mut self, query: Query<'_>) -> Result<(), LogError> {
        let sent = Instant::now();
        if !changes_head(&self.log, query).await? {
            return Err(LogError::Fenced);
        }
        self.renewed = sent;
        Ok(())
    }

    pub async fn release(log: &Log, taken: &Head, parting: &Parting) -> Result<(), LogError> {
        let rest_at = if let Parting::RestAt(seq) = parting { Some(*seq) } else { None };
        let heir = if let Parting::HandTo(heir) = parting { Some(heir) } else { None };
        let query = sqlx::query(RELEASE).bind(taken.stream.id).bind(taken.epoch).bind(rest_at.map(|seq| seq as i64));
        let query = query.bind(heir.map(|heir| heir.id)).bind(heir.map(|heir| &*heir.url)).bind(LEASE);
        changes_head(log, query).await.map(drop)
    }
}

async fn changes_head(log: &Log, query: Query<'_>) -> Result<bool, LogError> {
    Database::promptly(async {
        let mut session = log.database.commit_session().await?;
        let result = query.execute(&mut *session).await?;
        Ok(session.done(result.rows_affected() == 1))
    })
    .await
}
