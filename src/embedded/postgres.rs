//! The private Postgres. Its cluster is created atomically, and it commits as durably as any other Postgres. It needs
//! no password, because its only socket is inside the cluster's folder, which has mode 0700.

use std::fs::{self, DirBuilder, File};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::{DirBuilderExt, chown};
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use nix::sys::signal::Signal;
use nix::unistd::{User, dup, geteuid};
use sqlx::postgres::PgConnectOptions;
use sqlx::{Connection, PgConnection};
use tokio::process::Command;

use super::folder::{Folder, if_found};
use super::programs;
use super::server::Server;

pub(super) const DATABASE: &str = "doorbuster";
const CLUSTER: &str = "postgres";
const SOCKET: &str = ".s.PGSQL.5432";
/// The SQLSTATE of a server that is still starting up.
const CANNOT_CONNECT_NOW: &str = "57P03";

/// These settings are passed on the command line, so they override the cluster's configuration files.
const SETTINGS: &[&str] = &[
    "listen_addresses=",
    "port=5432",
    "fsync=on",
    "synchronous_commit=on",
    "full_page_writes=on",
    "max_connections=200",
    // A rush is a burst of inserts. Large buffers and a large WAL keep it from forcing a checkpoint.
    "shared_buffers=256MB",
    "wal_buffers=16MB",
    "max_wal_size=2GB",
];

impl Folder {
    pub fn database_url(&self) -> String {
        self.url_of(DATABASE)
    }

    pub fn has_database(&self) -> bool {
        self.path().join(CLUSTER).exists()
    }

    pub(super) fn url_of(&self, database: &str) -> String {
        let host = self.short_path().join(CLUSTER);
        format!("postgres:///{database}?host={}&port=5432&user=doorbuster&sslmode=disable", host.display())
    }

    /// Returns the folder of the Postgres programs whose version matches this folder's cluster.
    pub(super) fn postgres_bin(&self, chosen: Option<&Path>) -> Result<PathBuf> {
        let version = fs::read_to_string(self.path().join(CLUSTER).join("PG_VERSION"));
        programs::postgres(chosen, version.ok().and_then(|text| text.trim().parse().ok()))
    }
}

pub struct Postgres {
    pub server: Server,
    folder: Folder,
    bin: PathBuf,
    /// The user that runs the server when the node runs as root, because Postgres refuses to run as root.
    non_root_user: Option<User>,
}

/// The path through which Postgres opens a cluster, and the open descriptor that the path may refer to.
struct ClusterPath {
    path: PathBuf,
    _inherited: Option<OwnedFd>,
}

impl Postgres {
    pub fn find(folder: &Folder, bin: Option<&Path>) -> Result<Self> {
        let cluster = folder.short_path().join(CLUSTER);
        Ok(Self {
            // To Postgres, SIGINT means a fast shutdown: end the sessions, write a checkpoint, exit.
            server: Server::new("postgres", folder, cluster.join(SOCKET), Signal::SIGINT),
            folder: folder.clone(),
            bin: folder.postgres_bin(bin)?,
            non_root_user: geteuid().is_root().then(non_root_user).transpose()?,
        })
    }

    pub async fn start(&mut self) -> Result<()> {
        let cluster = self.folder.short_path().join(CLUSTER);
        if !cluster.try_exists()? {
            self.create_cluster(&cluster).await?;
        }
        let server_lock = self.server.acquire_lock().await?;
        forget_dead_server(&cluster, &server_lock.last_pid)?;

        let cluster_path = self.cluster_path(&cluster)?;
        let mut command = self.command("postgres");
        command.arg("-D").arg(&cluster_path.path).arg("-k").arg(&cluster_path.path);
        command.args(SETTINGS.iter().flat_map(|setting| ["-c", setting]));
        self.server.spawn(command, server_lock)?;
        drop(cluster_path);

        let connection = self.first_connection().await?;
        create_database(connection).await.context("cannot create the database in the private Postgres")
    }

    /// Builds the cluster under another name, so that an interrupted attempt is never taken for the real one.
    async fn create_cluster(&mut self, cluster: &Path) -> Result<()> {
        tracing::info!("creating a database in {}", self.folder.path().display());
        let server_lock = self.server.acquire_lock().await?;
        let draft = cluster.with_extension("new");
        if_found(fs::remove_dir_all(&draft)).with_context(|| format!("cannot remove {}", draft.display()))?;
        DirBuilder::new().mode(0o700).create(&draft)?;
        if let Some(user) = &self.non_root_user {
            chown(&draft, Some(user.uid.as_raw()), Some(user.gid.as_raw()))
                .with_context(|| format!("cannot give {} to the user {}", draft.display(), user.name))?;
        }

        let cluster_path = self.cluster_path(&draft)?;
        let mut command = self.command("initdb");
        command.args(["--username=doorbuster", "--encoding=UTF8", "--locale=C"]);
        command.args(["--auth-local=trust", "--auth-host=reject", "-D"]).arg(&cluster_path.path);
        self.server.spawn(command, server_lock)?;
        if !self.server.exited().await.is_some_and(|status| status.success()) {
            return Err(self.server.failure("could not be set up"));
        }
        fs::rename(&draft, cluster)?;
        Ok(self.folder.sync()?)
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(self.bin.join(program));
        if let Some(user) = &self.non_root_user {
            command.uid(user.uid.as_raw()).gid(user.gid.as_raw());
        }
        command
    }

    /// The non-root user may have no access to the folders above the cluster, such as `/root`. Instead of loosening
    /// their permissions, this passes the cluster's folder already open: on Linux, a path can start from an inherited
    /// descriptor.
    fn cluster_path(&self, cluster: &Path) -> Result<ClusterPath> {
        if self.non_root_user.is_none() {
            return Ok(ClusterPath { path: cluster.to_owned(), _inherited: None });
        }
        // Unlike the original, a duplicate stays open across `exec`.
        let inherited = dup(File::open(cluster)?)?;
        Ok(ClusterPath { path: format!("/proc/self/fd/{}", inherited.as_raw_fd()).into(), _inherited: Some(inherited) })
    }

    async fn first_connection(&mut self) -> Result<PgConnection> {
        let options = self.folder.database_url().parse::<PgConnectOptions>()?.database("postgres");
        let since = Instant::now();
        loop {
            match PgConnection::connect_with(&options).await {
                Ok(connection) => return Ok(connection),
                Err(sqlx::Error::Io(_)) => {}
                Err(sqlx::Error::Database(error)) if error.code().as_deref() == Some(CANNOT_CONNECT_NOW) => {}
                Err(error) => return Err(error).context("cannot connect to the private Postgres"),
            }
            self.server.still_starting(since).await?;
        }
    }
}

fn non_root_user() -> Result<User> {
    ensure!(Path::new("/proc/self/fd").is_dir(), "Postgres can't be started by root here: run as an ordinary user");
    ["postgres", "nobody"].into_iter().find_map(|name| User::from_name(name).ok().flatten()).context(
        "Postgres refuses root, and there is no user `postgres` or `nobody` to run it: run as an ordinary user",
    )
}

/// Removes the lock files of our own dead server. Postgres will not start while the pid in them exists, even if it is a
/// zombie or, after a reboot, an unrelated process. Files that name any other pid are left for Postgres to check.
fn forget_dead_server(cluster: &Path, dead_pid: &str) -> Result<()> {
    for file in [cluster.join("postmaster.pid"), cluster.join(format!("{SOCKET}.lock"))] {
        if fs::read_to_string(&file).is_ok_and(|text| text.lines().next() == Some(dead_pid)) {
            fs::remove_file(file)?;
        }
    }
    Ok(())
}

async fn create_database(mut connection: PgConnection) -> sqlx::Result<()> {
    let find = sqlx::query("SELECT FROM pg_database WHERE datname = 'doorbuster'");
    if find.fetch_optional(&mut connection).await?.is_none() {
        sqlx::raw_sql("CREATE DATABASE doorbuster").execute(&mut connection).await?;
    }
    connection.close().await
}
