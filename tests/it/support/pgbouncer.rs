//! PgBouncer in front of a Postgres server on loopback.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;

use nix::unistd::{User, geteuid};
use reqwest::Url;
use tempfile::TempDir;

use super::process::{Process, free_port, tethered};

pub struct PgBouncer {
    pub url: String,
    _process: Process,
    _folder: TempDir,
}

impl PgBouncer {
    /// `settings` are lines of its configuration file.
    pub async fn before(database_url: &str, settings: &str) -> Self {
        let mut url = Url::parse(database_url).unwrap();
        let server_port = url.port().unwrap();
        let folder = TempDir::new().unwrap();
        fs::set_permissions(&folder, Permissions::from_mode(0o755)).unwrap();
        fs::write(folder.path().join("users"), format!("{:?} {:?}\n", url.username(), url.password().unwrap()))
            .unwrap();
        let mut complaint = String::new();
        for _ in 0..3 {
            let port = free_port();
            let configuration = format!(
                "[databases]\n* = host=127.0.0.1 port={server_port}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
                listen_port = {port}\nunix_socket_dir =\nauth_type = plain\nauth_file = users\n{settings}\n"
            );
            fs::write(folder.path().join("pgbouncer.ini"), configuration).unwrap();
            let mut command = tethered("pgbouncer");
            command.arg("pgbouncer.ini").current_dir(&folder);
            command.env("PATH", format!("{}:/usr/sbin", std::env::var("PATH").unwrap()));
            if geteuid().is_root() {
                let user = User::from_name("nobody").unwrap().expect("a user `nobody`: PgBouncer won't run as root");
                command.uid(user.uid.as_raw()).gid(user.gid.as_raw());
            }
            let process = Process::spawn(&mut command);
            if process.announces(&process.stderr, "process up").await.is_some() {
                url.set_port(Some(port)).unwrap();
                return Self { url: url.into(), _process: process, _folder: folder };
            }
            complaint = process.stderr.text();
        }
        panic!("PgBouncer did not start (scripts/test installs it):\n{complaint}");
    }
}
