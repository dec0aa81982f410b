//! What the collector concludes, and who sends the mail.

use regionwatch_engine::protocol::ContextQuery;

use super::*;
use crate::support::assert_contains;

#[test]
#[ignore = "needs nats-server"]
fn a_pause_an_expiry_and_task_kills_on_three_hosts_are_one_incident_and_one_email() {
    let (broker, smtp) = (Broker::single(""), Smtp::start());
    // Every host could send mail.
    let more = format!(
        "{FAST}{}to = ['ops@example.com']\n[alerts]\ngroup_wait = '8s'",
        smtp.section("none")
    );
    let c1 = Host::new("collector", "c1", &[&broker], &more);
    let hosts = ["rs1", "m1", "tt1", "rs9"].map(|name| Host::new("edge", name, &[&broker], &more));
    let [rs1, m1, tt1, rs9] = &hosts;
    let collector = c1.start();
    expect_edges(&collector, 1);
    // An edge that joins later brings its history, which is shown and not mailed.
    let yesterday = jiff::Timestamp::now() - jiff::SignedDuration::from_hours(24);
    let abort = format!("ABORTING region server {}: Unhandled exception", rs9.server());
    rs9.log(&format!("{} {}", yesterday.strftime("%F %T,000"), &line("FATAL", &abort)[24..]));
    let _edges = hosts.each_ref().map(|host| host.start());
    expect_edges(&collector, 5);
    collector.expect_incident("regionserver-aborted");

    rs1.log_start();
    m1.log_expiry_of(rs1);
    rs1.log_pause();
    for task in 0..3 {
        let id = format!("attempt_202403050900_0003_r_00000{task}_0");
        let text = format!("{id}: Task {id} failed to report status for 601 seconds. Killing!");
        tt1.append("logs/hadoop-mapred-tasktracker-tt1.example.com.log", line("INFO", &text));
    }
    let mail = smtp.wait_for("rs1");
    let report = collector.wait_until("an empty outbox", |report| report["agent"]["outbox"] == 0);
    assert_eq!(open_titles(&report).len(), 2, "{:?}", open_titles(&report));
    let incident = collector.expect_incident("regionserver-expired");
    assert_eq!(incident["root_cause"], "jvm-pause");
    // The effects were written in the same moment on two hosts, so they have no order.
    let mut families: Vec<String> = serde_json::from_value(incident["families"].clone()).unwrap();
    families[1..].sort();
    assert_eq!(families, ["jvm-pause", "server-down", "task-timeout"]);
    let nodes =
        incident["timeline"].as_array().unwrap().iter().map(|step| &step["evidence"][0]["node"]);
    let nodes: std::collections::BTreeSet<_> = nodes.filter_map(Value::as_str).collect();
    assert_eq!(Vec::from_iter(nodes), [&m1.name, &rs1.name, &tt1.name]);
    for words in ["48211ms", "processing expiration", "Killing!"] {
        // The attached page has the whole timeline.
        assert_contains(&mail.raw.replace("=\r\n", ""), words);
    }
    assert!(smtp.attempts().len() == 1 && !mail.text().contains("rs9"), "{:?}", subjects(&smtp));
    assert_contains(&c1.ask(&["status"]).success(), "5 of 5 edges reporting.");
}

#[test]
#[ignore = "needs nats-server"]
fn the_log_view_asks_the_edges_which_send_no_raw_logs_unasked() {
    let broker = Broker::single("");
    let c1 = Host::new("collector", "c1", &[&broker], FAST);
    let [rs1, rs2] = ["rs1", "rs2"].map(|name| Host::new("edge", name, &[&broker], FAST));
    let (collector, _edge, other) = (c1.start(), rs1.start(), rs2.start());
    expect_edges(&collector, 3);
    rs2.log(&line("INFO", "an ordinary line of rs2"));
    rs1.log(&line("INFO", "an ordinary line of rs1, with password=hunter2"));
    rs1.log(&long_pause().replace("pause", "pause token=hunter2"));
    let report = collector.wait_until("the pause", |report| !open_titles(report).is_empty());
    let evidence = &report["incidents"][0]["timeline"][0]["evidence"][0];
    let query: ContextQuery = serde_json::from_value(evidence.clone()).unwrap();

    let page = read_logs(&c1, Request::Context(query.clone())).unwrap();
    assert_eq!((page.focus, page.records[0].node.as_ref()), (Some(1), Some(&rs1.name)));
    assert_contains(&page.records[0].text, "of rs1, with password=[redacted]");
    let file = rs1.path(CONFIG).to_string_lossy().into_owned();
    let unwatched = ContextQuery { file, line: 1, text: String::new(), ..query };
    assert_contains(&read_logs(&c1, Request::Context(unwatched)).unwrap_err(), "not a log file");

    let ordinary = LogQuery { regex: Some("ordinary".into()), ..LogQuery::default() };
    let tail = |query: &LogQuery| read_logs(&c1, Request::Logs(query.clone()));
    let page = tail(&ordinary).unwrap();
    let hosts: Vec<_> = page.records.iter().map(|record| record.host.clone().unwrap()).collect();
    assert!(hosts.len() == 2 && hosts.contains(&rs1.name) && page.hosts.contains(&rs2.name));
    assert_eq!(
        tail(&LogQuery { seen: Some(page.version), ..ordinary.clone() }).unwrap().records,
        []
    );
    assert_eq!(tail(&ordinary).unwrap(), page);
    let of_rs2 = LogQuery { host: Some("rs2".into()), ..ordinary };
    assert_eq!(tail(&of_rs2).unwrap().records.len(), 1);
    other.crash();
    assert_contains(&tail(&of_rs2).unwrap_err(), "rs2.example.com does not answer");

    let stream = broker.path("store/jetstream/$G/streams/regionwatch_prod/msgs/1.blk");
    let stream = String::from_utf8_lossy(&std::fs::read(stream).unwrap()).into_owned();
    assert!(
        stream.contains("48211ms") && !stream.contains("hunter2") && !stream.contains("ordinary")
    );
}

#[test]
#[ignore = "needs nats-server"]
fn a_silent_edge_a_lost_host_a_dead_server_and_a_stopped_agent_are_told_apart() {
    let broker = Broker::single("");
    let c1 = Host::new("collector", "c1", &[&broker], &format!("{FAST}silent_after = '6s'"));
    let names = ["m1", "rs1", "rs2", "rs3", "rs4"];
    let hosts = names.map(|name| Host::new("edge", name, &[&broker], FAST));
    let [m1, _, rs2, rs3, _] = &hosts;
    let collector = c1.start();
    let [_master, silent, lost, _alive, stopped] = hosts.each_ref().map(|host| host.start());
    hosts[1..].iter().for_each(Host::log_start);
    expect_edges(&collector, 6);
    collector.wait_until("four servers", |report| report["servers"].as_array().unwrap().len() == 4);

    silent.crash();
    lost.crash();
    stopped.stop();
    m1.log_expiry_of(rs2);
    m1.log_expiry_of(rs3);
    let report = collector.wait_until("three incidents", |report| {
        let titles = open_titles(report);
        titles.len() == 3 && titles.iter().any(|title| title.starts_with("rs3"))
    });
    let titles = open_titles(&report);
    assert!(titles.contains(&"rs1 has an agent that has fallen silent"), "{titles:?}");
    assert!(titles.contains(&"rs2 is down or cut off: its agent fell silent too"), "{titles:?}");
    assert_contains(&report["incidents"].to_string(), "the agent on rs3.example.com still reports");
    assert_eq!(finding(&report, "edge-stopped").unwrap()["server"], "rs4.example.com");
    assert_contains(&c1.ask(&["status"]).success(), "3 of 6 edges reporting, 2 silent, 1 stopped.");

    let _back = hosts[1].start();
    collector.wait_until("rs1 to be heard", |report| open_titles(report).len() == 2);
}

#[test]
#[ignore = "needs nats-server"]
fn a_broker_outage_is_one_incident_and_edges_mail_what_the_collector_has_not() {
    let (mut broker, smtp) = (Broker::single(""), Smtp::start());
    let timers = format!("{FAST}silent_after = '6s'\nalone_after = '10s'\n");
    let more = format!(
        "{timers}{}to = ['ops@example.com']\n[alerts]\ngroup_wait = '1s'",
        smtp.section("none")
    );
    let c1 = Host::new("collector", "c1", &[&broker], &more);
    let hosts = ["rs1", "rs2", "rs3", "rs4"].map(|name| Host::new("edge", name, &[&broker], &more));
    let [rs1, rs2, rs3, rs4] = &hosts;
    let (collector, edges) = (c1.start(), hosts.each_ref().map(|host| host.start()));
    expect_edges(&collector, 5);
    c1.ask(&["silence", "--server", "rs3", "--for", "1h"]).success();
    rs1.log_pause();
    smtp.wait_for("rs1");
    let told = jiff::Timestamp::now() + jiff::SignedDuration::from_secs(2);
    collector.wait_until("the edges to beat again", |report| {
        let mut edges = fleet(report)["edges"].as_array().unwrap().iter();
        edges
            .all(|it| it["last_heard"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap() > told)
    });

    broker.crash();
    rs2.log_pause();
    rs3.log_pause();
    rs4.log(&line("WARN", "We slept 15000ms instead of 3000ms"));
    smtp.wait_for("c1 cannot use the broker");
    assert_contains(&smtp.wait_for("rs2").text(), "sends this itself");
    for edge in &edges {
        edge.wait_until("it to be alone", |report| fleet(report)["alone"] == true);
    }
    assert_eq!(open_titles(&collector.report()).len(), 2);
    assert_eq!(c1.ask(&["status", "--nagios"]).code, Some(2));
    rs4.log_pause();
    smtp.wait_for("rs4");
    assert_eq!(smtp.attempts().len(), 4, "{:?}", subjects(&smtp));

    broker.start();
    edges[1].wait_until("a collector", |report| fleet(report)["alone"] == false);
    let report = collector.wait_until("what was spooled", |report| {
        let titles = open_titles(report);
        titles.len() == 4 && titles.iter().all(|title| title.starts_with("rs"))
    });
    assert_eq!(finding(&report, "edge-silent"), None);
}

#[test]
#[ignore = "needs nats-server and libfaketime"]
fn a_wrong_clock_is_measured_reported_and_allowed_for() {
    let broker = Broker::single("");
    let c1 = Host::new("collector", "c1", &[&broker], FAST);
    let [rs1, m1] = ["rs1", "m1"].map(|name| Host::new("edge", name, &[&broker], FAST));
    let library =
        format!("/usr/lib/{}-linux-gnu/faketime/libfaketimeMT.so.1", std::env::consts::ARCH);
    assert!(std::fs::exists(&library).unwrap(), "run .ci/install/fleet.sh");
    let mut command = rs1.command(&["run", "--config", CONFIG]);
    command.env("LD_PRELOAD", library).env("FAKETIME", "+1h").env("DONT_FAKE_MONOTONIC", "1");
    let (collector, _edges) = (c1.start(), [rs1.start_with(command), m1.start()]);
    let title = collector.expect_incident("clock-offset")["title"].clone();
    assert_eq!(title, "rs1 has a clock that is 60 min ahead of the other hosts'");

    let ahead = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(1);
    rs1.log(&format!("{} {}", ahead.strftime("%F %T,%3f"), &long_pause()[24..]));
    m1.log_expiry_of(&rs1);
    let report = collector.wait_until("one story", |report| {
        let mut incidents = report["incidents"].as_array().unwrap().iter();
        incidents.any(|it| {
            ["jvm-pause", "server-down"]
                .iter()
                .all(|family| it["families"].to_string().contains(family))
        })
    });
    let mut findings = report["findings"].as_array().unwrap().iter();
    let pause = findings.find(|finding| finding["family"] == "jvm-pause").unwrap();
    let time: jiff::Timestamp = pause["last"].as_str().unwrap().parse().unwrap();
    assert!((ahead.as_second() - time.as_second() - 3600).abs() <= 5, "{time}");
}
