//! Fills the catalogue's wording with what was found.

use regionwatch_patterns::{Advice, Daemon, Fields, Time, Trait, spoken};

use super::Scene;
use super::sighting::Sighting;
use crate::report::Step;

/// Replaces each `{name}` and `{name|fallback}`. None if a value is missing and has no fallback.
pub fn fill(template: &str, values: &Fields) -> Option<String> {
    let (text, is_complete) = fill_with_gaps(template, values);
    is_complete.then_some(text)
}

/// As `fill`, with `?` for what is missing.
pub fn fill_anyway(template: &str, values: &Fields) -> String {
    fill_with_gaps(template, values).0
}

fn fill_with_gaps(template: &str, values: &Fields) -> (String, bool) {
    let (mut text, mut rest, mut is_complete) = (String::new(), template.trim(), true);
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

/// Whether HBase `version` is older than `limit`. Vendors' suffixes do not count.
pub fn is_before(version: &str, limit: &str) -> bool {
    let numbers = |text: &str| -> Vec<u64> {
        text.split(['.', '-', '+'])
            .map_while(|part| part.parse().ok())
            .chain([0; 3])
            .take(3)
            .collect()
    };
    numbers(version) < numbers(limit)
}

pub fn capitalised(text: &str) -> String {
    let mut characters = text.chars();
    characters.next().into_iter().flat_map(char::to_uppercase).chain(characters).collect()
}

impl Sighting<'_> {
    /// Who it is about, as the start of a title. Names keep their case.
    pub fn who(&self, scene: &Scene) -> String {
        match (&self.subject.name, self.subject.daemon) {
            (Some(name), _) => scene.hosts.spoken(name),
            (None, _) if self.episode.hold.is_some() => "the cluster".to_owned(),
            (None, Daemon::Task) => "a task".to_owned(),
            (None, Daemon::Unknown) if self.signature.has(Trait::Task) => "a job".to_owned(),
            (None, Daemon::Unknown) => "a process".to_owned(),
            (None, Daemon::Kernel) => "a host".to_owned(),
            (None, daemon) => format!("the {}", daemon.as_str()),
        }
    }

    /// The values for its signature's placeholders.
    pub fn values(&self, scene: &Scene) -> Fields {
        let mut values = self.episode.fields.clone().with("host", self.who(scene));
        if let Some(duration) = self.signature.duration(&values) {
            values.set("duration", spoken(duration));
        }
        if let Some(peer) = values.get("peer").map(|peer| peer.replace('"', "")) {
            values.set("peer", peer.trim_start_matches('/'));
        }
        // Aim at half of the lease, to leave room for slower rows.
        if let Some((ms, timeout)) =
            values.number("ms").zip(values.number("timeout")).filter(|v| v.0 > v.1)
        {
            values.set("caching_percent", (50.0 * timeout / ms).floor().max(1.0).to_string());
        }
        if let Some(version) = scene.memory.version() {
            values.set("hbase_version", version);
        }
        values
    }

    pub fn title(&self, scene: &Scene) -> String {
        fill_anyway(&self.signature.title, &self.values(scene))
    }

    /// An estimate is good enough to join by, but not to show.
    pub fn shown_start(&self) -> Option<Time> {
        let first = self.episode.first?;
        if self.episode.hold.is_some() { Some(first) } else { self.began() }
    }

    pub fn step(&self, scene: &Scene) -> Step {
        let episode = self.episode;
        let mut title = self.signature.title.clone();
        if episode.count > 1 {
            title = title.replace("for {duration}", "for up to {duration}");
        }
        Step {
            time: self.shown_start(),
            last: episode.last,
            server: self.subject.name.map(str::to_owned),
            signature: self.signature.id.clone(),
            family: self.family().to_owned(),
            severity: episode.severity,
            title: fill_anyway(&title, &self.values(scene)),
            count: episode.count,
            evidence: episode.evidence.clone(),
        }
    }

    /// The advice that fits the HBase version, and for which the record gave the values.
    pub fn advice(&self, scene: &Scene) -> Vec<String> {
        let fits = |advice: &&Advice| match (advice, scene.memory.version()) {
            (Advice::Always(_), _) => true,
            (Advice::ForVersions { before, .. }, None) => before.is_none(),
            (Advice::ForVersions { since, before, .. }, Some(version)) => {
                since.as_ref().is_none_or(|since| !is_before(version, since))
                    && before.as_ref().is_none_or(|before| is_before(version, before))
            }
        };
        let values = self.values(scene);
        self.signature
            .advice
            .iter()
            .filter(fits)
            .filter_map(|advice| fill(advice.text(), &values))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn placeholders_are_filled_once_and_other_braces_stay() {
        let values = Fields::default().with("host", "{peer}");
        let filled = fill("{host}, {peer|its peer}: alter 't', {NAME => 'f'} ${HOME}", &values);
        assert_eq!(filled.unwrap(), "{peer}, its peer: alter 't', {NAME => 'f'} ${HOME}");
        assert_eq!(fill("ask {peer}", &values), None);
        assert_eq!(fill("a {duration|11 s} pause", &values).unwrap(), "an 11 s pause");
    }

    #[test]
    fn versions_compare_by_number() {
        assert!(is_before("0.20.3", "0.20.6") && is_before("0.98.6-cdh5.3.0", "1"));
        assert!(!is_before("2.10.0", "2.6") && !is_before("2.6.0-hadoop3", "2.6"));
    }
}
