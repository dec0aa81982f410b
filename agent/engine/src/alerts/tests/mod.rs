use regionwatch_patterns::Severity::{self, Critical, Warning};

use super::Kind::*;
use super::*;
use crate::report::{Acknowledgement, IncidentState, Silence, Step};

const START: Time = Time(1_714_564_800_000);
const MINUTE: u64 = 60;
const HOUR: u64 = 3600;

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

fn destination(name: &str) -> Destination {
    Destination { name: name.into(), own_failure: format!("{name}-failing"), ..Default::default() }
}

fn add_step(incident: &mut Incident, family: &str, severity: Severity) {
    incident.families.push(family.into());
    incident.severity = incident.severity.max(severity);
    let (signature, family) = (family.into(), family.into());
    incident.timeline.push(Step { signature, family, severity, ..Step::default() });
}

/// An agent with a clock. Its alerter is stored and read back around every message.
struct Agent {
    alerter: Alerter,
    policy: Policy,
    incidents: Vec<Incident>,
    now: Time,
}

impl Agent {
    fn starting() -> Agent {
        let policy = Policy { destinations: vec![destination("ops")], ..Policy::default() };
        let mut alerter = Alerter::default();
        alerter.start(START);
        Agent { alerter, policy, incidents: Vec::new(), now: START }
    }

    fn new() -> Agent {
        let mut agent = Agent::starting();
        agent.catch_up();
        agent
    }

    fn catch_up(&mut self) {
        assert_eq!(self.tick(), []);
        self.alerter.caught_up();
    }

    fn open(&mut self, host: &str, severity: Severity) -> &mut Incident {
        let mut incident = Incident {
            id: host.into(),
            title: format!("{host} paused"),
            root_cause: "jvm-pause".into(),
            servers: vec![format!("{host}.example.com,16020,1")],
            start: Some(self.now),
            last_evidence: Some(self.now),
            ..Incident::default()
        };
        add_step(&mut incident, "jvm-pause", severity);
        self.incidents.push(incident);
        self.incident(host)
    }

    fn incident(&mut self, id: &str) -> &mut Incident {
        self.incidents.iter_mut().rfind(|incident| incident.id == id).unwrap()
    }

    fn resolve(&mut self, id: &str) {
        self.incident(id).state = IncidentState::Resolved;
    }

    fn remove(&mut self, id: &str) -> Incident {
        let at = self.incidents.iter().position(|incident| incident.id == id).unwrap();
        self.incidents.remove(at)
    }

    fn merge(&mut self, part: &str, whole: &str) {
        let part = self.remove(part);
        let whole = self.incident(whole);
        whole.merged.extend(ids(&part).cloned());
        whole.servers.extend(part.servers);
        whole.severity = whole.severity.max(part.severity);
        whole.last_evidence = whole.last_evidence.max(part.last_evidence);
    }

    fn silence(&mut self, minutes: u64, silence: Silence) -> String {
        let until = self.now + seconds(minutes * MINUTE);
        self.alerter.silences.add(Silence { until, ..silence }, self.now).unwrap()
    }

    fn tick(&mut self) -> Vec<Notification> {
        let sent = self.alerter.notify(&self.policy, &mut self.incidents, self.now);
        if !sent.is_empty() {
            let stored = serde_json::to_string(&self.alerter).unwrap();
            assert_eq!(self.alerter, serde_json::from_str(&stored).unwrap());
        }
        sent
    }

    fn run(&mut self, length: u64) -> Vec<Notification> {
        let step = if length > HOUR { 30 } else { 1 };
        let mut sent = self.tick();
        for _ in 0..length / step {
            self.now = self.now + seconds(step);
            sent.extend(self.tick());
        }
        sent
    }

    /// Each message as the seconds since the start, and the kinds of its notices.
    fn log(&mut self, length: u64) -> Vec<(u64, Vec<Kind>)> {
        self.run(length)
            .iter()
            .map(|sent| (sent.time.since(START).as_secs(), kinds(sent)))
            .collect()
    }

    fn one(&mut self, length: u64) -> Notification {
        let mut sent = self.run(length);
        assert_eq!(sent.len(), 1, "{:?}", sent.iter().map(kinds).collect::<Vec<_>>());
        sent.remove(0)
    }
}

fn kinds(message: &Notification) -> Vec<Kind> {
    message.notices.iter().map(|notice| notice.kind).collect()
}

mod restarts;
mod routing;
mod timing;
