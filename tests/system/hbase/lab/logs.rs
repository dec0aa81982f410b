//! Reads the daemons' logs, and cuts them between runs.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use regex::Regex;

use super::role::{Daemon, Package};
use super::site::Site;

pub fn text_of(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

pub fn append(path: &Path, text: &str) {
    let mut file = File::options().create(true).append(true).open(path).unwrap();
    file.write_all(text.as_bytes()).unwrap();
}

pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

/// Whether the daemon's latest process has last said that it leads.
pub fn is_active(site: &Site, daemon: Daemon) -> bool {
    let log = latest_process(site, daemon);
    let rank = Regex::new(daemon.role.rank.expect("a role with ranks")).unwrap();
    rank.captures_iter(&log).last().is_some_and(|change| change.name("active").is_some())
}

/// The number of warnings and errors in all logs.
pub fn complaints(site: &Site) -> usize {
    let complaint = Regex::new(" (?:WARN|ERROR|FATAL) ").unwrap();
    let count = |daemon| complaint.find_iter(&text_of(&site.file(daemon, "log"))).count();
    site.shape.daemons().into_iter().map(count).sum()
}

/// Takes earlier runs out of the logs, as `logrotate`'s `copytruncate` would. What stays is the
/// start-up of each running process, and its changes of rank since.
pub fn forget_earlier_runs(site: &Site) {
    for daemon in site.shape.daemons() {
        let log = latest_process(site, daemon);
        let ready = Regex::new(&format!("(?:{}).*\n", daemon.role.ready)).unwrap();
        let (start_up, rest) = log.split_at(ready.find(&log).expect("a ready daemon").end());
        let rank = daemon.role.rank.map(|rank| Regex::new(rank).unwrap());
        let changes = rest.split_inclusive('\n').filter(|l| rank.iter().any(|r| r.is_match(l)));
        let kept = start_up.to_owned() + &changes.collect::<String>();
        File::create(site.file(daemon, "log")).unwrap();
        append(&site.file(daemon, "log"), &kept);
        File::create(site.file(daemon, "out")).unwrap();
    }
    let rotated = Regex::new(r"\.out\.\d$|/userlogs/").unwrap();
    for file in files_under(&site.path("logs")) {
        if rotated.is_match(file.to_str().unwrap()) {
            fs::remove_file(file).unwrap();
        }
    }
}

/// The log from the first line of the daemon's latest start.
fn latest_process(site: &Site, daemon: Daemon) -> String {
    let banner = match daemon.role.package {
        Package::ZooKeeper => "Reading configuration from".into(),
        Package::Hadoop => ": STARTUP_MSG:".into(),
        Package::HBase => format!(" Starting {} on ", daemon.role.name),
    };
    let mut log = text_of(&site.file(daemon, "log"));
    let banner = log.rfind::<&str>(&banner).unwrap_or(0);
    log.split_off(log[..banner].rfind('\n').map_or(0, |end| end + 1))
}
