//! Slack, Teams and PagerDuty, through a running agent.

use std::time::Duration;

use serde_json::Value;

use crate::support::agent::{RS_LOG, line, long_pause};
use crate::support::hook::Hook;
use crate::support::{Sandbox, assert_contains, wait_for};

const MENTIONS: &str = "<!channel> <at>all</at> [x](http://example.com) *b*";

fn sending(sections: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.configure(&format!("cluster = 'prod'\n[alerts]\ngroup_wait = '1s'\n{sections}"));
    sandbox.write("key", "0123456789abcdef0123456789abcdef\n");
    sandbox.append(RS_LOG, "");
    sandbox
}

fn pagerduty(hook: &Hook) -> String {
    format!("[pagerduty]\nrouting_key_file = 'key'\nurl = '{}'\n", hook.url)
}

fn abort() -> String {
    line(
        "ERROR",
        &format!(
            "***** ABORTING region server rs1.example.com,16020,1700000000000: {MENTIONS} *****"
        ),
    )
}

/// The `type` of each element whose `text` holds the mentions.
fn holders(value: &Value) -> Vec<&str> {
    let own = value["text"].as_str().filter(|text| text.contains("<!channel>"));
    let children = value
        .as_array()
        .into_iter()
        .flatten()
        .chain(value.as_object().into_iter().flat_map(|it| it.values()));
    own.map(|_| value["type"].as_str().unwrap_or("none"))
        .into_iter()
        .chain(children.flat_map(holders))
        .collect()
}

#[test]
fn chat_messages_hold_log_text_only_where_it_is_literal() {
    let (slack, teams) = (Hook::start(200), Hook::start(202));
    let sandbox =
        sending(&format!("[slack]\nurl = '{}'\n[teams]\nurl = '{}'\n", slack.url, teams.url));
    let _agent = sandbox.start();
    sandbox.append(RS_LOG, abort());
    let (slack, teams) = (slack.wait_for("rs1").body, teams.wait_for("rs1").body);
    assert_eq!(slack["blocks"][0]["text"]["text"], "CRITICAL in prod");
    assert!(
        !holders(&slack).is_empty() && holders(&slack).iter().all(|it| *it == "text"),
        "{slack}"
    );
    assert_eq!(teams["attachments"][0]["content"]["type"], "AdaptiveCard");
    assert!(
        !holders(&teams).is_empty() && holders(&teams).iter().all(|it| *it == "TextRun"),
        "{teams}"
    );
}

#[test]
fn pagerduty_gets_trigger_acknowledge_and_resolve_under_one_key() {
    let hook = Hook::start(202);
    let sandbox = sending(&pagerduty(&hook));
    let agent = sandbox.start();
    sandbox.append(RS_LOG, long_pause());
    let trigger = hook.wait_for("trigger").body;
    assert_eq!(trigger["routing_key"], "0123456789abcdef0123456789abcdef");
    assert_eq!(trigger["payload"]["severity"], "critical");
    assert_eq!(trigger["payload"]["source"], "rs1.example.com");
    let id = agent.report()["incidents"][0]["id"].as_str().unwrap().to_owned();
    sandbox.ask(&["ack", &id, "--comment", "on it"]).success();
    hook.wait_for("acknowledge");
    sandbox.append(RS_LOG, abort());
    wait_for("a new page", || hook.calls().get(3).cloned());
    let calls = hook.calls();
    let actions =
        Vec::from_iter(calls.iter().map(|call| call.body["event_action"].as_str().unwrap()));
    assert_eq!(actions, ["trigger", "acknowledge", "resolve", "trigger"]);
    assert!(calls.iter().all(|call| call.body["dedup_key"] == trigger["dedup_key"]));
}

#[test]
fn a_rate_limit_is_waited_out() {
    let hook = Hook::start(429);
    let sandbox = sending(&format!("[slack]\nurl = '{}'\n", hook.url));
    let _agent = sandbox.start();
    sandbox.append(RS_LOG, long_pause());
    let refused = wait_for("an attempt", || hook.calls().first().cloned());
    hook.answer(200);
    assert!(hook.wait_for("rs1").time - refused.time >= Duration::from_millis(6500));
}

#[test]
fn one_command_tests_every_channel() {
    let (slack, teams, pager) = (Hook::start(200), Hook::start(404), Hook::start(202));
    let sandbox = sending(&format!(
        "[slack]\nurl = '{}'\n[teams]\nurl = '{}'\n{}",
        slack.url,
        teams.url,
        pagerduty(&pager)
    ));
    assert_contains(&sandbox.ask(&["test-alerts"]).error(), "1 of 3 test messages were not taken");
    slack.wait_for("This is a test");
    pager.wait_for("resolve");
    assert_eq!(sandbox.ask(&["test-alerts", "slack"]).success(), "slack: taken.\n");
}

#[test]
fn a_service_on_the_internet_is_reached_through_the_proxy() {
    let (asked, targets) = std::sync::mpsc::channel();
    let proxy = crate::support::hbase::serve(move |target, _| _ = asked.send(target.to_owned()));
    let sandbox = sending(
        "[slack]\nurl = 'https://127.0.0.1:1/a'\n[webhook]\nurl = 'https://127.0.0.1:2/b'\n",
    );
    let mut command = sandbox.command(&["test-alerts", "--config", crate::support::agent::CONFIG]);
    command.env("HTTPS_PROXY", format!("http://127.0.0.1:{proxy}"));
    command.env_remove("NO_PROXY").env_remove("no_proxy").output().unwrap();
    assert_eq!(Vec::from_iter(targets.try_iter()), ["127.0.0.1:1"]);
}
