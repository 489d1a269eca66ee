//! The routes that report what buyers asked for and how they were answered: over time, and for each item.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::admission::permits::Lane;
use crate::db::now;
use crate::demand::{Demand, History, Outcomes};
use crate::domain::{Invalid, Time};
use crate::http::{Caller, Handled, Ids, Query, Role, State, ok};

const USUAL_SECONDS: i64 = 120;
const PROJECTIONS_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct TrafficQuery {
    /// The period's first second. Default: 120 s before its end.
    from: Option<Time>,
    /// The second after the period. Default: the current one.
    to: Option<Time>,
}

#[derive(Serialize, ToSchema)]
struct Traffic {
    now: Time,
    /// The second of the activity's first call.
    #[schema(required)]
    since: Option<Time>,
    /// How many seconds each of `seconds` adds up. It is 1 unless the period's calls span more than 600 seconds.
    step_seconds: i64,
    /// The period's completed seconds that had calls, oldest first.
    seconds: Vec<TrafficSecond>,
    /// The outcomes of all of the activity's calls, whatever the period.
    #[schema(value_type = BTreeMap<String, u64>)]
    totals: Outcomes,
    /// How many nodes did not store their latest counts, so that those are missing.
    silent_nodes: usize,
}

#[derive(Serialize, ToSchema)]
struct TrafficSecond {
    at: Time,
    /// The number of calls for each problem code, and for `reserved`, `entered`, `changed` and `repeated` (a retry).
    outcomes: BTreeMap<String, u64>,
    /// The median latency inside the node that decided the call. Latencies are rounded up by at most 9%.
    p50_ms: f64,
    p99_ms: f64,
    max_ms: f64,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Demand)]
struct DemandBody<'a> {
    activity: &'a str,
    #[serde(flatten)]
    demand: Demand,
    /// How many nodes did not store their latest counts, so that those are missing.
    silent_nodes: usize,
}

/// How calls to reserve and to enter were answered, over all nodes. For any key.
#[utoipa::path(
    get, path = "/v1/activities/{activity}/traffic", tag = "reading", security(("bearer" = [])), params(TrafficQuery),
    responses((status = 200, description = "The period, by default the last two minutes", body = Traffic)),
)]
pub async fn get_traffic(app: State, caller: Caller, ids: Ids, query: Query) -> Handled {
    caller.require(Role::KEYS)?;
    let TrafficQuery { from, to } = query.parse()?;
    if from.zip(to).is_some_and(|(from, to)| from > to) {
        return Err(Invalid::new("from", "must not be after `to`").into());
    }
    let _permit = app.server.permits.take(Lane::Admin)?;
    let stream = app.node.ownership.head(ids.activity()?).await?.stream;
    let now = now();
    let end = to.map_or(now, |to| to.min(now)).unix_seconds();
    let start = from.map_or(end - USUAL_SECONDS, Time::unix_seconds);
    let silent_nodes = app.node.traffic.gather(&stream.activity).await;
    let History { since, totals, step_seconds, steps } = app.node.traffic.store.history(&stream, start..end).await?;
    let seconds = steps.into_iter().map(|step| {
        let [p50_ms, p99_ms, max_ms] = step.latencies_ms([0.5, 0.99, 1.0]);
        TrafficSecond { at: Time::from_unix_seconds(step.at), outcomes: step.outcomes, p50_ms, p99_ms, max_ms }
    });
    let since = since.map(Time::from_unix_seconds);
    ok(&Traffic { now, since, step_seconds, seconds: seconds.collect(), totals, silent_nodes })
}

/// How many people asked for the sale and for each item, and how many of them got nothing. For any key.
#[utoipa::path(
    get, path = "/v1/activities/{activity}/demand", tag = "reading", security(("bearer" = [])),
    responses((status = 200, description = "The demand so far, over all nodes", body = DemandBody)),
)]
pub async fn get_demand(app: State, caller: Caller, ids: Ids) -> Handled {
    caller.require(Role::KEYS)?;
    let _permit = app.server.permits.take(Lane::Transfer)?;
    let head = app.node.ownership.head(ids.activity()?).await?;
    let stream = &head.stream;
    let silent_nodes = app.node.traffic.gather(&stream.activity).await;
    // In a rush the orders lag behind. The answer does not depend on them, except for the holds that a queue has made.
    app.node.projections.wait_for(stream, head.seq, PROJECTIONS_TIMEOUT).await?;
    let demand = app.node.traffic.store.demand(stream).await?;
    ok(&DemandBody { activity: &stream.activity, demand, silent_nodes })
}
