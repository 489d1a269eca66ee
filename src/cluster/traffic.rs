//! Counts the answers given to buyers, second by second. Refusals leave no event, so this is the only record of them.
//! The counts are kept in memory, and only for activities that someone is watching. Each node counts its own answers.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use hashbrown::HashMap;
use hdrhistogram::Histogram;
use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};

use super::Membership;
use super::peers::Peers;
use crate::db::now;
use crate::domain::ActivityId;

/// Where one node asks another for its counts, followed by the activity's id.
pub const TRAFFIC_PATH: &str = "/peers/traffic/";
const KEPT_SECONDS: i64 = 120;
/// A browser slows a hidden tab's timers to one a minute.
const WATCH_LASTS: Duration = Duration::from_secs(150);
const PEER_TIMEOUT: Duration = Duration::from_millis(800);

/// The counts of each second, by Unix time.
pub type Seconds = BTreeMap<i64, Second>;

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Second {
    pub outcomes: BTreeMap<String, u64>,
    latencies: Latencies,
}

/// Latencies in microseconds, to within 7%. Nodes send them to each other as pairs of a latency and a count.
#[derive(Clone, Deserialize, Serialize)]
#[serde(from = "Vec<(u64, u64)>", into = "Vec<(u64, u64)>")]
struct Latencies(Histogram<u64>);

impl Default for Latencies {
    fn default() -> Self {
        Self(Histogram::new(1).expect("one significant digit is a valid precision"))
    }
}

impl From<Vec<(u64, u64)>> for Latencies {
    fn from(counts: Vec<(u64, u64)>) -> Self {
        let mut latencies = Self::default();
        for (micros, count) in counts {
            // The histogram grows as needed, so recording fails only for a latency of many centuries.
            let _ = latencies.0.record_n(micros, count);
        }
        latencies
    }
}

impl From<Latencies> for Vec<(u64, u64)> {
    fn from(latencies: Latencies) -> Self {
        latencies.0.iter_recorded().map(|step| (step.value_iterated_to(), step.count_at_value())).collect()
    }
}

impl Second {
    /// The time within which this share of the answers was given, rounded up.
    pub fn latency_ms(&self, share: f64) -> f64 {
        self.latencies.0.value_at_quantile(share) as f64 / 1000.0
    }

    fn add(&mut self, other: Self) {
        other.outcomes.into_iter().for_each(|(name, count)| *self.outcomes.entry(name).or_default() += count);
        let _ = self.latencies.0.add(other.latencies.0);
    }
}

/// Times one call to a watched activity.
pub struct Stopwatch(Arc<Watch>, Instant);

impl Stopwatch {
    pub fn count(&self, outcome: &str) {
        self.0.count(outcome, self.1.elapsed());
    }
}

/// When an activity's counts were last read, and the counts themselves.
struct Watch(Mutex<(Instant, Seconds)>);

impl Watch {
    fn count(&self, outcome: &str, took: Duration) {
        let at = now().utc().timestamp();
        let seconds = &mut self.0.lock().1;
        let second = seconds.entry(at).or_default();
        let _ = second.latencies.0.record((took.as_micros() as u64).max(1));
        match second.outcomes.get_mut(outcome) {
            Some(count) => *count += 1,
            None => drop(second.outcomes.insert(outcome.to_owned(), 1)),
        }
    }
}

pub struct Traffic {
    membership: Arc<Membership>,
    peers: Peers,
    /// Lets requests skip the lock while no activity is watched.
    is_watched: AtomicBool,
    watches: RwLock<HashMap<ActivityId, Arc<Watch>>>,
}

impl Traffic {
    pub fn new(membership: &Arc<Membership>, peers: &Peers) -> Arc<Self> {
        Arc::new(Self {
            membership: membership.clone(),
            peers: peers.clone(),
            is_watched: AtomicBool::new(false),
            watches: RwLock::default(),
        })
    }

    pub fn watch_of(&self, activity: &ActivityId) -> Option<Stopwatch> {
        let watch = self.is_watched.load(Ordering::Relaxed).then(|| self.watches.read().get(activity).cloned())??;
        Some(Stopwatch(watch, Instant::now()))
    }

    /// This node's counts for the seconds that are over. Starts or prolongs the watch.
    pub fn look(self: &Arc<Self>, activity: &ActivityId) -> Seconds {
        let start = || {
            self.is_watched.store(true, Ordering::Relaxed);
            let watch = Arc::new(Watch(Mutex::new((Instant::now(), Seconds::new()))));
            tokio::spawn(self.clone().end_when_left(activity.clone(), watch.clone()));
            watch
        };
        let watch = self.watches.write().entry(activity.clone()).or_insert_with(start).clone();
        let this_second = now().utc().timestamp();
        let (looked_at, seconds) = &mut *watch.0.lock();
        *looked_at = Instant::now();
        seconds.retain(|&at, _| at >= this_second - KEPT_SECONDS);
        seconds.range(..this_second).map(|(&at, second)| (at, second.clone())).collect()
    }

    async fn end_when_left(self: Arc<Self>, activity: ActivityId, watch: Arc<Watch>) {
        let time_left = || WATCH_LASTS.checked_sub(watch.0.lock().0.elapsed());
        while let Some(left) = time_left() {
            tokio::time::sleep(left).await;
        }
        let mut watches = self.watches.write();
        watches.remove(&activity);
        self.is_watched.store(!watches.is_empty(), Ordering::Relaxed);
    }

    /// The counts of all nodes together, and how many nodes did not give theirs.
    pub async fn of_all_nodes(self: &Arc<Self>, activity: &ActivityId) -> (Seconds, usize) {
        let others = self.membership.others();
        let path = format!("{TRAFFIC_PATH}{activity}");
        let asked = others.iter().map(|other| self.peers.get::<Seconds>(other, &path, PEER_TIMEOUT));
        let mut all = self.look(activity);
        let answers = join_all(asked).await;
        let silent = answers.iter().filter(|answer| answer.is_err()).count();
        answers.into_iter().flatten().flatten().for_each(|(at, second)| all.entry(at).or_default().add(second));
        (all, silent)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentile_is_at_most_one_step_too_high() {
        let watch = Watch(Mutex::new((Instant::now(), Seconds::new())));
        (1..=100).for_each(|millis| watch.count("reserved", Duration::from_millis(millis)));
        let mut all = Second::default();
        let sent = serde_json::to_string(&watch.0.into_inner().1).unwrap();
        serde_json::from_str::<Seconds>(&sent).unwrap().into_values().for_each(|second| all.add(second));

        assert_eq!(all.outcomes["reserved"], 100);
        for (share, exact) in [(0.5, 50.0), (0.99, 99.0), (1.0, 100.0)] {
            assert!((exact..exact * 1.1).contains(&all.latency_ms(share)), "{share}: {}", all.latency_ms(share));
        }
    }
}
