//! ZooKeeper, a master and region servers, each a JVM of its own, as `hbase-daemon.sh` runs them.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use super::client::Client;
use super::process::Process;
use super::site::{Site, address, host_name};
use super::{CONF, jars, output_of, wait_until};

const MASTER: &str = "master1";
const MASTER_INFO_PORT: u16 = 16010;
const SERVER_INFO_PORT: u16 = 16030;
const REST_PORT: u16 = 8080;
const PORTS: [(&str, u16); 6] = [
    ("zookeeper", 2181),
    ("master", 16000),
    ("master.info", MASTER_INFO_PORT),
    ("server", 16020),
    ("server.info", SERVER_INFO_PORT),
    ("rest", REST_PORT),
];

/// A region server to start: its host, and its own options, as `-Xmx128m` or `hbase.key=value`.
pub type Server = (&'static str, &'static [&'static str]);

pub struct Cluster {
    // Fields drop in this order: the processes end before their folder goes.
    daemons: BTreeMap<&'static str, Process>,
    servers: Vec<Server>,
    class_path: String,
    /// Added to each of HBase's usual ports, so that all are free.
    port_offset: u16,
    pub site: Site,
}

impl Cluster {
    pub fn start(servers: &[Server]) -> Cluster {
        let site = Site::new();
        let jars = jars::with_classes("hbase", &["Driver.java", "LockOrderObserver.java"]);
        // Only HBase's distribution has the HTML pages. /jmx and /stacks need just the folders.
        for pages in ["master", "regionserver", "static"] {
            fs::create_dir_all(site.path("web/hbase-webapps").join(pages)).unwrap();
        }
        let mut cluster = Cluster {
            daemons: BTreeMap::new(),
            servers: servers.to_vec(),
            class_path: format!("{CONF}:web:{jars}"),
            port_offset: free_port_offset(),
            site,
        };
        cluster.start_daemon("zk1", &["-Xmx128m", "-Dzookeeper.admin.enableServer=false"]);
        cluster.wait_for_log("zk1", "Using checkIntervalMs");
        cluster.start_daemon(MASTER, &[]);
        for (host, options) in servers {
            cluster.start_daemon(host, options);
        }
        cluster.wait_for_log(MASTER, "Master has completed initialization");
        cluster.assert_listeners_are_on_loopback();
        cluster
    }

    pub fn client(&self) -> Client {
        let errors = File::create(self.site.path("client.err")).unwrap();
        Client::start(self.java("app1", "client").args(["-Xmx256m", "Driver"]).stderr(errors))
    }

    pub fn hosts(&self) -> Vec<&'static str> {
        self.servers.iter().map(|(host, _)| *host).collect()
    }

    pub fn daemon(&mut self, host: &str) -> &mut Process {
        self.daemons.get_mut(host).expect("a host with a daemon")
    }

    pub fn start_again(&mut self, host: &'static str) {
        let out = self.file(host, "out");
        fs::rename(&out, out.with_extension("out.1")).unwrap();
        let server = self.servers.iter().find(|server| server.0 == host);
        self.start_daemon(host, server.map_or(&[], |server| server.1));
    }

    /// The `log` or `out` file of the daemon on `host`.
    pub fn file(&self, host: &str, extension: &str) -> PathBuf {
        let name = file_stem(host, daemon_on(host).0);
        self.site.path(&format!("logs/{name}.{extension}"))
    }

    pub fn count_in(&self, host: &str, extension: &str, text: &str) -> usize {
        let bytes = fs::read(self.file(host, extension)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).matches(text).count()
    }

    pub fn wait_for_log(&mut self, host: &str, text: &str) {
        self.wait_for_count(host, text, 1);
    }

    pub fn wait_for_count(&mut self, host: &str, text: &str, count: usize) {
        wait_until(&format!("{count} of {text:?} in the log of {host}"), || {
            let running = self.daemon(host).is_running();
            let found = self.count_in(host, "log", text) >= count;
            assert!(found || running, "{host} exited before it logged {text:?}");
            found
        });
    }

    /// The address of a daemon's web pages, as programs on the site know it.
    pub fn url(&self, host: &str) -> String {
        let port = if host == MASTER { MASTER_INFO_PORT } else { SERVER_INFO_PORT };
        format!("http://{}:{}", host_name(host), port + self.port_offset)
    }

    pub fn page(&self, host: &str, path: &str) -> String {
        output_of(self.curl().arg(format!("{}{path}", self.url(host))))
    }

    /// `/status/cluster` from a REST gateway, which runs just for this.
    pub fn rest_status(&self) -> String {
        let mut java = self.java("app1", "rest");
        let _gateway =
            Process::spawn(java.args(["org.apache.hadoop.hbase.rest.RESTServer", "start"]));
        let url = format!("http://app1:{}/status/cluster", REST_PORT + self.port_offset);
        let retry = ["--retry", "180", "--retry-delay", "1", "--retry-connrefused"];
        output_of(self.curl().args(retry).args(["--header", "Accept: application/json", &url]))
    }

    /// What `hbase shell -n` prints for `script`. Panics if a command fails.
    pub fn shell(&self, script: &str) -> String {
        let mut input = tempfile::NamedTempFile::new_in(self.site.root()).unwrap();
        input.write_all(script.as_bytes()).unwrap();
        let mut java = self.java("app1", "shell");
        java.env("CLASSPATH", format!("{CONF}:{}", jars::of_profile("shell")));
        java.args(["-Djruby.compile.mode=OFF", "org.jruby.JarBootstrapMain", "-n"]);
        output_of(java.env("JRUBY_OPTS", "-X+O").stdin(input.reopen().unwrap()))
    }

    fn curl(&self) -> Command {
        let mut curl = self.site.command("app1", "curl");
        curl.args(["--silent", "--show-error", "--fail", "--max-time", "120"]);
        curl
    }

    fn start_daemon(&mut self, host: &'static str, options: &[&str]) {
        let (daemon, class) = daemon_on(host);
        let (for_java, settings): (Vec<&str>, _) = options.iter().partition(|o| o.starts_with('-'));
        let out = File::create(self.file(host, "out")).unwrap();
        let mut java = self.java(host, daemon);
        java.arg(format!("-Dproc_{daemon}"))
            .arg(format!("-Dhbase.log.dir={}", self.site.path("logs").display()))
            .arg("-XX:OnOutOfMemoryError=kill -9 %p")
            .args(for_java)
            .arg(format!("org.apache.hadoop.hbase.{class}"))
            .args(settings.iter().map(|setting| format!("-D{setting}")))
            .arg("start")
            .stdin(Stdio::null())
            .stdout(out.try_clone().unwrap())
            .stderr(out);
        self.daemons.insert(host, Process::spawn(&mut java));
    }

    /// Of two like options the later one wins, so callers can override these.
    fn java(&self, host: &str, role: &str) -> Command {
        let mut java = self.site.command(host, jars::java());
        java.env("CLASSPATH", &self.class_path)
            .env("HADOOP_USER_NAME", "hbase")
            .arg(format!("@{CONF}/jvm.options"))
            .args(["-Xmx512m", "-Djdk.net.hosts.file=hosts"])
            .arg(format!("-Dhbase.log.dir={}", self.site.path("client-logs").display()))
            .arg(format!("-Dhbase.log.file={}.log", file_stem(host, role)))
            .arg(format!("-Dsite.root={}", self.site.root().display()))
            .arg(format!("-Dsite.address={}", address(host)))
            .arg(format!("-Dsite.servers={}", self.servers.len()));
        for (name, port) in PORTS {
            java.arg(format!("-Dsite.port.{name}={}", port + self.port_offset));
        }
        java
    }

    fn assert_listeners_are_on_loopback(&self) {
        let sockets = output_of(Command::new("ss").arg("-Hltnp"));
        for (host, daemon) in &self.daemons {
            let owner = format!("pid={},", daemon.0.id());
            let own: Vec<_> = sockets.lines().filter(|line| line.contains(&owner)).collect();
            let local = |line: &&str| line.contains(&format!(" {}:", address(host)));
            assert!(!own.is_empty() && own.iter().all(local), "{host} listens on {own:#?}");
        }
    }
}

/// The name and main class of the daemon that a host runs.
fn daemon_on(host: &str) -> (&'static str, &'static str) {
    match host {
        "zk1" => ("zookeeper", "zookeeper.HQuorumPeer"),
        MASTER => ("master", "master.HMaster"),
        _ => ("regionserver", "regionserver.HRegionServer"),
    }
}

fn file_stem(host: &str, role: &str) -> String {
    format!("hbase-hbase-{role}-{}", host_name(host))
}

/// No other site is up, so only a program that listens on every address can be in the way.
fn free_port_offset() -> u16 {
    let is_free = |port| TcpListener::bind((address(MASTER), port)).is_ok();
    let mut offsets = (0..10_000).step_by(100);
    offsets.find(|offset| PORTS.iter().all(|(_, port)| is_free(port + offset))).expect("free ports")
}
