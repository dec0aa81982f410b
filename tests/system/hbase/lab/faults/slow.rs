//! Faults that grow for minutes before anything fails.

use std::thread::sleep;
use std::time::Duration;

use super::hbase::create_table_on;
use super::process::leak;
use super::storage::FILL;
use crate::hbase::lab::role::{DATANODE, Daemon, REGIONSERVER};
use crate::hbase::lab::shape::WORKERS;
use crate::hbase::lab::site::Flaw;
use crate::hbase::lab::trial::{Trial, machine};

const STEP: Duration = Duration::from_secs(10);

pub fn slow_leak(trial: &mut Trial, victim: Daemon) {
    trial.begin(format!("a leak slowly fills the heap of the {victim}"), vec![victim.into()]);
    leak(trial, victim, 500);
    trial.daemons().exits_within(victim, 30 * STEP);
    trial.wait_long();
    trial.afterwards(move |daemons| daemons.kill(victim));
}

/// Leaves `gib` of the 64 GiB of a host's disk.
fn fill(trial: &Trial, host: &str, gib: u64) {
    let script = match gib {
        0 => FILL.into(),
        _ => format!(r#"fallocate --length {}G "$DATA/filler""#, 64 - gib),
    };
    trial.network().sh(host, &script);
}

fn empty(trial: &Trial, host: &str) {
    trial.network().sh(host, r#"rm -f "$DATA/filler""#);
}

/// Other data fills the disks of all DataNodes alike.
pub fn filling_disks(trial: &mut Trial, _: Daemon) {
    let holders = trial.shape().with_role(DATANODE).into_iter().map(Into::into);
    let culprits = holders.chain(WORKERS.map(machine)).collect();
    trial.begin("the disks of all DataNodes fill up".into(), culprits);
    for gib in (0..=15).rev() {
        WORKERS.iter().for_each(|host| fill(trial, host, gib));
        sleep(STEP);
    }
    trial.ask("meanwhile roll-wals");
    trial.wait_long();
    trial.is_spoiled = true;
}

/// The table's compactions wait for more files than it may have, so its writes come to block.
pub fn compaction_backlog(trial: &mut Trial, server: Daemon) {
    let settings = "SPLIT_ENABLED=false MEMSTORE_FLUSHSIZE=262144 hbase.hstore.compaction.min=100 \
                    hbase.hstore.compaction.max=100";
    create_table_on(trial, server, "clicks", settings);
    trial.begin(format!("store files pile up in one region of the {server}"), vec![server.into()]);
    trial.ask("load clicks 1");
    for _ in 0..16 {
        trial.ask("fill clicks");
        trial.ask("meanwhile flush clicks");
        sleep(STEP);
    }
    trial.ask("write clicks 4 50000 50");
    trial.wait_long();
}

/// The story that `watch --demo` tells. Its sleeps are the pace of the telling.
pub fn demo(trial: &mut Trial, first: Daemon) {
    trial.ask("create users 18");
    trial.ask("create sessions 12");
    trial.begin("one DataNode's disk fills, and then the others'".into(), vec![first.into()]);
    sleep(STEP);
    fill(trial, first.host, 0);
    trial.ask("meanwhile roll-wals");
    sleep(4 * STEP);
    // Less than a block is left. With none at all, HDFS could not close the open WALs afterwards.
    let nearly = r#"left=$(df --output=avail -k "$DATA" | tail -1)
        fallocate --length $((left - 6000))K "$DATA/filler""#;
    for host in WORKERS.into_iter().filter(|host| *host != first.host) {
        trial.network().sh(host, nearly);
    }
    trial.ask("meanwhile roll-wals");
    let servers = trial.shape().with_role(REGIONSERVER);
    servers.iter().for_each(|server| _ = trial.daemons().exits_within(*server, 3 * STEP));
    sleep(STEP);
    WORKERS.iter().for_each(|host| empty(trial, host));
    sleep(STEP);
    // The first that is back gets every region.
    let is_first = |it: &Daemon| !servers[1..].contains(it);
    let (first, others): (Vec<_>, Vec<_>) = trial.daemons().down().into_iter().partition(is_first);
    first.into_iter().for_each(|daemon| trial.daemons().start(daemon, Flaw::default()));
    sleep(3 * STEP);
    others.into_iter().for_each(|daemon| trial.daemons().start_and_wait(daemon));
    trial.end();
    trial.is_spoiled = true;
}
