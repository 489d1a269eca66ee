//! A call is one or more commands whose caller is woken once, when each of them has been answered or dropped.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit as Permit, oneshot};
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::domain::{Answer, Refusal, Seq};

/// An outcome, and a seq at which that outcome is true.
pub type Reply<T = Answer> = (Result<T, Refusal>, Seq);

/// A reply for each command, in order. `None` means that the command's outcome is unknown.
pub type Replies = Vec<Option<Reply>>;

pub(super) struct Call {
    replies: Mutex<Replies>,
    caller: Option<oneshot::Sender<Replies>>,
    /// The permit is freed when the work ends, not when the client leaves, because permits bound the inboxes.
    permit: Option<Permit>,
    _in_flight: TaskTrackerToken,
}

impl Call {
    pub fn new(
        commands: usize,
        permit: Option<Permit>,
        in_flight: TaskTrackerToken,
    ) -> (Arc<Self>, oneshot::Receiver<Replies>) {
        let (caller, replies) = oneshot::channel();
        let unanswered = Mutex::new((0..commands).map(|_| None).collect());
        (Arc::new(Self { replies: unanswered, caller: Some(caller), permit, _in_flight: in_flight }), replies)
    }

    pub fn responder(self: &Arc<Self>, command: usize) -> Responder {
        Responder { call: self.clone(), command }
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        drop(self.permit.take());
        if let Some(caller) = self.caller.take() {
            // The caller may have left.
            let _ = caller.send(std::mem::take(self.replies.get_mut()));
        }
    }
}

/// Travels with a command. Dropping it tells the caller that the outcome is unknown.
pub struct Responder {
    call: Arc<Call>,
    command: usize,
}

impl Responder {
    pub fn answer(self, reply: Reply) {
        self.call.replies.lock()[self.command] = Some(reply);
    }
}
