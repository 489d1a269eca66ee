//! A Postgres server for one test alone, which may change its settings, give it TLS, or attach a standby.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::unistd::{User, geteuid};
use sqlx::{AssertSqlSafe, Connection, PgConnection};

use super::certificates::Certificates;
use super::node::secret;
use super::postgres::bin_folder;
use super::process::{Process, free_port};
use super::wait::until;

/// Makes a primary, or a standby of the one at `$PRIMARY`, and runs it until standard input closes. The certificate
/// comes in the environment, because the server's user must own the key's file.
const RUN_SERVER: &str = r#"
    bin=$1 port=$2 folder=$(mktemp -d /tmp/doorbuster-test.XXXXXX) || exit
    trap '' PIPE
    trap 'rm -rf "$folder"' EXIT
    umask 077
    cd "$folder" || exit
    echo "$PGPASSWORD" >password
    if [ "$PRIMARY" ]; then
        "$bin/pg_basebackup" -D data -h 127.0.0.1 -p "$PRIMARY" -U root -R --checkpoint=fast --no-sync
    else
        "$bin/initdb" -D data -U root -E UTF8 --locale=C --no-sync --auth=password --pwfile=password
    fi >/dev/null || exit
    if [ "$KEY" ]; then
        echo "$CERT" >data/server.crt
        echo "$KEY" >data/server.key
        echo 'ssl = on' >>data/postgresql.conf
        echo 'hostssl all all all password' >data/pg_hba.conf
    fi
    exec 3<&0
    "$bin/postgres" -D data -h localhost -p "$port" -k '' &
    server=$!
    (read -r _ <&3; kill -s QUIT "$server") &
    watcher=$!
    wait "$server"
    kill "$watcher" 2>/dev/null
"#;

pub struct PostgresServer {
    port: u16,
    password: String,
    _process: Process,
}

impl PostgresServer {
    /// With certificates, it takes no connection without TLS.
    pub async fn start(tls: Option<&Certificates>) -> Self {
        let read = |tls: &Certificates, file| fs::read_to_string(tls.path(file)).unwrap();
        let variables = tls.map(|tls| vec![("CERT", read(tls, "cert.pem")), ("KEY", read(tls, "key.pem"))]);
        Self::with_variables(&variables.unwrap_or_default()).await
    }

    pub async fn with_variables(variables: &[(&str, String)]) -> Self {
        let server = Self::launch(secret(), variables).await;
        server.execute(&format!("CREATE ROLE shop LOGIN PASSWORD '{}'", server.password)).await;
        server.execute("CREATE DATABASE shop OWNER shop").await;
        server
    }

    pub async fn standby(&self) -> Self {
        let standby = Self::launch(self.password.clone(), &[("PRIMARY", self.port.to_string())]).await;
        self.until_true("SELECT count(*) = 1 FROM pg_stat_replication WHERE state = 'streaming'").await;
        standby
    }

    pub async fn promote(&self) {
        self.until_true("SELECT pg_promote()").await;
    }

    async fn launch(password: String, variables: &[(&str, String)]) -> Self {
        let mut complaint = String::new();
        for _ in 0..3 {
            let port = free_port();
            let mut command = Command::new("/bin/sh");
            command.args(["-c", RUN_SERVER, "sh"]).arg(bin_folder()).arg(port.to_string()).current_dir("/");
            command.env_clear().envs([("PATH", "/usr/bin:/bin"), ("LC_ALL", "C"), ("PGPASSWORD", &password)]);
            if geteuid().is_root() {
                let user = User::from_name("nobody").unwrap().expect("a user `nobody`: Postgres won't run as root");
                command.uid(user.uid.as_raw()).gid(user.gid.as_raw());
            }
            let process = Process::spawn(command.envs(variables.iter().cloned()));
            if process.announces(&process.stderr, "ready to accept").await.is_some() {
                return Self { port, password, _process: process };
            }
            complaint = process.stderr.text();
        }
        panic!("Postgres did not start:\n{complaint}");
    }

    /// For a role that owns its database and has no other right.
    pub fn url(&self) -> String {
        format!("postgres://shop:{}@127.0.0.1:{}/shop", self.password, self.port)
    }

    pub async fn set(&self, setting: &str, value: &str) {
        self.execute(&format!("ALTER SYSTEM SET {setting} = '{value}'")).await;
        self.execute("SELECT pg_reload_conf()").await;
        self.until_true(&format!("SELECT current_setting('{setting}') = '{value}'")).await;
    }

    /// As the superuser, like [`PostgresServer::number`].
    pub async fn run(&self, sql: &str) {
        self.execute(sql).await;
    }

    pub async fn number(&self, sql: &str) -> i64 {
        sqlx::query_scalar(AssertSqlSafe(sql)).fetch_one(&mut self.connect().await).await.unwrap()
    }

    pub async fn until_true(&self, sql: &str) {
        let ask = async || sqlx::query_scalar(AssertSqlSafe(sql)).fetch_one(&mut self.connect().await).await.unwrap();
        until(sql, ask).await;
    }

    async fn execute(&self, sql: &str) {
        sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut self.connect().await).await.unwrap();
    }

    async fn connect(&self) -> PgConnection {
        let url = format!("postgres://root:{}@127.0.0.1:{}/postgres", self.password, self.port);
        PgConnection::connect(&url).await.unwrap()
    }
}
