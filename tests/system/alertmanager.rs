//! Alerts through a real Alertmanager.

use nix::sys::signal::Signal;

use crate::receivers::{Server, free_port};
use crate::support::agent::{RS_LOG, long_pause};
use crate::support::hook::Hook;
use crate::support::{Sandbox, assert_contains, wait_for};

#[test]
#[ignore = "needs Alertmanager"]
fn incidents_fire_and_resolve_in_alertmanager_after_it_was_down() {
    let (sandbox, port, pager) = (Sandbox::new(), free_port(), Hook::start(200));
    let (dead_member, monitor) = (Hook::start(503), Hook::start(500));
    sandbox.configure(&format!(
        "cluster = 'prod'\n[alerts]\ngroup_wait = '1s'\nheartbeat_url = '{}'\n\
         heartbeat_interval = '1s'\n[alertmanager]\nurls = ['{}', 'http://127.0.0.1:{port}/']",
        monitor.url, dead_member.url
    ));
    sandbox.append(RS_LOG, long_pause());
    let agent = sandbox.start();
    agent.expect_incident("alertmanager-failing");

    let alertmanager = Server::alertmanager(&sandbox, port, &pager.url);
    wait_for("a ready Alertmanager", || alertmanager.get("/api/v2/alerts").as_array().cloned());
    agent.signal(Signal::SIGHUP);
    let alert = pager.wait_for("jvm-pause").body["alerts"][0].clone();
    assert_eq!(alert["status"], "firing");
    for (label, value) in
        [("cluster", "prod"), ("severity", "critical"), ("host", "rs1.example.com")]
    {
        assert_eq!(alert["labels"][label], value);
    }
    assert_contains(alert["annotations"]["summary"].as_str().unwrap(), "rs1");

    // The agent's own trouble is an incident that ends on demand.
    pager.wait_for("heartbeat");
    monitor.answer(200);
    assert_contains(&pager.wait_for("\"resolved\"").body.to_string(), "heartbeat");
    let firing = alertmanager.get("/api/v2/alerts");
    assert_eq!(firing.as_array().unwrap().len(), 1, "{firing}");
    assert_eq!(firing[0]["labels"], alert["labels"]);
}
