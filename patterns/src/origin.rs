//! Which daemon on which host wrote a log.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::{Daemon, rotation};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    pub file: String,
    /// The path without its endings, which a daemon's `.log`, `.out`, `.gc` and rotated files share.
    pub stream: String,
    pub daemon: Daemon,
    pub host: Option<String>,
    /// The daemon's own `host,port,startcode`, once its log has given it.
    pub server: Option<String>,
    /// The fleet node that holds the file, when it is not this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
}

impl Origin {
    /// Whether the log is read through a daemon's web port.
    pub fn is_pulled(&self) -> bool {
        self.file.starts_with("http://") || self.file.starts_with("https://")
    }

    /// What a file's name tells, as in `hbase-<user>-<daemon>-<host>.log.1`.
    pub fn from_path(path: &Path) -> Origin {
        let live = rotation::live_path(path);
        let [name, live_name] =
            [path, &live].map(|path| path.file_name().unwrap_or_default().to_string_lossy());
        // Without an extension, the last part of an address looks like a rotation's number.
        let stem = without_endings(if is_address_tail(&name) { &name } else { &live_name });
        let (daemon, host) = match daemon_and_host(stem) {
            Some(found) => found,
            None if is_task_log(path) => (Daemon::Task, None),
            None if ["kern", "dmesg", "messages"].contains(&stem) => (Daemon::Kernel, None),
            None => (Daemon::Unknown, host_of_other_daemon(stem)),
        };
        Origin {
            file: path.to_string_lossy().into_owned(),
            stream: live.with_file_name(stem).to_string_lossy().into_owned(),
            daemon,
            host,
            ..Origin::default()
        }
    }
}

fn without_endings(name: &str) -> &str {
    let ends_here = |at: usize, ending: &str| {
        name[at..].strip_prefix(ending).is_some_and(|rest| !rest.starts_with(char::is_alphabetic))
    };
    // The last run of endings, so that a host called `a.log.example.com` keeps its name.
    let mut stem = name;
    for (at, _) in name.rmatch_indices('.') {
        let part = &stem[at + 1..];
        let counts = part.chars().all(|c| c.is_ascii_digit() || matches!(c, '-' | '_' | 'T'));
        let known = [".log", ".out", ".gc", ".txt", ".json", ".xml"];
        let is_ending = known.iter().any(|ending| ends_here(at, ending));
        if !is_ending && (!counts || is_address_tail(stem)) {
            break;
        }
        stem = &name[..at];
    }
    if stem.is_empty() { name } else { stem }
}

/// Whether a name ends in an IPv4 address, whose last part is no rotation number.
fn is_address_tail(stem: &str) -> bool {
    stem.rsplit('-').next().is_some_and(|tail| tail.parse::<std::net::Ipv4Addr>().is_ok())
}

/// User and host names may hold `-`, and a host may be called `master`: take the first daemon
/// word that follows the product and the user.
fn daemon_and_host(stem: &str) -> Option<(Daemon, Option<String>)> {
    let words: Vec<&str> = stem.split('-').collect();
    let daemon_at = |at: usize| {
        let daemon = Daemon::from_word(words[at])?;
        let is_hadoop = ["hadoop", "yarn", "mapred"].contains(&words[0]);
        let is_host = daemon == Daemon::Master && is_hadoop;
        let is_other_gateway = daemon == Daemon::Gateway && words[0] != "hbase";
        (daemon.is_server() && !is_host && !is_other_gateway).then_some((at, daemon))
    };
    let (at, daemon) = (2..words.len()).chain(0..words.len().min(2)).find_map(daemon_at)?;
    // ZooKeeper's own script writes `zookeeper-<user>-server-<host>`.
    let host_at = words.iter().position(|word| *word == "server" && at == 0).unwrap_or(at) + 1;
    let host = words[host_at..].join("-").to_ascii_lowercase();
    Some((daemon, host.contains(|c: char| c.is_alphabetic() || c == '.').then_some(host)))
}

/// Hadoop's scripts name every daemon's log `<product>-<user>-<daemon>-<host>`.
fn host_of_other_daemon(stem: &str) -> Option<String> {
    let (front, host) = stem.split_once("server-")?;
    let is_hadoop = ["hadoop-", "yarn-", "mapred-"].iter().any(|it| front.starts_with(it));
    is_hadoop.then(|| host.to_ascii_lowercase())
}

fn is_task_log(path: &Path) -> bool {
    path.parent().and_then(Path::file_name).is_some_and(|folder| {
        let folder = folder.to_string_lossy();
        folder.starts_with("container_") || folder.starts_with("attempt_")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn file_names_give_daemon_and_host() {
        use Daemon::*;
        for (name, daemon, host) in [
            ("hbase-hbase-regionserver-rs1.example.com.log", RegionServer, Some("rs1.example.com")),
            ("hbase-svc-hb-2-regionserver-db-7.log.2021-03-04.gz", RegionServer, Some("db-7")),
            ("hbase-hbase-regionserver-master-2.out.1", RegionServer, Some("master-2")),
            ("hadoop-ops-jobtracker-master.log", JobTracker, Some("master")),
            (
                "hbase-cmf-hbase-REGIONSERVER-a.example.org.log.out",
                RegionServer,
                Some("a.example.org"),
            ),
            ("hbase-hbase-master-192.0.2.7.log.3", Master, Some("192.0.2.7")),
            ("zookeeper-zk-server-quorum1.out", ZooKeeper, Some("quorum1")),
            ("hbase-hbase-master-m1-2024-05-01-2.log.xz", Master, Some("m1")),
            ("hbase-hbase-master-m1.example.com.05-01-2024.json", Master, Some("m1.example.com")),
            ("regionserver.log", RegionServer, None),
            ("hadoop-hdfs-zkfc-master.log", Zkfc, Some("master")),
            ("hbase--thrift2-gw1.log", Gateway, Some("gw1")),
            ("hadoop-mapred-historyserver-h1.log", Unknown, Some("h1")),
            ("container_17_0001_01_000002/syslog", Task, None),
            ("kern.log.1", Kernel, None),
        ] {
            let origin = Origin::from_path(Path::new(name));
            assert_eq!((origin.daemon, origin.host.as_deref()), (daemon, host), "{name}");
        }
    }

    #[test]
    fn a_daemons_files_share_one_stream() {
        for ending in ["log", "out", "out.1", "gc.0.current", "log.12.gz", "log-20240501"] {
            let path = format!("logs/hbase-hbase-master-m1.example.com.{ending}");
            let stream = Origin::from_path(Path::new(&path)).stream;
            assert_eq!(stream, "logs/hbase-hbase-master-m1.example.com");
        }
    }
}
