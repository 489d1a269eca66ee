//! Converts an event of an older version to the newest one. Only this module and the audit know the rules of old
//! versions.

use super::stored::*;

impl Data<'_> {
    /// Returns the event in its newest version. A `halted` of version 1 is left as it is: it had no effect on a closed
    /// activity, and no later version can express that.
    pub fn upgraded(self) -> Self {
        // In version 1, any pause, resume or close ended a halt without extending the holds.
        let ends_halt = Some(RenewalV2 { decided_at: Micros(0), holds_until: Micros(0) });
        let settings = OptionalSettings::default();
        match self {
            Self::CreatedV1(created) => Self::Created(CreatedV2 { created, settings }),
            Self::EditedV1(edited) => Self::Edited(EditedV2 { edited, settings, idempotency: None }),
            Self::PausedV1(why) => Self::Paused(SwitchedV2 { why, idempotency: None, ends_halt }),
            Self::ResumedV1(why) => Self::Resumed(SwitchedV2 { why, idempotency: None, ends_halt }),
            Self::ClosedV1(why) => Self::Closed(SwitchedV2 { why, idempotency: None, ends_halt }),
            Self::BlockedV1(blocks) => Self::Blocked(BlocksV2 { blocks, idempotency: None }),
            Self::UnblockedV1(blocks) => Self::Unblocked(BlocksV2 { blocks, idempotency: None }),
            Self::ConfirmedV1(confirmed) => {
                // In version 1, any single payment confirmed a hold, and a payment with no amount paid the total.
                let values = confirmed.hold.lines.iter().map(|line| line.quantity.saturating_mul(line.price));
                let total = values.fold(0, u64::saturating_add);
                let received = confirmed.payment_ref.map_or(0, |_| confirmed.amount.unwrap_or(total));
                Self::Confirmed(plain(ConfirmedV2 { confirmed, discount: None, shared: false, received }))
            }
            Self::PaymentRejectedV1(rejected) => Self::PaymentRejected(plain(PaymentRejectedV2 {
                rejected,
                discount: None,
                shared: false,
                currency: None,
            })),
            Self::RefundedV1(refunded) => Self::Refunded(plain(refunded)),
            Self::ReservedV1(reserved) => Self::Reserved(plain(reserved)),
            Self::ExpiredV1(expired) => Self::Expired(plain(expired)),
            Self::ReleasedV1(released) => Self::Released(plain(released)),
            Self::ExtendedV1(extended) => Self::Extended(plain(extended)),
            Self::ReinstatedV1(reinstated) => Self::Reinstated(plain(reinstated)),
            Self::EnteredV1(entered) => Self::Entered(plain(entered)),
            Self::WithdrawnV1(withdrawn) => Self::Withdrawn(withdrawn),
            newest => newest,
        }
    }
}

fn plain<T>(event: T) -> Detailed<T> {
    Detailed { event, details: OptionalDetails::default() }
}
