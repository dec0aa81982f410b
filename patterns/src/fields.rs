//! Named captures, such as `server`, `region` or `ms`.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

/// A small map of texts. Every event has one, so it is kept in one string, not two for each entry.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(from = "BTreeMap<String, String>", into = "BTreeMap<String, String>")]
pub struct Fields {
    text: String,
    entries: Vec<Entry>,
}

#[derive(Clone, Copy)]
struct Entry {
    tag: u64,
    /// Where the name starts, the value starts, and that ends.
    name: usize,
    value: usize,
    end: usize,
}

/// Tells names apart in one comparison: those of under eight bytes for certain.
#[inline(always)]
fn tag(name: &str) -> u64 {
    let bytes = name.as_bytes();
    let spelling = match (bytes.first_chunk(), bytes.last_chunk::<3>()) {
        (Some(&[a, b, c, d]), Some(&[e, f, g])) => u64::from_le_bytes([a, b, c, d, e, f, g, 0]),
        _ => bytes.iter().fold(0, |tag, byte| tag << 8 | u64::from(*byte)),
    };
    spelling << 8 | bytes.len().min(255) as u64
}

impl Fields {
    #[inline(always)]
    pub fn get(&self, name: &str) -> Option<&str> {
        let entry = &self.entries[self.position(name, tag(name))?];
        self.text.get(entry.value..entry.end)
    }

    #[inline]
    pub fn number(&self, name: &str) -> Option<f64> {
        parse_number(self.get(name)?)
    }

    pub fn set(&mut self, name: &str, value: impl AsRef<str>) {
        let entry = self.write(name, value.as_ref());
        match self.position(name, entry.tag) {
            Some(index) => self.entries[index] = entry,
            None => self.entries.push(entry),
        }
    }

    pub fn with(mut self, name: &str, value: impl ToString) -> Fields {
        self.set(name, value.to_string());
        self
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        (self.entries.iter()).map(|e| (&self.text[e.name..e.value], &self.text[e.value..e.end]))
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Becomes a copy of `other`, in the memory that it has.
    pub(crate) fn reset_to(&mut self, other: &Fields) {
        self.text.clone_from(&other.text);
        self.entries.clone_from(&other.entries);
    }

    fn write(&mut self, name: &str, value: &str) -> Entry {
        let start = self.text.len();
        self.text.push_str(name);
        self.text.push_str(value);
        Entry { tag: tag(name), name: start, value: start + name.len(), end: self.text.len() }
    }

    #[inline(always)]
    fn position(&self, name: &str, tag: u64) -> Option<usize> {
        self.entries.iter().position(|entry| {
            entry.tag == tag
                && (name.len() < 8 || self.text.get(entry.name..entry.value) == Some(name))
        })
    }
}

fn parse_number(text: &str) -> Option<f64> {
    // Some locales write a decimal comma.
    let number = text.parse().or_else(|_| text.replace(',', ".").parse());
    number.ok().filter(|number: &f64| number.is_finite())
}

/// The fields and evidence of many matches, end to end, so that none needs memory of its own.
#[derive(Default)]
pub(crate) struct Shelf {
    text: String,
    entries: Vec<Entry>,
}

/// Where one match is on a shelf.
#[derive(Clone)]
pub(crate) struct Shelved {
    fields: Range<usize>,
    evidence: Range<usize>,
    entries: Range<usize>,
}

impl Shelf {
    pub fn clear(&mut self) {
        self.text.clear();
        self.entries.clear();
    }

    pub fn put(&mut self, fields: &Fields, evidence: &str) -> Shelved {
        let (start, first_entry) = (self.text.len(), self.entries.len());
        self.text.push_str(&fields.text);
        self.text.push_str(evidence);
        self.entries.extend_from_slice(&fields.entries);
        Shelved {
            fields: start..start + fields.text.len(),
            evidence: start + fields.text.len()..self.text.len(),
            entries: first_entry..self.entries.len(),
        }
    }

    /// A match like `first`, but that its evidence starts with `front`.
    pub fn put_again(&mut self, first: &Shelved, front: &str) -> Shelved {
        let start = self.text.len();
        self.text.push_str(front);
        self.text.extend_from_within(first.evidence.start + front.len()..first.evidence.end);
        Shelved { evidence: start..self.text.len(), ..first.clone() }
    }

    pub fn copy_out(&self, place: &Shelved, fields: &mut Fields, evidence: &mut String) {
        self.text[place.fields.clone()].clone_into(&mut fields.text);
        self.text[place.evidence.clone()].clone_into(evidence);
        self.entries[place.entries.clone()].clone_into(&mut fields.entries);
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
            let entry = fields.write(&name, &value);
            fields.entries.push(entry);
        }
        fields
    }
}

impl From<Fields> for BTreeMap<String, String> {
    fn from(fields: Fields) -> Self {
        fields.iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
    }
}
