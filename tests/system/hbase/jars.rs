//! Apache's jars and our own few classes, fetched and compiled once into the user's cache.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use super::output_of;

pub fn cache() -> PathBuf {
    let base = env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    let base = base.unwrap_or_else(|| env::home_dir().expect("a home directory").join(".cache"));
    let cache = base.join("regionwatch/hbase");
    fs::create_dir_all(&cache).unwrap();
    cache
}

pub fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/system/hbase/java").join(name)
}

/// The class path of a profile in `pom.xml`.
pub fn of_profile(profile: &str) -> String {
    let jars = cached(&format!("{profile}-jars"), &[source("pom.xml")], |into| {
        output_of(
            Command::new("mvn")
                .args(["--batch-mode", "--quiet", "--activate-profiles", profile, "--file"])
                .arg(source("pom.xml"))
                .args(["dependency:copy-dependencies", "-DincludeScope=runtime"])
                .arg(format!("-DoutputDirectory={}", into.display())),
        );
    });
    format!("{}/*", jars.display())
}

/// The same, with `sources` compiled against it.
pub fn with_classes(profile: &str, sources: &[&str]) -> String {
    let jars = of_profile(profile);
    let sources: Vec<_> = sources.iter().map(|name| source(name)).collect();
    let classes = cached(&format!("{profile}-classes"), &sources, |into| {
        let mut javac = Command::new("javac");
        output_of(javac.args(["-proc:none", "-cp", &jars, "-d"]).arg(into).args(&sources));
    });
    format!("{}:{jars}", classes.display())
}

/// A folder that `build` fills, again whenever one of `inputs` changes.
pub fn cached(name: &str, inputs: &[PathBuf], build: impl FnOnce(&Path)) -> PathBuf {
    let mut hasher = DefaultHasher::new();
    inputs.iter().for_each(|input| fs::read(input).unwrap().hash(&mut hasher));
    let folder = cache().join(format!("{name}-{:016x}", hasher.finish()));
    if !folder.exists() {
        let unfinished = tempfile::tempdir_in(cache()).unwrap();
        build(unfinished.path());
        fs::rename(unfinished.keep(), &folder).unwrap();
    }
    folder
}

/// The JDK whose `javac` is on the path.
pub fn java_home() -> PathBuf {
    let path = env::var_os("PATH").unwrap_or_default();
    let javac = env::split_paths(&path).find_map(|bin| bin.join("javac").canonicalize().ok());
    let javac = javac.expect("no javac on the path: run .ci/install/hbase.sh");
    javac.ancestors().nth(2).unwrap().to_owned()
}

pub fn java() -> PathBuf {
    java_home().join("bin/java")
}
