//! Converts between the details of a reservation or an entry and their stored form.

use super::stored::*;
use crate::domain::{BuyerId, CodeRange, Details, Hold, Identity, ReservationId, SharedDetails};

impl<T> Detailed<T> {
    pub fn new(details: &SharedDetails, event: T) -> Self {
        if details.is_empty() {
            return Self { event, details: OptionalDetails::default() };
        }
        let Details { phase, access_code, metadata, codes } = Details::clone(details);
        let range = |CodeRange { item, first, is_imported }| StoredCodeRange { item, first, imported: is_imported };
        let code_numbers = codes.into_iter().map(range).collect();
        Self {
            event,
            details: OptionalDetails {
                phase,
                access_code_hash: access_code.map(Hex),
                metadata,
                code_numbers,
                traits: Vec::new(),
            },
        }
    }

    pub fn with_traits(mut self, traits: &[Identity]) -> Self {
        self.details.traits = traits.to_vec();
        self
    }
}

impl From<OptionalDetails> for SharedDetails {
    fn from(OptionalDetails { phase, access_code_hash, metadata, code_numbers, .. }: OptionalDetails) -> Self {
        let range = |StoredCodeRange { item, first, imported }| CodeRange { item, first, is_imported: imported };
        let codes = code_numbers.into_iter().map(range).collect();
        Details { phase, access_code: access_code_hash.map(|hash| hash.0), metadata, codes }.into()
    }
}

impl HoldV1<'_> {
    pub fn with(self, details: OptionalDetails) -> Hold {
        Hold {
            id: ReservationId(uuid::Uuid::from_bytes(self.reservation.0)),
            buyer: BuyerId::stored(self.buyer),
            lines: self.lines.iter().map(Into::into).collect(),
            details: details.into(),
        }
    }
}
