//! Fields such as the peer or the region, looked for in the evidence of every finding whose
//! signature did not capture them. `signatures/fields.toml` has the patterns.

use serde::Deserialize;

use crate::Fields;
use crate::search::{KnownLiterals, Pattern, Prefilter, Start};

/// One `[[field]]` entry.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct CommonField {
    pub name: String,
    /// The first that matches wins. Its first group is the value.
    pub patterns: Vec<String>,
}

#[derive(Debug)]
pub(crate) struct CommonFields {
    finders: Vec<Finder>,
    prefilter: Prefilter,
}

#[derive(Debug)]
struct Finder {
    name: String,
    pattern: Pattern,
    /// Whether a match starts where its literal does. None if it has no literal.
    leads: Option<bool>,
}

impl CommonFields {
    pub fn new(entries: &[CommonField], known: &mut KnownLiterals) -> CommonFields {
        let (mut finders, mut literals) = (Vec::new(), Vec::new());
        for (name, source) in entries.iter().flat_map(|e| e.patterns.iter().map(|p| (&e.name, p))) {
            let pattern = Pattern::new(source);
            let required = known.take(&pattern).ok();
            let leads = required.as_ref().map(|required| required.leads);
            let number = finders.len() as u32;
            literals.extend(
                required.into_iter().flat_map(|r| r.literals).map(|literal| (literal, number)),
            );
            finders.push(Finder { name: name.clone(), pattern, leads });
        }
        CommonFields { finders, prefilter: Prefilter::new(literals, std::iter::empty()) }
    }

    pub fn fill(&self, text: &str, fields: &mut Fields) {
        let hits = self.prefilter.candidates(text.as_bytes());
        for (number, Finder { name, pattern, leads }) in (0..).zip(&self.finders) {
            let mut starts = hits.iter().filter(|hit| hit.1 == number).map(|hit| hit.0).peekable();
            if leads.is_some() && starts.peek().is_none() || fields.get(name).is_some() {
                continue;
            }
            let find = |start| pattern.find(text.as_bytes(), start);
            let found = match leads {
                Some(true) => starts.find_map(|at| find(Start::At(at))),
                _ => find(Start::From(0)),
            };
            if let Some(value) = found.and_then(|found| text.get(found.group(1)?)) {
                fields.set(name, value);
            }
        }
    }
}
