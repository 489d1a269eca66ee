//! Reads an activity's file, JSON or TOML, into the JSON that a node takes.
//! Only the syntax is checked here, where an error can name its line. No value changes on the way, except that TOML has
//! no `null`, so `false` stands for it.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::de::IgnoredAny;
use serde_json::{Number, Value};

use super::input;
use crate::api::Refused;

/// The size of the largest body that a node accepts.
const MAX_MIB: u64 = 4;
/// The settings that `false` turns off, in the activity, an item or a phase.
const OPTIONAL: [&str; 10] = [
    "limit_per_buyer",
    "limit_per_identity",
    "max_per_order",
    "max_open_holds",
    "max_hold_seconds",
    "rate_limits",
    "tiers",
    "closes_at",
    "ends_at",
    "codes",
];

/// Reads the file at `path`, or standard input if the path is `-`.
pub fn read_as_json(path: &Path) -> Result<String> {
    let (name, text) = input::read(path, read_text)?;
    ensure!(!text.trim().is_empty(), "{name} is empty");

    // No TOML document starts with a brace.
    if text.trim_start().starts_with('{') || path.extension().is_some_and(|end| end.eq_ignore_ascii_case("json")) {
        serde_json::from_str::<IgnoredAny>(&text).with_context(|| format!("{name} is not valid JSON"))?;
        return Ok(text);
    }
    let table: toml::Table = text.parse().with_context(|| format!("{name} is not valid TOML"))?;
    let mut settings = to_json(table.into()).context(name)?;
    turn_off(&mut settings, &OPTIONAL);
    for (field, value) in settings.as_object_mut().into_iter().flatten() {
        match (field.as_str(), value) {
            ("items" | "phases", Value::Array(list)) => list.iter_mut().for_each(|it| turn_off(it, &OPTIONAL)),
            ("rate_limits", limits) => turn_off(limits, &["buyer", "device", "ip", "activity"]),
            _ => {}
        }
    }
    Ok(settings.to_string())
}

fn turn_off(table: &mut Value, fields: &[&str]) {
    for field in fields {
        if let Some(value @ Value::Bool(false)) = table.get_mut(field) {
            *value = Value::Null;
        }
    }
}

/// Removes a position in line 1 from a node's refusal. A TOML file is sent as one line of JSON, so that position would
/// not match the user's file. The refusal still names the field.
pub fn without_position(mut error: anyhow::Error) -> anyhow::Error {
    if let Some(Refused(message)) = error.downcast_mut()
        && let Some((cause, rest)) = message.rsplit_once(" at line 1 column ")
    {
        *message = format!("{cause}{}", rest.trim_start_matches(|c: char| c.is_ascii_digit()));
    }
    error
}

fn read_text(source: impl Read) -> Result<String> {
    let mut bytes = Vec::new();
    let length = source.take((MAX_MIB << 20) + 1).read_to_end(&mut bytes)?;
    ensure!(length as u64 <= MAX_MIB << 20, "it is larger than {MAX_MIB} MiB");
    let (text, encoding, malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!malformed, "it is not {} text; save it as UTF-8", encoding.name());
    Ok(text.into_owned())
}

/// Serde's own conversion would turn a date into a table, and `inf` into a `null` that means "no limit".
fn to_json(value: toml::Value) -> Result<Value> {
    Ok(match value {
        toml::Value::String(text) => text.into(),
        toml::Value::Integer(number) => number.into(),
        toml::Value::Boolean(flag) => flag.into(),
        toml::Value::Float(number) => {
            Number::from_f64(number).with_context(|| format!("{number} is not a finite number"))?.into()
        }
        toml::Value::Datetime(mut moment) => {
            // TOML lets the seconds be left out, and RFC 3339 doesn't.
            if let Some(time) = &mut moment.time {
                time.second.get_or_insert(0);
            }
            moment.to_string().into()
        }
        toml::Value::Array(values) => values.into_iter().map(to_json).collect::<Result<_>>()?,
        toml::Value::Table(table) => table
            .into_iter()
            .map(|(key, value)| to_json(value).with_context(|| key.clone()).map(|value| (key, value)))
            .collect::<Result<_>>()?,
    })
}
