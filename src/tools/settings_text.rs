//! Writes an activity's settings for people to read. It works on their JSON, so a new setting needs no code here.

use serde_json::{Map, Value};

use crate::reconcile::Money;

/// Writes values, with prices in one currency.
pub struct SettingsText {
    currency: String,
    /// `None` if the currency's decimal places are not known.
    money: Option<Money>,
}

impl SettingsText {
    pub fn new(currency: &str, decimals: Option<u8>) -> Self {
        Self { currency: currency.to_owned(), money: Money::new(currency.to_owned(), decimals).ok() }
    }

    pub fn of(settings: &Map<String, Value>) -> Self {
        let decimals = settings.get("currency_decimals").and_then(Value::as_u64).and_then(|it| it.try_into().ok());
        Self::new(settings.get("currency").and_then(Value::as_str).unwrap_or_default(), decimals)
    }

    pub fn price(&self, price: u64) -> String {
        self.money.as_ref().map_or_else(|| format!("{price} {}", self.currency), |money| money.show(price.into()))
    }

    /// Writes the value of the setting at `path`, such as `["items", "vip", "price"]`, on one line.
    pub fn value(&self, path: &[&str], value: &Value) -> String {
        match (path, value) {
            (["items", _, "price"] | ["phases", _, "prices", _], _) if let Some(price) = value.as_u64() => {
                self.price(price)
            }
            (["items", _, "on_sale"], Value::Null) => "true".into(),
            _ if is_unset(value) => "-".into(),
            (_, Value::String(text)) => text.clone(),
            (_, Value::Array(list)) => Vec::from_iter(list.iter().map(|it| self.value(path, it))).join(" "),
            (_, Value::Object(fields)) => {
                let fields = fields.iter().filter(|(_, value)| !is_unset(value)).map(|(name, value)| {
                    let text = self.value(&[path, &[name.as_str()]].concat(), value);
                    if value.is_object() { format!("{name} ({text})") } else { format!("{name} {text}") }
                });
                Vec::from_iter(fields).join(", ")
            }
            _ => value.to_string(),
        }
    }
}

pub fn is_unset(value: &Value) -> bool {
    value.is_null() || value.as_object().is_some_and(|fields| fields.values().all(is_unset))
}

/// The items, quotas or phases of some settings, each with its id.
pub fn elements(list: Option<&Value>) -> impl Iterator<Item = (&str, &Map<String, Value>)> {
    let list = list.and_then(Value::as_array).into_iter().flatten();
    list.filter_map(|element| Some((element["id"].as_str()?, element.as_object()?)))
}
