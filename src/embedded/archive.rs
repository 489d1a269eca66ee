//! Backs up and restores the private database as `pg_dump` archives. A backup or restore works under a temporary name
//! and ends with a rename, so what it replaces is untouched until the new copy is complete.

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

/// Drops a restore's temporary databases, which a killed restore may also have left. Neither is ever the only copy of
/// any data.
const DROP_LEFTOVERS: [&str; 2] = [
    "DROP DATABASE IF EXISTS doorbuster_restoring WITH (FORCE)",
    "DROP DATABASE IF EXISTS doorbuster_replaced WITH (FORCE)",
];

/// Statements sent together are one transaction, so both names change or neither does.
const SWAP: &str = "ALTER DATABASE doorbuster RENAME TO doorbuster_replaced;
                    ALTER DATABASE doorbuster_restoring RENAME TO doorbuster";

/// Marks the database as restored, so that its sales halt and its webhooks are suspended. It also forgets the nodes
/// that were running at the backup, and gathers the planner's statistics, which an archive lacks.
const MARK_RESTORED: &str = "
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
        // PATH may have a link to the server only. The client programs of the same version are beside the link's
        // target.
        let mut bin = folder.postgres_bin(postgres_bin)?.join("postgres").canonicalize()?;
        bin.pop();
        Ok(Self { folder: folder.clone(), bin })
    }

    /// Counts the folder's activities, including purged ones. Returns `None` if no node has set up the database.
    pub async fn activities(&self) -> Result<Option<i64>> {
        self.activities_in(DATABASE).await
    }

    /// Writes one snapshot of the database to `file`, and returns its size in bytes.
    pub async fn save(&self, file: &Path) -> Result<u64> {
        let unwritable = || format!("cannot write {}", file.display());
        // The final rename would replace a symbolic link instead of its target, and would destroy a device file.
        let target = file.canonicalize().or_else(|_| std::path::absolute(file)).with_context(unwritable)?;
        let existing = if_found(fs::metadata(&target)).with_context(unwritable)?;
        ensure!(existing.is_none_or(|found| found.is_file()), "{} is not a regular file", file.display());
        let parent = target.parent().with_context(unwritable)?;

        // The temporary file has mode 0600, and is removed if it is dropped.
        let draft = tempfile::Builder::new().prefix(".doorbuster-backup-").tempfile_in(parent);
        let draft = draft.with_context(unwritable)?;
        let mut dump = self.client("pg_dump", DATABASE);
        dump.arg("--format=custom").stdin(Stdio::null()).stdout(draft.as_file().try_clone()?);
        finish(dump, &format!("cannot back up to {}", file.display())).await?;
        draft.as_file().sync_all().with_context(unwritable)?;
        let saved = draft.persist(&target).with_context(unwritable)?;
        File::open(parent).and_then(|parent| parent.sync_all()).with_context(unwritable)?;
        Ok(saved.metadata()?.len())
    }

    /// Replaces the database with the archive's, and returns how many activities that has. `validate` gets the URL of
    /// the restored copy, and can reject it. `interrupted` has no effect once the databases are swapped.
    pub async fn restore(
        &self,
        archive: File,
        validate: impl AsyncFnOnce(&str) -> Result<()>,
        interrupted: CancellationToken,
    ) -> Result<i64> {
        let mut server = self.connect("postgres").await?;
        drop_leftovers(&mut server).await?;
        let restored = async {
            sqlx::raw_sql("CREATE DATABASE doorbuster_restoring TEMPLATE template0").execute(&mut server).await?;
            let activities = interrupted.run_until_cancelled(self.load(archive)).await.context("interrupted")??;
            validate(&self.folder.url_of(SCRATCH)).await?;
            let mut scratch = self.connect(SCRATCH).await?;
            sqlx::raw_sql(MARK_RESTORED).execute(&mut scratch).await?;
            scratch.close().await?;
            ensure!(!interrupted.is_cancelled(), "interrupted");
            sqlx::raw_sql(SWAP).execute(&mut server).await?;
            Ok(activities)
        }
        .await;
        if let Err(error) = drop_leftovers(&mut server).await {
            tracing::warn!("cannot drop a temporary database, which stays until the next restore: {error}");
        }
        restored
    }

    async fn load(&self, archive: File) -> Result<i64> {
        let mut load = self.client("pg_restore", SCRATCH);
        // An archive holds no roles, so an owner or a grant could name a role that this cluster lacks.
        load.args(["--single-transaction", "--no-owner", "--no-privileges"]).stdin(archive).stdout(Stdio::null());
        finish(load, "it is not a backup, is cut off or damaged, or Postgres could not take it").await?;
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

    /// Builds the command for a Postgres client program. Unlike the server, it runs as the current user, even root.
    fn client(&self, program: &str, database: &str) -> Command {
        let mut command = Command::new(self.bin.join(program));
        super::server::remove_node_variables(&mut command);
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

/// Runs a program to its end. If it exits with a failure, the error is `failure` and what the program printed.
async fn finish(mut command: Command, failure: &str) -> Result<()> {
    let child = command.spawn().with_context(|| format!("cannot run {}", command.as_std().get_program().display()))?;
    let ended = child.wait_with_output().await?;
    ensure!(ended.status.success(), "{failure}: {} ({})", String::from_utf8_lossy(&ended.stderr).trim(), ended.status);
    Ok(())
}
