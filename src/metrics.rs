//! What the process counts, for Prometheus. No label holds anything that a caller can choose.

use std::sync::LazyLock;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::registry::{Metric, Registry};

type Labelled<M> = Family<[(&'static str, &'static str); 1], M>;

pub static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

pub struct Metrics {
    registry: Registry,
    pub events: Counter,
    pub audits: Counter,
    pub audit_findings: Labelled<Counter>,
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
        metrics! {
            events: "Events committed" = Counter::default(),
            audits: "Audits that ran to their end" = Counter::default(),
            audit_findings: "Differences that audits found, by place" = Family::default(),
        }
    }

    /// In the OpenMetrics text format.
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
