//! A bad request gets a refusal that names the cause, changes nothing, and disturbs no other request.

use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{Duration, timeout};

use crate::support::{ITEM, Rush, Sale, Stack, activity, at_once};

#[tokio::test]
async fn a_nul_and_a_huge_quantity_in_a_rush_harm_nobody_else() {
    let sale = Sale::with(Rush::STOCK, json!({"limit_per_buyer": null})).await;
    let rush = Rush::on(&sale, 32);
    rush.wins(50).await;

    let replies = at_once([sale.reserve_for("a\0b"), sale.reserve("ann").lines(&[(ITEM, 1 << 63)])]).await;

    replies[0].invalid("buyer");
    replies[1].invalid("quantity");
    rush.wins(50).await;
    let holds = rush.stop_unharmed().await;
    assert_eq!(sale.counts(ITEM).await[1], holds);
    sale.audit().await;
}

#[tokio::test]
async fn a_wrong_value_is_refused_by_name() {
    let sale = Sale::with(10, json!({"limit_per_buyer": null, "rate_limits": {"buyer": null}})).await;
    let hold = sale.reserve("ann").await.held();
    let lines = |lines: Value| sale.reserve("bob").with("lines", lines);
    let quantity = |quantity: Value| lines(json!([{"item": ITEM, "quantity": quantity}]));

    let wrong = [
        (sale.reserve("bob").raw("{}"), "lines"),
        (lines(json!([])), "lines"),
        (lines(json!("shoe")), "lines"),
        (lines((0..51).map(|n| json!({"item": format!("item-{n}")})).collect()), "lines"),
        (lines(json!([{"quantity": 1}])), "item"),
        (lines(json!([{"item": "hat"}])), "hat"),
        (lines(json!([{"item": ITEM, "qty": 2}])), "qty"),
        (quantity(json!(0)), "quantity"),
        (quantity(json!(-1)), "quantity"),
        (quantity(json!(1.5)), "quantity"),
        (quantity(json!("1")), "quantity"),
        (quantity(json!(10_001)), "quantity"),
        (sale.reserve("bob").with("coupon", "FREE"), "coupon"),
        (sale.reserve("bob").key(&"k".repeat(256)), "Idempotency-Key"),
        (sale.reserve("bob").by(sale.node.shop()), "buyer"),
        (sale.reserve_for(""), "buyer"),
        (sale.reserve_for("é".repeat(128)), "buyer"),
        (sale.reserve_for("line\nbreak"), "buyer"),
        (sale.confirm(&hold, "unused").raw("{}"), "payment_ref"),
        (sale.confirm(&hold, ""), "payment_ref"),
        (sale.confirm(&hold, "a\0b"), "payment_ref"),
        (sale.node.shop().get(&sale.path("/events?after=first")), "after"),
        (sale.node.shop().get(&sale.path("/events?limit=10001")), "limit"),
        (sale.node.shop().get("/v1/orders?limit=10001"), "limit"),
        (sale.node.shop().get("/v1/orders?status=lost"), "status"),
        (sale.node.shop().get("/v1/orders?cursor=%21"), "cursor"),
        (sale.node.shop().get("/v1/orders?buyer=a%00b"), "buyer"),
    ];

    for (call, field) in wrong {
        call.await.invalid(field);
    }
    assert_eq!(sale.events().await.len(), 2);
    sale.audit().await;
}

#[tokio::test]
async fn a_body_that_is_not_json_is_malformed() {
    let sale = Sale::with_stock(10).await;
    let good = br#"{"lines": [{"item": "shoe"}]}"#;

    for body in [b"item=shoe".into(), good[..20].into(), [&good[..], b"}"].concat(), b"{\"\xff\": 1}".into()] {
        sale.reserve("ann").raw(body).await.refused("malformed");
    }
    let nested = sale.reserve("ann").raw(format!(r#"{{"lines": {}"#, "[".repeat(10_000))).await;
    assert!(matches!(nested.status, 400 | 422), "{nested}");

    sale.reserve("ann").raw(good).await.held();
    sale.audit().await;
}

#[tokio::test]
async fn what_does_not_exist_is_not_found() {
    let sale = Sale::with_stock(10).await;
    let other = sale.stack.sale(10, json!({"id": "other"})).await;
    let elsewhere = other.reserve("ann").await.held();

    for path in ["/v1/nothing", "/v1/activities/missing", "/v1/activities/missing/events", "/v1/activities/a%00b"] {
        sale.node.admin().get(path).await.refused("not_found");
    }
    sale.node.admin().get(&sale.path("/reservations/not-an-id")).await.refused("not_found");
    for call in [sale.read(&elsewhere), sale.release(&elsewhere), sale.confirm(&elsewhere, "pay-1")] {
        call.await.refused("not_found");
    }
    sale.audit().await;
}

fn padded(body: &Value, bytes: usize) -> Vec<u8> {
    let mut body = body.to_string().into_bytes();
    body.resize(bytes, b' ');
    body
}

#[tokio::test]
async fn a_body_may_reach_its_size_limit_and_not_pass_it() {
    const RESERVATION_BYTES: usize = 16 * 1024;
    const ADMIN_BYTES: usize = 4 * 1024 * 1024;
    let sale = Sale::with_stock(10).await;
    let basket = json!({"lines": [{"item": ITEM}]});
    let create = sale.node.admin().post("/v1/activities", json!({}));

    sale.reserve("ann").raw(padded(&basket, RESERVATION_BYTES + 1)).await.refused("too_large");
    sale.reserve("ann").raw(padded(&basket, RESERVATION_BYTES)).await.held();
    create.raw(padded(&activity(1, json!({"id": "big"})), ADMIN_BYTES)).await.expect(201);

    // By hand, because a client that is still writing when it is refused may never see the reply.
    let head = format!(
        "POST /v1/activities HTTP/1.1\r\nHost: test\r\nAuthorization: Bearer {}\r\nContent-Type: application/json\r\n\
         Connection: close\r\nContent-Length: {}\r\n\r\n",
        sale.node.keys.admin,
        ADMIN_BYTES + 1
    );
    let reply = say_and_listen(&sale, &head).await;
    assert!(reply.starts_with("HTTP/1.1 413") && reply.contains("too_large"), "{reply}");
    sale.audit().await;
}

#[tokio::test]
async fn a_client_that_never_finishes_its_headers_is_dropped() {
    let stack = Stack::with_flags(&["--header-timeout-seconds", "1"]).await;

    let (silent, slow) =
        tokio::join!(say_and_listen(&stack, ""), say_and_listen(&stack, "GET /healthz HTTP/1.1\r\nHo"));

    for reply in [silent, slow] {
        assert!(reply.is_empty() || reply.starts_with("HTTP/1.1 408"), "{reply}");
    }
    stack.node.anyone().get("/healthz").await.ok();
}

/// Sends `text` and nothing more, and gives all that comes back before the node hangs up.
async fn say_and_listen(stack: &Stack, text: &str) -> String {
    let mut connection = TcpStream::connect(stack.node.address()).await.unwrap();
    connection.write_all(text.as_bytes()).await.unwrap();
    let mut reply = String::new();
    timeout(Duration::from_secs(20), connection.read_to_string(&mut reply)).await.expect("the node hangs up").unwrap();
    reply
}
