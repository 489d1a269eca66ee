//! An activity's fields exactly as its file spells them. A duplicate field is an error: a `Value` would keep only the
//! last one, and a file that the real sale refuses would pass its rehearsal.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::{RawValue, to_raw_value};

#[derive(Default, Serialize)]
pub struct Fields(pub BTreeMap<String, Box<RawValue>>);

impl Fields {
    pub fn set(&mut self, field: &str, value: impl Serialize) -> anyhow::Result<()> {
        self.0.insert(field.into(), to_raw_value(&value)?);
        Ok(())
    }

    /// Reads a field that is a list of objects.
    pub fn list(&self, field: &str) -> serde_json::Result<Vec<Self>> {
        self.0.get(field).map_or(Ok(Vec::new()), |list| serde_json::from_str(list.get()))
    }
}

impl<'de> Deserialize<'de> for Fields {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Fields {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((name, value)) = map.next_entry::<String, _>()? {
            if self.0.insert(name.clone(), value).is_some() {
                return Err(A::Error::custom(format_args!("duplicate field `{name}`")));
            }
        }
        Ok(self)
    }
}
