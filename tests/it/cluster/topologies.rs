//! The stores as production has them: behind TLS or a pooler, with a standby, under Sentinel, and as a cluster.

use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::*;

async fn sale_on(flag: &str, url: &str) -> Sale {
    Stack::with_flags(&[flag, url]).await.sale(100, json!({})).await
}

/// Sells a unit, and waits until the mirror on `server` has it.
async fn sells_and_mirrors(sale: &Sale, server: &RedisServer) {
    sale.reserve(&rand::random::<u64>().to_string()).await.held();
    let (seq, read) = (sale.status().await["seq"].as_u64(), format!("HGET {} seq", sale.mirror_key().await));
    until("the mirror has the sale", async || server.ask::<Option<u64>>(&read).await.unwrap() == seq).await;
}

/// Restarts the node, and gives what that run said of Postgres's settings.
async fn warnings_at_start(sale: &Sale) -> Vec<String> {
    // The log is read apart from the line that says it listens, so only a later line shows that a run's are all in.
    let stop = async || {
        let stops = sale.node.log().matches("stopping").count();
        sale.node.terminate().await;
        until("the log has the stop", async || sale.node.log().matches("stopping").count() > stops).await;
        sale.node.log()
    };
    let before = stop().await;
    sale.node.start().await;
    let after = stop().await;
    sale.node.start().await;
    after[before.len()..].lines().filter_map(|line| Some(line.split_once("WARN Postgres: ")?.1.into())).collect()
}

/// What a second node says as it refuses to start on `url`.
async fn refusal_of(sale: &Sale, url: &str) -> String {
    let output = sale.node.command(&["serve", "--listen", "127.0.0.1:0", "--database-url", url]).await;
    let error = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(2), "{error}");
    assert!(!error.contains(reqwest::Url::parse(url).unwrap().password().unwrap()));
    error.into()
}

#[tokio::test]
async fn postgres_over_tls_must_have_the_named_ca_and_the_hosts_name() {
    let [ours, theirs] = ["ours", "theirs"].map(Certificates::issued_by);
    let postgres = PostgresServer::start(Some(&ours)).await;
    let url = |ca: &Certificates| format!("{}?sslmode=verify-full&sslrootcert={}", postgres.url(), ca.path("ca.pem"));

    let sale = sale_on("--database-url", &url(&ours)).await;
    sale.reserve("ann").await.held();

    for (url, cause) in [
        (url(&theirs), "invalid peer certificate: UnknownIssuer"),
        (url(&ours).replace("127.0.0.1", "localhost"), "not valid for name \"localhost\""),
        (format!("{}?sslmode=disable", postgres.url()), "no encryption"),
    ] {
        let error = refusal_of(&sale, &url).await;
        assert!(error.contains("cannot connect to Postgres") && error.contains(cause), "{error}");
    }

    let error = refusal_of(&sale, &by_name(&postgres)).await;
    assert!(["UnknownIssuer", "sslrootcert", "sslmode=disable"].iter().all(|text| error.contains(text)), "{error}");
    sale.audit().await;
}

/// A URL that names another machine, and yet leads to loopback.
fn by_name(postgres: &PostgresServer) -> String {
    format!("{}?hostaddr=127.0.0.1", postgres.url().replace("127.0.0.1", "db.invalid"))
}

#[tokio::test]
async fn a_url_for_another_machine_needs_tls_unless_it_says_not_and_has_no_unknown_parameter() {
    let postgres = PostgresServer::start(None).await;
    let sale = sale_on("--database-url", &format!("{}&sslmode=disable", by_name(&postgres))).await;

    let error = refusal_of(&sale, &by_name(&postgres)).await;
    assert!(error.contains("does not support TLS") && error.contains("sslmode=disable"), "{error}");

    let error = refusal_of(&sale, &format!("{}?sslpassword=hunter2", postgres.url())).await;
    assert!(error.contains("unknown parameter \"sslpassword\"") && !error.contains("hunter2"), "{error}");
    sale.audit().await;
}

#[tokio::test]
async fn behind_pgbouncer_a_node_sells_in_session_mode_and_refuses_to_start_in_transaction_mode() {
    let postgres = PostgresServer::start(None).await;
    let by_session = PgBouncer::before(&postgres.url(), "pool_mode = session").await;
    let sale = sale_on("--database-url", &by_session.url).await;
    sale.reserve("ann").await.held();

    for settings in ["pool_mode = transaction", "pool_mode = transaction\nserver_round_robin = 1\nmin_pool_size = 2"] {
        let by_transaction = PgBouncer::before(&postgres.url(), settings).await;
        let error = refusal_of(&sale, &by_transaction.url).await;
        assert!(error.contains("a pooler in transaction") && error.contains("pool_mode"), "{error}");
    }
    sale.audit().await;
}

#[tokio::test]
async fn a_node_warns_of_an_asynchronous_standby_only_and_does_not_start_with_fsync_off() {
    let primary = PostgresServer::start(None).await;
    let _standby = primary.standby().await;
    let sale = sale_on("--database-url", &primary.url()).await;
    assert_eq!(
        warnings_at_start(&sale).await,
        ["replication is asynchronous, so a failover can lose acknowledged sales"]
    );

    primary.set("synchronous_standby_names", "*").await;
    primary.until_true("SELECT sync_state = 'sync' FROM pg_stat_replication").await;
    assert_eq!(warnings_at_start(&sale).await, [""; 0]);
    sale.reserve("ann").await.held();
    sale.audit().await;

    primary.set("fsync", "off").await;
    let error = refusal_of(&sale, &primary.url()).await;
    assert!(error.contains("fsync is off"), "{error}");
}

#[tokio::test]
async fn redis_over_tls_must_have_the_named_ca_or_the_sale_goes_on_without_it() {
    let [ours, theirs] = ["ours", "theirs"].map(Certificates::issued_by);
    let redis = RedisServer::start(Some(&ours)).await;
    let url = format!("rediss://:{}@127.0.0.1:{}?{}", redis.password, redis.port, ours.redis_options());

    let wary = sale_on("--redis-url", &url.replace(&ours.path("ca.pem"), &theirs.path("ca.pem"))).await;
    wary.reserve("ann").await.held();
    until("the node says why", async || wary.node.log().contains("invalid peer certificate: UnknownIssuer")).await;
    assert_eq!(redis.ask::<u64>("DBSIZE").await.unwrap(), 0);
    assert!(!wary.node.log().contains(&redis.password));
    wary.audit().await;

    let sale = sale_on("--redis-url", &url).await;
    sells_and_mirrors(&sale, &redis).await;
    sale.audit().await;
}

async fn fail_over(sentinel: &RedisServer, heir: &RedisServer) {
    until("Sentinel knows a replica", async || sentinel.ask::<()>("SENTINEL FAILOVER sale").await.is_ok()).await;
    until("the replica is promoted", async || heir.says("INFO", "role:master").await).await;
}

#[tokio::test]
async fn the_mirror_follows_sentinel_away_from_a_master_that_stays_up() {
    let old = RedisServer::start(None).await;
    let new = old.replica(None).await;
    let sentinel = old.sentinel(None).await;
    let (login, port, password) = (&old.password, sentinel.port, &sentinel.password);
    let url = format!("redis+sentinel://default:{login}@127.0.0.1:{port}/sale?sentinel_password={password}");
    let sale = sale_on("--redis-url", &url).await;
    sells_and_mirrors(&sale, &old).await;

    // As when no Sentinel can reach it: the old master goes on taking writes, and keeps its clients.
    old.order("ACL SETUSER default -slaveof -replicaof -client|kill").await;
    fail_over(&sentinel, &new).await;
    sells_and_mirrors(&sale, &new).await;
    assert!(old.says("INFO", "role:master").await);

    old.order("ACL SETUSER default +@all").await;
    old.order(&format!("CONFIG SET masterauth {login}")).await;
    old.order(&format!("REPLICAOF 127.0.0.1 {}", new.port)).await;
    sells_and_mirrors(&sale, &new).await;
    sale.audit().await;
}

#[tokio::test]
async fn over_tls_the_mirror_outlives_its_master_and_a_frozen_sentinel() {
    let certificates = Certificates::issued_by("ours");
    let tls = Some(&certificates);
    let old = RedisServer::start(tls).await;
    let new = old.replica(tls).await;
    let (frozen, sentinel) = (old.sentinel(tls).await, old.sentinel(tls).await);
    frozen.signal(Signal::SIGSTOP);
    let hosts = format!("127.0.0.1:{},127.0.0.1:{}", frozen.port, sentinel.port);
    let options = format!("sentinel_password={}&{}", sentinel.password, certificates.redis_options());
    let sale = sale_on("--redis-url", &format!("rediss+sentinel://:{}@{hosts}/sale?{options}", old.password)).await;
    sells_and_mirrors(&sale, &old).await;

    old.signal(Signal::SIGKILL);
    sale.reserve("ann").await.held();
    fail_over(&sentinel, &new).await;

    sells_and_mirrors(&sale, &new).await;
    assert!(!sale.node.log().contains(&old.password) && !sale.node.log().contains(&sentinel.password));
    sale.audit().await;
}

/// Activities whose slots are in the first, second and last third.
const ON_EACH_MASTER: [&str; 3] = ["b", "c", "a"];

#[tokio::test]
async fn a_cluster_holds_each_mirror_and_a_limit_that_two_nodes_share() {
    let masters = RedisServer::cluster(None).await;
    let url = format!("redis+cluster://:{}@127.0.0.1:{}", masters[0].password, masters[0].port);
    let flags = ["--redis-url", &url, "--rate-limit", "1", "--rate-limit-burst", "60"];
    let (first, mut sales) = (Stack::with_flags(&flags).await, Vec::new());
    for (id, master) in ON_EACH_MASTER.into_iter().zip(&masters) {
        let limits = json!({"buyer": {"per_second": 0.001, "burst": 19}});
        let sale = first.sale(100, json!({"id": id, "limit_per_buyer": null, "rate_limits": limits})).await;
        sells_and_mirrors(&sale, master).await;
        master.order("SCRIPT FLUSH").await;
        sales.push(sale);
    }

    // Batches now have keys on every master, and none of those has the script.
    let rest_of_the_burst = (0..19).flat_map(|_| sales.iter().map(|sale| sale.reserve("ann")));
    assert_eq!(tally(&at_once(rest_of_the_burst).await), "57 201");
    for master in &masters {
        let buckets = async || master.ask::<Vec<String>>("KEYS *:rate:buyer:*").await.unwrap();
        until("the master has ann's bucket", async || buckets().await.len() == 1).await;
    }

    let second = Sale { stack: first.join(&flags).await, id: sales[0].id.clone() };
    let mut admitted = 0;
    let refusal = eventually("the second node refuses", async || {
        admitted += 1;
        Some(second.reserve(&format!("buyer-{admitted}")).await).filter(|reply| reply.status != 201)
    });
    assert_eq!(refusal.await.body["limit"], "service");
    assert!(admitted < 60, "only its own bucket stopped the second node");
    for sale in &sales {
        sale.audit().await;
    }
}

#[tokio::test]
async fn over_tls_a_cluster_that_lacks_a_master_keeps_the_other_mirrors() {
    let certificates = Certificates::issued_by("ours");
    let masters = RedisServer::cluster(Some(&certificates)).await;
    let hosts: Vec<_> = masters.iter().map(|master| format!("127.0.0.1:{}", master.port)).collect();
    let url = format!("rediss+cluster://:{}@{}?{}", masters[0].password, hosts.join(","), certificates.redis_options());
    let (stack, mut sales) = (Stack::with_flags(&["--redis-url", &url]).await, Vec::new());
    for (id, master) in ON_EACH_MASTER.into_iter().zip(&masters) {
        master.order("CONFIG SET cluster-require-full-coverage no").await;
        sales.push(stack.sale(100, json!({"id": id})).await);
        sells_and_mirrors(sales.last().unwrap(), master).await;
    }

    masters[0].signal(Signal::SIGKILL);
    masters[1].order("SCRIPT FLUSH").await;
    sales[0].reserve("ann").await.held();
    until("the node notices", async || stack.node.log().contains("Redis failed")).await;

    sells_and_mirrors(&sales[1], &masters[1]).await;
    sells_and_mirrors(&sales[2], &masters[2]).await;
    assert!(!stack.node.log().contains("Failed to connect"), "every try is logged");
    for sale in &sales {
        sale.audit().await;
    }
}
