//! From a log line to a mail, through a running agent.

use std::time::Duration;

use nix::sys::signal::Signal;
use regionwatch_service::agent::{self, Options};
use regionwatch_service::config::Config;
use serde_json::Value;

use crate::support::agent::{Agent, CONFIG, RS_LOG, line, long_pause, open_incident};
use crate::support::hook::Hook;
use crate::support::smtp::{Mail, Reply, Smtp};
use crate::support::{Sandbox, assert_contains, wait_for};

const QUICK: &str = "cluster = 'prod'\n[alerts]\ngroup_wait = '1s'\nupdate_interval = '1s'\n";
const OPS: &str = "to = ['ops@example.com']\n";

fn mailing(smtp: &Smtp, more: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.configure(&format!("{QUICK}{}{OPS}{more}", smtp.section("none")));
    sandbox.append(RS_LOG, "");
    sandbox
}

fn log_of(host: &str) -> String {
    RS_LOG.replace("rs1", host)
}

fn abort() -> String {
    let expiry = "Unable to reconnect to ZooKeeper service, session 0x18f2a has expired";
    let reason = "***** ABORTING region server rs1.example.com,16020,1700000000000: \
                  regionserver:16020-0x18f2a received expired from ZooKeeper, aborting *****";
    line("WARN", expiry) + &line("ERROR", reason)
}

/// Whole half-hours before its file is written would be a log in another zone.
fn dated(record: String, minutes_ago: u64) -> String {
    let time = jiff::Timestamp::now() - Duration::from_secs(minutes_ago * 60);
    format!("{}{}", time.strftime("%F %T"), &record[19..])
}

fn wait_until_sent(agent: &Agent) {
    agent.wait_until("an empty outbox", |report| report["agent"]["outbox"] == 0);
}

/// All the mail so far. A later incident is mailed first, which proves that no more was coming.
fn all_mail(sandbox: &Sandbox, smtp: &Smtp) -> Vec<Mail> {
    sandbox.append(&log_of("last"), long_pause());
    let last = smtp.wait_for("last");
    assert!(!last.subject().contains("incidents"), "{}", last.text());
    smtp.mails().into_iter().filter(|mail| mail.raw != last.raw).collect()
}

#[test]
fn a_pause_an_expiry_and_an_abort_reach_status_and_are_one_mail_that_names_the_host() {
    let smtp = Smtp::start();
    let sandbox = mailing(&smtp, "");
    let agent = sandbox.start();
    sandbox.append(RS_LOG, long_pause() + &abort());
    let families = serde_json::json!(["jvm-pause", "zookeeper", "server-down"]);
    let report = agent.wait_until("the incident", |it| it["incidents"][0]["families"] == families);
    assert_eq!(report["incidents"].as_array().unwrap().len(), 1);

    let mail = smtp.wait_for("rs1");
    let start = "[prod] CRITICAL: 1 region server down; rs1 ";
    assert!(mail.subject().starts_with(start), "{}", mail.subject());
    assert!(mail.text().lines().count() <= 40, "{}", mail.text());
    assert_contains(&mail.raw, "filename=\"post-mortem-");
    assert_contains(&mail.subject(), "jvm-pause");
    let ack = format!("regionwatch ack {}", report["incidents"][0]["id"].as_str().unwrap());
    for wanted in ["NEXT STEP", "We slept 48211ms", ".log:1", &ack] {
        assert_contains(&mail.text(), wanted);
    }
    assert_eq!(all_mail(&sandbox, &smtp).len(), 1);
}

#[test]
fn an_alert_raised_while_smtp_is_down_survives_kill_9_and_arrives_once() {
    let smtp = Smtp::scripted(|_| Some(Reply::HangUp));
    let sandbox = mailing(&smtp, "");
    let agent = sandbox.start();
    sandbox.append(RS_LOG, long_pause() + &abort());
    let trouble = agent.expect_incident("email-failing");
    assert_eq!(trouble["root_cause"], "agent");
    assert_contains(trouble["explanation"].as_str().unwrap(), "the server hung up");
    agent.crash();

    // Nothing but the store can tell of it now.
    std::fs::write(sandbox.path(RS_LOG), "").unwrap();
    smtp.recover();
    let agent = sandbox.start();
    smtp.wait_for("rs1");
    wait_until_sent(&agent);
    agent.crash();
    let _agent = sandbox.start();
    let mails = all_mail(&sandbox, &smtp);
    assert_eq!(mails.len(), 1, "{:?}", mails.iter().map(Mail::subject).collect::<Vec<_>>());
}

#[test]
fn a_crash_within_group_wait_loses_nothing() {
    let smtp = Smtp::start();
    let sandbox = Sandbox::new();
    sandbox.configure(&(smtp.section("none") + OPS + "[alerts]\ngroup_wait = '1h'"));
    let agent = sandbox.start();
    sandbox.append(RS_LOG, long_pause());
    agent.expect_count("jvm-pause", 1);
    agent.crash();
    sandbox.configure(&(QUICK.to_owned() + &smtp.section("none") + OPS));
    let _agent = sandbox.start();
    smtp.wait_for("rs1");
    assert_eq!(all_mail(&sandbox, &smtp).len(), 1);
}

#[test]
fn a_mail_whose_answer_times_out_is_sent_again_with_the_same_message_id() {
    let smtp = Smtp::scripted(|line| (line == ".").then_some(Reply::Stall));
    let sandbox = mailing(&smtp, "timeout = '2s'");
    let _agent = sandbox.start();
    sandbox.append(RS_LOG, long_pause());
    let first = wait_for("an attempt", || smtp.attempts().pop());
    smtp.recover();
    assert_eq!(
        smtp.wait_for("rs1").header("Message-ID").unwrap(),
        first.header("Message-ID").unwrap()
    );
}

#[test]
fn each_recipient_gets_it_once_whatever_the_server_says_of_the_others() {
    let smtp = Smtp::scripted(|line| match line {
        "RCPT TO:<gone@example.com>" => Some(Reply::Say("550 5.1.1 no such user")),
        "RCPT TO:<grey@example.com>" => Some(Reply::Say("450 4.2.0 try later")),
        "RCPT TO:<far@example.net>" => Some(Reply::Say("550 relay not permitted")),
        _ => None,
    });
    let to = "to = ['gone@example.com', 'grey@example.com', 'far@example.net']";
    let sandbox = mailing(&smtp, &format!("[[alerts.route]]\n{to}"));
    let agent = sandbox.start();
    sandbox.append(RS_LOG, long_pause());
    assert_eq!(smtp.wait_for("rs1").to, ["ops@example.com"]);
    assert_contains(&agent.expect_incident("email-failing").to_string(), "gone@example.com");
    smtp.recover();
    wait_until_sent(&agent);
    let later: Vec<String> = smtp.mails().into_iter().skip(1).flat_map(|mail| mail.to).collect();
    assert_eq!(later, ["grey@example.com", "far@example.net"]);
}

#[test]
fn a_mail_that_nobody_takes_is_kept_and_the_agent_does_not_pass_for_healthy() {
    let refusals = [
        ("RCPT", "550 relay not permitted"),
        ("RCPT", "553 sorry, that domain is not in my list of allowed rcpthosts"),
        ("RCPT", "550 5.1.1 no such user"),
        ("MAIL", "550 sender rejected"),
        ("DATA", "554 no valid recipients"),
        (".", "550 5.7.1 rejected by policy"),
    ];
    let try_one = |(command, refusal): (&'static str, &'static str)| {
        let smtp =
            Smtp::scripted(move |line| line.starts_with(command).then_some(Reply::Say(refusal)));
        let (sandbox, monitor) = (Sandbox::new(), Hook::start(200));
        let heartbeat = format!("heartbeat_url = '{}'\nheartbeat_interval = '1s'", monitor.url);
        sandbox.configure(&format!("{QUICK}{heartbeat}\n{}{OPS}", smtp.section("none")));
        sandbox.append(RS_LOG, "");
        let agent = sandbox.start();
        sandbox.append(RS_LOG, long_pause());
        let problem = "alerts are not getting through by email";
        agent.wait_until(refusal, |report| report["agent"]["problems"][0] == problem);
        let commands = smtp.commands().len();
        agent.expect_incident("email-failing");
        let pings = monitor.calls().len();
        wait_for("another attempt", || smtp.commands().get(commands).cloned());
        assert_eq!(monitor.calls().len(), pings);

        smtp.recover();
        agent.signal(Signal::SIGHUP);
        smtp.wait_for("rs1");
        wait_for("the pings to resume", || monitor.calls().get(pings).cloned());
        assert_eq!(agent.report()["agent"]["problems"], serde_json::json!([]));
    };
    std::thread::scope(|scope| {
        refusals.into_iter().for_each(|it| _ = scope.spawn(move || try_one(it)))
    });
}

#[test]
fn a_message_that_the_webhook_refuses_is_kept_and_holds_up_no_other() {
    let (sandbox, hook) = (Sandbox::new(), Hook::start(400));
    sandbox.configure(&format!("{QUICK}[webhook]\nurl = '{}'", hook.url));
    sandbox.append(RS_LOG, "");
    let agent = sandbox.start();
    sandbox.append(RS_LOG, long_pause());
    agent.wait_until("the problem", |report| report["agent"]["problems"][0].is_string());
    sandbox.append(&log_of("rs2"), long_pause());
    wait_for("rs2", || hook.calls().into_iter().find(|it| it.body.to_string().contains("rs2")));
    hook.answer(200);
    agent.signal(Signal::SIGHUP);
    wait_until_sent(&agent);
    assert!(
        hook.calls()
            .iter()
            .any(|it| it.answer == 200 && it.body["id"] == hook.calls()[0].body["id"])
    );
}

#[test]
fn an_acknowledgement_names_what_is_still_down_and_does_not_cover_the_next_death() {
    let smtp = Smtp::start();
    let sandbox = mailing(&smtp, "");
    let agent = sandbox.start();
    sandbox.append(RS_LOG, abort());
    smtp.wait_for("rs1");
    let id = agent.report()["incidents"][0]["id"].as_str().unwrap().to_owned();
    assert_contains(&sandbox.ask(&["ack", &id]).success(), "Still down: rs1.");
    assert_contains(&smtp.wait_for("RESOLVED").text(), "Still down: rs1.");
    sandbox.append(&log_of("rs2"), abort().replace("rs1", "rs2"));
    let page = wait_for("the page", || smtp.mails().get(2).cloned());
    assert!(page.subject().contains("CRITICAL") && page.text().contains("rs2"), "{}", page.text());
    assert_eq!(sandbox.ask(&["status", "--nagios"]).code, Some(2));
}

#[test]
fn history_is_shown_but_only_its_last_ten_minutes_are_mailed() {
    let smtp = Smtp::start();
    let sandbox = mailing(&smtp, "");
    sandbox.append(
        RS_LOG,
        dated(long_pause(), 12) + &dated(abort().lines().last().unwrap().into(), 12) + "\n",
    );
    sandbox.append(&log_of("rs2"), dated(long_pause(), 5));
    let out = sandbox.write(
        &log_of("rs3").replace(".log", ".out"),
        "java.lang.OutOfMemoryError: Java heap space\n",
    );
    let yesterday = std::time::SystemTime::now() - Duration::from_secs(86_400);
    std::fs::File::open(out).unwrap().set_modified(yesterday).unwrap();

    let agent = sandbox.start();
    assert!(!smtp.wait_for("rs2").subject().contains("incidents"));
    let report = agent.report();
    assert_eq!(report["incidents"].as_array().unwrap().len(), 3);
    agent.stop();
    let _agent = sandbox.start();
    assert_eq!(all_mail(&sandbox, &smtp).len(), 1);
}

#[test]
fn an_imbalance_in_old_logs_is_history_until_the_master_writes_again() {
    const MASTER_LOG: &str = "logs/hbase-hbase-master-m1.example.com.log";
    let server = |host| format!("{host}.example.com,16020,1700000000000");
    let opened = |region: u32| {
        let place = format!("regionState=OPEN, openSeqNum=2, regionLocation={}", server("rs1"));
        line("INFO", &format!("pid={region} updating hbase:meta row={region:032x}, {place}"))
    };
    let joined = |host| line("INFO", &format!("Registering regionserver={}", server(host)));
    let smtp = Smtp::start();
    let sandbox = mailing(&smtp, "");
    for record in ["rs1", "rs2", "rs3"].map(joined).into_iter().chain((0..60).map(opened)) {
        sandbox.append(MASTER_LOG, dated(record, 190));
    }
    let agent = sandbox.start();
    agent.expect_incident("server-over-share");
    assert_eq!(all_mail(&sandbox, &smtp).len(), 0);
    sandbox.append(MASTER_LOG, opened(60));
    smtp.wait_for("(imbalance)");
}

#[test]
fn logs_that_a_reload_adds_are_history_too() {
    let smtp = Smtp::start();
    let sandbox = mailing(&smtp, "");
    let agent = sandbox.start();
    sandbox.append(&format!("more/{RS_LOG}"), dated(long_pause(), 70));
    sandbox.configure(&format!(
        "{QUICK}{}{OPS}[logs]\npaths = ['logs', 'more']",
        smtp.section("none")
    ));
    agent.signal(Signal::SIGHUP);
    agent.expect_count("jvm-pause", 1);
    assert_eq!(all_mail(&sandbox, &smtp).len(), 0);
}

#[test]
fn what_was_missed_in_downtime_is_one_digest_however_old() {
    let smtp = Smtp::start();
    let sandbox = mailing(&smtp, "");
    sandbox.start().stop();
    for (host, minutes_ago) in [("rs1", 310), ("rs2", 100), ("rs3", 0)] {
        sandbox.append(&log_of(host), dated(long_pause(), minutes_ago));
    }
    let _agent = sandbox.start();
    let digest = smtp.wait_for("digest of 3 incidents");
    for wanted in ["regionwatch was down from", "rs1", "rs2", "rs3"] {
        assert_contains(&digest.text(), wanted);
    }
    assert_eq!(all_mail(&sandbox, &smtp).len(), 1);
}

#[test]
fn an_update_and_a_reminder_reply_to_the_first_mail() {
    let smtp = Smtp::start();
    let sandbox = Sandbox::new();
    sandbox.configure(&format!("{QUICK}repeat_interval = '3s'\n{}{OPS}", smtp.section("none")));
    let _agent = sandbox.start();
    sandbox.append(RS_LOG, long_pause());
    let first = smtp.wait_for("CRITICAL: rs1").header("Message-ID");
    sandbox.append(RS_LOG, abort());
    for words in ["update: 1 region server down; rs1", "still open: 1 region server down; rs1"] {
        assert_eq!(smtp.wait_for(words).header("In-Reply-To"), first);
    }
}

#[test]
fn a_storm_of_fifty_is_one_mail() {
    let smtp = Smtp::start();
    let sandbox = Sandbox::new();
    sandbox.configure(&(smtp.section("none") + OPS + "[alerts]\ngroup_wait = '5s'"));
    let agent = sandbox.start();
    for number in 0..50 {
        sandbox.append(&log_of(&format!("rs{number}")), long_pause());
    }
    assert_contains(&smtp.wait_for("50 incidents").text(), "rs49");
    agent.stop();
    assert_eq!(smtp.mails().len(), 1);
}

#[test]
fn secrets_in_the_evidence_are_not_sent() {
    let (smtp, hook) = (Smtp::start(), Hook::start(200));
    let sandbox = mailing(&smtp, &format!("[webhook]\nurl = '{}'", hook.url));
    let _agent = sandbox.start();
    sandbox.append(RS_LOG, long_pause().replace('\n', " password=hunter2hunter2\n"));
    for sent in
        [smtp.wait_for("rs1").raw.replace("=\r\n", ""), hook.wait_for("rs1").body.to_string()]
    {
        assert!(sent.contains("We slept") && !sent.contains("hunter2"), "{sent}");
    }
}

#[test]
fn silences_and_acknowledgements_are_kept_across_a_crash() {
    let smtp = Smtp::start();
    let sandbox = mailing(&smtp, "");
    let agent = sandbox.start();
    let said = sandbox.ask(&["silence", "--server", "rs1", "--comment", "new disk"]).success();
    assert_contains(&said, "Silence s1 covers all incidents on rs1 for 2 h.");
    sandbox.append(RS_LOG, long_pause());
    let report = agent.wait_until("the silence", |it| it["incidents"][0]["silenced_by"] == "s1");
    let id = report["incidents"][0]["id"].as_str().unwrap();
    sandbox.ask(&["ack", &id[..4]]).success();
    sandbox.ask(&["silence", "--incident", &id[..4], "--for", "3s"]).success();
    agent.crash();

    let agent = sandbox.start();
    assert_contains(&sandbox.ask(&["silence"]).success(), ": new disk");
    assert_ne!(agent.report()["incidents"][0]["acknowledged"], Value::Null);
    assert_eq!(all_mail(&sandbox, &smtp).len(), 0);
    sandbox.ask(&["silence", "--remove", "s1"]).success();
    assert_contains(&smtp.wait_for("rs1").text(), "acknowledged by");
    assert_eq!(sandbox.ask(&["silence"]).success(), "Nothing is silenced.\n");
}

#[test]
fn wrong_silences_and_settings_are_refused_with_the_reason() {
    let smtp = Smtp::start();
    let sandbox = mailing(&smtp, "");
    let _agent = sandbox.start();
    for (args, wanted) in [
        (&["silence", "--family", "gc"][..], "there is no family `gc`"),
        (&["silence", "--incident", "zz"], "there is no incident `zz`"),
        (&["silence", "--remove", "s9"], "there is no silence `s9`"),
        (&["silence", "--all", "--for", "0s"], "has passed"),
        (&["silence", "--all", "--for", "99999y"], "a year at most"),
        (&["silence", "--for", "1h"], "required"),
        (&["ack", "zz"], "zz"),
    ] {
        assert_contains(&sandbox.ask(args).error(), wanted);
    }
    for (more, wanted) in [
        ("username = 'rw'\npassword_file = 'absent'", "[email]: cannot read absent"),
        ("[[alerts.route]]\nfamilies = ['gc']\nto = ['email']", "there is no family `gc`"),
    ] {
        assert_contains(&mailing(&smtp, more).ask(&["check-config"]).error(), wanted);
    }
}

#[test]
fn a_failing_webhook_is_reported_by_mail_alone_and_resolved_in_the_same_thread() {
    let (smtp, hook) = (Smtp::start(), Hook::start(503));
    let sandbox = mailing(&smtp, "[webhook]\nurl_file = 'url'\ntoken_file = 'token'");
    sandbox.write("url", &hook.url);
    sandbox.write("token", "t0ken\n");
    let agent = sandbox.start();
    sandbox.append(RS_LOG, long_pause());
    let trouble = smtp.wait_for("webhook");
    assert_contains(&trouble.text(), "answered 503");
    assert!(!(trouble.raw.clone() + &agent.stderr()).contains("secret-path"));

    hook.answer(204);
    agent.signal(Signal::SIGHUP);
    let call = hook.wait_for("rs1");
    assert_contains(&call.head, "authorization: bearer t0ken");
    assert_contains(&call.head, &format!("idempotency-key: {}", call.body["id"].as_str().unwrap()));
    assert_eq!(call.body["notices"][0]["incident"]["root_cause"], "jvm-pause");
    assert_eq!(smtp.wait_for("RESOLVED").header("In-Reply-To"), trouble.header("Message-ID"));
    assert!(hook.calls().iter().all(|other| other.body == call.body));
}

#[test]
fn the_heartbeat_stops_while_mail_fails_and_the_webhook_says_why() {
    let (smtp, hook, monitor) =
        (Smtp::scripted(|_| Some(Reply::Say("421 busy"))), Hook::start(200), Hook::start(200));
    let sandbox = Sandbox::new();
    sandbox.configure(&format!(
        "{QUICK}heartbeat_url = '{}'\nheartbeat_interval = '1s'\n[webhook]\nurl = '{}'\n{}{OPS}",
        monitor.url,
        hook.url,
        smtp.section("none")
    ));
    sandbox.append(RS_LOG, "");
    let agent = sandbox.start();
    wait_for("two pings", || monitor.calls().get(1).cloned());
    sandbox.append(RS_LOG, long_pause());
    hook.wait_for("email-failing");
    let (pings, attempts) = (monitor.calls().len(), smtp.commands().len());
    wait_for("another attempt", || smtp.commands().get(attempts).cloned());
    assert_eq!(monitor.calls().len(), pings);

    smtp.recover();
    agent.signal(Signal::SIGHUP);
    wait_for("the pings to resume", || monitor.calls().get(pings).cloned());
    agent.wait_until("recovery", |report| open_incident(report, "email-failing").is_none());
    assert_eq!(all_mail(&sandbox, &smtp).len(), 1);
    monitor.answer(500);
    assert_contains(&smtp.wait_for("heartbeat").text(), "answered 500");
}

#[test]
fn sigterm_waits_for_a_mail_that_is_on_its_way() {
    let (release, released) = std::sync::mpsc::channel::<()>();
    let released = std::sync::Mutex::new(released);
    let smtp = Smtp::scripted(move |line| {
        (line == "DATA").then(|| released.lock().unwrap().recv());
        None
    });
    let sandbox = mailing(&smtp, "");
    let agent = sandbox.start();
    sandbox.append(RS_LOG, long_pause());
    wait_for("DATA", || smtp.commands().contains(&"DATA".into()).then_some(()));
    agent.signal(Signal::SIGTERM);
    drop(release);
    agent.stop();
    assert_eq!(smtp.mails().len(), 1);
    let _agent = sandbox.start();
    assert_eq!(all_mail(&sandbox, &smtp).len(), 1);
}

#[test]
fn the_agent_behind_watch_sends_nothing() {
    let (smtp, monitor, sandbox) = (Smtp::start(), Hook::start(200), Sandbox::new());
    let alerts = format!("[alerts]\ngroup_wait = '0s'\nheartbeat_url = '{}'", monitor.url);
    sandbox.configure(&(smtp.section("none") + OPS + &alerts));
    sandbox.append(RS_LOG, long_pause());
    let mut config = Config::load(Some(&sandbox.path(CONFIG))).unwrap();
    config.logs.timezone = Some(jiff::tz::TimeZone::UTC);
    let agent = agent::start(config, Options { temporary: true, ..Options::default() }).unwrap();
    wait_for("the incident", || agent.report().incidents.pop());
    // Stopping sends whatever is due.
    agent.stop().unwrap();
    assert_eq!((smtp.commands().len(), monitor.calls().len()), (0, 0));
}
