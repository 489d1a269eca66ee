//! Runs one server as a child process. The terminal's Ctrl-C does not reach it, so the node can finish its work first.
//! It stops whenever the node exits, even if the node is killed. A pid read from a file is never signalled.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use tokio::net::UnixStream;
use tokio::process::{Child, Command};
use tokio::time::{sleep, timeout};

use super::folder::{Folder, open_private, try_lock};

const POLL: Duration = Duration::from_millis(20);
const STOP_TIMEOUT: Duration = Duration::from_secs(60);
/// Long enough for Postgres to replay its write-ahead log after a crash.
const START_TIMEOUT: Duration = Duration::from_secs(600);

pub struct Server {
    name: &'static str,
    socket: PathBuf,
    lock: PathBuf,
    log: PathBuf,
    stop_signal: Signal,
    running: Option<Running>,
}

struct Running {
    process: Child,
    /// A shell that signals the server when its standard input closes, which happens on drop or if the node dies.
    watchdog: Child,
}

/// A lock which proves that no process of an earlier run is left. The next server gets the lock file as its standard
/// input, and so holds the lock until the last of its own children has exited.
pub struct ServerLock {
    lock: File,
    /// The pid of the last process that held the lock, which is now dead.
    pub last_pid: String,
}

impl Server {
    pub fn new(name: &'static str, folder: &Folder, socket: PathBuf, stop_signal: Signal) -> Self {
        let file = |extension| folder.path().join(name).with_extension(extension);
        Self { name, socket, lock: file("lock"), log: file("log"), stop_signal, running: None }
    }

    /// Waits for the processes of an earlier run to exit. It also signals them, in case their watchdog was killed.
    pub async fn acquire_lock(&mut self) -> Result<ServerLock> {
        self.stop().await;
        let lock = open_private(&self.lock).with_context(|| format!("cannot open {}", self.lock.display()))?;
        let deadline = Instant::now() + STOP_TIMEOUT;
        while !try_lock(&lock)? {
            let name = self.name;
            let path = self.lock.display();
            ensure!(Instant::now() < deadline, "an earlier {name} won't exit: end the processes that have {path} open");
            if let Some(orphan) = self.listener().await {
                let _ = kill(orphan, self.stop_signal);
            }
            sleep(POLL).await;
        }
        Ok(ServerLock { last_pid: std::io::read_to_string(&lock)?, lock })
    }

    /// Asks the kernel which process is listening on the server's socket.
    pub async fn listener(&self) -> Option<Pid> {
        let pid = UnixStream::connect(&self.socket).await.ok()?.peer_cred().ok()?.pid()?;
        // A process in another pid namespace is reported as 0, which `kill` would take for our own group.
        (pid > 0).then(|| Pid::from_raw(pid))
    }

    pub fn spawn(&mut self, mut command: Command, ServerLock { mut lock, .. }: ServerLock) -> Result<()> {
        let log = open_private(&self.log).with_context(|| format!("cannot open {}", self.log.display()))?;
        remove_node_variables(&mut command);
        command.env("LC_ALL", "C").current_dir("/").process_group(0);
        command.stdin(lock.try_clone()?).stdout(log.try_clone()?).stderr(log);
        let process =
            command.spawn().with_context(|| format!("cannot run {}", command.as_std().get_program().display()))?;
        let pid = pid_of(&process).context("a new process has no id")?;

        // The watchdog joins the server's process group and signals only that, so it cannot hit another process.
        let watchdog = Command::new("/bin/sh")
            .args(["-c", &format!("read -r _; kill -{} 0", self.stop_signal as i32)])
            .env_clear()
            .process_group(pid.as_raw())
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .inspect_err(|_| _ = killpg(pid, self.stop_signal))
            .context("cannot run /bin/sh")?;
        self.running = Some(Running { process, watchdog });
        lock.set_len(0)?;
        Ok(write!(lock, "{pid}")?)
    }

    /// Pauses between two checks of whether the server is ready. Fails if it never will be.
    pub async fn still_starting(&mut self, since: Instant) -> Result<()> {
        if timeout(POLL, self.exited()).await.is_ok() || since.elapsed() > START_TIMEOUT {
            return Err(self.failure("did not start"));
        }
        Ok(())
    }

    /// An error that quotes the end of the server's log, where the cause will be.
    pub fn failure(&self, what: &str) -> anyhow::Error {
        let log = fs::read(&self.log).unwrap_or_default();
        let log = String::from_utf8_lossy(&log);
        let lines: Vec<&str> = log.lines().collect();
        let tail = lines[lines.len().saturating_sub(5)..].join("\n  ");
        anyhow!("the private {} {what}; {} ends with:\n  {tail}", self.name, self.log.display())
    }

    pub async fn exited(&mut self) -> Option<ExitStatus> {
        let status = self.running.as_mut()?.process.wait().await.ok();
        // Waiting closes the watchdog's standard input, so it signals any process that is left in the group.
        let _ = self.running.as_mut()?.watchdog.wait().await;
        self.running = None;
        status
    }

    pub async fn died(&mut self) {
        if let Some(status) = self.exited().await {
            tracing::error!("the private {} died ({status}); starting it again", self.name);
        }
    }

    pub async fn stop(&mut self) {
        // A child's pid cannot be reused until the child has been waited for, and then `pid_of` returns `None`.
        let Some(pid) = self.running.as_ref().and_then(|running| pid_of(&running.process)) else { return };
        for signal in [self.stop_signal, Signal::SIGKILL] {
            let _ = killpg(pid, signal);
            if timeout(STOP_TIMEOUT, self.exited()).await.is_ok() {
                return;
            }
            tracing::warn!("the private {} did not stop on {signal}", self.name);
        }
    }
}

/// Removes the node's variables from a child's environment. `DOORBUSTER_*` may hold secrets, and variables such as
/// `PGDATA` or `PGPORT` are meant for another server.
pub fn remove_node_variables(command: &mut Command) {
    for (name, _) in std::env::vars_os() {
        if name.to_str().is_some_and(|name| name.starts_with("DOORBUSTER_") || name.starts_with("PG")) {
            command.env_remove(name);
        }
    }
}

fn pid_of(child: &Child) -> Option<Pid> {
    child.id().map(|id| Pid::from_raw(id.cast_signed()))
}
