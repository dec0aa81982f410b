//! What people and their scripts delete by mistake.

use crate::hbase::lab::role::{Daemon, MASTER, NAMENODE, ZOOKEEPER};
use crate::hbase::lab::site::Flaw;
use crate::hbase::lab::trial::{Trial, machine};
use crate::hbase::lab::truth::Culprit;

use super::storage::use_the_disks;

/// The daemon that loses its files, or the NameNode that no longer has them, is a place to look.
fn delete_from_hdfs(trial: &mut Trial, glob: &str, owner: Culprit) {
    let namenode = trial.daemons().active(NAMENODE);
    trial.begin(format!("hdfs dfs -rm -r {glob}"), vec![owner, namenode.into()]);
    trial.ask(&format!("delete {glob}"));
    trial.is_spoiled = true;
}

pub fn delete_wals(trial: &mut Trial, server: Daemon) {
    delete_from_hdfs(trial, &format!("/hbase/WALs/{}.*", server.host), server.into());
    trial.ask("meanwhile roll-wals");
    trial.wait_long();
}

pub fn delete_table_folder(trial: &mut Trial, server: Daemon) {
    trial.ask("flush orders");
    delete_from_hdfs(trial, "/hbase/data/default/orders", Culprit { host: None, ..server.into() });
    for command in ["scan orders", "flush orders", "compact orders"] {
        trial.ask(&format!("meanwhile {command}"));
    }
    trial.wait_long();
}

/// No harm shows until a master starts without it.
pub fn delete_master_data(trial: &mut Trial, master: Daemon) {
    delete_from_hdfs(trial, "/hbase/MasterData", master.into());
    let masters = trial.shape().with_role(MASTER).into_iter();
    trial.actions[0].culprits.extend(masters.map(Culprit::from));
    trial.daemons().restart(master, Flaw::default());
    trial.wait_long();
    trial.wait_long();
}

/// The usual advice for a cluster that will not start, given to one that runs.
pub fn delete_znodes(trial: &mut Trial, _: Daemon) {
    let ensemble = trial.shape().with_role(ZOOKEEPER).into_iter().map(Culprit::from).collect();
    trial.begin("deleteall /hbase in ZooKeeper".into(), ensemble);
    trial.ask("delete-znodes /hbase");
    trial.wait_long();
    trial.is_spoiled = true;
}

pub fn wipe_disk(trial: &mut Trial, victim: Daemon) {
    let what = format!("rm -r of the data folder of the {victim}");
    trial.begin(what, vec![victim.into(), machine(victim.host)]);
    trial.network().sh(victim.host, r#"rm -rf "$DATA"/* || true"#);
    use_the_disks(trial);
    trial.wait_long();
    trial.is_spoiled = true;
}

/// The master takes it for dead, though it never paused.
pub fn delete_znode(trial: &mut Trial, server: Daemon) {
    let ensemble = trial.shape().with_role(ZOOKEEPER).into_iter();
    let culprits = ensemble.chain([server]).map(Culprit::from).collect();
    trial.begin(format!("the znode of the {server} is deleted"), culprits);
    trial.ask(&format!("delete-znode-of {}", server.host));
    trial.wait_long();
}

pub fn lock_znodes(trial: &mut Trial, _: Daemon) {
    let ensemble = trial.shape().with_role(ZOOKEEPER).into_iter().map(Culprit::from).collect();
    trial.begin("HBase's znodes get an ACL that shuts HBase out".into(), ensemble);
    trial.ask("lock-znodes /hbase");
    for command in ["create invoices 2", "snapshot orders", "roll-wals"] {
        trial.ask(&format!("meanwhile {command}"));
    }
    trial.wait_long();
    trial.is_spoiled = true;
}

/// `hdfs debug recoverLease`, on WALs that are still being written.
pub fn steal_lease(trial: &mut Trial, server: Daemon) {
    let namenode = trial.daemons().active(NAMENODE);
    let what = format!("the leases on the WALs of the {server} are recovered");
    trial.begin(what, vec![server.into(), namenode.into()]);
    trial.ask(&format!("recover-leases /hbase/WALs/{}.*/*", server.host));
    trial.wait_long();
}
