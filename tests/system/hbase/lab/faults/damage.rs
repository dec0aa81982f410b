//! Damage to what the daemons keep, which shows when they next read it.

use super::process::crash_loop;
use crate::hbase::lab::role::{Daemon, NAMENODE};
use crate::hbase::lab::site::Flaw;
use crate::hbase::lab::trial::{Trial, machine};
use crate::hbase::lab::truth::Culprit;

fn restart_after(trial: &mut Trial, victim: Daemon, what: &str, script: &str) {
    let what = format!("the {victim} is restarted {what}");
    trial.begin(what, vec![victim.into(), machine(victim.host)]);
    trial.daemons().stop(victim);
    trial.network().sh(victim.host, script);
    crash_loop(trial, victim, Flaw::default());
    trial.is_spoiled = true;
}

pub fn corrupt_edits(trial: &mut Trial, namenode: Daemon) {
    trial.ask("roll-wals");
    let overwrite = r#"newest=$(ls -t "$DATA"/name/current/edits_* | head -1)
        dd if=/dev/urandom of="$newest" bs=1 seek=90 count=60 conv=notrunc"#;
    restart_after(trial, namenode, "with garbage in its transaction log", overwrite);
}

pub fn delete_snapshots(trial: &mut Trial, zookeeper: Daemon) {
    restart_after(trial, zookeeper, "without its snapshots", r#"rm "$DATA"/version-2/snapshot.*"#);
}

pub fn reformat(trial: &mut Trial, namenode: Daemon) {
    trial.begin(format!("the {namenode} is formatted and started again"), vec![namenode.into()]);
    trial.daemons().stop(namenode);
    let format = ["-format", "-force", "-nonInteractive"];
    trial.site().hdfs(namenode.host, "server.namenode.NameNode", &format);
    trial.daemons().start(namenode, Flaw::default());
    trial.wait_long();
    trial.wait_long();
    trial.is_spoiled = true;
}

fn restart_master_after(trial: &mut Trial, master: Daemon, command: &str) {
    let masters = trial.shape().with_role(master.role).into_iter();
    let culprits = masters.chain(trial.shape().with_role(NAMENODE)).map(Culprit::from).collect();
    trial.begin(format!("{command}, and the {master} is restarted"), culprits);
    trial.ask(command);
    trial.daemons().restart(master, Flaw::default());
    trial.wait_long();
    trial.wait_long();
    trial.is_spoiled = true;
}

pub fn delete_version_file(trial: &mut Trial, master: Daemon) {
    restart_master_after(trial, master, "delete /hbase/hbase.version");
}

pub fn corrupt_descriptor(trial: &mut Trial, master: Daemon) {
    restart_master_after(trial, master, "overwrite /hbase/data/default/orders/.tabledesc/*");
}

pub fn hole_in_meta(trial: &mut Trial, master: Daemon) {
    restart_master_after(trial, master, "delete-from-meta orders");
}
