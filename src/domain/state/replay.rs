//! Folds a stream into both states. Allocations are never logged, so any number of segments gives the same sale.

use crate::domain::{Activity, ActivityKey, Buyers, Event, InvalidEvent};

#[derive(Debug)]
pub struct Replay {
    pub activity: Activity,
    /// One for each segment.
    pub buyers: Vec<Buyers>,
}

impl Replay {
    /// Starts from a stream's first event.
    pub fn new(created: &Event, segments: usize, key: ActivityKey) -> Result<Self, InvalidEvent> {
        Ok(Self {
            activity: Activity::created(created, key)?,
            buyers: (0..segments).map(|_| Buyers::default()).collect(),
        })
    }

    pub fn apply(&mut self, event: &Event) -> Result<(), InvalidEvent> {
        let Some(buyer) = event.buyer() else { return self.activity.apply(event) };
        // An erased buyer's reservations must stay in the segment that their ids lead to.
        let shard = event.hold().map_or_else(|| self.activity.state().rules.key.shard(buyer), |hold| hold.id.shard());
        let segment = shard.segment(self.buyers.len());
        self.buyers[segment].apply(event)?;
        self.activity.apply(event)?;
        if let Event::Entered(_) = event {
            self.activity.entries.learn_taken(buyer, self.buyers[segment].taken(buyer));
        }
        Ok(())
    }
}
