//! The actor around a segment's step, and the clock that makes it expire holds.

use std::sync::Arc;

use ractor::{Actor, ActorProcessingErr, ActorRef};

use super::handle::{ActivityHandle, Responder, Unanswered};
use super::sequencer::Envelope;
use crate::db::now;
use crate::domain::segment::{Message, Segment};
use crate::domain::{Answer, Command, Time};
use crate::timing::LONGEST_SLEEP;

pub struct SegmentActor {
    pub sequencer: ActorRef<Envelope>,
}

impl Actor for SegmentActor {
    type Msg = Message<Responder>;
    type State = Segment<Responder>;
    type Arguments = Segment<Responder>;

    async fn pre_start(&self, _: ActorRef<Self::Msg>, segment: Self::State) -> Result<Self::State, ActorProcessingErr> {
        Ok(segment)
    }

    async fn handle(
        &self,
        _: ActorRef<Self::Msg>,
        message: Self::Msg,
        segment: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        for message in segment.step(message, now()) {
            self.sequencer.cast(Envelope::Message(message)).map_err(|_| "the sequencer has stopped")?;
        }
        Ok(())
    }
}

/// Expires every hold that is due, and returns the next deadline. Each batch waits for the commit of the one before,
/// which is what meters a mass expiry.
pub async fn sweep(live: &ActivityHandle, segment: usize) -> Result<Option<Time>, Unanswered> {
    loop {
        let started = now();
        match live.call_segment(segment, Command::Sweep, None).await?.0 {
            Ok(Answer::Swept { next }) if next.is_none_or(|next| next > started) => return Ok(next),
            _ => {}
        }
    }
}

/// Runs until the segment stops.
pub async fn keep_sweeping(live: Arc<ActivityHandle>, segment: usize) {
    while let Ok(next) = sweep(&live, segment).await {
        // The sweeper also wakes at the opening, because the first call after that starts the draw.
        let opening = Some(live.latest().rules.terms.opens_at).filter(|&opens_at| opens_at > now());
        let next = next.into_iter().chain(opening).min();
        tokio::time::sleep(next.map_or(LONGEST_SLEEP, |next| next.since(now()).min(LONGEST_SLEEP))).await;
    }
}
