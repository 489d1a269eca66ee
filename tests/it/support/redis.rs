//! A real Redis for one test, which may flush, freeze or kill it without another test noticing.

use std::collections::HashMap;
use std::env;
use std::path::PathBuf;

use nix::sys::signal::Signal;
use redis::{Cmd, FromRedisValue};

use super::process::{Process, free_port, tethered};

pub(super) fn program() -> PathBuf {
    env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .flat_map(|folder| [folder.join("redis-server"), folder.join("valkey-server")])
        .find(|program| program.is_file())
        .expect("the tests need Redis or Valkey: run scripts/test")
}

pub struct Redis {
    pub url: String,
    process: Process,
}

impl Redis {
    pub async fn start() -> Self {
        let mut complaint = String::new();
        for _ in 0..3 {
            let port = free_port().to_string();
            let mut command = tethered(program());
            command.args(["--bind", "127.0.0.1", "--port", &port, "--save", "", "--dir", env!("CARGO_TARGET_TMPDIR")]);
            let process = Process::spawn(&mut command);
            if process.announces(&process.stdout, "Ready to accept connections").await.is_some() {
                return Self { url: format!("redis://127.0.0.1:{port}"), process };
            }
            complaint = process.stdout.text();
        }
        panic!("Redis did not start:\n{complaint}");
    }

    pub async fn query<T: FromRedisValue>(&self, command: &Cmd) -> T {
        let client = redis::Client::open(self.url.as_str()).unwrap();
        command.query_async(&mut client.get_multiplexed_async_connection().await.unwrap()).await.unwrap()
    }

    pub async fn hash(&self, key: &str) -> HashMap<String, String> {
        self.query(redis::cmd("HGETALL").arg(key)).await
    }

    /// Its connections stay open, and nothing is answered until [`Redis::thaw`].
    pub fn freeze(&self) {
        self.process.signal(Signal::SIGSTOP);
    }

    pub fn thaw(&self) {
        self.process.signal(Signal::SIGCONT);
    }

    pub async fn kill(&self) {
        self.process.signal(Signal::SIGKILL);
        self.process.exits().await;
    }
}
