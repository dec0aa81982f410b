//! Fills the catalogue's wording with values.

use crate::Fields;

impl Fields {
    /// Replaces each `{name}` and `{name|fallback}`. None if a value is missing and has no fallback.
    pub fn fill(&self, wording: &str) -> Option<String> {
        let (text, is_complete) = fill_with_gaps(wording, self);
        is_complete.then_some(text)
    }

    /// As `fill`, with `?` for what is missing.
    pub fn fill_anyway(&self, wording: &str) -> String {
        fill_with_gaps(wording, self).0
    }
}

fn fill_with_gaps(wording: &str, values: &Fields) -> (String, bool) {
    let (mut text, mut rest, mut is_complete) = (String::new(), wording.trim(), true);
    while let Some((before, after)) = rest.split_once('{') {
        text.push_str(before);
        let (inside, beyond) = after.split_once('}').unwrap_or_default();
        let (name, fallback) = inside.split_once('|').map_or((inside, None), |(a, b)| (a, Some(b)));
        // Advice also holds shell commands, whose braces are their own.
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_') {
            text.push('{');
            rest = after;
            continue;
        }
        let value = values.get(name).or(fallback);
        is_complete &= value.is_some();
        let value = value.unwrap_or("?");
        if (text == "a " || text.ends_with(" a ")) && sounds_like_a_vowel(value) {
            text.insert(text.len() - 1, 'n');
        }
        text.push_str(value);
        rest = beyond;
    }
    (text + rest, is_complete)
}

/// Eight, eleven, eighteen and eighty do.
fn sounds_like_a_vowel(number: &str) -> bool {
    number.starts_with('8') || number.starts_with("11 ") || number.starts_with("18 ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn placeholders_are_filled_once_and_other_braces_stay() {
        let values = Fields::default().with("host", "{peer}");
        let filled = values.fill("{host}, {peer|its peer}: alter 't', {NAME => 'f'} ${HOME}");
        assert_eq!(filled.unwrap(), "{peer}, its peer: alter 't', {NAME => 'f'} ${HOME}");
        assert_eq!(values.fill("ask {peer}"), None);
        assert_eq!(values.fill("a {duration|11 s} pause").unwrap(), "an 11 s pause");
    }
}
