//! Named captures, such as `server`, `region` or `ms`.

use std::collections::BTreeMap;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

/// A map of a few texts, in the order in which they were first set.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(from = "BTreeMap<String, String>", into = "BTreeMap<String, String>")]
pub struct Fields(Vec<(CompactString, CompactString)>);

impl Fields {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.iter().find(|(known, _)| *known == name).map(|(_, value)| value)
    }

    pub fn number(&self, name: &str) -> Option<f64> {
        let text = self.get(name)?;
        // Some locales write a decimal comma.
        let number = text.parse().or_else(|_| text.replace(',', ".").parse());
        number.ok().filter(|number: &f64| number.is_finite())
    }

    /// Whether its record is worse than `other`'s, or as bad and the only one to give a cause.
    pub fn tells_more_than(&self, other: &Fields) -> bool {
        let rank = |fields: &Fields| (fields.number("value"), fields.get("has_cause").is_some());
        rank(self) > rank(other)
    }

    pub fn set(&mut self, name: &str, value: impl AsRef<str>) {
        let value = value.as_ref().into();
        match self.0.iter_mut().find(|(known, _)| known == name) {
            Some((_, old)) => *old = value,
            None => self.0.push((name.into(), value)),
        }
    }

    pub fn with(mut self, name: &str, value: impl ToString) -> Fields {
        self.set(name, value.to_string());
        self
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl PartialEq for Fields {
    fn eq(&self, other: &Fields) -> bool {
        self.0.len() == other.0.len()
            && self.iter().all(|(name, value)| other.get(name) == Some(value))
    }
}

impl Eq for Fields {}

impl std::fmt::Debug for Fields {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

impl From<BTreeMap<String, String>> for Fields {
    fn from(map: BTreeMap<String, String>) -> Fields {
        Fields(map.into_iter().map(|(name, value)| (name.into(), value.into())).collect())
    }
}

impl From<Fields> for BTreeMap<String, String> {
    fn from(fields: Fields) -> Self {
        fields.0.into_iter().map(|(name, value)| (name.into(), value.into())).collect()
    }
}
