//! An activity's settings on the wire: what an admin writes, with its defaults, and what is read back.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::extract::nullable;
use crate::domain::{ActivityId, Invalid, Item, ItemId, Rate, RateLimits, Snapshot, Terms, Text, Time, Units};

const HOLD_SECONDS: u32 = 900;
const BUYER_RATE: Rate = Rate { per_second: 5.0, burst: 10 };

#[derive(Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ActivitySettings {
    pub id: ActivityId,
    /// Default: the id.
    title: Option<Text>,
    /// Inclusive. Default: now.
    opens_at: Option<Time>,
    /// Exclusive. Default: never.
    closes_at: Option<Time>,
    #[schema(example = "CNY")]
    currency: Text,
    items: Vec<ItemSettings>,
    /// Units held or bought, over all items. Default: 1. `null`: no limit.
    #[serde(default, deserialize_with = "nullable")]
    limit_per_buyer: Option<Option<u64>>,
    /// Default: 900.
    hold_seconds: Option<u32>,
    /// A hint. Default: one for each core.
    segments: Option<u16>,
    /// `null` turns every limit off.
    #[serde(default, deserialize_with = "nullable")]
    rate_limits: Option<Option<RateLimitSettings>>,
}

#[derive(Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ItemSettings {
    id: ItemId,
    /// Default: the id.
    title: Option<Text>,
    /// In the currency's minor unit.
    price: u64,
    stock: u64,
    limit_per_buyer: Option<u64>,
}

/// `null` turns a limit off.
#[derive(Default, Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct RateLimitSettings {
    /// Default: 5 a second, with a burst of 10.
    #[serde(default, deserialize_with = "nullable")]
    buyer: Option<Option<RateSettings>>,
}

#[derive(Clone, Copy, Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct RateSettings {
    per_second: f64,
    /// Default: one second's worth.
    burst: Option<u32>,
}

impl ActivitySettings {
    /// The terms and each item's stock, for an activity created at `now`.
    pub fn terms(&self, now: Time) -> Result<(Terms, Vec<Units>), Invalid> {
        let mut items = IndexMap::new();
        for (index, ItemSettings { id, title, price, limit_per_buyer, .. }) in self.items.iter().enumerate() {
            let title = title.clone().unwrap_or_else(|| Text::stored(id));
            if items.insert(id.clone(), Item { title, price: *price, limit_per_buyer: *limit_per_buyer }).is_some() {
                return Err(Invalid::new(format_args!("items[{index}].id"), format_args!("{id} is given twice")));
            }
        }
        let rate_limits = match &self.rate_limits {
            None => RateLimitSettings::default().over(RateLimits { buyer: Some(BUYER_RATE) }),
            Some(None) => RateLimits::default(),
            Some(Some(given)) => given.over(RateLimits { buyer: Some(BUYER_RATE) }),
        };
        let terms = Terms {
            title: self.title.clone().unwrap_or_else(|| Text::stored(&self.id)),
            opens_at: self.opens_at.unwrap_or(now),
            closes_at: self.closes_at,
            currency: Text::stored(&self.currency.to_ascii_uppercase()),
            items,
            limit_per_buyer: self.limit_per_buyer.unwrap_or(Some(1)),
            hold_seconds: self.hold_seconds.unwrap_or(HOLD_SECONDS),
            segments: self.segments,
            rate_limits,
        };
        let stock: Vec<Units> = self.items.iter().map(|item| item.stock).collect();
        terms.check(&stock)?;
        Ok((terms, stock))
    }

    pub fn of(id: &ActivityId, snapshot: &Snapshot) -> Self {
        let terms = &snapshot.rules.terms;
        let items = terms.items.iter().zip(&snapshot.counts).map(|((id, item), counts)| ItemSettings {
            id: id.clone(),
            title: Some(item.title.clone()),
            price: item.price,
            stock: counts.stock,
            limit_per_buyer: item.limit_per_buyer,
        });
        let rate = |Rate { per_second, burst }| RateSettings { per_second, burst: Some(burst) };
        Self {
            id: id.clone(),
            title: Some(terms.title.clone()),
            opens_at: Some(terms.opens_at),
            closes_at: terms.closes_at,
            currency: terms.currency.clone(),
            items: items.collect(),
            limit_per_buyer: Some(terms.limit_per_buyer),
            hold_seconds: Some(terms.hold_seconds),
            segments: terms.segments,
            rate_limits: Some(Some(RateLimitSettings { buyer: Some(terms.rate_limits.buyer.map(rate)) })),
        }
    }
}

impl RateLimitSettings {
    /// Limits that are left out stay as they are in `base`.
    fn over(&self, base: RateLimits) -> RateLimits {
        let rate =
            |RateSettings { per_second, burst }| Rate { per_second, burst: burst.unwrap_or(per_second.ceil() as u32) };
        let pick = |given: Option<Option<RateSettings>>, base| given.map_or(base, |given| given.map(rate));
        RateLimits { buyer: pick(self.buyer, base.buyer) }
    }
}
