//! Planned work, for which nobody should be woken.

use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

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

pub fn table_churn(trial: &mut Trial, _: Daemon) {
    trial.begin("tables are altered and truncated while they are in use".into(), vec![]);
    for command in ["create users 6", "write users 4 100 5", "alter orders 2", "alter users 3"] {
        trial.ask(command);
    }
    for command in ["disable users", "truncate users", "alter orders 1", "rest", "drop users"] {
        trial.ask(command);
        sleep(Duration::from_secs(3));
    }
    finish(trial);
}

pub fn client_mistakes(trial: &mut Trial, _: Daemon) {
    trial.ask("create users 3");
    trial.ask("fill users");
    trial.begin("a client asks again and again for what is not there".into(), vec![]);
    let deadline = Instant::now() + trial.long_time();
    while Instant::now() < deadline {
        trial.ask("blunder users");
    }
    finish(trial);
}

/// A load balancer or a monitor that is pointed at the wrong ports.
pub fn health_checks(trial: &mut Trial, _: Daemon) {
    trial.begin("a monitor tries HTTP, TLS and a bare connection on every port".into(), vec![]);
    let mut ends = String::new();
    for host in trial.shape().hosts() {
        let listening = trial.network().sh(host, "ss -Hltn | grep -v ' 127\\.\\|:127\\.' || true");
        let ports =
            listening.lines().filter_map(|it| it.split_whitespace().nth(3)?.rsplit_once(':'));
        ends.extend(ports.map(|(_, port)| format!(" {host}:{port}")));
    }
    let script = format!(
        r#"for end in {ends}; do
            for hello in 'GET /health HTTP/1.1\r\n\r\n' '\026\003\001\002\000\001\000\001\374\003\003' ''
            do printf "$hello" | socat -t 0.02 - "TCP:$end" >/dev/null 2>&1 || true
            done
        done"#
    );
    let deadline = Instant::now() + trial.long_time();
    while Instant::now() < deadline {
        trial.network().sh(CLIENT_HOST, &script);
        sleep(Duration::from_secs(2));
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
pub fn finish(trial: &mut Trial) {
    trial.stack.wait_until_whole();
    trial.end();
    assert!(trial.daemons().down().is_empty(), "a daemon has died");
}
