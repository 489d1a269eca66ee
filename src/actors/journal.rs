//! The actor around the journal's step. One commit is in flight at a time, and the next takes all that gathered
//! meanwhile. The view is updated after the commit, and replies leave after that.

use std::sync::Arc;
use std::time::Instant;

use ractor::{Actor, ActorProcessingErr, ActorRef};

use super::live::Ticket;
use super::view::View;
use crate::domain::journal::{Batch, Journal, Note};
use crate::domain::segment::Message;
use crate::events::{LogError, Writer, now};
use crate::metrics::METRICS;

pub enum JournalMessage {
    /// Segments and journal need each other's addresses, so the journal learns them in its first message.
    Start(Vec<ActorRef<Message<Ticket>>>),
    Note(Note<Ticket>),
    Committed(Box<(Result<Writer, LogError>, Batch<Ticket>)>),
}

pub struct JournalActor {
    pub view: Arc<View>,
}

pub struct JournalState {
    pub journal: Journal<Ticket>,
    /// Away while a commit is in flight.
    pub writer: Option<Writer>,
    pub segments: Vec<ActorRef<Message<Ticket>>>,
}

impl Actor for JournalActor {
    type Msg = JournalMessage;
    type State = JournalState;
    type Arguments = JournalState;

    async fn pre_start(&self, _: ActorRef<Self::Msg>, state: JournalState) -> Result<JournalState, ActorProcessingErr> {
        Ok(state)
    }

    async fn handle(
        &self,
        myself: ActorRef<Self::Msg>,
        message: JournalMessage,
        state: &mut JournalState,
    ) -> Result<(), ActorProcessingErr> {
        match message {
            JournalMessage::Start(segments) => state.segments = segments,
            JournalMessage::Note(note) => state.journal.step(note, now()),
            JournalMessage::Committed(result) => {
                let (writer, batch) = *result;
                self.publish(batch, state.writer.insert(writer?));
            }
        }
        self.commit_next(&myself, state)
    }
}

impl JournalState {
    fn deliver(&mut self) -> Result<(), ActorProcessingErr> {
        for (segment, message) in self.journal.messages() {
            self.segments[segment].cast(message).map_err(|_| "a segment has stopped")?;
        }
        Ok(())
    }
}

impl JournalActor {
    fn commit_next(
        &self,
        myself: &ActorRef<JournalMessage>,
        state: &mut JournalState,
    ) -> Result<(), ActorProcessingErr> {
        while state.writer.is_some()
            && let Some(batch) = state.journal.next_batch(now())
        {
            state.deliver()?;
            match state.writer.take_if(|writer| !batch.events.is_empty() || writer.needs_renewal()) {
                Some(writer) => drop(tokio::spawn(commit(myself.clone(), writer, batch))),
                None => self.publish(batch, state.writer.as_ref().expect("it was not taken")),
            }
        }
        state.deliver()
    }

    fn publish(&self, batch: Batch<Ticket>, writer: &Writer) {
        METRICS.events.inc_by(batch.events.len() as u64);
        self.view.advance(&batch.events, batch.snapshot, writer.trusted_until());
        for (ticket, outcome, seq) in batch.replies {
            ticket.answer((outcome, seq));
        }
    }
}

/// Runs in a task of its own, which no request can cancel.
async fn commit(journal: ActorRef<JournalMessage>, writer: Writer, batch: Batch<Ticket>) {
    // Were this task to panic, the journal would wait for its writer for good.
    struct StopUnlessDone(Option<ActorRef<JournalMessage>>);
    impl Drop for StopUnlessDone {
        fn drop(&mut self) {
            self.0.take().inspect(|journal| journal.stop(Some("a commit panicked".into())));
        }
    }

    let mut guard = StopUnlessDone(Some(journal));
    let started = Instant::now();
    let writer = writer.commit(&batch.events, batch.at.max(now())).await;
    if writer.is_err() {
        METRICS.commit_failures.inc();
    } else if !batch.events.is_empty() {
        METRICS.commit_seconds.observe(started.elapsed().as_secs_f64());
        METRICS.commit_batch_events.observe(batch.events.len() as f64);
    }
    // A journal that has stopped drops the batch, and with it the tickets.
    if let Some(journal) = guard.0.take() {
        let _ = journal.cast(JournalMessage::Committed(Box::new((writer, batch))));
    }
}
