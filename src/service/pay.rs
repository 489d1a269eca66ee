//! Builds the commands for paying and for extending a hold, which depend on the activity's terms.

use crate::domain::{Command, MAX_HOLD_SECONDS, Payment, Target, Terms, Text, Time};

/// A payment's currency is logged only if it is not the activity's.
pub fn confirm(target: Target, mut payment: Payment, terms: &Terms) -> Command {
    payment.currency.take_if(|currency| *currency == terms.currency);
    Command::Confirm { target, payment }
}

/// A buyer may extend a hold as far as the terms allow. A shop or an admin may go further.
pub fn extend(target: Target, until: Time, by: Text, is_buyer: bool, terms: &Terms) -> Command {
    let longest_seconds = if is_buyer { terms.longest_hold_seconds() } else { MAX_HOLD_SECONDS };
    Command::Extend { target, until, longest_seconds, by }
}
