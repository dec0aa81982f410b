//! An episode in its setting: whom it is about, and when it really began.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::path::Path;
use std::time::Duration;

use foldhash::quality::FixedState;
use regionwatch_patterns::{
    Daemon, FactKind, Severity, Signature, Time, Trait, UNRECOGNISED, is_loopback, is_server_name,
    port_of,
};

use super::Scene;
use crate::memory::{Episode, Logs};

/// A condition that was already true when first measured may explain what came this long before.
const OPEN_START: Duration = Duration::from_secs(30 * 60);

/// The daemon, or failing that the machine, that a finding is about.
#[derive(Clone, Debug, Default)]
pub struct Subject<'a> {
    /// `host,port,startcode`, or else a host name.
    pub name: Option<&'a str>,
    pub machine: Option<Cow<'a, str>>,
    pub daemon: Daemon,
    pub port: Option<u16>,
    /// The daemon's own log.
    pub stream: Option<Cow<'a, str>>,
    pub life: Option<usize>,
}

impl Subject<'_> {
    /// A restart does not make it another daemon.
    pub fn is_same_daemon(&self, other: &Subject) -> bool {
        if self.stream.is_some() && self.stream == other.stream {
            return true;
        }
        let same_kind = self.daemon == other.daemon && self.daemon != Daemon::Task;
        self.is_same_machine(other)
            && match self.port.zip(other.port) {
                Some((a, b)) => a == b,
                None if self.stream.is_some() && other.stream.is_some() => {
                    same_kind && (self.life.is_none() || other.life.is_none())
                }
                None => {
                    same_kind || self.daemon == Daemon::Unknown || other.daemon == Daemon::Unknown
                }
            }
    }

    pub fn is_same_machine(&self, other: &Subject) -> bool {
        self.machine.is_some() && self.machine == other.machine
    }
}

#[derive(Clone, Debug)]
pub struct Sighting<'a> {
    pub episode: &'a Episode,
    pub signature: &'a Signature,
    pub subject: Subject<'a>,
    /// A hash of its file's name, which is quicker to compare.
    pub file: u64,
    /// From when the trouble began to when it was last seen. Estimated where the log has no time.
    pub span: Option<(Time, Time)>,
    /// The machines, and ports, that its records name as the other end.
    pub peers: Vec<(Cow<'a, str>, Option<u16>)>,
    /// The servers that hold the regions which it names.
    pub homes: BTreeSet<&'a str>,
    /// `<cluster start>_<number>` of each job that it names.
    pub jobs: BTreeSet<String>,
    /// It calls for a person, whether or not it is joined to anything.
    pub alarming: bool,
    /// It may explain an incident, but never opens one.
    pub excused: bool,
    /// How grave it is shown to be: its episode's, unless a deliberate stop explains it.
    pub shown_severity: Severity,
}

impl<'a> Sighting<'a> {
    pub fn new(episode: &'a Episode, scene: &'a Scene) -> Option<Sighting<'a>> {
        let signature = scene.catalogue.signature(&episode.signature)?;
        let (span, life) = span_and_life(episode, signature, scene);
        let subject = subject(episode, signature, life, span.map(|span| span.1), scene);
        let peer = |name: &'a String| {
            let machine = scene.hosts.machine(name);
            let own = episode.origin.host.as_deref().filter(|_| is_loopback(&machine));
            (own.map_or(machine, |host| scene.hosts.machine(host)), port_of(name))
        };
        Some(Sighting {
            signature,
            subject,
            file: FixedState::default().hash_one((&episode.origin.node, &episode.origin.file)),
            span,
            peers: episode.peers.iter().map(peer).collect(),
            homes: episode.regions.iter().filter_map(|it| scene.cluster.server_of(it)).collect(),
            jobs: jobs(episode),
            excused: false,
            shown_severity: episode.severity,
            alarming: meets_trigger(episode, signature),
            episode,
        })
    }

    pub fn family(&self) -> &'a str {
        &self.signature.family
    }

    pub fn began(&self) -> Option<Time> {
        self.span.map(|span| span.0)
    }

    pub fn line(&self) -> u64 {
        self.episode.lines.first().copied().unwrap_or(0)
    }

    /// By time, and never by which file was read first.
    pub fn order(&self) -> (Option<Time>, u64, u64) {
        (self.began(), self.line(), self.episode.key)
    }

    /// Whether it says that a long-running daemon is gone.
    pub fn is_death(&self) -> bool {
        let is_daemon = self.subject.port.is_some()
            || !matches!(self.subject.daemon, Daemon::Task | Daemon::Kernel | Daemon::Unknown);
        self.signature.has(Trait::Departure)
            || self.signature.has(Trait::Fatal) && is_daemon && !self.signature.has(Trait::Task)
    }

    /// Whether one of its peers is `other`.
    pub fn names(&self, other: &Subject) -> bool {
        let is_a_process = other.daemon != Daemon::Kernel;
        self.peers.iter().any(|(machine, port)| {
            other.machine.as_ref() == Some(machine)
                && (!is_a_process || port.zip(other.port).is_none_or(|(a, b)| a == b))
        })
    }
}

fn meets_trigger(episode: &Episode, signature: &Signature) -> bool {
    let trigger = &signature.incident;
    let count = if signature.id == UNRECOGNISED { episode.peak } else { episode.count };
    let lasted = episode.first.zip(episode.last).map(|(first, last)| last.since(first));
    let is_rated_critical = episode.severity == Severity::Critical && signature.measure.is_some();
    let is_long_enough = trigger.lasting.is_none_or(|lasting| lasted >= Some(lasting));
    if trigger.never {
        false
    } else if episode.hold.is_some() || trigger.count.is_none() && trigger.lasting.is_none() {
        episode.severity > Severity::Info && is_long_enough
    } else {
        is_rated_critical || is_long_enough && trigger.count.is_none_or(|least| count >= least)
    }
}

fn span_and_life(
    episode: &Episode,
    signature: &Signature,
    scene: &Scene,
) -> (Option<(Time, Time)>, Option<usize>) {
    let stream = Logs::stream_of(&episode.origin);
    if let Some((first, last)) = episode.first.zip(episode.last) {
        let backdated =
            signature.duration(&episode.fields).filter(|_| signature.has(Trait::Backdated));
        let logged = episode.evidence.first().and_then(|evidence| evidence.time).unwrap_or(first);
        let began = match &episode.hold {
            Some(hold) if hold.open_start => first - OPEN_START,
            _ => first.min(logged - backdated.unwrap_or_default()),
        };
        return (Some((began, last)), scene.lives.in_stream(&stream, first));
    }
    if let Some(index) = life_of_out_file(episode, signature, scene) {
        let life = &scene.lives.all[index];
        let end = life.next.map(|next| next.time).or(scene.now);
        return (life.last_record().zip(end), Some(index));
    }
    let after = episode.fields.number("after").map(|millis| Time(millis as i64));
    let life = after.and_then(|time| scene.lives.in_stream(&stream, time));
    (after.map(|time| (time, time)), life.or_else(|| scene.lives.of_stream(&stream).last()))
}

/// Each start moves `.out` to `.out.1`, so the number says which life wrote it. What it holds
/// without a time is taken for that life's last words.
fn life_of_out_file(episode: &Episode, signature: &Signature, scene: &Scene) -> Option<usize> {
    let (_, ending) = episode.origin.file.rsplit_once(".out")?;
    let back = if ending.is_empty() { 0 } else { ending.strip_prefix('.')?.parse().ok()? };
    let lives = scene.lives.of_stream(&Logs::stream_of(&episode.origin));
    let by_number = lives.clone().rev().nth(back)?;
    let ended_silently = |index: &usize| {
        let life = &scene.lives.all[*index];
        let told = scene.lives.told_of(life.machine.as_deref().unwrap_or_default());
        let mut expiries = told.filter(|mark| mark.kind == FactKind::ServerExpired);
        life.last_record().is_some()
            && !life.said_goodbye()
            && (life.next.is_some() || expiries.any(|mark| mark.server.as_deref() == life.name))
    };
    let silent = (lives.start..=by_number).rev().take(2).find(ended_silently);
    let life = silent.filter(|_| signature.has(Trait::Fatal)).unwrap_or(by_number);
    scene.lives.all[life].last_record().map(|_| life)
}

fn subject<'a>(
    episode: &'a Episode,
    signature: &Signature,
    own_life: Option<usize>,
    time: Option<Time>,
    scene: &'a Scene,
) -> Subject<'a> {
    let origin = &episode.origin;
    let name = own_life.and_then(|life| scene.lives.all[life].name).or(origin.server.as_deref());
    let mut own = Subject {
        name: name.or(origin.host.as_deref()),
        machine: origin.host.as_deref().or(name).map(|host| scene.hosts.machine(host)),
        daemon: origin.daemon,
        port: name.and_then(port_of),
        stream: episode.hold.is_none().then(|| Logs::stream_of(origin)),
        life: own_life,
    };
    let Some(about) = episode.about.as_deref() else {
        return if own.machine.is_none() { with_neighbour(own, &origin.file, scene) } else { own };
    };
    let machine = scene.hosts.machine(about);
    if !is_server_name(about) {
        let is_own = own.machine.as_ref() == Some(&machine) && !signature.has(Trait::Departure);
        let name = Some(regionwatch_patterns::host_of(about));
        let other = Subject { name, machine: Some(machine), ..Subject::default() };
        return if is_own && origin.daemon != Daemon::JobTracker { own } else { other };
    }
    // A daemon that aborts names itself, perhaps for the first time in the files at hand.
    let is_own = name == Some(about)
        || name.is_none()
            && signature.has(Trait::Fatal)
            && episode.fields.get("quoted").is_none()
            && !signature.has(Trait::Departure);
    if is_own {
        own.machine.get_or_insert(machine);
        return Subject { name: Some(about), port: port_of(about), ..own };
    }
    let life = scene.lives.of_server(about, &machine, episode.first.or(time));
    let known = life.map(|life| &scene.lives.all[life]);
    Subject {
        name: Some(about),
        machine: known.and_then(|life| life.machine.as_deref().map(Cow::from)).or(Some(machine)),
        daemon: known.map_or(Daemon::RegionServer, |life| life.log.origin.daemon),
        port: port_of(about),
        stream: known.map(|life| life.stream.into()),
        life,
    }
}

/// `gc.log`, `hs_err` and `dmesg` name no host. They belong to the one whose logs lie beside them.
fn with_neighbour<'a>(own: Subject<'a>, file: &str, scene: &'a Scene) -> Subject<'a> {
    let path = Path::new(file);
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_jvm_file =
        name.split(['.', '-', '_']).any(|word| word == "gc") || name.starts_with("hs_err");
    if !is_jvm_file && own.daemon != Daemon::Kernel {
        return own;
    }
    let logs = scene.memory.logs.iter().map(|(_, log)| &log.origin);
    let beside = logs.filter(|origin| Path::new(&origin.file).parent() == path.parent());
    let beside: Vec<_> = beside.filter(|origin| origin.host.is_some()).collect();
    let has_region_server = beside.iter().any(|origin| origin.daemon == Daemon::RegionServer);
    let owners = beside.iter().filter(|o| !has_region_server || o.daemon == Daemon::RegionServer);
    let hosts: BTreeSet<_> = owners.filter_map(|origin| origin.host.as_deref()).collect();
    match hosts.first().filter(|_| hosts.len() == 1) {
        Some(host) if is_jvm_file => Subject {
            name: Some(host),
            machine: Some(scene.hosts.machine(host)),
            daemon: if has_region_server { Daemon::RegionServer } else { Daemon::Unknown },
            ..Subject::default()
        },
        Some(host) => Subject { name: Some(host), machine: Some(scene.hosts.machine(host)), ..own },
        None => own,
    }
}

/// A task's log is in a folder named for its attempt or container.
fn jobs(episode: &Episode) -> BTreeSet<String> {
    let folders = episode.origin.file.split('/');
    let own = folders.filter(|part| part.starts_with("attempt_") || part.starts_with("container_"));
    let ids = episode.attempts.iter().chain(&episode.jobs).map(String::as_str).chain(own);
    ids.filter_map(|id| {
        let mut numbers =
            id.split('_').filter(|part| part.starts_with(|c: char| c.is_ascii_digit()));
        Some(format!("{}_{}", numbers.next()?, numbers.next()?))
    })
    .collect()
}
