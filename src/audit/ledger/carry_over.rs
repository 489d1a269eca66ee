//! Enters the purchases that are copied from other activities. They count only while the terms name their activity.

use hashbrown::HashMap;

use super::{Ledger, Name};
use crate::domain::Seq;
use crate::events::schema::stored::*;

/// What was bought in one other activity.
#[derive(Default)]
pub struct Carried {
    /// The seq of its last `carried_over` event.
    seq: Seq,
    /// The units of each buyer, by item.
    buyers: HashMap<Name, Vec<(Name, u64)>>,
    /// By the kind `KIND@ACTIVITY` and the hash, as a hold here has them: the kind itself, and the units.
    identities: HashMap<(Name, Hex16), (Name, u64)>,
}

impl Ledger {
    pub(super) fn carry_over(&mut self, seq: Seq, event: &CarriedOverV2) {
        let from = event.from;
        let is_named = self.settings().carry_over.iter().any(|named| named == from);
        require!(self, is_named, "purchases are carried over from {from}, which the terms do not name");
        let carried = self.carried.entry(from.into()).or_default();
        require!(self, carried.seq == 0 || carried.seq + 1 == seq, "the purchases of {from} are carried over twice");
        carried.seq = seq;
        for &CarriedBuyerV2 { buyer, item, units } in &event.buyers {
            carried.buyers.entry(buyer.into()).or_default().push((item.into(), units));
        }
        for &CarriedIdentityV2 { identity: IdentityV1 { kind, hash }, units, .. } in &event.identities {
            let (_, sum) =
                carried.identities.entry((format!("{kind}@{from}").into(), hash)).or_insert((kind.into(), 0));
            *sum = sum.saturating_add(units);
        }
    }

    pub(super) fn check_all_is_carried(&mut self) {
        for from in self.terms.iter().flat_map(|terms| &terms.carry_over) {
            require!(self, self.carried.contains_key(from), "it comes before the purchases of {from} are carried over");
        }
    }

    /// The units that a buyer bought elsewhere, of the item with this id or of all items.
    pub(super) fn carried_by_buyer(&self, buyer: &str, item: Option<&str>) -> i128 {
        let bought = self.carried_in_force().filter_map(|carried| carried.buyers.get(buyer)).flatten();
        bought.filter(|(id, _)| item.is_none_or(|item| id == item)).map(|&(_, units)| i128::from(units)).sum()
    }

    /// The units that were bought elsewhere under those of a hold's identities that are of this kind.
    pub(super) fn carried_by_identity(&self, kind: &str, identities: &[(Name, Hex16)]) -> i128 {
        let found =
            self.carried_in_force().flat_map(|it| identities.iter().filter_map(|alias| it.identities.get(alias)));
        found.filter(|(own_kind, _)| own_kind == kind).map(|&(_, units)| i128::from(units)).sum()
    }

    fn carried_in_force(&self) -> impl Iterator<Item = &Carried> {
        self.settings().carry_over.iter().filter_map(|from| self.carried.get(from))
    }
}
