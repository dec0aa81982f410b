//! Everyday work that leaves unusual records, and restarts nothing.

use std::process::Stdio;
use std::thread::sleep;
use std::time::Duration;

use nix::sys::signal::Signal::SIGQUIT;

use super::planned::finish;
use super::storage::use_the_disks;
use crate::hbase::client::Client;
use crate::hbase::lab::role::{Daemon, Package};
use crate::hbase::lab::shape::CLIENT_HOST;
use crate::hbase::lab::site::Flaw;
use crate::hbase::lab::trial::Trial;
use crate::hbase::process::Process;

pub fn hdfs_chores(trial: &mut Trial, _: Daemon) {
    trial.begin("fsck, the HDFS balancer, a checkpoint by hand and a refresh".into(), vec![]);
    trial.site().hdfs(CLIENT_HOST, "tools.DFSck", &["/", "-files", "-blocks"]);
    trial.site().hdfs(CLIENT_HOST, "server.balancer.Balancer", &["-threshold", "1"]);
    for command in ["-safemode enter", "-saveNamespace", "-safemode leave", "-refreshNodes"] {
        trial.site().dfsadmin(&Vec::from_iter(command.split(' ')));
    }
    finish(trial);
}

pub fn restore_snapshot(trial: &mut Trial, _: Daemon) {
    trial.begin("a table is cloned and restored, and settings are reloaded".into(), vec![]);
    for command in ["create users 4", "fill users", "restore users", "compact users_copy"] {
        trial.ask(command);
    }
    for command in ["reload-settings", "drop users", "scan users_copy", "drop users_copy"] {
        trial.ask(command);
        sleep(Duration::from_secs(3));
    }
    finish(trial);
}

pub fn debug_logging(trial: &mut Trial, _: Daemon) {
    trial.begin("every daemon logs at DEBUG for a while, and dumps its threads".into(), vec![]);
    let set_level = |trial: &mut Trial, level: &str| {
        let daemons = trial.shape().daemons().into_iter();
        for Daemon { role, host } in daemons.filter(|it| it.role.package != Package::ZooKeeper) {
            let Some((port, _)) = role.metrics.and_then(|it| it.split_once('/')) else { continue };
            let url = format!("http://{host}:{port}/logLevel?log=org.apache.hadoop&level={level}");
            trial.network().sh(CLIENT_HOST, &format!("curl -s -o /dev/null '{url}'"));
        }
    };
    set_level(trial, "DEBUG");
    use_the_disks(trial);
    for command in ["create users 3", "fill users", "split users row2000", "drop users"] {
        trial.ask(command);
    }
    for daemon in trial.shape().daemons() {
        trial.daemons().signal(daemon, SIGQUIT);
    }
    set_level(trial, "INFO");
    finish(trial);
}

pub fn killed_clients(trial: &mut Trial, _: Daemon) {
    trial.ask("create users 3");
    trial.ask("fill users");
    trial.begin("clients are killed while they write to HBase and HDFS".into(), vec![]);
    for round in 0..3 {
        let site = trial.site();
        let java = |class: &str| {
            let mut java = site.tool(CLIENT_HOST, "job", &site.software.client);
            java.arg(class).env("HADOOP_USER_NAME", "etl").stderr(Stdio::null());
            java
        };
        let mut upload = java("org.apache.hadoop.fs.FsShell");
        upload.args(["-put", "-", &format!("/upload-{round}")]).stdin(Stdio::piped());
        let mut upload = Process::spawn(&mut upload);
        std::io::Write::write_all(upload.0.stdin.as_mut().unwrap(), &vec![0; 3 << 20]).unwrap();
        let mut client = Client::start(&mut java("Driver"));
        client.ask("open-scanners users 2");
        client.ask("write users 4 1000 5");
        sleep(Duration::from_secs(3));
    }
    trial.wait_long();
    finish(trial);
}

/// The second copy finds its ports taken, and writes its failure into the first one's log.
pub fn second_start(trial: &mut Trial, victim: Daemon) {
    trial.begin(format!("the {victim} is started though it runs"), vec![victim.into()]);
    trial.site().daemon(victim, Flaw::default()).status().unwrap();
    use_the_disks(trial);
    trial.wait_long();
    finish(trial);
    // The last start in its log is no longer that of the running process.
    trial.is_spoiled = true;
}
