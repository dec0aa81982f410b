//! Planned work, for which nobody should be woken.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use anyhow::ensure;

use crate::hbase::eventually;
use crate::hbase::lab::daemons::PATIENCE;
use crate::hbase::lab::logs::text_of;
use crate::hbase::lab::role::*;
use crate::hbase::lab::shape::{CLIENT_HOST, WORKERS};
use crate::hbase::lab::trial::Trial;
use crate::hbase::site::host_name;

pub fn nothing(trial: &mut Trial, _: Daemon) {
    trial.begin("nothing but the steady load".into(), vec![]);
    trial.wait_long();
}

pub fn housekeeping(trial: &mut Trial, _: Daemon) {
    trial.begin("a table is made, split, snapshot, loaded, compacted and dropped".into(), vec![]);
    for command in ["create users 2", "fill users", "flush users", "snapshot users"] {
        trial.ask(command);
    }
    for command in ["bulk-load users", "split users row2000", "compact orders", "drop users"] {
        trial.ask(command);
        sleep(Duration::from_secs(4));
    }
    finish(trial);
}

pub fn rolling_restart(trial: &mut Trial, Daemon { role, .. }: Daemon) {
    trial.begin(format!("each {} is stopped and started in turn", role.name), vec![]);
    for daemon in trial.shape().with_role(role) {
        if role == NAMENODE && trial.daemons().active(NAMENODE) == daemon {
            hand_over(trial, daemon);
        }
        restart(trial, daemon);
    }
    finish(trial);
}

/// As `graceful_stop.sh --restart --reload` does.
pub fn graceful_restart(trial: &mut Trial, Daemon { role, .. }: Daemon) {
    trial.begin("each region server is drained, stopped and started in turn".into(), vec![]);
    for server in trial.shape().with_role(role) {
        let others: Vec<_> = WORKERS.into_iter().filter(|host| *host != server.host).collect();
        let regions = trial.stack.client.regions_on(server.host);
        trial.stack.client.deal(&regions, &others);
        restart(trial, server);
    }
    finish(trial);
}

/// Of an active master, this is a planned failover. Of ZooKeeper's leader, it is an election.
pub fn restart_one(trial: &mut Trial, daemon: Daemon) {
    trial.begin(format!("the {daemon} is stopped and started"), vec![]);
    restart(trial, daemon);
    finish(trial);
}

pub fn failover(trial: &mut Trial, namenode: Daemon) {
    trial.begin(format!("hdfs haadmin -failover from {}", namenode.host), vec![]);
    hand_over(trial, namenode);
    finish(trial);
}

pub fn decommission(trial: &mut Trial, datanode: Daemon) {
    trial.begin(format!("the {datanode} is decommissioned, and then stopped"), vec![]);
    let namenode = trial.daemons().active(NAMENODE);
    fs::write(trial.site().path("dfs.exclude"), host_name(datanode.host)).unwrap();
    trial.site().dfsadmin(&["-refreshNodes"]);
    trial.ask("roll-wals");
    eventually(PATIENCE, || {
        let log = text_of(&trial.site().file(namenode, "log"));
        ensure!(log.contains("Decommissioning complete"), "the {datanode} is still needed");
        Ok(())
    });
    trial.daemons().stop(datanode);
    trial.wait_long();
    assert!(trial.daemons().down() == [datanode], "another daemon has died");
    trial.afterwards(|daemons| {
        fs::write(daemons.site.path("dfs.exclude"), "").unwrap();
        daemons.site.dfsadmin(&["-refreshNodes"]);
    });
}

/// `stop-hbase.sh`, `stop-yarn.sh`, `stop-dfs.sh` and `zkServer.sh stop`, and back.
pub fn stop_and_start(trial: &mut Trial, master: Daemon) {
    trial.begin("the whole cluster is stopped and started".into(), vec![]);
    trial.daemons().note(master, "Stopping hbase (via master)");
    trial.ask("meanwhile shutdown");
    assert!(trial.daemons().exits_within(master, PATIENCE), "HBase did not stop");
    for role in
        [MASTER, NODEMANAGER, RESOURCEMANAGER, NAMENODE, DATANODE, JOURNALNODE, ZKFC, ZOOKEEPER]
    {
        for daemon in trial.shape().with_role(role) {
            if trial.daemons().pid(daemon).is_some() {
                trial.daemons().stop(daemon);
            }
        }
    }
    trial.daemons().start_missing();
    finish(trial);
}

fn hand_over(trial: &mut Trial, active: Daemon) {
    let standby = trial.daemons().standbys(NAMENODE)[0];
    trial.site().hdfs(CLIENT_HOST, "tools.DFSHAAdmin", &["-failover", active.host, standby.host]);
}

/// A careful operator lets the cluster take one daemon back before stopping the next.
fn restart(trial: &mut Trial, daemon: Daemon) {
    trial.daemons().stop(daemon);
    trial.daemons().start_and_wait(daemon);
    sleep(Duration::from_secs(4));
    if daemon.role == JOURNALNODE {
        trial.ask("roll-edits");
    }
    trial.stack.wait_until_whole();
}

/// Planned work that broke something is no example of what must stay quiet.
fn finish(trial: &mut Trial) {
    trial.stack.wait_until_whole();
    trial.end();
    assert!(trial.daemons().down().is_empty(), "a daemon has died");
}
