//! The HTTP listener and `--url`, on loopback without TLS. `tests/system/agent/` has TLS.

use std::io::Write;
use std::net::{TcpListener, TcpStream};

use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::agent::{READ_TOKEN, RS_LOG, WRITE_TOKEN, long_pause};
use crate::support::{Sandbox, assert_contains, wait_for};

/// The status and the whole response. With a body, it is a POST.
fn fetch(address: &str, path: &str, token: Option<&str>, body: &str) -> (u16, String) {
    let method = if body.is_empty() { "GET" } else { "POST" };
    let token = token.map(|token| format!("Authorization: Bearer {token}\r\n")).unwrap_or_default();
    let head = format!("{method} {path} HTTP/1.1\r\nHost: test\r\n{token}");
    let mut stream = TcpStream::connect(address).unwrap();
    write!(stream, "{head}Content-Length: {}\r\n\r\n{body}", body.len()).unwrap();
    let response = std::io::read_to_string(stream).unwrap();
    (response[9..12].parse().unwrap(), response)
}

#[test]
fn metrics_and_health_are_open_and_hold_no_log_text() {
    let sandbox = Sandbox::new();
    sandbox.configure("[http]\nlisten = '127.0.0.1:0'");
    sandbox.append(RS_LOG, long_pause());
    let agent = sandbox.start();
    agent.wait_until("an incident", |report| report["incidents"][0].is_object());
    let address = agent.address();

    assert_eq!(fetch(&address, "/healthz", None, "").0, 200);
    let (status, metrics) = fetch(&address, "/metrics", None, "");
    assert_eq!((status, metrics.contains("slept 48211")), (200, false));
    assert_contains(&metrics, "regionwatch_open_incidents{severity=\"critical\"} 1");
    assert_contains(&metrics, "regionwatch_last_poll_time_seconds 1");
    for token in [None, Some("")] {
        assert_eq!(fetch(&address, "/report", token, "").0, 403);
    }

    std::fs::remove_file(sandbox.path(RS_LOG)).unwrap();
    let unhealthy = || Some(fetch(&address, "/healthz", None, "")).filter(|it| it.0 == 503);
    assert_contains(&wait_for("the agent to miss its logs", unhealthy).1, "no logs");
}

#[test]
fn log_text_needs_a_token_and_a_change_needs_the_second() {
    let sandbox = Sandbox::new();
    sandbox.configure(&sandbox.http_section());
    sandbox.append(RS_LOG, long_pause());
    let agent = sandbox.start();
    let report = agent.wait_until("an incident", |report| report["incidents"][0].is_object());
    let address = agent.address();

    let logs = json!({"ask": "logs", "limit": 5}).to_string();
    for (path, body) in [("/report", ""), ("/ask", &logs)] {
        for wrong in [None, Some(""), Some(&READ_TOKEN[1..]), Some("read-0123456789abcdef!")] {
            let (status, response) = fetch(&address, path, wrong, body);
            assert_eq!((status, response.contains("48211")), (401, false));
        }
        for right in [READ_TOKEN, WRITE_TOKEN] {
            assert_contains(&fetch(&address, path, Some(right), body).1, "We slept 48211ms");
        }
    }
    assert_eq!(fetch(&address, "/ask", Some(READ_TOKEN), "{").0, 400);

    let ack = json!({"ask": "acknowledge", "incident": report["incidents"][0]["id"], "by": "ops"});
    assert_eq!(fetch(&address, "/ask", Some(READ_TOKEN), &ack.to_string()).0, 403);
    assert!(agent.report()["incidents"][0]["acknowledged"].is_null());
    assert_eq!(fetch(&address, "/ask", Some(WRITE_TOKEN), &ack.to_string()).0, 200);
    agent.crash();
    assert_eq!(sandbox.start().report()["incidents"][0]["acknowledged"]["by"], "ops");
}

#[test]
fn status_reads_another_agent_past_stuck_clients_and_explains_a_refusal() {
    let sandbox = Sandbox::new();
    sandbox.configure(&format!("cluster = 'far'\n{}", sandbox.http_section()));
    let agent = sandbox.start();
    let _stuck: Vec<_> = (0..100).map(|_| TcpStream::connect(agent.address()).unwrap()).collect();
    let url = format!("http://{}/", agent.address());
    let status = |token| sandbox.run(&["status", "--json", "--url", &url, "--token-file", token]);

    sandbox.write("saved-on-windows", format!("\u{feff}{READ_TOKEN} \r\n"));
    assert_eq!(status("saved-on-windows").json()["cluster"], "far");
    sandbox.write("wrong", "0123456789abcdef");
    assert_contains(&status("wrong").error(), "the token is wrong");
    assert_contains(&status("absent").error(), "cannot read absent");
    assert_contains(&sandbox.run(&["status", "--url", &url]).error(), "needs --token-file");
}

#[test]
fn a_token_is_never_sent_in_the_clear_to_another_host() {
    // Without a token there is nothing to send, whatever the check does.
    let outcome = Sandbox::new().run(&["status", "--url", "http://rs1.invalid:9460"]);
    assert_contains(&outcome.error(), "must start with https://");
}

#[test]
fn a_reload_changes_the_tokens_and_the_port() {
    let sandbox = Sandbox::new();
    let section = sandbox.http_section();
    sandbox.configure(&section);
    let agent = sandbox.start();
    let address = agent.address();
    sandbox.write("read.token", "renewed-0123456789abcdef");
    agent.signal(Signal::SIGHUP);
    let works =
        |address: &str| fetch(address, "/report", Some("renewed-0123456789abcdef"), "").0 == 200;
    wait_for("the new token", || works(&address).then_some(()));
    assert_eq!(fetch(&address, "/report", Some(READ_TOKEN), "").0, 401);

    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let moved = taken.local_addr().unwrap().to_string();
    sandbox.configure(&section.replace("127.0.0.1:0", &moved));
    agent.signal(Signal::SIGHUP);
    agent.expect_incident("http-failing");
    drop(taken);
    agent.signal(Signal::SIGHUP);
    wait_for("the new port", || (agent.address() == moved).then_some(()));
    assert!(works(&moved));
}

#[test]
fn a_taken_port_or_a_weak_token_stops_the_start() {
    let sandbox = Sandbox::new();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    sandbox.configure(&format!("[http]\nlisten = '{}'", taken.local_addr().unwrap()));
    assert_contains(&sandbox.ask(&["run"]).error(), "cannot listen on 127.0.0.1");

    sandbox.configure(&sandbox.http_section());
    for (token, words) in
        [("secret", "16 or more"), ("\n", "is empty"), (WRITE_TOKEN, "must differ")]
    {
        sandbox.write("read.token", token);
        assert_contains(&sandbox.ask(&["check-config"]).error(), words);
    }
}
