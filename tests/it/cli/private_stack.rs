//! `doorbuster serve` with nothing set up: it brings its own Postgres and Redis, keeps them private,
//! and comes back with its data however it was stopped.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use serde_json::json;
use sqlx::{Connection, PgConnection};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::{Home, Process, activity, eventually, until};

const SERVE: &str = "doorbuster serve --listen 127.0.0.1:0";

async fn create(home: &Home, id: &str) {
    let line = format!("echo '{}' | doorbuster activity create -", activity(5, json!({"id": id})));
    assert_eq!(home.shell(&line).await.ok(), format!("created {id}\n"));
}

async fn assert_kept(home: &Home, id: &str) {
    assert!(home.shell(&format!("doorbuster activity show {id}")).await.ok().contains(id));
}

async fn stop(node: Process) {
    node.signal(Signal::SIGTERM);
    assert!(node.exits().await.success(), "{}", node.stderr.text());
}

/// The ids of the Postgres and the Redis that answer at the URLs which `env` prints.
async fn servers(home: &Home) -> Option<[Pid; 2]> {
    let settings = home.settings().await;
    let mut database = PgConnection::connect(&settings["DOORBUSTER_DATABASE_URL"]).await.ok()?;
    let pid_file = sqlx::query_scalar("SELECT pg_read_file('postmaster.pid')");
    let postgres: String = pid_file.fetch_one(&mut database).await.ok()?;
    let mut redis = redis::Client::open(&*settings["DOORBUSTER_REDIS_URL"]).unwrap().get_connection().ok()?;
    let info: redis::InfoDict = redis::cmd("INFO").query(&mut redis).ok()?;
    Some([postgres.lines().next()?.parse().unwrap(), info.get("process_id")?].map(Pid::from_raw))
}

/// Whether any process, of the node's or its servers', still holds one of the folder's locks.
fn in_use(home: &Home) -> bool {
    let held = |name| fs::File::open(home.default_data_folder().join(name)).is_ok_and(|file| file.try_lock().is_err());
    ["node.lock", "postgres.lock", "redis.lock"].into_iter().any(held)
}

async fn keeps_its_data_urls_and_keys(home: Home) {
    let node = home.serve().await;
    create(&home, "first").await;
    let mut before = home.settings().await;
    let pids = servers(&home).await.unwrap();
    stop(node).await;
    assert!(pids.iter().all(|pid| kill(*pid, None).is_err()), "a server outlived the node");

    let node = home.serve().await;
    assert_kept(&home, "first").await;
    let mut after = home.settings().await;
    before.remove("DOORBUSTER_URL").and(after.remove("DOORBUSTER_URL")).unwrap();
    assert_eq!(before, after);
    stop(node).await;
}

#[tokio::test]
async fn an_ordinary_user_needs_no_set_up() {
    keeps_its_data_urls_and_keys(Home::of_an_ordinary_user()).await;
}

#[tokio::test]
async fn the_data_folder_may_be_relative_long_and_oddly_named() {
    for mut home in [Home::new(), Home::of_an_ordinary_user()] {
        home.set("DOORBUSTER_DATA_DIR", &format!("Ann's \"sales\", 100% $HOME 店/{}", "deep/".repeat(30)));
        keeps_its_data_urls_and_keys(home).await;
    }
}

#[tokio::test]
async fn the_stack_is_durable_private_and_for_one_node_only() {
    let home = Home::new();
    let node = home.serve().await;
    let settings = home.settings().await;
    let mut database = PgConnection::connect(&settings["DOORBUSTER_DATABASE_URL"]).await.unwrap();
    for (name, expected) in
        [("fsync", "on"), ("synchronous_commit", "on"), ("listen_addresses", ""), ("server_encoding", "UTF8")]
    {
        let setting = sqlx::query_scalar::<_, String>("SELECT current_setting($1)").bind(name);
        assert_eq!(setting.fetch_one(&mut database).await.unwrap(), expected, "{name}");
    }
    for entry in fs::read_dir(home.default_data_folder()).unwrap().map(Result::unwrap) {
        assert_eq!(entry.metadata().unwrap().permissions().mode() & 0o077, 0, "others can use {entry:?}");
    }

    home.shell(SERVE).await.fails(2, "in use by another node");
    create(&home, "undisturbed").await;
    assert!(!node.stderr.text().contains(&settings["DOORBUSTER_KEY"]));
    stop(node).await;
}

#[tokio::test]
async fn ctrl_c_lets_an_accepted_request_commit_and_leaves_nothing_running() {
    let home = Home::new();
    let node = home.serve().await;
    let settings = home.settings().await;
    let body = activity(5, json!({"id": "last-minute"})).to_string();
    let head = format!(
        "POST /v1/activities HTTP/1.1\r\nHost: test\r\nAuthorization: Bearer {}\r\nExpect: 100-continue\r\n\
         Content-Type: application/json\r\nContent-Length: {}\r\n\r\n",
        settings["DOORBUSTER_KEY"],
        body.len()
    );
    let mut connection = TcpStream::connect(settings["DOORBUSTER_URL"].trim_start_matches("http://")).await.unwrap();
    connection.write_all(head.as_bytes()).await.unwrap();
    let mut accepted = [0; 25];
    connection.read_exact(&mut accepted).await.unwrap();
    assert_eq!(&accepted, b"HTTP/1.1 100 Continue\r\n\r\n");

    // A terminal signals the whole process group.
    killpg(node.id(), Signal::SIGINT).unwrap();
    node.announces(&node.stderr, "stopping").await.unwrap();
    connection.write_all(body.as_bytes()).await.unwrap();
    let mut answer = String::new();
    connection.read_to_string(&mut answer).await.unwrap();

    assert!(answer.starts_with("HTTP/1.1 201"), "{answer}");
    assert!(node.exits().await.success());
    assert!(!in_use(&home));
}

#[tokio::test]
async fn after_kill_9_the_servers_stop_and_the_node_starts_again() {
    let home = Home::new();
    let node = home.serve().await;
    create(&home, "survivor").await;
    node.signal(Signal::SIGKILL);
    node.exits().await;
    home.shell("doorbuster activity list").await.fails(2, "no node is running");

    let node = home.serve().await;
    assert_kept(&home, "survivor").await;
    node.signal(Signal::SIGKILL);
    until("the orphans have exited", async || !in_use(&home)).await;
}

#[tokio::test]
async fn after_a_power_cut_a_stranger_with_the_old_pid_is_left_alone() {
    let home = Home::of_an_ordinary_user();
    let node = home.serve().await;
    create(&home, "survivor").await;
    let [postgres, redis] = servers(&home).await.unwrap();
    node.signal(Signal::SIGSTOP);
    for group in [postgres, redis, node.id()] {
        killpg(group, Signal::SIGKILL).unwrap();
    }
    until("everything has died", async || !in_use(&home)).await;

    // Any live process of the same user will do for the stranger.
    let elsewhere = Home::of_an_ordinary_user();
    let stranger = elsewhere.serve().await;
    for name in ["postgres.lock", "postgres/postmaster.pid", "postgres/.s.PGSQL.5432.lock"] {
        let file = home.default_data_folder().join(name);
        let text = fs::read_to_string(&file).unwrap();
        fs::write(file, text.replacen(&postgres.to_string(), &stranger.id().to_string(), 1)).unwrap();
    }

    let node = home.serve().await;
    assert_kept(&home, "survivor").await;
    create(&elsewhere, "unharmed").await;
    stop(node).await;
    stop(stranger).await;
}

#[tokio::test]
async fn a_first_start_that_is_interrupted_does_no_harm() {
    let home = Home::new();
    let half_made = home.default_data_folder().join("postgres.new/PG_VERSION");
    for signal in [Signal::SIGINT, Signal::SIGKILL] {
        let node = home.launch();
        until("initdb is at work", async || half_made.exists()).await;
        node.signal(signal);
        let status = node.exits().await;
        assert!(signal == Signal::SIGKILL || (status.success() && !in_use(&home)), "{}", node.stderr.text());
    }
    let node = home.serve().await;
    create(&home, "at-last").await;
    stop(node).await;
}

#[tokio::test]
async fn servers_that_die_are_started_again() {
    let home = Home::new();
    let node = home.serve().await;
    let old = servers(&home).await.unwrap();
    for pid in old {
        kill(pid, Signal::SIGKILL).unwrap();
    }
    eventually("both are back", async || servers(&home).await.filter(|new| new[0] != old[0] && new[1] != old[1])).await;
    until("the node has its database again", async || {
        let line = format!("echo '{}' | doorbuster activity create - || true", activity(5, json!({})));
        !home.shell(&line).await.ok().is_empty()
    })
    .await;
    stop(node).await;
}

#[tokio::test]
async fn a_shell_that_has_evaluated_env_still_gets_the_private_stack() {
    let mut home = Home::new();
    home.set("DOORBUSTER_DATA_DIR", "it's here");
    home.set("DOORBUSTER_ADMIN_KEY", &format!("ann:{}", "k".repeat(32)));
    let node = home.serve().await;
    home.variables.retain(|name, _| !name.starts_with("DOORBUSTER_"));
    let evaluated = home.shell(r#"eval "$(doorbuster env --data-dir "it's here")" && env"#).await.ok();
    for (name, value) in evaluated.lines().filter_map(|line| line.split_once('=')) {
        home.set(name, value);
    }
    assert_eq!(home.variables["DOORBUSTER_KEY"], "k".repeat(32));
    create(&home, "first").await;
    stop(node).await;

    let node = home.serve().await;
    home.variables.remove("DOORBUSTER_URL");
    assert_kept(&home, "first").await;
    assert!(servers(&home).await.is_some());
    assert!(!node.stderr.text().contains("unknown variable"), "{}", node.stderr.text());
    stop(node).await;
}

#[tokio::test]
async fn without_postgres_it_says_in_one_line_how_to_get_it() {
    let ran = Home::new().shell(&format!("{SERVE} --postgres-bin .")).await;
    ran.fails(2, "apt-get install postgresql");
    assert_eq!(ran.stderr().lines().count(), 1);
}

#[tokio::test]
async fn without_a_working_redis_it_says_so_and_sells() {
    let mut home = Home::new();
    std::os::unix::fs::symlink("/bin/sh", home.path().join("redis-server")).unwrap();
    home.set("PATH", &format!("{}:{}", home.path().display(), home.variables["PATH"]));
    let node = home.serve().await;
    node.announces(&node.stderr, "running without the mirror").await.unwrap();
    assert!(!home.settings().await.contains_key("DOORBUSTER_REDIS_URL"));
    create(&home, "no-mirror").await;
    stop(node).await;
}

#[tokio::test]
async fn a_weak_key_or_a_taken_port_is_refused_before_a_database_is_made() {
    let home = Home::new();
    home.shell(&format!("{SERVE} --admin-key short")).await.fails(2, "32");
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    home.shell(&format!("doorbuster serve --listen {}", taken.local_addr().unwrap())).await.fails(2, "cannot listen");
    assert!(!home.default_data_folder().join("postgres").exists());
}
