//! The right to append to one stream: a lease that names the owner, and an epoch that fences every earlier writer.
//! After any error the outcome of a commit is unknown, so the writer is spent, and the stream must be taken anew.

use std::time::{Duration, Instant};

use super::clock::{self, LEASE_CLOCK_TOLERANCE};
use super::commits::{Commit, Rows};
use super::schema::stored::Data;
use super::{Chain, Database, Hash, Head, Log, LogError, Member, Record, Stream};
use crate::domain::{Event, Seq, Time};

pub(super) const LEASE: Duration = Duration::from_secs(4);
/// The end of a lease is not trusted, in case this machine's clock runs slower than the database's.
const MARGIN: Duration = Duration::from_millis(250);
const RENEW_AFTER: Duration = Duration::from_millis(900);

/// Raising the epoch waits for the head's row lock, so it settles any commit still in flight. Another node's lease
/// counts as run out only while the database's clock shows the time that is expected of it.
const TAKE: &str = "
    UPDATE doorbuster.streams
    SET epoch = epoch + 1, owner = $2, owner_url = $4, lease_until = clock_timestamp() + $3, resting = false
    WHERE stream = $1 AND activity = $5 AND purged_at IS NULL AND (owner = $2 OR owner IS NULL OR (
        clock_timestamp() BETWEEN $6::timestamptz - $7::interval AND $6::timestamptz + $7::interval
        AND lease_until NOT BETWEEN clock_timestamp() AND clock_timestamp() + 2 * $3::interval
    ))
    RETURNING *, clock_timestamp() AS read_at, true AS is_leased";

/// Raising the epoch fences this writer's own last commit, if that is still in flight. A writer that finds all it has
/// acknowledged vouches for the timeline, which may have changed so lately that no load has noticed.
const RELEASE: &str = "
    WITH head AS (
        UPDATE doorbuster.streams
        SET epoch = epoch + 1, owner = $4, owner_url = $5, resting = coalesce(seq = $3, false),
            lease_until = CASE WHEN $4 IS NULL THEN '-infinity' ELSE clock_timestamp() + $6 END
        WHERE stream = $1 AND epoch = $2 RETURNING seq
    )
    UPDATE doorbuster.loads SET timeline = doorbuster.timeline() FROM head
    WHERE stream = $1 AND head.seq >= $7 AND timeline <> doorbuster.timeline()";

/// What becomes of a stream that its owner lets go.
#[derive(Clone, Debug)]
pub enum ReleaseMode {
    /// Any node may take it at once.
    Free,
    /// If it still ends at this seq, no node loads it until it is asked for.
    RestAt(Seq),
    /// This node has its lease.
    HandTo(Member),
}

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
        let head: Option<Head> = Database::with_timeout(async {
            let mut session = log.database.commit_session().await?;
            let take = sqlx::query_as(TAKE).bind(stream.id).bind(node.id).bind(LEASE).bind(&*node.url);
            let take = take.bind(&*stream.activity).bind(clock::expected_of_database().map(Time::utc));
            let head = take.bind(LEASE_CLOCK_TOLERANCE).fetch_optional(&mut *session).await?;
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
                self.send([self.head.seq; 2], [self.head.hash; 2], Time::default(), Rows::default()).await?;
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
        let (seq, hash, at) = (self.chain.seq, self.chain.hash, at.max(self.chain.at));
        let row = |event| {
            let (kind, version, payload) = Data::from(event).encode();
            let hash = self.chain.extend(at, kind, version, &payload);
            (kind, version, payload, hash)
        };
        let rows = events.iter().map(row).collect();
        self.send([seq, self.chain.seq], [hash, self.chain.hash], at, rows).await.map(|()| self)
    }

    async fn send(&mut self, seqs: [Seq; 2], hashes: [Hash; 2], at: Time, rows: Rows) -> Result<(), LogError> {
        let (sent, stream, epoch) = (Instant::now(), self.head.stream.id, self.head.epoch);
        let commit = Commit { stream, epoch, seqs: seqs.map(|seq| seq as i64), hashes, at: at.utc(), rows };
        self.log.database.commit(commit).await.map(|()| self.renewed = sent)
    }

    /// `acknowledged` is `None` for a stream that was handed to this node, and never loaded here.
    pub async fn release(
        log: &Log,
        taken: &Head,
        acknowledged: Option<Seq>,
        mode: &ReleaseMode,
    ) -> Result<(), LogError> {
        let rest_at = if let ReleaseMode::RestAt(seq) = mode { Some(*seq) } else { None };
        let successor = if let ReleaseMode::HandTo(successor) = mode { Some(successor) } else { None };
        let query = sqlx::query(RELEASE).bind(taken.stream.id).bind(taken.epoch).bind(rest_at.map(|seq| seq as i64));
        let query = query
            .bind(successor.map(|successor| successor.id))
            .bind(successor.map(|successor| &*successor.url))
            .bind(LEASE);
        let query = query.bind(acknowledged.map(|seq| seq as i64));
        Database::with_timeout(async {
            let mut session = log.database.commit_session().await?;
            query.execute(&mut *session).await.map(|_| session.done(())).map_err(LogError::from)
        })
        .await
    }
}
