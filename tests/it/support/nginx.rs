//! A real nginx on loopback with `deploy/nginx.conf`, of which only the addresses and the cache's folder are changed.

use std::{env, fs};

use tempfile::TempDir;

use super::call::Caller;
use super::process::{Process, free_port, tethered};
use super::wait::{PATIENCE, eventually};

const MAIN: &str = "daemon off; master_process off; pid nginx.pid; error_log stderr; events {}
http {
    access_log off; client_body_temp_path body; proxy_temp_path proxy;
    fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
    include site.conf;
}";

pub struct Nginx {
    pub origin: String,
    process: Process,
    _folder: TempDir,
}

impl Nginx {
    pub async fn before(node_address: &str) -> Self {
        let program = env::split_paths(&env::var_os("PATH").unwrap_or_default())
            .chain(["/usr/sbin".into()])
            .map(|folder| folder.join("nginx"))
            .find(|program| program.is_file())
            .expect("the tests need nginx: run scripts/test");
        let mut complaint = String::new();
        for _ in 0..3 {
            let (folder, address) = (TempDir::new().unwrap(), format!("127.0.0.1:{}", free_port()));
            let mut site = include_str!("../../../deploy/nginx.conf").to_owned();
            let listen = format!("listen {address};");
            for (shipped, ours) in
                [("127.0.0.1:8080", node_address), ("listen 80;", &listen), ("/var/lib/nginx/doorbuster", "cache")]
            {
                assert!(site.contains(shipped), "deploy/nginx.conf no longer has {shipped}");
                site = site.replace(shipped, ours);
            }
            fs::write(folder.path().join("site.conf"), site).unwrap();
            fs::write(folder.path().join("nginx.conf"), MAIN).unwrap();
            let mut command = tethered(&program);
            let process = Process::spawn(command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(folder.path()));
            // It writes its pid once it listens.
            let listens =
                eventually("nginx listens or fails", async || match folder.path().join("nginx.pid").exists() {
                    true => Some(true),
                    false => process.stderr.text().contains("[emerg]").then_some(false),
                });
            if listens.await {
                return Self { origin: format!("http://{address}"), process, _folder: folder };
            }
            complaint = process.stderr.text();
        }
        panic!("nginx did not start:\n{complaint}");
    }

    /// Its error log so far.
    pub fn log(&self) -> String {
        self.process.stderr.text()
    }

    pub fn anyone(&self) -> Caller {
        Caller::new(reqwest::Client::builder().no_proxy().timeout(PATIENCE).build().unwrap(), self.origin.clone())
    }
}
