//! The whole stack from one URL: finding it, liveness, and logs through `/logs/`.

use std::fs;
use std::net::TcpListener;

use serde_json::{Value, json};

use crate::support::agent::{count_of, expiries, line, long_pause, open_incident};
use crate::support::stack::{Daemon, bean};
use crate::support::{Sandbox, assert_contains, wait_for};

const SERVED: &str = "served/hbase-hbase-regionserver-127.77.0.21.log";

struct Cluster {
    master: Daemon,
    namenode: Daemon,
    servers: [Daemon; 2],
}

impl Cluster {
    fn start(sandbox: &Sandbox) -> Cluster {
        sandbox.write(SERVED, "");
        let bare = |host| Daemon::start(host, sandbox.path("served"), |_| None);
        let (zookeeper, datanode) = (bare(11).address(), bare(21).address());
        let servers = [21, 22].map(|host| {
            Daemon::start(host, sandbox.path(if host == 21 { "served" } else { "logs" }), |_| None)
        });
        let namenode = Daemon::start(12, sandbox.path("logs"), move |path| {
            let nodes =
                json!({format!("{}:9866", datanode.ip()): {"infoAddr": datanode.to_string()}});
            bean(
                path,
                json!({"State": "active", "LiveNodes": nodes.to_string(), "NumberOfMissingBlocks": 2}),
            )
        });
        let (live, hdfs) =
            (servers.each_ref().map(Daemon::server_name).join(";"), namenode.address());
        let master = Daemon::start(13, sandbox.path("logs"), move |path| match path {
            "/conf" => Some(format!(
                "<configuration><property><name>hbase.rootdir</name><value>hdfs://{}:8020/hbase</value></property>\
                 <property><name>dfs.namenode.http-address</name><value>0.0.0.0:{}</value></property></configuration>",
                hdfs.ip(),
                hdfs.port()
            )),
            _ => bean(
                path,
                json!({"tag.isActiveMaster": "true", "tag.liveRegionServers": live, "tag.zookeeperQuorum": zookeeper.to_string()}),
            ),
        });
        Cluster { master, namenode, servers }
    }

    fn configure(&self, sandbox: &Sandbox, more: &str) {
        let master = self.master.address();
        sandbox.configure(&format!(
            "[hbase]\nmasters = ['{master}']\npoll_interval = '300ms'\ntimeout = '3s'\n{more}"
        ));
    }
}

fn states(report: &Value) -> String {
    let processes =
        report["processes"].as_array().unwrap().iter().filter(|it| it["polled"] == true);
    Vec::from_iter(processes.map(|it| format!("{} {}", it["role"], it["state"]).replace('"', "")))
        .join(", ")
}

const ALL_LIVE: &str = "master live, regionserver live, regionserver live, zookeeper live, namenode live, datanode live";

#[test]
fn a_killed_server_and_a_frozen_namenode_are_incidents_from_polls_alone() {
    let sandbox = Sandbox::new();
    let cluster = Cluster::start(&sandbox);
    cluster.configure(&sandbox, "");
    let agent = sandbox.start();
    let report = agent.wait_until("the stack", |report| states(report) == ALL_LIVE);
    assert_contains(&report["processes"].to_string(), "2 missing blocks");

    cluster.servers.iter().for_each(Daemon::kill);
    agent.wait_until("the deaths", |report| {
        states(report).matches("regionserver dead").count() == 2
    });
    assert_contains(&sandbox.ask(&["status", "--nagios"]).stdout, "CRITICAL - HBase is down");
    cluster.servers[1].revive();
    cluster.namenode.freeze();
    assert_eq!(
        agent.expect_incident("process-dead")["culprit"],
        json!({"role": "regionserver", "host": "127.77.0.21"})
    );
    assert_eq!(agent.expect_incident("process-unresponsive")["culprit"]["role"], "namenode");

    // A restart of the agent neither resolves nor repeats it.
    let id = agent.expect_incident("process-dead")["id"].clone();
    agent.stop();
    let agent = sandbox.start();
    let report = agent.wait_until("polls", |report| states(report).contains("master live"));
    assert_eq!(open_incident(&report, "process-dead").unwrap()["id"], id);
    cluster.servers[0].revive();
    agent.wait_until("the return", |report| open_incident(report, "process-dead").is_none());
}

#[test]
fn an_rpc_port_that_closes_is_an_incident_and_one_that_was_never_open_is_not() {
    let sandbox = Sandbox::new();
    let cluster = Cluster::start(&sandbox);
    let web = cluster.servers[1].address();
    let listen = || TcpListener::bind((web.ip(), web.port() - 10)).unwrap();
    let rpc = listen();
    cluster.configure(&sandbox, "");
    let agent = sandbox.start();
    rpc.set_nonblocking(true).unwrap();
    wait_for("a connection to the RPC port", || rpc.accept().ok());
    drop(rpc);
    let blamed = json!({"role": "regionserver", "host": "127.77.0.22"});
    assert_eq!(agent.expect_incident("rpc-port-closed")["culprit"], blamed);
    assert_eq!(states(&agent.report()).matches("unresponsive").count(), 1);
    let _rpc = listen();
    agent.wait_until("the end", |report| open_incident(report, "rpc-port-closed").is_none());
}

#[test]
fn a_pulled_log_counts_once_through_rotations_and_restarts() {
    let sandbox = Sandbox::new();
    let cluster = Cluster::start(&sandbox);
    cluster.configure(&sandbox, "pull_logs = true");
    sandbox.append(SERVED, expiries(3) + &line("INFO", "password=hunter2hunter2"));
    let agent = sandbox.start();
    agent.expect_count("scanner-lease", 3);

    // It rotates twice while the agent is down, and its daemon is dead: the DataNode beside it serves the files.
    agent.stop();
    cluster.servers[0].kill();
    for number in [2, 1] {
        sandbox.append(SERVED, expiries(2));
        fs::rename(sandbox.path(SERVED), sandbox.path(&format!("{SERVED}.{number}"))).unwrap();
    }
    sandbox.append(SERVED, expiries(1) + &long_pause());
    let agent = sandbox.start();
    let reason = agent.expect_incident("pause-overslept")["reason"].clone();
    assert!(reason["file"].as_str().unwrap().starts_with("http://127.77.0.21:"));

    agent.expect_count("scanner-lease", 8);
    agent.stop();
    assert!(
        !fs::read(sandbox.path("state/regionwatch.db"))
            .unwrap()
            .windows(7)
            .any(|it| it == b"hunter2")
    );
}

#[test]
fn a_log_that_is_read_from_disk_is_not_pulled_too() {
    let sandbox = Sandbox::new();
    let cluster = Cluster::start(&sandbox);
    cluster.configure(&sandbox, "pull_logs = true\n[logs]\npaths = ['served']");
    sandbox.append(SERVED, expiries(3));
    sandbox.write("logs/hbase-hbase-regionserver-127.77.0.22.log", expiries(2));
    sandbox.start().expect_count("scanner-lease", 5);
    assert_eq!(cluster.servers[0].log_bytes_sent(), 0);
}

#[test]
fn a_scan_pulls_only_as_far_back_as_it_is_asked_to() {
    let sandbox = Sandbox::new();
    let cluster = Cluster::start(&sandbox);
    let old =
        "2020-01-01 10:00:00,000 INFO  [main] regionserver.HRegion: Scanner 1 lease expired\n"
            .repeat(100_000);
    sandbox.write(&format!("{SERVED}.1"), old + &expiries(2));
    sandbox.write(SERVED, expiries(1) + &long_pause());
    let master = cluster.master.address().to_string();
    let report = sandbox
        .run(&["scan", "--json", "--master", &master, "--pull-logs", "--since", "2h"])
        .json();
    assert_eq!((count_of(&report, "scanner-lease"), states(&report).as_str()), (3, ALL_LIVE));
    assert_eq!(report["incidents"][0]["root_cause"], "jvm-pause");
    assert!(cluster.servers[0].log_bytes_sent() < 1 << 20);
}

#[test]
fn a_closed_log_folder_names_the_setting_that_opens_it() {
    let sandbox = Sandbox::new();
    let master = Daemon::start(1, sandbox.path("logs"), |path| match path {
        "/logs/" => Some("403".into()),
        _ => bean(path, json!({"tag.isActiveMaster": "true", "tag.liveRegionServers": ""})),
    });
    let refusal =
        sandbox.run(&["scan", "--master", &master.address().to_string(), "--pull-logs"]).error();
    assert_contains(&refusal, "hbase.security.authentication.spnego.admin.users");
}
