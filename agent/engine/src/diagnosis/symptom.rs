//! A group of findings in its setting: which process it is about, whom it blames, and when it began.

use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::time::Duration;

use foldhash::quality::FixedState;
use regionwatch_patterns::{
    Blames, Component, Daemon, Header, Level, Severity, Signature, Time, Trait, Traits,
    UNRECOGNISED, host_of, innermost_exception,
};

use super::context::{Context, THREAD_SLACK};
use super::scope::{self, Scope};
use super::subject;
use crate::memory::{FindingGroup, Logs, job_number};

use crate::topology::Process;

/// The other end of calls that failed.
#[derive(Clone, Debug)]
pub struct Callee<'a> {
    pub process: Process<'a>,
    /// From when to when they failed. Empty where the log has no time.
    pub streaks: Vec<(Time, Time)>,
}

#[derive(Clone, Debug)]
pub struct Symptom<'a> {
    pub group: &'a FindingGroup,
    pub signature: &'a Signature,
    pub process: Process<'a>,
    /// The instance that it ends in. A daemon's own records may run on across quick restarts.
    pub last_instance: Option<usize>,
    /// A hash of its file's name, which is quicker to compare.
    pub file: u64,
    /// From when the trouble began to when it was last seen. Estimated where the log has no time.
    pub span: Option<(Time, Time)>,
    /// What its records name as the other end.
    pub peers: Vec<Process<'a>>,
    /// Those that it blames, if it is a failed call.
    pub callees: Vec<Callee<'a>>,
    /// The servers that hold the regions which it names.
    pub homes: BTreeSet<&'a str>,
    /// The number of each job that it names.
    pub jobs: BTreeSet<String>,
    pub level: Level,
    /// For an unknown record: how the call failed, by its exception.
    pub traits: Traits,
    /// The innermost exception of its first record, if that says anything.
    pub exception: Option<&'a str>,
    /// For a death that gives no reason: the key of the unknown record that may.
    pub suspect: Option<u64>,
    /// It calls for a person, whether or not it is joined to anything.
    pub alarming: bool,
    pub scope: Scope,
    /// It may explain an incident, but never opens one.
    pub suppressed: bool,
    /// How grave it is shown to be: its group's, unless a deliberate stop explains it.
    pub shown_severity: Severity,
}

impl<'a> Symptom<'a> {
    pub fn new(group: &'a FindingGroup, context: &'a Context) -> Option<Symptom<'a>> {
        let signature = context.catalogue.signature(&group.signature)?;
        let (span, instance) = subject::span_and_instance(group, signature, context);
        let process = subject::process(group, signature, instance, span.map(|it| it.1), context);
        let text =
            group.evidence.first().filter(|_| group.hold.is_none()).map_or("", |it| &it.text);
        let stream = Logs::stream_of(&group.origin);
        let last =
            group.last.filter(|_| group.count > 1 && process.stream.as_ref() == Some(&stream));
        let last_instance = last.and_then(|last| context.instances().in_stream(&stream, last));
        let mut symptom = Symptom {
            last_instance: last_instance.or(process.instance),
            group,
            signature,
            process,
            file: FixedState::default().hash_one((&group.origin.node, &group.origin.file)),
            span,
            peers: Vec::new(),
            callees: Vec::new(),
            homes: group.regions.iter().filter_map(|it| context.cluster.server_of(it)).collect(),
            jobs: jobs(group),
            level: Header::of(text).level,
            traits: Traits::default(),
            exception: innermost_exception(text)
                .filter(|it| !context.catalogue.is_uninformative(it)),
            alarming: meets_trigger(group, signature),
            suspect: None,
            scope: Scope::Own,
            suppressed: false,
            shown_severity: group.severity,
        };
        // A task's FATAL ends only that attempt.
        symptom.alarming |= symptom.level == Level::Fatal
            && !matches!(symptom.process.role, Daemon::Task | Daemon::Client)
            && !signature.incident.never;
        symptom.resolve_peers(context);
        if symptom.level < Level::Fatal && !symptom.has(Trait::Local) {
            symptom.scope = scope::of(&group.evidence, signature, symptom.process.role, context);
        }
        symptom.alarming &= match symptom.scope {
            Scope::Own => true,
            // An unknown error in a flood of requests is likelier a fault in the server.
            Scope::Clients => symptom.is_unknown(),
            Scope::SideChannel => false,
        };
        Some(symptom)
    }

    fn resolve_peers(&mut self, context: &'a Context) {
        let component = self.is_unknown().then(|| self.component(false, context)).flatten();
        self.traits = component.map(|component| component.traits).unwrap_or_default();
        let blames = component.and_then(|component| component.blames).or(self.signature.blames);
        let role = match blames {
            Some(Blames::Role(role)) => Some(role),
            _ => None,
        };
        let (topology, time) = (&context.topology, self.span.map(|span| span.1));
        for name in &self.group.peers {
            let peer = topology.peer(name, &self.process, role, time);
            // A standalone master holds its ZooKeeper.
            let fits = role.is_none_or(|role| role == peer.role || peer.role == Daemon::Master);
            // A call to 0.0.0.0 shows a setting that the caller lacks.
            if blames.is_some() && fits && host_of(name) != "0.0.0.0" {
                let streaks = self.group.streaks.get(name).cloned();
                let streaks = streaks.unwrap_or_else(|| Vec::from_iter(self.span));
                self.callees.push(Callee { process: peer.clone(), streaks });
            }
            self.peers.push(peer);
        }
        // Of many DataNodes, a record that names none blames none.
        let role_is_one_service = (self.has(Trait::SharedService) || self.is_unknown())
            && role != Some(Daemon::DataNode)
            || role.and_then(|role| context.role(role)).is_some_and(|role| role.single);
        if let Some(role) = role.filter(|_| self.callees.is_empty() && role_is_one_service) {
            let streaks = Vec::from_iter(self.span);
            // The members of an ensemble call their leader.
            let leader = self.began().filter(|_| role == self.process.role);
            let leader = leader.and_then(|began| topology.leader(role, began));
            let process = leader.unwrap_or_else(|| topology.only(role, time));
            self.callees.push(Callee { process, streaks });
        }
        let own = &self.process;
        self.callees.retain(|Callee { process, .. }| {
            let is_own_role = process.machine.is_none() && process.role == own.role;
            !is_own_role && (process.stream.is_none() || process.stream != own.stream)
        });
    }

    /// The part of the stack that its exception, or else its logger, belongs to.
    pub fn component(&self, by_logger: bool, context: &'a Context) -> Option<&'a Component> {
        let instance = self.process.instance.map(|at| context.instance(at));
        let header = Header::of(self.group.evidence.first().map_or("", |it| &it.text));
        let is_starting = instance.is_some_and(|it| it.start.is_some() && it.ready.is_none())
            || header.front.contains("[main]")
            || self.family() == "master-startup";
        let mentioned_in = |text: &str| {
            let mut components = context.catalogue.components().iter();
            components.find(|it| {
                let is_anothers = it.traits.has(Trait::Local) && self.is_relayed();
                (is_starting || !it.while_starting) && !is_anothers && it.fits(text)
            })
        };
        let by_logger = || mentioned_in(header.logger).filter(|_| by_logger);
        // An exception without a message leaves the telling to the one that wraps it.
        let wrapper = || {
            let text =
                self.exception.filter(|it| !it.contains(':')).and(self.group.evidence.first());
            mentioned_in(text?.text.lines().nth(1)?)
        };
        self.exception.and_then(mentioned_in).or_else(wrapper).or_else(by_logger)
    }

    /// Whether its exception is one that another process threw, and sent back.
    fn is_relayed(&self) -> bool {
        let text = self.group.evidence.first().map_or("", |it| &it.text);
        ["RemoteException", "RemoteWithExtras", "status message"].iter().any(|it| text.contains(it))
    }

    pub fn family(&self) -> &'a str {
        &self.signature.family
    }

    pub fn has(&self, wanted: Trait) -> bool {
        self.signature.has(wanted) || self.traits.has(wanted)
    }

    /// Whether it is a FATAL record, or an exception that the main thread did not catch.
    pub fn is_fatal_record(&self) -> bool {
        let text = self.group.evidence.first().map_or("", |it| &it.text);
        self.level == Level::Fatal || text.starts_with("Exception in thread \"main\"")
    }

    /// Whether a kernel answered its call, to say that nothing listens.
    pub fn was_refused(&self) -> bool {
        self.exception.is_some_and(|it| it.contains("refused"))
    }

    pub fn is_unknown(&self) -> bool {
        self.signature.id == UNRECOGNISED
    }

    pub fn began(&self) -> Option<Time> {
        self.span.map(|span| span.0)
    }

    /// Whether the two began in the same moment.
    pub fn began_with(&self, other: &Symptom) -> bool {
        self.began().zip(other.began()).is_some_and(|(a, b)| a.abs_diff(b) <= THREAD_SLACK)
    }

    pub fn line(&self) -> u64 {
        self.group.lines.first().copied().unwrap_or(0)
    }

    /// By time, and never by which file was read first.
    pub fn order(&self) -> (Option<Time>, u64, u64) {
        (self.began(), self.line(), self.group.key)
    }

    /// How long after one ended the other began. Zero if they overlap, or one has no time.
    pub fn gap_to(&self, other: &Symptom) -> Duration {
        self.span
            .zip(other.span)
            .map_or(Duration::ZERO, |(a, b)| a.0.since(b.1).max(b.0.since(a.1)))
    }

    /// Whether it says that a long-running daemon is gone.
    pub fn is_death(&self) -> bool {
        let is_server = self.process.port.is_some() || self.process.role.is_server();
        self.has(Trait::Departure) || self.has(Trait::Fatal) && is_server && !self.has(Trait::Task)
    }

    /// Whether it is a death that the daemon logged itself.
    pub fn is_last_words(&self) -> bool {
        self.has(Trait::Fatal) && !self.has(Trait::HostWide) && !self.has(Trait::Task)
    }

    /// Whether it says only that something failed, and leaves the reason to another record.
    pub fn is_vague(&self) -> bool {
        let is_vague = self.has(Trait::Symptom) || self.family() == "server-down";
        is_vague && !self.has(Trait::Local) || self.is_silent_end()
    }

    /// Whether it is a death that only others noticed.
    pub fn is_silent_end(&self) -> bool {
        self.has(Trait::Fatal) && self.has(Trait::HostWide)
    }

    /// Whether the two are one fault in two daemons beneath HBase. HBase does without one of those,
    /// so its victims are the victims of both.
    pub fn fails_like(&self, other: &Symptom) -> bool {
        let role = self.process.role;
        self.signature.id == other.signature.id
            && role == other.process.role
            && role.is_server()
            && !self.process.is_hbase()
            && !self.is_vague()
            && self.exception.is_some()
            && self.callees.is_empty()
    }

    /// Whether its first or its most telling record is one of `other`'s.
    pub fn is_in_record_of(&self, other: &Symptom) -> bool {
        let Some(first) = self.group.lines.first().filter(|_| self.file == other.file) else {
            return false;
        };
        let telling = self.group.evidence.first().filter(|_| self.is_last_words());
        let mut own = [first].into_iter().chain(telling.map(|evidence| &evidence.line));
        own.any(|line| other.group.lines.contains(line))
    }

    /// Whether one of its peers is `other`, or runs on that machine.
    pub fn names(&self, other: &Process) -> bool {
        let mut peers = self.peers.iter().chain(self.callees.iter().map(|callee| &callee.process));
        peers.any(|peer| match other.role {
            Daemon::Kernel => peer.shares_machine(other),
            _ => peer.is(other),
        })
    }
}

fn meets_trigger(group: &FindingGroup, signature: &Signature) -> bool {
    let trigger = &signature.incident;
    let errors = if group.severity > Severity::Info { group.peak } else { 0 };
    let count = if group.is_unknown() { errors } else { group.count };
    let lasted = group.first.zip(group.last).map(|(first, last)| last.since(first));
    let is_rated_critical = group.severity == Severity::Critical && signature.measure.is_some();
    let is_long_enough = trigger.lasting.is_none_or(|lasting| lasted >= Some(lasting));
    if trigger.never {
        false
    } else if trigger.in_a_minute.is_some_and(|it| Duration::from_millis(group.measured.1) >= it) {
        true
    } else if group.hold.is_some() || trigger.count.is_none() && trigger.lasting.is_none() {
        group.severity > Severity::Info && is_long_enough
    } else {
        is_rated_critical || is_long_enough && trigger.count.is_none_or(|least| count >= least)
    }
}

/// A task's log is in a folder named for its attempt or container.
fn jobs(group: &FindingGroup) -> BTreeSet<String> {
    let folders = group.origin.file.split('/');
    let own = folders.filter(|part| part.starts_with("attempt_") || part.starts_with("container_"));
    let ids = group.attempts.iter().chain(&group.jobs).map(String::as_str).chain(own);
    ids.filter_map(job_number).collect()
}
