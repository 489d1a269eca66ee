//! Converts between a queue entry and its stored form.

use super::stored::*;
use crate::domain::queue::Entered;
use crate::domain::{BuyerId, EntryId, ItemId, Proof, RequestedLine, Text, Time};

impl<'a> From<&'a Entered> for EnteredV1<'a> {
    fn from(entered: &'a Entered) -> Self {
        let want = |want: &'a RequestedLine| WantV1 { item: &want.item, quantity: want.quantity, price: want.price };
        Self {
            entry: entered.id.into(),
            buyer: &entered.buyer,
            lines: entered.wants.iter().map(want).collect(),
            rank: entered.rank,
            decided_at: Micros(entered.decided_at.0),
            key: entered.key.as_deref(),
            by: &entered.by,
            tier: entered.tier.as_deref(),
            identities: entered.identities.iter().map(Into::into).collect(),
            proof: entered.proof.nonce().map(Hex),
            proof_waived: entered.proof == Proof::Waived,
        }
    }
}

impl From<Detailed<EnteredV1<'_>>> for Entered {
    fn from(Detailed { event: stored, mut details }: Detailed<EnteredV1<'_>>) -> Self {
        let want = |WantV1 { item, quantity, price }| RequestedLine { item: ItemId::stored(item), quantity, price };
        let unsolved = if stored.proof_waived { Proof::Waived } else { Proof::Missing };
        Self {
            id: stored.entry.into(),
            buyer: BuyerId::stored(stored.buyer),
            wants: stored.lines.into_iter().map(want).collect(),
            rank: stored.rank,
            decided_at: Time(stored.decided_at.0),
            key: stored.key.map(Text::stored),
            tier: stored.tier.map(Text::stored),
            identities: stored.identities.into_iter().map(Into::into).collect(),
            traits: std::mem::take(&mut details.traits),
            proof: stored.proof.map_or(unsolved, |nonce| Proof::Solved(nonce.0)),
            by: Text::stored(stored.by),
            details: details.into(),
        }
    }
}

impl From<EntryId> for Uuid {
    fn from(id: EntryId) -> Self {
        Self(id.0.into_bytes())
    }
}

impl From<Uuid> for EntryId {
    fn from(id: Uuid) -> Self {
        Self(uuid::Uuid::from_bytes(id.0))
    }
}
