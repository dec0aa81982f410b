//! One file can hold many logs. A source is what a prefix or a heading says about a line's writer.

use serde::{Deserialize, Serialize};

use crate::Daemon;

/// Past this many in one file, the source that was seen first is forgotten.
const MAX_SOURCES: usize = 2000;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Source {
    /// Named by pdsh, syslog or the journal. Either part may be empty.
    Program { host: String, program: String },
    /// A Compose service, or a pod and its container.
    Container { name: String, container: String },
    /// One file of a YARN container.
    Task { host: String, container: String, file: String },
    /// Named by `grep` or `tail`.
    File { path: String },
}

impl Source {
    /// What tells it from the other sources in its file.
    pub fn name(&self) -> String {
        let parts = match self {
            Source::Program { host, program } => [host, program],
            Source::Container { name, container } => [name, container],
            Source::Task { container, file, .. } => [container, file],
            Source::File { path } => return path.clone(),
        };
        Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty()).cloned()).join("/")
    }

    /// The daemon that a unit or container is named after. A host's name says nothing of that.
    pub fn daemon(&self) -> Option<Daemon> {
        let named = |name: &str| {
            let name = name.to_ascii_lowercase();
            // Hadoop's daemons often run in a container called `master`.
            let fits = |daemon: &Daemon| match daemon {
                Daemon::Master | Daemon::Gateway => name.contains("hbase"),
                other => other.is_server(),
            };
            let words = name.rsplit(|c: char| !c.is_ascii_alphabetic());
            words.filter_map(Daemon::from_word).find(fits)
        };
        match self {
            Source::Program { program, .. } => named(program),
            Source::Container { name, container } => named(container).or_else(|| named(name)),
            Source::Task { .. } => Some(Daemon::Task),
            Source::File { .. } => None,
        }
    }
}

/// What is remembered of each source.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct BySource<T>(pub Vec<(Source, T)>);

impl<T> BySource<T> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, source: &Source) -> Option<&T> {
        self.0.iter().rfind(|(known, _)| known == source).map(|(_, value)| value)
    }

    pub fn entry(&mut self, source: &Source, new: impl FnOnce(&Self) -> T) -> &mut T {
        let at = self.0.iter().rposition(|(known, _)| known == source).unwrap_or_else(|| {
            let value = new(self);
            self.0.drain(..self.0.len().saturating_sub(MAX_SOURCES - 1));
            self.0.push((source.clone(), value));
            self.0.len() - 1
        });
        &mut self.0[at].1
    }
}
