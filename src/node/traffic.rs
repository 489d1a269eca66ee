//! How buyers are being answered, second by second. Refusals leave no event, so this is the only record of them.
//! It is kept in memory, and only for activities that someone is watching. Each node counts the answers that it decides.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use hashbrown::HashMap;
use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};

use super::Node;
use crate::domain::ActivityId;
use crate::events::now;

/// Where one node asks another for its counts, followed by the activity's id.
pub const TRAFFIC_PATH: &str = "/peers/traffic/";
const KEPT_SECONDS: i64 = 120;
/// A browser slows a hidden tab's timers to one a minute.
const WATCH_LASTS: Duration = Duration::from_secs(150);
const PEER_TIMEOUT: Duration = Duration::from_millis(800);
/// Latencies are counted in steps that are 9% apart.
const STEPS_PER_DOUBLING: f64 = 8.0;

/// By Unix time.
pub type Seconds = BTreeMap<i64, Second>;

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Second {
    pub outcomes: BTreeMap<String, u64>,
    latency_steps: BTreeMap<u8, u64>,
}

impl Second {
    /// The time within which this share of the answers was given, rounded up to a step.
    pub fn latency_ms(&self, share: f64) -> f64 {
        let mut left = share * self.latency_steps.values().sum::<u64>() as f64;
        let reached = self.latency_steps.iter().find(|&(_, &count)| {
            left -= count as f64;
            left <= 0.0
        });
        reached.map_or(0.0, |(&step, _)| (f64::from(step) / STEPS_PER_DOUBLING).exp2().round() / 1000.0)
    }

    fn add(&mut self, other: Self) {
        other.outcomes.into_iter().for_each(|(name, count)| *self.outcomes.entry(name).or_default() += count);
        other.latency_steps.into_iter().for_each(|(step, count)| *self.latency_steps.entry(step).or_default() += count);
    }
}

/// One call to a watched activity, from its start.
pub struct Stopwatch(Arc<Watch>, Instant);

impl Stopwatch {
    pub fn count(self, outcome: &str) {
        self.0.count(outcome, self.1.elapsed());
    }
}

/// When it was last looked at, and the counts.
struct Watch(Mutex<(Instant, Seconds)>);

impl Watch {
    fn count(&self, outcome: &str, took: Duration) {
        let step = ((took.as_secs_f64() * 1e6).log2() * STEPS_PER_DOUBLING).ceil() as u8;
        let (at, seconds) = (now().utc().timestamp(), &mut self.0.lock().1);
        let second = seconds.entry(at).or_default();
        *second.latency_steps.entry(step).or_default() += 1;
        match second.outcomes.get_mut(outcome) {
            Some(count) => *count += 1,
            None => drop(second.outcomes.insert(outcome.to_owned(), 1)),
        }
    }
}

#[derive(Default)]
pub struct Traffic {
    /// Spares a crowd the lock while nobody watches anything.
    is_watched: AtomicBool,
    watches: RwLock<HashMap<ActivityId, Arc<Watch>>>,
}

impl Traffic {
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
        let (this_second, (looked_at, seconds)) = (now().utc().timestamp(), &mut *watch.0.lock());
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
}

impl Node {
    /// The counts of all nodes together, and how many nodes did not give theirs.
    pub async fn traffic_of(&self, activity: &ActivityId) -> (Seconds, usize) {
        let (others, path) = (self.cluster.others(), format!("{TRAFFIC_PATH}{activity}"));
        let asked = others.iter().map(|other| async {
            let request = self.peers.request(reqwest::Method::GET, other, &path).timeout(PEER_TIMEOUT);
            request.send().await?.error_for_status()?.json::<Seconds>().await
        });
        let (mut all, answers) = (self.traffic.look(activity), join_all(asked).await);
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
        watch.0.into_inner().1.into_values().for_each(|second| all.add(second));

        assert_eq!(all.outcomes["reserved"], 100);
        for (share, exact) in [(0.5, 50.0), (0.99, 99.0), (1.0, 100.0)] {
            assert!((exact..exact * 1.1).contains(&all.latency_ms(share)), "{share}: {}", all.latency_ms(share));
        }
    }
}
