//! Works out findings and incidents from memory. It is a pure function, run afresh for every
//! report, so a cause that arrives late simply gives a better answer.
//!
//! 1. `symptom`, `scope`: which process each group of findings is about, and whom it blames.
//! 2. `stalls`, `exits`, `silent_ends`, `takeovers`, `network`: add what no record says.
//! 3. `suppression`: set aside what comes with deliberate stops and ordinary starts.
//! 4. `alarms`, `callers`: find what calls for a person though no signature's threshold is met.
//! 5. `causes`, `related`: give each symptom its likeliest cause, and put those of one outage together.
//! 6. `ranking`, `unknown`, `culprit`: find where each outage began.
//! 7. `incident`, `concerns`, `states`: write the report.

mod alarms;
mod callers;
mod causes;
mod changes;
mod concerns;
mod context;
mod culprit;
mod deaths;
mod dependence;
mod exits;
mod figures;
mod findings;
mod impact;
mod incident;
mod index;
mod links;
mod network;
mod outage;
mod ranking;
mod reason;
mod recovery;
mod related;
mod scope;
mod silent_ends;
mod stalls;
mod states;
mod subject;
mod suppression;
mod symptom;
mod takeovers;
mod title;
mod unknown;
mod wording;

use regionwatch_patterns::{Severity, Time};

pub use self::context::Context;
use self::index::Index;
use self::outage::Outage;
use self::ranking::Ranking;
use self::suppression::Suppression;
use self::symptom::Symptom;
use self::unknown::Unknown;
pub use self::wording::is_before;
use crate::memory::FindingGroup;
use crate::report::{Change, Finding, Incident, Process};

pub struct Diagnosis {
    pub findings: Vec<Finding>,
    pub incidents: Vec<Diagnosed>,
    pub concerns: Vec<Incident>,
    pub processes: Vec<Process>,
    /// If the context asks for it: each group's key and finding.
    pub items: Vec<(u64, Finding)>,
}

/// An incident, and what is needed to know it again in the next diagnosis.
#[derive(Clone)]
pub struct Diagnosed {
    pub incident: Incident,
    /// The keys of its groups, from cause to effect.
    pub groups: Vec<u64>,
    pub waits_only_for_the_dead: bool,
}

/// Diagnoses the groups for which `include` holds.
pub fn diagnose(context: &Context, include: impl Fn(&FindingGroup) -> bool) -> Diagnosis {
    let remembered = context.memory.groups.iter().filter(|group| include(group));
    let mut symptoms = Vec::from_iter(remembered.filter_map(|it| Symptom::new(it, context)));
    let stalls = stalls::find(context);
    symptoms.extend(inferred(&stalls, context));
    let exits = exits::find(context, &symptoms);
    symptoms.extend(inferred(&exits, context));

    let suppression = Suppression::new(context, &symptoms);
    let mut harmless = suppression.apply(&mut symptoms);
    let silent_ends = silent_ends::find(context, &symptoms);
    symptoms.extend(inferred(&silent_ends, context));
    let replaced = takeovers::unasked(context);
    symptoms.extend(inferred(&replaced, context));
    let suspects = network::suspects(context, &symptoms);
    symptoms.extend(inferred(&suspects, context));
    symptoms.sort_by_cached_key(Symptom::order);
    let unknown = Unknown::take_from(&mut symptoms, context);

    let index = Index::new(&symptoms, context.catalogue.links());
    let causes = causes::find(&mut symptoms, &index, context);
    let sets = related::sets(&symptoms, &causes, &index, context);
    let rankings = sets.iter().map(|set| Ranking::new(set, &symptoms, &causes, context));
    let (alarming, mild): (Vec<Ranking>, Vec<Ranking>) = rankings.partition(Ranking::is_alarming);

    let unknown_causes = Vec::from_iter(alarming.iter().map(|it| unknown.cause_of(it, context)));
    let outages = alarming.iter().zip(&unknown_causes);
    let outages =
        Vec::from_iter(outages.map(|(it, cause)| Outage::new(it, cause.as_ref(), context)));
    let changes = changes::all(&suppression, context);
    let (concerns, leading) = concerns::find(mild, &unknown, &outages, &changes, context);

    // What a deliberate stop explains is still shown, as harmless.
    harmless.iter_mut().for_each(|symptom| symptom.shown_severity = Severity::Info);
    let totals =
        Vec::from_iter(context.memory.groups.totals().filter_map(|it| Symptom::new(it, context)));
    let found = symptoms.iter().chain(&harmless).chain(&unknown.symptoms);
    let found = found.filter(|it| !it.group.is_unknown() || it.alarming || it.group.is_burst());
    let filed = unknown_causes.iter().flatten().chain(&leading);
    let filed = filed.filter(|it| !(it.is_unknown() && it.group.is_burst()));
    let found = found.chain(filed);
    let item = |it: &Symptom| Some((it.group.key, findings::sum([it].into_iter(), context).pop()?));
    Diagnosis {
        items: found.clone().filter(|_| context.is_itemised).filter_map(item).collect(),
        findings: findings::sum(found.chain(&totals), context),
        incidents: outages.iter().map(|outage| diagnosed(outage, &changes)).collect(),
        concerns,
        processes: states::of_processes(&symptoms, context),
    }
}

fn inferred<'a>(groups: &'a [FindingGroup], context: &'a Context) -> Vec<Symptom<'a>> {
    // Starts and stops are remembered for longer than the findings that explained them.
    let is_concluded =
        |group: &FindingGroup| {
            let last = group.last.or_else(|| Some(Time(group.fields.number("after")? as i64)));
            context.concluded.as_ref().zip(last).is_some_and(|((horizon, open), last)| {
                last < *horizon && !open.contains(&group.key)
            })
        };
    let asked_for = groups
        .iter()
        .filter(|it| (it.last.is_none() || it.last >= context.since) && !is_concluded(it));
    asked_for.filter_map(|group| Symptom::new(group, context)).collect()
}

fn diagnosed(outage: &Outage, changes: &[Change]) -> Diagnosed {
    Diagnosed {
        incident: incident::write(outage, changes),
        groups: outage.members.iter().map(|member| member.group.key).collect(),
        waits_only_for_the_dead: outage.waits_only_for_the_dead(),
    }
}
