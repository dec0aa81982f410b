//! `[logs]`: what to read.

use std::path::{Path, PathBuf};

use anyhow::Context;
use jiff::tz::TimeZone;
use serde::{Deserialize, Deserializer, de};

use super::{Mistake, require};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Logs {
    /// Files, folders and patterns. Left out, the usual places on this host are searched.
    pub paths: Option<Vec<PathBuf>>,
    /// Patterns for file or folder names, or whole paths, to skip.
    pub exclude: Vec<String>,
    /// Patterns for the units to follow in the journal. Left out, those of the usual daemons.
    pub journal_units: Option<Vec<String>>,
    #[serde(deserialize_with = "zone")]
    pub timezone: Option<TimeZone>,
    /// A folder of `*.toml` files that add to the built-in signatures or replace them.
    pub signatures_dir: Option<PathBuf>,
}

impl Logs {
    pub(super) fn check(&self) -> Result<(), Mistake> {
        for path in self.paths.iter().flatten() {
            require(!path.as_os_str().is_empty(), "logs.paths", "one of the paths is empty")?;
            check_pattern("logs.paths", &path.to_string_lossy())?;
        }
        for unit in self.journal_units.iter().flatten() {
            check_pattern("logs.journal_units", unit)?;
        }
        self.exclude.iter().try_for_each(|pattern| check_pattern("logs.exclude", pattern))
    }
}

/// The name and text of each `*.toml` file in a folder, in order of name.
pub fn signature_files(folder: &Path) -> anyhow::Result<Vec<(String, String)>> {
    let entries = std::fs::read_dir(folder)
        .with_context(|| format!("cannot read the signatures in {}", folder.display()))?;
    let mut files = Vec::new();
    for entry in entries {
        let path = entry?.path();
        let is_hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes()[0] == b'.');
        if path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("toml")) && !is_hidden
        {
            let name = path.display().to_string();
            let text = crate::text::read(&path).with_context(|| format!("cannot read {name}"))?;
            files.push((name, text));
        }
    }
    files.sort();
    Ok(files)
}

fn check_pattern(key: &str, pattern: &str) -> Result<(), Mistake> {
    glob::Pattern::new(pattern).map(drop).map_err(|error| Mistake {
        key: key.to_owned(),
        message: format!("`{pattern}` is not a valid pattern: {}", error.msg),
    })
}

fn zone<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<TimeZone>, D::Error> {
    let name = String::deserialize(deserializer)?;
    parse_zone(&name).map(Some).map_err(de::Error::custom)
}

/// Takes an IANA name or an offset from UTC.
pub fn parse_zone(name: &str) -> Result<TimeZone, String> {
    jiff::fmt::temporal::DateTimeParser::new()
        .parse_time_zone(name.trim())
        .ok()
        // POSIX strings such as `UTC+2` count westward, the opposite of what people mean.
        .filter(|zone| zone.iana_name().is_some() || name.trim().starts_with(['+', '-']))
        .ok_or_else(|| {
            format!("`{name}` is not a time zone: use a name like Europe/Paris, UTC or +02:00")
        })
}
