//! Backups of the private database, as archives of `pg_dump`. Neither a backup nor a restore touches what it
//! replaces until its own copy is whole: each works under another name, and ends with a rename.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use sqlx::{Connection, PgConnection};
use tokio::process::Command;
use tokio_util::sync::CancellationToken;

use super::folder::{Folder, if_found};
use super::postgres::DATABASE;

const SCRATCH: &str = "doorbuster_restoring";

/// Either may also be left by a restore that was killed, and neither is ever the only copy of anything.
const DROP_LEFTOVERS: [&str; 2] = [
    "DROP DATABASE IF EXISTS doorbuster_restoring WITH (FORCE)",
    "DROP DATABASE IF EXISTS doorbuster_replaced WITH (FORCE)",
];

/// Statements sent together are one transaction, so both names change or neither does.
const SWAP: &str = "ALTER DATABASE doorbuster RENAME TO doorbuster_replaced;
                    ALTER DATABASE doorbuster_restoring RENAME TO doorbuster";

/// Marks the database as restored, so that its sales halt and its webhooks are suspended. The nodes that it knows are
/// not here, and an archive holds no statistics for the planner.
const SETTLE: &str = "
    UPDATE doorbuster.loads SET is_restored = true;
    UPDATE doorbuster.webhooks SET enabled_in = NULL;
    UPDATE doorbuster.streams SET owner = NULL, lease_until = '-infinity';
    DELETE FROM doorbuster.nodes;
    ANALYZE";

/// Saves and restores the database of a folder whose Postgres is running.
pub struct Archiver {
    folder: Folder,
    bin: PathBuf,
}

impl Archiver {
    pub fn find(folder: &Folder, postgres_bin: Option<&Path>) -> Result<Self> {
        // PATH may have links to the server alone. The clients of its version lie beside the real file.
        let mut bin = folder.postgres_bin(postgres_bin)?.join("postgres").canonicalize()?;
        bin.pop();
        Ok(Self { folder: folder.clone(), bin })
    }

    /// How many activities the folder has, purged ones too. `None` if no node has ever set its database up.
    pub async fn activities(&self) -> Result<Option<i64>> {
        self.activities_in(DATABASE).await
    }

    /// Writes one snapshot of the database to `file`, and returns its size in bytes.
    pub async fn save(&self, file: &Path) -> Result<u64> {
        let unwritable = || format!("cannot write {}", file.display());
        // The rename would replace a link, not what it points to, and would do away with a device.
        let target = file.canonicalize().or_else(|_| std::path::absolute(file)).with_context(unwritable)?;
        let existing = if_found(fs::metadata(&target)).with_context(unwritable)?;
        ensure!(existing.is_none_or(|found| found.is_file()), "{} is not a regular file", file.display());
        let parent = target.parent().with_context(unwritable)?;

        // It has mode 0600, and is removed if dropped.
        let draft = tempfile::Builder::new().prefix(".doorbuster-backup-").tempfile_in(parent);
        let draft = draft.with_context(unwritable)?;
        let mut dump = self.client("pg_dump", DATABASE);
        dump.arg("--format=custom").stdin(Stdio::null()).stdout(draft.as_file().try_clone()?);
        finish(dump).await?.with_context(|| format!("cannot back up to {}", file.display()))?;
        draft.as_file().sync_all().with_context(unwritable)?;
        let saved = draft.persist(&target).with_context(unwritable)?;
        File::open(parent).and_then(|parent| parent.sync_all()).with_context(unwritable)?;
        Ok(saved.metadata()?.len())
    }

    /// Replaces the database with the archive's, if `vet` accepts that at the URL it is given.
    /// Returns how many activities it has. `interrupted` is heeded only until the swap.
    pub async fn restore(
        &self,
        archive: File,
        vet: impl AsyncFnOnce(&str) -> Result<()>,
        interrupted: CancellationToken,
    ) -> Result<i64> {
        let mut server = self.connect("postgres").await?;
        drop_leftovers(&mut server).await?;
        let restored = async {
            sqlx::raw_sql("CREATE DATABASE doorbuster_restoring TEMPLATE template0").execute(&mut server).await?;
            let activities = interrupted.run_until_cancelled(self.load(archive)).await.context("interrupted")??;
            vet(&self.folder.url_of(SCRATCH)).await?;
            let mut scratch = self.connect(SCRATCH).await?;
            sqlx::raw_sql(SETTLE).execute(&mut scratch).await?;
            scratch.close().await?;
            ensure!(!interrupted.is_cancelled(), "interrupted");
            sqlx::raw_sql(SWAP).execute(&mut server).await?;
            Ok(activities)
        }
        .await;
        if let Err(error) = drop_leftovers(&mut server).await {
            tracing::warn!("a spare database takes up space until the next restore: {error}");
        }
        restored
    }

    async fn load(&self, archive: File) -> Result<i64> {
        let mut load = self.client("pg_restore", SCRATCH);
        // Roles belong to a cluster and are in no archive, so a grant could name one that is not here.
        load.args(["--single-transaction", "--no-owner", "--no-privileges"]).stdin(archive).stdout(Stdio::null());
        finish(load).await?.context("it is not a backup, is cut off or damaged, or Postgres could not take it")?;
        self.activities_in(SCRATCH).await?.context("it is a backup of some other database than Doorbuster's")
    }

    async fn activities_in(&self, database: &str) -> Result<Option<i64>> {
        let mut connection = self.connect(database).await?;
        let set_up = sqlx::query_scalar("SELECT to_regclass('doorbuster.streams') IS NOT NULL");
        let count = sqlx::query_scalar("SELECT count(*) FROM doorbuster.streams");
        let activities = match set_up.fetch_one(&mut connection).await? {
            true => Some(count.fetch_one(&mut connection).await?),
            false => None,
        };
        connection.close().await?;
        Ok(activities)
    }

    async fn connect(&self, database: &str) -> Result<PgConnection> {
        PgConnection::connect(&self.folder.url_of(database)).await.context("cannot connect to the private Postgres")
    }

    /// Unlike the server, a client runs as the user, root too.
    fn client(&self, program: &str, database: &str) -> Command {
        let mut command = Command::new(self.bin.join(program));
        super::server::withhold_settings(&mut command);
        command.args(["--no-password", "--dbname", &self.folder.url_of(database)]);
        command.stderr(Stdio::piped()).kill_on_drop(true);
        command
    }
}

async fn drop_leftovers(server: &mut PgConnection) -> sqlx::Result<()> {
    for statement in DROP_LEFTOVERS {
        sqlx::raw_sql(statement).execute(&mut *server).await?;
    }
    Ok(())
}

/// The outer error is a program that could not be run, and the inner one is its own complaint.
async fn finish(mut command: Command) -> Result<Result<()>> {
    let child = command.spawn().with_context(|| format!("cannot run {}", command.as_std().get_program().display()))?;
    let ended = child.wait_with_output().await?;
    Ok(match ended.status.success() {
        true => Ok(()),
        false => Err(anyhow::anyhow!("{} ({})", String::from_utf8_lossy(&ended.stderr).trim(), ended.status)),
    })
}
