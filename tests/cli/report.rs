//! `report` and `history`.

use crate::support::agent::{RS_LOG, line, long_pause};
use crate::support::{Sandbox, assert_contains};

const OUTAGE: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/tests/recordings/lab/small-kill-namenode/logs.tar.gz");

#[test]
fn a_real_outage_is_one_page_that_needs_no_network() {
    let page = Sandbox::new().run(&["report", OUTAGE, "--timezone", "UTC"]).success();
    for wanted in [
        "namenode on nn1.example.com",
        "all of HBase was down",
        "From cause to effect",
        "could not be seen",
    ] {
        assert_contains(&page, wanted);
    }
    assert!(!page.contains(" src=") && !page.contains("href=\"http") && !page.contains("<script"));
}

#[test]
fn an_anonymous_page_names_no_host_address_or_table() {
    let args = ["report", OUTAGE, "--timezone", "UTC", "--anonymise", "--format", "markdown"];
    let page = Sandbox::new().run(&args).success();
    let names =
        regex::Regex::new(r"\b(nn1|w[123]|master1|zk1|example\.com|192\.0\.2|orders)\b").unwrap();
    assert_eq!(names.find(&page).map(|it| it.as_str()), None, "{page}");
    assert_contains(&page, "Retrying connect to server: host-");
}

#[test]
fn a_past_incident_outlasts_its_findings_and_opens_in_full() {
    let sandbox = Sandbox::new();
    sandbox.configure("[store]\nretention = '1h'\n");
    for days in [3, 2, 1] {
        let time = jiff::Timestamp::now() - std::time::Duration::from_hours(24 * days);
        let at = |record: String| format!("{}{}", time.strftime("%F %T"), &record[19..]);
        sandbox.append(RS_LOG, at(line("INFO", "the line before")) + &at(long_pause()));
    }
    sandbox.append(RS_LOG, line("INFO", "all is well"));
    let agent = sandbox.start();
    agent.expect_count("jvm-pause", 3);
    agent.stop();
    let _agent = sandbox.start();
    let history = sandbox.ask(&["history", "--json"]).json();
    assert_eq!(history["incidents"].as_array().unwrap().len(), 3, "{history}");
    assert_contains(&sandbox.ask(&["history"]).success(), "third");
    let id = history["incidents"][2]["id"].as_str().unwrap();
    let page = sandbox.ask(&["report", "--incident", &id[..6]]).success();
    assert_contains(&page, "We slept 48211ms");
    assert_contains(&page, "the line before");
    assert_contains(
        &sandbox.ask(&["report", "--incident", "zz"]).error(),
        "there is no incident `zz`",
    );
}

#[test]
fn scan_folds_like_incidents() {
    let sandbox = Sandbox::new();
    let pause = |day| format!("2024-05-0{day} 02:00:00{}", &long_pause()[19..]);
    sandbox.write(
        RS_LOG,
        String::from_iter((1..=5).map(pause)) + "2024-05-07 02:00:00,000 INFO a.B: well\n",
    );
    let text = sandbox.run(&["scan", "logs"]).success();
    assert_eq!(text.matches("What to do").count(), 1, "{text}");
    assert_contains(&text, "The same happened 4 more times");
}
