//! The actor around the sequencer's step. One commit is in flight at a time, and the next takes all that gathered
//! meanwhile. The view is updated after the commit, and replies leave after that.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Instant;

use futures_util::FutureExt;
use ractor::{Actor, ActorProcessingErr, ActorRef};

use super::handle::Responder;
use super::view::View;
use crate::db::now;
use crate::domain::segment::Message;
use crate::domain::sequencer::{Batch, Sequencer, SequencerMessage};
use crate::events::{LogError, Writer};
use crate::metrics::METRICS;

pub enum Envelope {
    /// Segments and sequencer need each other's addresses, so the sequencer learns them in its first message.
    Start(Vec<ActorRef<Message<Responder>>>),
    Message(SequencerMessage<Responder>),
    Committed(Box<(Result<Writer, LogError>, Batch<Responder>)>),
}

pub struct SequencerActor;

pub struct SequencerState {
    pub sequencer: Sequencer<Responder>,
    pub view: Arc<View>,
    /// `None` while a commit is in flight, because the commit's task has it.
    pub writer: Option<Writer>,
    pub segments: Vec<ActorRef<Message<Responder>>>,
}

impl Actor for SequencerActor {
    type Msg = Envelope;
    type State = SequencerState;
    type Arguments = SequencerState;

    async fn pre_start(&self, _: ActorRef<Self::Msg>, state: Self::State) -> Result<Self::State, ActorProcessingErr> {
        Ok(state)
    }

    async fn handle(
        &self,
        myself: ActorRef<Self::Msg>,
        message: Envelope,
        state: &mut SequencerState,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            Envelope::Start(segments) => state.segments = segments,
            Envelope::Message(message) => state.sequencer.step(message, now()),
            Envelope::Committed(result) => {
                let (writer, batch) = *result;
                publish(&state.view, batch, state.writer.insert(writer?));
            }
        }
        state.commit_next(&myself)
    }
}

impl SequencerState {
    fn deliver(&mut self) -> Result<(), ActorProcessingErr> {
        for (segment, message) in self.sequencer.messages() {
            self.segments[segment].cast(message).map_err(|_| "a segment has stopped")?;
        }
        Ok(())
    }

    fn commit_next(&mut self, myself: &ActorRef<Envelope>) -> Result<(), ActorProcessingErr> {
        while self.writer.is_some()
            && let Some(batch) = self.sequencer.next_batch(now())
        {
            self.deliver()?;
            match self.writer.take_if(|writer| !batch.events.is_empty() || writer.needs_renewal()) {
                Some(writer) => drop(tokio::spawn(commit(myself.clone(), writer, batch))),
                None => publish(&self.view, batch, self.writer.as_ref().expect("it was not taken")),
            }
        }
        self.deliver()
    }
}

fn publish(view: &View, batch: Batch<Responder>, writer: &Writer) {
    METRICS.events.inc_by(batch.events.len() as u64);
    crate::admission::load::LOAD.count_events(batch.events.len());
    view.advance(&batch.events, batch.state, writer.trusted_until());
    for (responder, outcome, seq) in batch.replies {
        responder.answer((outcome, seq));
    }
}

/// Runs in a task of its own, which no request can cancel.
async fn commit(sequencer: ActorRef<Envelope>, writer: Writer, batch: Batch<Responder>) {
    let started = Instant::now();
    let committing = AssertUnwindSafe(writer.commit(&batch.events, batch.at.max(now())));
    // After a panic that was not caught, the sequencer would wait for its writer forever.
    let Ok(writer) = committing.catch_unwind().await else { return sequencer.stop(Some("a commit panicked".into())) };
    if writer.is_err() {
        METRICS.commit_failures.inc();
    } else if !batch.events.is_empty() {
        METRICS.commit_seconds.observe(started.elapsed().as_secs_f64());
        METRICS.commit_batch_events.observe(batch.events.len() as f64);
    }
    // A sequencer that has stopped drops the batch, and with it the responders.
    let _ = sequencer.cast(Envelope::Committed(Box::new((writer, batch))));
}
