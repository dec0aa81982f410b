//! Asking the cluster: `--master`, and the agent's polls.

use std::io::{Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use serde_json::Value;

use crate::support::agent::open_incident;
use crate::support::hbase::{
    master, master_page, own_name, region_server, send, send_beans, serve, server_name, server_page,
};
use crate::support::{Sandbox, assert_contains};

const DEADLOCK: &str = "Process Thread Dump:
3 active threads
Thread 41 (RpcServer.default.FPBQ.Fifo.handler=1,queue=0,port=16020):
  State: BLOCKED
  Blocked on java.lang.Object@1a
  Blocked by 52 (MemStoreFlusher.0)
  Stack:
    com.example.Audit.prePut(Audit.java:10)
Thread 52 (MemStoreFlusher.0):
  State: BLOCKED
  Blocked on java.lang.Object@2b
  Blocked by 41 (RpcServer.default.FPBQ.Fifo.handler=1,queue=0,port=16020)
  Stack:
    com.example.Audit.preFlush(Audit.java:20)
";

fn server(report: &Value, web_port: u16) -> &Value {
    let mut servers = report["servers"].as_array().unwrap().iter();
    servers.find(|server| server["name"] == server_name(web_port)).unwrap_or(&Value::Null)
}

fn polling(masters: &str, more: &str) -> String {
    format!("[hbase]\nmasters = ['{masters}']\npoll_interval = '200ms'\n{more}")
}

#[test]
fn the_active_master_is_found_and_its_servers_are_asked() {
    let ports = [region_server(9), region_server(1)];
    let (backup, active) = (master(false, &[]), master(true, &ports));
    let sandbox = Sandbox::new();
    let page = format!("{active}/master-status");
    let report = sandbox.run(&["balance", "--json", "--master", &backup, "--master", &page]).json();
    assert_eq!(ports.map(|port| server(&report, port)["regions"].as_u64()), [Some(9), Some(1)]);
    assert_eq!(report["balance"]["moves"].as_array().unwrap().len(), 4);
    assert_contains(&sandbox.run(&["balance", "--master", &backup]).error(), "backup master");
}

#[test]
fn a_server_that_2_2_lists_as_draining_gets_no_region() {
    let ports = [region_server(12), region_server(0), region_server(0)];
    let mut page = master_page(true, &ports);
    // The tag is misspelt in that release.
    page["beans"][0]["tag.draininigRegionServers"] = server_name(ports[2]).into();
    let url = format!("127.0.0.1:{}", serve(move |path, stream| send_beans(stream, path, &page)));
    let report = Sandbox::new().run(&["balance", "--json", "--master", &url]).json();
    let moves = report["balance"]["moves"].as_array().unwrap();
    assert!(moves.len() == 6 && moves.iter().all(|it| it["to"] == server_name(ports[1])));
}

#[test]
fn groups_in_the_masters_settings_stop_moves_across_them() {
    let page = master_page(true, &[region_server(12), region_server(2)]);
    let port = serve(move |path, stream| match path.starts_with("/conf") {
        true => send(
            stream,
            "<configuration><property><name>hbase.coprocessor.master.classes</name>\
             <value>org.apache.hadoop.hbase.rsgroup.RSGroupAdminEndpoint</value></property></configuration>",
        ),
        false => send_beans(stream, path, &page),
    });
    let url = format!("127.0.0.1:{port}");
    let balance = &Sandbox::new().run(&["balance", "--json", "--master", &url]).json()["balance"];
    assert_eq!(balance["moves"].as_array().unwrap().len(), 0);
    assert_contains(&balance["reasons"].to_string(), "[hbase.groups]");
}

#[test]
fn a_server_that_cannot_be_asked_makes_the_verdict_unknown() {
    let broken = serve(|_, stream| send(stream, "<html>"));
    let url = master(true, &[region_server(9), broken]);
    let report = Sandbox::new().run(&["balance", "--json", "--master", &url]).json();
    assert_eq!(report["balance"]["verdict"], "unknown");
    assert_contains(report["balance"]["reasons"][0].as_str().unwrap(), "not a list of beans");
}

#[test]
fn endless_and_dripping_replies_are_refused() {
    let endless = |chunk: usize, pause: u64| {
        let port = serve(move |_, stream| {
            let _ = stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n{\"beans\":[");
            while stream.write_all(&vec![b' '; chunk]).is_ok() {
                std::thread::sleep(std::time::Duration::from_millis(pause));
            }
        });
        format!("127.0.0.1:{port}")
    };
    let sandbox = Sandbox::new();
    sandbox.configure("[hbase]\ntimeout = '60s'");
    let refusal = sandbox.ask(&["balance", "--master", &endless(1 << 20, 0)]).error();
    assert_contains(&refusal, "larger than the limit of 64 MiB");
    sandbox.configure("[hbase]\ntimeout = '500ms'");
    assert_contains(
        &sandbox.ask(&["balance", "--master", &endless(1, 50)]).error(),
        "within 500 ms",
    );
}

#[test]
fn a_hung_server_delays_no_other_and_goes_stale() {
    let hangs = Arc::new(AtomicBool::new(false));
    let (told_to_hang, polls) = (hangs.clone(), Arc::new(AtomicU64::new(0)));
    let slow = serve(move |path, stream| match told_to_hang.load(SeqCst) {
        true => drop(stream.read(&mut [0])),
        false => send_beans(stream, path, &server_page(&own_name(stream), 5, 0)),
    });
    let counted = polls.clone();
    let quick = serve(move |path, stream| {
        counted.fetch_add(u64::from(path.ends_with("Regions")), SeqCst);
        send_beans(stream, path, &server_page(&own_name(stream), 5, 0));
    });
    let sandbox = Sandbox::new();
    sandbox.configure(&polling(&master(true, &[slow, quick]), "timeout = '4s'"));
    let agent = sandbox.start();
    agent.wait_until("a verdict", |report| report["balance"]["verdict"] == "balanced");

    hangs.store(true, SeqCst);
    let before = polls.load(SeqCst);
    let report = agent.wait_until("stale figures", |report| server(report, slow)["stale"] == true);
    assert!(polls.load(SeqCst) >= before + 3);
    assert_eq!(
        (&server(&report, slow)["regions"], &server(&report, quick)["stale"]),
        (&5.into(), &false.into())
    );
    assert_eq!(server(&report, slow)["source"], "jmx");
}

#[test]
fn a_stall_fetches_the_stacks_once_and_ends_when_the_queue_does() {
    let (queued, dumps) = (Arc::new(AtomicU64::new(1)), Arc::new(AtomicU64::new(0)));
    let (queue, fetched) = (queued.clone(), dumps.clone());
    let port = serve(move |path, stream| {
        if path == "/stacks" {
            fetched.fetch_add(1, SeqCst);
            return send(stream, DEADLOCK);
        }
        let waiting = queue.fetch_update(SeqCst, SeqCst, |n| (n > 0).then_some(n + 1)).unwrap_or(0);
        send_beans(stream, path, &server_page(&own_name(stream), 3, waiting));
    });
    let sandbox = Sandbox::new();
    sandbox.configure(&polling(&master(true, &[port]), "stall_after = '1s'"));
    let agent = sandbox.start();
    let incident = agent.expect_incident("handlers-deadlocked");
    assert_eq!(
        (&incident["root_cause"], &incident["servers"][0]),
        (&"deadlock".into(), &server_name(port).into())
    );
    assert_contains(&incident["timeline"].to_string(), "Audit.preFlush");

    let seen = queued.load(SeqCst);
    agent.wait_until("more polls", |_| queued.load(SeqCst) > seen + 9);
    queued.store(0, SeqCst);
    agent.wait_until("recovery", |report| open_incident(report, "handlers-deadlocked").is_none());
    assert_eq!(dumps.load(SeqCst), 1);
}

#[test]
fn losing_every_master_is_an_incident() {
    let sandbox = Sandbox::new();
    sandbox.configure(&polling(&master(false, &[]), "unreachable_after = '1s'"));
    let incident = sandbox.start().expect_incident("cluster-unreachable");
    assert_contains(&incident.to_string(), "backup master");
}

#[test]
fn the_gateway_stands_in_for_the_masters() {
    let status = include_str!("../recordings/imbalance/rest-cluster-status.json");
    let gateway = serve(move |path, stream| {
        send(stream, if path == "/status/cluster" { status } else { "" })
    });
    let sandbox = Sandbox::new();
    sandbox.configure(&polling(&master(false, &[]), &format!("rest = '127.0.0.1:{gateway}'")));
    let report = sandbox
        .start()
        .wait_until("a verdict", |report| report["balance"]["verdict"] == "run-balancer");
    assert_eq!(report["servers"][0]["source"], "rest");
}

#[test]
fn changed_capacity_rules_are_taken_up_and_bad_ones_are_not() {
    let sandbox = Sandbox::new();
    sandbox.write("capacity.rules", ".* 100\n");
    let url = master(true, &[region_server(8), region_server(2)]);
    sandbox.configure(&polling(&url, "capacity_file = 'capacity.rules'"));
    let agent = sandbox.start();
    agent.wait_until("the first rules", |report| report["balance"]["fill"] == 0.05);
    sandbox.write("capacity.rules", ".*\t50\r\n");
    agent.wait_until("the new rules", |report| report["balance"]["fill"] == 0.1);

    sandbox.write("capacity.rules", "# hosts\n.* fifty\n");
    assert_contains(&agent.expect_incident("capacity-rules-rejected").to_string(), "line 2");
    assert_eq!(agent.report()["balance"]["fill"], 0.1);
    let script = sandbox.ask(&["balance", "--script", "--max-moves", "2"]).success();
    assert_eq!(script.matches("\nmove '").count(), 2);
}
