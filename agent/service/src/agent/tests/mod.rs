//! What needs a hand on the agent's clock or its inputs. `tests/cli/` has the rest.

mod upgrade;

use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use jiff::tz::TimeZone;
use regionwatch_patterns::{Catalogue, End, Event, ReadOptions, Reader, Time};

use super::*;
use crate::sink::Input;

const DAY: Duration = Duration::from_secs(86_400);

/// An agent with no logs, whose clock stands at `time`.
fn start_at(folder: &Path, store: &str, time: Arc<Mutex<Time>>) -> Handle {
    let toml = format!("logs.paths = []\nhost.enabled = false\n[store]\n{store}");
    let config = Config { state_dir: folder.to_owned(), ..Config::parse(&toml, "test").unwrap() };
    let clock: Clock = Arc::new(move || *time.lock().unwrap());
    start(config, Options { clock: Some(clock), ..Options::default() }).unwrap()
}

fn expiry(host: &str, time: Time) -> Vec<Event> {
    let stamp = time.format(&TimeZone::UTC, "%F %T");
    let line = format!("{stamp},000 INFO a.B: Scanner 1 lease expired {}\n", "on and ".repeat(40));
    read(host, time, &line)
}

fn read(host: &str, time: Time, text: &str) -> Vec<Event> {
    let options = ReadOptions { zone: TimeZone::UTC, now: time, host: Some(host.into()) };
    let (mut reader, mut events) =
        (Reader::new(Catalogue::builtin(), host.as_ref(), options), Vec::new());
    reader.read(text.as_bytes(), End::Final, &mut events);
    events
}

fn commit(agent: &Handle) {
    tasks::runtime().unwrap().block_on(agent.sink().commit()).unwrap();
}

fn servers(report: &Report) -> Vec<&str> {
    let mut servers: Vec<_> =
        report.findings.iter().filter_map(|it| it.server.as_deref()).collect();
    servers.sort_unstable();
    servers
}

#[test]
fn a_position_is_committed_with_the_events_before_it() {
    let (folder, copy) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let time = Arc::new(Mutex::new(crate::now()));
    let agent = start_at(folder.path(), "", time.clone());
    let position = Input::Remember { key: "journal".into(), value: "17".into() };
    agent.sink().send(Input::Together(vec![Input::Events(expiry("rs1", crate::now())), position]));
    commit(&agent);
    // The files as a crash would leave them.
    for name in ["regionwatch.db", "regionwatch.db-wal"] {
        std::fs::copy(folder.path().join(name), copy.path().join(name)).unwrap();
    }
    agent.stop().unwrap();

    let agent = start_at(copy.path(), "", time);
    assert_eq!(agent.sink().recall("journal").as_deref(), Some("17"));
    assert_eq!(servers(&agent.report()), ["rs1"]);
    agent.stop().unwrap();
}

#[test]
fn findings_are_kept_for_the_retention_and_history_from_when_it_was_read() {
    let (folder, began) = (tempfile::tempdir().unwrap(), crate::now());
    let run_at = |hours: u32, input: Option<Input>| {
        let time = Arc::new(Mutex::new(began + hours * DAY / 24));
        let agent = start_at(folder.path(), "retention = '3d'", time);
        input.into_iter().for_each(|input| agent.sink().send(input));
        agent.stop().unwrap();
        servers(&agent.report()).join(" ")
    };
    assert_eq!(run_at(0, Some(Input::History(expiry("ancient", began - 900 * DAY)))), "ancient");
    assert_eq!(
        run_at(48, Some(Input::Events(expiry("recent", began + 2 * DAY)))),
        "ancient recent"
    );
    // A clock that has jumped is believed only once it has stayed there for an hour.
    for (hours, kept) in [
        (9000, "ancient recent"),
        (49, "ancient recent"),
        (96, "ancient recent"),
        (97, "recent"),
        (144, "recent"),
        (145, ""),
    ] {
        assert_eq!(run_at(hours, None), kept, "after {hours} h");
    }
}

#[test]
fn a_store_over_its_size_forgets_the_oldest_first() {
    let (folder, now) = (tempfile::tempdir().unwrap(), crate::now());
    let agent = start_at(folder.path(), "max_size_mib = 1", Arc::new(Mutex::new(now)));
    let old = (0..1500).flat_map(|n| expiry(&format!("old{n}"), now - 2 * DAY));
    agent.sink().send(Input::History(old.chain(expiry("new", now - DAY / 4)).collect()));
    commit(&agent);
    let is_full = |it: &regionwatch_engine::report::Finding| it.signature == "store-full";
    let deadline = Instant::now() + Duration::from_secs(30);
    while !agent.report().findings.iter().any(is_full) && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(50));
    }
    agent.stop().unwrap();
    let report = agent.report();
    let (full, findings): (Vec<_>, Vec<_>) = report.findings.iter().cloned().partition(is_full);
    assert_eq!((full.len(), servers(&Report { findings, ..Report::default() })), (1, vec!["new"]));
    assert!(folder.path().join("regionwatch.db").metadata().unwrap().len() < 1 << 20);
}

#[test]
fn regions_that_outgrow_the_store_push_out_no_finding() {
    let (folder, now) = (tempfile::tempdir().unwrap(), crate::now());
    let agent = start_at(folder.path(), "max_size_mib = 1", Arc::new(Mutex::new(now)));
    let stamp = (now - 2 * DAY).format(&TimeZone::UTC, "%F %T,000");
    let opened = String::from_iter((0..20_000).map(|region| {
        let state = "regionState=OPEN, openSeqNum=2, regionLocation=rs1,16020,1700000000000";
        format!("{stamp} INFO a.B: pid=1 updating hbase:meta row={region:032x}, {state}\n")
    }));
    agent
        .sink()
        .send(Input::History([expiry("rs1", now - DAY), read("m1", now, &opened)].concat()));
    commit(&agent);
    agent.stop().unwrap();
    let report = agent.report();
    assert_eq!(report.servers[0].regions, 20_000);
    assert!(report.findings.iter().any(|it| it.family == "scanner-lease"));
}

#[test]
fn a_stuck_pipeline_still_gives_its_report_and_is_called_stuck() {
    let folder = tempfile::tempdir().unwrap();
    let time = Arc::new(Mutex::new(crate::now()));
    let agent = start_at(folder.path(), "", time.clone());
    assert_eq!(agent.status().problems, [""; 0]);

    // Its last look was a minute ago, and it hangs when it next asks the time.
    *time.lock().unwrap() = crate::now() - Duration::from_secs(60);
    let deadline = Instant::now() + Duration::from_secs(60);
    while agent.status().problems.is_empty() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(10));
    }
    let hang = time.lock().unwrap();
    let Response::Report(report) = agent.ask(Request::Report).unwrap() else { panic!("no report") };
    assert!(report.agent.unwrap().problems[0].contains("stuck for"));
    let news = |held| agent.ask(Request::News { held }).unwrap();
    assert!(matches!(news(Time(1)), Response::Report(_)));
    drop(hang);
    agent.stop().unwrap();
}
