//! The class paths of the lab's JVMs, and the class data archives that speed up their start-up.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use super::role::Package;
use super::shape::Shape;
use crate::hbase::{CONF, jars, output_of};

const SOURCES: [&str; 8] = [
    "Driver.java",
    "FailingObserver.java",
    "ImportJob.java",
    "Leak.java",
    "Operator.java",
    "StallingObserver.java",
    "SteadyLoad.java",
    "ThrowingObserver.java",
];

pub struct Software {
    hadoop: Jars,
    /// The servers'. The client always has the newer ones.
    hbase: Jars,
    pub client: Jars,
    /// What `SOURCES` compile to.
    pub classes: PathBuf,
    pub leak_agent: PathBuf,
}

impl Software {
    /// Fetches and builds what the cache lacks.
    pub fn prepare(shape: Shape) -> Software {
        let lock = File::create(jars::cache().join("prepare.lock")).unwrap();
        lock.lock().unwrap();
        let class_path = jars::with_classes("hbase", &SOURCES);
        let classes = PathBuf::from(class_path.split(':').next().unwrap());
        let agent = jars::cached("leak-agent", &[jars::source("Leak.java")], |into| {
            fs::write(into.join("manifest"), "Agent-Class: Leak\n").unwrap();
            let mut jar = Command::new(jars::java_home().join("bin/jar"));
            jar.args(["cfm", "leak.jar", "manifest", "-C"]).arg(&classes).arg("Leak.class");
            output_of(jar.current_dir(into));
        });
        Software {
            hadoop: Jars::of_profile("yarn"),
            hbase: Jars::of_profile(if shape == Shape::Old { "old-hbase" } else { "hbase" }),
            client: Jars::of_profile("hbase"),
            classes,
            leak_agent: agent.join("leak.jar"),
        }
    }

    pub fn of(&self, package: Package) -> &Jars {
        if package == Package::HBase { &self.hbase } else { &self.hadoop }
    }

    /// Hadoop's jars come first, because containers log through log4j 1.
    pub fn job_class_path(&self) -> String {
        let (hadoop, hbase) = (self.hadoop.class_path(None), self.client.class_path(None));
        format!("{hadoop}:{hbase}:{}", self.classes.display())
    }
}

pub struct Jars {
    files: Vec<String>,
    /// Holds lists of the classes that the first cluster loaded, and the archive made from them.
    shared: PathBuf,
}

impl Jars {
    fn of_profile(profile: &str) -> Jars {
        let folder = jars::of_profile(profile);
        let mut files = files_in(Path::new(folder.trim_end_matches('*')));
        files.retain(|jar| !jar.ends_with("-tests.jar"));
        let inputs = [jars::source("pom.xml"), jars::java_home().join("release")];
        let shared = jars::cached(&format!("{profile}-shared"), &inputs, |_| ());
        let jars = Jars { files, shared };
        if !jars.archive().exists() && !files_in(&jars.shared).is_empty() {
            jars.dump_archive();
        }
        jars
    }

    /// Leaves out the jars whose names start with `without`.
    pub fn class_path(&self, without: Option<&str>) -> String {
        let is_kept = |jar: &&str| without.is_none_or(|name| !jar.contains(&format!("/{name}")));
        self.files.iter().map(String::as_str).filter(is_kept).collect::<Vec<_>>().join(":")
    }

    /// The JVM option that uses the archive, or else lists the JVM's classes for it.
    pub fn sharing_option(&self) -> String {
        if self.archive().exists() {
            format!("-XX:SharedArchiveFile={}", self.archive().display())
        } else {
            let list = self.shared.join(format!("{}.classes", fastrand::u64(..)));
            format!("-XX:DumpLoadedClassList={}", list.display())
        }
    }

    fn archive(&self) -> PathBuf {
        self.shared.join("classes.jsa")
    }

    fn dump_archive(&self) {
        let lists = files_in(&self.shared).into_iter().filter(|file| file.ends_with(".classes"));
        let lists: Vec<_> = lists.map(|list| fs::read_to_string(list).unwrap()).collect();
        // A JVM that is killed leaves half a line.
        let lines = lists.iter().flat_map(|list| list.split_inclusive('\n'));
        let mut seen = HashSet::new();
        let all: String = lines.filter(|line| line.ends_with('\n') && seen.insert(*line)).collect();
        fs::write(self.shared.join("all"), all).unwrap();
        output_of(
            Command::new(jars::java())
                .arg(format!("@{CONF}/jvm.options"))
                .args(["-Xshare:dump", "-Xmx512m", "-XX:SharedClassListFile=all"])
                .args(["-XX:SharedArchiveFile=unfinished", "-cp", &self.class_path(None)])
                .current_dir(&self.shared),
        );
        fs::rename(self.shared.join("unfinished"), self.archive()).unwrap();
    }
}

fn files_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    let mut files: Vec<_> = entries.map(|e| e.unwrap().path().display().to_string()).collect();
    files.sort();
    files
}
