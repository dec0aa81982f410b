//! The checks behind `regionwatch doctor`. Their limits and words are in `knowledge.toml`.

mod hadoop;
mod host;
mod knowledge;
mod settings;
mod site;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

pub use hadoop::{Folder, InspectFolder};
pub use host::{Host, Process, Swap};
pub use site::Site;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Pass,
    Warn,
    Fail,
}

/// The outcome of one check.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Line {
    pub check: String,
    pub status: Status,
    pub message: String,
    /// None for a pass.
    pub fix: Option<String>,
    /// `file:line`, where a line of a file is the matter.
    pub source: Option<String>,
}

impl Line {
    fn at(self, place: &str) -> Line {
        Line { source: Some(knowledge::one_line(place)), ..self }
    }
}

/// What the settings are judged against.
#[derive(Clone, Debug, Default)]
pub struct Cluster {
    /// On each worker.
    pub cores: u32,
    pub hosts: Option<u32>,
    pub hbase_version: Option<String>,
}

pub fn check_host(host: &Host) -> Vec<Line> {
    without_repeats(host::check(host))
}

/// Checks those of the folders named in `site` that are on this host.
pub fn check_folders(site: &Site, inspect: InspectFolder) -> Vec<Line> {
    without_repeats(hadoop::check_folders(site, inspect))
}

pub fn check_settings(site: &Site, cluster: &Cluster) -> Vec<Line> {
    let mut lines = site.lines.clone();
    if lines.is_empty() {
        lines.push(knowledge::say("site-file", "missing", &[]));
    }
    lines.extend(settings::check(site, cluster));
    lines.extend(hadoop::check(site, cluster));
    without_repeats(lines)
}

/// Keeps the first of the lines that say the same, with their number.
fn without_repeats(mut lines: Vec<Line>) -> Vec<Line> {
    let mut counts: HashMap<String, usize> = HashMap::new();
    lines.retain(|line| {
        let count = counts.entry(line.message.clone()).or_default();
        *count += 1;
        *count == 1
    });
    for line in lines.iter_mut().filter(|line| line.status != Status::Pass) {
        if let count @ 2.. = counts[&line.message] {
            line.message += &format!(" ({count} times)");
        }
    }
    lines
}
