//! An outage in one line: who, what, and the largest effect.

use std::collections::BTreeSet;

use regionwatch_patterns::{Daemon, Severity, Trait};

use super::culprit::Ground;
use super::figures;
use super::impact::Lost;
use super::outage::Outage;
use super::ranking::weight;
use super::scope::Scope;
use super::symptom::Symptom;
use super::wording::{at_the_start, counted, who};
use crate::report::Impact;

pub fn of(outage: &Outage, lost: &Lost, impact: &Impact) -> String {
    let (context, culprit) = (outage.context, &outage.blame.process);
    let (root, own_end) = (outage.root, own_end(outage));
    let what = match (outage.blame.ground, own_end) {
        (Ground::Callers(_), _) => as_callers_see_it(outage),
        (Ground::CutOff(others), _) => format!("is cut off from {}", counted(others, "other host")),
        (Ground::ShutOut, _) => {
            let call = outage.ranking.call_in(root).unwrap_or(root);
            let callee = call.callees.first().map(|it| who(&it.process, context));
            format!("cannot reach {}, which serves the others", callee.unwrap_or_default())
        }
        (Ground::Daemons(1), _) => {
            format!("went silent, with {}", who(&root.process, context))
        }
        (Ground::Daemons(count), _) if root.is_silent_end() => {
            format!("went silent, with {count} daemons on it")
        }
        (Ground::Daemons(count), _) => {
            format!("{}, with {count} daemons on it", root.title(context))
        }
        // An end that was only inferred is less news than its cause.
        (Ground::Own, Some(end)) if end.signature.patterns.is_empty() && end.is_death() => {
            format!("{}, and {}", root.title(context), end.title(context))
        }
        (Ground::Own, Some(end)) => {
            let cause = root.values(context).fill_anyway(&root.signature.cause);
            format!("{} after {cause}", end.title(context))
        }
        (Ground::Own, None) if let Some(others) = fellow_deaths(outage) => {
            format!("{}, like {others} more", root.title(context))
        }
        (Ground::Own, None) if is_a_refusal(root) => {
            let address = root.group.fields.get("client");
            let client = address.map(|it| format!(" on {}", context.topology.hosts.spoken(it)));
            let what = root.title(context);
            format!("turned down a client{} that {what}", client.unwrap_or_default())
        }
        (Ground::Own, None) => root.title(context),
    };
    let subject = own_end
        .map_or(culprit, |end| if end.process.machine.is_some() { &end.process } else { culprit });
    let is_inferred_host = !matches!(outage.blame.ground, Ground::Own | Ground::Callers(_));
    let host = if is_inferred_host { "Host " } else { "" };
    let title = format!("{host}{} {what}", at_the_start(subject, context));
    match largest_effect(outage, own_end, lost, impact) {
        Some(effect) => format!("{title}; {effect}"),
        None => title,
    }
}

/// Such a signature's title speaks of the client.
fn is_a_refusal(root: &Symptom) -> bool {
    root.scope == Scope::Clients
        && root.signature.has(Trait::PerClient)
        && !root.is_unknown()
        && root.family() != "network"
}

/// How many others of its role died with a root that is a death. Region servers are told as the effect.
fn fellow_deaths(outage: &Outage) -> Option<usize> {
    let role = outage.root.process.role;
    let dead = outage.deaths().filter(|death| death.process.role == role);
    let count = BTreeSet::from_iter(dead.map(|death| &death.process.machine)).len();
    (count > 1 && outage.root.is_death() && role != Daemon::RegionServer).then(|| count - 1)
}

/// What the root did to the culprit itself, if that says more than the root.
fn own_end<'s, 'a>(outage: &Outage<'s, 'a>) -> Option<&'s Symptom<'a>> {
    let root = outage.root;
    let is_own = |it: &&Symptom| it.process.is(&root.process) && it.family() != root.family();
    let death = outage
        .deaths()
        .filter(is_own)
        .min_by_key(|it| std::cmp::Reverse((weight(it), it.signature.priority)));
    let worse = outage.outcome.filter(|it| {
        is_own(it) && (it.is_death() || weight(it) > weight(root) || root.group.is_unknown())
    });
    worse.or(death).filter(|_| !root.is_death() && outage.blame.ground == Ground::Own)
}

fn as_callers_see_it(outage: &Outage) -> String {
    let (root, instance) = (outage.root, outage.blame.process.instance);
    let stopped = instance.and_then(|it| outage.context.instance(it).stop_requested);
    let is_refusing =
        outage.members.iter().any(|it| it.has(Trait::Refusal) && it.names(&outage.blame.process));
    match &root.signature.peer_title {
        _ if stopped.is_some() && stopped <= root.span.map(|span| span.1) => "was stopped".into(),
        Some(title) => title.clone(),
        None if is_refusing => "cannot be reached".into(),
        None if root.group.is_unknown() && root.family() == "hdfs" => "fails its callers".into(),
        None => "does not answer".into(),
    }
}

fn largest_effect(
    outage: &Outage,
    own_end: Option<&Symptom>,
    lost: &Lost,
    impact: &Impact,
) -> Option<String> {
    let (context, root, ground) = (outage.context, outage.root, outage.blame.ground);
    let is_elsewhere = |it: &Symptom| match ground {
        Ground::Own => {
            !(it.process.is(&root.process)
                || root.is_death() && it.process.role == root.process.role)
        }
        _ => it.is_last_words() || !it.process.shares_machine(&outage.blame.process),
    };
    let said = |it: &Symptom| match it.process.role {
        Daemon::RegionServer
            if it.is_death() && it.process.shares_machine(&outage.blame.process) =>
        {
            format!("the region server there {}", it.title(context))
        }
        _ => format!("{} {}", who(&it.process, context), it.title(context)),
    };
    if lost.servers.len() > 1 {
        let verb =
            if lost.servers.iter().all(|it| it.is_last_words()) { "aborted" } else { "went down" };
        let all = if lost.are_all { "all " } else { "" };
        return Some(format!("{all}{} region servers {verb}", lost.servers.len()));
    }
    let death = outage
        .outcome
        .into_iter()
        .chain(outage.deaths())
        .find(|it| it.is_death() && is_elsewhere(it));
    let effect = outage.outcome.filter(|it| {
        is_elsewhere(it)
            && it.group.severity > Severity::Info
            && it.scope == Scope::Own
            && own_end.is_none()
            && it.callees.is_empty()
    });
    let fellows = outage
        .members
        .iter()
        .filter(|it| it.family() == root.family() && it.process.name.is_some());
    let fellows = BTreeSet::from_iter(
        fellows.filter(|it| it.process.role != Daemon::Task).map(|it| &it.process.machine),
    )
    .len();
    (death.map(said))
        .or_else(|| impact.failed_jobs.first().map(|job| format!("{job} failed")))
        .or_else(|| figures::successor(outage).map(|new| format!("{new} took over")))
        .or_else(|| effect.map(said))
        .or_else(|| match ground {
            Ground::Callers(1) => Some(said(root)),
            Ground::Callers(count) => Some(format!("calls from {count} processes fail")),
            _ => (fellows > 1
                && !root.is_death()
                && root.callees.is_empty()
                && !root.has(Trait::Lasting))
            .then(|| format!("seen on {fellows} hosts")),
        })
}
