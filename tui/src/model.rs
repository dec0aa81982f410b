//! A report, with what the views need from it worked out once.

use std::cmp::Reverse;
use std::collections::HashMap;

use jiff::tz::TimeZone;
use ratatui::style::Style;
use ratatui::text::Span;
use regionwatch_engine::report::{Health, Incident, Report, Server, ServerState, Verdict};
use regionwatch_patterns::{Severity, Time};

use crate::cursor::Keyed;
use crate::names::{self, Names};
use crate::text;
use crate::theme::{ACCENT, CRITICAL, GOOD, MUTED, WARNING};

/// How a server is doing, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Healthy,
    Stopped,
    Unknown,
    Warning,
    Critical,
    Dead,
}

impl Status {
    pub fn look(self) -> (&'static str, &'static str, Style) {
        match self {
            Status::Healthy => ("●", "healthy", GOOD),
            Status::Stopped => ("○", "stopped", MUTED),
            Status::Unknown => ("?", "unknown", MUTED),
            Status::Warning => ("▲", "warning", WARNING),
            Status::Critical => ("■", "critical", CRITICAL),
            Status::Dead => ("✗", "dead", CRITICAL),
        }
    }
}

#[derive(Debug)]
pub struct Node {
    pub server: Server,
    pub label: String,
    pub status: Status,
    crowding: Option<(&'static str, Style)>,
    key: String,
}

impl Node {
    pub fn mark(&self) -> Span<'static> {
        let (mark, _, style) = self.status.look();
        text::span(format!("{mark} "), style)
    }

    /// The most telling word for its state.
    pub fn state(&self) -> &'static str {
        match (self.status, self.server.health) {
            (Status::Dead | Status::Stopped, _) => self.status.look().1,
            (_, Health::Sick) => "sick",
            (_, Health::Overloaded) => "overloaded",
            (Status::Unknown, _) if self.server.stale => "stale",
            (Status::Healthy, _) if self.server.draining => "draining",
            (Status::Healthy, _) => self.crowding.map_or("healthy", |(word, _)| word),
            _ => self.status.look().1,
        }
    }

    pub fn state_style(&self) -> Style {
        match self.status {
            Status::Healthy => self.crowding.map_or(MUTED, |(_, style)| style),
            other => other.look().2,
        }
    }

    /// `60`; `60+` where there may be more; `60/200` under capacity rules.
    pub fn regions(&self) -> String {
        let is_floor = !self.server.regions_exact && self.server.state == ServerState::Live;
        let count = format!("{}{}", self.server.regions, if is_floor { "+" } else { "" });
        self.server.limit.map_or(count.clone(), |limit| format!("{count}/{limit}"))
    }

    pub fn requests(&self) -> Option<f64> {
        let rates = [self.server.reads_per_second, self.server.writes_per_second];
        rates.into_iter().flatten().reduce(|reads, writes| reads + writes)
    }
}

impl Keyed for &Node {
    fn key(&self) -> &str {
        &self.key
    }
}

impl Keyed for &Incident {
    fn key(&self) -> &str {
        &self.id
    }

    fn answers_to(&self, id: &str) -> bool {
        self.id == id || self.merged.iter().any(|merged| merged == id)
    }
}

pub struct Model {
    /// Its incidents are open first, then worst first. Its servers are in `nodes`.
    pub report: Report,
    /// By name.
    pub nodes: Vec<Node>,
    pub names: Names,
    pub zone: TimeZone,
    pub open: usize,
    /// Who is at the keyboard.
    pub user: String,
    /// The load that fills a bar.
    full: f64,
    by_capacity: bool,
}

impl Model {
    pub fn new(mut report: Report, user: &str) -> Model {
        let at_rest = report.agent.is_none();
        report.incidents.sort_by_cached_key(|incident| match incident.is_open() {
            // In old logs, whether an incident outlasts them says little about its weight.
            _ if at_rest => (0, Reverse(incident.severity), Reverse(None)),
            true => (0, Reverse(incident.severity), Reverse(None)),
            false => (1, Reverse(Severity::Info), Reverse(incident.end)),
        });
        let servers = std::mem::take(&mut report.servers);
        let names = Names::new(servers.iter().map(|server| server.name.as_str()));
        let nodes = nodes(servers, &report, &names);
        let parse = |name| jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(name).ok();
        let zone = report.timezone.as_deref().and_then(parse);
        let live = || nodes.iter().filter(|node| node.server.state == ServerState::Live);
        let mut model = Model {
            open: report.incidents.iter().filter(|incident| incident.is_open()).count(),
            zone: zone.unwrap_or_else(TimeZone::system),
            user: user.to_owned(),
            by_capacity: live().count() > 0 && live().all(|node| node.server.limit.is_some()),
            full: 1.0,
            report,
            nodes,
            names,
        };
        let loads = model.nodes.iter().map(|node| model.part(node, node.server.regions));
        model.full = loads.fold(1.0, f64::max);
        model
    }

    /// Whether this is a scan of old logs, which no agent stands behind.
    pub fn at_rest(&self) -> bool {
        self.report.agent.is_none()
    }

    /// The agent's present. A report in which nothing changes is not made again every second.
    pub fn now(&self) -> Time {
        let last_poll = self.report.agent.as_ref().and_then(|agent| agent.last_poll);
        self.report.time.max(last_poll).unwrap_or_default()
    }

    pub fn is_concern(&self, incident: &Incident) -> bool {
        self.report.concerns.iter().any(|concern| std::ptr::eq(concern, incident))
    }

    pub fn incident(&self, id: &str) -> Option<&Incident> {
        self.report.incidents.iter().chain(&self.report.concerns).find(|it| it.answers_to(id))
    }

    /// The server of that name or, failing that, its successor or the one on that host.
    pub fn node(&self, name: &str) -> Option<&Node> {
        let exact = self.nodes.iter().find(|node| node.server.name == name);
        exact.or_else(|| self.nodes.iter().rfind(|node| self.names.covers(name, &node.server.name)))
    }

    /// How much of a bar `regions` fill on `node`: by capacity where there are rules.
    pub fn part(&self, node: &Node, regions: u64) -> f64 {
        match node.server.limit {
            Some(limit) if self.by_capacity => regions as f64 / limit.max(1) as f64 / self.full,
            None if self.by_capacity => 0.0,
            _ => regions as f64 / self.full,
        }
    }

    pub fn load_style(&self, node: &Node, regions: u64) -> Style {
        match node.server.state {
            ServerState::Dead | ServerState::Stopped => MUTED,
            _ => {
                crowding(&node.server, regions, self.report.balance.verdict).map_or(ACCENT, |c| c.1)
            }
        }
    }

    /// The bar of a server that holds `regions`, with a tick at its fair share.
    pub fn bar(&self, node: &Node, regions: u64, width: usize) -> [Span<'static>; 2] {
        let share = node.server.share.map(|share| self.part(node, share));
        text::bar(self.part(node, regions), share, width, self.load_style(node, regions))
    }

    /// The time of day, with the date unless it is plain from the present.
    pub fn when(&self, time: Option<Time>) -> String {
        text::or_dash(time, |time| {
            let pattern = match self.now().since(time).as_secs() / 3600 {
                ..20 => "%H:%M:%S",
                20..7200 => "%b %d %H:%M",
                _ => "%Y-%m-%d %H:%M",
            };
            time.format(&self.zone, pattern)
        })
    }

    pub fn clock(&self, time: Option<Time>) -> String {
        text::or_dash(time, |time| time.format(&self.zone, "%H:%M:%S"))
    }
}

/// Whether so many regions are too many for the server. The verdict itself is the engine's.
fn crowding(server: &Server, regions: u64, verdict: Verdict) -> Option<(&'static str, Style)> {
    let is_well_over = |share: u64| regions as f64 > (share as f64 * 1.2).ceil();
    if server.limit.is_some_and(|limit| regions > limit) {
        return Some(("over limit", CRITICAL));
    }
    let is_over = verdict != Verdict::Balanced && server.share.is_some_and(is_well_over);
    is_over.then_some(("over share", WARNING))
}

fn nodes(mut servers: Vec<Server>, report: &Report, names: &Names) -> Vec<Node> {
    let mut troubles: HashMap<&str, HashMap<&str, Severity>> = HashMap::new();
    for incident in report.incidents.iter().filter(|incident| incident.is_open()) {
        for subject in &incident.servers {
            let worst = troubles.entry(names::short(subject)).or_default();
            let worst = worst.entry(subject).or_default();
            *worst = incident.severity.max(*worst);
        }
    }
    servers.sort_by(|a, b| names::natural(&a.name, &b.name));
    let mut nodes: Vec<Node> = Vec::with_capacity(servers.len());
    for server in servers {
        // A server that has restarted is listed once, as it is now, and a selection stays on it.
        let key = names::address(&server.name).to_owned();
        nodes.pop_if(|earlier| earlier.key == key);
        let on_host = troubles.get(names::short(&server.name)).into_iter().flatten();
        let own = on_host.filter(|(subject, _)| names.covers(subject, &server.name));
        let status = match (server.state, own.map(|(_, severity)| *severity).max()) {
            (ServerState::Dead, _) => Status::Dead,
            (ServerState::Stopped, _) => Status::Stopped,
            (_, Some(Severity::Critical)) => Status::Critical,
            (_, Some(_)) => Status::Warning,
            _ if server.health != Health::Healthy => Status::Warning,
            (ServerState::Live, _) if !server.stale => Status::Healthy,
            _ => Status::Unknown,
        };

        let crowding = crowding(&server, server.regions, report.balance.verdict);
        nodes.push(Node { label: names.label(&server.name), key, status, crowding, server });
    }
    nodes
}
