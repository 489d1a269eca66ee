//! Keeps the details that a reservation or an entry was made with, and checks that its later events repeat them.

use std::hash::BuildHasher;

use super::Ledger;
use crate::domain::Metadata;
use crate::events::schema::stored::*;

/// The metadata and the code numbers are kept as hashes, which are 0 if there are none.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Details {
    /// The position of the phase.
    pub phase: Option<usize>,
    pub access_code: Option<Hex16>,
    pub metadata: u64,
    code_numbers: u64,
}

impl Ledger {
    pub fn details_of(&self, order: usize) -> Details {
        self.details.get(&order).copied().unwrap_or_default()
    }

    /// Enters the details of a new hold. One from the queue has those of its entry, and takes over its use of a code.
    pub(super) fn set_details(&mut self, order: usize, told: &OptionalDetails, of_entry: Option<Details>) {
        let details = Details { code_numbers: 0, ..self.condense(told) };
        let is_current = told.phase.as_ref() == self.schedule.current().map(|phase| &phase.id);
        require!(self, is_current, "the hold does not name the phase that it was made in");
        require!(self, told.code_numbers.is_empty(), "a hold has codes before it is paid for");
        match of_entry {
            Some(entered) => {
                let is_same = entered == Details { phase: None, ..details };
                require!(self, is_same, "the hold has another access code or other metadata than its entry");
            }
            None => self.use_access_code(details.access_code),
        }
        if details != Details::default() {
            self.details.insert(order, details);
        }
    }

    /// Checks an event about a reservation that has been made. Only `confirmed` adds to its details.
    pub(super) fn check_details(&mut self, data: &Data) {
        let (hold, told) = match data {
            Data::Changed(Detailed { event, details }) => (&event.hold, details),
            Data::PartPaid(Detailed { event, details }) => (&event.hold, details),
            Data::Confirmed(Detailed { event, details }) => (&event.confirmed.hold, details),
            Data::Expired(Detailed { event, details }) => (&event.hold, details),
            Data::Released(Detailed { event, details }) => (&event.hold, details),
            Data::Extended(Detailed { event, details }) => (&event.hold, details),
            Data::Reinstated(Detailed { event, details }) => (&event.hold, details),
            Data::PaymentRejected(Detailed { event, details }) => (&event.rejected.hold, details),
            Data::Refunded(Detailed { event, details }) => (&event.hold, details),
            _ => return,
        };
        let told = self.condense(told);
        if self.details.is_empty() && told == Details::default() {
            return;
        }
        let Some(order) = self.orders.get_index_of(&hold.reservation) else { return };
        let mut kept = self.details_of(order);
        if matches!(data, Data::Confirmed(_)) && told.code_numbers != 0 {
            kept.code_numbers = told.code_numbers;
            self.details.insert(order, kept);
        }
        require!(
            self,
            told == kept,
            "reservation {} has another phase, access code, metadata or codes",
            hold.reservation
        );
    }

    pub fn hash_metadata(&self, metadata: &Metadata) -> u64 {
        if metadata.is_empty() { 0 } else { self.hasher.hash_one(metadata) }
    }

    pub(super) fn condense(&self, told: &OptionalDetails) -> Details {
        let ranges = Vec::from_iter(told.code_numbers.iter().map(|range| (&range.item, range.first, range.imported)));
        Details {
            // An unknown phase gets a position that no phase has, so that it does not pass for none.
            phase: told.phase.as_ref().map(|id| self.schedule.position(id).unwrap_or(usize::MAX)),
            access_code: told.access_code_hash,
            metadata: self.hash_metadata(&told.metadata),
            code_numbers: if ranges.is_empty() { 0 } else { self.hasher.hash_one(ranges) },
        }
    }
}
