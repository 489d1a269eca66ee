//! Folds a stream into both states. Dealing is never logged, so any number of segments gives the same sale.

use super::{Activity, Broken, Buyers, Event};

#[derive(Debug)]
pub struct Replay {
    pub activity: Activity,
    /// One for each segment.
    pub buyers: Vec<Buyers>,
}

impl Replay {
    /// Starts from a stream's first event.
    pub fn new(created: &Event, segments: usize) -> Result<Self, Broken> {
        Ok(Self { activity: Activity::created(created)?, buyers: (0..segments).map(|_| Buyers::default()).collect() })
    }

    pub fn apply(&mut self, event: &Event) -> Result<(), Broken> {
        if let Some(hold) = event.hold() {
            let segment = hold.id.home().segment(self.buyers.len());
            self.buyers[segment].apply(event)?;
        }
        self.activity.apply(event)
    }
}
