//! A throwaway node: `doorbuster serve` as a child process, with a private stack in a temporary folder.
//! None of the user's settings reach it, so it can never touch a real database.

use std::process::Stdio;

use anyhow::{Context, Result, anyhow};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::embedded::{Folder, RunningNode};

/// A shell script that runs a program, and sends SIGTERM to its process group once standard input closes. This stops
/// the node even if the current process is killed.
const UNTIL_INPUT_CLOSES: &str = r#"exec 3<&0; { read -r _ <&3; kill -TERM 0; } >/dev/null 2>&1 & exec "$@""#;

pub struct TempNode {
    node: Child,
    folder: TempDir,
}

impl TempNode {
    /// `flags` are added to `doorbuster serve`.
    pub fn start(flags: &[&str]) -> Result<Self> {
        let folder = TempDir::with_prefix("doorbuster-stage-").context("cannot make a temporary folder")?;
        let settings_left_out =
            std::env::vars_os().filter(|(name, _)| !name.as_encoded_bytes().starts_with(b"DOORBUSTER_"));
        let node = Command::new("/bin/sh")
            .args(["-c", UNTIL_INPUT_CLOSES, "sh"])
            .arg(std::env::current_exe()?)
            .args(["serve", "--listen", "127.0.0.1:0", "--log", "warn", "--data-dir"])
            .arg(folder.path())
            .args(flags)
            .env_clear()
            .envs(settings_left_out)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .context("cannot start a node")?;
        Ok(Self { node, folder })
    }

    /// Waits until the node listens, and returns its URL and keys. A node that fails says why on standard error.
    pub async fn ready(&mut self) -> Result<RunningNode> {
        let mut lines = BufReader::new(self.node.stdout.as_mut().context("the node has no output")?).lines();
        while !lines.next_line().await?.context("the node did not start")?.starts_with("listening on") {}
        Folder::at(self.folder.path())?.running_node()?.context("the node has stopped")
    }

    /// Returns once the node, its servers and their data are gone.
    pub async fn remove(mut self) -> Result<()> {
        drop(self.node.stdin.take());
        self.node.wait().await?;
        self.folder.close().context("cannot remove the throwaway node's data")
    }
}

/// Catches the signals that ask a command to stop. After [`Stop::listen`] they no longer end the process, so the
/// command can clean up.
pub struct Stop([Signal; 3]);

impl Stop {
    pub fn listen() -> Result<Self> {
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?, signal(SignalKind::hangup())?]))
    }

    /// Waits for the next signal, and returns an error that names it.
    pub async fn asked(&mut self) -> anyhow::Error {
        let Self([interrupt, terminate, hangup]) = self;
        tokio::select! {
            _ = interrupt.recv() => anyhow!("interrupted"),
            _ = terminate.recv() => anyhow!("terminated"),
            _ = hangup.recv() => anyhow!("the terminal was closed"),
        }
    }

    pub async fn unless_asked<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            done = work => done,
            why = self.asked() => Err(why),
        }
    }
}
