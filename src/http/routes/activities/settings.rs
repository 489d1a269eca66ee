//! An activity's settings on the wire: what an admin writes, with its defaults, and what is read back.

use std::collections::{BTreeMap, HashSet};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::api::activities::{Admission, Checkout, is_rehearsal};
use crate::domain::queue::draw::Draw;
use crate::domain::{ActivityId, Invalid, Item, ItemId, PublicStatus, Rate, RateLimits, Terms, Text, Time, Units};
use crate::http::extract::{from_value, nullable};

const HOLD_SECONDS: u32 = 900;
const BUYER_RATE: Rate = Rate { per_second: 5.0, burst: 10 };

#[derive(Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ActivitySettings {
    pub id: ActivityId,
    /// Default: the id.
    title: Option<Text>,
    /// When the sale opens, inclusive. Default: now.
    opens_at: Option<Time>,
    /// When the sale closes, exclusive. Default: never.
    closes_at: Option<Time>,
    /// An ISO 4217 code, or three letters of your own with `currency_decimals`.
    #[schema(example = "CNY")]
    currency: Text,
    /// The currency's decimal places, from 0 to 8. Required for a currency outside ISO 4217.
    #[serde(skip_serializing_if = "Option::is_none")]
    currency_decimals: Option<u8>,
    items: Vec<ItemSettings>,
    /// The most units that one buyer may hold or buy, over all items. Default: 1. `null` means no limit.
    #[serde(default, deserialize_with = "nullable")]
    limit_per_buyer: Option<Option<u64>>,
    /// Default: `hold`.
    checkout: Option<Checkout>,
    /// How long a hold lasts. Default: 900.
    hold_seconds: Option<u32>,
    /// How long units stay held past the `expires_at` that the buyer sees. Default: 0.
    grace_seconds: Option<u32>,
    /// How far from its creation a buyer may extend a hold. Default: `hold_seconds`.
    max_hold_seconds: Option<u32>,
    /// A hint for how many segments sell in parallel. Default: one for each core.
    segments: Option<u16>,
    /// `null` turns every limit off.
    #[serde(default, deserialize_with = "nullable")]
    rate_limits: Option<Option<RateLimitSettings>>,
    /// The most units for all buyers who share an identity, by kind of identity, such as `{"phone": 1}`.
    limit_per_identity: Option<BTreeMap<Text, u64>>,
    /// The account tiers that may buy. Default: all.
    tiers: Option<Vec<Text>>,
    /// Whether a buyer's call needs a `proof`. Default: false.
    challenge: Option<bool>,
    /// Default: `race`.
    admission: Option<Admission>,
    /// For a draw: names a public source of randomness, whose value an admin supplies after the opening.
    randomness_source: Option<Text>,
    /// In a race, whether buyers may queue for returned units. Default: false.
    waiting_list: Option<bool>,
    /// The most unpaid holds that the queue may have made at any one time.
    max_open_holds: Option<u32>,
    /// Whether the public status has counts and `seq`. Default: true.
    show_stock: Option<bool>,
    /// Whether the activity appears in the public list. Default: false.
    listed: Option<bool>,
    /// True exactly when the id begins with `rehearsal.`: a copy that webhooks, reports and lists leave out.
    #[serde(skip_serializing_if = "Option::is_none")]
    rehearsal: Option<bool>,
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
    device: Option<RateSettings>,
    ip: Option<RateSettings>,
    activity: Option<RateSettings>,
}

#[derive(Clone, Copy, Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct RateSettings {
    per_second: f64,
    /// Default: one second's worth.
    burst: Option<u32>,
}

impl ActivitySettings {
    /// Builds the terms and each item's stock for an activity created at `now`. If the activity exists, `before` has
    /// its earlier terms, which supply the values that settings cannot express. The caller fills in a new draw's
    /// commitment.
    pub fn terms(&self, now: Time, before: Option<&Terms>) -> Result<(Terms, Vec<Units>), Invalid> {
        self.check_marking()?;
        let mut items = IndexMap::new();
        for (index, ItemSettings { id, title, price, limit_per_buyer, .. }) in self.items.iter().enumerate() {
            let title = title.clone().unwrap_or_else(|| Text::stored(id));
            if items.insert(id.clone(), Item { title, price: *price, limit_per_buyer: *limit_per_buyer }).is_some() {
                return Err(given_twice(index, id));
            }
        }
        let rate_limits = match &self.rate_limits {
            None => RateLimitSettings::default().limits(),
            Some(None) => RateLimits::default(),
            Some(Some(given)) => given.limits(),
        };
        let commitment = before.and_then(|terms| terms.draw.as_ref()).map(|draw| draw.commitment).unwrap_or_default();
        let draw = match (self.admission, self.randomness_source.clone()) {
            (Some(Admission::Draw), source) => Some(Draw { commitment, source }),
            (_, Some(_)) => return Err(Invalid::new("randomness_source", "is for a draw only")),
            (_, None) => None,
        };
        let terms = Terms {
            title: self.title.clone().unwrap_or_else(|| Text::stored(&self.id)),
            opens_at: self.opens_at.unwrap_or(now),
            closes_at: self.closes_at,
            currency: Text::stored(&self.currency.to_ascii_uppercase()),
            currency_decimals: self.currency_decimals,
            items,
            limit_per_buyer: self.limit_per_buyer.unwrap_or(Some(1)),
            instant: self.checkout == Some(Checkout::Instant),
            hold_seconds: self.hold_seconds.unwrap_or(HOLD_SECONDS),
            grace_seconds: self.grace_seconds.unwrap_or(0),
            max_hold_seconds: self.max_hold_seconds,
            segments: self.segments,
            rate_limits,
            limit_per_identity: self.limit_per_identity.clone().unwrap_or_default(),
            normalize_identities: before.is_none_or(|terms| terms.normalize_identities),
            tiers: self.tiers.clone(),
            challenge: self.challenge.unwrap_or(false),
            draw,
            waiting_list: self.waiting_list.unwrap_or(false),
            max_open_holds: self.max_open_holds,
            show_stock: self.show_stock.unwrap_or(true),
            listed: self.listed.unwrap_or(false),
        };
        let stock: Vec<Units> = self.items.iter().map(|item| item.stock).collect();
        terms.check(&stock)?;
        if before.is_none_or(|old| (&old.currency, old.currency_decimals) != (&terms.currency, terms.currency_decimals))
        {
            terms.check_currency()?;
        }
        Ok((terms, stock))
    }

    /// A rehearsal needs both the id prefix and the flag. Otherwise a real sale that used the prefix by accident would
    /// silently send no webhooks.
    fn check_marking(&self) -> Result<(), Invalid> {
        match (is_rehearsal(&self.id), self.rehearsal == Some(true)) {
            (true, false) => Err(Invalid::new("rehearsal", "must be true for an id that begins with `rehearsal.`")),
            (false, true) => Err(Invalid::new("rehearsal", "is only for an id that begins with `rehearsal.`")),
            _ => Ok(()),
        }
    }

    pub fn of(id: &ActivityId, snapshot: &PublicStatus) -> Self {
        let terms = &snapshot.rules.terms;
        let items = terms.items.iter().zip(&snapshot.counts).map(|((id, item), counts)| ItemSettings {
            id: id.clone(),
            title: Some(item.title.clone()),
            price: item.price,
            stock: counts.stock,
            limit_per_buyer: item.limit_per_buyer,
        });
        let rate = |Rate { per_second, burst }| RateSettings { per_second, burst: Some(burst) };
        let RateLimits { buyer, device, ip, activity } = terms.rate_limits;
        let [buyer, device, ip, activity] = [buyer, device, ip, activity].map(|limit| limit.map(rate));
        Self {
            id: id.clone(),
            title: Some(terms.title.clone()),
            opens_at: Some(terms.opens_at),
            closes_at: terms.closes_at,
            currency: terms.currency.clone(),
            currency_decimals: terms.currency_decimals,
            items: items.collect(),
            limit_per_buyer: Some(terms.limit_per_buyer),
            checkout: Some(Checkout::from(&**terms)),
            hold_seconds: Some(terms.hold_seconds),
            grace_seconds: Some(terms.grace_seconds),
            max_hold_seconds: terms.max_hold_seconds,
            segments: terms.segments,
            rate_limits: Some(Some(RateLimitSettings { buyer: Some(buyer), device, ip, activity })),
            limit_per_identity: Some(terms.limit_per_identity.clone()),
            tiers: terms.tiers.clone(),
            challenge: Some(terms.challenge),
            admission: Some(Admission::from(&**terms)),
            randomness_source: terms.draw.as_ref().and_then(|draw| draw.source.clone()),
            waiting_list: Some(terms.waiting_list),
            max_open_holds: terms.max_open_holds,
            show_stock: Some(terms.show_stock),
            listed: Some(terms.listed),
            rehearsal: is_rehearsal(id).then_some(true),
        }
    }

    /// Merges a patch into the current settings, and validates the result like a new activity.
    pub fn edit(
        id: &ActivityId,
        snapshot: &PublicStatus,
        patch: &Map<String, Value>,
        now: Time,
    ) -> Result<(Terms, Vec<Units>), Invalid> {
        let mut merged = serde_json::to_value(Self::of(id, snapshot)).expect("wire types are plain data");
        let from = snapshot.rules.terms.clone();
        let mut restocked = None;
        for (field, given) in patch {
            match (field.as_str(), &mut merged[field], given) {
                ("items", Value::Array(items), Value::Array(given)) => {
                    let mut named = HashSet::new();
                    for (index, item) in given.iter().enumerate() {
                        let id = from_value::<ItemId>(item["id"].clone()).ok();
                        if let Some(id) = id.clone().and_then(|id| named.replace(id)) {
                            return Err(given_twice(index, &id));
                        }
                        let Some(known) = id.and_then(|id| from.items.get_index_of(&id)) else {
                            items.push(item.clone());
                            continue;
                        };
                        restocked = restocked.or(item.get("stock").map(|_| index));
                        overlay(&mut items[known], item);
                    }
                }
                ("rate_limits", kept, Value::Object(_)) => overlay(kept, given),
                (_, kept, _) => *kept = given.clone(),
            }
        }
        let settings: Self = from_value(merged)?;
        if settings.id != *id {
            return Err(Invalid::new("id", "cannot be changed"));
        }
        let (to, stock) = settings.terms(now, Some(&from))?;
        // A patch that added an item has that item's `stock`, and a retry of it must still succeed.
        let is_repeat = to == *from && stock.iter().eq(snapshot.counts.iter().map(|counts| &counts.stock));
        if let Some(index) = restocked.filter(|_| !is_repeat) {
            let problem = "cannot be edited once the item exists; make a stock adjustment";
            return Err(Invalid::new(format_args!("items[{index}].stock"), problem));
        }
        Ok((to, stock))
    }
}

fn given_twice(index: usize, item: &ItemId) -> Invalid {
    Invalid::new(format_args!("items[{index}].id"), format_args!("{item} is given twice"))
}

fn overlay(kept: &mut Value, given: &Value) {
    for (field, value) in given.as_object().into_iter().flatten() {
        match &mut kept[field] {
            inner @ Value::Object(_) if value.is_object() => overlay(inner, value),
            other => *other = value.clone(),
        }
    }
}

impl RateLimitSettings {
    fn limits(&self) -> RateLimits {
        let rate =
            |RateSettings { per_second, burst }| Rate { per_second, burst: burst.unwrap_or(per_second.ceil() as u32) };
        let [device, ip, activity] = [self.device, self.ip, self.activity].map(|given| given.map(rate));
        RateLimits { buyer: self.buyer.map_or(Some(BUYER_RATE), |given| given.map(rate)), device, ip, activity }
    }
}
