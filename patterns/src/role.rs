//! The stack's topology: what each role is called, how it is known, and who depends on it.

use serde::Deserialize;

use crate::{Blames, Daemon, Fields, Selection, Severity, Traits};

/// One `[[role]]` entry of `signatures/topology.toml`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Role {
    pub name: Daemon,
    /// As an operator says it: "NameNode".
    pub title: String,
    /// What it is a part of: "HDFS".
    pub service: String,
    /// The ports that it usually listens on.
    pub ports: Vec<u16>,
    /// Parts of logger and thread names that only this role has. One that ends in a dot is a package.
    pub loggers: Vec<String>,
    /// Words of the records that it logs about one client's request or connection.
    pub serving: Vec<String>,
    /// The thread dumps in its log are those of this daemon on its host.
    pub dumps: Option<Daemon>,
    /// The roles that cannot work without it.
    pub callers: Vec<Daemon>,
    /// What those log while it is away, even when they do not name it.
    pub effects: Selection,
    /// How grave it is to lose one.
    pub loss: Severity,
    /// One serves at a time, so a call to this role is a call to that one.
    pub single: bool,
    /// A few serve together, and a majority of them must.
    pub quorum: bool,
    /// It logs nothing when it gets SIGTERM, so a log that just stops may be a planned restart.
    pub stops_silently: bool,
    /// Its log may be silent for days while it runs.
    pub logs_little: bool,
    /// What to check when it does not answer.
    pub checks: Vec<String>,
    /// Values for placeholders in advice, such as the setting that gives its heap.
    pub values: Fields,
}

/// One `[[component]]` entry: where an unknown error belongs, by what it mentions.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Component {
    /// The signature, without patterns, that gives its family and wording.
    pub signature: String,
    /// Parts of a logger's or an exception's name, or of the exception's message.
    #[serde(default)]
    pub mentions: Vec<String>,
    /// It also fits an exception that names a setting which starts with one of these.
    #[serde(default)]
    pub settings: Vec<String>,
    /// Whom such an error blames, as a signature's `blames` does.
    pub blames: Option<Blames>,
    /// How the call failed, as a signature's `traits` say.
    #[serde(default)]
    pub traits: Traits,
    /// Only for a process that has not finished starting.
    #[serde(default)]
    pub while_starting: bool,
}

/// What names with dots end in when they are files.
const FILES: [&str; 7] = ["id", "jar", "jks", "keytab", "log", "version", "xml"];

impl Component {
    pub fn fits(&self, text: &str) -> bool {
        self.mentions.iter().any(|name| text.contains(name)) || self.setting_in(text).is_some()
    }

    /// The first of its settings that `text` names.
    pub fn setting_in<'t>(&self, text: &'t str) -> Option<&'t str> {
        if self.settings.is_empty() {
            return None;
        }
        // A path or an address stays one word, which does not start or end as a setting does.
        let is_name = |c: char| c.is_ascii_alphanumeric() || "._-/:@".contains(c);
        let words = text.split(|c| !is_name(c)).map(|word| word.trim_end_matches(['.', ':']));
        words.into_iter().find(|word| {
            let last = word.rsplit('.').next().unwrap_or_default();
            self.settings.iter().any(|start| word.starts_with(start))
                && last.starts_with(|c: char| c.is_ascii_lowercase())
                && !word.contains(['/', ':', '@'])
                && !FILES.contains(&last)
        })
    }
}
