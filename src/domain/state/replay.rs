//! Folds a stream into both states. Allocations are never logged, so any number of segments gives the same sale.

use crate::domain::{Activity, Buyers, Event, InvalidEvent};

#[derive(Debug)]
pub struct Replay {
    pub activity: Activity,
    /// One for each segment.
    pub buyers: Vec<Buyers>,
}

impl Replay {
    /// Starts from a stream's first event.
    pub fn new(created: &Event, segments: usize) -> Result<Self, InvalidEvent> {
        Ok(Self { activity: Activity::created(created)?, buyers: (0..segments).map(|_| Buyers::default()).collect() })
    }

    pub fn apply(&mut self, event: &Event) -> Result<(), InvalidEvent> {
        let Some(buyer) = event.buyer() else { return self.activity.apply(event) };
        let segment = buyer.shard().segment(self.buyers.len());
        self.buyers[segment].apply(event)?;
        self.activity.apply(event)?;
        if let Event::Entered(_) = event {
            self.activity.entries.learn_taken(buyer, self.buyers[segment].taken(buyer));
        }
        Ok(())
    }
}
