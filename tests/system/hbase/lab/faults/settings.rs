//! Settings with which a daemon starts, and that do their harm later or elsewhere.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use super::storage::use_the_disks;
use crate::hbase::lab::role::{DATANODE, Daemon, MASTER, NAMENODE};
use crate::hbase::lab::shape::{CLIENT_HOST, WORKERS};
use crate::hbase::lab::site::Flaw;
use crate::hbase::lab::trial::Trial;
use crate::hbase::lab::truth::Culprit;
use crate::hbase::output_of;
use crate::hbase::site::host_name;

/// Any of `victims` may be blamed, and so may `others`.
fn restart_with(trial: &mut Trial, victims: &[Daemon], setting: &'static str, others: &[Daemon]) {
    let names = Vec::from_iter(victims.iter().map(ToString::to_string)).join(", the ");
    let culprits = victims.iter().chain(others).map(|it| Culprit::from(*it)).collect();
    trial.begin(format!("the {names} is restarted with {setting}"), culprits);
    for &victim in victims {
        trial.daemons().restart(victim, Flaw { setting: Some(setting), ..Flaw::default() });
        sleep(Duration::from_secs(10));
    }
    trial.is_spoiled = true;
}

fn go_on(trial: &mut Trial) {
    use_the_disks(trial);
    trial.wait_long();
    sleep(Duration::from_secs(15));
}

fn restart_all(trial: &mut Trial, Daemon { role, .. }: Daemon, setting: &'static str) {
    restart_with(trial, &trial.shape().with_role(role), setting, &[]);
    go_on(trial);
}

pub fn few_transfer_threads(trial: &mut Trial, datanode: Daemon) {
    restart_with(trial, &[datanode], "dfs.datanode.max.transfer.threads=1", &[]);
    go_on(trial);
}

pub fn reserved_space(trial: &mut Trial, datanode: Daemon) {
    restart_all(trial, datanode, "dfs.datanode.du.reserved=100000000000");
}

pub fn full_folder(trial: &mut Trial, namenode: Daemon) {
    restart_all(trial, namenode, "dfs.namenode.fs-limits.max-directory-items=2");
}

pub fn small_calls(trial: &mut Trial, namenode: Daemon) {
    restart_all(trial, namenode, "ipc.maximum.data.length=400");
}

pub fn least_replication(trial: &mut Trial, namenode: Daemon) {
    restart_all(trial, namenode, "dfs.namenode.replication.min=3");
}

/// The DataNodes are not given the setting, so either side may be blamed.
pub fn block_tokens(trial: &mut Trial, namenode: Daemon) {
    let datanodes = trial.shape().with_role(DATANODE);
    restart_with(trial, &[namenode], "dfs.block.access.token.enable=true", &datanodes);
    go_on(trial);
}

pub fn wrong_owner(trial: &mut Trial, namenode: Daemon) {
    let site = trial.site();
    let mut shell = site.tool(CLIENT_HOST, "tool", &site.software.client);
    shell.args(["org.apache.hadoop.fs.FsShell", "-chown", "-R", "hdfs:supergroup", "/hbase"]);
    output_of(shell.env("HADOOP_USER_NAME", "hdfs"));
    restart_all(trial, namenode, "dfs.permissions.enabled=true");
}

pub fn left_out(trial: &mut Trial, datanode: Daemon) {
    let others = WORKERS.into_iter().filter(|host| *host != datanode.host).map(host_name);
    fs::write(trial.site().path("dfs.include"), Vec::from_iter(others).join("\n")).unwrap();
    let namenodes = trial.shape().with_role(NAMENODE);
    restart_with(trial, &namenodes, "dfs.hosts={root}/dfs.include", &[datanode]);
    go_on(trial);
}

pub fn unhealthy_disks(trial: &mut Trial, nodemanager: Daemon) {
    let limit = "yarn.nodemanager.disk-health-checker.enable=true & \
        yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage=0.1";
    restart_with(trial, &[nodemanager], limit, &[]);
    trial.wait_long();
}

/// A master needs two connections, which shows when it starts.
pub fn few_connections(trial: &mut Trial, Daemon { role, .. }: Daemon) {
    let master = trial.daemons().active(MASTER);
    restart_with(trial, &trial.shape().with_role(role), "maxClientCnxns=1", &[master]);
    trial.daemons().restart(master, Flaw::default());
    go_on(trial);
}
