//! Replaces each name of a site's own with the same made-up one, everywhere on a page.

use std::collections::BTreeMap;

use aho_corasick::AhoCorasick;
use regex::Regex;
use regionwatch_engine::report::Incident;
use regionwatch_patterns::{host_of, is_address, short_host};
use serde::Deserialize;
use serde_json::Value;

use super::Background;

/// The fields whose words are the page's own, and which the templates go by.
const OURS: [&str; 6] = ["severity", "confidence", "root_cause", "id", "zone", "hbase_version"];

#[derive(Deserialize)]
struct Rules {
    keep: Vec<String>,
    files: Vec<String>,
    find: BTreeMap<String, Vec<String>>,
}

#[derive(Default)]
struct Names {
    keep: Vec<String>,
    /// By the name in lower case.
    made_up: BTreeMap<String, String>,
    counts: BTreeMap<String, usize>,
}

pub fn replace_names(
    page: &mut Value,
    incidents: &[Incident],
    background: &Background,
) -> anyhow::Result<()> {
    let rules: Rules = toml::from_str(include_str!("anonymise.toml"))?;
    let mut names = Names { keep: rules.keep, ..Names::default() };
    background.cluster.iter().for_each(|name| names.add("cluster", name));
    background.hosts.iter().for_each(|host| names.add("host", host));
    for incident in incidents {
        let nodes =
            incident.timeline.iter().flat_map(|it| &it.evidence).filter_map(|it| it.node.as_ref());
        let culprits =
            incident.culprit.iter().chain(incident.alternatives.iter().map(|it| &it.culprit));
        let hosts = incident.servers.iter().chain(incident.aliases.keys()).chain(nodes);
        for name in hosts.chain(culprits.filter_map(|it| it.host.as_ref())) {
            names.add("host", host_of(name));
        }
        incident.impact.tables.iter().for_each(|table| names.add("table", table));
        incident.acknowledged.iter().for_each(|it| names.add("user", &it.by));
    }
    for (kind, patterns) in &rules.find {
        for pattern in patterns {
            let pattern = Regex::new(pattern)?;
            each_text(page, &mut |text| {
                let mut at = 0;
                // From the end of the name, since what follows it may be what precedes the next.
                while let Some(name) = pattern.captures_at(text, at).and_then(|it| it.get(1)) {
                    let unrotated = name.as_str().trim_end_matches(|c: char| !c.is_alphabetic());
                    if !rules.files.iter().any(|end| unrotated.ends_with(end)) {
                        names.add(kind, name.as_str());
                    }
                    at = name.end();
                }
            });
        }
    }
    let finder = AhoCorasick::builder().ascii_case_insensitive(true).build(names.made_up.keys())?;
    let made_up = Vec::from_iter(names.made_up.values());
    each_text(page, &mut |text| *text = replace(text, &finder, &made_up));
    Ok(())
}

impl Names {
    fn add(&mut self, kind: &str, name: &str) {
        let name = name.to_ascii_lowercase();
        if name.is_empty() || self.keep.contains(&name) || self.made_up.contains_key(&name) {
            return;
        }
        let is_host = matches!(kind, "host" | "address");
        if is_host && is_address(&name) {
            let [.., high, low] = self.next("address").to_be_bytes();
            self.made_up.insert(name, format!("198.18.{high}.{low}"));
        } else if let Some((_, domain)) = name.split_once('.').filter(|_| is_host) {
            // A host's short and full names stay recognisable as one.
            self.add(kind, short_host(&name));
            if domain.contains('.') {
                self.made_up.insert(domain.to_owned(), "example".into());
            }
            let short = self.made_up.get(short_host(&name)).map_or(short_host(&name), |it| it);
            self.made_up.insert(name.clone(), format!("{short}.example"));
        } else if kind == "table" && name.contains(':') {
            name.split(':').for_each(|part| self.add(kind, part));
        } else {
            let number = self.next(kind);
            self.made_up.insert(name, format!("{kind}-{number}"));
        }
    }

    fn next(&mut self, kind: &str) -> usize {
        let count = self.counts.entry(kind.to_owned()).or_default();
        *count += 1;
        *count
    }
}

/// Of the names that stand as whole words, the longest at each place.
fn replace(text: &str, finder: &AhoCorasick, made_up: &[&String]) -> String {
    let is_word = |c: Option<char>| c.is_some_and(char::is_alphanumeric);
    let mut found = Vec::from_iter(finder.find_overlapping_iter(text).filter(|it| {
        !is_word(text[..it.start()].chars().next_back())
            && !is_word(text[it.end()..].chars().next())
    }));
    found.sort_by_key(|it| (it.start(), std::cmp::Reverse(it.end())));
    let (mut out, mut at) = (String::new(), 0);
    for name in found {
        if name.start() >= at {
            out.extend([&text[at..name.start()], made_up[name.pattern()]]);
            at = name.end();
        }
    }
    out + &text[at..]
}

fn each_text(value: &mut Value, visit: &mut dyn FnMut(&mut String)) {
    match value {
        Value::String(text) => visit(text),
        Value::Array(items) => items.iter_mut().for_each(|item| each_text(item, visit)),
        Value::Object(fields) => {
            let theirs = fields.iter_mut().filter(|(name, _)| !OURS.contains(&name.as_str()));
            theirs.for_each(|(_, field)| each_text(field, visit));
        }
        _ => {}
    }
}
