//! A halt: the activity stops because its log may have lost events that were acknowledged. Only an admin who names
//! the halt ends it. No hold expires meanwhile, since the payment for it may be among what was lost.

use super::{Event, Reservation, Seq, Status, Text, Time};

/// The `by` of the events that extend holds after a halt.
const BY_THE_RESUME: &str = "resume";

#[derive(Clone, Debug, PartialEq)]
pub struct Halt {
    /// The furthest seq that is known to have been committed.
    pub acknowledged: Seq,
    /// The era that begins.
    pub era: u32,
    pub reason: Text,
    /// The log is as it always was up to this seq. `None` for a halt of format 1, which spared a closed activity.
    pub intact: Option<Seq>,
}

/// The end of a halt. Every hold made up to `decided_at` lasts at least until `holds_until`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Renewal {
    pub decided_at: Time,
    pub holds_until: Time,
}

/// How a segment treats its holds' deadlines.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Deadlines {
    Suspended,
    /// Holds expire. The value is the renewal from the last halt, or one that applies to no hold.
    Running(Renewal),
}

impl Reservation {
    pub(super) fn renew(&self, renewal: Renewal) -> Option<Event> {
        let Renewal { decided_at, holds_until } = renewal;
        let is_owed = self.status == Status::Held && self.created_at <= decided_at && self.expires_at < holds_until;
        is_owed.then(|| Event::Extended {
            hold: self.hold.clone(),
            expires_at: holds_until,
            by: Text::stored(BY_THE_RESUME),
        })
    }
}
