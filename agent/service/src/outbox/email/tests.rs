use std::time::Duration;

use regionwatch_engine::alerts::{Downtime, Kind, Notice, Notification};
use regionwatch_engine::report::{
    Balance, Evidence, Incident, IncidentState, Report, Server, ServerState, Step, Verdict,
};
use regionwatch_patterns::Severity;

use super::*;

/// 2024-05-01 12:00:00 UTC.
const NOON: Time = Time(1_714_564_800_000);

fn notice(kind: Kind, text: &str) -> Notice {
    let server = "rs3.example.com,16020,1".to_owned();
    let file = "/var/log/hbase/rs3.log".into();
    let evidence = Evidence { file, line: 812, text: text.into(), ..Evidence::default() };
    let step = Step {
        time: Some(NOON),
        server: Some(server.clone()),
        title: "paused for 48 s".into(),
        count: 2,
        evidence: vec![evidence; 5],
        ..Step::default()
    };
    let over = matches!(kind, Kind::Resolved | Kind::Withdrawn);
    let incident = Incident {
        id: "a1b2".into(),
        state: if over { IncidentState::Resolved } else { IncidentState::Open },
        severity: Severity::Critical,
        title: "rs3 aborted after a 48 s pause".into(),
        root_cause: "jvm-pause".into(),
        servers: vec![server],
        start: Some(NOON),
        explanation: "It missed its heartbeats.".into(),
        advice: vec!["Look at `-Xmx`.".into()],
        timeline: vec![step],
        load: Some("rs3 held 210 regions.".into()),
        ..Incident::default()
    };
    Notice { kind, incident, ..Notice::default() }
}

fn message(notices: Vec<Notice>) -> Message {
    let notification = Notification {
        id: "m2".into(),
        to: vec!["ops@example.com".into()],
        time: NOON + Duration::from_secs(30),
        notices,
        ..Notification::default()
    };
    let reasons = vec!["rs3 is sick.".into()];
    let balance = Balance { verdict: Verdict::Hold, reasons, ..Balance::default() };
    let server = |regions| Server { state: ServerState::Live, regions, ..Server::default() };
    let servers = vec![server(210), server(70)];
    let report = Report { cluster: Some("prod".into()), servers, balance, ..Report::default() };
    Message::new(notification, &report, "m1.example.com".into())
}

fn bodies(message: &Message, now: Time) -> (String, String) {
    let blocks = content::blocks(message, &TimeZone::UTC, now);
    (render::text(&blocks), render::html(&message.subject(), &blocks))
}

fn raw(message: &Message) -> String {
    let from = "Watch <rw@example.com>".parse().unwrap();
    String::from_utf8(compose(&from, &TimeZone::UTC, message, NOON).unwrap().formatted()).unwrap()
}

#[test]
fn the_text_gives_reason_and_next_step() {
    let (text, _) = bodies(&message(vec![notice(Kind::New, "We slept\n\tat a.b")]), NOON);
    assert_eq!(
        text,
        "== CRITICAL: rs3 aborted after a 48 s pause

Began 2024-05-01 12:00:00 UTC, 30 s ago. On rs3.example.com. Cause: jvm-pause.

WHY
| We slept
| at a.b
/var/log/hbase/rs3.log:812

It missed its heartbeats.

NEXT STEP
1. Look at `-Xmx`.

To stop reminders: `regionwatch ack a1b2`

Sent by regionwatch on m1.example.com for cluster prod. Run `regionwatch top` there to see more.
"
    );
}

#[test]
fn the_fullest_text_has_forty_lines_at_most_and_load_only_where_it_is_a_cause() {
    let mut notice = notice(Kind::Updated, &"line\n".repeat(50));
    notice.changes = vec!["Died since: rs4.".into()];
    let incident = &mut notice.incident;
    (incident.advice, incident.families) = (vec!["Do.".into(); 9], vec!["imbalance".into()]);
    (incident.changes, incident.impact.summary) = (vec![Default::default(); 9], "all".into());
    let mut message = message(vec![notice]);
    message.notification.downtime = Some(Downtime { from: NOON, until: NOON });
    let (text, _) = bodies(&message, NOON + Duration::from_secs(3600));
    assert!(text.lines().count() <= 40, "{text}");
    assert!(text.contains("rs3 held 210 regions. The 2 live region servers hold"), "{text}");
}

#[test]
fn a_subject_gives_the_impact_and_then_the_culprit() {
    let mut notice = notice(Kind::New, "");
    notice.incident.title = "NameNode on rs3 died; all 3 region servers aborted".into();
    notice.incident.impact.headline = "HBase down, 0 of 3 region servers".into();
    assert_eq!(
        message(vec![notice]).subject(),
        "[prod] CRITICAL: HBase down, 0 of 3 region servers; NameNode on rs3 died (jvm-pause)"
    );
}

#[test]
fn subjects_give_cluster_severity_host_and_cause() {
    let title = "rs3 aborted after a 48 s pause (jvm-pause)";
    let subject =
        |kinds: &[Kind]| message(kinds.iter().map(|it| notice(*it, "")).collect()).subject();
    assert_eq!(subject(&[Kind::New]), format!("[prod] CRITICAL: {title}"));
    assert_eq!(subject(&[Kind::Resolved]), format!("[prod] RESOLVED, was critical: {title}"));
    assert_eq!(subject(&[Kind::New; 50]), format!("[prod] CRITICAL: 50 incidents, first: {title}"));

    let mut digest = message(vec![notice(Kind::Resolved, ""), notice(Kind::New, "")]);
    digest.notification.downtime = Some(Downtime { from: NOON, until: NOON });
    let missed = &mut digest.notification.notices[1].incident;
    (missed.title, missed.state) = ("Tasks were killed".into(), IncidentState::Resolved);
    assert_eq!(
        digest.subject(),
        "[prod] CRITICAL, already over: digest of 2 incidents, first: Tasks were killed \
         (jvm-pause on rs3)"
    );
}

#[test]
fn log_text_stays_text_in_headers_and_html() {
    let hostile = "<img src=x onerror=\"go()\"> `<b>`\r\nBcc: spy@example.net\r\n\r\n\x1b[2J é";
    let mut notice = notice(Kind::New, hostile);
    let incident = &mut notice.incident;
    (incident.title, incident.explanation) = (hostile.into(), hostile.into());
    (incident.advice, incident.servers) = (vec![hostile.into()], vec![hostile.into()]);
    incident.timeline[0].evidence[0].file = hostile.into();
    let message = message(vec![notice]);

    let (text, html) = bodies(&message, NOON);
    assert!(!html.contains("<img") && html.contains("&lt;img src=x onerror=&quot;go()"), "{html}");
    assert!(!text.contains(['\x1b', '\r']) && !html.contains(['\x1b', '\r']));
    let raw = raw(&message);
    let (headers, _) = raw.split_once("\r\n\r\n").unwrap();
    assert!(headers.contains("Content-Type: multipart/mixed"), "{headers}");
    assert!(raw.contains("attachment; filename=\"post-mortem-a1b2.html\""), "{raw}");
    assert!(!headers.contains("\nBcc:") && raw.is_ascii(), "{raw}");
}

#[test]
fn a_follow_up_refers_to_its_threads() {
    let mut message = message(vec![notice(Kind::Resolved, "")]);
    message.notification.threads = vec!["m0".into(), "m1".into()];
    let raw = raw(&message);
    for header in [
        "Message-ID: <m2.regionwatch@example.com>\r\n",
        "In-Reply-To: <m0.regionwatch@example.com>\r\n",
        "References: <m1.regionwatch@example.com> <m0.regionwatch@example.com>\r\n",
        "Date: Wed, 01 May 2024 12:00:30 +0000\r\n",
    ] {
        assert!(raw.contains(header), "{header} is missing from {raw}");
    }
}

#[test]
fn a_message_that_was_held_up_says_so() {
    let (text, _) = bodies(&message(vec![notice(Kind::New, "")]), NOON + Duration::from_secs(1830));
    let wanted =
        "This alert was raised at 2024-05-01 12:00:30 UTC and could not be sent for 30 min.";
    assert!(text.starts_with(wanted), "{text}");
}

#[test]
fn a_huge_storm_is_still_a_small_mail() {
    let mut notice = notice(Kind::New, &"long ".repeat(1000));
    notice.incident.timeline = vec![notice.incident.timeline[0].clone(); 25];
    let (text, html) = bodies(&message(vec![notice; 130]), NOON);
    assert!(text.contains("130 INCIDENTS, 130 OPEN") && text.contains("And 30 more."));
    assert!(html.len() < 100_000, "{}", html.len());
}

#[test]
fn the_hello_name_always_has_a_domain() {
    let from = "rw@example.com".parse().unwrap();
    for (setting, host, wanted) in [
        (None, "vm", "vm.example.com"),
        (None, "rs1.example.org", "rs1.example.org"),
        (Some("gate.example.net"), "vm", "gate.example.net"),
        (Some("192.0.2.7"), "vm", "[192.0.2.7]"),
    ] {
        let email = Email { hello_name: setting.map(str::to_owned), ..Email::default() };
        assert_eq!(smtp::hello_name(&email, host, &from).to_string(), wanted);
    }
}
