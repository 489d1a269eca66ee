//! A promoted standby halts a sale unless something vouches that it has all that was acknowledged.

use std::sync::Arc;

use serde_json::json;
use sqlx::{Connection, PgConnection};

use crate::halting::until_marked;
use crate::support::*;

struct Pair {
    primary: PostgresServer,
    standby: PostgresServer,
    /// The one address that the nodes know.
    proxy: Proxy,
    sale: Sale,
}

fn port(server: &PostgresServer) -> u16 {
    reqwest::Url::parse(&server.url()).unwrap().port().unwrap()
}

impl Pair {
    /// With one hold, which the standby has.
    async fn selling(is_synchronous: bool) -> Self {
        let primary = PostgresServer::start(None).await;
        let standby = primary.standby().await;
        if is_synchronous {
            primary.set("synchronous_standby_names", "*").await;
        }
        let proxy = Proxy::to(port(&primary)).await;
        let url = primary.url().replace(&format!(":{}/", port(&primary)), &format!(":{}/", proxy.port));
        let unused = Stack::start().await;
        let sale =
            unused.elsewhere(&url, unused.redis.clone(), &["--webhook-allow-private"]).await.sale(9, json!({})).await;
        sale.node.admin().post("/v1/webhooks", json!({"url": Receiver::down().url})).await.expect(201);
        sale.reserve("ann").await.held();
        until_marked(&sale, 2).await;
        primary.until_true("SELECT bool_and(flush_lsn >= pg_current_wal_flush_lsn()) FROM pg_stat_replication").await;
        Self { primary, standby, proxy, sale }
    }

    async fn fail_over(&self) {
        self.proxy.refuse();
        self.standby.promote().await;
        self.standby.set("synchronous_standby_names", "").await;
        self.proxy.redirect(port(&self.standby));
        self.proxy.heal();
    }

    async fn has_suspended_webhooks(&self) -> bool {
        self.sale.node.admin().get("/v1/webhooks").retried().await.ok()["webhooks"][0]["suspended"] == true
    }

    async fn sells_with_no_halt(&self) {
        self.sale.reserve("bob").key("k").retried().await.held();
        self.sale.node.restart().await;
        self.sale.reserve("cy").await.held();
        assert!(self.sale.events_of_type("halted").await.is_empty() && !self.has_suspended_webhooks().await);
        self.sale.audit().await;
    }
}

#[tokio::test]
async fn an_owner_that_finds_all_it_acknowledged_sells_on_even_with_no_redis() {
    let pair = Pair::selling(false).await;
    pair.sale.redis.kill().await;

    pair.fail_over().await;

    pair.sells_with_no_halt().await;
}

#[tokio::test]
async fn synchronous_commits_and_the_mark_in_redis_vouch_for_an_owner_that_has_died() {
    let pair = Pair::selling(true).await;
    pair.sale.node.kill().await;

    pair.fail_over().await;
    pair.sale.node.start().await;

    pair.sells_with_no_halt().await;
}

#[tokio::test]
async fn after_asynchronous_commits_the_mark_is_not_enough_and_a_new_node_takes_the_database_for_a_copy() {
    let pair = Pair::selling(false).await;
    pair.sale.node.kill().await;

    pair.fail_over().await;
    pair.sale.node.start().await;

    pair.sale.until_halted().await;
    assert!(pair.has_suspended_webhooks().await);
    pair.sale.audit().await;
}

#[tokio::test]
async fn an_owner_that_misses_what_it_acknowledged_halts() {
    let pair = Pair::selling(false).await;
    pair.standby.set("primary_conninfo", "").await;
    pair.primary.until_true("SELECT count(*) = 0 FROM pg_stat_replication").await;
    pair.sale.reserve("lost").await.held();

    pair.fail_over().await;

    assert_eq!(pair.sale.until_halted().await, 3);
    assert!(!pair.has_suspended_webhooks().await);
}

#[tokio::test]
async fn a_standby_promoted_for_a_drill_halts_though_the_live_owner_has_acknowledged_nothing_more() {
    let pair = Pair::selling(false).await;
    pair.standby.promote().await;

    let drill = pair.sale.elsewhere(&pair.standby.url(), Arc::new(Redis::start().await), &[]).await;

    let halted = "SELECT count(*) = 1 FROM doorbuster.events WHERE type = 'halted'";
    until("the copy is halted", async || {
        let mut copy = PgConnection::connect(&pair.standby.url()).await.unwrap();
        sqlx::query_scalar(halted).fetch_one(&mut copy).await.unwrap()
    })
    .await;
    assert_eq!(drill.node.admin().get("/v1/webhooks").await.ok()["webhooks"][0]["suspended"], true);
    pair.sells_with_no_halt().await;
}
