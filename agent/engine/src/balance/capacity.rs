//! HBase's own capacity rule file: lines of `regex limit`.

use regex::{Regex, RegexBuilder};

use crate::cluster::read;
use crate::words::list;

const MAX_RULES: usize = 5000;
const MAX_LIMIT: u64 = i32::MAX as u64;
const MAX_REGEX_BYTES: usize = 1 << 18;

#[derive(Clone, Debug)]
pub struct Capacity {
    rules: Vec<Rule>,
    /// For a host that no rule matches.
    default_limit: u64,
}

#[derive(Clone, Debug)]
struct Rule {
    line: usize,
    hosts: Regex,
    limit: u64,
    /// Why HBase, which is stricter, would pass this line over.
    skipped_by_hbase: Option<&'static str>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("line {line}: {why}")]
pub struct CapacityError {
    pub line: usize,
    pub why: String,
}

impl Capacity {
    pub const DEFAULT_LIMIT: u64 = 200;

    /// Reads rules as people type them: with tabs, stray spaces and comments.
    pub fn parse(text: &str, default_limit: u64) -> Result<Capacity, CapacityError> {
        let mut rules = Vec::new();
        for (line, text) in (1..).zip(read::lines(text)) {
            rules.extend(Rule::parse(line, text).map_err(|why| CapacityError { line, why })?);
            if rules.len() > MAX_RULES {
                return Err(CapacityError { line, why: format!("the limit is {MAX_RULES} rules") });
            }
        }
        Ok(Capacity { rules, default_limit: default_limit.max(1) })
    }

    /// The first matching rule wins.
    pub fn limit(&self, host: &str) -> u64 {
        let rule = self.rules.iter().find(|rule| rule.hosts.is_match(host));
        rule.map_or(self.default_limit, |rule| rule.limit)
    }

    /// What is doubtful about the rules, given the cluster's hosts.
    pub fn warnings(&self, hosts: &[&str]) -> Vec<String> {
        let mut warnings = Vec::new();
        if self.rules.is_empty() {
            let limit = self.default_limit;
            warnings.push(format!("The capacity file holds no rules, so every limit is {limit}."));
        }
        let mut skipped: Vec<_> = self
            .rules
            .iter()
            .filter_map(|rule| Some((rule.skipped_by_hbase?, rule.line)))
            .collect();
        skipped.sort_unstable();
        for alike in skipped.chunk_by(|a, b| a.0 == b.0) {
            warnings.push(format!(
                "HBase itself would skip {} of the capacity rules because of {}: it wants a \
                 regex, one space and a number.",
                lines(alike.iter().map(|&(_, line)| line).collect()),
                alike[0].0
            ));
        }

        let mut used = vec![false; self.rules.len()];
        let mut overlaps: Vec<(Vec<usize>, &str)> = Vec::new();
        for &host in hosts {
            let matching: Vec<usize> =
                (0..self.rules.len()).filter(|&at| self.rules[at].hosts.is_match(host)).collect();
            matching.iter().for_each(|&at| used[at] = true);
            if matching.len() > 1 && !overlaps.iter().any(|(known, _)| *known == matching) {
                overlaps.push((matching, host));
            }
        }
        for (matching, host) in overlaps.iter().take(5) {
            warnings.push(format!(
                "Capacity rules overlap: {} match {host}. The first is used here, but HBase may \
                 pick any of them.",
                lines(matching.iter().map(|&at| self.rules[at].line).collect())
            ));
        }
        let unused: Vec<usize> = (self.rules.iter().zip(used))
            .filter_map(|(rule, used)| (!used).then_some(rule.line))
            .collect();
        if let (Some(example), false) = (hosts.first(), unused.is_empty()) {
            warnings.push(format!(
                "No server matches {} of the capacity rules. A rule must match a whole host \
                 name, such as {example}; other hosts get a limit of {}.",
                lines(unused),
                self.default_limit
            ));
        }
        warnings
    }
}

fn lines(numbers: Vec<usize>) -> String {
    format!("{} {}", if numbers.len() == 1 { "line" } else { "lines" }, list(numbers))
}

impl Rule {
    fn parse(line: usize, text: &str) -> Result<Option<Rule>, String> {
        let rule = text.split('#').next().unwrap_or_default();
        let shown = || rule.trim().chars().filter(|c| !c.is_control()).take(60).collect::<String>();
        let (pattern, number) = match rule.split_whitespace().collect::<Vec<_>>()[..] {
            [] => return Ok(None),
            [pattern, number] => (pattern, number),
            _ => {
                return Err(format!(
                    "`{}` is not a host regex and a limit, such as `rs[0-9]+\\.example\\.com 200`; \
                     a comment starts with #",
                    shown()
                ));
            }
        };
        let Some(limit) = number.parse().ok().filter(|limit| (1..=MAX_LIMIT).contains(limit))
        else {
            return Err(format!("the limit in `{}` must be a whole number above 0", shown()));
        };
        let skipped_by_hbase = match () {
            () if rule.len() < text.len() => Some("a comment after the rule"),
            () if text.starts_with(char::is_whitespace) => Some("an indent"),
            () if text.trim_end_matches(' ') != format!("{pattern} {number}") => {
                Some("a tab or extra space")
            }
            () if text.ends_with(' ') => Some("a space at the end (from 3.0)"),
            () => None,
        };
        Ok(Some(Rule { line, hosts: whole_match(pattern)?, limit, skipped_by_hbase }))
    }
}

/// Compiles a regex that must match all of a name, as Java's `matches` does.
pub(super) fn whole_match(pattern: &str) -> Result<Regex, String> {
    let build = |pattern: &str| RegexBuilder::new(pattern).size_limit(MAX_REGEX_BYTES).build();
    // Alone first, since `a)(b` would be valid between brackets.
    build(pattern).and_then(|_| build(&format!("^(?:{pattern})$"))).map_err(|error| {
        let shown: String = pattern.chars().filter(|c| !c.is_control()).take(60).collect();
        let error = error.to_string();
        let why = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
        format!("`{shown}` is not a usable regex: {why}")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rules(text: &str) -> Capacity {
        Capacity::parse(text, Capacity::DEFAULT_LIMIT).unwrap()
    }

    #[test]
    fn the_first_rule_that_matches_the_whole_host_wins() {
        let capacity = rules("db1 10\n^db[0-9]$ 20\ndb1.* 30\nx|y 40");
        let limits = ["db1", "db2", "db10", "DB1", "db2.example.com", "xx", "y"];
        assert_eq!(limits.map(|host| capacity.limit(host)), [10, 20, 30, 200, 200, 200, 40]);
    }

    #[test]
    fn untidy_lines_are_read_and_pointed_out() {
        let capacity = rules("# big\r\na\t1\r\n\r\n  b 2\r\nc 3 # old\r\n   \r\nd  4\re 5 \nf 6");
        let hosts = ["a", "b", "c", "d", "e", "f"];
        assert_eq!(hosts.map(|host| capacity.limit(host)), [1, 2, 3, 4, 5, 6]);
        let warnings = capacity.warnings(&hosts).join("\n");
        for expected in ["lines 2 and 7 of", "line 4 of", "line 5 of", "line 8 of"] {
            assert!(warnings.contains(expected), "{expected} in {warnings}");
        }
        assert_eq!(rules("# none\na 1\r\n").warnings(&["a"]), [""; 0]);
    }

    #[test]
    fn overlapping_and_idle_rules_are_pointed_out() {
        let warnings = rules("db.* 10\ndb1.* 20\ndb2 30").warnings(&["db1.net", "db2.net"]);
        assert!(warnings[0].contains("lines 1 and 2 match db1.net"), "{warnings:?}");
        assert!(warnings[1].contains("No server matches line 3"), "{warnings:?}");
    }

    #[test]
    fn a_file_without_rules_is_pointed_out() {
        assert!(rules("# none\n").warnings(&["a"])[0].contains("no rules"));
    }

    #[test]
    fn a_bad_line_is_refused_with_its_number() {
        for bad in
            ["db1", "db1 ten", "db1 0", "db1 -5", "db[ 1", "a)(b 1", "a b 1", "(a{999}){999} 1"]
        {
            let error = Capacity::parse(&format!("ok 1\n\n{bad}\n"), 200).unwrap_err();
            assert_eq!(error.line, 3, "{bad}: {error}");
        }
    }
}
