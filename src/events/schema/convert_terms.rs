//! Converts between an activity's terms and their stored form.

use std::sync::Arc;

use super::stored::*;
use crate::domain::queue::draw::Draw;
use crate::domain::{CodeSource, Item, ItemId, Phase, Quota, Rate, RateLimits, Terms, Text, Time, Units};

impl OptionalSettings {
    pub fn of(terms: &Terms) -> Self {
        let quota = |Quota { id, size, items }: &Quota| {
            let items = items.iter().filter_map(|&item| terms.items.get_index(item)).map(|(id, _)| id.clone());
            StoredQuota { id: id.clone(), size: *size, items: items.collect() }
        };
        let phase = |Phase { id, starts_at, ends_at, tiers, add_stock, prices, limit_per_buyer }| StoredPhase {
            id,
            starts_at,
            ends_at,
            tiers,
            add_stock,
            prices,
            limit_per_buyer,
        };
        let item = |(id, item): (&ItemId, &Item)| {
            let codes = item.codes.map(|source| match source {
                CodeSource::Generated => StoredCodeSource::Generated,
                CodeSource::Imported => StoredCodeSource::Imported,
            });
            let settings = OptionalItemSettings { off_sale: !item.on_sale, codes, metadata: item.metadata.clone() };
            (settings != OptionalItemSettings::default()).then(|| (id.clone(), settings))
        };
        Self {
            currency_decimals: terms.currency_decimals,
            normalize_identities: terms.normalize_identities,
            max_per_order: terms.max_per_order,
            quotas: terms.quotas.iter().map(quota).collect(),
            phases: terms.phases.iter().cloned().map(phase).collect(),
            phases_begun: terms.phases_begun,
            carry_over: terms.carry_over.clone(),
            metadata: terms.metadata.clone(),
            item_settings: terms.items.iter().filter_map(item).collect(),
            beacon: terms.beacon().map(Into::into),
        }
    }
}

impl<'a> TermsV1<'a> {
    pub fn new(terms: &'a Terms, stock: &[Units]) -> Self {
        let item = |((id, item), &stock): ((&'a ItemId, &'a Item), &Units)| ItemV1 {
            id,
            title: &item.title,
            price: item.price,
            stock,
            limit_per_buyer: item.limit_per_buyer,
        };
        let RateLimits { buyer, device, ip, activity } = terms.rate_limits;
        let [buyer, device, ip, activity] = [buyer, device, ip, activity]
            .map(|rate| rate.map(|Rate { per_second, burst }| RateV1 { per_second, burst }));
        Self {
            title: &terms.title,
            opens_at: Micros(terms.opens_at.0),
            closes_at: terms.closes_at.map(|time| Micros(time.0)),
            currency: &terms.currency,
            items: terms.items.iter().zip(stock).map(item).collect(),
            limit_per_buyer: terms.limit_per_buyer,
            checkout: if terms.instant { "instant" } else { "hold" },
            hold_seconds: terms.hold_seconds,
            grace_seconds: terms.grace_seconds,
            max_hold_seconds: terms.max_hold_seconds,
            segments: terms.segments,
            rate_limits: RateLimitsV1 { buyer, device, ip, activity },
            limit_per_identity: terms
                .limit_per_identity
                .iter()
                .map(|(kind, &limit)| IdentityLimitV1 { kind, limit })
                .collect(),
            tiers: terms.tiers.as_ref().map(|tiers| tiers.iter().map(|tier| &**tier).collect()),
            challenge: terms.challenge,
            draw: terms
                .draw
                .as_ref()
                .map(|draw| DrawV1 { commitment: Hex(draw.commitment), randomness_source: draw.source.as_deref() }),
            waiting_list: terms.waiting_list,
            max_open_holds: terms.max_open_holds,
            show_stock: terms.show_stock,
            listed: terms.listed,
        }
    }

    /// The terms, and each item's stock.
    pub fn split(self, settings: OptionalSettings) -> Result<(Arc<Terms>, Vec<Units>), String> {
        let item = |item: &ItemV1<'_>| {
            let ItemV1 { id, title, price, limit_per_buyer, .. } = *item;
            let id = ItemId::stored(id);
            let OptionalItemSettings { off_sale, codes, metadata } =
                settings.item_settings.get(&id).cloned().unwrap_or_default();
            let codes = codes.map(|source| match source {
                StoredCodeSource::Generated => CodeSource::Generated,
                StoredCodeSource::Imported => CodeSource::Imported,
            });
            (id, Item { title: Text::stored(title), price, limit_per_buyer, on_sale: !off_sale, codes, metadata })
        };
        let items: indexmap::IndexMap<_, _> = self.items.iter().map(item).collect();
        let quota = |StoredQuota { id, size, items: ids }| {
            let positions = ids.iter().map(|id| items.get_index_of(id)).collect::<Option<_>>();
            Ok::<_, String>(Quota { id, size, items: positions.ok_or("a quota names an unknown item")? })
        };
        let quotas = settings.quotas.into_iter().map(quota).collect::<Result<_, _>>()?;
        let phase = |StoredPhase { id, starts_at, ends_at, tiers, add_stock, prices, limit_per_buyer }| Phase {
            id,
            starts_at,
            ends_at,
            tiers,
            add_stock,
            prices,
            limit_per_buyer,
        };
        let RateLimitsV1 { buyer, device, ip, activity } = self.rate_limits;
        let [buyer, device, ip, activity] = [buyer, device, ip, activity]
            .map(|rate| rate.map(|RateV1 { per_second, burst }| Rate { per_second, burst }));
        let beacon = settings.beacon.as_ref().map(StoredBeacon::parse).transpose()?;
        let terms = Terms {
            title: Text::stored(self.title),
            opens_at: Time(self.opens_at.0),
            closes_at: self.closes_at.map(|time| Time(time.0)),
            currency: Text::stored(self.currency),
            currency_decimals: settings.currency_decimals,
            items,
            limit_per_buyer: self.limit_per_buyer,
            instant: match self.checkout {
                "hold" => false,
                "instant" => true,
                word => return Err(format!("this release does not know the setting {word:?}")),
            },
            hold_seconds: self.hold_seconds,
            grace_seconds: self.grace_seconds,
            max_hold_seconds: self.max_hold_seconds,
            segments: self.segments,
            rate_limits: RateLimits { buyer, device, ip, activity },
            limit_per_identity: self.limit_per_identity.iter().map(|it| (Text::stored(it.kind), it.limit)).collect(),
            normalize_identities: settings.normalize_identities,
            tiers: self.tiers.map(|tiers| tiers.into_iter().map(Text::stored).collect()),
            challenge: self.challenge,
            draw: self.draw.map(|draw| Draw {
                commitment: draw.commitment.0,
                source: draw.randomness_source.map(Text::stored),
                beacon,
            }),
            waiting_list: self.waiting_list,
            max_open_holds: self.max_open_holds,
            show_stock: self.show_stock,
            listed: self.listed,
            max_per_order: settings.max_per_order,
            quotas,
            phases: settings.phases.into_iter().map(phase).collect(),
            phases_begun: settings.phases_begun,
            carry_over: settings.carry_over,
            metadata: settings.metadata,
        };
        if terms.phases_begun > terms.phases.len() {
            return Err("it has begun more phases than it has".into());
        }
        if terms.items.len() != self.items.len() {
            return Err("it names an item twice".into());
        }
        Ok((Arc::new(terms), self.items.iter().map(|item| item.stock).collect()))
    }
}
