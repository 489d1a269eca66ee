//! The private Redis. It stores nothing on disk, since all that it holds can be rebuilt from the log.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use nix::sys::signal::Signal;
use tokio::process::Command;

use super::folder::Folder;
use super::programs;
use super::server::Server;

impl Folder {
    pub fn redis_url(&self) -> String {
        format!("unix://{}", self.redis_socket().display())
    }

    fn redis_socket(&self) -> PathBuf {
        self.short_path().join("redis.sock")
    }
}

pub struct Redis {
    pub server: Server,
    program: PathBuf,
    folder: Folder,
}

impl Redis {
    pub fn find(folder: &Folder) -> Result<Self> {
        // Redis has nothing to save, so it is stopped with SIGKILL, which works even in the middle of a script.
        let server = Server::new("redis", folder, folder.redis_socket(), Signal::SIGKILL);
        Ok(Self { server, program: programs::redis()?, folder: folder.clone() })
    }

    pub async fn start(&mut self) -> Result<()> {
        let server_lock = self.server.acquire_lock().await?;
        let mut command = Command::new(&self.program);
        command.args(["--port", "0", "--save", "", "--appendonly", "no", "--unixsocketperm", "600"]);
        command.arg("--unixsocket").arg(self.folder.redis_socket()).arg("--dir").arg(self.folder.short_path());
        self.server.spawn(command, server_lock)?;

        let since = Instant::now();
        while self.server.listener().await.is_none() {
            self.server.still_starting(since).await?;
        }
        Ok(())
    }
}
