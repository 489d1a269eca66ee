//! Counts the replies to purchases: in the metrics, and in their activity's traffic if someone is watching that.

use std::sync::LazyLock;

use axum::http::StatusCode;
use prometheus_client::metrics::counter::Counter;

use crate::cluster::traffic::Stopwatch;
use crate::domain::ActivityId;
use crate::http::problem::{OK, REFUSALS};
use crate::http::reply::Rendered;
use crate::http::{App, Code, Problem};
use crate::metrics::METRICS;
use crate::service::reserve::Goal;

static RESERVED: LazyLock<Counter> = LazyLock::new(|| METRICS.outcome("reserved"));

pub struct Tally(Option<Stopwatch>);

impl Tally {
    /// Makes the series of replies appear. One that starts at zero lets an alert see its first rise.
    pub fn start_series() {
        LazyLock::force(&REFUSALS);
        LazyLock::force(&RESERVED);
        LazyLock::force(&OK);
    }

    /// Starts the clock on a request.
    pub fn start(app: &App, activity: Option<&ActivityId>) -> Self {
        Self(activity.and_then(|activity| app.node.traffic.watch_of(activity)))
    }

    pub fn reply(&self, goal: Goal, reply: Result<Rendered, Problem>) -> Rendered {
        let rendered = match reply {
            Ok(rendered) => rendered,
            Err(problem) => return self.problem(problem),
        };
        match (rendered.status, goal) {
            (StatusCode::CREATED, Goal::Hold) => self.count(&RESERVED, "reserved"),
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

    fn count(&self, metric: &Counter, outcome: &str) {
        metric.inc();
        if let Some(watch) = &self.0 {
            watch.count(outcome);
        }
    }
}
