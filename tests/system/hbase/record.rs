//! Saves what a scenario left behind under `tests/recordings/`, without this machine's details.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

use flate2::{Compression, write::GzEncoder};
use regex::Regex;

use super::cluster::Cluster;
use super::jars;
use super::site::Site;

/// Log lines that describe the machine and not the cluster.
const ENVIRONMENT: &str = r"(?m)^.*(?: env:| environment:|-Dsite\.root=).*\n";
/// HBase's own beans. The JVM's hold paths and properties.
const BEANS: &str = "/jmx?qry=Hadoop:*";

pub struct Recording {
    folder: PathBuf,
    scrubber: Scrubber,
}

/// Takes this machine's details out of text.
pub struct Scrubber(Vec<(Regex, &'static str)>);

impl Scrubber {
    /// Drops what matches `unwanted`, and gives `root` and the other local folders neutral names.
    pub fn new(unwanted: &str, root: &Path) -> Scrubber {
        let literal = |path: &Path| regex::escape(path.to_str().unwrap());
        let checkout = Path::new(env!("CARGO_MANIFEST_DIR"));
        let replacements = [
            (unwanted.to_owned(), ""),
            (literal(root), "/srv/hbase"),
            (format!(r"{}/[\w.-]+", literal(&jars::cache())), "/opt/hbase/lib"),
            (format!("{}/tests/system/hbase", literal(checkout)), "/opt/hbase"),
            (literal(&jars::java_home()), "/opt/java"),
        ];
        Scrubber(replacements.map(|(from, to)| (Regex::new(&from).unwrap(), to)).into())
    }

    pub fn scrub(&self, text: &str) -> String {
        let replace =
            |text: String, (from, to): &(Regex, &str)| from.replace_all(&text, *to).into();
        self.0.iter().fold(text.to_owned(), replace)
    }
}

impl Recording {
    /// Empties the scenario's recording, if `REGIONWATCH_RECORD` asks for a new one.
    pub fn if_asked(scenario: &str, site: &Site) -> Option<Recording> {
        env::var_os("REGIONWATCH_RECORD")?;
        let checkout = Path::new(env!("CARGO_MANIFEST_DIR"));
        let folder = checkout.join("tests/recordings").join(scenario);
        if folder.exists() {
            fs::remove_dir_all(&folder).unwrap();
        }
        Some(Recording { folder, scrubber: Scrubber::new(ENVIRONMENT, &site.root()) })
    }

    /// A name that ends in `.gz` is compressed.
    pub fn save(&self, name: &str, text: &str) {
        let text = self.scrubber.scrub(text);
        let path = self.folder.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let mut file = fs::File::create(path).unwrap();
        if name.ends_with(".gz") {
            let mut file = GzEncoder::new(file, Compression::best());
            file.write_all(text.as_bytes()).unwrap();
            file.finish().unwrap();
        } else {
            file.write_all(text.as_bytes()).unwrap();
        }
    }

    /// Saves the logs under `source` that are not empty, in the folder `name`.
    pub fn save_logs(&self, source: &Path, name: &str) {
        let is_log = Regex::new(r"(\.log|\.com\.out(\.1)?|/syslog|/stderr)$").unwrap();
        for entry in fs::read_dir(source).unwrap().map(Result::unwrap) {
            let name = format!("{name}/{}", entry.file_name().display());
            if entry.path().is_dir() {
                self.save_logs(&entry.path(), &name);
            } else if is_log.is_match(&name) && entry.metadata().unwrap().len() > 0 {
                // The master's log is the bulk of a recording.
                let pack = name.ends_with("master1.example.com.log");
                let name = if pack { name + ".gz" } else { name };
                self.save(&name, &String::from_utf8_lossy(&fs::read(entry.path()).unwrap()));
            }
        }
    }

    /// Saves what the cluster says of itself now. `/stacks` is taken from `suspect` alone.
    pub fn save_state(&self, cluster: &mut Cluster, suspect: &str) {
        for host in [vec!["master1"], cluster.hosts()].concat() {
            if cluster.daemon(host).is_running() {
                self.save(&format!("jmx/{host}.json.gz"), &cluster.page(host, BEANS));
            }
        }
        if cluster.daemon(suspect).is_running() {
            self.save(&format!("stacks/{suspect}.txt.gz"), &cluster.page(suspect, "/stacks"));
        }
        self.save("rest-cluster-status.json", &cluster.rest_status());
        self.save("status-detailed.txt", &cluster.shell("status 'detailed'\n"));
    }
}
