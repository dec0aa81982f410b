//! Log filters, and the file that keeps the named ones between sessions.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use regionwatch_engine::protocol::LogQuery;
use regionwatch_patterns::Daemon;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Filter {
    pub host: Option<String>,
    pub daemon: Option<Daemon>,
    pub level: Option<String>,
    pub family: Option<String>,
    pub regex: Option<String>,
}

impl Filter {
    pub fn is_empty(&self) -> bool {
        *self == Filter::default()
    }

    /// Each part's key, name and value.
    pub fn parts(&self) -> [(&'static str, &'static str, Option<&str>); 5] {
        [
            ("H", "host", self.host.as_deref()),
            ("D", "daemon", self.daemon.map(Daemon::as_str)),
            ("L", "level", self.level.as_deref()),
            ("F", "family", self.family.as_deref()),
            ("/", "regex", self.regex.as_deref()),
        ]
    }

    pub fn describe(&self) -> String {
        let set = self.parts().map(|(_, name, value)| Some(format!("{name} {}", value?)));
        set.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }

    pub fn query(&self) -> LogQuery {
        let Filter { host, daemon, level, family, regex } = self.clone();
        LogQuery { host, daemon, level, family, regex: regex.map(smart_case), ..Default::default() }
    }
}

/// A pattern without capitals matches either case, as in `less -i` and vim.
pub fn smart_case(pattern: String) -> String {
    let mut after_backslash = false;
    let has_capital = pattern.chars().any(|c| {
        let escaped = after_backslash;
        after_backslash = c == '\\' && !escaped;
        c.is_uppercase() && !escaped
    });
    if has_capital { pattern } else { format!("(?i){pattern}") }
}

pub fn load(file: &Path) -> Result<BTreeMap<String, Filter>, String> {
    let text = match fs::read_to_string(file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
        other => other.map_err(|error| format!("Cannot read {}: {error}", file.display()))?,
    };
    toml::from_str(&text).map_err(|error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        let line = before.matches('\n').count() + 1;
        format!("Fix line {line} of {}: {}", file.display(), error.message())
    })
}

/// Saves a filter under `name`, or with `None` forgets it. The file is read again first, as
/// another dashboard may have changed it, and is left alone if it cannot be understood.
pub fn store(file: &Path, name: &str, filter: Option<&Filter>) -> Result<(), String> {
    let mut filters = load(file)?;
    match filter {
        Some(filter) => filters.insert(name.to_owned(), filter.clone()),
        None => filters.remove(name),
    };
    let write = || {
        let draft = file.with_extension(format!("{}.new", std::process::id()));
        fs::create_dir_all(file.parent().unwrap_or(file))?;
        fs::write(&draft, toml::to_string(&filters).map_err(io::Error::other)?)?;
        fs::rename(&draft, file)
    };
    write().map_err(|error| format!("Cannot write {}: {error}", file.display()))
}
