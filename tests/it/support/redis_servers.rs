//! Real Redis servers with passwords, to be arranged as replicas, Sentinels or a cluster.
//! With certificates, nodes and other servers reach one over TLS, and the test still over a plain port.

use std::fs;

use nix::sys::signal::Signal;
use redis::{FromRedisValue, RedisResult};
use tempfile::TempDir;

use super::certificates::Certificates;
use super::node::secret;
use super::process::{Process, free_port, tethered};
use super::wait::until;

const SLOTS: usize = 16_384;

pub struct RedisServer {
    /// For nodes and other servers.
    pub port: u16,
    pub password: String,
    plain_port: u16,
    bus_port: u16,
    process: Process,
    _folder: TempDir,
}

impl RedisServer {
    pub async fn start(tls: Option<&Certificates>) -> Self {
        Self::launch(&secret(), tls, "repl-diskless-sync-delay 0", &[]).await
    }

    pub async fn replica(&self, tls: Option<&Certificates>) -> Self {
        let settings = format!("replicaof 127.0.0.1 {}\nmasterauth {}", self.port, self.password);
        let replica = Self::launch(&self.password, tls, &settings, &[]).await;
        until("the replica has its copy", async || replica.says("INFO", "master_link_status:up").await).await;
        replica
    }

    /// Watches this master as `sale`, and has a password of its own. It fails over only when it is told to.
    pub async fn sentinel(&self, tls: Option<&Certificates>) -> Self {
        let Self { port, password, .. } = self;
        let settings = format!(
            "sentinel monitor sale 127.0.0.1 {port} 2\nsentinel auth-pass sale {password}\nsentinel announce-ip 127.0.0.1"
        );
        Self::launch(&secret(), tls, &settings, &["--sentinel"]).await
    }

    /// Three masters, each with a third of the slots, in order.
    pub async fn cluster(tls: Option<&Certificates>) -> Vec<Self> {
        let (password, mut masters) = (secret(), Vec::<Self>::new());
        for third in 0..3 {
            let master = Self::launch(&password, tls, "cluster-enabled yes\ncluster-port BUS_PORT", &[]).await;
            let (first, last) = (third * SLOTS / 3, (third + 1) * SLOTS / 3 - 1);
            master.order(&format!("CLUSTER ADDSLOTSRANGE {first} {last}")).await;
            for other in &masters {
                master.order(&format!("CLUSTER MEET 127.0.0.1 {} {}", other.port, other.bus_port)).await;
            }
            masters.push(master);
        }
        for master in &masters {
            until("the cluster has formed", async || master.says("CLUSTER INFO", "cluster_state:ok").await).await;
        }
        masters
    }

    async fn launch(password: &str, tls: Option<&Certificates>, settings: &str, flags: &[&str]) -> Self {
        let mut complaint = String::new();
        for _ in 0..3 {
            let (folder, plain_port, bus_port) = (TempDir::new().unwrap(), free_port(), free_port());
            let port = tls.map_or(plain_port, |_| free_port());
            let settings = settings.replace("BUS_PORT", &bus_port.to_string());
            let mut config = format!("bind 127.0.0.1\nport {plain_port}\nrequirepass {password}\n{settings}\n");
            if let Some(certificates) = tls {
                let [ca, cert, key] = ["ca.pem", "cert.pem", "key.pem"].map(|file| certificates.path(file));
                config += &format!("tls-port {port}\ntls-replication yes\ntls-cluster yes\n");
                config += &format!("tls-ca-cert-file {ca:?}\ntls-cert-file {cert:?}\ntls-key-file {key:?}\n");
            }
            fs::write(folder.path().join("redis.conf"), config).unwrap();
            let mut command = tethered(super::redis::program());
            let process = Process::spawn(command.arg("./redis.conf").args(flags).current_dir(&folder));
            let ready = if flags.is_empty() { "Ready to accept connections" } else { "+monitor" };
            if process.announces(&process.stdout, ready).await.is_some() {
                return Self { port, password: password.into(), plain_port, bus_port, process, _folder: folder };
            }
            complaint = process.stdout.text() + &process.stderr.text();
        }
        panic!("Redis did not start:\n{complaint}");
    }

    /// Sends the words of `command`.
    pub async fn ask<T: FromRedisValue>(&self, command: &str) -> RedisResult<T> {
        let client = redis::Client::open(format!("redis://:{}@127.0.0.1:{}", self.password, self.plain_port))?;
        let patient = redis::AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        let mut connection = client.get_multiplexed_async_connection_with_config(&patient).await?;
        redis::Cmd::new().arg(command.split(' ').collect::<Vec<_>>()).query_async(&mut connection).await
    }

    pub async fn order(&self, command: &str) {
        self.ask::<()>(command).await.unwrap();
    }

    /// False also if the connection is closed, as Sentinel does to every client of a replica that it promotes.
    pub async fn says(&self, command: &str, text: &str) -> bool {
        self.ask::<String>(command).await.is_ok_and(|answer| answer.contains(text))
    }

    pub fn signal(&self, signal: Signal) {
        self.process.signal(signal);
    }
}
