//! A reply of many small parts takes little memory, and one past a limit is refused.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use crate::support::agent::Agent;
use crate::support::hbase::{master, own_name, send, send_beans, serve, server_page};
use crate::support::{Sandbox, assert_contains};

/// For replies of 1 to 4 MB.
const MOST_MEMORY: usize = 32 << 20;
const PARTS: usize = 80_000;

/// Holds `part` many times, with its number for `#`.
fn reply(head: &str, part: &str, tail: &str) -> String {
    let parts = (0..PARTS).map(|number| part.replace('#', &number.to_string()));
    format!("{head}{}{tail}", parts.collect::<String>())
}

fn peak_bytes(agent: &Agent) -> usize {
    let status = std::fs::read_to_string(format!("/proc/{}/status", agent.pid())).unwrap();
    let line = status.lines().find(|line| line.starts_with("VmHWM")).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<usize>().unwrap() << 10
}

/// An agent whose `key` names a server that gives `reply` says `why`.
fn assert_bounded(key: &str, reply: String, why: &str) {
    let is_large = Arc::new(AtomicBool::new(false));
    let switch = is_large.clone();
    let port = serve(move |path, stream| {
        let is_first_page = path.ends_with("sub=Server") || path == "/status/cluster";
        send(stream, if is_first_page && switch.load(SeqCst) { &reply } else { r#"{"beans":[]}"# })
    });
    let address = match key {
        "masters" => format!("masters = ['127.0.0.1:{port}']"),
        "rest" => format!("rest = '127.0.0.1:{port}'"),
        _ => format!("masters = ['{}']", master(true, &[port])),
    };
    let sandbox = Sandbox::new();
    sandbox.configure(&format!(
        "[hbase]\n{address}\npoll_interval = '2s'\ntimeout = '60s'\nunreachable_after = '1s'"
    ));
    let agent = sandbox.start();
    agent.report();
    let before = peak_bytes(&agent);
    is_large.store(true, SeqCst);
    agent.wait_until(why, |report| report.to_string().contains(why));
    let taken = peak_bytes(&agent) - before;
    assert!(taken < MOST_MEMORY, "{why}: {} MiB", taken >> 20);
}

#[test]
fn from_a_master() {
    let backup = r#"{"name":"name=Master,sub=Server"}]}"#;
    let beans = reply(r#"{"beans":["#, r#"{"name":"a","b":1},"#, backup);
    assert_bounded("masters", beans, "backup master");
    let head = r#"{"beans":[{"name":"name=Master,sub=Server","tag.isActiveMaster":"true","#;
    let live = reply(&format!(r#"{head}"tag.liveRegionServers":""#), "a,1,#;", r#""}]}"#);
    assert_bounded("masters", live, "more than the limits");
}

#[test]
fn from_a_region_server() {
    let head = r#"{"beans":[{"name":"name=RegionServer,sub=Server","tag.serverName":"a,1,2"},
        {"name":"name=RegionServer,sub=Regions","#;
    let regions = reply(head, r#""Namespace_a_region_#_metric_b":1,"#, r#""c":1}]}"#);
    assert_bounded("server", regions, "regions on one server");
}

#[test]
fn from_a_gateway() {
    let json = reply(
        r#"{"LiveNodes":[{"name":"a:1","startCode":2,"Region":["#,
        r#"{"name":"YSwsMQ=="},"#,
        "{}]}]}",
    );
    let nested = format!(r#"{{"LiveNodes":{}{}}}"#, "[".repeat(1000), "]".repeat(1000));
    for (reply, why) in [
        (json, "regions on one server"),
        (reply(r#"{"a":["#, r#"{"a":0},"#, "0]}"), "no `LiveNodes`"),
        (nested, "nested too deeply"),
        (reply("<ClusterStatus>", "<a/><a/><a/><a/><a/><a/>", ""), "ends before"),
        (reply("<ClusterStatus>", "<a>", ""), "nested too deeply"),
        (reply("1 live servers\na:1 2\n", "a,,#\n", ""), "regions on one server"),
    ] {
        assert_bounded("rest", reply, why);
    }
}

#[test]
fn a_thread_dump_past_the_limit_is_refused_and_the_stall_is_still_reported() {
    let (dump, queued) = (reply("", "Thread # (a):\n  Stack:\n", ""), AtomicU64::new(1));
    let port = serve(move |path, stream| match path {
        "/stacks" => send(stream, &dump),
        _ => send_beans(
            stream,
            path,
            &server_page(&own_name(stream), 3, queued.fetch_add(1, SeqCst)),
        ),
    });
    let sandbox = Sandbox::new();
    let url = master(true, &[port]);
    sandbox.configure(&format!(
        "[hbase]\nmasters = ['{url}']\npoll_interval = '200ms'\nstall_after = '1s'"
    ));
    assert_contains(
        &sandbox.start().expect_incident("handlers-stalled").to_string(),
        "over 150000 lines",
    );
}

#[test]
fn an_answer_that_no_agent_would_give_is_refused() {
    let answer = reply(r#"{"answer":"report","with":{"incidents":["#, "{},", "{}]}}");
    let url = format!("http://127.0.0.1:{}", serve(move |_, stream| send(stream, &answer)));
    let sandbox = Sandbox::new();
    sandbox.write("token", "secret");
    let error = sandbox.run(&["status", "--url", &url, "--token-file", "token"]).error();
    assert_contains(&error, "not that of a regionwatch agent");
}
