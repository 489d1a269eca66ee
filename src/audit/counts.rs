//! A copy of an activity's counts, and the seq that it claims to have reached. It is compared with the log at that
//! very seq, so a copy that merely lags raises no alarm.

use std::collections::{BTreeMap, BTreeSet};

use super::{Audit, Source};
use crate::domain::Seq;

pub struct ReportedCounts {
    pub place: Source,
    pub epoch: i64,
    pub seq: Seq,
    /// Named as in the mirror: `item:ID:held` and so on.
    pub fields: BTreeMap<String, String>,
}

impl Audit {
    pub(super) fn check_reported(&mut self, counts: &ReportedCounts) {
        let expected = self.ledger.items.iter().flat_map(|(id, item)| {
            [("stock", item.stock), ("available", item.available()), ("held", item.held), ("sold", item.sold)]
                .map(|(name, units)| (format!("item:{id}:{name}"), units.to_string()))
        });
        self.compare(counts.place, &counts.fields, &expected.collect());
    }

    pub(super) fn compare(&mut self, place: Source, found: &BTreeMap<String, String>, log: &BTreeMap<String, String>) {
        self.compared.insert(place, self.chain.seq);
        for name in found.keys().chain(log.keys()).collect::<BTreeSet<_>>() {
            if found.get(name) != log.get(name) {
                let [found, expected] = [found, log].map(|fields| fields.get(name).map_or("absent", String::as_str));
                let difference = format_args!("{name} is {found}, and the log says {expected}");
                self.findings.add(place, self.chain.seq, difference);
            }
        }
    }
}
