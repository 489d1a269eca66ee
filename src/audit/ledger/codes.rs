//! Checks the numbers of units' codes, and the uses of access codes. The log has no code itself. An item's numbers are
//! given out in order, so none can be given twice.

use hashbrown::HashMap;
use indexmap::IndexSet;

use super::{Ledger, Name};
use crate::events::schema::stored::*;

/// The codes of one item.
#[derive(Default)]
pub struct UnitCodes {
    source: Option<StoredCodeSource>,
    imported: i128,
    pub next: i128,
}

impl UnitCodes {
    pub fn are_imported(&self) -> bool {
        self.source == Some(StoredCodeSource::Imported)
    }
}

#[derive(Default)]
pub struct AccessCodes {
    /// The uses that each code has left, and the position of its tier.
    codes: HashMap<Hex16, (i64, usize)>,
    tiers: IndexSet<Name>,
}

impl AccessCodes {
    pub fn tier(&self, code: Option<Hex16>) -> Option<&Name> {
        self.codes.get(&code?).map(|&(_, tier)| &self.tiers[tier])
    }
}

impl Ledger {
    /// Every unit of an item has a code, or none has.
    pub(super) fn set_code_source(&mut self, item: usize, source: Option<StoredCodeSource>, is_new: bool) {
        let (id, item) = self.items.get_index_mut(item).expect("the item is in the terms");
        let before = std::mem::replace(&mut item.codes.source, source);
        let is_imported = [before, source].contains(&Some(StoredCodeSource::Imported));
        if is_new {
            require!(self, !is_imported || item.stock == 0, "{id} has stock before any code is imported");
        } else if before != source {
            require!(self, !is_imported && self.orders.is_empty(), "an edit changes where the codes of {id} come from");
        }
        let mut planned = self.schedule.phases.iter().flat_map(|phase| phase.add_stock.keys());
        require!(self, !is_imported || planned.all(|item| **item != **id), "a phase adds units of {id} with no codes");
    }

    pub(super) fn add_codes(
        &mut self,
        &CodesAddedV2 { item: id, count, phase, .. }: &CodesAddedV2,
    ) -> Result<(), String> {
        let position = self.item_position(id)?;
        let item = &mut self.items[position];
        require!(self, item.codes.are_imported(), "codes are imported for {id}, which takes none");
        let count = i128::from(count);
        item.codes.imported += count;
        if let Some(phase) = phase
            && self.schedule.position(phase).ok_or_else(|| format!("there is no phase {phase}"))? >= self.schedule.begun
        {
            *self.schedule.promised.entry(phase.into()).or_default().entry(position).or_default() += count;
        } else {
            item.stock += count;
        }
        Ok(())
    }

    /// Checks the numbers that an order is given as it is confirmed.
    pub(super) fn give_codes(&mut self, order: usize, given: &[StoredCodeRange]) {
        let mut given = given.iter();
        for line in &self.orders[order].lines {
            let (id, item) = self.items.get_index_mut(line.item as usize).expect("a line has an item");
            let codes = &mut item.codes;
            if codes.source.is_none() {
                continue;
            }
            let told = given.next().map(|range| (&*range.item, i128::from(range.first), range.imported));
            let is_next = told == Some((id.as_str(), codes.next, codes.are_imported()));
            require!(self, is_next, "the order's codes of {id} should begin with number {}", codes.next);
            codes.next += i128::from(line.quantity);
            let is_there = !codes.are_imported() || codes.next <= codes.imported;
            require!(self, is_there, "more codes of {id} are given out than the {} imported", codes.imported);
        }
        require!(self, given.next().is_none(), "the order gets codes for an item that has none");
    }

    pub(super) fn add_access_codes(&mut self, added: &AccessCodesAddedV2) {
        let AccessCodes { codes, tiers } = &mut self.access_codes;
        let (tier, _) = tiers.insert_full(added.tier.into());
        let expected = codes.len() + added.hashes.len();
        codes.extend(added.hashes.iter().map(|hash| (*hash, (added.uses.into(), tier))));
        require!(self, codes.len() == expected, "an access code is added twice");
    }

    pub(super) fn use_access_code(&mut self, code: Option<Hex16>) {
        let Some(code) = code else { return };
        let Some((left, _)) = self.access_codes.codes.get_mut(&code) else {
            self.faults.push(format!("the access code {} was never added", hex::encode(code.0)));
            return;
        };
        *left -= 1;
        require!(self, *left >= 0, "the access code {} has no use left", hex::encode(code.0));
    }

    pub(super) fn free_access_code(&mut self, code: Option<Hex16>) {
        if let Some((left, _)) = code.and_then(|code| self.access_codes.codes.get_mut(&code)) {
            *left += 1;
        }
    }
}
