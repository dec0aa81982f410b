//! Named captures, such as `server`, `region` or `ms`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// A small map of texts. Every event has one, so it is kept in one string, not two for each entry.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(from = "BTreeMap<String, String>", into = "BTreeMap<String, String>")]
pub struct Fields {
    text: String,
    /// Where each name starts, its value starts, and that ends.
    entries: Vec<[usize; 3]>,
}

impl Fields {
    pub fn get(&self, name: &str) -> Option<&str> {
        let [_, value, end] = self.entries[self.position(name)?];
        Some(&self.text[value..end])
    }

    pub fn number(&self, name: &str) -> Option<f64> {
        let text = self.get(name)?;
        // Some locales write a decimal comma.
        let number = text.parse().or_else(|_| text.replace(',', ".").parse());
        number.ok().filter(|number: &f64| number.is_finite())
    }

    pub fn set(&mut self, name: &str, value: impl AsRef<str>) {
        let start = self.text.len();
        self.text.extend([name, value.as_ref()]);
        let entry = [start, start + name.len(), self.text.len()];
        match self.position(name) {
            Some(index) => self.entries[index] = entry,
            None => self.entries.push(entry),
        }
    }

    pub fn with(mut self, name: &str, value: impl ToString) -> Fields {
        self.set(name, value.to_string());
        self
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.entries
            .iter()
            .map(|[name, value, end]| (&self.text[*name..*value], &self.text[*value..*end]))
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// A copy that has room for a match's captures.
    pub(crate) fn with_room(&self) -> Fields {
        let mut copy = Fields { text: String::with_capacity(200), entries: Vec::with_capacity(6) };
        copy.text.push_str(&self.text);
        copy.entries.extend_from_slice(&self.entries);
        copy
    }

    fn position(&self, name: &str) -> Option<usize> {
        let text = self.text.as_bytes();
        // Names are short, and nearly always differ in their length or first letter.
        let (name, first) = (name.as_bytes(), name.as_bytes().first());
        self.entries.iter().position(|[start, end, _]| {
            let own = &text[*start..*end];
            own.len() == name.len() && own.first() == first && own == name
        })
    }
}

impl PartialEq for Fields {
    fn eq(&self, other: &Fields) -> bool {
        self.entries.len() == other.entries.len()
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
        // The names are distinct already, and searching for each would be quadratic.
        let mut fields = Fields::default();
        for (name, value) in map {
            let start = fields.text.len();
            fields.text.extend([name.as_str(), &value]);
            fields.entries.push([start, start + name.len(), fields.text.len()]);
        }
        fields
    }
}

impl From<Fields> for BTreeMap<String, String> {
    fn from(fields: Fields) -> Self {
        fields.iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
    }
}
