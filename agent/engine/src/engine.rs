//! The engine's face: events and measurements in, a report out.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use jiff::tz::TimeZone;
use regionwatch_patterns::{Catalogue, Event, EventKind, FactKind, Time, Trait};
use serde::{Deserialize, Serialize};

use crate::balance::{self, Assessment};
use crate::cluster::Cluster;
use crate::diagnosis::{self, Context, Diagnosis};
use crate::ledger::Ledger;
use crate::memory::{FindingGroup, Memory};
use crate::protocol::{PlanOptions, Request, Response};
use crate::report::{Incident, Report, SCHEMA, Server};
use crate::{Condition, nic};

/// The source of the conditions that come from judging region placement.
const BALANCE: &str = "balance";
/// A running agent tells a new template from a routine one by this much of its past.
const BASELINE: Duration = Duration::from_secs(6 * 3600);
const HOUR: Duration = Duration::from_secs(3600);

#[derive(Clone, Debug)]
pub struct Settings {
    pub cluster: Option<String>,
    pub zone: TimeZone,
    /// Findings before this are left out. Earlier lines still count for placement.
    pub since: Option<Time>,
    /// Everything after this is left out.
    pub until: Option<Time>,
    pub balance: balance::Settings,
}

impl Default for Settings {
    fn default() -> Settings {
        let balance = balance::Settings::default();
        Settings { cluster: None, zone: TimeZone::UTC, since: None, until: None, balance }
    }
}

/// All that the engine knows. An agent stores it with the file offsets that it came from.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    memory: Memory,
    ledger: Ledger,
    cluster: Cluster,
    nic: nic::Monitor,
}

pub struct Engine {
    catalogue: Arc<Catalogue>,
    settings: Settings,
    state: State,
}

impl Engine {
    pub fn new(catalogue: Arc<Catalogue>, settings: Settings) -> Engine {
        Engine::restore(catalogue, settings, State::default())
    }

    pub fn restore(catalogue: Arc<Catalogue>, settings: Settings, state: State) -> Engine {
        Engine { catalogue, settings, state }
    }

    pub fn reconfigure(&mut self, catalogue: Arc<Catalogue>, settings: Settings) {
        (self.catalogue, self.settings) = (catalogue, settings);
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    pub fn catalogue(&self) -> &Arc<Catalogue> {
        &self.catalogue
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn cluster(&self) -> &Cluster {
        &self.state.cluster
    }

    pub fn cluster_mut(&mut self) -> &mut Cluster {
        &mut self.state.cluster
    }

    pub fn nic(&self) -> &nic::Monitor {
        &self.state.nic
    }

    /// The latest time in any log.
    pub fn end_of_logs(&self) -> Option<Time> {
        self.state.memory.logs.end
    }

    /// Takes in an event from history. Files may come in any order.
    pub fn observe(&mut self, event: &Event) {
        self.take(event, None);
    }

    /// Takes in an event that has just been written. Whether its trouble goes on is judged by
    /// `now`, so that a log in another zone still alerts.
    pub fn observe_arriving(&mut self, mut event: Event, now: Time) {
        event.time.get_or_insert(now);
        event.last.get_or_insert(now);
        self.take(&event, Some(now));
    }

    fn take(&mut self, event: &Event, arrived: Option<Time>) {
        if let Some(until) = self.settings.until.filter(|until| event.time > Some(*until)) {
            if event.kind != EventKind::Fact(FactKind::LogAdvanced) {
                return;
            }
            // The log went on, so it was alive at that moment, if it had begun by then.
            if event.fields.number("from").is_none_or(|from| Time(from as i64) > until) {
                return;
            }
            let cut_short = Event { time: Some(until), last: Some(until), ..event.clone() };
            return self.take(&cut_short, arrived);
        }
        let is_finding = matches!(event.kind, EventKind::Finding(_));
        let signature = is_finding.then(|| self.catalogue.signature(&event.rule)).flatten();
        if !is_finding || signature.is_some_and(|signature| signature.has(Trait::Fatal)) {
            self.state.cluster.observe(event);
        }
        if !is_finding || event.last.is_none() || event.last >= self.settings.since {
            self.state.memory.observe(event, arrived, &self.catalogue);
        }
    }

    pub fn observe_nic(&mut self, sample: nic::Sample) {
        self.state.nic.observe(sample);
    }

    /// Replaces the conditions that `source` reported before.
    pub fn set_conditions(&mut self, source: &str, conditions: Vec<Condition>, now: Time) {
        self.hold(source, conditions, Some(now));
    }

    fn hold(&mut self, source: &str, conditions: Vec<Condition>, now: Option<Time>) {
        self.state.memory.groups.set_conditions(source, conditions, now, |condition| {
            let rated = self.catalogue.signature(&condition.signature)?.rate(&mut condition.fields);
            condition.severity.or(rated)
        });
    }

    /// `incident` may be the start of an id in the last report.
    pub fn acknowledge(&mut self, incident: &str, by: &str, now: Time) -> Result<(), String> {
        self.state.ledger.acknowledge(incident, by, now)
    }

    /// Drops what ended before `time`, except what open incidents rest on.
    pub fn forget_before(&mut self, time: Time) {
        let open = self.state.ledger.open_groups();
        self.state.memory.forget_before(time, |group| open.contains(&group.key));
        self.state.cluster.forget_before(time);
    }

    /// The state of things at `now`, or without it at the end of the logs. The caller adds what
    /// only it knows: `input` and `agent`.
    pub fn report(&mut self, now: Option<Time>) -> Report {
        let time = now.or(self.end_of_logs());
        if let Some(now) = now {
            self.set_conditions("nic", self.state.nic.conditions(now), now);
            let State { memory, ledger, .. } = &mut self.state;
            let quoted = ledger.groups();
            memory
                .groups
                .forget_unknown_before(now - BASELINE, |group| quoted.contains(&group.key));
        }
        // The verdict rests on the failures, and then the placement may explain some of them.
        let diagnosis = self.diagnose(now, |group| !is_from_balance(group));
        let failures = self.state.ledger.clone().enter(diagnosis.incidents.clone());
        let Assessment { mut servers, balance, conditions } =
            self.assess(&failures, now, &PlanOptions::default());
        self.hold(BALANCE, conditions, time);
        let Diagnosis { findings, incidents, concerns, processes } =
            match self.state.memory.groups.iter().any(is_from_balance) {
                true => self.diagnose(now, |_| true),
                false => diagnosis,
            };
        let mut incidents = self.state.ledger.enter(incidents);
        incidents
            .sort_by_key(|i| Reverse((i.severity, i.is_open(), i.last_evidence, i.families.len())));
        incidents.iter_mut().for_each(|incident| incident.load = load_of(incident, &servers));
        if let Some(time) = time {
            self.add_health_figures(&mut servers, time);
        }
        let memory = &self.state.memory;
        Report {
            schema: SCHEMA,
            cluster: self.settings.cluster.clone(),
            time,
            timezone: self.settings.zone.iana_name().map(str::to_owned),
            hbase_version: self.version().map(str::to_owned),
            findings,
            incidents,
            concerns,
            processes,
            servers,
            balance,
            activity: time.map(|end| memory.activity.chart(end, now.is_none())).unwrap_or_default(),
            ..Report::default()
        }
    }

    /// Answers the requests that need no more than the engine.
    pub fn answer(&self, request: &Request, now: Option<Time>) -> Option<Response> {
        Some(match request {
            Request::Server { name } => match balance::detail(&self.state.cluster, name) {
                Some(detail) => Response::Server(detail),
                None => Response::Refused(format!("no server is known as {name}")),
            },
            Request::Plan(options) => {
                let diagnosis = self.diagnose(now, |group| !is_from_balance(group));
                let failures = self.state.ledger.clone().enter(diagnosis.incidents);
                let balance = self.assess(&failures, now, options).balance;
                Response::Plan { script: balance::script(&balance, self.version()), balance }
            }
            _ => return None,
        })
    }

    fn version(&self) -> Option<&str> {
        self.state.memory.version().or(self.state.cluster.version())
    }

    fn diagnose(&self, now: Option<Time>, include: impl Fn(&FindingGroup) -> bool) -> Diagnosis {
        let State { memory, cluster, .. } = &self.state;
        let window = (self.settings.since, self.settings.until);
        diagnosis::diagnose(&Context::new(&self.catalogue, memory, cluster, now, window), include)
    }

    fn assess(
        &self,
        failures: &[Incident],
        now: Option<Time>,
        options: &PlanOptions,
    ) -> Assessment {
        let time = now.or(self.end_of_logs());
        balance::assess(
            &self.state.cluster,
            failures,
            &self.settings.balance,
            time,
            self.version(),
            options,
        )
    }

    fn add_health_figures(&self, servers: &mut [Server], time: Time) {
        let pauses = self.state.memory.pauses_since(time - HOUR, &self.catalogue);
        for server in servers {
            let host = regionwatch_patterns::host_of(&server.name);
            let by = |name| pauses.get(name).copied();
            server.pauses = by(server.name.as_str())
                .or_else(|| by(regionwatch_patterns::short_host(host)))
                .unwrap_or(0);
            server.nic_errors = self.state.nic.errors_last_hour(host, time);
        }
    }
}

fn is_from_balance(group: &FindingGroup) -> bool {
    group.hold.as_ref().is_some_and(|hold| hold.source == BALANCE)
}

/// How many regions the incident's first live server holds, against its fair share.
fn load_of(incident: &Incident, servers: &[Server]) -> Option<String> {
    let is_live = |server: &&Server| server.state == crate::report::ServerState::Live;
    let named = |name: &String| {
        let is_it = |server: &&Server| {
            server.name == *name
                || !name.contains(',') && regionwatch_patterns::same_host(name, &server.name)
        };
        servers.iter().filter(is_live).find(is_it)
    };
    let server = incident.servers.iter().take(3).find_map(named).filter(|_| incident.is_open())?;
    let (host, share) = (regionwatch_patterns::short_host(&server.name), server.share?);
    Some(format!("{host} holds {} regions; its fair share is {share}.", server.regions))
}
