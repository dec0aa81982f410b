//! Hadoop's mini YARN cluster, running `java/SilentJob.java`.

use std::fs::File;

use super::process::Process;
use super::site::Site;
use super::{CONF, jars, wait_until};

const LOG: &str = "logs/hadoop-yarn-resourcemanager-worker1.example.com.log";

/// YARN binds to every address, so it gets a network of its own. It also gets its own process
/// table, so that its containers end with it.
pub fn start_silent_job(site: &Site) -> Process {
    let hosts = format!("-Djdk.net.hosts.file={}", site.path("hosts").display());
    let out = File::create(site.path("yarn.out")).unwrap();
    let yarn = Process::spawn(
        site.command("worker1", "unshare")
            .args(["--net", "--pid", "--mount-proc", "--kill-child"])
            .args(["sh", "-c", r#"ip link set lo up && exec "$@""#, "sh"])
            .arg(jars::java())
            .arg(format!("@{CONF}/jvm.options"))
            .arg(format!("-Dlog4j.configuration=file:{CONF}/yarn-log4j.properties"))
            .args(["-Xmx512m", &hosts, "SilentJob"])
            .arg(format!("-Xmx256m @{CONF}/jvm.options {hosts}"))
            .env("CLASSPATH", jars::with_classes("yarn", &["SilentJob.java"]))
            .env("HADOOP_USER_NAME", "hbase")
            .env("JAVA_HOME", jars::java_home())
            .stdout(out.try_clone().unwrap())
            .stderr(out),
    );
    wait_until("YARN's log", || site.path(LOG).metadata().is_ok_and(|log| log.len() > 0));
    yarn
}
