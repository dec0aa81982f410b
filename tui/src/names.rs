//! The shortest names that tell the servers apart.

use std::cmp::Ordering;
use std::collections::{HashMap, HashSet};

use regionwatch_patterns::is_server_name;
pub use regionwatch_patterns::{host_of as host, short_host as short};

pub fn port(name: &str) -> Option<&str> {
    name.split(',').nth(1)
}

/// `host,port`, which outlasts a restart.
pub fn address(name: &str) -> &str {
    name.match_indices(',').nth(1).map_or(name, |(at, _)| &name[..at])
}

#[derive(Debug, Default)]
pub struct Names {
    /// Short names that two domains claim.
    ambiguous: HashSet<String>,
    /// Hosts with more than one region server.
    shared: HashSet<String>,
}

impl Names {
    pub fn new<'a>(servers: impl Iterator<Item = &'a str>) -> Names {
        let (mut hosts, mut ports) = (HashMap::new(), HashMap::new());
        let mut names = Names::default();
        for name in servers {
            if *hosts.entry(short(name)).or_insert(host(name)) != host(name) {
                names.ambiguous.insert(short(name).to_owned());
            }
            if *ports.entry(host(name)).or_insert(port(name)) != port(name) {
                names.shared.insert(host(name).to_owned());
            }
        }
        names
    }

    pub fn label(&self, name: &str) -> String {
        let label = if self.ambiguous.contains(short(name)) { host(name) } else { short(name) };
        match port(name).filter(|_| self.shared.contains(host(name))) {
            Some(port) => format!("{label}:{port}"),
            None => label.to_owned(),
        }
    }

    /// A sentence with each `host,port,startcode` in it replaced by its label.
    pub fn shorten(&self, sentence: &str) -> String {
        let shortened = |word: &str| match word.trim_matches(|c: char| !c.is_alphanumeric()) {
            name if is_server_name(name) => word.replace(name, &self.label(name)),
            _ => word.to_owned(),
        };
        sentence.split(' ').map(shortened).collect::<Vec<_>>().join(" ")
    }

    /// Whether an incident's `subject`, a host or a server of any start code, means `server`.
    pub fn covers(&self, subject: &str, server: &str) -> bool {
        let same_host = host(subject) == host(server)
            || short(subject) == short(server) && !self.ambiguous.contains(short(server));
        same_host && port(subject).is_none_or(|wanted| port(server) == Some(wanted))
    }
}

/// Orders `rs2` before `rs10`.
pub fn natural(a: &str, b: &str) -> Ordering {
    fn runs(text: &str) -> impl Iterator<Item = (usize, &[u8])> {
        let runs = text.as_bytes().chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit());
        runs.map(|run| (if run[0].is_ascii_digit() { run.len() } else { usize::MAX }, run))
    }
    runs(host(a)).cmp(runs(host(b))).then_with(|| runs(a).cmp(runs(b)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_are_as_short_as_they_can_be() {
        let servers = [
            "a.east.test,1,9",
            "a.west.test,1,9",
            "b.east.test,1,9",
            "c.east.test,1,9",
            "c.east.test,2,9",
            "192.0.2.7,1,9",
        ];
        let names = Names::new(servers.into_iter());
        let labels = servers.map(|server| names.label(server));
        assert_eq!(labels, ["a.east.test", "a.west.test", "b", "c:1", "c:2", "192.0.2.7"]);
        assert_eq!(names.shorten("b.east.test,1,9, not (c.east.test,2,9)."), "b, not (c:2).");
        assert!(names.covers("b", servers[2]) && names.covers("c.east.test,2,5", servers[4]));
        assert!(!names.covers(servers[0], servers[1]) && !names.covers(servers[3], servers[4]));
    }

    #[test]
    fn numbers_sort_by_value() {
        let mut names = ["rs10,1", "rs2,1", "rs1.x,1", "db3,1"];
        names.sort_by(|a, b| natural(a, b));
        assert_eq!(names, ["db3,1", "rs1.x,1", "rs2,1", "rs10,1"]);
    }
}
