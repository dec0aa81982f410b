//! Causes that need no link: they follow from how processes end, and from who depends on whom.

use std::time::Duration;

use regionwatch_patterns::{Blames, Confidence, Daemon, Join, Level, Role, Severity, Time, Trait};

use super::context::{CLOCK_SLACK, Context, THREAD_SLACK};
use super::links::follows_restart;
use super::recovery;
use super::symptom::{Callee, Symptom};

/// A cause of a death is logged at most this long before it, and its aftermath this long after.
const DYING: Duration = Duration::from_secs(2 * 60);
/// Callers go on failing for this long after a process is back.
const CATCHING_UP: Duration = Duration::from_secs(60);
/// The others make up for the loss of one of many within this time.
const FAILOVER: Duration = Duration::from_secs(15 * 60);

pub type Tie = (Join, Confidence);

/// How `cause` explains `effect`, which is in the same record, process or call.
pub fn nearby(cause: &Symptom, effect: &Symptom) -> Option<Tie> {
    if std::ptr::eq(cause.signature, effect.signature) {
        is_sent_back(cause, effect).then_some((Join::Peer, Confidence::High))
    } else if effect.is_in_record_of(cause) {
        // The innermost cause decides: the outer message only says what it led to.
        let depth = |it: &Symptom| (!it.is_vague(), !it.has(Trait::Fatal));
        (depth(cause) > depth(effect)).then_some((Join::Record, Confidence::High))
    } else if cause.process.is(&effect.process) {
        let is_tied =
            !follows_restart(cause, effect) && (ends(cause, effect) || is_aftermath(cause, effect));
        is_tied.then_some((Join::Server, Confidence::Medium))
    } else {
        troubles_callers(cause, effect).then_some((Join::Peer, Confidence::Medium))
    }
}

/// Whether a service logged `cause` as it answered a call, and a caller logged the answer.
fn is_sent_back(cause: &Symptom, effect: &Symptom) -> bool {
    cause.has(Trait::SharedService)
        && cause.process.role != effect.process.role
        && cause.gap_to(effect) <= CLOCK_SLACK
        && cause.group.fields.get("client").is_some()
}

/// Whether `cause` is what a process last complained of before its `death`.
fn ends(cause: &Symptom, death: &Symptom) -> bool {
    let is_grave =
        cause.alarming || cause.group.severity > Severity::Info || cause.level >= Level::Error;
    let is_specific = !cause.is_vague() || cause.exception.is_some() && cause.level >= Level::Error;
    let is_before = match cause.span.zip(death.began()) {
        Some(((began, last), died)) => began <= died + THREAD_SLACK && died <= last + DYING,
        None => cause.file == death.file,
    };
    // A death that gives a reason of its own needs more than a coincidence to be given another.
    let may_explain = cause.alarming || death.exception.is_none() && !death.is_silent_end();
    death.has(Trait::Fatal)
        && death.is_vague()
        && !cause.is_death()
        && cause.group.hold.is_none()
        && is_grave
        && is_specific
        && is_before
        && may_explain
}

fn is_aftermath(death: &Symptom, effect: &Symptom) -> bool {
    let is_after = death
        .span
        .zip(effect.began())
        .is_some_and(|((died, last), began)| began > died && began <= last + DYING);
    death.is_last_words()
        && !effect.is_death()
        && is_after
        && (effect.is_vague() || !effect.alarming)
}

/// Whether `effect` is calls that failed against the process of `cause` while it had that trouble.
fn troubles_callers(cause: &Symptom, effect: &Symptom) -> bool {
    // A warning that would be ignored alone will do, if the calls began to fail just as it came.
    let is_prompt = cause.group.severity > Severity::Info
        && cause.callees.is_empty()
        && cause.began_with(effect);
    let is_own_trouble =
        (cause.alarming || is_prompt) && !cause.is_vague() && !cause.names(&effect.process);
    let is_meant = |callee: &&Callee| match cause.process.role {
        Daemon::Kernel => callee.process.shares_machine(&cause.process),
        role => callee.process.role == role && callee.process.is(&cause.process),
    };
    let mut callees = effect.callees.iter().filter(is_meant);
    is_own_trouble
        && cause.group.hold.is_none()
        && callees
            .any(|it| cause.span.is_none_or(|(from, to)| fails_within(it, from, to + CATCHING_UP)))
}

fn fails_within(callee: &Callee, from: Time, until: Time) -> bool {
    let overlaps = |(first, last): &(Time, Time)| *first <= until && *last >= from - THREAD_SLACK;
    callee.streaks.is_empty() || callee.streaks.iter().any(overlaps)
}

/// A time in which a process did not serve: it was dead, stood still, or lacked what it needs.
pub struct Absence<'s, 'a> {
    pub index: usize,
    symptom: &'s Symptom<'a>,
    role: &'s Role,
    from: Time,
    until: Time,
    /// Until when those who depend on its role went without. None for a standby.
    unreplaced_until: Option<Time>,
    /// No other of its role is known, so calls to that role were to it.
    is_only: bool,
}

impl<'s, 'a> Absence<'s, 'a> {
    pub fn of(index: usize, symptom: &'s Symptom<'a>, context: &'s Context) -> Option<Self> {
        let is_pause = symptom.has(Trait::HostWide) && symptom.group.severity > Severity::Info;
        let is_lasting = symptom.is_death() && !symptom.suppressed || symptom.has(Trait::Lasting);
        let role = context.role(symptom.process.role)?;
        // What its callers log of it, it may log too. That is no fault of its own.
        let is_crippled = symptom.alarming
            && (symptom.group.severity == Severity::Critical
                || role.name == Daemon::Kernel
                || symptom.has(Trait::Local))
            && symptom.group.hold.is_none()
            && symptom.signature.blames.is_none()
            && !symptom.is_vague()
            && !role.effects.holds(symptom.signature);
        if !(is_pause || is_lasting || is_crippled) {
            return None;
        }
        let (from, last) = symptom.span?;
        let until = match is_lasting {
            true => recovery::end_of(symptom, recovery::QUIET, context).unwrap_or(Time(i64::MAX)),
            false => last,
        };
        let instance = symptom.process.instance;
        let takeover = instance.and_then(|it| context.instances().successor(it, from, until));
        let was_serving = !instance.is_some_and(|it| context.instance(it).is_standby(from));
        let unreplaced_until = was_serving.then(|| match takeover {
            Some((step, _)) => step.time,
            None if role.single => until,
            None => until.min(last + FAILOVER),
        });
        let is_only =
            role.single && context.topology.only(role.name, Some(from)).instance == instance;
        Some(Absence { index, symptom, role, from, until, unreplaced_until, is_only })
    }

    /// A daemon that only a probe found gone may have aborted for want of this one, in words that
    /// we have not read.
    fn may_have_killed(&self, death: &Symptom) -> bool {
        death.group.is_polled()
            && death.family() == "server-down"
            && death.process.role != self.role.name
            && self.symptom.group.severity == Severity::Critical
            && death.began() > Some(self.from + THREAD_SLACK)
    }

    pub fn explains(&self, effect: &Symptom) -> Option<Tie> {
        let (absent, began) = (&self.symptom.process, effect.began());
        let is_apart = effect.span.is_some_and(|(first, last)| {
            last + CLOCK_SLACK < self.from || first > self.until + FAILOVER
        });
        if is_apart || effect.has(Trait::Local) {
            return None;
        }
        if effect.process.is(absent) {
            let is_missed = effect.has(Trait::Departure) && self.symptom.has(Trait::Fatal);
            return (is_missed && !follows_restart(self.symptom, effect))
                .then_some((Join::Server, Confidence::High));
        }
        let of_its_role = effect.callees.iter().filter(|it| it.process.role == absent.role);
        let mut failing =
            of_its_role.filter(|it| fails_within(it, self.from, self.until + CATCHING_UP));
        if failing.clone().any(|callee| callee.process.is(absent)) {
            return Some((Join::Peer, Confidence::High));
        }
        // It may be called by a name or an address that its log does not give.
        if self.is_only && failing.any(|callee| callee.process.instance.is_none()) {
            return Some((Join::Peer, Confidence::Medium));
        }
        let role = effect.process.role;
        // A server knows its clients only by their address and a passing port.
        let is_its_client = |it: &Callee| {
            it.process.role == Daemon::Unknown
                && it.process.shares_machine(absent)
                && fails_within(
                    it,
                    self.from,
                    self.until.min(self.symptom.span.map_or(self.from, |it| it.1)) + DYING,
                )
        };
        if effect.callees.iter().any(is_its_client) {
            return Some((Join::Peer, Confidence::Medium));
        }
        let is_nameless_call = effect.signature.blames == Some(Blames::Peer);
        let blames_another = effect
            .callees
            .iter()
            .any(|it| it.process.role.is_server() && it.process.machine.is_some());
        // No list of effects foresees what a service does when its own host fails it.
        let may_be_victim = self.role.single && self.symptom.has(Trait::Local) && effect.is_vague();
        let is_dependent = (self.role.callers.contains(&role) || role == Daemon::Unknown)
            && (self.role.effects.holds(effect.signature)
                || effect.is_unknown()
                || may_be_victim
                || is_nameless_call)
            && (!effect.is_silent_end() || self.may_have_killed(effect))
            && (self.role.single
                || effect.alarming
                || effect.group.severity > Severity::Info && !effect.has(Trait::Symptom))
            && (!blames_another
                || self.role.single
                    && effect
                        .callees
                        .iter()
                        .all(|it| self.role.callers.contains(&it.process.role)))
            && began >= Some(self.from - THREAD_SLACK)
            && began <= self.unreplaced_until.map(|until| until + CATCHING_UP);
        let confidence = if self.role.single { Confidence::Medium } else { Confidence::Low };
        is_dependent.then_some((Join::Cluster, confidence))
    }
}
