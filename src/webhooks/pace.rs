//! Decides when to send. A failed event backs off on its own, so it delays no other. An endpoint that fails every event
//! gets only occasional probes. In a rush, deliveries slow down to leave the machine to buyers.

use std::time::{Duration, Instant};

use super::sender::Failed;
pub use crate::admission::load::is_rush;

/// The most requests in flight from one node to one endpoint.
pub const IN_FLIGHT: usize = 16;
/// The pause between batches for an endpoint that is slowed down.
pub const SLOW_PAUSE: Duration = Duration::from_millis(200);

const FIRST_RETRY: Duration = Duration::from_secs(5);
const LONGEST_RETRY: Duration = Duration::from_secs(12 * 3600);
/// This many retries span three days.
const RETRIES: u32 = 14;
const JITTER: f64 = 0.2;

/// After this many failures in a row, the endpoint counts as failing. One event alone cannot fail this often.
const STREAK: u32 = RETRIES + 2;
const FIRST_PROBE: Duration = Duration::from_secs(1);
const LONGEST_PROBE: Duration = Duration::from_secs(10);

/// How long an event waits after failing at this step of its schedule. `None` means that it becomes a dead letter.
pub fn retry_in(step: u32, retry_after: Duration) -> Option<Duration> {
    let wait = || (FIRST_RETRY * 3_u32.pow(step)).max(retry_after).min(LONGEST_RETRY);
    (step < RETRIES).then(|| wait().mul_f64(1.0 + JITTER * rand::random::<f64>()))
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pace {
    Full,
    Slow,
    Probing,
}

/// What this node has lately seen of one endpoint.
#[derive(Default)]
pub struct Health {
    streak: u32,
    is_outage: bool,
    last_failure: Option<Instant>,
    probes: u32,
}

impl Health {
    pub fn note(&mut self, outcome: &Result<(), Failed>, now: Instant) {
        match outcome {
            Ok(()) => *self = Self::default(),
            Err(failed) => {
                self.streak = self.streak.saturating_add(1);
                self.is_outage = failed.is_outage;
                self.last_failure = Some(now);
            }
        }
    }

    pub fn is_failing(&self) -> bool {
        self.streak >= STREAK
    }

    /// A failing endpoint that still answers may be refusing only a long run of events. Outside a rush it is slowed
    /// down rather than probed, since only sending them finds the end of that run.
    pub fn pace(&self, is_rush: bool) -> Pace {
        match self.is_failing() {
            true if self.is_outage || is_rush => Pace::Probing,
            false if !is_rush => Pace::Full,
            _ => Pace::Slow,
        }
    }

    pub fn is_probe_due(&self, now: Instant) -> bool {
        let wait = FIRST_PROBE.saturating_mul(2_u32.saturating_pow(self.probes)).min(LONGEST_PROBE);
        self.last_failure.is_none_or(|failure| now >= failure + wait)
    }

    pub fn note_probe(&mut self) {
        self.probes = self.probes.saturating_add(1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retries_start_in_seconds_and_end_after_three_days() {
        let waits = || (0..).map_while(|step| retry_in(step, Duration::ZERO)).collect::<Vec<_>>();
        let hours = waits().iter().sum::<Duration>().as_secs() / 3600;
        assert!((72..=89).contains(&hours), "{hours} hours");
        assert!((5..=6).contains(&waits()[0].as_secs()));
        assert_ne!(waits(), waits(), "there is no jitter");
    }

    #[test]
    fn retry_after_is_heeded_up_to_the_longest_wait() {
        assert!((600..=720).contains(&retry_in(0, Duration::from_secs(600)).unwrap().as_secs()));
        assert!(retry_in(0, Duration::MAX).unwrap() <= LONGEST_RETRY.mul_f64(1.0 + JITTER));
    }

    #[test]
    fn only_a_streak_slows_an_endpoint_and_one_success_ends_it() {
        let mut health = Health::default();
        let now = Instant::now();
        let paces = |health: &Health| [health.pace(false), health.pace(true)];
        let refused = Failed::of_event("answered 500");
        for _ in 0..=RETRIES {
            health.note(&Err(refused.clone()), now);
        }
        assert_eq!(paces(&health), [Pace::Full, Pace::Slow]);

        health.note(&Err(refused.clone()), now);
        assert_eq!(paces(&health), [Pace::Slow, Pace::Probing]);
        health.note(&Err(Failed { is_outage: true, ..refused }), now);
        assert_eq!(paces(&health), [Pace::Probing, Pace::Probing]);
        (0..100).for_each(|_| health.note_probe());
        assert!(!health.is_probe_due(now + FIRST_PROBE) && health.is_probe_due(now + LONGEST_PROBE));

        health.note(&Ok(()), now);
        assert_eq!(paces(&health), [Pace::Full, Pace::Slow]);
    }
}
