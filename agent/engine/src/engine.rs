//! The engine's face: events and measurements in, a report out.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::tz::TimeZone;
use regionwatch_patterns::{Catalogue, Event, EventKind, FactKind, Time, Trait};

use crate::archive::Archive;
use crate::balance::{self, Assessment};
use crate::cluster::Cluster;
use crate::diagnosis::{self, Context, Diagnosis};
use crate::ledger::Ledger;
use crate::memory::{FindingGroup, Memory};
use crate::protocol::{PlanOptions, Request, Response};
use crate::records::{Records, Stored, load_any};
use crate::report::{Acknowledgement, Incident, Report, SCHEMA, Server};
use crate::stack::{Liveness, Probe};
use crate::{Condition, nic, recurrence};

/// The source of the conditions that come from judging region placement.
const BALANCE: &str = "balance";
/// A running agent tells a new template from a routine one by this much of its past, and takes
/// what has been over for as long to be final.
pub const BASELINE: Duration = Duration::from_secs(6 * 3600);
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
#[derive(Clone, Debug, Default)]
pub struct State {
    pub(crate) memory: Memory,
    pub(crate) ledger: Ledger,
    pub(crate) cluster: Cluster,
    pub(crate) nic: nic::Monitor,
    pub(crate) liveness: Liveness,
    pub(crate) archive: Archive,
}

impl Stored for State {
    fn save(&self, records: &mut dyn Records) {
        let State { memory, ledger, cluster, nic, liveness, archive } = self;
        let parts: [&dyn Stored; 6] = [memory, ledger, cluster, nic, liveness, archive];
        parts.iter().for_each(|part| part.save(records));
    }

    fn load(&mut self, kind: &str, key: &str, json: &str) -> Result<bool, String> {
        let State { memory, ledger, cluster, nic, liveness, archive } = self;
        load_any([memory, ledger, cluster, nic, liveness, archive], kind, key, json)
    }
}

impl State {
    /// Call once every record has been loaded.
    pub fn finish_loading(&mut self) {
        self.cluster.drop_dangling();
    }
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

    /// Takes the latest probe of every daemon that is asked. None says that none is any more.
    pub fn observe_probes(&mut self, probes: Option<Vec<Probe>>) {
        for probe in probes.iter().flatten() {
            probe.address.iter().for_each(|it| self.state.memory.learn_name(it, &probe.host));
        }
        self.state.liveness.observe(probes);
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
    pub fn acknowledge(&mut self, incident: &str, by: Acknowledgement) -> Result<(), String> {
        let State { ledger, archive, .. } = &mut self.state;
        let result = ledger.acknowledge(incident, by.clone());
        result.or_else(|refusal| archive.acknowledge(incident, by).then_some(()).ok_or(refusal))
    }

    /// Takes what was over before `horizon` to be final. Logs from before then must all have been read.
    pub fn conclude(&mut self, horizon: Time, now: Time) {
        let incidents = self.report(Some(now)).incidents;
        let mut context = self.context(Some(now));
        context.is_itemised = true;
        let items = diagnosis::diagnose(&context, |_| true).items;
        let State { memory, ledger, archive, .. } = &mut self.state;
        let is_recent = |it: &FindingGroup| {
            it.holds() || it.last.max(it.arrived).is_none_or(|last| last >= horizon)
        };
        let mut kept =
            BTreeSet::from_iter(memory.groups.iter().filter(|it| is_recent(it)).map(|it| it.key));
        let (mut concluded, mut beginnings) = (BTreeSet::new(), Vec::new());
        for incident in incidents {
            let groups = ledger.groups_of(&incident.id).to_vec();
            let has_ended = incident
                .end
                .is_some_and(|end| end.max(incident.last_evidence.unwrap_or(end)) < horizon);
            if !has_ended || groups.iter().any(|key| kept.contains(key)) {
                kept.extend(groups);
                beginnings.extend(incident.start.map(|start| start - HOUR..=start + HOUR));
            } else if !groups.is_empty() {
                ledger.remove(&incident.id);
                concluded.extend(groups);
                archive.add_incident(incident);
            }
        }
        // What was logged around the start of an incident may be why it is read as it is.
        let is_around = |it: &FindingGroup| {
            it.last.is_some_and(|last| beginnings.iter().any(|span| span.contains(&last)))
        };
        kept.extend(
            memory
                .groups
                .iter()
                .filter(|it| is_around(it) && !concluded.contains(&it.key))
                .map(|it| it.key),
        );
        let remembered = BTreeMap::from_iter(memory.groups.iter().map(|it| (it.key, it.arrived)));
        for (key, finding) in items.into_iter().filter(|(key, _)| !kept.contains(key)) {
            let ended = finding.last.max(remembered.get(&key).copied().flatten());
            if remembered.contains_key(&key) || ended.is_some_and(|ended| ended < horizon) {
                archive.add_finding(finding, ended.unwrap_or(horizon));
            }
        }
        // Those of a signature that is no longer known wait for it to come back.
        memory.groups.retain(|it| {
            kept.contains(&it.key) || self.catalogue.signature(&it.signature).is_none()
        });
        archive.horizon = archive.horizon.max(Some(horizon)).min(Some(now));
    }

    /// The incidents that are final, and have not been forgotten.
    pub fn concluded(&self) -> impl Iterator<Item = &Incident> {
        self.state.archive.incidents()
    }

    /// How far each log of a fleet's `node` has been read, by its stream.
    pub fn log_ends(&self, node: &str) -> BTreeMap<String, Time> {
        let logs = self.state.memory.logs.iter().map(|(_, log)| log);
        let own = logs.filter(|log| log.origin.node.as_deref() == Some(node));
        own.filter_map(|log| Some((log.origin.stream.clone(), log.end?.0))).collect()
    }

    /// Drops what ended before `time`, except what open incidents rest on.
    pub fn forget_before(&mut self, time: Time) {
        let open = self.state.ledger.open_groups();
        self.state.memory.forget_before(time, |group| open.contains(&group.key));
        self.state.cluster.forget_before(time);
        self.state.liveness.forget_before(time);
        self.state.archive.forget_before(time);
    }

    /// The state of things at `now`, or without it at the end of the logs. The caller adds what
    /// only it knows: `input` and `agent`.
    pub fn report(&mut self, now: Option<Time>) -> Report {
        let time = now.or(self.end_of_logs());
        if let Some(now) = now {
            self.set_conditions("nic", self.state.nic.conditions(now), now);
            let State { liveness, cluster, .. } = &mut self.state;
            let losses = std::cell::LazyCell::new(|| cluster.losses());
            let down = liveness.conditions(now, |server| losses.was_drained(server));
            self.set_conditions("liveness", down, now);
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
        let Diagnosis { findings, incidents, concerns, processes, .. } =
            match self.state.memory.groups.iter().any(is_from_balance) {
                true => self.diagnose(now, |_| true),
                false => diagnosis,
            };
        let mut incidents = self.state.ledger.enter(incidents);
        incidents.extend(self.state.archive.latest_incidents());
        recurrence::mark(&mut incidents, &self.settings.zone);
        let findings = self.state.archive.with_findings(findings, &self.catalogue);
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
        diagnosis::diagnose(&self.context(now), include)
    }

    fn context(&self, now: Option<Time>) -> Context<'_> {
        let State { memory, cluster, liveness, ledger, archive, .. } = &self.state;
        let window = (self.settings.since, self.settings.until);
        let mut context = Context::new(&self.catalogue, memory, cluster, liveness, now, window);
        context.concluded = archive.horizon.map(|horizon| (horizon, ledger.groups()));
        context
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
