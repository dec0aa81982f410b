//! The daemons of the stack, service by service, from the bottom up.

use ratatui::style::Style;
use regionwatch_engine::report::{Incident, Process, ProcessState};
use regionwatch_patterns::short_host;

use crate::names::natural;
use crate::text::{self, Row, left, row, span};
use crate::theme::{BOLD, CRITICAL, GOOD, HEADING, MUTED, PLAIN, WARNING};

/// Each service, with its roles and what to call them.
const SERVICES: [(&str, &[(&str, &str)]); 5] = [
    ("ZooKeeper", &[("zookeeper", "servers")]),
    (
        "HDFS",
        &[
            ("namenode", "NameNodes"),
            ("secondarynamenode", "Secondary"),
            ("zkfc", "ZKFCs"),
            ("journalnode", "JournalNodes"),
            ("datanode", "DataNodes"),
        ],
    ),
    (
        "HBase",
        &[("master", "masters"), ("regionserver", "region servers"), ("gateway", "gateways")],
    ),
    ("YARN", &[("resourcemanager", "ResourceManagers"), ("nodemanager", "NodeManagers")]),
    ("MapReduce", &[("jobtracker", "JobTracker"), ("tasktracker", "TaskTrackers")]),
];
const LABELS: usize = 37;
/// With more of a role, only those that are not live are named.
const MOST_NAMED: usize = 24;
const MOST_VICTIMS: usize = 6;

fn mark(state: ProcessState) -> (&'static str, Style) {
    match state {
        ProcessState::Live => ("●", GOOD),
        ProcessState::Standby => ("○", GOOD),
        ProcessState::Unresponsive => ("▲", CRITICAL),
        ProcessState::Dead => ("✗", CRITICAL),
        ProcessState::Stopped => ("─", WARNING),
        ProcessState::Unknown => ("?", MUTED),
    }
}

fn is_up(process: &Process) -> bool {
    matches!(process.state, ProcessState::Live | ProcessState::Standby)
}

fn is_down(process: &Process) -> bool {
    matches!(process.state, ProcessState::Dead | ProcessState::Unresponsive)
}

/// One line: how many of each service's daemons are up.
pub fn summary(processes: &[Process]) -> Row {
    let mut line = Row::default();
    for (service, roles) in SERVICES {
        let own = Vec::from_iter(
            processes.iter().filter(|it| roles.iter().any(|(role, _)| it.role == *role)),
        );
        let up = own.iter().filter(|it| is_up(it)).count();
        let notes =
            String::from_iter(own.iter().filter_map(|it| Some(format!(", {}", it.note.as_ref()?))));
        let (sign, style) = match () {
            () if own.is_empty() => continue,
            () if own.iter().any(|it| is_down(it)) => mark(ProcessState::Dead),
            () if !notes.is_empty() => ("▲", WARNING),
            () if up < own.len() => mark(ProcessState::Unknown),
            () => mark(ProcessState::Live),
        };
        line.extend([
            span(format!("{sign} "), style),
            span(service, BOLD),
            span(format!(" {up}/{}{notes}   ", own.len()), PLAIN),
        ]);
    }
    line
}

/// Every role, with those that are in trouble first.
pub fn rows(processes: &[Process], width: usize) -> Vec<Row> {
    let mut rows = Vec::new();
    for (service, roles) in SERVICES {
        let mut service = Some(service);
        for (role, title) in roles {
            let mut own = Vec::from_iter(processes.iter().filter(|it| it.role == *role));
            if own.is_empty() {
                continue;
            }
            let host =
                |process: &Process| short_host(process.host.as_deref().unwrap_or("?")).to_owned();
            own.sort_by(|a, b| {
                (!is_down(a), is_up(a))
                    .cmp(&(!is_down(b), is_up(b)))
                    .then_with(|| natural(&host(a), &host(b)))
            });
            let has_standby = own.iter().any(|it| it.state == ProcessState::Standby);
            let tally = format!("{}/{}", own.iter().filter(|it| is_up(it)).count(), own.len());
            let mut line = row([
                span(left(service.take().unwrap_or_default(), 10), HEADING),
                span(left(title, 17), PLAIN),
                span(left(&tally, 10), BOLD),
            ]);
            let named =
                own.iter().filter(|it| own.len() <= MOST_NAMED || it.state != ProcessState::Live);
            for process in named {
                let state = match process.state {
                    ProcessState::Live if has_standby => " active".to_owned(),
                    ProcessState::Live => String::new(),
                    state => format!(" {}", state.as_str()),
                };
                let note =
                    process.note.as_ref().map(|note| format!(" ({note})")).unwrap_or_default();
                let (sign, style) = mark(process.state);
                let cell = [
                    span(format!("{sign} "), style),
                    span(host(process), PLAIN),
                    span(state, style),
                    span(note, WARNING),
                    "  ".into(),
                ];
                if line.width() > LABELS && line.width() + row(cell.clone()).width() > width {
                    rows.push(std::mem::replace(&mut line, row([span(left("", LABELS), PLAIN)])));
                }
                line.extend(cell);
            }
            rows.push(line);
        }
    }
    rows
}

/// From an incident's culprit to those that it has harmed.
pub fn path(incident: &Incident, width: usize) -> Vec<Row> {
    let (sign, style) = crate::theme::severity(incident.severity);
    let mut rows = text::hanging(span(format!("{sign} "), style), &incident.title, BOLD, width);
    let culprit = incident.culprit.as_ref().and_then(|it| it.host.as_deref()).map(short_host);
    let mut steps = Vec::from_iter(&incident.timeline);
    steps.sort_by_key(|step| step.server.as_deref().map(short_host) != culprit);
    let mut told = std::collections::BTreeSet::new();
    steps.retain(|step| told.insert(&step.who));
    for (at, step) in steps.iter().take(MOST_VICTIMS + 1).enumerate() {
        let lead = span(if at == 0 { "  " } else { "    → " }, MUTED);
        rows.extend(text::hanging(lead, &format!("{} {}", step.who, step.title), PLAIN, width));
    }
    if let Some(more @ 1..) = steps.len().checked_sub(MOST_VICTIMS + 1) {
        rows.push(row([span(format!("    → and {more} more"), MUTED)]));
    }
    rows
}
