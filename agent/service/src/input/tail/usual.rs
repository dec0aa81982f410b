//! Where this host's logs are, when the configuration does not say.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Where packages, distributions and tarballs put them.
const PATTERNS: [&str; 10] = [
    "/var/log/hbase*",
    "/var/log/hadoop*",
    "/var/log/zookeeper*",
    "/mnt/var/log/hbase*",
    "/mnt/var/log/hadoop*",
    "/opt/hbase*/logs",
    "/opt/hadoop*/logs",
    "/usr/local/hbase*/logs",
    "/usr/local/hadoop*/logs",
    "/usr/lib/hbase*/logs",
];
const VARIABLES: [(&str, &str); 5] = [
    ("HBASE_LOG_DIR", ""),
    ("HBASE_HOME", "logs"),
    ("HADOOP_LOG_DIR", ""),
    ("HADOOP_HOME", "logs"),
    ("YARN_LOG_DIR", ""),
];
/// What the start scripts pass to Java.
const PROPERTIES: [&str; 4] =
    ["-Dhbase.log.dir=", "-Dhadoop.log.dir=", "-Dyarn.log.dir=", "-Dzookeeper.log.dir="];

/// Patterns, so that none is missed if it does not exist.
pub fn usual_patterns() -> Vec<PathBuf> {
    let from_environment = VARIABLES.iter().filter_map(|(name, below)| {
        let folder = Path::new(&std::env::var_os(name)?).join(below);
        folder.is_absolute().then(|| contents_of(&folder))
    });
    PATTERNS.iter().map(PathBuf::from).chain(from_environment).collect()
}

/// Patterns for the log folders that running daemons name. `proc` is `/proc`.
pub fn folders_of_daemons(proc: &Path) -> BTreeSet<PathBuf> {
    let mut found = BTreeSet::new();
    for process in fs::read_dir(proc).into_iter().flatten().flatten() {
        let (Ok(line), Ok(owner)) = (fs::read(process.path().join("cmdline")), process.metadata())
        else {
            continue;
        };
        let line = String::from_utf8_lossy(&line);
        let arguments = line.split('\0');
        // Shells and tasks are given a log folder too, but write to the console.
        let logs_to_file = |word: &str| {
            word.contains("root.logger=") && (word.contains("RFA") || word.contains("ROLLINGFILE"))
        };
        if !arguments.clone().any(logs_to_file) {
            continue;
        }
        let named =
            arguments.filter_map(|word| PROPERTIES.iter().find_map(|p| word.strip_prefix(p)));
        for folder in named.map(Path::new).filter(|folder| folder.is_absolute()) {
            // Anyone can start a process with such an argument, but only for a folder of their own.
            let is_own = folder.metadata().is_ok_and(|folder| folder.uid() == owner.uid());
            if let (true, Ok(folder)) = (is_own, folder.canonicalize()) {
                found.insert(contents_of(&folder));
            }
        }
    }
    found
}

fn contents_of(folder: &Path) -> PathBuf {
    Path::new(&glob::Pattern::escape(&folder.to_string_lossy())).join("*")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_daemon_names_its_folder_and_a_shell_does_not() {
        let root = tempfile::tempdir().unwrap();
        let path = |name: &str| root.path().canonicalize().unwrap().join(name);
        for (pid, folder, logger) in [("7", "rs", "RFA"), ("8", "shell", "console")] {
            fs::create_dir_all(path("proc").join(pid)).unwrap();
            fs::create_dir_all(path(folder)).unwrap();
            let line = format!(
                "java\0-Dhbase.log.dir={}/../{folder}\0-Dhbase.root.logger=INFO,{logger}\0",
                path(folder).display()
            );
            fs::write(path("proc").join(pid).join("cmdline"), line).unwrap();
        }
        assert_eq!(folders_of_daemons(&path("proc")), BTreeSet::from([path("rs/*")]));
    }
}
