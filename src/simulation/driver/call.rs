//! A request, from when it is sent until it is answered. Each is signed with its id, in the field that says who
//! asked, so the log itself tells which call caused an event.

use std::ops::RangeInclusive;

use crate::domain::queue::{Entered, QueueCommand};
use crate::domain::{Attribution, BuyerShard, Change, ChangeRequest, Command, Event, ItemId, Seq, Target, Text};
use crate::simulation::KEY;

pub type CallId = u64;

#[derive(Clone, Debug)]
pub enum Input {
    Command(Command),
    Change(ChangeRequest),
    Queue(QueueCommand),
    /// Asks which order has the code of an item with this number.
    FindCode(ItemId, u64),
}

#[derive(Debug)]
pub struct Call {
    pub input: Input,
    /// The view's seq when it was sent.
    pub sent_seq: Seq,
    /// The clock's mark when it was sent.
    pub sent_mark: usize,
    /// Which segment it went to, of how many. Only a command goes to one.
    pub segment: (usize, usize),
    /// The events that it has caused, as far as they are stored.
    pub effects: Vec<Event>,
    /// The other requests of its buyer in its batch. Their ids give their order.
    pub siblings: Vec<CallId>,
    /// The seqs at which it may be decided: after it was sent, and in order with its siblings' effects.
    pub window: RangeInclusive<Seq>,
}

impl Input {
    /// With no key.
    pub fn change(change: Change) -> Self {
        Self::Change(ChangeRequest { change, why: unsigned(), key: None })
    }

    pub fn target(&self) -> Option<&Target> {
        match self {
            Self::Command(
                Command::Confirm { target, .. }
                | Command::Change { target, .. }
                | Command::Release { target, .. }
                | Command::Extend { target, .. }
                | Command::Refund { target, .. }
                | Command::Read { target },
            ) => Some(target),
            _ => None,
        }
    }

    /// `None` if it is about no one buyer.
    pub fn shard(&self) -> Option<BuyerShard> {
        match self {
            Self::Command(Command::Reserve(request) | Command::Enter(_, request)) => Some(KEY.shard(&request.buyer)),
            Self::Command(Command::List { buyer, .. }) => Some(KEY.shard(buyer)),
            _ => self.target().map(|target| target.id.shard()),
        }
    }

    pub fn sign(&mut self, call_id: CallId) {
        let by = match self {
            Self::Command(Command::Reserve(request) | Command::Enter(_, request)) => &mut request.by,
            Self::Command(Command::Confirm { payment, .. }) => &mut payment.by,
            Self::Command(Command::Extend { by, .. }) | Self::Queue(QueueCommand::Supply { by, .. }) => by,
            Self::Command(Command::Change { request, .. }) => &mut request.by,
            Self::Command(Command::Refund { request, .. }) => &mut request.why.by,
            Self::Command(Command::Release { why, .. } | Command::ReleaseMany { why, .. })
            | Self::Change(ChangeRequest { why, .. })
            | Self::Queue(QueueCommand::Withdraw { why, .. }) => &mut why.by,
            Self::Command(_) | Self::Queue(_) | Self::FindCode(..) => return,
        };
        *by = Text::stored(&call_id.to_string());
    }
}

/// What a move puts where [`Input::sign`] will write.
pub fn unsigned() -> Attribution {
    Attribution { by: Text::stored("nobody"), reason: None }
}

/// The call that signed an event. There is none for an expiry, for a phase, or for what the queue does unasked.
pub fn cause(event: &Event) -> Option<CallId> {
    let by = match event {
        Event::Reserved { by, .. } | Event::Extended { by, .. } | Event::Reinstated { by, .. } => by,
        Event::Entered(Entered { by, .. }) | Event::Drawn { by, .. } | Event::HoldsReleased { by, .. } => by,
        Event::Changed { by, .. } => by,
        Event::PartPaid { payment, .. } => &payment.by,
        Event::Confirmed { payment: Some(payment), .. } | Event::PaymentRejected { payment, .. } => &payment.by,
        Event::Released { why, .. }
        | Event::Refunded { why, .. }
        | Event::Withdrawn { why, .. }
        | Event::ChangeRequested { why, .. }
        | Event::Edited { why, .. }
        | Event::Switched { why, .. }
        | Event::StockAdjusted { why, .. }
        | Event::CodesAdded { why, .. }
        | Event::AccessCodesAdded { why, .. }
        | Event::Blocked { why, .. }
        | Event::Unblocked { why, .. } => &why.by,
        _ => return None,
    };
    by.parse().ok()
}
