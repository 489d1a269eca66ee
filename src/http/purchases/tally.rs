//! Counts the replies to purchases, in the metrics and in their activity's demand.

use std::sync::LazyLock;
use std::time::Instant;

use axum::http::StatusCode;
use prometheus_client::metrics::counter::Counter;

use crate::cluster::traffic::Traffic;
use crate::db::clock::time_at;
use crate::demand::Answered;
use crate::domain::{ActivityId, BuyerId, RequestedLine};
use crate::http::problem::{OK, REFUSALS};
use crate::http::reply::Rendered;
use crate::http::{App, Code, Problem};
use crate::metrics::METRICS;
use crate::service::reserve::{Goal, Purchase};

const RESERVED_OUTCOME: &str = "reserved";

static RESERVED: LazyLock<Counter> = LazyLock::new(|| METRICS.outcome(RESERVED_OUTCOME));

#[derive(Clone, Copy)]
pub struct Tally<'a> {
    traffic: &'a Traffic,
    /// With none, replies count only in the metrics.
    activity: Option<&'a ActivityId>,
    purchase: Option<&'a Purchase>,
    started: Instant,
    stopped: Option<Instant>,
}

impl<'a> Tally<'a> {
    /// Makes the series of replies appear. One that starts at zero lets an alert see its first rise.
    pub fn start_series() {
        LazyLock::force(&REFUSALS);
        LazyLock::force(&RESERVED);
        LazyLock::force(&OK);
    }

    /// Starts the clock on a request.
    pub fn start(app: &'a App, activity: Option<&'a ActivityId>) -> Self {
        Self { traffic: &app.node.traffic, activity, purchase: None, started: Instant::now(), stopped: None }
    }

    /// Reads the clock once for all the replies of a batch.
    pub fn stopped(self) -> Self {
        Self { stopped: Some(Instant::now()), ..self }
    }

    /// Counts the reply for this purchase's buyer and items too.
    pub fn of(self, purchase: &'a Purchase) -> Self {
        Self { purchase: Some(purchase), ..self }
    }

    pub fn reply(&self, goal: Goal, reply: Result<Rendered, Problem>) -> Rendered {
        let rendered = match reply {
            Ok(rendered) => rendered,
            Err(problem) => return self.problem(problem),
        };
        match (rendered.status, goal) {
            (StatusCode::CREATED, Goal::Hold) => self.count(&RESERVED, RESERVED_OUTCOME),
            (StatusCode::CREATED, Goal::Entry) => self.count(&OK, "entered"),
            _ => self.count(&OK, "repeated"),
        }
        rendered
    }

    pub fn problem(&self, problem: Problem) -> Rendered {
        self.count_problem(problem.code());
        problem.render()
    }

    pub fn count_problem(&self, code: Code) {
        self.count(&REFUSALS[code as usize], code.into());
    }

    fn count(&self, metric: &Counter, outcome: &'static str) {
        metric.inc();
        self.count_demand(outcome);
    }

    pub fn count_demand(&self, outcome: &'static str) {
        let asked = self.purchase.map(|purchase| (&purchase.buyer, &purchase.lines[..]));
        self.count_asking(outcome, outcome == RESERVED_OUTCOME, asked);
    }

    /// A buyer who changes their hold asks for its new items, as a buyer who reserves them does.
    pub fn count_change(&self, refusal: Option<&Problem>, asked: Option<(&BuyerId, &[RequestedLine])>) {
        self.count_asking(refusal.map_or("changed", |problem| problem.code().into()), refusal.is_none(), asked);
    }

    fn count_asking(&self, outcome: &'static str, is_hold: bool, asked: Option<(&BuyerId, &[RequestedLine])>) {
        let Some(activity) = self.activity else { return };
        let stopped = self.stopped.unwrap_or_else(Instant::now);
        let second = time_at(stopped).unix_seconds();
        self.traffic.count(activity, Answered { second, outcome, took: stopped - self.started, is_hold }, asked);
    }
}
