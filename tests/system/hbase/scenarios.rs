//! One test a fault. Each provokes it for real, and waits until HBase has shown it.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::ensure;
use nix::sys::signal::Signal;
use regionwatch_engine::report::Verdict;

use super::agent::{self, Agent};
use super::cluster::Server;
use super::expected::{self, Expected};
use super::record::Recording;
use super::site::Site;
use super::trial::{Trial, hold_if_asked};
use super::{wait_until, yarn};

const ALL: [&str; 3] = ["rs1", "rs2", "rs3"];
const SHORT_SESSION: &[&str] = &["zookeeper.session.timeout=20000"];

/// Three servers, of which rs2 has `options`.
fn with_rs2(options: &'static [&'static str]) -> [Server; 3] {
    [("rs1", &[]), ("rs2", options), ("rs3", &[])]
}

/// Three servers that will hold three regions each, once a scenario adds its one region to rs2.
fn start_with_table_on_rs2(
    expected: Expected,
    options: &'static [&'static str],
    table: &str,
) -> Trial {
    let mut trial = Trial::start(expected, &with_rs2(options));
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
    let mut trial = Trial::start(expected::HEALTHY, &with_rs2(&[]));
    trial.client.ask("create orders 10 SPLIT_ENABLED=false MEMSTORE_FLUSHSIZE=1048576");
    trial.client.place("orders", &["rs2", "rs3", "rs2", "rs3", "rs1"]);
    trial.client.ask("write orders 2 4000 10");
    trial.client.ask("read orders 2 20");
    for host in ALL {
        trial.cluster.wait_for_log(host, "Completed compaction");
    }
    trial.client.ask("rest");
    trial.judge("rs2");
}

#[test]
#[ignore = "needs Java and Maven"]
fn lease() {
    let short_lease = &["hbase.client.scanner.timeout.period=5000"];
    let mut trial = start_with_table_on_rs2(expected::LEASE, short_lease, "events 1");
    trial.client.ask("fill events");
    for round in 1..=3 {
        trial.client.ask("open-scanners events 4");
        trial.cluster.wait_for_count("rs2", " expired clientIPAndPort=", 4 * round);
        trial.client.ask("resume-scanners");
    }
    trial.judge("rs2");
}

#[test]
#[ignore = "needs Java and Maven"]
fn pause() {
    let mut trial = start_with_table_on_rs2(expected::PAUSE, SHORT_SESSION, "events 1");
    trial.client.ask("write users 1 100 50");
    freeze_until_expired(&mut trial, "rs2");
    trial.client.wait_for_regions(2, 9);
    trial.client.ask("rest");
    trial.judge("rs2");
}

#[test]
#[ignore = "needs Java and Maven"]
fn out_of_memory() {
    let small_heap = &["-Xmx160m", "zookeeper.session.timeout=20000"];
    let table = "events 1 SPLIT_ENABLED=false MEMSTORE_FLUSHSIZE=16777216 COMPACTION_ENABLED=false";
    let mut trial = start_with_table_on_rs2(expected::OUT_OF_MEMORY, small_heap, table);
    trial.client.ask("widen-row events 200");
    trial.client.ask("flush events");
    trial.client.ask("read-row events wide");
    trial.cluster.daemon("rs2").wait_for_exit();
    assert!(trial.cluster.count_in("rs2", "out", "java.lang.OutOfMemoryError") > 0);
    // A client that tried again would kill the next server too.
    trial.client = trial.cluster.client();
    trial.cluster.wait_for_log("master1", "state=SUCCESS; ServerCrashProcedure");
    trial.judge("rs2");
}

#[test]
#[ignore = "needs Java and Maven"]
fn blocked_writes() {
    let table = "events 1 SPLIT_ENABLED=false MEMSTORE_FLUSHSIZE=1048576 hbase.hregion.memstore.block.multiplier=2";
    let many_files = &["hbase.hstore.blockingStoreFiles=1000"];
    let mut trial = start_with_table_on_rs2(expected::BLOCKED_WRITES, many_files, table);
    trial.client.ask("write events 12 500000 200");
    trial.cluster.wait_for_count("rs2", "Region is too busy", 40);
    trial.client.ask("rest");
    trial.judge("rs2");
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
    let table = "events 1 SPLIT_ENABLED=false MEMSTORE_FLUSHSIZE=1048576 hbase.hregion.memstore.block.multiplier=32";
    let mut trial = start_with_table_on_rs2(expected::COMPACTION_BACKLOG, slow_compactions, table);
    trial.client.ask("write events 1 20000 30");
    trial.cluster.wait_for_count("rs2", "has too many store files", 6);
    trial.client.ask("rest");
    trial.judge("rs2");
}

#[test]
#[ignore = "needs Java and Maven"]
fn deadlock() {
    let table = "events 1 coprocessor=LockOrderObserver";
    let mut trial = start_with_table_on_rs2(expected::DEADLOCK, &[], table);
    trial.client.ask("fill events");
    trial.client.ask("read events 40 500");
    trial.client.ask("read-row events left");
    trial.client.ask("read-row events right");
    wait_until("every handler to be stuck", || {
        trial.cluster.page("rs2", "/jmx?qry=Hadoop:*,sub=IPC").contains(r#""numActiveHandler": 30"#)
    });
    // No log shows it yet: the agent must see the stall in /jmx, and ask for /stacks.
    trial.agent.wait_for(|report| {
        expected::DEADLOCK.check(report)?;
        let deadlocks = report.findings.iter().filter(|finding| finding.family == "deadlock");
        let mut evidence = deadlocks.flat_map(|finding| &finding.evidence);
        ensure!(
            evidence.any(|evidence| evidence.file.ends_with("/stacks")),
            "/stacks is not cited"
        );
        Ok(())
    });
    trial.cluster.daemon("rs2").signal(Signal::SIGQUIT);
    wait_until("the thread dump", || trial.cluster.count_in("rs2", "out", "Found 1 deadlock") > 0);
    let out = trial.cluster.file("rs2", "out");
    let from_out = agent::report_of(&trial.cluster.site, &["scan", out.to_str().unwrap()]);
    Expected { verdicts: &[Verdict::Unknown], ..expected::DEADLOCK }.check(&from_out).unwrap();
    trial.judge("rs2");
}

#[test]
#[ignore = "needs Java and Maven"]
fn imbalance() {
    let mut trial = Trial::start(expected::IMBALANCE, &with_rs2(&[]));
    trial.client.ask("balancer-switch false");
    trial.client.ask("create orders 22");
    trial.client.ask("fill orders");
    trial.client.place("orders", &["rs1"]);
    let plan = trial.judge("rs1").balance;
    assert_eq!(plan.moves.len(), 16, "24/0/0 is 16 moves from 8/8/8");

    let mut predicted = trial.client.homes();
    for step in plan.moves {
        assert_eq!(predicted.insert(step.region, step.to), Some(step.from));
    }
    trial.cluster.shell(&agent::balance_script(&trial.cluster.site));
    assert_eq!(trial.client.homes(), predicted);
    trial.assert_counts_are_hbases_own();
    trial.agent.wait_for(|report| expected::HEALTHY.check(report));
}

/// A split, a merge, a dropped table and a new master, and then HBase's own balancer.
#[test]
#[ignore = "needs Java and Maven"]
fn reshaping() {
    let mut trial = Trial::start(expected::RESHAPING, &with_rs2(&[]));
    for command in ["create users 6", "create scratch 2", "create pair 2", "fill users"] {
        trial.client.ask(command);
    }
    trial.client.ask("split users row0800");
    trial.client.wait_for_regions(3, 13);
    let regions = trial.client.placement().into_values().flatten();
    let pair: Vec<_> = regions.filter(|r| r.table == "pair").map(|r| r.name).collect();
    trial.client.ask(&format!("merge {}", pair.join(" ")));
    trial.client.ask("drop scratch");
    trial.client.wait_for_regions(3, 10);
    trial.assert_counts_are_hbases_own();

    trial.client.ask("stop-master");
    trial.cluster.daemon("master1").wait_for_exit();
    trial.cluster.start_again("master1");
    trial.cluster.wait_for_count("master1", "Master has completed initialization", 2);

    trial.client.place("users", &["rs1"]);
    let uneven = Expected { verdicts: &[Verdict::RunBalancer], ..expected::RESHAPING };
    trial.agent.wait_for(|report| uneven.check(report));
    assert_eq!(trial.client.ask("balance"), "true");
    wait_until("the balancer's moves", || {
        let counts: Vec<_> = trial.client.placement().values().map(Vec::len).collect();
        counts.iter().sum::<usize>() == 10 && counts.iter().all(|count| (2..=4).contains(count))
    });
    trial.judge("rs1");
}

/// Two servers are drained first, as `graceful_stop.sh` does; the last is simply stopped and started.
#[test]
#[ignore = "needs Java and Maven"]
fn rolling_restart() {
    let mut trial = start_with_table_on_rs2(expected::ROLLING_RESTART, &[], "events 1");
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
        // For a moment after a server registers, the master sends regions meant for it elsewhere.
        super::wait_until("its regions to return", || {
            trial.client.deal(&regions, &[host]);
            trial.client.regions_on(host).len() == regions.len()
        });
    }
    trial.client.ask("balancer-switch true");
    trial.client.ask("rest");
    trial.judge("rs3");
}

#[test]
#[ignore = "needs Java and Maven"]
fn task_timeout() {
    let site = Site::new();
    let expected = expected::TASK_TIMEOUT;
    let mut yarn = yarn::start_silent_job(&site);
    let mut agent = Agent::start(&site, "");
    yarn.wait_for_exit();
    assert!(yarn.0.wait().unwrap().success(), "the job did not run and fail; see yarn.out");
    if let Some(recording) = Recording::if_asked(expected.scenario, &site) {
        recording.save_logs(&site.path("logs"), "logs");
    }
    hold_if_asked(&site, "check the report");
    expected.check(&agent::report_of(&site, &["scan", "logs"])).unwrap();
    agent.wait_for(|report| expected.check(report));
}

/// Regions pile up on one server, and then another pauses until it aborts.
#[test]
#[ignore = "needs Java and Maven"]
fn pile_up() {
    let servers = [("rs1", &[][..]), ("rs2", &[]), ("rs3", SHORT_SESSION), ("rs4", &[])];
    let mut trial = Trial::start(expected::PILE_UP, &servers);
    trial.client.ask("create orders 18 SPLIT_ENABLED=false MEMSTORE_FLUSHSIZE=1048576");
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
    trial.judge("rs1");
}
