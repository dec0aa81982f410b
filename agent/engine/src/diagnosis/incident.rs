//! Writes an outage out as an incident.

use std::collections::{BTreeMap, BTreeSet};

use regionwatch_patterns::{
    Confidence, Daemon, Fields, Note, Selection, Severity, Trait, host_of, same_host,
};

use super::culprit::{self, Ground};
use super::outage::Outage;
use super::symptom::Symptom;
use super::wording::{is_before, server_of, values_of, who};
use super::{changes, deaths, figures, impact, reason, title};
use crate::report::{Alternative, Change, Incident, IncidentState, Step};

/// An outage that a thousand servers see is told by its first and its worst steps.
const MAX_STEPS: usize = 40;
const MAX_ADVICE: usize = 6;
const MAX_ALTERNATIVES: usize = 3;

/// The incident, still without its id. `changes` are all that the logs show.
pub fn write(outage: &Outage, changes: &[Change]) -> Incident {
    let lost = impact::lost_servers(outage);
    let impact = impact::of(outage, &lost);
    let values = figures::of(outage, &lost, &impact);
    let notes = outage.context.catalogue.notes().iter();
    let notes = Vec::from_iter(notes.filter(|note| fits(note, outage, &values)));
    let limits = notes.iter().filter_map(|note| note.confidence);
    let own_title = notes.iter().find_map(|note| values.fill(note.title.as_ref()?));
    let (start, end, servers) = (outage.start(), outage.end(), servers(outage));
    Incident {
        state: if end.is_some() { IncidentState::Resolved } else { IncidentState::Open },
        severity: notes
            .iter()
            .filter_map(|note| note.severity)
            .fold(severity(outage), Severity::max),
        title: own_title.unwrap_or_else(|| title::of(outage, &lost, &impact)),
        root_cause: outage.root.family().to_owned(),
        culprit: culprit::in_report(&outage.blame.process),
        reason: reason::of(outage.root),
        alternatives: alternatives(outage),
        impact,
        changes: start.map(|start| changes::before(start, changes)).unwrap_or_default(),
        confidence: limits.fold(outage.confidence(), Confidence::min),
        families: distinct(outage.members.iter().map(|member| member.family().to_owned())),
        aliases: aliases(&servers, outage),
        servers,
        start,
        last_evidence: outage.members.iter().filter_map(|member| member.group.last).max(),
        end,
        explanation: explanation(outage, &notes, &values),
        advice: advice(outage, &notes, &values),
        timeline: timeline(outage),
        deaths: deaths::of(outage),
        ..Incident::default()
    }
}

fn severity(outage: &Outage) -> Severity {
    // A task that fails is run again. Whether its job failed is for the notes to say.
    let of_servers = outage.members.iter().filter(|it| it.process.role != Daemon::Task);
    of_servers.map(|member| member.group.severity).fold(Severity::Warning, Severity::max)
}

fn fits(note: &Note, outage: &Outage, values: &Fields) -> bool {
    let has = |selection: &Selection| outage.members.iter().any(|it| selection.holds(it.signature));
    let in_evidence = |wanted: &String| {
        outage.members.iter().flat_map(|it| &it.group.evidence).any(|it| it.text.contains(wanted))
    };
    let version = outage.context.memory.version();
    note.root.as_ref().is_none_or(|root| root.holds(outage.root.signature))
        && note.with.iter().all(has)
        && !has(&note.without)
        && note.since.as_ref().is_none_or(|limit| version.is_some_and(|v| !is_before(v, limit)))
        && note.before.as_ref().is_none_or(|limit| version.is_some_and(|v| is_before(v, limit)))
        && (note.evidence.is_empty() || note.evidence.iter().any(in_evidence))
        && values.fill(&note.explanation).is_some()
}

fn explanation(outage: &Outage, notes: &[&Note], values: &Fields) -> String {
    let (context, root) = (outage.context, outage.root);
    let culprit = who(&outage.blame.process, context);
    let mut parts = vec![values.fill_anyway(&root.signature.explanation)];
    parts.extend(match outage.blame.ground {
        Ground::Own | Ground::Callers(1) => None,
        Ground::Daemons(1) => Some(format!("Not even the kernel of {culprit} answers, so the host is down or cut off.")),
        Ground::Callers(count) => Some(format!("{count} processes see the same of {culprit}, so the fault is there.")),
        Ground::Daemons(count) => Some(format!("{count} daemons on {culprit} show it at once, so the fault is the host's.")),
        Ground::ShutOut => Some(format!("Only the daemons on {culprit} wait for it in vain, so look at that host's routes and firewall.")),
        Ground::CutOff(_) => Some(format!("Every call that went unanswered was to or from {culprit}, so the fault is its network's.")),
    });
    let alike =
        outage.members.iter().filter(|it| it.fails_like(root) && !it.process.is(&root.process));
    let alike = distinct(alike.map(|it| who(&it.process, context)));
    if !alike.is_empty() {
        parts.push(format!("The same happened to {}.", crate::words::list(alike)));
    }
    let mut told = BTreeSet::from([root.family()]);
    let grave =
        outage.members.iter().filter(|it| it.group.severity > Severity::Info || it.alarming);
    let mut effects = Vec::from_iter(
        outage.outcome.iter().chain(grave).filter(|it| told.insert(it.family())).take(4),
    );
    effects.sort_by_key(|effect| effect.began());
    let effects = Vec::from_iter(
        effects.iter().map(|it| format!("{} {}", who(&it.process, context), it.title(context))),
    );
    if !effects.is_empty() {
        let lead = if outage.outcome.is_some() { "What followed" } else { "Seen with it" };
        parts.push(format!("{lead}: {}.", effects.join("; ")));
    }
    parts.extend(notes.iter().filter_map(|note| values.fill(&note.explanation)));
    if let Some(outcome) =
        outage.outcome.filter(|_| outage.ranking.confidence == Some(Confidence::Low))
    {
        let victim = who(&outcome.process, context);
        parts.push(format!(
            "Only their timing ties the two, so check that {victim} depended on {culprit}."
        ));
    }
    parts.join(" ")
}

fn advice(outage: &Outage, notes: &[&Note], values: &Fields) -> Vec<String> {
    let (context, culprit) = (outage.context, &outage.blame.process);
    let role = context
        .role(culprit.role)
        .filter(|_| outage.blame.ground != Ground::Own || outage.root.is_silent_end());
    let of_culprit = values_of(culprit, context);
    let checks =
        role.into_iter().flat_map(|role| &role.checks).filter_map(|it| of_culprit.fill(it));
    let own = outage.root.advice(context).into_iter().take(MAX_ADVICE - 2);
    let first: Vec<String> = match outage.blame.ground {
        Ground::Own => own.chain(checks.take(1)).collect(),
        _ if outage.root.signature.peer_title.is_some() => own.chain(checks.take(1)).collect(),
        _ => checks.chain(own).take(MAX_ADVICE - 1).collect(),
    };
    let noted = notes.iter().flat_map(|note| &note.advice).filter_map(|it| values.fill(it));
    let outcome =
        outage.outcome.filter(|outcome| !outcome.is_death() && outcome.callees.is_empty());
    let for_outcome = outcome.into_iter().flat_map(|it| it.advice(context).into_iter().take(1));
    let mut advice = distinct(first.into_iter().chain(noted).chain(for_outcome));
    advice.truncate(MAX_ADVICE);
    advice
}

fn alternatives(outage: &Outage) -> Vec<Alternative> {
    let (context, root, culprit) = (outage.context, outage.root, &outage.blame.process);
    let mut readings = Vec::new();
    let said = |it: &Symptom| format!("{} {}", who(&it.process, context), it.title(context));
    let is_rival = |it: &&&Symptom| it.alarming && !it.is_vague() && !it.fails_like(root);
    for other in outage.ranking.roots.iter().filter(is_rival) {
        let process = other.callees.first().map_or(&other.process, |callee| &callee.process);
        readings.push((
            process.clone(),
            other.family(),
            format!("Nothing else explains that {}.", said(other)),
        ));
    }
    if root.has(Trait::Timeout) {
        let callee = root.callees.first().map(|callee| callee.process.clone());
        readings.extend(
            callee.map(|it| (it, root.family(), "It may have been too slow to answer.".into())),
        );
        readings.push((
            root.process.host(),
            "network",
            "The caller's own network may have failed.".into(),
        ));
    }
    if root.is_silent_end() && culprit.role != Daemon::Kernel {
        readings.push((
            culprit.host(),
            root.family(),
            "The kernel may have killed it for memory, or the host may be down.".into(),
        ));
    }
    let mut alternatives: Vec<Alternative> = Vec::new();
    for (process, family, why) in readings {
        let Some(other) = culprit::in_report(&process) else { continue };
        let is_chosen =
            Some(&other) == culprit::in_report(culprit).as_ref() && family == root.family();
        let is_part = culprit.role == Daemon::Kernel && process.shares_machine(culprit);
        if !is_chosen && !is_part && alternatives.iter().all(|it| it.culprit != other) {
            alternatives.push(Alternative { culprit: other, root_cause: family.to_owned(), why });
        }
    }
    alternatives.truncate(MAX_ALTERNATIVES);
    alternatives
}

fn timeline(outage: &Outage) -> Vec<Step> {
    // The first of each signature, and then as many of the others as fit.
    let mut seen = BTreeSet::new();
    let mut kept =
        Vec::from_iter(outage.members.iter().map(|it| (!seen.insert(&it.signature.id), *it)));
    kept.sort_by_key(|(is_repeat, _)| *is_repeat);
    kept.truncate(MAX_STEPS);
    kept.sort_by_key(|(_, member)| member.shown_start().or(member.began()));
    let mut steps: Vec<Step> = Vec::new();
    for step in kept.into_iter().map(|(_, member)| member.step(outage.context)) {
        // A daemon says that it aborts in several ways.
        let is_echo = |earlier: &&mut Step| {
            (&earlier.title, &earlier.who) == (&step.title, &step.who)
                && earlier.signature != step.signature
        };
        match steps.iter_mut().find(is_echo) {
            Some(earlier) => earlier.evidence.extend(step.evidence.into_iter().take(1)),
            None => steps.push(step),
        }
    }
    steps
}

/// The culprit's, and those of all who suffered more than a failure to reach it.
fn servers(outage: &Outage) -> Vec<String> {
    let (root, culprit) = (outage.root, &outage.blame.process);
    let has_suffered = |it: &&&Symptom| {
        (it.alarming || it.family() == root.family())
            && (it.callees.is_empty() || !it.names(culprit) || std::ptr::eq(**it, root))
    };
    let others = outage.members.iter().filter(has_suffered).map(|member| &member.process);
    let names = distinct([culprit].into_iter().chain(others).filter_map(server_of));
    // A host says nothing new beside a server on it, but gives that server its place in the order.
    let fuller = |name: &String| {
        let on_it = names.iter().find(|server| server.contains(',') && same_host(server, name));
        on_it.filter(|_| !name.contains(',')).unwrap_or(name).clone()
    };
    distinct(names.iter().map(fuller))
}

fn aliases(servers: &[String], outage: &Outage) -> BTreeMap<String, String> {
    let hosts = &outage.context.topology.hosts;
    let mut aliases = BTreeMap::new();
    for server in servers {
        let machine = hosts.machine(server);
        let names = hosts.addresses_of(&machine).chain([&*machine]);
        aliases.extend(
            names
                .filter(|it| *it != host_of(server))
                .map(|it| (it.to_owned(), host_of(server).to_owned())),
        );
    }
    aliases
}

fn distinct(items: impl Iterator<Item = String>) -> Vec<String> {
    let mut seen = BTreeSet::new();
    items.filter(|item| !seen.contains(item) && seen.insert(item.clone())).collect()
}
