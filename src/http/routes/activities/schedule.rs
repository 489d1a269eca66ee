//! Quotas and phases on the wire.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::domain::{Invalid, ItemId, Phase, PhaseId, Quota, QuotaId, Terms, Text, Time};

/// A cap on the units that are held or sold of some items together.
#[derive(Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct QuotaSettings {
    id: QuotaId,
    size: u64,
    items: Vec<ItemId>,
}

impl QuotaSettings {
    pub fn of(Quota { id, size, items }: &Quota, terms: &Terms) -> Self {
        let items = items.iter().filter_map(|&item| terms.items.get_index(item)).map(|(id, _)| id.clone());
        Self { id: id.clone(), size: *size, items: items.collect() }
    }

    pub fn quota(&self, index: usize, terms: &Terms) -> Result<Quota, Invalid> {
        let position = |item| terms.known_item(format_args!("quotas[{index}].items"), item);
        let mut items = self.items.iter().map(position).collect::<Result<Vec<_>, _>>()?;
        items.sort_unstable();
        Ok(Quota { id: self.id.clone(), size: self.size, items })
    }
}

#[derive(Clone, Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PhaseSettings {
    id: PhaseId,
    starts_at: Time,
    /// Default: when the next phase starts.
    ends_at: Option<Time>,
    /// The tiers that may buy during the phase. Default: all that the activity admits.
    tiers: Option<Vec<Text>>,
    /// The units that each item gains at the start.
    add_stock: Option<BTreeMap<ItemId, u64>>,
    /// Each item's price from the start on, also after the phase.
    prices: Option<BTreeMap<ItemId, u64>>,
    /// The most units that one buyer may get in this phase. The activity's limit applies too.
    limit_per_buyer: Option<u64>,
}

impl From<Phase> for PhaseSettings {
    fn from(Phase { id, starts_at, ends_at, tiers, add_stock, prices, limit_per_buyer }: Phase) -> Self {
        Self { id, starts_at, ends_at, tiers, add_stock: Some(add_stock), prices: Some(prices), limit_per_buyer }
    }
}

impl From<PhaseSettings> for Phase {
    fn from(
        PhaseSettings { id, starts_at, ends_at, tiers, add_stock, prices, limit_per_buyer }: PhaseSettings,
    ) -> Self {
        let add_stock = add_stock.unwrap_or_default();
        Self { id, starts_at, ends_at, tiers, add_stock, prices: prices.unwrap_or_default(), limit_per_buyer }
    }
}
