//! The route that reports a sale's outcomes and latency for each second.

use std::collections::BTreeMap;

use chrono::DateTime;
use serde::Serialize;
use utoipa::ToSchema;

use crate::admission::permits::Lane;
use crate::db::now;
use crate::domain::Time;
use crate::http::{Caller, Handled, Ids, Role, State, ok};

#[derive(Serialize, ToSchema)]
struct Traffic {
    now: Time,
    /// The completed seconds among the last 120 that had calls, oldest first.
    seconds: Vec<TrafficSecond>,
    /// How many nodes did not answer, so that their counts are missing.
    silent_nodes: usize,
}

#[derive(Serialize, ToSchema)]
struct TrafficSecond {
    at: Time,
    /// The number of calls for each problem code, and for `reserved`, `entered` and `repeated` (a retry).
    outcomes: BTreeMap<String, u64>,
    /// The median latency inside the node that decided the call. Latencies are rounded up by at most 9%.
    p50_ms: f64,
    p99_ms: f64,
    max_ms: f64,
}

/// How calls to reserve and to enter were answered, over all nodes. For any key.
///
/// Nodes count only from the first call to this route until 150 s after the last.
#[utoipa::path(
    get, path = "/v1/activities/{activity}/traffic", tag = "reading", security(("bearer" = [])),
    responses((status = 200, description = "The last two minutes", body = Traffic)),
)]
pub async fn get_traffic(app: State, caller: Caller, ids: Ids) -> Handled {
    caller.require(Role::KEYS)?;
    let _permit = app.server.permits.take(Lane::Admin)?;
    app.node.ownership.owner(ids.activity()?).await?;
    let now = now();
    let (seconds, silent_nodes) = app.node.traffic.of_all_nodes(ids.activity()?).await;
    let seconds = seconds.into_iter().filter_map(|(at, second)| {
        let [p50_ms, p99_ms, max_ms] = [0.5, 0.99, 1.0].map(|share| second.latency_ms(share));
        let at = DateTime::from_timestamp_secs(at)?.into();
        Some(TrafficSecond { at, outcomes: second.outcomes, p50_ms, p99_ms, max_ms })
    });
    ok(&Traffic { now, seconds: seconds.collect(), silent_nodes })
}
