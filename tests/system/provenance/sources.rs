//! Apache's source jars, fetched through Maven and unpacked once into the user's cache.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;
use walkdir::WalkDir;

use crate::hbase::{jars, output_of};

/// A release line: 2.5 is `(2, 5)`.
pub type Line = (u32, u32);

pub fn line_of(version: &str) -> Option<Line> {
    let mut numbers = version.split('.').map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
}

#[derive(Deserialize)]
struct Releases {
    release: Vec<Release>,
}

#[derive(Deserialize)]
struct Release {
    group: String,
    versions: Vec<String>,
    artifacts: Vec<String>,
}

pub struct Sources {
    folder: PathBuf,
    releases: Vec<Release>,
}

impl Sources {
    pub fn fetch() -> Sources {
        let list =
            Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/system/provenance/releases.toml");
        let Releases { release: releases } =
            toml::from_str(&fs::read_to_string(&list).unwrap()).unwrap();
        let lock = File::create(jars::cache().join("sources.lock")).unwrap();
        lock.lock().unwrap();
        let folder = jars::cached("sources", &[list], |into| {
            let pom = into.join("pom.xml");
            fs::write(&pom, pom_for(&releases)).unwrap();
            let mut maven = Command::new("mvn");
            output_of(
                maven.args(["--batch-mode", "--quiet", "dependency:unpack", "--file"]).arg(pom),
            );
        });
        Sources { folder, releases }
    }

    /// The lines that were fetched of the project that `class` belongs to.
    pub fn lines(&self, class: &str) -> BTreeSet<Line> {
        let releases = self.releases.iter().filter(|release| release.group == group_of(class));
        releases.flat_map(|release| &release.versions).filter_map(|v| line_of(v)).collect()
    }

    /// A class's code, with its strings as they are logged. None if that line has no such class.
    pub fn code(&self, class: &str, (major, minor): Line) -> Option<String> {
        let outer = class.split('$').next()?.replace('.', "/");
        let path = format!("{}/{major}.{minor}/{outer}.java", group_of(class));
        Some(read(&self.folder.join(path))?.replace("\\\"", "\"").replace("\\'", "'"))
    }

    /// The name and code of each class in every line, if its text holds one of `words`.
    pub fn classes_with(&self, words: &Regex) -> Vec<(String, String)> {
        let files = WalkDir::new(&self.folder).sort_by_file_name().into_iter().flatten();
        let class = |path: &Path| {
            let name = path.strip_prefix(&self.folder).ok()?.to_str()?.strip_suffix(".java")?;
            let name = name.splitn(3, '/').nth(2)?.replace('/', ".");
            words.is_match(&fs::read_to_string(path).ok()?).then(|| Some((name, read(path)?)))?
        };
        files.filter_map(|file| class(file.path())).collect()
    }
}

/// Without comments, and with each string in one piece.
fn read(path: &Path) -> Option<String> {
    static COMMENT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?m)^\s*(?://|/?\*).*").unwrap());
    static JOINT: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#""\s*\+\s*""#).unwrap());
    let code = fs::read(path).ok()?;
    let code = COMMENT.replace_all(&String::from_utf8_lossy(&code), "").into_owned();
    Some(JOINT.replace_all(&code, "").into_owned())
}

fn group_of(class: &str) -> &str {
    match class.starts_with("org.apache.hadoop.hbase.") {
        true => "org.apache.hbase",
        false => class.match_indices('.').nth(2).map_or(class, |(end, _)| &class[..end]),
    }
}

fn pom_for(releases: &[Release]) -> String {
    let mut items = String::new();
    for Release { group, versions, artifacts } in releases {
        for version in versions {
            let (major, minor) = line_of(version).unwrap();
            for artifact in artifacts {
                items += &format!(
                    "<artifactItem><groupId>{group}</groupId><artifactId>{artifact}</artifactId>\
                     <version>{version}</version><classifier>sources</classifier>\
                     <outputDirectory>{group}/{major}.{minor}</outputDirectory></artifactItem>"
                );
            }
        }
    }
    format!(
        "<project><modelVersion>4.0.0</modelVersion><groupId>regionwatch</groupId>\
         <artifactId>sources</artifactId><version>1</version><build><plugins><plugin>\
         <artifactId>maven-dependency-plugin</artifactId><version>3.8.1</version><configuration>\
         <includes>**/*.java</includes><artifactItems>{items}</artifactItems></configuration>\
         </plugin></plugins></build></project>"
    )
}
