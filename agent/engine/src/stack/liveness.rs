//! Which daemons answer on their ports, and when one that does not calls for a person.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use regionwatch_patterns::{Daemon, Fields, Severity, Time, same_host};
use serde::{Deserialize, Serialize};

use crate::Condition;
use crate::records::{Records, Stored, decode};
use crate::report::ProcessState;
use crate::thresholds::THRESHOLDS;

/// One failed probe may be our own pause, or a connection that had gone stale.
const MIN_FAILURES: u32 = 3;
/// Daemons of a host that stop answering within this time stopped together.
const TOGETHER: Duration = Duration::from_secs(15);
const MAX_PROCESSES: usize = 50_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Answer {
    /// Not even its host answered.
    #[default]
    Unreachable,
    /// The connection was accepted, and no reply came.
    Silent,
    Refused,
    /// It is starting, or is a ZooKeeper without a quorum.
    NotServing,
    Standby,
    Serving,
}

/// What its master or NameNode says of a daemon.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Standing {
    #[default]
    Unknown,
    /// It is shutting down in order, which a killed process does not.
    Leaving,
    /// It was decommissioned, or is in maintenance.
    Retired,
    /// It is still in touch with them, so only its web port is away.
    InTouch,
}

/// The latest attempt to reach one daemon.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Probe {
    pub role: Daemon,
    pub host: String,
    /// Tells it from others of its role on that host. For HBase's daemons it is the RPC port.
    pub port: u16,
    /// `host,port,startcode`, for a region server.
    pub server: Option<String>,
    /// The address by which others call it, if they do not use its name.
    pub address: Option<String>,
    pub url: String,
    pub answer: Answer,
    /// When it began to give this answer or, if it gives none, to fail.
    pub since: Time,
    /// How many probes in a row have failed.
    pub failures: u32,
    pub standing: Standing,
    /// Since when `port`, which used to take connections, has not, though its web port answers.
    pub closed_since: Option<Time>,
    /// What else a person should see beside its state, such as "safe mode".
    pub note: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Known {
    pub probe: Probe,
    /// What it last answered. One that never did may be behind a firewall, or on another port.
    pub(super) answered: Option<Answer>,
    /// Its absence has called for a person, which holds until it answers.
    pub(super) is_overdue: bool,
    pub(super) is_asked: bool,
    /// When it was last silent together with all others. They do not all return at once.
    pub(super) blacked_out: Time,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Liveness(BTreeMap<String, Known>);

impl Answer {
    pub fn is_failure(self) -> bool {
        self <= Answer::Refused
    }
}

impl Known {
    fn is_down(&self) -> bool {
        self.probe.answer.is_failure()
            && self.answered.is_some()
            && !matches!(self.probe.standing, Standing::Retired | Standing::InTouch)
    }

    fn has_lasted(&self, wait: Duration, now: Time) -> bool {
        now.since(self.probe.since.max(self.blacked_out)) >= wait
            && (self.probe.failures >= MIN_FAILURES || !self.probe.answer.is_failure())
    }

    pub fn state(&self) -> ProcessState {
        let is_leaving = self.probe.standing == Standing::Leaving && !self.is_overdue;
        match self.probe.answer {
            Answer::Serving if self.probe.closed_since.is_some() => ProcessState::Unresponsive,
            Answer::Serving => ProcessState::Live,
            Answer::Standby => ProcessState::Standby,
            Answer::NotServing => ProcessState::Unknown,
            _ if self.probe.standing == Standing::Retired || is_leaving => ProcessState::Stopped,
            _ if !self.is_down() => ProcessState::Unknown,
            Answer::Refused => ProcessState::Dead,
            Answer::Silent | Answer::Unreachable => ProcessState::Unresponsive,
        }
    }

    fn condition(&self, signature: &str, severity: Severity, text: String) -> Condition {
        let Probe { role, host, port, server, url, since, .. } = &self.probe;
        Condition {
            signature: signature.into(),
            role: *role,
            server: Some(server.as_ref().unwrap_or(host).clone()),
            key: format!("{} {port}", role.as_str()),
            since: Some(*since),
            severity: Some(severity),
            source: url.clone(),
            text,
            ..Condition::default()
        }
    }
}

impl Liveness {
    /// Takes the latest probe of every daemon that is asked. None ends the watch.
    pub fn observe(&mut self, probes: Option<Vec<Probe>>) {
        let Some(mut probes) = probes else { return self.0.clear() };
        self.0.values_mut().for_each(|known| known.is_asked = false);
        // A master may be asked at two addresses, and then the better answer counts.
        probes.sort_by_key(|probe| std::cmp::Reverse(probe.answer));
        for mut probe in probes {
            let key = format!("{} {}:{}", probe.role.as_str(), probe.host, probe.port);
            let before = self.0.get(&key);
            if before.map_or(self.0.len() >= MAX_PROCESSES, |known| known.is_asked) {
                continue;
            }
            let has_failed = probe.answer.is_failure();
            let goes_on = |known: &&Known| {
                known.probe.answer == probe.answer || has_failed && known.probe.answer.is_failure()
            };
            let same = before.filter(goes_on);
            if let Some(Known { probe: earlier, .. }) = same {
                // An agent that restarts does not start the wait again.
                probe.since = probe.since.min(earlier.since);
                probe.failures = probe.failures.max(earlier.failures).min(MIN_FAILURES);
                // Once a frozen process's backlog is full, its host seems to be away.
                if earlier.answer == Answer::Silent && probe.answer == Answer::Unreachable {
                    probe.answer = Answer::Silent;
                }
            }
            let answered =
                if has_failed { before.and_then(|it| it.answered) } else { Some(probe.answer) };
            let is_overdue = has_failed && same.is_some_and(|known| known.is_overdue);
            let blacked_out = same.map(|known| known.blacked_out).unwrap_or_default();
            self.0.insert(key, Known { probe, answered, is_overdue, is_asked: true, blacked_out });
        }
    }

    /// Those that are asked, and those that are still down.
    pub fn iter(&self) -> impl Iterator<Item = &Known> + Clone {
        self.0.values().filter(|known| known.is_asked || known.is_down())
    }

    /// How many of `role` are meant to run.
    pub fn count(&self, role: Daemon) -> usize {
        let is_meant =
            |it: &&Known| it.probe.role == role && it.probe.standing != Standing::Retired;
        self.iter().filter(is_meant).count()
    }

    /// Since when `role` on `host` has been away, while that may still be a planned restart.
    pub fn restarting_since(&self, role: Daemon, host: &str) -> Option<Time> {
        let mut away = self.0.values().filter(|it| it.is_down() && !it.is_overdue);
        let own = away.find(|it| it.probe.role == role && same_host(&it.probe.host, host))?;
        (own.probe.answer == Answer::Refused).then_some(own.probe.since)
    }

    pub fn forget_before(&mut self, time: Time) {
        self.0.retain(|_, known| known.is_asked && !known.is_down() || known.probe.since >= time);
    }

    /// What calls for a person at `now`. `was_drained` is asked of region servers.
    pub fn conditions(&mut self, now: Time, was_drained: impl Fn(&str) -> bool) -> Vec<Condition> {
        for known in self.0.values_mut().filter(|it| it.is_down() && !it.is_overdue) {
            let is_gone = known.probe.answer == Answer::Refused;
            if is_gone && known.probe.server.as_deref().is_some_and(&was_drained) {
                known.probe.standing = Standing::Retired;
            }
        }
        let blackout = self.blackout(now);
        if blackout.is_some() {
            self.0.values_mut().for_each(|known| known.blacked_out = now);
        }
        let crippled = self.roles_without_a_majority();
        let is_vital = |it: &Known| {
            let serves_alone = match it.probe.role {
                Daemon::RegionServer => true,
                Daemon::Master | Daemon::NameNode | Daemon::ResourceManager => {
                    it.answered != Some(Answer::Standby)
                }
                _ => false,
            };
            serves_alone || crippled.contains(&it.probe.role)
        };
        let waits = &THRESHOLDS.liveness;
        let mut struck = BTreeMap::new();
        for known in self.0.values_mut().filter(|it| it.is_down()) {
            let is_urgent = is_vital(known) && known.probe.standing != Standing::Leaving;
            known.is_overdue |=
                known.has_lasted(if is_urgent { waits.vital } else { waits.other }, now);
            if known.is_overdue && known.probe.answer != Answer::Refused {
                struck.insert(known.probe.host.clone(), known.probe.since);
            }
        }
        // What went silent with it shows whether the fault is the host's.
        for known in self.0.values_mut().filter(|it| it.is_down()) {
            let own = known.probe.since;
            let is_together = |since: &Time| since.abs_diff(own) <= TOGETHER;
            known.is_overdue |= struck.get(&known.probe.host).is_some_and(is_together);
        }
        let answering = self.iter().filter(|it| !it.probe.answer.is_failure());
        let hosts_up = BTreeSet::from_iter(answering.map(|it| &it.probe.host));
        let down = self.iter().filter(|it| it.is_down() && it.is_overdue).map(|known| {
            let (signature, what) = match known.probe.answer {
                Answer::Refused => ("process-dead", "refuses connections"),
                Answer::Silent => {
                    ("process-unresponsive", "accepts connections, and sends no reply")
                }
                _ => ("process-unreachable", "cannot be connected to: its host does not answer"),
            };
            let severity = if is_vital(known) { Severity::Critical } else { Severity::Warning };
            let mut condition =
                known.condition(signature, severity, format!("{} {what}", known.probe.url));
            if hosts_up.contains(&known.probe.host) {
                condition.fields.set("host_answers", "yes");
            }
            condition
        });
        down.chain(self.leaderless(now))
            .chain(self.left_out(now))
            .chain(self.walled_off(now))
            .chain(blackout.flatten())
            .collect()
    }

    /// HBase's daemons that nobody can call. If that is all of them, the wall may be around us.
    fn walled_off(&self, now: Time) -> impl Iterator<Item = Condition> {
        let serving = self.iter().filter(|it| it.probe.answer == Answer::Serving);
        let hbase = serving.filter(|it| it.probe.role.is_hbase());
        let (severity, wait) = match hbase.clone().any(|it| it.probe.closed_since.is_none()) {
            true => (Severity::Critical, THRESHOLDS.liveness.vital),
            false => (Severity::Warning, THRESHOLDS.liveness.other),
        };
        hbase.filter_map(move |known| {
            let Probe { url, port, closed_since, .. } = &known.probe;
            let since = closed_since.filter(|since| now.since(*since) >= wait)?;
            let text = format!("{url} answers, but port {port} takes no connection");
            let fields = Fields::default().with("port", port).with("host_answers", "yes");
            let condition = known.condition("rpc-port-closed", severity, text);
            Some(Condition { since: Some(since), fields, ..condition })
        })
    }

    /// Members of an ensemble that serves without them.
    fn left_out(&self, now: Time) -> impl Iterator<Item = Condition> {
        let members = self.iter().filter(|it| it.probe.role == Daemon::ZooKeeper);
        let serves = members.clone().any(|it| it.probe.answer >= Answer::Standby);
        let idle = members.filter(move |it| serves && it.probe.answer == Answer::NotServing);
        idle.filter(move |it| it.has_lasted(THRESHOLDS.liveness.other, now)).map(|it| {
            it.condition(
                "out-of-quorum",
                Severity::Warning,
                format!("{} is not serving requests", it.probe.url),
            )
        })
    }

    /// Set when no host of several answers or refuses, which may as well be our own network.
    fn blackout(&self, now: Time) -> Option<Option<Condition>> {
        let known = self.iter().filter(|it| it.answered.is_some() && !it.is_overdue);
        let hosts = BTreeSet::from_iter(known.clone().map(|it| &it.probe.host)).len();
        let is_silent = |it: &Known| it.probe.answer <= Answer::Silent;
        let last = known.clone().max_by_key(|it| it.probe.since)?;
        (hosts > 1 && known.clone().all(is_silent)).then(|| {
            (now.since(last.probe.since) >= THRESHOLDS.liveness.vital).then(|| Condition {
                signature: "nothing-answers".into(),
                since: known.clone().map(|it| it.probe.since).min(),
                fields: Fields::default().with("hosts", hosts),
                source: "polling".into(),
                text: format!("None of {} daemons on {hosts} hosts answers.", known.count()),
                ..Condition::default()
            })
        })
    }

    fn roles_without_a_majority(&self) -> BTreeSet<Daemon> {
        let is_crippled = |role: &Daemon| {
            let down = self.iter().filter(|it| it.probe.role == *role && it.is_down()).count();
            2 * down >= self.count(*role)
        };
        let roles = [Daemon::ZooKeeper, Daemon::JournalNode, Daemon::DataNode];
        roles.into_iter().filter(is_crippled).collect()
    }

    /// Services whose daemons all answer, while none of them serves.
    fn leaderless(&self, now: Time) -> impl Iterator<Item = Condition> {
        let idle = [
            (Daemon::NameNode, Answer::Standby, "none-active", "is a standby, like every other"),
            (
                Daemon::ResourceManager,
                Answer::Standby,
                "none-active",
                "is a standby, like every other",
            ),
            (Daemon::ZooKeeper, Answer::NotServing, "no-quorum", "is not serving requests"),
        ];
        idle.into_iter().filter_map(move |(role, answer, signature, what)| {
            let mut all = self.iter().filter(|it| it.probe.role == role);
            let last = all.clone().max_by_key(|it| it.probe.since)?;
            let text = format!("{} {what}", last.probe.url);
            // One whose peers we know nothing of may have an active one beside it.
            (all.clone().count() > 1
                && all.all(|it| it.probe.answer == answer)
                && last.has_lasted(THRESHOLDS.liveness.leaderless, now))
            .then(|| last.condition(signature, Severity::Critical, text))
        })
    }
}

impl Stored for Liveness {
    fn save(&self, records: &mut dyn Records) {
        for (key, known @ Known { probe, .. }) in &self.0 {
            let changing = (
                probe.since,
                probe.answer as u8,
                probe.standing as u8,
                probe.closed_since,
                &probe.server,
                known.is_overdue,
            );
            records.put_by("process", key, changing, known);
        }
    }

    fn load(&mut self, kind: &str, key: &str, json: &str) -> Result<bool, String> {
        Ok(kind == "process"
            && decode(json).map(|it| self.0.insert(key.to_owned(), it)).map(|_| true)?)
    }
}
