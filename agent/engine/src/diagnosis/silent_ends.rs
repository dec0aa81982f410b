//! Daemons that left no last words, and the others that found them gone.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use regionwatch_patterns::{Daemon, FactKind, Time, Trait};

use super::callers::serves_others;
use super::context::{CLOCK_SLACK, Context, THREAD_SLACK};
use super::exits::{LAST_WORDS, SHUTDOWN, by_instance, evidence_of, in_log_of};
use super::suppression::{self, OWN_LOG_GRACE, RETURN_GRACE};
use super::symptom::Symptom;
use super::wording::who;
use crate::memory::{FindingGroup, GROUP_GAP};
use crate::report::Evidence;
use crate::topology::{IDLE, Instance, Process};

const KERNEL_KILL: &str = "oom-killer-victim";
pub const STOPPED_ANSWERING: &str = "stopped-answering";
const DIED: &str = "died-without-last-words";
const LOG_STOPS: &str = "log-stops-without-shutdown";
const LONG_IDLE: Duration = Duration::from_secs(7 * 86_400);

/// Another process's record of finding a daemon gone.
struct Witness {
    time: Time,
    who: String,
    evidence: Evidence,
    /// False if the daemon only did not answer.
    is_gone: bool,
}

/// Daemons whose log stops with no shutdown. The end of the input alone shows nothing: there must
/// be a later start, or another's word that the daemon is gone.
pub fn find(context: &Context, symptoms: &[Symptom]) -> Vec<FindingGroup> {
    let by_instance = by_instance(symptoms);
    let kills = Vec::from_iter(symptoms.iter().filter(|it| it.signature.id == KERNEL_KILL));
    let mut callers: BTreeMap<&str, Vec<&Symptom>> = BTreeMap::new();
    for symptom in symptoms {
        let machines = symptom.callees.iter().filter_map(|it| it.process.machine.as_deref());
        BTreeSet::from_iter(machines)
            .into_iter()
            .for_each(|it| callers.entry(it).or_default().push(symptom));
    }
    let mut expiries: BTreeMap<usize, Vec<&Evidence>> = BTreeMap::new();
    // A leader that wakes from a freeze expires sessions which have long since moved on.
    let unanswered = symptoms.iter().filter(|it| it.has(Trait::Timeout) || it.is_unknown());
    let of_zookeeper =
        unanswered.flat_map(|it| &it.callees).filter(|it| it.process.role == Daemon::ZooKeeper);
    let freezes = Vec::from_iter(of_zookeeper.flat_map(|callee| &callee.streaks));
    let is_stale =
        |time: Time| freezes.iter().any(|(from, to)| (*from..=*to + GROUP_GAP).contains(&time));
    let expired = context.memory.sessions.expiries();
    for (stream, opened, expiry) in expired.filter(|it| !it.2.time.is_some_and(is_stale)) {
        // Clients and tools that log to the daemon's file leave sessions to expire too. Its own is
        // the one that it opened to start, unless it has no other.
        let is_its_own = |owner: &usize| {
            let owner = context.instance(*owner);
            let has_no_other = context.role(owner.role).is_some_and(|role| role.logs_little);
            owner.ready.is_some_and(|ready| opened <= ready || has_no_other)
        };
        if let Some(owner) = context.instances().in_stream(stream, opened).filter(is_its_own) {
            expiries.entry(owner).or_default().push(expiry);
        }
    }
    let mut ends = Vec::new();
    for (index, instance) in context.instances().all.iter().enumerate() {
        let has_ended =
            !instance.logged_its_end() && context.instances().gave_way(index + 1).is_none();
        let Some(last) = instance.last_record().filter(|_| has_ended) else { continue };
        let own = by_instance.get(&index).map_or(&[][..], Vec::as_slice);
        // Last words without a time open no incident under `--since`, so a witness has to.
        let is_unheard = |it: &Symptom| it.suppressed && it.group.first.is_none();
        let deaths = own.iter().filter(|it| it.has(Trait::Fatal) || it.has(Trait::Departure));
        let mut deaths = deaths.filter(|it| !is_unheard(it));
        if deaths.clone().any(|it| it.is_last_words() && is_in_log_of(it, instance)) {
            continue;
        }
        let end = SilentEnd { index, instance, last, context };
        let had_started = instance.start.is_none() || instance.ready.is_some();
        let is_explained = deaths.clone().any(|death| death.is_last_words());
        let witnesses = (end.departures(own).into_iter())
            .chain(end.takeover())
            .chain(end.given_up())
            .chain(end.expiry(expiries.get(&index).map_or(&[], Vec::as_slice)))
            .chain(
                instance.machine.as_deref().and_then(|it| end.failed_calls(callers.get(it)?, own)),
            );
        let witnesses = Vec::from_iter(witnesses.filter(|_| had_started && !is_explained));
        let is_in_time = |death: &&Symptom| {
            death.span.is_some_and(|(began, end)| (began - IDLE..=end + LAST_WORDS).contains(&last))
        };
        let has_stopped = instance.next.is_some() && had_started
            || kills.iter().any(|kill| end.is_killed_by(kill))
            || deaths.any(is_in_time);
        ends.extend(
            end.death(witnesses).or_else(|| end.group(LOG_STOPS, last).filter(|_| has_stopped)),
        );
    }
    ends
}

fn is_in_log_of(symptom: &Symptom, instance: &Instance) -> bool {
    let origin = &symptom.group.origin;
    origin.stream == instance.log.origin.stream && !origin.file.contains(".out")
        || symptom.group.first.is_some()
}

/// An instance whose last record, at `last`, is no shutdown.
struct SilentEnd<'s, 'a> {
    index: usize,
    instance: &'s Instance<'a>,
    last: Time,
    context: &'s Context<'a>,
}

impl SilentEnd<'_, '_> {
    fn group(&self, id: &str, time: Time) -> Option<FindingGroup> {
        let log = self.instance.log;
        let (file, line, text) = match self.instance.next.and_then(|next| next.place.clone()) {
            Some((file, line)) => {
                (file, line, "(the daemon starts again here, with no shutdown above)")
            }
            None => {
                (log.origin.file.clone(), log.end.map_or(0, |end| end.1), "(the log ends here)")
            }
        };
        let evidence = Evidence { file, line, text: text.into(), time: Some(time), node: None };
        let mut group = in_log_of(self.instance, id, evidence, self.context)?;
        // No record says it, so it shares none with a finding.
        group.lines.clear();
        Some(group)
    }

    fn death(&self, witnesses: Vec<Witness>) -> Option<FindingGroup> {
        let (context, instance) = (self.context, self.instance);
        let noticed = witnesses.iter().map(|witness| witness.time).min()?;
        let witness = witnesses.into_iter().min_by_key(|it| (!it.is_gone, it.time))?;
        let may_be_restart = suppression::stops_silently(instance, context);
        let is_back = instance.next.is_some_and(|next| next.time <= noticed + RETURN_GRACE);
        let wait = if may_be_restart { RETURN_GRACE } else { OWN_LOG_GRACE };
        if may_be_restart && is_back
            || instance.next.is_none() && context.is_waiting(noticed, wait)
            || suppression::cluster_is_stopping(noticed, noticed, context)
        {
            return None;
        }
        // Its key must not change as witnesses come in, nor when it turns out to be gone.
        let key = self.group(DIED, self.last)?.key;
        let began = self.last.max(noticed - SHUTDOWN);
        let began = instance.next.map_or(began, |next| began.min(Time(next.time.0 - 1)));
        let is_gone = witness.is_gone || instance.next.is_some();
        let mut group = self.group(if is_gone { DIED } else { STOPPED_ANSWERING }, began)?;
        let is_replaced = instance.is_standby(self.last) || self.takeover().is_some();
        let loss = context.role(instance.role).map(|role| role.loss).filter(|_| !is_replaced);
        group.severity = group.severity.max(loss.unwrap_or_default());
        (group.key, group.last) = (key, Some(noticed.max(began)));
        group.fields.set("witness", witness.who);
        group.evidence.push(witness.evidence);
        Some(group)
    }

    /// A log that ended longer ago than this is likelier to be out of date than idle.
    fn longest_silence(&self) -> Duration {
        let is_quiet = self.context.role(self.instance.role).is_some_and(|role| role.logs_little);
        if is_quiet || self.instance.is_standby(self.last) { LONG_IDLE } else { IDLE }
    }

    /// Whether the log stopped shortly before `time`, and was not taken up again by then.
    fn is_missing_at(&self, time: Time) -> bool {
        self.last <= time + THREAD_SLACK && time.since(self.last) <= self.longest_silence()
    }

    fn witness(&self, symptom: &Symptom, time: Time, is_gone: bool) -> Option<Witness> {
        let origin = &symptom.group.origin;
        let who = who(&self.context.topology.writer(origin, None), self.context);
        Some(Witness { time, who, evidence: symptom.group.evidence.last()?.clone(), is_gone })
    }

    fn departures(&self, own: &[&Symptom]) -> Vec<Witness> {
        let lost = own.iter().filter(|it| it.has(Trait::Departure) && !it.suppressed);
        let timed = lost.filter_map(|it| Some((it, it.group.first?)));
        let in_time = timed.filter(|(_, time)| self.is_missing_at(*time));
        in_time.filter_map(|(symptom, time)| self.witness(symptom, time, true)).collect()
    }

    fn takeover(&self) -> Option<Witness> {
        let until = self
            .instance
            .next
            .map_or(self.last + self.longest_silence(), |next| next.time + SHUTDOWN);
        let (step, new) = self.context.instances().successor(self.index, self.last, until)?;
        let who = who(&self.context.topology.process_of(new), self.context);
        let evidence = evidence_of(step, self.context.instance(new));
        Some(Witness { time: step.time, who, evidence, is_gone: true })
    }

    fn given_up(&self) -> Option<Witness> {
        let mut reported = self.context.instances().reported_of(self.instance.machine.as_deref()?);
        let step = reported.find(|step| {
            step.kind == FactKind::WorkerLost
                && step.detail.as_deref() == Some(self.instance.role.as_str())
                && self.is_missing_at(step.time)
                && self.instance.covers(step.time)
        })?;
        let who = match self.instance.role {
            Daemon::DataNode => "the NameNode",
            _ => "the ResourceManager",
        };
        // The record is in another host's log.
        let evidence = Evidence { node: None, ..evidence_of(step, self.instance) };
        Some(Witness { time: step.time, who: who.into(), evidence, is_gone: true })
    }

    fn expiry(&self, expiries: &[&Evidence]) -> Option<Witness> {
        let timed = expiries.iter().filter_map(|evidence| Some((evidence.time?, *evidence)));
        let (time, evidence) = timed.filter(|it| self.is_missing_at(it.0)).min_by_key(|it| it.0)?;
        Some(Witness { time, who: "ZooKeeper".into(), evidence: evidence.clone(), is_gone: true })
    }

    /// A refusal shows that it is gone. Silence must last, or several must meet it.
    fn failed_calls(&self, callers: &[&Symptom], own: &[&Symptom]) -> Option<Witness> {
        let process = self.context.topology.process_of(self.index);
        let failures = Vec::from_iter(
            callers.iter().filter_map(|it| Some((*it, self.failure(it, &process)?))),
        );
        let is_refusal = |symptom: &Symptom| symptom.has(Trait::Refusal);
        let (first, (time, _)) =
            failures.iter().min_by_key(|(it, streak)| (!is_refusal(it), streak.0, it.order()))?;
        let distinct = BTreeSet::from_iter(failures.iter().map(|(it, _)| it.process.key())).len();
        let lasts = failures
            .iter()
            .any(|(_, streak)| streak.1.since(self.last.max(streak.0)) >= CLOCK_SLACK);
        // An excerpt ends wherever it was cut.
        let is_whole = self.instance.start.is_some()
            || self.instance.log.begin.is_some_and(|begin| self.last.since(begin) >= IDLE);
        // Logs that were copied before it was stopped would all end before the refusal.
        let goes_on = |it: &Instance| it.role == process.role && it.last_record() > Some(*time);
        let is_gone = is_refusal(first) && self.context.instances().all.iter().any(goes_on);
        // One that turned calls down for trouble of its own may just be left alone now.
        let is_ailing =
            |it: &&Symptom| it.alarming && it.group.last >= Some(self.last - THREAD_SLACK);
        let is_shunned =
            own.iter().any(is_ailing) && !failures.iter().any(|(it, _)| it.was_refused());
        // A service that is gone is gone for all, unless their logs were not read.
        let is_one_hosts_word =
            failures.iter().all(|(it, _)| it.process.shares_machine(&first.process))
                && serves_others(process.role, first, self.context);
        let is_sure =
            is_whole && ((distinct > 1 || is_gone) && !is_shunned || lasts) && !is_one_hosts_word;
        is_sure.then(|| self.witness(first, self.last.max(*time), is_refusal(first)))?
    }

    /// When `caller` failed to reach it after its last record, having run while it did.
    fn failure(&self, caller: &Symptom, process: &Process) -> Option<(Time, Time)> {
        let is_unanswered =
            caller.has(Trait::Refusal) || caller.has(Trait::Timeout) || caller.is_unknown();
        let since = caller.process.instance.and_then(|it| self.context.instance(it).started());
        let idle_since = self.last.max(self.instance.ready.unwrap_or(self.last));
        let callees = caller
            .callees
            .iter()
            .filter(|it| it.process.role == process.role && it.process.is(process));
        let mut streaks = callees.flat_map(|callee| &callee.streaks).copied();
        streaks.find(|(from, to)| {
            is_unanswered
                && since.is_none_or(|since| since + CLOCK_SLACK < *from || since < idle_since)
                && Some(*from) > self.instance.ready
                && *to > self.last
                && from.since(self.last) <= self.longest_silence()
                && self.instance.next.is_none_or(|next| *from < next.time + THREAD_SLACK)
        })
    }

    fn is_killed_by(&self, kill: &Symptom) -> bool {
        kill.group.fields.get("process") == Some("java")
            && kill.process.machine.is_some()
            && kill.process.machine.as_deref() == self.instance.machine.as_deref()
            && self.instance.role == Daemon::RegionServer
            && kill.began().is_some_and(|it| (it - IDLE..=it + LAST_WORDS).contains(&self.last))
    }
}
