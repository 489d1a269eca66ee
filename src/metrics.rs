//! The process's Prometheus metrics. No label holds a value that a caller can choose, so the series are bounded.

use std::sync::LazyLock;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

type Labelled<M> = Family<[(&'static str, &'static str); 1], M>;

pub static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

pub struct Metrics {
    registry: Registry,
    pub events: Counter,
    pub audits: Counter,
    pub audit_findings: Labelled<Counter>,
    outcomes: Family<[(&'static str, String); 1], Counter>,
    pub reservation_seconds: Histogram,
    pub commit_seconds: Histogram,
    pub commit_batch_events: Histogram,
    pub commit_failures: Counter,
    pub reloads: Counter,
    pub halted_activities: Gauge,
    pub clock_jumps: Counter,
    pub clock_skew_seconds: Gauge,
    pub task_panics: Counter,
    pub audit_age_seconds: Gauge,
    pub in_flight: Labelled<Gauge>,
    pub in_flight_limit: Labelled<Gauge>,
    pub connections: Labelled<Gauge>,
    pub connections_limit: Labelled<Gauge>,
    pub projection_lag_events: Gauge,
    pub mirror_lag_events: Gauge,
    pub webhook_lag_events: Gauge,
    pub webhook_deliveries: Counter,
    pub webhook_failures: Counter,
    pub webhook_dead_letters: Counter,
    pub suspended_webhooks: Gauge,
}

impl Metrics {
    fn new() -> Self {
        let mut registry = Registry::with_prefix("doorbuster");
        macro_rules! metrics {
            ($($name:ident: $help:literal = $metric:expr,)*) => {
                Self {
                    $($name: registered(&mut registry, stringify!($name), $help, $metric),)*
                    registry,
                }
            };
        }
        let seconds = || Histogram::new(exponential_buckets(0.000_25, 2.0, 16));
        metrics! {
            events: "Events committed" = Counter::default(),
            audits: "Audits that ran to their end" = Counter::default(),
            audit_findings: "Differences that audits found, by place" = Family::default(),
            outcomes: "Replies, by problem code, or else reserved or ok" = Family::default(),
            reservation_seconds: "From handing a reservation to its segment until its reply" = seconds(),
            commit_seconds: "Time to commit a batch of events" = seconds(),
            commit_batch_events: "Events in a commit" = Histogram::new(exponential_buckets(1.0, 2.0, 14)),
            commit_failures: "Commits and renewals of a lease that failed" = Counter::default(),
            reloads: "Loads of an activity after its commit or one of its actors failed" = Counter::default(),
            halted_activities: "Activities on this node that are halted" = Gauge::default(),
            clock_jumps: "Jumps of the database's clock" = Counter::default(),
            clock_skew_seconds: "How far the database's clock has jumped ahead of the node's time" = Gauge::default(),
            task_panics: "Panics of background tasks, each of which was started again" = Counter::default(),
            audit_age_seconds: "The longest that a loaded activity has gone without an audit" = Gauge::default(),
            in_flight: "Permits in use, by lane" = Family::default(),
            in_flight_limit: "Permits, by lane" = Family::default(),
            connections: "Open connections, by pool" = Family::default(),
            connections_limit: "Connections that may be open, by pool" = Family::default(),
            projection_lag_events: "Events not yet projected, over all loaded activities" = Gauge::default(),
            mirror_lag_events: "Events not yet in the mirror, over all loaded activities" = Gauge::default(),
            webhook_lag_events: "Events not yet queued for a webhook, over all loaded activities" = Gauge::default(),
            webhook_deliveries: "Attempts that a webhook accepted" = Counter::default(),
            webhook_failures: "Attempts that a webhook failed" = Counter::default(),
            webhook_dead_letters: "Deliveries that were given up" = Counter::default(),
            suspended_webhooks: "Webhooks that are sent nothing until an admin enables them" = Gauge::default(),
        }
    }

    /// Returns the counter for a reply code. This takes a lock, so callers keep the counter.
    pub fn outcome(&self, code: &str) -> Counter {
        self.outcomes.get_or_create_owned(&[("code", code.to_owned())])
    }

    /// Renders all metrics in the OpenMetrics text format.
    pub fn text(&self) -> String {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry).expect("a string takes any text");
        text
    }
}

fn registered<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}
