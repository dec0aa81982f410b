//! Tells a group of sightings as one incident: its root, title, explanation and timeline.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashMapExt};
use regionwatch_patterns::{Confidence, Fields, Join, Note, Severity, Trait};

use super::joining::Cause;
use super::sighting::Sighting;
use super::wording::{capitalised, fill, fill_anyway, is_before};
use super::{Scene, deaths, recovery};
use crate::report::{Incident, IncidentState, Step};

/// An outage that a thousand servers see is told by its first and its worst steps.
const MAX_STEPS: usize = 40;
const MAX_ADVICE: usize = 6;
/// Ten waves of tasks on eight cores.
const TASKS_A_HOST: usize = 80;

pub struct Story<'s, 'a> {
    scene: &'s Scene<'a>,
    /// From cause to effect.
    members: Vec<&'s Sighting<'a>>,
    root: &'s Sighting<'a>,
    /// The worst thing that came of the root, if it is of another family.
    outcome: Option<&'s Sighting<'a>>,
    confidence: Confidence,
    /// A measurement that was taken during the measurer's own trouble.
    misjudged: Option<&'s Sighting<'a>>,
}

/// How much a sighting matters to the person who is woken.
fn weight(sighting: &Sighting) -> (bool, Severity, bool, bool) {
    let is_own_word = !sighting.signature.has(Trait::Departure)
        && sighting.episode.fields.get("quoted").is_none();
    (sighting.alarming, sighting.episode.severity, sighting.is_death(), is_own_word)
}

impl<'s, 'a> Story<'s, 'a> {
    pub fn new(
        group: &[usize],
        sightings: &'s [Sighting<'a>],
        causes: &[Option<Cause>],
        scene: &'s Scene<'a>,
    ) -> Self {
        let ancestry = |at: usize| std::iter::successors(causes[at], |cause| causes[cause.index]);
        let root_of = |at: usize| ancestry(at).last().map_or(at, |cause| cause.index);
        // Of several roots, the one that led to the worst; then one that led anywhere; then the first.
        let mut reach = HashMap::new();
        for at in group {
            let root = root_of(*at);
            let (alarming, severity, ..) = weight(&sightings[*at]);
            let explains = sightings[root].family() != sightings[*at].family();
            let reached = (alarming, severity, explains, !sightings[root].is_death());
            reach.entry(root).and_modify(|best| *best = reached.max(*best)).or_insert(reached);
        }
        let best = reach.into_iter().max_by_key(|(root, reached)| (*reached, Reverse(*root)));
        let first_root = best.map_or(group[0], |(root, _)| root);
        let family = sightings[first_root].family();

        // Several threads report one pause: the most telling of them speaks for it.
        let is_twin = |other: &&Sighting| {
            other.family() == family && other.subject.is_same_daemon(&sightings[first_root].subject)
        };
        let root = (group.iter().map(|at| &sightings[*at]).filter(is_twin))
            .min_by_key(|twin| Reverse((weight(twin), twin.signature.priority)))
            .unwrap_or(&sightings[first_root]);

        let effects = group.iter().copied().filter(|at| {
            let sighting = &sightings[*at];
            let follows = sightings[root_of(*at)].family() == family;
            sighting.family() != family && (follows || sighting.is_death())
        });
        let outcome = effects.min_by_key(|at| {
            let effect = &sightings[*at];
            // That a server is down says more than any step on its way there.
            let is_down = effect.alarming && effect.family() == "server-down";
            Reverse((is_down, weight(effect), effect.signature.priority))
        });
        let outcome = outcome.filter(|at| sightings[*at].alarming);
        let confidence = outcome.and_then(|at| ancestry(at).map(|cause| cause.confidence).min());

        let mut members: Vec<usize> = group.to_vec();
        members.sort_by_cached_key(|at| {
            // Whatever the clocks say, the root comes first.
            (!std::ptr::eq(&sightings[*at], root), sightings[*at].began(), ancestry(*at).count())
        });
        let is_misjudged = |at: &&usize| causes[**at].is_some_and(|it| it.join == Join::Observer);
        Story {
            scene,
            misjudged: group.iter().find(is_misjudged).map(|at| &sightings[*at]),
            members: members.into_iter().map(|at| &sightings[at]).collect(),
            root,
            outcome: outcome.map(|at| &sightings[at]),
            confidence: confidence.unwrap_or(Confidence::High),
        }
    }

    /// The incident, still without its id.
    pub fn tell(&self) -> Incident {
        let values = self.values();
        let notes: Vec<&Note> =
            self.scene.catalogue.notes().iter().filter(|n| self.fits(n, &values)).collect();
        let confidence =
            notes.iter().filter_map(|note| note.confidence).fold(self.confidence, Confidence::min);
        let alarming = || self.members.iter().filter(|member| member.alarming);
        let ends: Option<Vec<_>> =
            alarming().map(|member| recovery::end_of(member, self.scene)).collect();
        let end = ends.and_then(|ends| ends.into_iter().max());
        let severities = self.members.iter().map(|member| member.episode.severity);
        let severities = severities.chain(notes.iter().filter_map(|note| note.severity));
        let own_title = notes.iter().find_map(|note| fill(note.title.as_ref()?, &values));
        let is_worth_naming =
            |member: &&&Sighting| member.alarming || member.family() == self.root.family();
        let servers = [&self.root].into_iter().chain(self.members.iter().filter(is_worth_naming));
        Incident {
            state: if end.is_some() { IncidentState::Resolved } else { IncidentState::Open },
            severity: severities.fold(Severity::Warning, Severity::max),
            title: own_title.unwrap_or_else(|| self.title()),
            root_cause: self.root.family().to_owned(),
            confidence,
            families: distinct(self.members.iter().map(|member| member.family().to_owned())),
            servers: without_bare_hosts(distinct(
                servers.filter_map(|member| member.subject.name.map(str::to_owned)),
            )),
            start: self.members.iter().filter_map(|member| member.shown_start()).min(),
            last_evidence: self.members.iter().filter_map(|member| member.episode.last).max(),
            end,
            explanation: self.explanation(&notes, &values),
            advice: self.advice(&notes, &values),
            timeline: self.timeline(),
            deaths: deaths::of(&self.members, self.scene),
            ..Incident::default()
        }
    }

    /// Whether only a dead server keeps it open.
    pub fn waits_only_for_the_dead(&self) -> bool {
        let mut open =
            self.members.iter().filter(|m| m.alarming && recovery::end_of(m, self.scene).is_none());
        let is_down = |it: &Sighting| it.is_death() && recovery::end_of(it, self.scene).is_none();
        open.all(|member| {
            member.is_death()
                || (self.members.iter())
                    .any(|dead| dead.subject.is_same_daemon(&member.subject) && is_down(dead))
        })
    }

    fn title(&self) -> String {
        let (scene, root) = (self.scene, self.root);
        let who = root.who(scene);
        let is_own = |outcome: &Sighting| {
            outcome.subject.is_same_daemon(&root.subject) || outcome.who(scene) == who
        };
        let title = match self.outcome {
            Some(outcome)
                if is_own(outcome)
                    && !root.is_death()
                    && (outcome.is_death() || weight(outcome) > weight(root)) =>
            {
                let cause = fill_anyway(&root.signature.cause, &root.values(scene));
                format!("{} {} after {cause}", outcome.who(scene), outcome.title(scene))
            }
            Some(outcome) if !is_own(outcome) && outcome.episode.severity > Severity::Info => {
                format!(
                    "{who} {}, then {} {}",
                    root.title(scene),
                    outcome.who(scene),
                    outcome.title(scene)
                )
            }
            _ => format!("{who} {}", root.title(scene)),
        };
        let title = if root.subject.name.is_none() { capitalised(&title) } else { title };
        let fellows = self.members.iter().filter(|member| member.family() == root.family());
        let fellows: BTreeSet<String> =
            fellows.filter(|m| m.subject.name.is_some()).map(|m| m.who(scene)).collect();
        match fellows.len() {
            0 | 1 => title,
            count => format!("{title} ({count} servers)"),
        }
    }

    fn explanation(&self, notes: &[&Note], values: &Fields) -> String {
        let scene = self.scene;
        let mut parts =
            vec![fill_anyway(&self.root.signature.explanation, &self.root.values(scene))];
        let mut told = BTreeSet::from([self.root.family()]);
        let effects = self.outcome.iter().chain(
            self.members.iter().filter(|m| m.episode.severity > Severity::Info || m.alarming),
        );
        let mut effects: Vec<&&Sighting> =
            effects.filter(|effect| told.insert(effect.family())).take(4).collect();
        effects.sort_by_key(|effect| effect.began());
        let effects: Vec<String> =
            effects.iter().map(|e| format!("{} {}", e.who(scene), e.title(scene))).collect();
        if !effects.is_empty() {
            let lead = if self.outcome.is_some() { "What followed" } else { "Seen with it" };
            parts.push(format!("{lead}: {}.", effects.join("; ")));
        }
        parts.extend(notes.iter().filter_map(|note| fill(&note.explanation, values)));
        if let Some(outcome) = self.outcome.filter(|_| self.confidence == Confidence::Low) {
            let (victim, culprit) = (outcome.who(scene), self.root.who(scene));
            parts.push(format!(
                "Only their timing ties the two, so check that {victim} depended on {culprit}."
            ));
        }
        parts.join(" ")
    }

    fn advice(&self, notes: &[&Note], values: &Fields) -> Vec<String> {
        let noted =
            notes.iter().flat_map(|note| &note.advice).filter_map(|advice| fill(advice, values));
        let for_outcome = self
            .outcome
            .into_iter()
            .flat_map(|outcome| outcome.advice(self.scene).into_iter().take(1));
        let for_outcome = for_outcome.filter(|_| !self.outcome.is_some_and(Sighting::is_death));
        let own = self.root.advice(self.scene).into_iter().take(MAX_ADVICE / 2);
        let mut advice = distinct(own.chain(noted).chain(for_outcome));
        advice.truncate(MAX_ADVICE);
        advice
    }

    fn timeline(&self) -> Vec<Step> {
        // The first of each signature, and then as many of the others as fit.
        let mut seen = BTreeSet::new();
        let mut kept: Vec<(bool, usize)> = (0..)
            .zip(&self.members)
            .map(|(at, member)| (!seen.insert(&member.signature.id), at))
            .collect();
        kept.sort_unstable();
        kept.truncate(MAX_STEPS);
        kept.sort_unstable_by_key(|(_, at)| *at);
        let mut steps: Vec<Step> = Vec::new();
        for step in kept.into_iter().map(|(_, at)| self.members[at].step(self.scene)) {
            // A daemon says that it aborts in several ways.
            let is_echo = |earlier: &&mut Step| {
                (&earlier.title, &earlier.server) == (&step.title, &step.server)
                    && earlier.signature != step.signature
            };
            match steps.iter_mut().find(is_echo) {
                Some(earlier) => earlier.evidence.extend(step.evidence.into_iter().take(1)),
                None => steps.push(step),
            }
        }
        steps
    }

    fn fits(&self, note: &Note, values: &Fields) -> bool {
        let has = |selection: &regionwatch_patterns::Selection| {
            self.members.iter().any(|m| selection.holds(m.signature))
        };
        let in_evidence = |wanted: &String| {
            self.members
                .iter()
                .flat_map(|member| &member.episode.evidence)
                .any(|e| e.text.contains(wanted))
        };
        let version = self.scene.memory.version();
        note.root.as_ref().is_none_or(|root| root.holds(self.root.signature))
            && note.with.iter().all(has)
            && !has(&note.without)
            && note.since.as_ref().is_none_or(|limit| version.is_some_and(|v| !is_before(v, limit)))
            && note.before.as_ref().is_none_or(|limit| version.is_some_and(|v| is_before(v, limit)))
            && (note.evidence.is_empty() || note.evidence.iter().any(in_evidence))
            && fill(&note.explanation, values).is_some()
    }

    /// The root's values, and figures about the incident as a whole.
    fn values(&self) -> Fields {
        let mut values = self.root.values(self.scene);
        let mut set = |name: &str, count: usize| {
            if count > 0 {
                values.set(name, count.to_string());
            }
        };
        let timeouts = || self.members.iter().filter(|member| member.family() == "task-timeout");
        let attempts = timeouts().flat_map(|member| &member.episode.attempts);
        let attempts: BTreeSet<&String> =
            attempts.filter(|id| id.starts_with("attempt_")).collect();
        let mut tries: BTreeMap<&str, usize> = BTreeMap::new();
        for (task, _) in attempts.iter().filter_map(|attempt| attempt.rsplit_once('_')) {
            *tries.entry(task).or_default() += 1;
        }
        set("several_attempts", if attempts.len() > 1 { attempts.len() } else { 0 });
        set("retried_tasks", tries.values().filter(|tries| **tries > 1).count());
        set("most_tries", tries.values().copied().max().unwrap_or(0));
        let hosts: BTreeSet<&str> =
            timeouts().filter_map(|m| m.subject.machine.as_deref()).collect();
        set("task_hosts", hosts.len());
        set("suggested_tasks", hosts.len() * TASKS_A_HOST);

        let dead = self.members.iter().filter(|member| member.is_death());
        let dead: BTreeSet<&str> = dead.filter_map(|member| member.subject.name).collect();
        set(
            "lost_regions",
            dead.iter().filter_map(|name| self.scene.cluster.regions_when_lost(name)).sum(),
        );
        values.set(
            "tasks",
            if tries.len() == 1 { "one task".to_owned() } else { format!("{} tasks", tries.len()) },
        );
        let mut dead = self.members.iter().filter(|member| member.alarming && member.is_death());
        if let Some(down) = dead.find(|dead| recovery::end_of(dead, self.scene).is_none()) {
            values.set("down_host", down.who(self.scene));
        }
        if let Some(misjudged) = self.misjudged {
            values.set("misjudged", misjudged.who(self.scene));
        }
        if let Some(datanode) = self.common_datanode() {
            values.set("common_datanode", datanode);
        }
        values
    }

    /// The one datanode that is in every slow pipeline, when the pipelines differ otherwise.
    fn common_datanode(&self) -> Option<String> {
        let evidence = self.members.iter().flat_map(|member| &member.episode.evidence);
        let pipelines: BTreeSet<BTreeSet<&str>> = (evidence
            .filter_map(|e| e.text.split_once("pipeline: [")))
        .map(|(_, nodes)| {
            let words = nodes.split(['[', ']', ',', ' ']).filter_map(|word| word.rsplit_once(':'));
            words.filter(|(_, port)| port.parse::<u16>().is_ok()).map(|(host, _)| host).collect()
        })
        .collect();
        let mut common =
            pipelines.first()?.iter().filter(|node| pipelines.iter().all(|p| p.contains(*node)));
        let only = common.next().filter(|_| common.next().is_none() && pipelines.len() > 1)?;
        Some(self.scene.hosts.spoken(only))
    }
}

fn distinct(items: impl Iterator<Item = String>) -> Vec<String> {
    let mut seen = BTreeSet::new();
    items.filter(|item| !seen.contains(item) && seen.insert(item.clone())).collect()
}

/// A host says nothing new beside a server on it, but gives that server its place in the order.
fn without_bare_hosts(names: Vec<String>) -> Vec<String> {
    let servers: Vec<&String> = names.iter().filter(|name| name.contains(',')).collect();
    let fuller = |name: &String| {
        let on_it = servers.iter().find(|server| regionwatch_patterns::same_host(server, name));
        on_it.copied().filter(|_| !name.contains(',')).unwrap_or(name).clone()
    };
    distinct(names.iter().map(fuller))
}
