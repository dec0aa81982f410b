//! An invented cluster of any size, as an agent would describe it. The benchmark uses it too.

use std::time::Duration;

use regionwatch_engine::protocol::{LogPage, LogRecord, PlanOptions, Request, Response};
use regionwatch_engine::report::*;
use regionwatch_patterns::{Daemon, Severity, Time};

/// 2024-05-01 12:10:00 UTC.
pub const NOW: Time = Time(1_714_565_400_000);

pub fn ago(seconds: u64) -> Time {
    NOW - Duration::from_secs(seconds)
}

pub fn name(number: usize) -> String {
    format!("rs{number}.example.com,16020,1700000000000")
}

fn log_of(number: usize) -> String {
    format!("/var/log/hbase/hbase-hbase-regionserver-rs{number}.example.com.log")
}

fn stamped(time: Time, rest: &str) -> String {
    format!("{} {rest}", time.format(&jiff::tz::TimeZone::UTC, "%Y-%m-%dT%H:%M:%S,%3f"))
}

/// Seconds ago, family, severity, title and log line.
const STORY: [(u64, &str, Severity, &str, &str); 3] = [
    (
        250,
        "jvm-pause",
        Severity::Critical,
        "paused for 48 s",
        "WARN  [main] util.Sleeper: We slept 51012ms instead of 3000ms, this is likely due to a \
         long garbage collecting pause",
    ),
    (
        247,
        "zookeeper",
        Severity::Warning,
        "lost its ZooKeeper session",
        "WARN  [main-SendThread] zookeeper.ClientCnxn: Session 0x1000a has expired",
    ),
    (
        238,
        "server-down",
        Severity::Critical,
        "aborted",
        "ERROR [main] regionserver.HRegionServer: ***** ABORTING region server *****\n\
         org.apache.hadoop.hbase.YouAreDeadException: rejected as a dead server\n    \
         at org.apache.hadoop.hbase.master.ServerManager.checkIsDead(ServerManager.java:1)",
    ),
];

pub fn abort(id: &str, server: usize) -> Incident {
    let step =
        |(at, (seconds, family, severity, title, line)): (usize, (u64, &str, _, &str, _))| {
            let time = Some(ago(seconds));
            let (file, text) = (log_of(server), stamped(ago(seconds), line));
            Step {
                longest_ms: None,
                who: String::new(),
                time,
                last: time,
                server: Some(name(server)),
                signature: family.into(),
                family: family.into(),
                severity,
                title: title.into(),
                count: 1 + at as u64 % 2,
                evidence: vec![Evidence { file, line: 812 + at as u64, text, time, node: None }],
            }
        };
    Incident {
        id: id.into(),
        severity: Severity::Critical,
        title: format!("rs{server} aborted after a 48 s garbage collection"),
        root_cause: "jvm-pause".into(),
        confidence: Confidence::High,
        families: STORY.map(|step| step.1.to_owned()).into(),
        servers: vec![name(server)],
        start: Some(ago(250)),
        explanation: "The JVM stood still for 48 s, which is longer than its ZooKeeper session. \
                      The master took it for dead and gave its regions away, so it aborted."
            .into(),
        advice: vec![
            "Read the GC log around 12:05:50, and check the host for swapping.".into(),
            "Start the server again, then run the balancer.".into(),
        ],
        timeline: STORY.into_iter().enumerate().map(step).collect(),
        load: Some("It held 96 regions, where its peers held 60.".into()),
        ..Incident::default()
    }
}

pub fn warning(id: &str, server: usize) -> Incident {
    Incident {
        id: id.into(),
        severity: Severity::Warning,
        title: format!("rs{server} is blocking writes to one region of orders"),
        root_cause: "write-pressure".into(),
        families: vec!["write-pressure".into()],
        servers: vec![name(server)],
        start: Some(ago(900)),
        explanation: "One region takes writes faster than it can flush them.".into(),
        advice: vec!["Split the region.".into()],
        ..Incident::default()
    }
}

fn server(number: usize) -> Server {
    let regions = match number {
        1 => 96,
        2 => 24,
        3 => 0,
        _ => 52 + (number as u64 * 7) % 17,
    };
    let mut server = Server { name: name(number), regions, pauses: 2, ..Server::default() };
    if number == 3 {
        return Server { state: ServerState::Dead, ..server };
    }
    server.request_history = (0..60).map(|at| 400 + (at * regions * 13) % 900).collect();
    Server {
        state: ServerState::Live,
        regions_exact: true,
        limit: Some(200),
        share: Some(60),
        health: if number == 1 { Health::Overloaded } else { Health::Healthy },
        source: Source::Jmx,
        as_of: Some(ago(4)),
        reads_per_second: Some(regions as f64 * 31.0),
        writes_per_second: Some(regions as f64 * 7.0),
        store_files: Some(regions * 3),
        locality: Some(1.0 - (number % 5) as f64 * 0.04),
        pauses: u64::from(number == 1),
        nic_errors: Some(0),
        ..server
    }
}

/// The first server sheds 36 regions, to the first other one that may take them.
fn plan(servers: &[Server], options: &PlanOptions) -> Balance {
    let live = || servers.iter().filter(|server| server.state == ServerState::Live);
    let target = live().skip(1).find(|server| !options.exclude.contains(&server.name));
    let Some(target) = target else { return Balance::default() };
    let one_move = |number: u128| Move {
        region: format!("{:032x}", number.wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835)),
        from: name(1),
        to: target.name.clone(),
        table: Some("orders".into()),
    };
    let outcome = |server: &Server| {
        let gained = if server.name == target.name { 36 } else { 0 };
        let after = if server.name == name(1) { 60 } else { server.regions + gained };
        Outcome {
            requests_before: None,
            requests_after: None,
            locality_before: None,
            locality_after: None,
            server: server.name.clone(),
            before: server.regions,
            after,
        }
    };
    Balance {
        verdict: Verdict::MoveRegions,
        reasons: vec![
            "rs1 holds 96 regions, and its fair share is 60.".into(),
            "HBase's balancer is switched off.".into(),
        ],
        fill: Some(0.3),
        moves: (1..=36).map(one_move).collect(),
        outcome: live().map(outcome).collect(),
        ..Balance::default()
    }
}

fn finding(step: Step) -> Finding {
    let Step { signature, family, severity, server, title, count, time, last, evidence, .. } = step;
    Finding { signature, family, severity, server, title, count, first: time, last, evidence }
}

pub fn report(servers: usize) -> Report {
    let servers: Vec<Server> = (1..=servers).map(server).collect();
    let resolved =
        Incident { state: IncidentState::Resolved, end: Some(ago(600)), ..warning("c3", 2) };
    Report {
        cluster: Some("prod".into()),
        time: Some(NOW),
        timezone: Some("UTC".into()),
        hbase_version: Some("2.6.4".into()),
        input: Input { files: 7, bytes: 4_900_000, skipped: Vec::new() },
        findings: abort("a1", 3).timeline.into_iter().map(finding).collect(),
        incidents: vec![abort("a1", 3), warning("b2", 1), resolved],
        balance: plan(&servers, &PlanOptions::default()),
        servers,
        activity: Activity {
            start: Some(ago(3600)),
            step_seconds: 60,
            warning: (0..60).map(|at| if at > 40 { at % 7 } else { 0 }).collect(),
            critical: (0..60).map(|at| if at == 56 { 9 } else { 0 }).collect(),
        },
        agent: Some(Agent {
            version: "0.1.0".into(),
            node: "ops1.example.com".into(),
            started: Some(ago(7200)),
            last_poll: Some(NOW),
            last_record: Some(ago(2)),
            ..Agent::default()
        }),
        ..Report::default()
    }
}

/// Chatter, with the story of the abort near its end.
pub fn records(count: usize) -> Vec<LogRecord> {
    let record = |at: usize| {
        let told = (at + 9).checked_sub(count).and_then(|step| STORY.get(step));
        let (server, time) = (told.map_or(1 + at % 2, |_| 3), ago(240 + (count - at) as u64));
        let chatter = format!("INFO  [flusher] regionserver.HRegion: Finished flush number {at}");
        let line = told.map_or(chatter.as_str(), |step| step.4);
        LogRecord {
            time: Some(time),
            host: Some(format!("rs{server}.example.com")),
            daemon: Daemon::RegionServer,
            level: line.split(' ').next().map(str::to_owned),
            file: log_of(server),
            line: None,
            text: stamped(time, line),
            families: told.iter().map(|step| step.1.to_owned()).collect(),
            node: None,
        }
    };
    (0..count).map(record).collect()
}

pub fn answer(report: &Report, log: &[LogRecord], request: &Request) -> Response {
    match request {
        Request::Report | Request::News { .. } => Response::Report(Box::new(report.clone())),
        Request::Plan(options) => {
            let balance = plan(&report.servers, options);
            let moves =
                balance.moves.iter().map(|one| format!("move '{}', '{}'\n", one.region, one.to));
            Response::Plan { script: moves.collect(), balance }
        }
        Request::Server { name } => {
            let table = |(table, regions, regions_in_cluster): (&str, _, _)| TableLoad {
                table: table.into(),
                regions,
                regions_in_cluster,
            };
            let hot = |one: &Move| RegionLoad {
                region: one.region.clone(),
                table: one.table.clone(),
                requests_per_second: Some(1250.0),
                size_bytes: Some(3_400_000_000),
                store_files: Some(4),
                ..RegionLoad::default()
            };
            Response::Server(ServerDetail {
                name: name.clone(),
                tables: [("orders", 80, 100), ("users", 16, 64)].map(table).into(),
                hottest: report.balance.moves.iter().take(3).map(hot).collect(),
            })
        }
        Request::Logs(query) => Response::Logs(LogPage {
            records: log[log.len().saturating_sub(query.limit)..].to_vec(),
            version: log.len() as u64,
            hosts: (1..=9).map(|number| format!("rs{number}.example.com")).collect(),
            daemons: vec![Daemon::Master, Daemon::RegionServer],
            ..LogPage::default()
        }),
        Request::Context(query) => {
            let focus = log.iter().position(|record| !record.families.is_empty());
            let numbered = |(at, record): (usize, &LogRecord)| LogRecord {
                line: (query.line + at as u64).checked_sub(focus.unwrap_or(0) as u64),
                file: query.file.clone(),
                ..record.clone()
            };
            let records = log.iter().enumerate().map(numbered).collect();
            Response::Logs(LogPage { records, focus, ..LogPage::default() })
        }
        _ => Response::Done("Done.".into()),
    }
}
