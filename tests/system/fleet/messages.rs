//! What else may be in the stream, and on the broker.

use regionwatch_patterns::Catalogue;
use regionwatch_service::fleet::wire::{self, Batch};
use serde_json::json;

use super::*;

/// An edge's message with `count` records.
fn message(number: u64, count: u64) -> Value {
    let batch = Batch { run: 1, number, made: regionwatch_service::now(), ..Batch::default() };
    let events = Catalogue::builtin().events_in(&expiries(count));
    serde_json::from_slice(&wire::encode(&batch.with_events(&events))).unwrap()
}

#[test]
#[ignore = "needs nats-server"]
fn bad_messages_are_counted_and_skipped_and_repeats_count_once() {
    let broker = Broker::single("");
    let c1 = Host::new("collector", "c1", &[&broker], FAST);
    let collector = c1.start();
    collector.wait_until("the stream", |report| fleet(report)["edges"][0]["clock_offset_ms"] == 0);
    let mut client = broker.client();
    wait_for("the stream", || {
        client.request("$JS.API.STREAM.INFO.regionwatch_prod", b"")["config"].as_object().map(drop)
    });

    let (mut newer, mut richer, mut oversized) = (message(2, 100), message(2, 3), message(3, 100));
    newer["v"] = json!(2);
    (richer["trace"], richer["body"]["origins"][0]["node"]) =
        (json!([1]), json!("rs2.example.com"));
    oversized["padding"] = json!("x".repeat(wire::MAX_MESSAGE));
    let messages = [message(1, 2), message(1, 2), json!({"v": 1}), newer, oversized, richer];
    let payloads = messages.map(|message| message.to_string().into_bytes());
    for payload in [b"\xff\x00{".to_vec(), Vec::new()].iter().chain(&payloads) {
        let answer = client.request("regionwatch.prod.events.rs1.example.com", payload);
        assert!(answer["seq"].is_u64(), "{answer}");
    }
    collector.expect_count(COUNTED, 5);
    let incident = collector.expect_incident("edge-messages-rejected");
    assert_eq!(incident["servers"], json!(["rs1.example.com"]));
    let report = collector.report();
    let counts =
        ["taken", "repeated", "rejected"].map(|fate| fleet(&report)["messages"][fate].clone());
    assert_eq!(counts, [2, 1, 5]);
    assert!(!report.to_string().contains("rs2.example.com"));
}

#[test]
#[ignore = "needs nats-server and a network interface"]
fn network_figures_arrive_and_a_link_unlike_the_others_is_reported() {
    let broker = Broker::single("");
    let c1 = Host::new("collector", "c1", &[&broker], FAST);
    let counters = "[host]\ninterval = '200ms'\nkernel_log = 'off'";
    let rs1 = Host::new("edge", "rs1", &[&broker], &format!("{FAST}{counters}"));
    let (collector, _edge) = (c1.start(), rs1.start());
    collector
        .wait_until("a message", |report| fleet(report)["messages"]["taken"].as_u64() > Some(0));
    for host in ["rs2", "rs3"] {
        let mut message = message(1, 0);
        let link = json!({"name": "eth0", "mtu": 1234, "carrier": true});
        message["body"]["nic"] = json!([{"time": message["body"]["made"], "interfaces": [link]}]);
        broker
            .client()
            .request(&format!("regionwatch.prod.events.{host}"), message.to_string().as_bytes());
    }
    let report =
        collector.wait_until("the odd MTU", |report| finding(report, "mtu-differs").is_some());
    let odd = finding(&report, "mtu-differs").unwrap();
    assert!(
        odd["server"] == rs1.name && odd["title"].to_string().contains("most hosts have MTU 1234"),
        "{odd}"
    );
}

#[test]
#[ignore = "needs nats-server"]
fn two_clusters_share_a_broker_that_wants_a_password() {
    let broker = Broker::single("authorization { user: agent, password: sesame }");
    let more = format!("{FAST}silent_after = '2s'\nuser = 'agent'\npassword_file = 'password'");
    let host = |cluster, role, name, password| {
        let host = Host::in_cluster(cluster, role, name, &[&broker], &more);
        host.write("password", password);
        host
    };
    let collectors = ["prod", "test"].map(|cluster| host(cluster, "collector", "c1", "sesame\n"));
    let edges = ["prod", "test"].map(|cluster| host(cluster, "edge", "rs1", "sesame\r\n"));
    let stranger = host("prod", "edge", "rs2", "barley");
    let [prod, test] = collectors.each_ref().map(|host| host.start());
    let (agents, refused) = (edges.each_ref().map(|host| host.start()), stranger.start());
    stranger.log(&expiries(100));
    edges[0].log(&expiries(3));
    edges[1].log(&expiries(5));
    let said = refused.expect_incident("collector-unreachable")["explanation"].to_string();
    assert!(said.contains("authorization violation"), "{said}");
    expect_exactly(&prod, &[(&edges[0], &agents[0])], 3);
    expect_exactly(&test, &[(&edges[1], &agents[1])], 5);
}
