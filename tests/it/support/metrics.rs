//! A node's metrics, as Prometheus reads them.

use super::stack::Stack;
use super::wait::until;

impl Stack {
    /// The value of one series, named without its prefix: `in_flight{lane="paying"}`.
    pub async fn metric(&self, series: &str) -> f64 {
        let (text, start) = (self.node.auditor().get("/metrics").await.text, format!("doorbuster_{series} "));
        let value = text.lines().find_map(|line| line.strip_prefix(&start));
        value.unwrap_or_else(|| panic!("no {series} in {text}")).parse().unwrap()
    }

    pub async fn until_metric(&self, series: &str, value: u32) {
        until(&format!("{series} is {value}"), async || self.metric(series).await == f64::from(value)).await;
    }
}
