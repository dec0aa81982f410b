//! Gathers what `regionwatch doctor` audits.

mod host;

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, ensure};
use regex::Regex;
use regionwatch_engine::audit::Folder;

pub use host::inspect_host;

/// In the order in which a job that uses HBase loads them.
const SITE_FILES: [&str; 6] = [
    "core-site.xml",
    "hdfs-site.xml",
    "yarn-site.xml",
    "mapred-site.xml",
    "hbase-site.xml",
    "zoo.cfg",
];
const WORKER_FILES: [&str; 3] = ["workers", "slaves", "regionservers"];
const HBASE_HOMES: [&str; 5] = [
    "/usr/lib/hbase",
    "/usr/hdp/current/hbase-client",
    "/opt/cloudera/parcels/CDH/lib/hbase",
    "/opt/hbase",
    "/usr/local/hbase",
];

/// The site files that `paths` name or hold; with no paths, this host's.
pub fn site_files(paths: &[PathBuf]) -> anyhow::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        let metadata =
            path.metadata().with_context(|| format!("cannot read {}", path.display()))?;
        let found = if metadata.is_dir() { site_files_in(path) } else { vec![path.clone()] };
        ensure!(!found.is_empty(), "{} holds none of {}", path.display(), SITE_FILES.join(", "));
        files.extend(found);
    }
    if paths.is_empty() {
        let hbase = usual_folders("HBASE", HBASE_HOMES.map(|home| format!("{home}/conf")).into());
        let hadoop =
            usual_folders("HADOOP", vec!["/opt/hadoop".into(), "/usr/local/hadoop".into()]);
        let zookeeper = usual_folders("ZOOKEEPER", vec!["/opt/zookeeper".into()]);
        for folders in [hadoop, hbase, zookeeper] {
            let mut found = folders.iter().map(|folder| site_files_in(folder));
            files.extend(found.find(|found| !found.is_empty()).unwrap_or_default());
        }
    }
    // HBase's folder often links to Hadoop's files.
    let mut seen = std::collections::HashSet::new();
    files.retain(|file| seen.insert(file.canonicalize().unwrap_or(file.clone())));
    files.sort_by_key(|file| SITE_FILES.iter().position(|name| file.ends_with(name)).unwrap_or(9));
    Ok(files)
}

fn usual_folders(product: &str, others: Vec<String>) -> Vec<PathBuf> {
    let named = ["CONF_DIR", "HOME"].map(|suffix| env::var_os(format!("{product}_{suffix}")));
    let packaged = format!("/etc/{}", product.to_lowercase());
    let others = [packaged].into_iter().chain(others).map(PathBuf::from);
    named.into_iter().flatten().map(PathBuf::from).chain(others).collect()
}

/// Those in a configuration folder, or in that of an installation.
fn site_files_in(folder: &Path) -> Vec<PathBuf> {
    let inside = |part: &str| -> Vec<PathBuf> {
        let files = SITE_FILES.iter().map(|name| folder.join(part).join(name));
        files.filter(|file| file.exists()).collect()
    };
    ["", "conf", "etc/hadoop"].into_iter().map(inside).find(|f| !f.is_empty()).unwrap_or_default()
}

pub fn inspect_folder(path: &Path) -> Option<Folder> {
    let is_image =
        |entry: &fs::DirEntry| entry.file_name().to_string_lossy().starts_with("fsimage_");
    let images =
        fs::read_dir(path.join("current")).into_iter().flatten().flatten().filter(is_image);
    let ages = images.filter_map(|image| image.metadata().ok()?.modified().ok()?.elapsed().ok());
    Some(Folder { device: path.metadata().ok()?.dev(), image_age: ages.min() })
}

/// How many hosts the start scripts' list beside these files names.
pub fn worker_count(files: &[PathBuf]) -> Option<u32> {
    let lists = files.iter().flat_map(|file| WORKER_FILES.map(|name| file.with_file_name(name)));
    lists.filter_map(|list| crate::text::read(list).ok()).find_map(|text| {
        let hosts =
            text.lines().filter_map(|line| line.split('#').next()?.split_whitespace().next());
        // The list ships as "localhost", and stays so where the scripts are not used.
        let count = hosts.filter(|host| *host != "localhost").count();
        u32::try_from(count).ok().filter(|count| *count > 0)
    })
}

/// The version in the name of HBase's jar: above these files, or else in the installed HBase.
pub fn hbase_version(files: &[PathBuf]) -> Option<String> {
    let jar =
        Regex::new(r"^hbase-(?:common-|server-)?(\d+\.\d+[\w.+-]*?)(?:-tests?)?\.jar$").ok()?;
    let above = files.iter().filter_map(|file| Some(file.parent()?.join("..")));
    let installed = env::var_os("HBASE_HOME").map(PathBuf::from);
    let homes = above.chain(installed).chain(HBASE_HOMES.map(PathBuf::from));
    let folders = homes.flat_map(|home| [home.join("lib"), home]);
    folders
        .flat_map(|folder| fs::read_dir(folder).into_iter().flatten().flatten())
        .find_map(|entry| Some(jar.captures(entry.file_name().to_str()?)?[1].to_owned()))
}
