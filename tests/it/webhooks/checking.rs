//! An admin can test an endpoint, and see how much it is still owed.

use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn a_ping_is_signed_and_the_backlog_counts_events_that_are_not_queued_yet() {
    let stack = Stack::with_flags(&["--webhook-allow-private"]).await;
    let mut receiver = Receiver::down();
    let all = receiver.register(&stack, Value::Null).await;
    Receiver::down().register(&stack, json!(["reserved", "paused"])).await;
    let sale = stack.sale(2_000, json!({})).await;
    for lot in [0..1_000, 1_000..1_500] {
        let reservations = Value::from_iter(lot.map(|buyer| json!({"buyer": buyer, "lines": [{"item": ITEM}]})));
        stack.node.shop().post(&sale.path("/batch"), json!({"reservations": reservations})).await.ok();
    }

    let listed = stack.node.auditor().get("/v1/webhooks").await.ok();
    let backlogs =
        [0, 1].map(|index| [&listed["webhooks"][index]["backlog"], &listed["webhooks"][index]["dead_letters"]]);
    assert_eq!(backlogs, [[1_501, 0], [1_500, 0]]);
    let several = stack.node.auditor().get(&sale.path("/events?type=paused,created")).await.ok();
    assert_eq!(several["events"].as_array().unwrap().len(), 1);

    stack.node.admin().patch(&all.path, json!({"enabled": false})).await.ok();
    let test = || stack.node.admin().post(&format!("{}/test", all.path), json!({}));
    let failed = test().await.ok();
    assert!(failed["delivered"] == false && failed["error"].as_str().unwrap().contains("refused"), "{failed}");
    receiver.come_up();
    assert_eq!(test().await.ok(), json!({"delivered": true, "error": null}));
    assert!(receiver.requests().iter().any(|request| request.event["type"] == "ping"));
    assert!(receiver.verify(&all.secret).await.ends_with("accepted, 0 refused"));
    test().by(stack.node.auditor()).await.refused("forbidden");
}
