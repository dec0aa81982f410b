//! Whose a log is, as its file's name, its prefix and its own lines tell.

use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::layout::{self, BySource, Source, Stamp};
use crate::{Daemon, FactKind, Fields, Origin, clean, host_of, is_loopback, same_host};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Author {
    pub origin: Arc<Origin>,
    host_from: HostFrom,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum HostFrom {
    #[default]
    Log,
    /// It is only where the file lies, so a line that names a host knows better.
    Reader,
    /// It is a container's name, and the cluster may know the daemon by another.
    Container,
}

impl Author {
    pub fn of_file(path: &Path, reader_host: Option<String>) -> Author {
        let origin = Origin::from_path(path);
        let is_readers = origin.host.is_none() && reader_host.is_some();
        let host_from = if is_readers { HostFrom::Reader } else { HostFrom::Log };
        Author {
            origin: Arc::new(Origin { host: origin.host.or(reader_host), ..origin }),
            host_from,
        }
    }

    /// The author of another log in this one's file. `known` are those that came before it.
    pub fn of_source<T>(&self, source: &Source, known: &BySource<T>) -> Author {
        let file = &*self.origin;
        let named = Origin::from_path(Path::new(&file.file));
        let is_one_daemons = named.host.is_some() && named.daemon != Daemon::Unknown;
        if is_one_daemons && known.is_empty() && !matches!(source, Source::Task { .. }) {
            return self.clone();
        }
        let (mut name, mut daemon) = (source.name(), source.daemon());
        let (host, host_from) = match source {
            Source::Program { host, .. } => {
                // What systemd and the start script say on a host is about its daemon, if it has one.
                let is_beside = |(other, _): &(Source, T)| matches!(other, Source::Program { host: other, .. } if other == host);
                if named.daemon != Daemon::Kernel && !known.0.iter().any(is_beside) {
                    name.clone_from(host);
                }
                (Some(host.clone()), HostFrom::Log)
            }
            Source::Task { host, .. } => (Some(host.clone()), HostFrom::Log),
            Source::Container { name, .. } => (Some(name.to_lowercase()), HostFrom::Container),
            Source::File { path } => {
                let inner = Origin::from_path(Path::new(path));
                (name, daemon) = (inner.stream, Some(inner.daemon));
                (inner.host, HostFrom::Log)
            }
        };
        let (host, host_from) = match host.filter(|host| !host.is_empty() && !is_loopback(host)) {
            None => (file.host.clone(), self.host_from),
            host => (host, host_from),
        };
        let inherited = Some(named.daemon).filter(|daemon| *daemon != Daemon::Kernel);
        let origin = Origin {
            stream: format!("{}:{name}", file.stream),
            daemon: daemon.or(inherited).unwrap_or_default(),
            host,
            server: None,
            ..file.clone()
        };
        Author { origin: Arc::new(origin), host_from }
    }

    pub fn learn(&mut self, kind: FactKind, fields: &Fields) {
        if !matches!(kind, FactKind::Starting | FactKind::Named | FactKind::MasterActive) {
            return;
        }
        let origin = Arc::make_mut(&mut self.origin);
        let daemon = fields.get("daemon").and_then(Daemon::from_word);
        if origin.daemon == Daemon::Unknown {
            origin.daemon = daemon.unwrap_or_default();
        }
        // A standalone master's log also holds its region server's words.
        if daemon.is_some_and(|daemon| daemon != origin.daemon) {
            return;
        }
        let server = fields.get("server");
        if kind == FactKind::Starting || server.is_some() {
            origin.server = server.map(str::to_owned);
        }
        let Some(host) = fields.get("host").or(server).map(host_of) else { return };
        let is_better = |known: &str| {
            self.host_from == HostFrom::Container && !is_loopback(host) && !same_host(known, host)
        };
        if origin.host.as_deref().is_none_or(is_better) {
            origin.host = Some(host.to_lowercase());
        }
    }

    /// The origin of the record that starts with `line`. A syslog names the host on each.
    pub fn origin_of(&self, line: &[u8], stamp: Option<Stamp>) -> Arc<Origin> {
        let own = &self.origin;
        let header = stamp.filter(Stamp::may_be_syslogs).and_then(|_| layout::syslog_header(line));
        let Some(header) = header else { return own.clone() };
        let host = Some(clean(header.host).to_lowercase()).filter(|host| host != "localhost");
        let is_elsewhere = |known: &str| {
            self.host_from == HostFrom::Reader
                && host.as_ref().is_some_and(|it| !same_host(it, known))
        };
        let daemon = match header.tag {
            b"kernel" => Daemon::Kernel,
            _ if own.host.as_deref().is_none_or(is_elsewhere) => own.daemon,
            _ => return own.clone(),
        };
        let host = host.or(own.host.clone());
        let stream = format!("{}:{}", own.stream, host.as_deref().unwrap_or_default());
        Arc::new(Origin { host, daemon, stream, ..Origin::clone(own) })
    }
}
