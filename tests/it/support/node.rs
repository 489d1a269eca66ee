//! The real `doorbuster` binary as a child process, and the callers that it knows.
//! Its keys are random, so that a stray request can never land on another test's node.

use std::process::{ExitStatus, Output};
use std::sync::Arc;

use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use base64::prelude::{BASE64_STANDARD, Engine};
use jsonwebtoken::{EncodingKey, Header};
use nix::sys::signal::Signal;
use parking_lot::Mutex;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::call::Caller;
use super::process::{Process, tethered};
use super::proxy::Proxy;
use super::wait::PATIENCE;

const BINARY: &str = env!("CARGO_BIN_EXE_doorbuster");
/// Less than the node allows, so that no request is sent on a connection that it is closing.
const IDLE: std::time::Duration = std::time::Duration::from_secs(5);

pub fn secret() -> String {
    hex::encode(rand::random::<[u8; 20]>())
}

#[derive(Clone)]
pub struct Keys {
    pub admin: String,
    pub shop: String,
    pub auditor: String,
    pub buyer_secret: String,
    /// Empty for a node that signs nothing.
    pub signing: String,
}

impl Keys {
    pub fn random() -> Self {
        Self { admin: secret(), shop: secret(), auditor: secret(), buyer_secret: secret(), signing: signing_key() }
    }
}

/// A new key in the text form of Go's `sumdb/note`, made with none of the node's code.
pub fn signing_key() -> String {
    let seed: [u8; 32] = rand::random();
    let pair = Ed25519KeyPair::from_seed_unchecked(&seed).unwrap();
    let id = Sha256::digest([b"shop.example\n\x01", pair.public_key().as_ref()].concat());
    format!("PRIVATE+KEY+shop.example+{}+{}", hex::encode(&id[..4]), BASE64_STANDARD.encode([&[1], &seed[..]].concat()))
}

pub struct Node {
    pub keys: Keys,
    variables: Vec<(&'static str, String)>,
    /// For the next start.
    pub more_variables: Mutex<Vec<(&'static str, String)>>,
    flags: Vec<String>,
    http: reqwest::Client,
    address: Mutex<String>,
    /// Every run so far; only the last can be alive.
    runs: Mutex<Vec<Arc<Process>>>,
}

impl Node {
    pub async fn serve(database_url: &str, redis_url: &str, keys: Keys, flags: &[&str]) -> Self {
        let node = Self {
            variables: vec![
                ("DOORBUSTER_DATABASE_URL", database_url.into()),
                ("DOORBUSTER_REDIS_URL", redis_url.into()),
                ("DOORBUSTER_ADMIN_KEY", keys.admin.clone()),
                ("DOORBUSTER_SHOP_KEY", keys.shop.clone()),
                ("DOORBUSTER_AUDITOR_KEY", keys.auditor.clone()),
                ("DOORBUSTER_BUYER_SECRET", keys.buyer_secret.clone()),
                ("DOORBUSTER_SIGNING_KEY", keys.signing.clone()),
            ],
            keys,
            more_variables: Mutex::default(),
            flags: flags.iter().map(ToString::to_string).collect(),
            http: super::http_client().pool_idle_timeout(IDLE).build().unwrap(),
            address: Mutex::default(),
            runs: Mutex::default(),
        };
        node.start().await;
        node
    }

    /// Starts a node that is down, on a new port, and waits until it listens.
    pub async fn start(&self) {
        let mut command = tethered(BINARY);
        command.args(["serve", "--listen", "127.0.0.1:0"]).args(&self.flags).env_clear().envs(self.variables.clone());
        let run = Arc::new(Process::spawn(command.envs(self.more_variables.lock().clone())));
        self.runs.lock().push(run.clone());
        let address = run.announces(&run.stdout, "listening on http://").await;
        *self.address.lock() = address.expect("the node listens before it exits");
    }

    /// `kill -9`.
    pub async fn kill(&self) {
        self.signal(Signal::SIGKILL);
        self.exits().await;
    }

    /// Asks for a graceful shutdown, and expects a clean exit.
    pub async fn terminate(&self) {
        self.signal(Signal::SIGTERM);
        let status = self.exits().await;
        assert!(status.success(), "the node ended with {status}");
    }

    pub async fn restart(&self) {
        self.terminate().await;
        self.start().await;
    }

    pub fn signal(&self, signal: Signal) {
        self.last_run().signal(signal);
    }

    pub async fn exits(&self) -> ExitStatus {
        self.last_run().exits().await
    }

    /// The latest run's resident memory in MB: `VmRSS` is what it has now, and `VmHWM` the most that it has had.
    pub fn memory_mb(&self, figure: &str) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.last_run().id())).unwrap();
        let line = status.lines().find(|line| line.starts_with(figure)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() / 1_000
    }

    fn last_run(&self) -> Arc<Process> {
        self.runs.lock().last().unwrap().clone()
    }

    /// `host:port` of the latest run.
    pub fn address(&self) -> String {
        self.address.lock().clone()
    }

    /// A way to the latest run that can be made to fail.
    pub async fn behind_a_proxy(&self) -> Proxy {
        Proxy::to(self.address().parse::<std::net::SocketAddr>().unwrap().port()).await
    }

    /// What every run has written to standard error.
    pub fn log(&self) -> String {
        self.runs.lock().iter().map(|run| run.stderr.text()).collect()
    }

    /// Runs `doorbuster ARGUMENTS` against this node, as its admin.
    pub async fn command(&self, arguments: &[&str]) -> Output {
        let mut command = tokio::process::Command::new(BINARY);
        command.args(arguments).env_clear().envs(self.variables.clone()).kill_on_drop(true);
        command.env("DOORBUSTER_URL", format!("http://{}", self.address())).env("DOORBUSTER_KEY", &self.keys.admin);
        tokio::time::timeout(3 * PATIENCE, command.output()).await.expect("the command ends").unwrap()
    }

    pub fn anyone(&self) -> Caller {
        Caller::new(self.http.clone(), format!("http://{}", self.address()))
    }

    pub fn admin(&self) -> Caller {
        self.anyone().bearing(&self.keys.admin)
    }

    pub fn shop(&self) -> Caller {
        self.anyone().bearing(&self.keys.shop)
    }

    pub fn auditor(&self) -> Caller {
        self.anyone().bearing(&self.keys.auditor)
    }

    pub fn buyer(&self, id: &str) -> Caller {
        self.claiming(&json!({"sub": id, "exp": chrono::Utc::now().timestamp() + 3600}))
    }

    /// A buyer whose token has exactly these claims, and a good signature.
    pub fn claiming(&self, claims: &Value) -> Caller {
        let key = EncodingKey::from_secret(self.keys.buyer_secret.as_bytes()).unwrap();
        self.anyone().bearing(&jsonwebtoken::encode(&Header::default(), claims, &key).unwrap())
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            eprintln!("The end of the node's log:\n{}", lines[lines.len().saturating_sub(40)..].join("\n"));
        }
    }
}
