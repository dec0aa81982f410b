//! Values about an outage as a whole, for the placeholders of the catalogue's notes.

use std::collections::{BTreeMap, BTreeSet};

use regionwatch_patterns::{Fields, Time, Trait};

use super::culprit::Ground;
use super::impact::Lost;
use super::outage::Outage;
use super::wording::{capitalised, counted, host, who};
use crate::report::Impact;

/// Ten waves of tasks on eight cores.
const TASKS_A_HOST: usize = 80;
/// A task that has failed this often will use up its four attempts.
const HOPELESS: usize = 3;

pub fn of(outage: &Outage, lost: &Lost, impact: &Impact) -> Fields {
    let (context, root) = (outage.context, outage.root);
    let mut values = root.values(context);
    add_tasks(outage, &mut values);
    let mut set =
        |name: &str, value: Option<String>| value.into_iter().for_each(|it| values.set(name, it));

    let dead = BTreeSet::from_iter(outage.deaths().filter_map(|death| death.process.name));
    let regions: usize = dead.iter().filter_map(|it| context.losses().regions(it)).sum();
    set("lost_regions", (regions > 0 && !lost.are_all).then(|| regions.to_string()));
    set(
        "all_down",
        lost.are_all
            .then(|| {
                format!("none of its {} was left", counted(lost.servers.len(), "region server"))
            })
            .filter(|_| lost.servers.len() > 1),
    );
    set("failed_job", impact.failed_jobs.first().cloned());
    let down = outage.deaths().find(|death| outage.end_of(death).is_none());
    set("down_host", down.map(|down| who(&down.process, context)));
    set(
        "down_start",
        down.and_then(|down| {
            let command = context.role(down.process.role)?.values.get("start")?;
            Some(format!("`{command}` on {}", host(&down.process, context)?))
        }),
    );
    set("took_over", successor(outage).map(|it| capitalised(&it)));
    set("misjudged", outage.ranking.misjudged.and_then(|it| host(&it.process, context)));
    set("common_datanode", common_datanode(outage));

    let says_why = root.exception.is_some()
        || root.group.fields.get("reason").is_some()
        || root.level >= regionwatch_patterns::Level::Fatal;
    let is_unexplained = root.is_last_words() && root.is_vague() && !says_why;
    set("unexplained", is_unexplained.then(|| who(&root.process, context)));
    let is_unheard =
        matches!(outage.blame.ground, Ground::Callers(_)) && outage.blame.process.stream.is_none();
    let unnamed_peer = root.callees.first().filter(|it| {
        outage.blame.ground == Ground::Own
            && it.process.stream.is_none()
            && !root.has(Trait::SharedService)
    });
    let unheard =
        is_unheard.then_some(&outage.blame.process).or(unnamed_peer.map(|it| &it.process));
    set("unheard", unheard.map(|process| who(process, context)));
    values
}

/// The standby that became active in the culprit's place.
pub fn successor(outage: &Outage) -> Option<String> {
    let (context, (began, last)) = (outage.context, outage.root.span?);
    let until: Time = last + super::recovery::QUIET;
    let (_, new) = context.instances().successor(outage.blame.process.instance?, began, until)?;
    Some(who(&context.topology.process_of(new), context))
}

fn add_tasks(outage: &Outage, values: &mut Fields) {
    let timeouts = || outage.members.iter().filter(|member| member.family() == "task-timeout");
    let attempts = timeouts().flat_map(|member| &member.group.attempts);
    let attempts = BTreeSet::from_iter(attempts.filter(|id| id.starts_with("attempt_")));
    let mut tries: BTreeMap<&str, usize> = BTreeMap::new();
    for (task, _) in attempts.iter().filter_map(|attempt| attempt.rsplit_once('_')) {
        *tries.entry(task).or_default() += 1;
    }
    let hosts = BTreeSet::from_iter(timeouts().filter_map(|it| it.process.machine.as_deref()));
    for (name, count) in [
        ("several_attempts", if attempts.len() > 1 { attempts.len() } else { 0 }),
        ("retried_tasks", tries.values().filter(|tries| **tries > 1).count()),
        ("hopeless_tasks", tries.values().filter(|tries| **tries >= HOPELESS).count()),
        ("most_tries", tries.values().copied().max().unwrap_or(0)),
        ("task_hosts", hosts.len()),
        ("suggested_tasks", hosts.len() * TASKS_A_HOST),
    ] {
        if count > 0 {
            values.set(name, count.to_string());
        }
    }
    values.set(
        "tasks",
        if tries.len() == 1 { "one task".to_owned() } else { counted(tries.len(), "task") },
    );
}

/// The one datanode that is in every slow pipeline, when the pipelines differ otherwise.
fn common_datanode(outage: &Outage) -> Option<String> {
    let evidence = outage.members.iter().flat_map(|member| &member.group.evidence);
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
    Some(outage.context.topology.hosts.spoken(only))
}
