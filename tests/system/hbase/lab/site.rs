//! A folder and hosts for one cluster, and the command lines that start its JVMs as the stock
//! scripts do.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

use super::network::Network;
use super::role::{Daemon, NODEMANAGER, Package, ZOOKEEPER};
use super::shape::{CLIENT_HOST, Shape};
use super::software::{Jars, Software};
use crate::hbase::site::host_name;
use crate::hbase::{CONF, jars, output_of};

/// What is wrong with a daemon as it starts.
#[derive(Clone, Copy, Default)]
pub struct Flaw {
    /// `key=value`, or several joined by ` & `.
    pub setting: Option<&'static str>,
    pub missing_jar: Option<&'static str>,
    pub clock_ahead_seconds: Option<u64>,
}

pub struct Site {
    pub shape: Shape,
    pub software: Software,
    pub network: Network,
    folder: TempDir,
}

impl Site {
    pub fn new(shape: Shape) -> Site {
        let software = Software::prepare(shape);
        let folder = TempDir::with_prefix("regionwatch-").unwrap();
        let network = Network::new(folder.path(), shape.hosts());
        let site = Site { shape, software, network, folder };
        // Only the distributions have the HTML pages. /jmx needs just the folders.
        for pages in ["hdfs", "datanode", "journal", "static"] {
            fs::create_dir_all(site.path("web/webapps").join(pages)).unwrap();
        }
        for pages in ["master", "regionserver", "static"] {
            fs::create_dir_all(site.path("web/hbase-webapps").join(pages)).unwrap();
        }
        fs::create_dir_all(site.path("logs/userlogs")).unwrap();
        fs::write(site.path("dfs.exclude"), "").unwrap();
        site
    }

    pub fn root(&self) -> &Path {
        self.folder.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root().join(name)
    }

    /// A daemon's `log` or `out` file.
    pub fn file(&self, daemon: Daemon, extension: &str) -> PathBuf {
        self.path(&format!("logs/{}.{extension}", daemon.file_stem()))
    }

    /// The command of `hbase-daemon.sh start`, `hdfs --daemon start` or `zkServer.sh start`. It
    /// leads a process group.
    pub fn daemon(&self, daemon: Daemon, flaw: Flaw) -> Command {
        let Daemon { role, host } = daemon;
        let (before, argument) = match role.package {
            Package::HBase => (
                r#"{ echo "$(date) Starting $0 on $(hostname)"; ulimit -a; } >> "$LOG""#,
                Some(PathBuf::from("start")),
            ),
            Package::Hadoop => ("ulimit -a", None),
            Package::ZooKeeper => (":", Some(self.conf(host, role.name).join("zoo.cfg"))),
        };
        let mut command = self.network.command(host, "env");
        if let Some(seconds) = flaw.clock_ahead_seconds {
            command.arg(format!("FAKETIME=+{seconds}")).args([
                "LD_PRELOAD=/usr/$LIB/faketime/libfaketimeMT.so.1",
                "FAKETIME_DONT_FAKE_MONOTONIC=1",
                "FAKETIME_FORCE_MONOTONIC_FIX=0",
            ]);
        }
        command.args(["bash", "-c", &format!(r#"{before}; exec "$@""#), role.name]);
        if role == NODEMANAGER {
            // Its containers must not outlive it.
            command.args(["unshare", "--pid", "--mount-proc", "--kill-child"]);
        }
        let log = self.file(daemon, "log");
        self.add_java(&mut command, host, role.name, self.software.of(role.package), flaw, &log);
        command.arg(format!("-Dproc_{}", role.name)).arg(format!("-Xmx{}m", role.heap_mb));
        command.arg(format!("-Dsite.layout={}", layout(role.package)));
        if role.package != Package::Hadoop {
            command.arg("-XX:OnOutOfMemoryError=kill -9 %p");
        }
        command.arg(role.class).args(argument).env("LOG", log).env("HADOOP_USER_NAME", role.user);
        let out = self.rotate_out(daemon);
        command.stdin(Stdio::null()).stdout(out.try_clone().unwrap()).stderr(out).process_group(0);
        command
    }

    /// Runs one of Hadoop's tools, such as `tools.DFSAdmin`, which must succeed.
    pub fn hdfs(&self, host: &str, class: &str, args: &[&str]) {
        let mut java = self.tool(host, "tool", self.software.of(Package::Hadoop));
        java.arg(format!("org.apache.hadoop.hdfs.{class}")).args(args);
        output_of(java.env("HADOOP_USER_NAME", "hdfs"));
    }

    pub fn dfsadmin(&self, args: &[&str]) {
        self.hdfs(CLIENT_HOST, "tools.DFSAdmin", args);
    }

    /// `java`, up to its main class. Its log is in the host's folder, which the agent does not read.
    pub fn tool(&self, host: &str, name: &str, jars: &Jars) -> Command {
        let mut command = self.network.command(host, "env");
        let log = self.network.home(host).join(format!("{name}.log"));
        self.add_java(&mut command, host, name, jars, Flaw::default(), &log);
        command.args(["-Xmx256m", &format!("-Dsite.layout={}", layout(Package::Hadoop))]);
        command
    }

    fn add_java(
        &self,
        to: &mut Command,
        host: &str,
        name: &str,
        jars: &Jars,
        flaw: Flaw,
        log: &Path,
    ) {
        self.write_settings(host, name, flaw.setting);
        let folders = [self.conf(host, name), self.path("web"), self.software.classes.clone()];
        let folders = folders.map(|folder| folder.display().to_string()).join(":");
        to.env("CLASSPATH", format!("{}:{folders}", jars.class_path(flaw.missing_jar)))
            .env("JAVA_HOME", jars::java_home())
            .arg(jars::java())
            .arg(format!("@{CONF}/jvm.options"))
            .args(flaw.missing_jar.is_none().then(|| jars.sharing_option()))
            .arg("-Dsun.net.inetaddr.ttl=5")
            .arg(format!("-Dlog4j.configuration=file:{CONF}/lab/log4j.properties"))
            .arg(format!("-Dsite.log={}", log.display()))
            .arg(format!("-Dlog4j2.configurationFile={CONF}/log4j2.properties"))
            .arg(format!("-Dhadoop.log.dir={}", log.parent().unwrap().display()))
            .arg(format!("-Dhbase.log.dir={}", log.parent().unwrap().display()))
            .arg(format!("-Dhbase.log.file={}", log.file_name().unwrap().display()));
    }

    fn rotate_out(&self, daemon: Daemon) -> File {
        let names = ["out", "out.1", "out.2", "out.3", "out.4", "out.5"];
        let files = names.map(|extension| self.file(daemon, extension));
        for pair in files.windows(2).rev().filter(|pair| pair[0].exists()) {
            fs::rename(&pair[0], &pair[1]).unwrap();
        }
        File::options().create(true).append(true).open(&files[0]).unwrap()
    }

    pub fn conf(&self, host: &str, program: &str) -> PathBuf {
        self.network.home(host).join(format!("{program}-conf"))
    }

    /// Turns `conf/lab/*.properties` into the files that a program reads.
    fn write_settings(&self, host: &str, program: &str, extra: Option<&str>) {
        let folder = self.conf(host, program);
        fs::create_dir_all(&folder).unwrap();
        let settings = |name| self.settings(name, host, extra).into_iter();
        let zoo: String = settings("zookeeper").map(|(key, v)| format!("{key}={v}\n")).collect();
        fs::write(folder.join("zoo.cfg"), zoo).unwrap();
        for (name, sites) in
            [("hadoop", &["core", "hdfs", "yarn", "mapred"][..]), ("hbase", &["hbase"])]
        {
            let property =
                |(k, v)| format!("<property><name>{k}</name><value>{v}</value></property>\n");
            let properties: String = settings(name).map(property).collect();
            for site in sites {
                let xml = format!("<configuration>\n{properties}</configuration>\n");
                fs::write(folder.join(format!("{site}-site.xml")), xml).unwrap();
            }
        }
    }

    /// `NAME.properties`, then the shape's own `NAME-SHAPE.properties` if it has one, then `extra`.
    fn settings(&self, name: &str, host: &str, extra: Option<&str>) -> BTreeMap<String, String> {
        let read = |name: &str| fs::read_to_string(format!("{CONF}/lab/{name}.properties"));
        let of_shape = read(&format!("{name}-{}", self.shape.name())).unwrap_or_default();
        let quorum: Vec<_> =
            self.shape.with_role(ZOOKEEPER).iter().map(|d| host_name(d.host)).collect();
        let text = [&read(name).unwrap(), &of_shape, extra.unwrap_or_default()]
            .join("\n")
            .replace(" & ", "\n")
            .replace("{root}", self.root().to_str().unwrap())
            .replace("{home}", self.network.home(host).to_str().unwrap())
            .replace("{host}", &host_name(host))
            .replace("{conf}", CONF)
            .replace("{quorum}", &quorum.join(","))
            .replace("{job.classpath}", &self.software.job_class_path());
        let pairs = text.lines().filter(|l| !l.starts_with('#')).filter_map(|l| l.split_once('='));
        pairs.map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
    }
}

/// For log4j 1. HBase 2.6 takes its layout from `conf/log4j2.properties`.
fn layout(package: Package) -> &'static str {
    match package {
        Package::ZooKeeper => "%d{ISO8601} [myid:%X{myid}] - %-5p [%t:%C{1}@%L] - %m%n",
        Package::Hadoop => "%d{ISO8601} %p %c: %m%n",
        Package::HBase => "%d{ISO8601} %-5p [%t] %c{2}: %.1000m%n",
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.folder.disable_cleanup(true);
            eprintln!("The logs are kept in {}", self.path("logs").display());
        }
    }
}
