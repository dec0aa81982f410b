//! The process where an outage began. Many callers that fail against one process blame it; one
//! caller that fails against many blames its own host; so do its daemons when all fail at once.

use std::collections::BTreeSet;
use std::time::Duration;

use regionwatch_patterns::{Blames, Daemon, Trait, is_localhost};

use super::callers::{self, serves_others};
use super::context::{CLOCK_SLACK, Context};
use super::ranking::Ranking;
use super::symptom::{Callee, Symptom};
use crate::report::Culprit;
use crate::topology::Process;

/// Calls that fail within this time of each other began to fail at once.
const TOGETHER: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ground {
    /// The root is about it.
    Own,
    /// Calls to it failed, from this many processes.
    Callers(usize),
    /// This many of the host's daemons failed alike at once.
    Daemons(usize),
    /// Calls between the host and this many others went unanswered.
    CutOff(usize),
    /// Several of the host's daemons get no answer from a service that serves all others.
    ShutOut,
}

#[derive(Clone, Debug)]
pub struct Blame<'a> {
    pub process: Process<'a>,
    pub ground: Ground,
}

pub fn blame<'s, 'a>(
    root: &'s Symptom<'a>,
    ranking: &Ranking<'s, 'a>,
    context: &Context,
) -> Blame<'a> {
    let own = Blame { process: root.process.clone(), ground: Ground::Own };
    let is_about_calls = !root.callees.is_empty()
        || root.family() == "network"
        || root.has(Trait::Departure)
        || root.has(Trait::SharedService);
    let has_timeouts = ranking.members.iter().any(|it| it.has(Trait::Timeout));
    let took_its_agent = root.is_death() && ranking.members.iter().any(|it| it.family() == "agent");
    let host = took_its_agent.then(|| Blame { process: root.process.host(), ground: Ground::Own });
    (whole_host(root, ranking, context).or(host))
        .or_else(|| cut_off(ranking).filter(|_| is_about_calls && has_timeouts))
        .or_else(|| callee(ranking.call_in(root)?, ranking, context))
        .unwrap_or(own)
}

fn whole_host<'a>(root: &Symptom<'a>, ranking: &Ranking, context: &Context) -> Option<Blame<'a>> {
    let machine = root.process.machine.as_deref().filter(|_| root.has(Trait::HostWide))?;
    let length = |it: &Symptom| it.signature.duration(&it.group.fields);
    let is_alike = |other: &&&Symptom| {
        other.has(Trait::HostWide)
            && other.process.shares_machine(&root.process)
            && other.gap_to(root) <= CLOCK_SLACK
            && length(root).zip(length(other)).is_none_or(|(a, b)| a.abs_diff(b) <= a / 4)
    };
    // A log may not give the port by which a poll knows the same daemon.
    let mut struck: Vec<&Process> = Vec::new();
    for Symptom { process, .. } in ranking.members.iter().filter(is_alike) {
        if !struck.iter().any(|known| known.key() == process.key() || known.is(process)) {
            struck.push(process);
        }
    }
    // A host that is lost takes all of its daemons with it.
    let (began, noticed) = root.span?;
    let mut neighbours = context.instances().on_machine(machine);
    let lives_on = root.is_silent_end()
        && neighbours.any(|(_, it)| {
            let is_struck =
                struck.iter().any(|struck| struck.role == it.role) && root.group.is_polled();
            !is_struck && it.covers(began) && it.last_record() > Some(noticed + CLOCK_SLACK / 2)
        })
        || ranking
            .members
            .iter()
            .filter(is_alike)
            .any(|it| it.group.fields.get("host_answers").is_some());
    // The kernel answers for a process that is killed or frozen.
    let host = root.process.host();
    let calls = || ranking.members.iter().filter(|it| it.names(&host));
    let is_unreachable = root.is_silent_end()
        && (calls().chain(ranking.members.iter().filter(is_alike)))
            .any(|it| it.has(Trait::Unreachable))
        && !calls().any(|it| it.was_refused());
    // What ends a role on several hosts, which all still answer, is no fault of one of them.
    let is_elsewhere = |it: &&Symptom| {
        it.is_silent_end()
            && struck.iter().any(|struck| struck.role == it.process.role)
            && !it.process.shares_machine(&root.process)
            && it.gap_to(root) <= CLOCK_SLACK
    };
    let is_widespread = ranking.members.iter().any(is_elsewhere)
        && !ranking.members.iter().any(|it| it.has(Trait::Unreachable) || it.has(Trait::Timeout));
    // Behind a bad link its daemons go on logging, and now and then answer.
    let unreached = ranking.members.iter().filter(is_alike).filter(|it| it.has(Trait::Unreachable));
    let is_cut_off = BTreeSet::from_iter(unreached.map(|it| it.process.role)).len() > 1;
    ((struck.len() > 1 || is_unreachable) && !lives_on && !is_widespread || is_cut_off)
        .then(|| Blame { process: host.clone(), ground: Ground::Daemons(struck.len()) })
}

/// The one machine that is at an end of every call that went unanswered, to several others.
fn cut_off<'a>(ranking: &Ranking<'_, 'a>) -> Option<Blame<'a>> {
    let unanswered = ranking
        .members
        .iter()
        .filter(|it| it.has(Trait::Timeout) || it.has(Trait::Backdated) && it.callees.len() == 1);
    let calls =
        unanswered.flat_map(|it| it.callees.iter().map(|callee| (&it.process, &callee.process)));
    let is_placed = |(from, to): &(&Process, &Process)| {
        from.machine.is_some() && to.machine.is_some() && !from.shares_machine(to)
    };
    let calls = Vec::from_iter(calls.filter(is_placed));
    let (first_from, first_to) = calls.first()?;
    [*first_from, *first_to].into_iter().find_map(|suspect| {
        let is_at_an_end = |(from, to): &(&Process, &Process)| {
            from.shares_machine(suspect) || to.shares_machine(suspect)
        };
        let (outward, inward): (Vec<&(&Process, &Process)>, Vec<_>) =
            calls.iter().partition(|it| it.0.shares_machine(suspect));
        let others =
            outward.iter().map(|it| &it.1.machine).chain(inward.iter().map(|it| &it.0.machine));
        let others = BTreeSet::from_iter(others).len();
        let finds_no_host =
            inward.is_empty() && ranking.members.iter().any(|it| it.has(Trait::Unreachable));
        let is_both_ways = !outward.is_empty() && !inward.is_empty();
        // A whole ensemble or one daemon may be away by itself, but not several services at once.
        let roles = BTreeSet::from_iter(
            calls.iter().map(|(_, to)| to.role).filter(|role| role.is_server()),
        );
        // Nor do the clients of a server fall silent on several hosts at once.
        let hears_no_client = inward.is_empty() && roles.is_empty();
        (calls.iter().all(is_at_an_end)
            && (others > 1 && (roles.len() > 1 || finds_no_host || hears_no_client)
                || is_both_ways))
            .then(|| Blame { process: suspect.host(), ground: Ground::CutOff(others) })
    })
}

/// The process that the most callers fail against, of those that the root names.
fn callee<'a>(
    root: &Symptom<'a>,
    ranking: &Ranking<'_, 'a>,
    context: &Context,
) -> Option<Blame<'a>> {
    let count = callers::counted(ranking.members.iter().copied());
    let role = root
        .callees
        .iter()
        .map(|it| &it.process)
        .max_by_key(|it| (count(it), it.role.is_server()))?
        .role;
    // When one of an ensemble fails, the others soon turn callers away too.
    let all =
        ranking.members.iter().flat_map(|it| &it.callees).filter(|it| it.process.role == role);
    let most_callers = all.clone().map(|it| count(&it.process)).max()?;
    let shared = Vec::from_iter(all.filter(|it| count(&it.process) >= most_callers.min(2)));
    let since = root.began().map(|began| began - CLOCK_SLACK);
    let began = |callee: &Callee| {
        callee.streaks.iter().map(|it| it.0).filter(|it| Some(*it) >= since).min()
    };
    let first = shared.iter().filter_map(|it| began(it)).min().map(|first| first + TOGETHER);
    let is_first =
        |callee: &&&Callee| first.is_none() || began(callee).is_some() && began(callee) <= first;
    let named = Vec::from_iter(shared.iter().filter(is_first).map(|callee| &callee.process));
    let most = *named.iter().max_by_key(|callee| (count(callee), callee.machine.is_some()))?;
    let was_answered = ranking
        .members
        .iter()
        .any(|it| !it.has(Trait::Timeout) && it.names(most) && it.has(Trait::Refusal));
    // A service that many use is not silent for one of them alone.
    let is_callers_fault = count(most) == 1
        && root.has(Trait::Timeout)
        && !was_answered
        && (root.has(Trait::SharedService) || serves_others(most.role, root, context));
    let mut calls = ranking.members.iter().filter(|it| it.names(most));
    if count(most) > 1
        && root.has(Trait::Timeout)
        && !was_answered
        && !root.process.shares_machine(most)
        && calls.all(|it| it.process.shares_machine(&root.process))
        && serves_others(most.role, root, context)
    {
        return Some(Blame { process: root.process.host(), ground: Ground::ShutOut });
    }
    // What a service answers one caller may be that caller's mistake.
    let is_a_guess = root.group.is_unknown() && count(most) == 1 && root.family() != "network";
    if is_callers_fault || is_a_guess || most.role == Daemon::Unknown {
        return None;
    }
    let has_rival = named.iter().any(|other| {
        other.key() != most.key() && other.machine.is_some() && count(other) == count(most)
    });
    // One caller's slow writes, with nothing to choose among their ends, may be its own doing.
    if has_rival && count(most) == 1 && root.has(Trait::Backdated) {
        return None;
    }
    // A block that is lost is bad on each DataNode that was tried, so any of them is a place to look.
    let are_all_at_fault = root.signature.blames == Some(Blames::Role(Daemon::DataNode))
        && !root.has(Trait::Timeout)
        && !root.has(Trait::Backdated);
    let process = if has_rival && !are_all_at_fault {
        Process { role: most.role, ..Process::default() }
    } else {
        most.clone()
    };
    Some(Blame { process, ground: Ground::Callers(count(most)) })
}

/// None where the logs give no role.
pub fn in_report(process: &Process) -> Option<Culprit> {
    let role = match process.role {
        Daemon::Unknown => None?,
        Daemon::Kernel => "host",
        role => role.as_str(),
    };
    let host = process.machine.as_deref().filter(|machine| !is_localhost(machine));
    Some(Culprit { role: role.to_owned(), host: host.map(str::to_owned) })
}
