//! A store that release 0.1.0 wrote opens whole. `tests/fixtures/format-1/README.md` says what is
//! in it. The agent runs in this process, so that its clock can go on from the store's.

use std::fs::File;
use std::sync::Arc;
use std::time::Instant;

use flate2::read::GzDecoder;
use regionwatch_patterns::Time;
use regionwatch_service::agent::{self, Handle, Options};
use regionwatch_service::config::Config;
use serde_json::{Value, json};

use crate::support::agent::count_of;
use crate::support::smtp::Smtp;
use crate::support::{Sandbox, assert_contains, wait_for};

const FIXTURES: &str = "/proc/self/cwd/tests/fixtures/format-1";
/// The thread of the pause on rs6.
const PAUSE_MAIL: &str = "<eb08b545efc31dcc20f259807b6d2946.regionwatch@example.com>";

fn sandbox_with_released_store() -> Sandbox {
    let sandbox = Sandbox::new();
    let mut packed = GzDecoder::new(File::open(format!("{FIXTURES}/agent.db.gz")).unwrap());
    let mut store = File::create(sandbox.write("state/regionwatch.db", "")).unwrap();
    std::io::copy(&mut packed, &mut store).unwrap();
    sandbox
}

/// Starts at this time of the store's day, and waits until the logs are read.
fn start_at(time: &str, sandbox: &Sandbox, smtp: &Smtp) -> Handle {
    let toml = format!(
        "cluster = 'prod'\nhost.enabled = false\n\
         [logs]\npaths = ['{FIXTURES}/logs']\ntimezone = 'UTC'\n\
         [alerts]\ngroup_wait = '0s'\nupdate_interval = '1s'\nrepeat_interval = '24h'\n\
         {}to = ['ops@example.com']",
        smtp.section("none")
    );
    let config =
        Config { state_dir: sandbox.path("state"), ..Config::parse(&toml, "test").unwrap() };
    let start: Time = serde_json::from_value(json!(format!("2024-05-01T{time}:00Z"))).unwrap();
    let began = Instant::now();
    let clock = Arc::new(move || start + began.elapsed());
    let agent = agent::start(config, Options { clock: Some(clock), ..Options::default() }).unwrap();
    wait_for("the logs to be read", || {
        let report = report(&agent);
        (count_of(&report, "scanner-lease") >= 5 && report["agent"]["lag_bytes"] == 0).then_some(())
    });
    agent
}

fn report(agent: &Handle) -> Value {
    serde_json::to_value(agent.report()).unwrap()
}

/// Stops it once all that it has to say is sent.
fn stop(agent: Handle) {
    wait_for("the outbox to empty", || (report(&agent)["agent"]["outbox"] == 0).then_some(()));
    agent.stop().unwrap();
}

#[test]
fn incidents_acknowledgements_silences_counts_and_placement_are_kept() {
    let (sandbox, smtp) = (sandbox_with_released_store(), Smtp::start());
    // The second start reads the store as this build writes it.
    for time in ["17:13", "17:14"] {
        let agent = start_at(time, &sandbox, &smtp);
        let report = report(&agent);
        stop(agent);

        let shown = |it: &Value| {
            let host = it["servers"][0].as_str().unwrap().split('.').next();
            json!([host, it["id"], it["state"], it["acknowledged"]["by"], it["silenced_by"]])
        };
        let mut incidents: Vec<_> =
            report["incidents"].as_array().unwrap().iter().map(shown).collect();
        incidents.sort_by_key(Value::to_string);
        let expected = [
            json!(["rs1", "00c35d7f", "resolved", null, null]),
            json!(["rs2", "366ccf48", "resolved", "ops", null]),
            json!(["rs3", "29422cd8", "open", null, "s1"]),
            json!(["rs4", "5d1e0500", "open", null, null]),
            json!(["rs5", "1b60ff07", "open", null, null]),
            json!(["rs6", "5462912e", "open", "ops", null]),
        ];
        assert_eq!(incidents, expected);

        let silence = json!({
            "id": "s1", "incident": null, "family": null, "server": "rs3",
            "until": "2024-05-02T13:00:01.404Z", "by": "ops", "comment": "new disk",
        });
        assert_eq!(report["agent"]["silences"], json!([silence]));

        // Three were counted before the stop, and two lie beyond the stored offset.
        assert_eq!(count_of(&report, "scanner-lease"), 5);
        assert_eq!(count_of(&report, "jvm-pause"), 6);

        let servers = report["servers"].as_array().unwrap().iter();
        let mut live: Vec<String> = (servers.filter(|it| it["state"] == "live"))
            .map(|it| format!("{} {}", &it["name"].as_str().unwrap()[..3], it["regions"]))
            .collect();
        live.sort();
        assert_eq!(live, ["rs1 4", "rs6 4", "rs7 4", "rs8 4"]);
    }
}

#[test]
fn the_unsent_mail_goes_once_and_no_alert_is_repeated() {
    let (sandbox, smtp) = (sandbox_with_released_store(), Smtp::start());
    for time in ["17:13", "17:14"] {
        stop(start_at(time, &sandbox, &smtp));
    }
    let mails = smtp.mails();
    assert_eq!(mails.len(), 1, "{:#?}", Vec::from_iter(mails.iter().map(|it| it.subject())));
    assert_eq!(mails[0].to, ["ops@example.com"]);
    assert_contains(&mails[0].subject(), "[prod] CRITICAL: ");
    assert_contains(&mails[0].text(), "1b60ff07");
}

#[test]
fn a_resolution_replies_to_the_mail_that_the_release_sent() {
    let (sandbox, smtp) = (sandbox_with_released_store(), Smtp::start());
    let agent = start_at("18:30", &sandbox, &smtp);
    let resolution = smtp.wait_for("RESOLVED");
    stop(agent);
    assert_eq!(resolution.header("In-Reply-To").unwrap().trim(), PAUSE_MAIL);
    assert_eq!(smtp.mails().len(), 2);
}
