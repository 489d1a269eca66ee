//! Group commit. Commits of different streams that wait at the same time share one statement, and so one flush to
//! disk: many small sales cost about what one large sale does. Each commit still has its own fence.

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use parking_lot::Mutex;
use sqlx::PgConnection;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use super::{Hash, Log, LogError};
use crate::db::DbError;
use crate::timing::LEASE;

/// The most commit statements in flight at once. With more, each would carry fewer commits.
const STATEMENTS: usize = 2;
/// A statement that takes longer than this releases its permit, so that it does not delay other commits.
const SLOW: Duration = Duration::from_millis(100);
/// A statement takes no further commit once it has this many events.
const FULL: usize = 5_000;

/// The INSERT selects from the UPDATE, so a lost fence writes nothing. With no events, it only renews the lease.
/// The hash is in the fence because a restored database gives out old epochs and seqs again.
const ALONE: &str = "
    WITH head AS (
        UPDATE doorbuster.streams SET seq = $4, hash = $6, lease_until = clock_timestamp() + $8
        WHERE stream = $1 AND epoch = $2 AND seq = $3 AND hash = $5
        RETURNING stream
    ), appended AS (
        INSERT INTO doorbuster.events (stream, seq, at, type, version, payload, hash)
        SELECT head.stream, $3 + batch.number, $7, batch.type, batch.version, batch.payload, batch.hash
        FROM head, unnest($9::text[], $10::smallint[], $11::bytea[], $12::bytea[])
            WITH ORDINALITY AS batch (type, version, payload, hash, number)
    )
    SELECT stream FROM head";

/// Like [`ALONE`], for the commits of several streams. A head that is locked, because its stream is being taken or
/// purged, counts as a lost fence, so that no stream waits for another.
const TOGETHER: &str = "
    WITH fenced AS (
        SELECT commit.* FROM unnest($1::bigint[], $2::bigint[], $3::bigint[], $4::bigint[], $5::bytea[], $6::bytea[],
            $7::timestamptz[]) AS commit (stream, epoch, old_seq, seq, old_hash, hash, at),
        LATERAL (
            SELECT FROM doorbuster.streams
            WHERE (stream, epoch, seq, hash) = (commit.stream, commit.epoch, commit.old_seq, commit.old_hash)
            FOR NO KEY UPDATE SKIP LOCKED
        ) AS locked
    ), head AS (
        UPDATE doorbuster.streams SET seq = fenced.seq, hash = fenced.hash, lease_until = clock_timestamp() + $8
        FROM fenced WHERE streams.stream = fenced.stream AND streams.stream = ANY($1)
        RETURNING fenced.stream
    ), appended AS (
        INSERT INTO doorbuster.events (stream, seq, at, type, version, payload, hash)
        SELECT ($1)[commit], seq, ($7)[commit], type, version, payload, hash
        FROM unnest($9::text[], $10::smallint[], $11::bytea[], $12::bytea[], $13::integer[], $14::bigint[])
            AS batch (type, version, payload, hash, commit, seq)
        WHERE ($1)[commit] = ANY(array(TABLE head))
    )
    TABLE head";

/// The health probe runs this and rolls it back, to learn whether the table can grow. It fills several pages, since a
/// full disk still has room for a row that is rewritten in place.
pub(super) const TRIAL_APPEND: &str = "
    INSERT INTO doorbuster.events (stream, seq, at, version, type, payload, hash)
    SELECT -pg_backend_pid(), seq, now(), 0, 'probe', repeat('.', 1000)::bytea, '' FROM generate_series(1, 64) AS seq";

/// Events by column, as `unnest` takes them.
#[derive(Default)]
pub(super) struct Rows {
    pub kinds: Vec<&'static str>,
    pub versions: Vec<i16>,
    pub payloads: Vec<Vec<u8>>,
    pub hashes: Vec<Hash>,
}

impl Rows {
    pub fn with_capacity(events: usize) -> Self {
        Self {
            kinds: Vec::with_capacity(events),
            versions: Vec::with_capacity(events),
            payloads: Vec::with_capacity(events),
            hashes: Vec::with_capacity(events),
        }
    }
}

/// The last event of a stream.
#[derive(Clone, Copy)]
pub(super) struct Tip {
    pub seq: i64,
    pub hash: Hash,
}

/// One stream's next events, and its head before and after them.
pub(super) struct Commit {
    pub stream: i64,
    pub epoch: i64,
    pub before: Tip,
    pub after: Tip,
    pub at: DateTime<Utc>,
    pub rows: Rows,
}

type Reply = oneshot::Sender<Result<(), LogError>>;

pub(super) struct Commits {
    waiting: Mutex<Vec<(Commit, Reply)>>,
    permits: Arc<Semaphore>,
}

impl Default for Commits {
    fn default() -> Self {
        Self { waiting: Mutex::default(), permits: Arc::new(Semaphore::new(STATEMENTS)) }
    }
}

impl Log {
    /// Each caller queues its commit, and the one that gets a send permit sends those that are queued, oldest first.
    /// Every caller waits for a permit until its commit is answered, so no commit is left in the queue.
    pub(super) async fn commit(&self, commit: Commit) -> Result<(), LogError> {
        let (reply, mut outcome) = oneshot::channel();
        self.commits.waiting.lock().push((commit, reply));
        let permit = tokio::select! {
            biased;
            outcome = &mut outcome => return outcome.unwrap_or(Err(DbError::Timeout.into())),
            permit = self.commits.permits.clone().acquire_owned() => permit.expect("permits are never closed"),
        };
        let (commits, replies) = self.commits.take();
        match commits.is_empty() {
            true => drop(permit),
            false => drop(tokio::spawn(self.clone().send(commits, replies, permit))),
        }
        outcome.await.unwrap_or(Err(DbError::Timeout.into()))
    }

    async fn send(self, commits: Vec<Commit>, replies: Vec<Reply>, permit: OwnedSemaphorePermit) {
        let streams: Vec<i64> = commits.iter().map(|commit| commit.stream).collect();
        let mut statement = std::pin::pin!(self.database.write::<_, DbError>(async |db| Ok(write(db, commits).await?)));
        let prompt = tokio::time::timeout(SLOW, &mut statement).await;
        drop(permit);
        let written = match prompt {
            Ok(written) => written,
            Err(_) => statement.await,
        };
        let written = written.inspect_err(|error| self.database.suspect(error, TRIAL_APPEND)).map_err(Arc::new);
        for (stream, reply) in streams.iter().zip(replies) {
            let _ = reply.send(match &written {
                Ok(written) if written.contains(stream) => Ok(()),
                Ok(_) => Err(LogError::Fenced),
                Err(error) => Err(LogError::Shared(error.clone())),
            });
        }
    }
}

impl Commits {
    /// Takes the commits for one statement. It never takes two of one stream, which can be queued when a stream has
    /// been loaded again while its previous writer was still waiting.
    fn take(&self) -> (Vec<Commit>, Vec<Reply>) {
        let mut waiting = self.waiting.lock();
        let mut events = 0;
        let mut streams = hashbrown::HashSet::new();
        let fits = |(commit, _): &&(Commit, Reply)| {
            let had_room = events < FULL;
            events += commit.rows.kinds.len();
            had_room && streams.insert(commit.stream)
        };
        let count = waiting.iter().take_while(fits).count();
        waiting.drain(..count).unzip()
    }
}

/// Returns the streams whose fence held.
async fn write(connection: &mut PgConnection, commits: Vec<Commit>) -> sqlx::Result<Vec<i64>> {
    let commits = match <[Commit; 1]>::try_from(commits) {
        Ok([Commit { stream, epoch, before, after, at, rows }]) => {
            let head = sqlx::query_scalar(ALONE).bind(stream).bind(epoch).bind(before.seq).bind(after.seq);
            let head = head.bind(before.hash).bind(after.hash).bind(at).bind(LEASE);
            let events = head.bind(rows.kinds).bind(rows.versions).bind(rows.payloads).bind(rows.hashes);
            return events.fetch_all(connection).await;
        }
        Err(several) => several,
    };
    let heads = sqlx::query_scalar(TOGETHER)
        .bind(column(&commits, |commit| commit.stream))
        .bind(column(&commits, |commit| commit.epoch))
        .bind(column(&commits, |commit| commit.before.seq))
        .bind(column(&commits, |commit| commit.after.seq))
        .bind(column(&commits, |commit| commit.before.hash))
        .bind(column(&commits, |commit| commit.after.hash))
        .bind(column(&commits, |commit| commit.at))
        .bind(LEASE);
    let mut all = Rows::default();
    let mut commit_numbers = Vec::new();
    let mut seqs = Vec::new();
    for (number, Commit { before, after, rows, .. }) in (1_i32..).zip(commits) {
        seqs.extend(before.seq + 1..=after.seq);
        commit_numbers.resize(seqs.len(), number);
        all.kinds.extend(rows.kinds);
        all.versions.extend(rows.versions);
        all.payloads.extend(rows.payloads);
        all.hashes.extend(rows.hashes);
    }
    let events = heads.bind(all.kinds).bind(all.versions).bind(all.payloads).bind(all.hashes);
    events.bind(commit_numbers).bind(seqs).fetch_all(connection).await
}

fn column<T>(commits: &[Commit], field: impl Fn(&Commit) -> T) -> Vec<T> {
    commits.iter().map(field).collect()
}
