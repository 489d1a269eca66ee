//! Compares two sets of settings, and gives both the differences to print and the patch that removes them.

use indexmap::IndexSet;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Plan, Settings};
use crate::tools::settings_text::{SettingsText, elements, is_unset};

#[derive(Serialize)]
pub struct Difference {
    /// The setting, such as `["items", "vip", "price"]`.
    pub path: Vec<String>,
    pub from: Value,
    pub to: Value,
    #[serde(skip)]
    pub text: String,
}

impl Difference {
    /// `texts` write the values before and after, whose currencies may differ.
    pub fn new(path: &[&str], from: &Value, to: &Value, [before, after]: [&SettingsText; 2]) -> Self {
        let name = path.join(".");
        let is_switch = matches!(path, ["items", _, "on_sale"]);
        let text = match (is_unset(from), is_unset(to)) {
            (true, _) if !is_switch => format!("+ {name}: {}", after.value(path, to)),
            (_, true) if !is_switch => format!("- {name}: {}", before.value(path, from)),
            _ => format!("~ {name}: {} -> {}", before.value(path, from), after.value(path, to)),
        };
        Self { path: path.iter().map(|&part| part.to_owned()).collect(), from: from.clone(), to: to.clone(), text }
    }
}

struct Comparison<'a> {
    texts: [&'a SettingsText; 2],
    differences: Vec<Difference>,
}

impl Plan {
    pub(super) fn compare(&mut self, current: &Settings, wanted: &Settings) {
        let texts = [&SettingsText::of(current), &SettingsText::of(wanted)];
        let mut comparison = Comparison { texts, differences: Vec::new() };
        self.patch = comparison.fields(&[], current, wanted);
        if self.patch.contains_key("phases") {
            // Otherwise the node would move the opening along with the first phase.
            self.patch.insert("opens_at".into(), wanted["opens_at"].clone());
        }
        self.differences.splice(..0, comparison.differences);
    }
}

impl Comparison<'_> {
    /// Returns the fields that differ, with their wanted values.
    fn fields(&mut self, path: &[&str], current: &Settings, wanted: &Settings) -> Settings {
        let mut patch = Settings::new();
        for name in IndexSet::<&String>::from_iter(wanted.keys().chain(current.keys())) {
            let [from, to] = [current, wanted].map(|fields| fields.get(name).unwrap_or(&Value::Null));
            let path = [path, &[name.as_str()]].concat();
            let found = self.differences.len();
            let mut value = to.clone();
            match (&path[..], from, to) {
                ([list @ ("items" | "quotas" | "phases")], ..) => value = self.list(list, from, to).into(),
                (["quotas", _, "items"], Value::Array(from), Value::Array(to))
                    if from.len() == to.len() && from.iter().all(|item| to.contains(item)) => {}
                (_, Value::Object(from), Value::Object(to)) => drop(self.fields(&path, from, to)),
                _ if from == to || (is_unset(from) && is_unset(to)) => {}
                _ => self.differences.push(Difference::new(&path, from, to, self.texts)),
            }
            if self.differences.len() > found {
                patch.insert(name.clone(), value);
            }
        }
        patch
    }

    /// Returns the patch of a list that the node merges by id.
    fn list(&mut self, list: &str, current: &Value, wanted: &Value) -> Vec<Value> {
        let find = |among, id: &str| elements(Some(among)).find(|(other, _)| *other == id).map(|(_, fields)| fields);
        let without_id = |fields: &Settings| Value::from_iter(fields.clone().into_iter().filter(|it| it.0 != "id"));
        let mut patch = Vec::new();
        for (id, to) in elements(Some(wanted)) {
            let Some(from) = find(current, id) else {
                self.differences.push(Difference::new(&[list, id], &Value::Null, &without_id(to), self.texts));
                patch.push(to.clone().into());
                continue;
            };
            let mut changed = self.fields(&[list, id], from, to);
            if !changed.is_empty() {
                changed.insert("id".into(), id.into());
                patch.push(changed.into());
            }
        }
        for (id, from) in elements(Some(current)).filter(|(id, _)| find(wanted, id).is_none()) {
            self.differences.push(Difference::new(&[list, id], &without_id(from), &Value::Null, self.texts));
            patch.push(json!({"id": id, "remove": true}));
        }
        patch
    }
}
