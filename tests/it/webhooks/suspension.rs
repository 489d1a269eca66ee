//! A copy of the past tells the shop nothing until an admin says so, and then tells it all that it is owed.

use serde_json::json;
use sqlx::postgres::PgConnectOptions;
use sqlx::{AssertSqlSafe, ConnectOptions};

use crate::support::{Receiver, Stack, Webhook, at_once, eventually, until};

async fn set_enabled(stack: &Stack, webhook: &Webhook, enabled: bool) {
    let changed = stack.node.admin().patch(&webhook.path, json!({"enabled": enabled})).retried().await.ok();
    assert_eq!(changed["suspended"], !enabled);
}

/// Runs a statement from outside the stack's database. `{db}` in it stands for that database.
async fn from_outside(stack: &Stack, statement: &str) {
    let options: PgConnectOptions = stack.database.url_through(stack.database.port()).parse().unwrap();
    let statement = statement.replace("{db}", options.get_database().unwrap());
    let mut connection = options.database("postgres").connect().await.unwrap();
    sqlx::raw_sql(AssertSqlSafe(statement)).execute(&mut connection).await.unwrap();
}

#[tokio::test]
async fn a_database_restored_under_a_running_node_tells_nothing_until_enabled_and_reuses_no_id() {
    let stack = Stack::with_flags(&["--webhook-allow-private"]).await;
    let receiver = Receiver::up();
    let sale = stack.sale(1, json!({})).await;
    let hold = sale.reserve("ann").await.held();
    let webhook = receiver.register(&stack, json!(null)).await;
    stack.node.terminate().await;
    from_outside(&stack, "CREATE DATABASE {db}_copy TEMPLATE {db}").await;
    stack.node.start().await;
    sale.confirm(&hold, "pay-1").await.ok();
    receiver.until_accepted(1).await;

    from_outside(&stack, "DROP DATABASE {db} WITH (FORCE)").await;
    from_outside(&stack, "ALTER DATABASE {db}_copy RENAME TO {db}").await;

    stack.until_metric("suspended_webhooks", 1).await;
    let confirmed = "SELECT count(*) FROM doorbuster.deliveries JOIN doorbuster.events USING (stream, seq)
        WHERE type = 'confirmed'";
    until("the payment is queued anew", async || {
        sale.confirm(&hold, "pay-1").retried().await.ok();
        stack.database.number(confirmed).await == 1
    })
    .await;
    assert_eq!(stack.node.auditor().get("/v1/webhooks").retried().await.ok()["webhooks"][0]["suspended"], true);
    let lost = receiver.requests();
    assert!(lost.iter().all(|request| request.event == lost[0].event && request.event["seq"] == 3));

    set_enabled(&stack, &webhook, true).await;

    let in_its_place = eventually("the event that took the lost one's seq is told", async || {
        receiver.requests().into_iter().skip(lost.len()).find(|request| request.event["seq"] == 3)
    });
    assert_ne!(in_its_place.await.headers["webhook-id"], lost[0].headers["webhook-id"]);
    stack.until_metric("suspended_webhooks", 0).await;
    sale.audit().await;
}

#[tokio::test]
async fn a_long_suspension_sends_nothing_and_makes_no_dead_letter() {
    let stack = Stack::with_flags(&["--webhook-allow-private"]).await;
    let (receiver, witness) = (Receiver::up(), Receiver::up());
    let webhook = receiver.register(&stack, json!(null)).await;
    witness.register(&stack, json!(null)).await;
    let sale = stack.sale(40, json!({})).await;
    until("the first event is settled", async || {
        receiver.accepted("drop") == [1] && stack.database.rows("deliveries").await.is_empty()
    })
    .await;

    // The node is not told, as it is not of a restore.
    let suspend = format!(
        "UPDATE doorbuster.webhooks SET enabled_in = NULL, failing_since = now() - interval '9 days',
            last_error = 'answered 503' WHERE url = '{}'",
        receiver.url
    );
    stack.database.execute(&suspend).await.unwrap();
    at_once((0..40).map(|n| sale.reserve(&format!("buyer-{n}")))).await;
    witness.until_accepted(41).await;
    stack.until_metric("suspended_webhooks", 1).await;
    stack.database.execute("UPDATE doorbuster.deliveries SET owed_since = now() - interval '9 days'").await.unwrap();
    assert_eq!(receiver.requests().len(), 1);

    set_enabled(&stack, &webhook, true).await;

    let listed = stack.node.admin().get("/v1/webhooks").await.ok();
    assert_eq!(listed["webhooks"][0]["failing_since"], json!(null), "its three days of retries start afresh");
    receiver.until_accepted(41).await;
    assert_eq!(stack.metric("webhook_dead_letters_total").await, 0.0);
    set_enabled(&stack, &webhook, false).await;
    sale.audit().await;
}

#[tokio::test]
async fn what_a_node_had_claimed_before_a_suspension_stays_unsent_and_owed() {
    let stack = Stack::with_flags(&["--webhook-allow-private"]).await;
    let receiver = Receiver::up();
    let webhook = receiver.register(&stack, json!(null)).await;
    set_enabled(&stack, &webhook, false).await;
    let sale = stack.sale(99, json!({})).await;
    at_once((0..99).map(|n| sale.reserve(&format!("buyer-{n}")))).await;
    until("all is queued", async || stack.database.rows("deliveries").await.len() == 100).await;
    let held_back = receiver.hold_answers().await;
    set_enabled(&stack, &webhook, true).await;
    until("the first 16 are in flight", async || receiver.requests().len() == 16).await;

    stack.database.execute("UPDATE doorbuster.webhooks SET enabled_in = 'another'").await.unwrap();
    drop(held_back);

    stack.until_metric("suspended_webhooks", 1).await;
    assert_eq!(receiver.requests().len(), 16);
    assert_eq!(stack.database.rows("deliveries").await.len(), 100);
    sale.audit().await;
}
