//! Edges and collectors as real processes, around real brokers.

mod broker;
mod crashes;
mod diagnosis;
mod messages;
mod secure;
mod standby;

use std::ops::Deref;
use std::time::Duration;

use regionwatch_engine::protocol::{LogPage, LogQuery, Request, Response};
use regionwatch_service::client::{Client, RemoteOptions};
use regionwatch_service::config::Config;
use serde_json::Value;

use crate::support::agent::{Agent, CONFIG, count_of, expiries, line, long_pause};
use crate::support::smtp::Smtp;
use crate::support::{Sandbox, wait_for};
use broker::Broker;

/// The family of what `write_steadily` writes. Those findings make no critical incident.
const COUNTED: &str = "scanner-lease";
const FAST: &str = "heartbeat = '500ms'\n";

/// One machine of the cluster `prod`, with its own folder, logs and agent.
struct Host {
    name: String,
    sandbox: Sandbox,
}

impl Host {
    /// `more` is further keys of `[fleet]`, and then further sections.
    fn new(role: &str, name: &str, brokers: &[&Broker], more: &str) -> Host {
        Host::in_cluster("prod", role, name, brokers, more)
    }

    fn in_cluster(cluster: &str, role: &str, name: &str, brokers: &[&Broker], more: &str) -> Host {
        let host = Host { name: format!("{name}.example.com"), sandbox: Sandbox::new() };
        let servers: Vec<String> = brokers.iter().map(|broker| broker.url()).collect();
        let (node, paths) = (&host.name, if role == "edge" { "['logs']" } else { "[]" });
        host.configure(&format!(
            "cluster = '{cluster}'\n[logs]\npaths = {paths}\n\
             [fleet]\nrole = '{role}'\nnode = '{node}'\nservers = {servers:?}\n{more}"
        ));
        host.log("");
        host
    }

    fn log_of(&self, daemon: &str) -> String {
        format!("logs/hbase-hbase-{daemon}-{}.log", self.name)
    }

    /// Adds to its region server's log.
    fn log(&self, text: &str) {
        self.append(&self.log_of("regionserver"), text);
    }

    fn server(&self) -> String {
        format!("{},16020,1700000000000", self.name)
    }

    fn log_start(&self) {
        self.log(&line("INFO", &format!("Serving as {}, RpcServer on x", self.server())));
    }

    fn log_pause(&self) {
        self.log(&long_pause());
    }

    fn log_expiry_of(&self, other: &Host) {
        let text = "RegionServer ephemeral node deleted, processing expiration";
        self.append(&self.log_of("master"), line("INFO", &format!("{text} [{}]", other.server())));
    }
}

impl Deref for Host {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let said = std::fs::read_to_string(self.path("agent.stderr")).unwrap_or_default();
            eprintln!("---- {}\n{said}", self.name);
        }
    }
}

/// Writes records to the hosts' logs all the while that `meanwhile` runs. Returns how many.
fn write_steadily(hosts: &[&Host], meanwhile: impl FnOnce()) -> u64 {
    let (running, has_ended) = std::sync::mpsc::channel::<()>();
    std::thread::scope(|scope| {
        let writer = scope.spawn(move || {
            let mut count = 0;
            while has_ended
                .recv_timeout(Duration::from_millis(20))
                .is_err_and(|error| error == std::sync::mpsc::RecvTimeoutError::Timeout)
            {
                hosts.iter().for_each(|host| host.log(&expiries(3)));
                count += 3 * hosts.len() as u64;
            }
            count
        });
        let running = running;
        meanwhile();
        drop(running);
        writer.join().unwrap()
    })
}

/// Sections by which critical incidents are mailed.
fn mailing(smtp: &Smtp, group_wait: &str) -> String {
    format!(
        "{}[alerts]\ngroup_wait = '{group_wait}'\n\
         [[alerts.route]]\nseverity = 'critical'\nto = ['ops@example.com']\n",
        smtp.section("none")
    )
}

/// What the dashboard gets from the agent on `host`.
fn read_logs(host: &Host, request: Request) -> Result<LogPage, String> {
    let config = Config::load(Some(&host.path(CONFIG))).unwrap();
    match Client::connect(&config, &RemoteOptions::default()).unwrap().ask(request).unwrap() {
        Response::Logs(page) => Ok(page),
        other => Err(format!("{other:?}")),
    }
}

fn subjects(smtp: &Smtp) -> Vec<String> {
    smtp.mails().iter().map(|mail| mail.subject()).collect()
}

fn fleet(report: &Value) -> &Value {
    &report["agent"]["fleet"]
}

fn open_titles(report: &Value) -> Vec<&str> {
    let open = report["incidents"].as_array().unwrap().iter().filter(|it| it["state"] == "open");
    open.map(|incident| incident["title"].as_str().unwrap()).collect()
}

fn finding<'r>(report: &'r Value, signature: &str) -> Option<&'r Value> {
    report["findings"].as_array().unwrap().iter().find(|it| it["signature"] == signature)
}

/// Waits until the agent is the active collector, and has heard from so many hosts, its own included.
#[track_caller]
fn expect_edges(collector: &Agent, count: usize) -> Value {
    collector.wait_until(&format!("{count} edges"), |report| {
        let edges = fleet(report)["edges"].as_array().into_iter().flatten();
        let heard = edges.filter(|it| it["state"] == "reporting" && it["clock_offset_ms"].is_i64());
        heard.count() == count
    })
}

/// Waits until the collector has taken in a record that is written now.
#[track_caller]
fn expect_progress(collector: &Agent) {
    let count = || count_of(&collector.report(), COUNTED);
    let before = count();
    wait_for("more records", || (count() > before).then_some(()));
}

/// Waits until the edges have nothing left to send, and wants exactly `count` records then.
#[track_caller]
fn expect_exactly(collector: &Agent, edges: &[(&Host, &Agent)], count: u64) {
    // A message that counted twice would come before this last record.
    for (host, edge) in edges {
        host.log(&line("WARN", "We slept 4100ms instead of 3000ms"));
        edge.wait_until("an empty spool", |report| fleet(report)["spooled"] == 0);
    }
    collector.wait_until("each edge's last record", |report| {
        let findings = report["findings"].as_array().unwrap().iter();
        let evidence = findings.flat_map(|finding| finding["evidence"].as_array().unwrap());
        let last: Vec<_> =
            evidence.filter(|it| it["text"].to_string().contains("4100ms")).collect();
        edges.iter().all(|(host, _)| last.iter().any(|it| it["node"] == host.name))
    });
    let report = collector.report();
    assert_eq!(count_of(&report, COUNTED), count, "{:#}", fleet(&report));
}
