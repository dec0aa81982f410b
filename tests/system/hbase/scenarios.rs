//! One test a fault. Each provokes it for real, and waits until HBase has shown it.

use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

use super::cluster::Server;
use super::record::Recording;
use super::site::Site;
use super::trial::{THREE_SERVERS, Trial};
use super::{wait_until, yarn};

const ALL: [&str; 3] = ["rs1", "rs2", "rs3"];
const SHORT_SESSION: &[&str] = &["zookeeper.session.timeout=20000"];

/// Three servers, of which rs2 has `options`.
fn with_rs2(options: &'static [&'static str]) -> [Server; 3] {
    [("rs1", &[]), ("rs2", options), ("rs3", &[])]
}

/// Three servers that will hold three regions each, once a scenario adds its one region to rs2.
fn start_with_table_on_rs2(scenario: &str, options: &'static [&'static str], table: &str) -> Trial {
    let mut trial = Trial::start(scenario, &with_rs2(options));
    trial.client.ask("create users 6");
    trial.client.place("users", &["rs1", "rs2", "rs2", "rs3", "rs3", "rs3"]);
    trial.client.ask(&format!("create {table}"));
    trial.client.place(table.split(' ').next().unwrap(), &["rs2"]);
    trial
}

/// Freezes a server until the master has given it up. It aborts when it wakes.
fn freeze_until_expired(trial: &mut Trial, host: &str) {
    let frozen = Instant::now();
    trial.cluster.daemon(host).signal(Signal::SIGSTOP);
    trial.cluster.wait_for_log("master1", &format!("processing expiration [{host}."));
    sleep(Duration::from_secs(25).saturating_sub(frozen.elapsed()));
    trial.cluster.daemon(host).signal(Signal::SIGCONT);
    trial.cluster.wait_for_log(host, "ABORTING region server");
    trial.cluster.daemon(host).wait_for_exit();
}

#[test]
#[ignore = "needs Java and Maven"]
fn healthy() {
    let mut trial = Trial::start("healthy", &THREE_SERVERS);
    trial.client.ask("create orders 10 MEMSTORE_FLUSHSIZE=1048576");
    trial.client.place("orders", &["rs2", "rs3", "rs2", "rs3", "rs1"]);
    trial.client.ask("write orders 2 4000 10");
    trial.client.ask("read orders 2 20");
    for host in ALL {
        trial.cluster.wait_for_log(host, "Completed compaction");
    }
    trial.client.ask("rest");
    trial.record("rs2");
}

#[test]
#[ignore = "needs Java and Maven"]
fn lease() {
    let short_lease = &["hbase.client.scanner.timeout.period=5000"];
    let mut trial = start_with_table_on_rs2("lease", short_lease, "events 1");
    trial.client.ask("fill events");
    for round in 1..=3 {
        trial.client.ask("open-scanners events 4");
        trial.cluster.wait_for_count("rs2", " expired clientIPAndPort=", 4 * round);
        trial.client.ask("resume-scanners");
    }
    trial.record("rs2");
}

#[test]
#[ignore = "needs Java and Maven"]
fn pause() {
    let mut trial = start_with_table_on_rs2("pause", SHORT_SESSION, "events 1");
    trial.client.ask("write users 1 100 50");
    freeze_until_expired(&mut trial, "rs2");
    trial.client.wait_for_regions(2, 9);
    trial.client.ask("rest");
    trial.record("rs2");
}

#[test]
#[ignore = "needs Java and Maven"]
fn out_of_memory() {
    let small_heap = &["-Xmx160m", "zookeeper.session.timeout=20000"];
    let table = "events 1 MEMSTORE_FLUSHSIZE=16777216 COMPACTION_ENABLED=false";
    let mut trial = start_with_table_on_rs2("out-of-memory", small_heap, table);
    trial.client.ask("widen-row events 200");
    trial.client.ask("flush events");
    trial.client.ask("read-row events wide");
    trial.cluster.daemon("rs2").wait_for_exit();
    assert!(trial.cluster.count_in("rs2", "out", "java.lang.OutOfMemoryError") > 0);
    // A client that tried again would kill the next server too.
    trial.client.stop();
    trial.cluster.wait_for_log("master1", "state=SUCCESS, hasLock=false; ServerCrashProcedure");
    trial.record("rs2");
}

#[test]
#[ignore = "needs Java and Maven"]
fn blocked_writes() {
    let table = "events 1 MEMSTORE_FLUSHSIZE=1048576 hbase.hregion.memstore.block.multiplier=2";
    let many_files = &["hbase.hstore.blockingStoreFiles=1000"];
    let mut trial = start_with_table_on_rs2("blocked-writes", many_files, table);
    trial.client.ask("write events 12 500000 200");
    trial.cluster.wait_for_count("rs2", "Region is too busy", 40);
    trial.client.ask("rest");
    trial.record("rs2");
}

#[test]
#[ignore = "needs Java and Maven"]
fn compaction_backlog() {
    let slow_compactions = &[
        "hbase.hstore.blockingStoreFiles=4",
        "hbase.hstore.blockingWaitTime=5000",
        "hbase.hstore.compaction.throughput.lower.bound=20000",
        "hbase.hstore.compaction.throughput.higher.bound=20000",
        "hbase.hstore.compaction.throughput.tune.period=3600000",
    ];
    let table = "events 1 MEMSTORE_FLUSHSIZE=1048576 hbase.hregion.memstore.block.multiplier=32";
    let mut trial = start_with_table_on_rs2("compaction-backlog", slow_compactions, table);
    trial.client.ask("write events 1 20000 30");
    trial.cluster.wait_for_count("rs2", "has too many store files", 6);
    trial.client.ask("rest");
    trial.record("rs2");
}

#[test]
#[ignore = "needs Java and Maven"]
fn deadlock() {
    let table = "events 1 coprocessor=LockOrderObserver";
    let mut trial = start_with_table_on_rs2("deadlock", &[], table);
    trial.client.ask("fill events");
    trial.client.ask("read events 40 500");
    trial.client.ask("read-row events left");
    trial.client.ask("read-row events right");
    wait_until("every handler to be stuck", || {
        trial
            .cluster
            .page("rs2", "/jmx?qry=Hadoop:*,sub=IPC")
            .contains(r#""numActiveHandler" : 30"#)
    });
    trial.cluster.daemon("rs2").signal(Signal::SIGQUIT);
    wait_until("the thread dump", || trial.cluster.count_in("rs2", "out", "Found 1 deadlock") > 0);
    trial.record("rs2");
}

#[test]
#[ignore = "needs Java and Maven"]
fn imbalance() {
    let mut trial = Trial::start("imbalance", &THREE_SERVERS);
    trial.client.ask("balancer-switch false");
    trial.client.ask("create orders 22");
    trial.client.ask("fill orders");
    trial.client.place("orders", &["rs1"]);
    trial.record("rs1");
}

/// Two servers are drained first, as `graceful_stop.sh` does; the last is simply stopped and started.
#[test]
#[ignore = "needs Java and Maven"]
fn rolling_restart() {
    let mut trial = start_with_table_on_rs2("rolling-restart", &[], "events 1");
    trial.client.ask("write users 1 100 50");
    trial.client.ask("balancer-switch false");
    for (host, drain_to) in [("rs1", &["rs2", "rs3"][..]), ("rs2", &["rs1", "rs3"]), ("rs3", &[])] {
        let regions = trial.client.regions_on(host);
        if !drain_to.is_empty() {
            trial.client.deal(&regions, drain_to);
        }
        trial.cluster.daemon(host).signal(Signal::SIGTERM);
        trial.cluster.daemon(host).wait_for_exit();
        trial.cluster.start_again(host);
        trial.cluster.wait_for_count(host, "Serving as", 2);
        trial.client.wait_for_regions(3, 9);
        trial.client.deal(&regions, &[host]);
    }
    trial.client.ask("balancer-switch true");
    trial.client.ask("rest");
    trial.record("rs3");
}

#[test]
#[ignore = "needs Java and Maven"]
fn task_timeout() {
    let site = Site::new();
    yarn::run_silent_job(&site);
    if let Some(recording) = Recording::if_asked("task-timeout", &site) {
        recording.save_logs(&site.path("logs"), "logs");
    }
}

/// The story that `watch --demo` tells. Its sleeps are the pace of the telling.
#[test]
#[ignore = "needs Java and Maven"]
fn demo() {
    let servers = [("rs1", &[][..]), ("rs2", &[]), ("rs3", SHORT_SESSION), ("rs4", &[])];
    let mut trial = Trial::start("demo", &servers);
    trial.client.ask("create orders 18 MEMSTORE_FLUSHSIZE=1048576");
    trial.client.ask("create users 12");
    trial.client.place("orders", &["rs2", "rs3", "rs4", "rs2", "rs3", "rs4", "rs1"]);
    trial.client.ask("write orders 1 4000 20");
    sleep(Duration::from_secs(20));
    for (host, count) in [("rs2", 3), ("rs3", 4), ("rs4", 3)] {
        let regions = trial.client.regions_on(host);
        let orders = regions.into_iter().filter(|region| region.table == "orders").take(count / 2);
        let users = trial.client.regions_on(host).into_iter().filter(|r| r.table == "users");
        trial.client.deal(&orders.chain(users.take(2)).collect::<Vec<_>>(), &["rs1"]);
    }
    sleep(Duration::from_secs(20));
    trial.cluster.daemon("rs3").signal(Signal::SIGSTOP);
    sleep(Duration::from_secs(11));
    trial.cluster.daemon("rs3").signal(Signal::SIGCONT);
    sleep(Duration::from_secs(15));
    freeze_until_expired(&mut trial, "rs3");
    trial.client.wait_for_regions(3, 32);
    sleep(Duration::from_secs(10));
    trial.client.ask("rest");
    trial.record("rs1");
}
