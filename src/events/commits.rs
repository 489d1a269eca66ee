//! Writes commits to Postgres. Those of different streams that wait at the same time share one statement, and so
//! one flush: many small sales cost about what one large sale does. Each still has its own fence.

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use parking_lot::Mutex;
use sqlx::PgConnection;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use super::writer::LEASE;
use super::{Database, Hash, LogError};

/// With more statements at once, each carries less.
const STATEMENTS: usize = 2;
/// A statement that takes longer than this no longer holds the others up.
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

/// The same for several. A head that someone has locked, to take or purge its stream, counts as a lost fence, so
/// that no stream waits for another's.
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

/// Columns of type, version, payload and hash.
pub(super) type Rows = (Vec<&'static str>, Vec<i16>, Vec<Vec<u8>>, Vec<Hash>);

/// One stream's next events, and its head before and after them.
pub(super) struct Commit {
    pub stream: i64,
    pub epoch: i64,
    pub seqs: [i64; 2],
    pub hashes: [Hash; 2],
    pub at: DateTime<Utc>,
    pub rows: Rows,
}

type Reply = oneshot::Sender<Result<(), LogError>>;

pub(super) struct Commits {
    waiting: Mutex<Vec<(Commit, Reply)>>,
    turns: Arc<Semaphore>,
}

impl Default for Commits {
    fn default() -> Self {
        Self { waiting: Mutex::default(), turns: Arc::new(Semaphore::new(STATEMENTS)) }
    }
}

impl Database {
    /// Whoever gets a turn sends what is waiting, oldest first. There is a turn for every commit, so none is left.
    pub(super) async fn commit(&self, commit: Commit) -> Result<(), LogError> {
        let (reply, mut outcome) = oneshot::channel();
        self.commits.waiting.lock().push((commit, reply));
        let turn = tokio::select! {
            biased;
            outcome = &mut outcome => return outcome.unwrap_or(Err(LogError::Timeout)),
            turn = self.commits.turns.clone().acquire_owned() => turn.expect("turns are never closed"),
        };
        let (commits, replies) = self.commits.take();
        match commits.is_empty() {
            true => drop(turn),
            false => drop(tokio::spawn(self.clone().send(commits, replies, turn))),
        }
        outcome.await.unwrap_or(Err(LogError::Timeout))
    }

    async fn send(self, commits: Vec<Commit>, replies: Vec<Reply>, turn: OwnedSemaphorePermit) {
        let streams: Vec<i64> = commits.iter().map(|commit| commit.stream).collect();
        let mut statement = std::pin::pin!(Self::with_timeout(async {
            let mut session = self.commit_session().await?;
            let written = write(&mut session, commits).await?;
            Ok(session.done(written))
        }));
        let prompt = tokio::time::timeout(SLOW, &mut statement).await;
        drop(turn);
        let written = match prompt {
            Ok(written) => written,
            Err(_) => statement.await,
        };
        let written = written.inspect_err(|error| self.health.suspect(error)).map_err(Arc::new);
        for (stream, reply) in streams.iter().zip(replies) {
            let _ = reply.send(match &written {
                Ok(written) if written.contains(stream) => Ok(()),
                Ok(_) => Err(LogError::Fenced),
                Err(error) => Err(LogError::Commit(error.clone())),
            });
        }
    }
}

impl Commits {
    /// Never two of one stream, which a load and the one before it could both be waiting with.
    fn take(&self) -> (Vec<Commit>, Vec<Reply>) {
        let (mut waiting, mut events, mut streams) = (self.waiting.lock(), 0, hashbrown::HashSet::new());
        let fits = |(commit, _): &&(Commit, Reply)| {
            let had_room = events < FULL;
            events += commit.rows.0.len();
            had_room && streams.insert(commit.stream)
        };
        let count = waiting.iter().take_while(fits).count();
        waiting.drain(..count).unzip()
    }
}

/// Returns the streams whose fence held.
async fn write(connection: &mut PgConnection, commits: Vec<Commit>) -> sqlx::Result<Vec<i64>> {
    let commits = match <[Commit; 1]>::try_from(commits) {
        Ok([Commit { stream, epoch, seqs, hashes, at, rows }]) => {
            let head = sqlx::query_scalar(ALONE).bind(stream).bind(epoch).bind(seqs[0]).bind(seqs[1]);
            let head = head.bind(hashes[0]).bind(hashes[1]).bind(at).bind(LEASE);
            return head.bind(rows.0).bind(rows.1).bind(rows.2).bind(rows.3).fetch_all(connection).await;
        }
        Err(several) => several,
    };
    let head = |it: &Commit| (it.stream, it.epoch, it.seqs[0], it.seqs[1], it.hashes[0], it.hashes[1], it.at);
    let heads: (Vec<_>, Vec<_>, Vec<_>, Vec<_>, Vec<_>, Vec<_>, Vec<_>) = commits.iter().map(head).collect();
    let (mut all, mut places) = (Rows::default(), (Vec::new(), Vec::new()));
    for (number, Commit { seqs: [before, last], rows, .. }) in (1_i32..).zip(commits) {
        places.extend((before + 1..=last).map(|seq| (number, seq)));
        all.0.extend(rows.0);
        all.1.extend(rows.1);
        all.2.extend(rows.2);
        all.3.extend(rows.3);
    }
    let heads = sqlx::query_scalar(TOGETHER)
        .bind(heads.0)
        .bind(heads.1)
        .bind(heads.2)
        .bind(heads.3)
        .bind(heads.4)
        .bind(heads.5)
        .bind(heads.6);
    let events = heads.bind(LEASE).bind(all.0).bind(all.1).bind(all.2).bind(all.3);
    events.bind(places.0).bind(places.1).fetch_all(connection).await
}
