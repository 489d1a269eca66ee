//! `doorbuster backup` and `doorbuster restore`: save and replace the private stack's database. If no node is running,
//! they start the private Postgres themselves, and always stop it again.

use std::fs::File;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;

use super::data_dir::DataDir;
use super::serve::on_signal;
use crate::api::Refused;
use crate::db::Database;
use crate::embedded::{Archiver, Folder, Stack};
use crate::tools::output::Output;

#[derive(clap::Args)]
pub struct Args {
    /// The backup file
    file: PathBuf,

    #[command(flatten)]
    data_dir: DataDir,

    /// The folder with the private stack's Postgres programs [default: PATH, then the usual places]
    #[arg(long, env = "DOORBUSTER_POSTGRES_BIN", value_name = "DIR")]
    postgres_bin: Option<PathBuf>,

    /// Read only so that the command can refuse. A user who has set another database's URL would otherwise think that
    /// the command had acted on that database.
    #[arg(long, env = "DOORBUSTER_DATABASE_URL", hide = true)]
    database_url: Option<String>,
}

#[derive(clap::Args)]
pub struct RestoreArgs {
    #[command(flatten)]
    args: Args,

    /// Replace the data folder's database even if it already has activities
    // This flag has no environment variable, because one left set in a shell would approve every later restore.
    #[arg(long)]
    force: bool,
}

pub async fn backup(args: Args, output: Output) -> Result<()> {
    let folder = args.folder()?;
    let empty = || format!("{} has no data: run `doorbuster serve` first, or give --data-dir", folder.path().display());
    ensure!(folder.has_database(), empty());
    let save = async |archiver: Archiver| {
        archiver.activities().await?.with_context(empty)?;
        archiver.save(&args.file).await
    };
    let bytes = match folder.running_node()? {
        Some(_) => unless_interrupted(save(Archiver::find(&folder, args.postgres_bin.as_deref())?)).await?,
        None => args.with_postgres(&folder, async |archiver| unless_interrupted(save(archiver)).await).await?,
    };
    let file = args.file.display().to_string();
    output.print(&json!({"file": file, "bytes": bytes}), format_args!("saved {file} ({bytes} bytes)"))
}

pub async fn restore(RestoreArgs { args, force }: RestoreArgs, output: Output) -> Result<()> {
    let folder = args.folder()?;
    let file = args.file.display().to_string();
    let shown = folder.path().display();
    if folder.running_node()?.is_some() {
        bail!(Refused(format!("a node is running in {shown}: stop it first, or restore into another --data-dir")));
    }
    let archive = File::open(&args.file).with_context(|| format!("cannot read {file}"))?;
    let replace = async |archiver: Archiver| {
        if !force && let Some(count @ 1..) = archiver.activities().await? {
            bail!(Refused(format!(
                "{shown} already has activities ({count}): give --force to replace them, or choose another --data-dir"
            )));
        }
        // Opening the database migrates an older backup's schema, and fails if a node could not start on it.
        let validate = async |url: &str| Database::open(url).await.map(drop).context("this release cannot use it");
        let interrupted = on_signal().context("cannot handle signals")?;
        archiver.restore(archive, validate, interrupted).await.with_context(|| format!("cannot restore {file}"))
    };
    let activities = args.with_postgres(&folder, replace).await?;
    let text = format_args!(
        "restored {file} into {shown} (activities: {activities})\n\
         Unfinished activities will be halted, and webhooks suspended, until an admin has checked for lost sales."
    );
    output.print(&json!({"file": file, "activities": activities}), text)
}

impl Args {
    fn folder(&self) -> Result<Folder> {
        let folder = self.data_dir.folder()?;
        ensure!(
            self.database_url.as_ref().is_none_or(|url| *url == folder.database_url()),
            "this command is for the private stack in {}, but DOORBUSTER_DATABASE_URL names another database: \
             unset it, or use pg_dump and pg_restore on that one",
            folder.path().display()
        );
        Ok(folder)
    }

    /// Locks the data folder so that no node can start in it, and runs its Postgres until `work` ends.
    async fn with_postgres<T>(&self, folder: &Folder, work: impl AsyncFnOnce(Archiver) -> Result<T>) -> Result<T> {
        let folder_lock = folder.occupy()?;
        let archiver = Archiver::find(folder_lock.folder(), self.postgres_bin.as_deref())?;
        let mut stack = Stack::find(&folder_lock, self.postgres_bin.as_deref(), false)?;
        let outcome = async {
            unless_interrupted(stack.start()).await?;
            work(archiver).await
        }
        .await;
        stack.stop().await;
        outcome
    }
}

/// Drops `work` on SIGINT or SIGTERM, which removes a backup's temporary file.
async fn unless_interrupted<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    on_signal().context("cannot handle signals")?.run_until_cancelled(work).await.context("interrupted")?
}
