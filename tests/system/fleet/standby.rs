//! A second collector takes over.

use std::time::Instant;

use nix::sys::signal::Signal;

use super::*;
use crate::support::assert_contains;

fn expect_duty(agent: &Agent, duty: &str) -> Value {
    agent.wait_until(duty, |report| {
        fleet(report)["duty"] == duty && fleet(report)["collector"].is_string()
    })
}

fn expect_all_told(collector: &Agent) -> Value {
    collector.wait_until("an empty outbox", |report| report["agent"]["outbox"] == 0)
}

fn about<'r>(report: &'r Value, host: &str) -> Option<&'r Value> {
    let mut incidents = report["incidents"].as_array().unwrap().iter();
    incidents
        .find(|it| it["severity"] == "critical" && it["title"].as_str().unwrap().starts_with(host))
}

/// With the default lease and heartbeat.
#[test]
#[ignore = "needs nats-server"]
fn the_standby_takes_over_with_all_that_was_known_and_pages_nobody_again() {
    let (broker, smtp) = (Broker::single(""), Smtp::start());
    let [c1, c2] =
        ["c1", "c2"].map(|name| Host::new("collector", name, &[&broker], &mailing(&smtp, "1s")));
    let hosts = ["rs1", "rs2", "rs3", "rs4"].map(|name| Host::new("edge", name, &[&broker], ""));
    let [rs1, rs2, rs3, rs4] = &hosts;
    let first = c1.start();
    expect_edges(&first, 1);
    let (second, edges) = (c2.start(), hosts.each_ref().map(|host| host.start()));
    expect_edges(&first, 6);
    assert_eq!(fleet(&expect_duty(&second, "standby"))["collector"], c1.name);
    assert_contains(&c2.ask(&["status"]).success(), "c1.example.com has the cluster");
    let silence = ["silence", "--server", "rs2", "--for", "1h"];
    assert_contains(&c2.ask(&silence).error(), "ask there: c1.example.com");

    rs1.log_pause();
    smtp.wait_for("rs1");
    let id = about(&expect_all_told(&first), "rs1").unwrap()["id"].clone();
    let written = write_steadily(&[rs2], || {
        c1.ask(&["ack", id.as_str().unwrap()]).success();
        c1.ask(&silence).success();
        expect_progress(&first);
        first.crash();
        let crashed = Instant::now();
        rs2.log_pause();
        rs3.log_pause();
        expect_duty(&second, "collector");
        expect_progress(&second);
        assert!(crashed.elapsed() < Duration::from_secs(30), "{:?}", crashed.elapsed());
    });
    smtp.wait_for("rs3");
    expect_exactly(&second, &[(rs2, &edges[1])], written);
    let report = expect_all_told(&second);
    let inherited = about(&report, "rs1").unwrap();
    assert!(
        inherited["id"] == id
            && inherited["state"] == "open"
            && inherited["acknowledged"].is_object()
    );
    assert_eq!(about(&report, "rs2").unwrap()["silenced_by"], "s1");

    // The first comes back with an older store, and must go on from the second's state.
    let first = c1.start();
    assert_eq!(fleet(&expect_duty(&first, "standby"))["collector"], c2.name);
    second.stop();
    expect_duty(&first, "collector");
    rs4.log_pause();
    smtp.wait_for("rs4");
    first.expect_count(COUNTED, written);
    let mails = smtp.mails();
    assert_eq!(mails.len(), 3, "{:?}", subjects(&smtp));
    assert!(
        mails[1..].iter().all(|mail| !mail.text().contains("rs1") && !mail.text().contains("rs2"))
    );
}

#[test]
#[ignore = "needs nats-server"]
fn a_collector_that_wakes_from_a_freeze_stands_down_and_sends_nothing() {
    let (broker, smtp) = (Broker::single(""), Smtp::start());
    let more = format!("{FAST}lease = '5s'\n{}", mailing(&smtp, "5s"));
    let [c1, c2] = ["c1", "c2"].map(|name| Host::new("collector", name, &[&broker], &more));
    let [rs1, rs2] = ["rs1", "rs2"].map(|name| Host::new("edge", name, &[&broker], FAST));
    let first = c1.start();
    expect_edges(&first, 1);
    let (second, _edges) = (c2.start(), [rs1.start(), rs2.start()]);
    expect_edges(&first, 4);

    rs1.log_pause();
    first.wait_until("the incident", |report| about(report, "rs1").is_some());
    first.signal(Signal::SIGSTOP);
    smtp.wait_for("rs1");
    assert_eq!(fleet(&second.report())["duty"], "collector");
    first.signal(Signal::SIGCONT);
    expect_duty(&first, "standby");
    rs2.log_pause();
    smtp.wait_for("rs2");
    assert_eq!(smtp.attempts().len(), 2, "{:?}", subjects(&smtp));
}
